//! `cargo heaplens test` and `cargo heaplens nextest`

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};

use crate::cargo::{Arguments, Project};
use crate::exit::Exit;
use crate::inject::{Injection, Subject};
use crate::output;
use crate::summary::test_run::Summary;
use crate::summary::{github, junit};
use crate::test_run::{Results, Runner, TestRun, accept};

pub const CARGO_HELP: &str = "Other options go to `cargo test`, and ARGS to the test harness.

Examples:
  cargo heaplens test
  cargo heaplens test --workspace --release sessions -- --include-ignored
  cargo heaplens test --accept
  cargo heaplens test -o leaks --markdown > comment.md";

pub const NEXTEST_HELP: &str = "Other options go to `cargo nextest run`.

Examples:
  cargo heaplens nextest
  cargo heaplens nextest --workspace -E 'test(sessions)' --format junit > leaks.xml";

#[derive(Args)]
pub struct Test {
    /// The folder for report.html [default: target/heaplens]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Add the losses that are found to heaplens.supp, so that only new ones fail
    #[arg(long)]
    accept: bool,
    /// Also record what C code takes from malloc
    #[arg(long)]
    native: bool,
    /// The form of the summary; with any but text, the tests print to standard error
    #[arg(long, default_value = "text", group = "form")]
    format: Format,
    /// Short for --format markdown
    #[arg(long, group = "form")]
    markdown: bool,
    /// Short for --format json
    #[arg(long, group = "form")]
    json: bool,
    #[arg(last = true, hide = true)]
    others: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    /// For a comment on a pull request
    Markdown,
    /// XML, with the file and line of each leak
    Junit,
    /// An annotation on the line of each leak, in GitHub Actions
    Github,
}

impl Test {
    pub fn run(mut self, runner: Runner) -> Result<Exit> {
        if self.json {
            self.format = Format::Json;
        } else if self.markdown {
            self.format = Format::Markdown;
        }
        let arguments = Arguments::new(&self.others);
        let project = Project::find(&arguments)?;
        let arguments = arguments.without_target_folder();
        let injection = Injection::prepare(&project, &arguments, Subject::Tests, self.native)?;
        let folder = self.output.as_ref().unwrap_or(&project.folder);
        let run = TestRun {
            runner,
            injection: &injection,
            arguments: &arguments,
            project: &project,
            folder,
            prints_to_stderr: self.format != Format::Text,
        };
        let results = if self.accept {
            accept::until_settled(&project.root, || run.execute())?
        } else {
            run.execute()?
        };
        // An interrupt would now end this process before the lock file is put back.
        drop(injection);
        let reported = self.report(&results, &project.root, folder);
        Ok(Exit::after(results.status, reported))
    }

    fn report(&self, results: &Results, root: &Path, folder: &Path) -> Result<Exit> {
        let page = folder.join("report.html");
        let failures = &results.failures;
        let mut written = Ok(());
        if !failures.is_empty() {
            written = super::report::write_failures(failures, &page);
        } else if results.has_run_tests {
            // An earlier report would be taken for this run's.
            let _ = fs::remove_file(&page);
        }
        let summary = Summary {
            results,
            report: Some(&*page).filter(|_| written.is_ok() && !failures.is_empty()),
        };
        match self.format {
            Format::Json => output::print_json(summary.json())?,
            Format::Markdown => output::print(summary.markdown())?,
            Format::Junit => output::print(junit::report(results, root)?)?,
            Format::Github => output::print(github::annotations(&summary, root))?,
            Format::Text if results.has_run_tests || !failures.is_empty() => {
                output::print_text(&summary.text(&output::style()))?;
            }
            Format::Text => {}
        }
        ensure!(!results.is_nothing_checked, "nothing was checked");
        written.map(|()| Exit::found_if(!failures.is_empty()))
    }
}
