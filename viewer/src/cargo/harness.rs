//! Reads from the test harness's output which tests failed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use heaplens_analysis::model::journal::Failure;

use crate::output::shown;

/// Only a test's own output has longer lines.
const MAX_LINE_BYTES: usize = 4096;

#[derive(Default)]
pub struct Harness {
    pub has_run_tests: bool,
    pub passed: u64,
    pub failed: Vec<String>,
    doctests: Vec<Doctest>,
    /// The folders of evidence that the output of failed tests names, and those tests.
    evidence: HashMap<String, String>,
    line: Vec<u8>,
    /// The test whose output is being shown.
    current_test: String,
    /// The indented lines since the last `failures:`, which comes before the outputs and again
    /// before the names.
    listed: Option<Vec<String>>,
}

impl Harness {
    pub fn read(&mut self, output: &[u8]) {
        for piece in output.split_inclusive(|&byte| byte == b'\n') {
            if self.line.len() < MAX_LINE_BYTES {
                self.line.extend(piece);
            }
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.line);
                let line = anstream::adapter::strip_bytes(&line).into_vec();
                self.read_line(String::from_utf8_lossy(&line).trim_end());
            }
        }
    }

    fn read_line(&mut self, line: &str) {
        if line == "failures:" {
            self.listed = Some(Vec::new());
        } else if let Some(result) = line.strip_prefix("test result: ") {
            let before = result.split(" passed").next().unwrap_or("");
            let passed = before.rsplit(' ').next().unwrap_or("");
            self.passed += passed.parse().unwrap_or(0);
            self.has_run_tests = true;
            let names = self.listed.take().filter(|_| result.starts_with("FAILED"));
            self.failed.extend(names.into_iter().flatten());
        } else if let Some(listed) = &mut self.listed {
            listed.extend(line.strip_prefix("    ").map(str::to_owned));
            let heading = line.strip_prefix("---- ");
            if let Some(test) = heading.and_then(|rest| rest.strip_suffix(" stdout ----")) {
                self.current_test = test.to_owned();
            } else if let Some(folder) = line.strip_prefix("evidence: ") {
                self.evidence
                    .insert(folder.to_owned(), self.current_test.clone());
            }
        } else {
            self.doctests.extend(Doctest::of_result(line));
        }
    }

    /// The doctest that starts at this line, or a few lines later.
    pub fn doctest_at(&self, file: &Path, line: u32) -> Option<&Doctest> {
        let all = self.doctests.iter();
        let later = all.filter(|test| file.ends_with(&test.file) && test.line >= line);
        later.min_by_key(|test| test.line)
    }

    /// Rustdoc shows no output of a `should_panic` doctest that has leaked, and counts it as passed.
    pub fn claim_passed_doctests(&mut self, failures: &mut [Failure]) {
        for failure in failures.iter_mut().filter(|failure| failure.test.is_none()) {
            if let Some(test) = failure.leak_test.as_ref().filter(|test| test.is_doctest)
                && let Some((file, line)) = &test.place
                && let Some(doctest) = self.doctest_at(file, *line).filter(|test| test.has_passed)
            {
                failure.test = Some(doctest.name.clone());
                self.passed = self.passed.saturating_sub(1);
            }
        }
    }

    /// Keeps the failures that are certain or whose test did fail, and takes those tests out of `failed`.
    pub fn claim(&mut self, failures: &mut Vec<Failure>) {
        // A program that aborts lists nothing.
        if self.failed.is_empty() {
            return;
        }
        failures.retain_mut(|failure| {
            if let Some(test) = self.evidence.get(&shown(&failure.folder)) {
                failure.test = Some(test.clone());
            }
            let has_failed = |test: &String| self.failed.contains(test);
            failure.is_certain() || failure.test.as_ref().is_some_and(has_failed)
        });
        for failure in failures {
            let same = |test: &String| Some(test) == failure.test.as_ref();
            if let Some(at) = self.failed.iter().position(same) {
                self.failed.remove(at);
            }
        }
    }
}

pub struct Doctest {
    pub name: String,
    file: PathBuf,
    line: u32,
    has_passed: bool,
}

impl Doctest {
    /// From `test FILE - ITEM (line N) ... ok`. One that is only compiled has more after its name.
    fn of_result(line: &str) -> Option<Self> {
        let (name, result) = line.strip_prefix("test ")?.rsplit_once(" ... ")?;
        let name = name.trim_end_matches(" - should panic");
        let (_, number) = name.strip_suffix(')')?.rsplit_once("(line ")?;
        Some(Self {
            name: name.to_owned(),
            file: name.split_once(" - ")?.0.into(),
            line: number.parse().ok()?,
            has_passed: result == "ok",
        })
    }
}
