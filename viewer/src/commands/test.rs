//! `cargo heaplens test`

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Result, ensure};
use clap::Args;
use heaplens_analysis::export::printable;

use crate::cargo::harness::Harness;
use crate::cargo::journal::{Entries, Journal};
use crate::cargo::{self, Arguments, Project, child, no_tracker};
use crate::exit::Exit;
use crate::output;
use crate::summary::test_run::Summary;

/// Run the tests, and make one report of all that leak or pass a limit
#[derive(Args)]
#[command(override_usage = "cargo heaplens test [OPTIONS] [CARGO OPTIONS] [FILTER] [-- ARGS]")]
#[command(
    after_help = "Other options go to `cargo test`, and ARGS to the test harness.

Examples:
  cargo heaplens test
  cargo heaplens test --workspace --release sessions -- --include-ignored
  cargo heaplens test -o leaks --markdown > comment.md"
)]
pub struct Test {
    /// The folder for report.html [default: target/heaplens]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Print Markdown for a pull request; the tests print to standard error
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Print JSON; the tests print to standard error
    #[arg(long)]
    json: bool,
    #[arg(last = true, hide = true)]
    others: Vec<OsString>,
}

impl Test {
    pub fn run(self) -> Result<Exit> {
        let arguments = Arguments::new(&self.others);
        let project = Project::find(&arguments)?;
        let mut cargo = cargo_test(&arguments);
        cargo.args(arguments.all());
        let folder = self.output.as_ref().unwrap_or(&project.folder);
        let journal = Journal::create(folder, &mut cargo)?;

        let mut harness = Harness::default();
        let mut status = self.run_tests(&mut cargo, &mut harness)?;
        for test in journal.read().unwrap_or_default().unsettled {
            if harness.failed.contains(&test) {
                continue;
            }
            eprintln!("heaplens: running {} alone", printable(&test));
            let mut cargo = cargo_test(&arguments);
            cargo.args(arguments.without_filters());
            cargo.args(["--", "--include-ignored", "--exact", &test]);
            journal.add_to(&mut cargo);
            let (passed, failed) = (harness.passed, harness.failed.len());
            let alone = self.run_tests(&mut cargo, &mut harness)?;
            // The first run has counted it as passed already.
            harness.passed = passed.saturating_sub((harness.failed.len() - failed) as u64);
            if status.success() {
                status = alone;
            }
        }
        let reported = journal.read().and_then(|entries| {
            if harness.has_run_tests && !entries.has_tracker {
                let advice = no_tracker::in_tests(project.dependency());
                ensure!(!status.success(), advice);
                output::error(advice);
            }
            self.report(status.success(), entries, harness, folder)
        });
        Ok(Exit::after(status, reported))
    }

    fn run_tests(&self, cargo: &mut Command, harness: &mut Harness) -> Result<ExitStatus> {
        child::run_piped(cargo, |piece| {
            harness.read(piece);
            // The tests go on if nobody reads.
            if self.json || self.markdown {
                drop(io::stderr().write_all(piece))
            } else {
                drop(output::print(piece))
            }
        })
    }

    fn report(
        &self,
        has_passed: bool,
        entries: Entries,
        mut harness: Harness,
        folder: &Path,
    ) -> Result<Exit> {
        let mut failures = entries.failures;
        // A test may have expected its failure.
        failures.retain(|_| !has_passed);
        harness.passed = harness
            .passed
            .saturating_sub(entries.late_failures.len() as u64);
        harness.failed.extend(entries.late_failures);
        harness.claim(&mut failures);

        let page = folder.join("report.html");
        let mut written = Ok(());
        if !failures.is_empty() {
            let folders: Vec<_> = failures
                .iter()
                .map(|failure| failure.folder.clone())
                .collect();
            written = super::report::write(&folders, "Failed leak tests", &[], &page);
        } else if harness.has_run_tests {
            // An earlier report would be taken for this run's.
            let _ = fs::remove_file(&page);
        }
        let summary = Summary {
            has_passed,
            passed: harness.passed,
            failures: &failures,
            others: &harness.failed,
            report: Some(&*page).filter(|_| written.is_ok() && !failures.is_empty()),
        };
        if self.json {
            output::print_json(summary.json())?;
        } else if self.markdown {
            output::print(summary.markdown())?;
        } else if harness.has_run_tests || !failures.is_empty() {
            output::print_text(&summary.text(&output::style()))?;
        }
        written.map(|()| Exit::Fine)
    }
}

fn cargo_test(arguments: &Arguments) -> Command {
    let mut cargo = cargo::building("test", arguments);
    if !arguments.has(&["--no-fail-fast"]) {
        cargo.arg("--no-fail-fast");
    }
    cargo
}
