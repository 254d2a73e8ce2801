//! Builds and runs `fixtures/leaky.rs`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use heaplens::Snapshot;
use heaplens_tests::{Linkage, Scratch, compile_program, fixture, run};

/// One build, in a folder of its own.
pub struct Leaky {
    pub executable: PathBuf,
    /// As in `leaky.rs:25`.
    pub leaking_line: String,
    folder: Scratch,
}

impl Leaky {
    pub fn build(flags: &[&str]) -> Self {
        Self::build_edited(Linkage::Dev, flags, |source| source)
    }

    pub fn build_edited(
        linkage: Linkage,
        flags: &[&str],
        edit: impl FnOnce(String) -> String,
    ) -> Self {
        let folder = Scratch::create();
        let (source, executable) = (folder.join("leaky.rs"), folder.join("leaky"));
        let text = edit(fs::read_to_string(fixture("leaky.rs")).unwrap());
        let line = 1 + text
            .lines()
            .position(|line| line.ends_with("// The leaking line."))
            .unwrap();
        fs::write(&source, text).unwrap();
        compile_program(&source, &executable, linkage, flags);
        Self {
            executable,
            leaking_line: format!("leaky.rs:{line}"),
            folder,
        }
    }

    /// What the program prints after leaking three blocks.
    pub fn report(&self, arguments: &[&str]) -> String {
        run(Command::new(&self.executable).arg("3").args(arguments))
    }

    /// The snapshot that the program saves after leaking that many blocks.
    pub fn snapshot(&self, blocks: usize) -> Snapshot {
        let file = self.folder.join("heap.heaplens");
        run(Command::new(&self.executable)
            .args([&blocks.to_string(), "save"])
            .arg(&file));
        Snapshot::load(file).unwrap()
    }
}
