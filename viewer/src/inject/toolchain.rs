//! The tools and targets that cargo would use for the project.
//!
//! They can come from variables, options and several files, and stable cargo prints none of them. It does
//! tell a build script, so it is given one, in the user's folder and with the user's options.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cargo_metadata::Message;
use rustc_version::{Version, VersionMeta};

use super::plan::Role;
use crate::cargo::{self, Arguments, CANNOT_RUN, Project};
use crate::output;

const PROBE: [(&str, &str); 3] = [
    (
        "Cargo.toml",
        "[package]\nname = 'heaplens-probe'\nversion = '0.0.0'\nedition = '2021'\n\
         [lib]\npath = 'lib.rs'\n[workspace]\n",
    ),
    ("lib.rs", "//! Empty.\n#![no_std]\n"),
    ("build.rs", include_str!("sources/probe.rs")),
];

pub struct Toolchain {
    cargo: PathBuf,
    /// Rustup's name for it, or empty.
    name: String,
    pub rustc: PathBuf,
    pub rustdoc: PathBuf,
    /// The user's own, such as sccache.
    pub wrapper: Option<PathBuf>,
    pub version: VersionMeta,
    pub targets: Vec<Target>,
}

#[derive(Hash)]
pub struct Target {
    pub name: String,
    pub is_linux: bool,
    /// The one flag of the user's that the library must be built with too.
    pub has_static_c_runtime: bool,
}

impl Toolchain {
    pub fn ask_cargo(folder: &Path, arguments: &Arguments) -> Result<Self> {
        let answers = probe(folder, arguments)?;
        let first = answers.first().context("cargo ran no build script")?;
        let mut rustc = Command::new(&first["RUSTC"]);
        select(&mut rustc, &first["RUSTUP_TOOLCHAIN"]);
        let is_users = |path: &PathBuf| path.file_name().is_some() && Role::of(path).is_none();
        let targets = answers.iter().map(|answer| Target {
            name: answer["TARGET"].clone(),
            is_linux: answer["CARGO_CFG_TARGET_OS"] == "linux",
            has_static_c_runtime: answer["CARGO_CFG_TARGET_FEATURE"].contains("crt-static"),
        });
        // Ours are inherited if a test runs this command.
        let rustdoc = Some(PathBuf::from(&first["RUSTDOC"])).filter(is_users);
        Ok(Self {
            cargo: PathBuf::from(&first["CARGO"]),
            name: first["RUSTUP_TOOLCHAIN"].clone(),
            rustc: PathBuf::from(&first["RUSTC"]),
            rustdoc: rustdoc.unwrap_or_else(|| "rustdoc".into()),
            wrapper: Some(PathBuf::from(&first["RUSTC_WRAPPER"])).filter(is_users),
            version: VersionMeta::for_command(rustc).context("cannot run rustc")?,
            targets: targets.collect(),
        })
    }

    pub fn require_supported(&self) -> Result<()> {
        let oldest = env!("CARGO_PKG_RUST_VERSION");
        let Version { major, minor, .. } = self.version.semver;
        ensure!(
            Version::new(major, minor, 0) >= Version::parse(&format!("{oldest}.0"))?,
            "heaplens needs Rust {oldest} or later, and this project uses {major}.{minor}; \
             choose another toolchain, as in `cargo +stable heaplens`"
        );
        Ok(())
    }

    /// This toolchain's cargo and compiler, in any folder and with no wrapper.
    pub fn cargo(&self) -> Command {
        let mut cargo = Command::new(&self.cargo);
        select(&mut cargo, &self.name);
        cargo.env("RUSTC", &self.rustc);
        cargo.envs([("RUSTC_WRAPPER", ""), ("RUSTC_WORKSPACE_WRAPPER", "")]);
        cargo
    }
}

/// The user's own, wherever they are set.
#[allow(dead_code)] // Where `order` runs.
pub fn rustflags(project: &Project, arguments: &Arguments) -> Result<Vec<String>> {
    let answers = probe(&project.injected_build.join("probe"), arguments)?;
    let first = answers.first().context("cargo ran no build script")?;
    let flags = first["CARGO_ENCODED_RUSTFLAGS"].split_terminator('\x1f');
    Ok(flags.map(Into::into).collect())
}

fn select(command: &mut Command, toolchain: &str) {
    if !toolchain.is_empty() {
        command.env("RUSTUP_TOOLCHAIN", toolchain);
    }
}

/// The variables of the build script, for each target.
fn probe(folder: &Path, arguments: &Arguments) -> Result<Vec<HashMap<String, String>>> {
    for (name, text) in PROBE {
        output::write_if_changed(&folder.join(name), text)?;
    }
    let mut cargo = cargo::cargo("check");
    cargo.args([
        "--quiet",
        "--offline",
        "--message-format=json-render-diagnostics",
    ]);
    cargo.arg("--manifest-path").arg(folder.join("Cargo.toml"));
    cargo.args(arguments.select(&["--config", "--target", "-Z"], true));
    let target = folder.join("target");
    cargo.envs(["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"].map(|name| (name, &target)));
    let output = cargo.output().context(CANNOT_RUN)?;
    ensure!(
        output.status.success(),
        "cargo cannot build an empty package with this project's settings:\n{}",
        String::from_utf8_lossy(&output.stderr).trim_end()
    );
    let messages = Message::parse_stream(&output.stdout[..]);
    let answers = messages.filter_map(|message| match message {
        Ok(Message::BuildScriptExecuted(script)) => Some(script.env.into_iter().collect()),
        _ => None,
    });
    Ok(answers.collect())
}
