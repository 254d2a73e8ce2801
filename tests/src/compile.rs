//! Compiles the sources in `fixtures/`.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::SystemTime;

use crate::child::{run, target_setting};
use crate::scratch::{profile_folder, target_folder};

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
    let mut rustc = Command::new("rustc");
    rustc
        .args(["--edition=2024", "--crate-name", name])
        .args(linkage.flags())
        .arg(source)
        .arg("-o")
        .arg(output);
    rustc
}

impl Linkage {
    /// What makes rustc find this build of heaplens.
    pub fn flags(self) -> &'static [String] {
        static DEV: OnceLock<Vec<String>> = OnceLock::new();
        static LTO: OnceLock<Vec<String>> = OnceLock::new();
        match self {
            // Cargo has just built it for the running test. Asking cargo where would build it
            // again, unless with the very packages and options of that run.
            Self::Dev => DEV.get_or_init(|| {
                newest_library(profile_folder(), modified(&env::current_exe().unwrap()))
            }),
            Self::Lto => LTO.get_or_init(build_for_lto),
        }
    }
}

fn modified(file: &Path) -> SystemTime {
    file.metadata().unwrap().modified().unwrap()
}

/// Cargo keeps libraries in one folder or each in its own, as its layout has it.
fn libraries_below(folder: &Path, levels: usize) -> Vec<PathBuf> {
    let mut found = Vec::new();
    // Another test's build may remove a folder meanwhile.
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let path = entry.path();
        if (path.extension()).is_some_and(|it| it == "rlib" || it == env::consts::DLL_EXTENSION) {
            found.push(path);
        } else if levels > 0 && entry.file_type().is_ok_and(|it| it.is_dir()) {
            found.extend(libraries_below(&path, levels - 1));
        }
    }
    found
}

fn newest_library(profile: &Path, until: SystemTime) -> Vec<String> {
    let libraries = libraries_below(profile, 4);
    let is_ours = |file: &&PathBuf| {
        let name = file.file_name().unwrap().to_string_lossy();
        name.starts_with("libheaplens-") && modified(file) <= until
    };
    let ours = libraries
        .iter()
        .filter(is_ours)
        .max_by_key(|it| modified(it));
    let ours = ours.expect("cargo has built heaplens");
    let folders = BTreeSet::from_iter(libraries.iter().filter_map(|it| it.parent()));
    let search = |folder: &Path| format!("-Ldependency={}", folder.display());
    let mut flags = vec![format!("--extern=heaplens={}", ours.display())];
    flags.extend(folders.into_iter().map(search));
    flags
}

fn build_for_lto() -> Vec<String> {
    // No timeout: a cold build may take any time.
    let output = Command::new(env!("CARGO"))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .env("CARGO_BUILD_BUILD_DIR", target_folder())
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
    newest_library(&target_folder().join("lto"), SystemTime::now())
}
