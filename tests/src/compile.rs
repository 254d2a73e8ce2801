//! Compiles the sources in `fixtures/`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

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
    let library = linkage.library_folder();
    let mut rustc = Command::new("rustc");
    rustc
        .args(["--edition=2024", "--crate-name", name])
        .arg(format!(
            "--extern=heaplens={}/libheaplens.rlib",
            library.display()
        ))
        .arg(format!("-Ldependency={}/deps", library.display()))
        .arg(source)
        .arg("-o")
        .arg(output);
    rustc
}

impl Linkage {
    fn library_folder(self) -> &'static Path {
        static DEV: OnceLock<PathBuf> = OnceLock::new();
        static LTO: OnceLock<PathBuf> = OnceLock::new();
        const LTO_ARGUMENTS: &[&str] = &[
            "--profile=lto",
            "--config=profile.lto.inherits='release'",
            "--config=profile.lto.lto=true",
            "--config=profile.lto.debug='line-tables-only'",
            "--no-default-features",
            "--features=tracking",
        ];
        match self {
            Self::Dev => DEV.get_or_init(|| build_library("debug", &[])),
            Self::Lto => LTO.get_or_init(|| build_library("lto", LTO_ARGUMENTS)),
        }
    }
}

fn build_library(folder: &str, arguments: &[&str]) -> PathBuf {
    // No timeout: a cold build may take any time.
    let output = Command::new(env!("CARGO"))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["build", "--package=heaplens", "--target-dir"])
        .arg(target_folder())
        .args(arguments)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    target_folder().join(folder)
}
