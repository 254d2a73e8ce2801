//! Compiles the sources in `fixtures/`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use miniserde::Deserialize;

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
            Self::Dev => DEV.get_or_init(flags_of_this_build),
            Self::Lto => LTO.get_or_init(build_for_lto),
        }
    }
}

/// The very library that the running test is linked with, as cargo named it to the compiler of
/// this crate. Asking cargo would build another, unless with all the options of this run.
fn flags_of_this_build() -> Vec<String> {
    let arguments: &[&str] = rustc_args::rustc_args!();
    let values = |prefix| {
        let all = arguments.iter();
        all.filter_map(move |argument| argument.strip_prefix(prefix).map(Path::new))
    };
    // A library is compiled against the metadata alone, which lies beside the code.
    let library = values("heaplens=")
        .next()
        .expect("heaplens is a dependency");
    let files = ["rlib", "rmeta"].map(|extension| library.with_extension(extension));
    link_flags(&files, values("dependency="))
}

/// Among the libraries in `folders`, rustc knows the dependencies of heaplens by their hashes.
fn link_flags<'a>(files: &[PathBuf], folders: impl IntoIterator<Item = &'a Path>) -> Vec<String> {
    let library = |file: &PathBuf| format!("--extern=heaplens={}", file.display());
    let search = |folder: &Path| format!("-Ldependency={}", folder.display());
    let folders = folders.into_iter().map(search);
    files.iter().map(library).chain(folders).collect()
}

/// A line of cargo's `--message-format=json`. serde_json would add comparisons to std's types, and
/// so change type inference in every test.
#[derive(Deserialize)]
struct Message {
    target: Option<Target>,
    filenames: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Target {
    name: String,
}

fn build_for_lto() -> Vec<String> {
    // No timeout: a cold build may take any time.
    let output = Command::new(env!("CARGO"))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .env("CARGO_BUILD_BUILD_DIR", target_folder())
        .args(["build", "--package=heaplens", "--target-dir"])
        .arg(target_folder())
        .args([
            "--message-format=json-render-diagnostics",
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
    let (mut library, mut folders) = (Vec::new(), BTreeSet::new());
    for line in String::from_utf8(output.stdout).unwrap().lines() {
        let message: Message = miniserde::json::from_str(line).expect(line);
        let files: Vec<_> = message
            .filenames
            .iter()
            .flatten()
            .map(PathBuf::from)
            .collect();
        folders.extend(
            files
                .iter()
                .filter_map(|file| file.parent())
                .map(Path::to_owned),
        );
        if message
            .target
            .is_some_and(|target| target.name == "heaplens")
        {
            library.extend(files);
        }
    }
    link_flags(&library, folders.iter().map(PathBuf::as_path))
}
