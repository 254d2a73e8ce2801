//! Builds the executables before cargo runs them. That tells which there are, and a failed build from a
//! failed program.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail};
use cargo_metadata::Message;
use heaplens_analysis::export::printable;
use itertools::Itertools;

use super::{Arguments, Project, child};
use crate::exit::CargoFailed;
use crate::output;

/// The code of the compiler's warning that an executable has been built without the tracker.
pub const NOT_INJECTED: &str = "heaplens::not_injected";

pub struct Executable {
    pub name: String,
    pub path: PathBuf,
    /// Its crate's root.
    pub source: PathBuf,
    is_test: bool,
    /// Why the tracker could not be put into it.
    pub not_injected: Option<String>,
}

/// `cargo` is a `cargo build`.
pub fn build_program(
    mut cargo: Command,
    project: &Project,
    arguments: &Arguments,
) -> Result<Executable> {
    if !arguments.has(&["--bin", "--example"]) {
        cargo.args(project.default_run().map(|name| format!("--bin={name}")));
    }
    let mut programs = build(cargo, arguments)?;
    if programs.len() > 1 {
        let mut names = programs.iter().map(|program| &program.name);
        bail!("choose a program with --bin: {}", names.join(", "));
    }
    let none = "there is no program to run; name one with --package or --example";
    programs.pop().context(none)
}

/// `cargo` is a `cargo test`.
pub fn build_tests(mut cargo: Command, arguments: &Arguments) -> Result<Vec<Executable>> {
    if !arguments.has(&["--no-run"]) {
        cargo.arg("--no-run");
    }
    let mut executables = build(cargo, arguments)?;
    executables.retain(|executable| executable.is_test);
    Ok(executables)
}

/// Returns them by name.
fn build(mut cargo: Command, arguments: &Arguments) -> Result<Vec<Executable>> {
    cargo.arg("--message-format=json-diagnostic-rendered-ansi");
    cargo.args(arguments.select(&["--message-format"], false));
    let mut messages = Vec::new();
    let status = child::run_piped(&mut cargo, |piece| messages.extend_from_slice(piece))?;

    let (mut artifacts, mut causes, mut diagnostics) = (Vec::new(), HashMap::new(), String::new());
    for line in messages.split(|&byte| byte == b'\n') {
        match serde_json::from_slice(line) {
            Ok(Message::CompilerMessage(compiler)) => {
                let message = compiler.message;
                diagnostics.extend(message.rendered);
                if message.code.is_some_and(|code| code.code == NOT_INJECTED) {
                    causes.insert(compiler.target.src_path, message.message);
                }
            }
            Ok(Message::CompilerArtifact(built)) => artifacts.push(built),
            _ => {}
        }
    }
    if !status.success() {
        // After a good build, the command that runs it shows the warnings.
        if !diagnostics.is_empty() {
            output::tell(diagnostics.trim_end());
        }
        bail!(CargoFailed(status));
    }
    let executables = artifacts.into_iter().filter_map(|built| {
        Some(Executable {
            path: built.executable?.into(),
            name: printable(&built.target.name).into_owned(),
            is_test: built.profile.test,
            not_injected: causes.get(&built.target.src_path).cloned(),
            source: built.target.src_path.into(),
        })
    });
    Ok(executables.sorted_by(|a, b| a.name.cmp(&b.name)).collect())
}
