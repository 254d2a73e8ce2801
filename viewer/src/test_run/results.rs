//! What a run of the tests has found, and what it could not check.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use crate::cargo::Executable;
use crate::cargo::harness::Harness;
use crate::cargo::journal::{Entries, Failure, TestId};
use crate::cargo::nextest::Ended;
use crate::output::shown;

const OWN_HARNESS: &str = "it has a harness of its own, as with `harness = false`";

pub struct Results {
    pub status: ExitStatus,
    pub has_run_tests: bool,
    /// As the runner counts them, so with doctests that are only compiled.
    pub passed: u64,
    /// The tests that were judged and have lost nothing.
    pub clean: BTreeSet<TestId>,
    /// The tests that heaplens failed.
    pub failures: Vec<Failure>,
    /// The names of those that failed in another way.
    pub others: Vec<String>,
    pub unchecked: Vec<Unchecked>,
    /// Something has run, and no tracker has judged any of it.
    pub is_nothing_checked: bool,
    harnesses: BTreeSet<PathBuf>,
    tracked: BTreeSet<PathBuf>,
}

/// A test, or a whole test program.
pub struct Unchecked {
    pub name: String,
    pub cause: String,
}

impl Results {
    pub fn new(status: ExitStatus, entries: Entries, mut harness: Harness) -> Self {
        let mut failures = entries.failures;
        // A test may have expected its failure.
        failures.retain(|_| !status.success());
        harness.claim(&mut failures);
        let mut clean = entries.passed;
        for failure in &failures {
            let (program, name) = (failure.program.clone(), failure.test.clone());
            name.map(|name| clean.remove(&TestId { program, name }));
        }
        let unchecked = entries
            .unchecked
            .into_iter()
            .map(|(test, cause)| Unchecked {
                name: format!("{}/{}", test.crate_name(), test.name),
                cause,
            });
        Self {
            status,
            has_run_tests: harness.has_run_tests,
            passed: harness.passed,
            clean,
            failures,
            others: harness.failed,
            unchecked: unchecked.collect(),
            is_nothing_checked: false,
            harnesses: entries.harnesses,
            tracked: entries.tracked,
        }
    }

    pub fn checked(&self) -> u64 {
        (self.clean.len() + self.failures.len()) as u64
    }

    /// Notes those of cargo's test programs whose tests have not been made leak tests.
    pub fn with_programs(mut self, programs: &[Executable], root: &Path) -> Self {
        // A program knows itself by the path without links.
        let real = |path: &PathBuf| fs::canonicalize(path).unwrap_or_else(|_| path.clone());
        let harnesses: BTreeSet<_> = self.harnesses.iter().map(real).collect();
        let tracked: BTreeSet<_> = self.tracked.iter().map(real).collect();
        let mut checks_itself = tracked.contains(Path::new(""));
        for program in programs {
            let path = real(&program.path);
            // With `--no-run` no program has started, and after an interrupt some have not.
            let has_run = self.has_run_tests && self.status.code().is_some();
            if has_run && !harnesses.contains(&path) {
                checks_itself |= tracked.contains(&path);
                let source = program.source.strip_prefix(root).unwrap_or(&program.source);
                self.unchecked.push(Unchecked {
                    name: shown(source),
                    cause: program
                        .not_injected
                        .as_deref()
                        .unwrap_or(OWN_HARNESS)
                        .to_owned(),
                });
            }
        }
        self.settle(checks_itself)
    }

    /// Notes those of nextest's tests that no tracker has told of.
    pub fn with_passed_tests(mut self, passed: &[Ended]) -> Self {
        let harnesses = self.harnesses.iter().map(|program| crate_name(program));
        let harnesses: BTreeSet<_> = harnesses.collect();
        let targets = passed.iter().map(|ended| &*ended.target);
        let missed = targets.filter(|target| !harnesses.contains(&target.replace('-', "_")));
        let missed: BTreeSet<_> = missed.collect();
        self.unchecked.extend(missed.iter().map(|target| Unchecked {
            name: (*target).to_owned(),
            cause: format!("{OWN_HARNESS}, or else a warning of the build says why"),
        }));
        let checks_itself = !self.tracked.is_subset(&self.harnesses);
        self.settle(checks_itself)
    }

    fn settle(mut self, checks_itself: bool) -> Self {
        self.is_nothing_checked =
            self.checked() == 0 && !self.unchecked.is_empty() && !checks_itself;
        self
    }
}

impl TestId {
    pub fn crate_name(&self) -> String {
        crate_name(&self.program)
    }
}

/// Cargo names a test program `CRATE-HASH`, and rustdoc each doctest alike.
pub fn crate_name(program: &Path) -> String {
    let stem = program.file_stem().unwrap_or_default().to_string_lossy();
    stem.rsplit_once('-')
        .map_or("doctests", |(name, _)| name)
        .to_owned()
}
