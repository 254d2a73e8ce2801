//! A suite's plain test programs, and what Valgrind finds lost in them.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cargo_metadata::Message;

use crate::process::{output_of, run};
use crate::suites::STOP_AT_LEAK;

/// Its fastest settings that still find leaks. Without fair scheduling a spinning thread never yields.
const OPTIONS: [&str; 4] = [
    "--leak-check=summary",
    "--undef-value-errors=no",
    "--fair-sched=yes",
    "--max-threads=5000",
];

pub struct Program {
    /// `package/target`
    pub name: String,
    file: PathBuf,
    package_folder: PathBuf,
}

pub fn build(folder: &Path) -> Result<Vec<Program>> {
    let mut cargo = Command::new("cargo");
    cargo.args([
        "test",
        "--tests",
        "--no-run",
        "--message-format=json-render-diagnostics",
    ]);
    let messages = output_of(cargo.current_dir(folder).env_remove("CARGO_TARGET_DIR"))?;
    let programs = Message::parse_stream(messages.as_bytes()).filter_map(|message| {
        let Ok(Message::CompilerArtifact(built)) = message else {
            return None;
        };
        let package_folder = built.manifest_path.parent()?;
        Some(Program {
            name: format!("{}/{}", package_folder.file_name()?, built.target.name),
            file: built.executable.filter(|_| built.profile.test)?.into(),
            package_folder: package_folder.into(),
        })
    });
    Ok(programs.collect())
}

impl Program {
    fn under(&self, mut command: Command) -> Command {
        command.current_dir(&self.package_folder);
        command.env("CARGO_MANIFEST_DIR", &self.package_folder);
        command
    }

    pub fn run_untracked(&self, variables: &[(&str, &str)]) -> Result<()> {
        run(self
            .under(Command::new(&self.file))
            .envs(variables.iter().copied()))
        .map(drop)
    }

    pub fn tests(&self) -> Result<Vec<String>> {
        let list = output_of(self.under(Command::new(&self.file)).arg("--list"))?;
        let names = list.lines().filter_map(|line| line.strip_suffix(": test"));
        Ok(names.map(str::to_owned).collect())
    }

    pub fn runs_planted_leak(&self, test: &str) -> Result<bool> {
        let (variable, code) = STOP_AT_LEAK;
        let mut command = self.under(Command::new(&self.file));
        let output = run(command.args(["--exact", test]).env(variable, "1"))?;
        Ok(output.status.code() == Some(code))
    }

    /// Whether a block is definitely lost after these tests, or with none named after all.
    pub fn loses_memory(&self, tests: &[String]) -> Result<bool> {
        let mut valgrind = self.under(Command::new("valgrind"));
        valgrind
            .args(OPTIONS)
            .arg(&self.file)
            .arg("--exact")
            .args(tests);
        let output = run(&mut valgrind)?;
        let log = String::from_utf8_lossy(&output.stderr);
        // A test that forks adds the summaries of its children, which come first.
        let (_, summary) = log
            .rsplit_once("HEAP SUMMARY")
            .context("Valgrind gave no summary")?;
        ensure!(
            output.status.code().is_some(),
            "{} has crashed:\n{log}",
            self.name
        );
        Ok(summary.contains("definitely lost: ") && !summary.contains("definitely lost: 0 bytes"))
    }

    /// Those of `tests` that lose memory when each runs alone. It halves the list while that does.
    pub fn losing_alone(&self, tests: &[String]) -> Result<Vec<String>> {
        if tests.is_empty() || !self.loses_memory(tests)? {
            return Ok(Vec::new());
        }
        if let [_] = tests {
            return Ok(tests.to_vec());
        }
        let (first, second) = tests.split_at(tests.len() / 2);
        Ok([self.losing_alone(first)?, self.losing_alone(second)?].concat())
    }
}
