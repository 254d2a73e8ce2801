//! The library for projects that have no copy of their own. It is built once for each toolchain and
//! target, and kept in the user's cache.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use cargo_metadata::Message;
use etcetera::BaseStrategy;
use heaplens::__private::HEAPLENS_CACHE_DIR;

use super::plan::{Library, hash};
use super::toolchain::{Target, Toolchain};
use crate::cargo::{Arguments, CANNOT_RUN};
use crate::output::{self, shown};
use crate::progress::Progress;

include!(concat!(env!("OUT_DIR"), "/sources.rs"));

/// A build that no project has used for this long is removed when another is made.
const MAX_UNUSED: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// In a build's folder. It is locked during the build, and its time is that of the last use.
const LOCK: &str = "heaplens.lock";

/// Debug info would slow down the linking of every test program. Without it the level must be 2: below
/// that a crate shares its instances of generic functions with the project's, which then lack their types.
const MANIFEST: &str = "
[package]
name = 'heaplens-library'
edition = '2024'
[lib]
path = 'lib.rs'
[workspace]
[profile.injected]
inherits = 'dev'
opt-level = 2
debug = false
debug-assertions = false
overflow-checks = false
incremental = false
lto = 'off'
panic = 'unwind'
[dependencies.heaplens]
";

const FLAGS: [&str; 7] = [
    // Keeps its crates apart from the project's builds of the same ones.
    "-Cmetadata=heaplens",
    // These few passes give most of the speed, and LLVM's usual ones take far longer to run.
    "-Cno-prepopulate-passes",
    "-Cpasses=function(sroa,simplifycfg),cgscc(inline,function(sroa,early-cse,simplifycfg)),globaldce",
    "-Cllvm-args=-fast-isel",
    // Inlining takes the longest of them, and only that of small functions pays.
    "-Cllvm-args=-inline-threshold=30",
    "-Cllvm-args=-inlinehint-threshold=60",
    "--cap-lints=allow",
];

pub fn build_once(
    toolchain: &Toolchain,
    target: &Target,
    arguments: &Arguments,
) -> Result<Library> {
    toolchain.require_supported()?;
    let (cache, rust) = (cache_folder()?, &toolchain.version);
    let key = hash((env!("CARGO_PKG_VERSION"), rust, target));
    let folder = cache.join(format!("{}-{}-{key}", rust.semver, target.name));
    output::create_folder(&folder)?;
    let cannot_lock = || format!("cannot write in {}", shown(&folder));
    let lock = File::create(folder.join(LOCK)).with_context(cannot_lock)?;
    Progress::new("Waiting", 1)
        .step("for another build of heaplens", || lock.lock())
        .and_then(|()| lock.set_modified(SystemTime::now()))
        .with_context(cannot_lock)?;

    let record = folder.join("library.json");
    let sources = hash((SOURCES_HASH, MANIFEST, FLAGS));
    let built = serde_json::from_slice::<Library>(&fs::read(&record).unwrap_or_default());
    if let Ok(library) = built
        && library.sources == sources
        && library.file.starts_with(&folder)
        && library.file.exists()
    {
        return Ok(library);
    }
    let what = format!("heaplens for Rust {} on {}", rust.semver, target.name);
    output::status("Building", format_args!("{what}, once for all projects"));
    // A build that is cut short leaves files of both sources.
    let _ = fs::remove_file(&record);
    unpack(&folder)?;
    let cargo = |subcommand| cargo(subcommand, toolchain, target, &folder, arguments);
    let library = build(cargo, sources).with_context(|| format!("cannot build {what}"))?;
    output::write(&record, serde_json::to_vec(&library)?)?;
    remove_unused(&cache);
    Ok(library)
}

fn cache_folder() -> Result<PathBuf> {
    if let Some(folder) = HEAPLENS_CACHE_DIR.get()? {
        return Ok(std::path::absolute(folder)?);
    }
    let folders = etcetera::choose_base_strategy()
        .with_context(|| format!("there is no home folder; set {}", HEAPLENS_CACHE_DIR.name))?;
    Ok(folders.cache_dir().join("heaplens"))
}

