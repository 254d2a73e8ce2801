//! What a run of the tests has found, and what it could not check.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use heaplens_analysis::model::journal::Failure;
use heaplens_common::own_code::INJECTED_CRATE;

use crate::cargo::Executable;
use crate::cargo::harness::Harness;
use crate::cargo::journal::{Entries, TestId};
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
        failures.retain(|failure| failure.is_certain() || !status.success());
        harness.claim(&mut failures);
        harness.claim_passed_doctests(&mut failures);
        let mut clean = entries.passed;
        // A test can do its work in a process that it starts.
        clean.retain(|test, _| !entries.unchecked.contains_key(test));
        for failure in &failures {
            let (program, name) = (failure.program.clone(), failure.test.clone());
            name.map(|name| clean.remove(&TestId { program, name }));
        }
        let clean = clean
            .into_iter()
            .map(|(mut test, place)| {
                if let Some(doctest) =
                    place.and_then(|(file, line)| harness.doctest_at(&file, line))
                {
                    test.name.clone_from(&doctest.name);
                }
                test
            })
            .collect();
        let unchecked = entries
            .unchecked
            .into_iter()
            .map(|(test, cause)| Unchecked {
                name: test.shown(),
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

    pub fn is_success(&self) -> bool {
        self.status.success() && self.failures.is_empty()
    }

    pub fn checked(&self) -> u64 {
        (self.clean.len() + self.failures.len()) as u64
    }

    /// Notes those of cargo's test programs whose tests have not been made leak tests.
    pub fn with_programs(mut self, programs: &[Executable], root: &Path) -> Self {
        // A runner may have copied the program, and its file's name has a hash.
        let has = |set: &BTreeSet<PathBuf>, path: &Path| {
            set.iter()
                .any(|other| other.file_name() == path.file_name())
        };
        let mut checks_itself = self.tracked.contains(Path::new(""));
        for program in programs {
            // With `--no-run` no program has started, and after an interrupt some have not.
            let has_run = self.has_run_tests && self.status.code().is_some();
            if has_run && !has(&self.harnesses, &program.path) {
                checks_itself |= has(&self.tracked, &program.path);
                let source = program.source.strip_prefix(root).unwrap_or(&program.source);
                self.unchecked.push(Unchecked {
                    name: shown(source),
                    cause: why_unchecked(program).to_owned(),
                });
            }
        }
        self.settle(checks_itself)
    }

    /// Notes those of nextest's tests that no tracker has told of.
    pub fn with_passed_tests(mut self, passed: &[Ended]) -> Self {
        let clean = self.clean.iter().map(TestId::shown);
        let unchecked = self.unchecked.iter().map(|test| test.name.clone());
        let known: BTreeSet<_> = clean.chain(unchecked).collect();
        let name = |ended: &Ended| format!("{}/{}", ended.target.replace('-', "_"), ended.test);
        let missed = passed.iter().map(name).filter(|name| !known.contains(name));
        self.unchecked.extend(missed.map(|name| Unchecked {
            name,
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

fn why_unchecked(program: &Executable) -> &str {
    let contents = fs::read(&program.path).unwrap_or_default();
    match &program.not_injected {
        Some(cause) => cause,
        None if memchr::memmem::find(&contents, INJECTED_CRATE.as_bytes()).is_some() => {
            "its tracker has not reported; a runner must pass on the variable HEAPLENS_JOURNAL"
        }
        None => OWN_HARNESS,
    }
}

impl TestId {
    fn shown(&self) -> String {
        format!("{}/{}", self.crate_name(), self.name)
    }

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
