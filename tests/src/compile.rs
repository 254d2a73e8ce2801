//! Compiles the sources in `fixtures/`.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::SystemTime;

use crate::child::{run, target_setting};
use crate::scratch::target_folder;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("fixtures")
        .join(name)
}

/// Builds `plugin.c`, whose one function gets the given name and a frame of about the given size.
pub fn compile_plugin(output: &Path, function: &str, frame_bytes: usize) {
    let compiler = target_setting("LINKER").unwrap_or_else(|| "cc".into());
    run(Command::new(compiler)
        .args(["-shared", "-fPIC", "-g", "-O1", "-fomit-frame-pointer"])
        .arg(format!("-DFUNCTION={function}"))
        .arg(format!("-DFRAME_BYTES={frame_bytes}"))
        .arg(fixture("plugin.c"))
        .arg("-o")
        .arg(output));
}

/// Which build of heaplens a program is linked with.
#[derive(Clone, Copy)]
pub enum Linkage {
    Dev,
    /// Optimised, as bitcode for `-C lto`.
    Lto,
}

/// Builds a one-file program for the host. heaplens is built once, so each program costs one link.
pub fn compile_program(source: &Path, output: &Path, linkage: Linkage, flags: &[&str]) {
    run(compiler(source, output, linkage).args(flags));
}

/// The command behind [`compile_program`].
pub fn compiler(source: &Path, output: &Path, linkage: Linkage) -> Command {
    compiler_of("program", source, output, linkage)
}

/// The same for a crate of another name.
pub fn compiler_of(name: &str, source: &Path, output: &Path, linkage: Linkage) -> Command {
    let library = linkage.library();
    let mut rustc = Command::new("rustc");
    rustc
        .args(["--edition=2024", "--crate-name", name])
        .arg(format!("--extern=heaplens={}", library.display()))
        .arg(format!(
            "-Ldependency={}",
            library.parent().unwrap().display()
        ))
        .arg(source)
        .arg("-o")
        .arg(output);
    rustc
}

impl Linkage {
    fn library(self) -> &'static Path {
        static DEV: OnceLock<PathBuf> = OnceLock::new();
        static LTO: OnceLock<PathBuf> = OnceLock::new();
        match self {
            // Cargo has just built it for the running test.
            Self::Dev => DEV.get_or_init(|| {
                let test = env::current_exe().unwrap();
                newest_library(test.parent().unwrap(), modified(&test))
            }),
            Self::Lto => LTO.get_or_init(build_for_lto),
        }
    }
}

fn modified(file: &Path) -> SystemTime {
    file.metadata().unwrap().modified().unwrap()
}

fn newest_library(folder: &Path, until: SystemTime) -> PathBuf {
    let files = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let is_library = |file: &PathBuf| {
        let name = file.file_name().unwrap().to_string_lossy();
        name.starts_with("libheaplens-") && name.ends_with(".rlib") && modified(file) <= until
    };
    files
        .filter(is_library)
        .max_by_key(|file| modified(file))
        .expect("cargo has built heaplens")
}

fn build_for_lto() -> PathBuf {
    // No timeout: a cold build may take any time.
    let output = Command::new(env!("CARGO"))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["build", "--package=heaplens", "--target-dir"])
        .arg(target_folder())
        .args([
            "--profile=lto",
            "--config=profile.lto.inherits='release'",
            "--config=profile.lto.lto=true",
            // The program's link optimises it all again.
            "--config=profile.lto.opt-level=1",
            "--config=profile.lto.debug='line-tables-only'",
            "--no-default-features",
            "--features=tracking",
        ])
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    newest_library(&target_folder().join("lto/deps"), SystemTime::now())
}
