//! The journal: the file in which programs tell `cargo heaplens run` and `test` what they did.
//!
//! Each line is a JSON object, known by its keys. The first release wrote none of those with a default.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// A source file, and a line of it.
pub type SourceLine = (PathBuf, u32);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Entry {
    /// A program that links the library, with or without the tracker, is about to call `main`.
    Started {
        tracker: bool,
        #[serde(default)]
        program: PathBuf,
    },
    /// All tests of this program will be leak tests.
    Harness {
        harness: PathBuf,
    },
    /// A test of such a program has lost nothing. A doctest knows only its place, not its name.
    Passed {
        passed: String,
        program: PathBuf,
        doctest: Option<SourceLine>,
    },
    /// Such a test has not failed, but could not be judged.
    Unchecked {
        unchecked: String,
        cause: String,
        program: PathBuf,
    },
    /// One of these tests may have lost memory on a thread that they share.
    Unattributed {
        unsettled: Vec<String>,
    },
    /// The harness has counted this test as passed, and its `Failure` has come since.
    LateFailure {
        late_failure: String,
    },
    Failure(Failure),
    Claim(Claim),
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub folder: PathBuf,
    /// As the harness calls it; unknown in a doctest, or on a thread of the test's own.
    pub test: Option<String>,
    pub message: String,
    #[serde(default)]
    pub program: PathBuf,
    #[serde(default)]
    pub leaks: Vec<Leak>,
    /// `None` for a check.
    pub leak_test: Option<LeakTest>,
}

impl Failure {
    /// A test that uses heaplens itself may have expected its failure, and so have passed.
    pub fn is_certain(&self) -> bool {
        self.leak_test.as_ref().is_some_and(|test| test.injected)
    }

    /// `package/target/test`
    pub fn name(&self) -> String {
        let names = self.folder.iter().rev().take(3);
        let mut names: Vec<_> = names.map(|name| name.to_string_lossy()).collect();
        if let Some((last, test)) = names.first_mut().zip(self.test.as_ref()) {
            *last = test.into();
        }
        names.reverse();
        names.join("/")
    }
}

/// The leak test that has failed.
#[derive(Clone, Serialize, Deserialize)]
pub struct LeakTest {
    /// Its name in a file of suppressions.
    pub id: String,
    pub place: Option<SourceLine>,
    /// It has no attribute, so it cannot have expected to fail.
    pub injected: bool,
    pub is_doctest: bool,
}

/// One finding of a failure.
#[derive(Serialize, Deserialize)]
pub struct Leak {
    /// The user's code on its stack, innermost first.
    pub lines: Vec<SourceLine>,
}

/// This program writes its evidence to the folder.
#[derive(Serialize, Deserialize)]
pub struct Claim {
    pub claim: PathBuf,
    pub program: PathBuf,
}
