//! Runs a project's tests with the tracker in them, and joins what the test runner and the journal say.

pub mod accept;
mod results;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::Result;
use heaplens::__private::{ACCEPTED_FILE, HEAPLENS_SUPPRESSIONS, validate_suppressions};
use heaplens_analysis::export::printable;

pub use self::results::{Results, crate_name};
use crate::cargo::harness::Harness;
use crate::cargo::journal::Journal;
use crate::cargo::{self, Arguments, Project, child, nextest};
use crate::exit::CargoFailed;
use crate::inject::Injection;
use crate::output;

#[derive(Clone, Copy)]
pub enum Runner {
    Cargo,
    Nextest,
}

pub struct TestRun<'a> {
    pub runner: Runner,
    pub injection: &'a Injection,
    pub arguments: &'a Arguments,
    pub project: &'a Project,
    /// For the journal.
    pub folder: &'a Path,
    pub prints_to_stderr: bool,
}

impl TestRun<'_> {
    pub fn execute(&self) -> Result<Results> {
        // An error in it would fail each test.
        if let Some(file) = self.accepted_file() {
            validate_suppressions(&file)?;
        }
        let journal = Journal::create(self.folder)?;
        match self.runner {
            Runner::Cargo => self.with_cargo(&journal),
            Runner::Nextest => self.with_nextest(&journal),
        }
    }

    fn accepted_file(&self) -> Option<PathBuf> {
        Some(self.project.root.join(ACCEPTED_FILE)).filter(|file| file.exists())
    }

    fn with_cargo(&self, journal: &Journal) -> Result<Results> {
        let mut harness = Harness::default();
        // Cargo cannot build doctests without running them.
        let built = if self.arguments.has(&["--doc"]) {
            Ok(Vec::new())
        } else {
            cargo::build_tests(self.injection.cargo("test"), self.arguments)
        };
        let programs = match built {
            Ok(programs) => programs,
            Err(error) => {
                let CargoFailed(status) = error.downcast()?;
                return Ok(Results::new(status, journal.read()?, harness));
            }
        };

        let mut cargo = self.command("test", journal);
        let mut status = self.read_tests(cargo.args(self.arguments.all()), &mut harness)?;
        for test in journal.read().unwrap_or_default().unsettled {
            if harness.failed.contains(&test) {
                continue;
            }
            eprintln!("heaplens: running {} alone", printable(&test));
            let mut cargo = self.command("test", journal);
            cargo.args(self.arguments.without_filters());
            cargo.args(["--", "--include-ignored", "--exact", &test]);
            let (passed, failed) = (harness.passed, harness.failed.len());
            let alone = self.read_tests(&mut cargo, &mut harness)?;
            // The first run has counted it as passed already.
            harness.passed = passed.saturating_sub((harness.failed.len() - failed) as u64);
            if status.success() {
                status = alone;
            }
        }
        let mut entries = journal.read()?;
        let late = std::mem::take(&mut entries.late_failures);
        harness.passed = harness.passed.saturating_sub(late.len() as u64);
        harness.failed.extend(late);
        let results = Results::new(status, entries, harness);
        Ok(results.with_programs(&programs, &self.project.root))
    }

    fn with_nextest(&self, journal: &Journal) -> Result<Results> {
        let mut cargo = self.command("nextest run", journal);
        nextest::ask_for_messages(&mut cargo);
        let mut messages = Vec::new();
        let status = child::run_piped(cargo.args(self.arguments.all()), |piece| {
            messages.extend_from_slice(piece);
        })?;
        let ended = nextest::results(&messages);
        let (passed, failed): (Vec<_>, Vec<_>) = ended.partition(|test| test.has_passed);
        let mut harness = Harness::default();
        harness.has_run_tests = !(passed.is_empty() && failed.is_empty());
        harness.passed = passed.len() as u64;
        harness.failed = failed.into_iter().map(|ended| ended.test).collect();
        Ok(Results::new(status, journal.read()?, harness).with_passed_tests(&passed))
    }

    fn command(&self, subcommand: &str, journal: &Journal) -> Command {
        let mut cargo = self.injection.cargo(subcommand);
        let limits = ["--no-fail-fast", "--fail-fast", "--max-fail", "--no-run"];
        if !self.arguments.has(&limits) {
            cargo.arg("--no-fail-fast");
        }
        journal.add_to(&mut cargo);
        // A test looks for the file only in its package's folder and above.
        if self.project.has_outside_member && matches!(HEAPLENS_SUPPRESSIONS.get(), Ok(None)) {
            cargo.envs(
                self.accepted_file()
                    .map(|file| (HEAPLENS_SUPPRESSIONS.name, file)),
            );
        }
        cargo
    }

    fn read_tests(&self, cargo: &mut Command, harness: &mut Harness) -> Result<ExitStatus> {
        child::run_piped(cargo, |piece| {
            harness.read(piece);
            // The tests go on if nobody reads.
            if self.prints_to_stderr {
                drop(io::stderr().write_all(piece))
            } else {
                drop(output::print(piece))
            }
        })
    }
}