fn unpack(folder: &Path) -> Result<()> {
    for &(name, contents) in SOURCES {
        output::write_if_changed(&folder.join("source").join(name), contents)?;
        if name == "Cargo.lock" {
            output::write_if_changed(&folder.join("package").join(name), contents)?;
        }
    }
    let origin = if SOURCES.is_empty() {
        concat!("version = '=", env!("CARGO_PKG_VERSION"), "'")
    } else {
        "path = '../source/tracker'"
    };
    output::write_if_changed(&folder.join("package/lib.rs"), "")?;
    output::write_if_changed(
        &folder.join("package/Cargo.toml"),
        [MANIFEST, origin].concat(),
    )
}

/// It runs outside the project, whose settings, such as a folder of vendored crates, are not for it.
fn cargo(
    subcommand: &str,
    toolchain: &Toolchain,
    target: &Target,
    folder: &Path,
    arguments: &Arguments,
) -> Command {
    let mut cargo = toolchain.cargo();
    cargo.args([subcommand, "--quiet", "--target", &target.name]);
    cargo.args(
        arguments
            .has(&["--offline", "--frozen"])
            .then_some("--offline"),
    );
    cargo.current_dir(folder.join("package"));
    let built = folder.join("target");
    cargo.envs(["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"].map(|name| (name, &built)));
    let sign = if target.has_static_c_runtime {
        '+'
    } else {
        '-'
    };
    let runtime = format!("-Ctarget-feature={sign}crt-static");
    cargo.env(
        "CARGO_ENCODED_RUSTFLAGS",
        [&FLAGS[..], &[&runtime]].concat().join("\x1f"),
    );
    cargo.stdout(Stdio::piped()).stderr(Stdio::piped());
    cargo
}

fn build(cargo: impl Fn(&'static str) -> Command, sources: String) -> Result<Library> {
    let list = || {
        cargo("tree")
            .args(["--prefix=none", "--edges=no-dev"])
            .output()
    };
    let listed = Progress::new("Fetching", 1).step("its dependencies", list);
    let listed = listed.context(CANNOT_RUN)?;
    require_success(listed.status.success(), &listed.stderr)?;
    let listed = String::from_utf8_lossy(&listed.stdout);
    let packages: HashSet<_> = listed
        .lines()
        .map(|line| line.trim_end_matches(" (*)"))
        .collect();

    let mut cargo = cargo("build");
    cargo.args([
        "--profile=injected",
        "--message-format=json-render-diagnostics",
    ]);
    // One pipe for both, which cannot fill up while the other is read.
    let (reader, writer) = io::pipe()?;
    cargo.stdout(writer.try_clone()?).stderr(writer);
    let mut child = cargo.spawn().context(CANNOT_RUN)?;
    drop(cargo);
    let progress = Progress::new("Compiling", packages.len());
    let (mut file, mut folders, mut done) = (None, Vec::new(), HashSet::new());
    let mut errors = String::new();
    for message in Message::parse_stream(BufReader::new(reader)) {
        match message? {
            Message::CompilerArtifact(built) if !built.target.is_custom_build() => {
                let files = built.filenames.into_iter().map(PathBuf::from);
                let files: Vec<_> = files.collect();
                folders.extend(
                    files
                        .iter()
                        .filter_map(|file| Some(file.parent()?.to_owned())),
                );
                if built.target.name == "heaplens" {
                    file = files.into_iter().next();
                }
                if done.insert(built.package_id) {
                    progress.step(built.target.name, || ());
                }
            }
            Message::TextLine(line) => errors += &(line + "\n"),
            _ => {}
        }
    }
    require_success(child.wait()?.success(), errors.as_bytes())?;
    folders.sort();
    folders.dedup();
    Ok(Library {
        file: file.context("cargo did not build it")?,
        folders,
        sources,
    })
}

fn require_success(is_success: bool, errors: &[u8]) -> Result<()> {
    ensure!(
        is_success,
        "\n{}",
        String::from_utf8_lossy(errors).trim_end()
    );
    Ok(())
}

/// Each release of Rust leaves a build behind.
fn remove_unused(cache: &Path) {
    for entry in fs::read_dir(cache).into_iter().flatten().flatten() {
        let last_use = fs::metadata(entry.path().join(LOCK)).and_then(|lock| lock.modified());
        if last_use.is_ok_and(|time| time.elapsed().is_ok_and(|unused| unused > MAX_UNUSED)) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
