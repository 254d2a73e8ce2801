//! Builds the program before `cargo run`, whose status does not tell a failed build from a failed
//! program.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};

use heaplens::__private::JOURNAL_VARIABLE;
use heaplens_analysis::export::printable;
use serde_json::Value;

use super::{Arguments, Project, building, cannot_run};
use crate::exit::Result;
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
        let has_name =
            |bytes: Vec<u8>| memchr::memmem::find(&bytes, JOURNAL_VARIABLE.as_bytes()).is_some();
        std::fs::read(&self.executable).is_ok_and(|it| !has_name(it))
    }
}

/// If cargo fails, it has said why.
pub fn build_program(
    project: &Project,
    arguments: &Arguments,
) -> Result<std::result::Result<Program, ExitStatus>> {
    let mut cargo = building("build", arguments);
    cargo.arg("--message-format=json-diagnostic-rendered-ansi");
    cargo.args(arguments.select(&["--message-format"], false));
    if !arguments.has(&["--bin", "--example"]) {
        cargo.args(project.default_run().map(|name| format!("--bin={name}")));
    }
    let mut cargo = cargo.stdout(Stdio::piped()).spawn().map_err(cannot_run)?;
    let lines = BufReader::new(cargo.stdout.take().expect("it is piped")).split(b'\n');

    let (mut programs, mut has_library, mut diagnostics) = (Vec::new(), false, String::new());
    for line in lines.map_while(std::io::Result::ok) {
        let message: Value = serde_json::from_slice(&line).unwrap_or_default();
        let name = message["target"]["name"].as_str().unwrap_or("");
        diagnostics.extend(message["message"]["rendered"].as_str());
        if let Some(executable) = message["executable"].as_str() {
            programs.push((printable(name).into_owned(), PathBuf::from(executable)));
        } else if let Some(features) = message["features"].as_array() {
            has_library |= name == "heaplens" && features.iter().any(|it| it == "tracking");
        }
    }
    let status = cargo.wait().map_err(cannot_run)?;
    if !status.success() {
        // After a good build, `cargo run` shows the warnings.
        if !diagnostics.is_empty() {
            output::tell(diagnostics.trim_end());
        }
        return Ok(Err(status));
    }
    programs.sort();
    match <[_; 1]>::try_from(programs) {
        Ok([(name, executable)]) => Ok(Ok(Program {
            name,
            executable,
            has_library,
        })),
        Err(none) if none.is_empty() => {
            Err("there is no program to run; name one with --package or --example".into())
        }
        Err(several) => {
            let names: Vec<_> = several.into_iter().map(|it| it.0).collect();
            Err(format!("choose a program with --bin: {}", names.join(", ")).into())
        }
    }
}
