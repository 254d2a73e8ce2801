//! Builds the program before `cargo run`, whose status does not tell a failed build from a failed
//! program.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use cargo_metadata::Message;
use heaplens::__private::HEAPLENS_JOURNAL;
use heaplens_analysis::export::printable;
use itertools::Itertools;

use super::{Arguments, CANNOT_RUN, Project, building};
use crate::exit::CargoFailed;
use crate::output;

pub struct Program {
    pub name: String,
    executable: PathBuf,
    /// Whether the library, with its tracker, was built for it.
    pub has_library: bool,
}

impl Program {
    /// A dependency that the program never names is built, but not linked.
    pub fn lacks_library(&self) -> bool {
        let (program, name) = (std::fs::read(&self.executable), HEAPLENS_JOURNAL.name);
        program.is_ok_and(|bytes| memchr::memmem::find(&bytes, name.as_bytes()).is_none())
    }
}

pub fn build_program(project: &Project, arguments: &Arguments) -> Result<Program> {
    let mut cargo = building("build", arguments);
    cargo.arg("--message-format=json-diagnostic-rendered-ansi");
    cargo.args(arguments.select(&["--message-format"], false));
    if !arguments.has(&["--bin", "--example"]) {
        cargo.args(project.default_run().map(|name| format!("--bin={name}")));
    }
    let mut cargo = cargo.stdout(Stdio::piped()).spawn().context(CANNOT_RUN)?;
    let lines = BufReader::new(cargo.stdout.take().expect("it is piped")).split(b'\n');

    let (mut programs, mut has_library, mut diagnostics) = (Vec::new(), false, String::new());
    for line in lines.map_while(std::io::Result::ok) {
        match serde_json::from_slice(&line) {
            Ok(Message::CompilerMessage(compiler)) => diagnostics.extend(compiler.message.rendered),
            Ok(Message::CompilerArtifact(built)) => {
                let name = printable(&built.target.name).into_owned();
                let has_tracking = built.features.iter().any(|feature| feature == "tracking");
                has_library |= name == "heaplens" && has_tracking && built.executable.is_none();
                programs.extend(built.executable.map(|file| (name, PathBuf::from(file))));
            }
            _ => {}
        }
    }
    let status = cargo.wait().context(CANNOT_RUN)?;
    if !status.success() {
        // After a good build, `cargo run` shows the warnings.
        if !diagnostics.is_empty() {
            output::tell(diagnostics.trim_end());
        }
        bail!(CargoFailed(status));
    }
    programs.sort();
    if programs.len() > 1 {
        let mut names = programs.iter().map(|(name, _)| name);
        bail!("choose a program with --bin: {}", names.join(", "));
    }
    let (name, executable) = programs
        .pop()
        .context("there is no program to run; name one with --package or --example")?;
    Ok(Program {
        name,
        executable,
        has_library,
    })
}
