//! Tells `cargo heaplens run` and `test` what their programs did, in a file that it names.

use std::fs::File;
use std::io::Write;
use std::sync::LazyLock;

use heaplens_analysis::model::json;
use heaplens_inspect::os;
use serde::Serialize;

use crate::config::variables::HEAPLENS_JOURNAL;

/// One line of the file, as a JSON object.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Entry<'a> {
    /// A program that links the library, with or without the tracker, is about to call `main`.
    Started { tracker: bool, program: &'a str },
    /// All tests of this program will be leak tests.
    Harness { harness: &'a str },
    /// A test of such a program has lost nothing.
    Passed { passed: &'a str, program: &'a str },
    /// Such a test has not failed, but could not be judged.
    Unchecked {
        unchecked: &'a str,
        cause: &'a str,
        program: &'a str,
    },
    Failure {
        folder: &'a str,
        message: &'a str,
        /// The harness's name for the test, where that is known.
        test: Option<&'a str>,
        program: &'a str,
        leaks: Vec<Leak<'a>>,
    },
    /// One of these tests may have lost memory on a thread that they share.
    Unattributed { unsettled: &'a [&'a str] },
    /// The harness has counted this test as passed, and its `Failure` has come since.
    LateFailure { late_failure: &'a str },
}

/// A finding of a failure.
#[derive(Serialize)]
pub(crate) struct Leak<'a> {
    /// The files and lines of the user's code on its stack, innermost first.
    pub lines: Vec<(&'a str, u32)>,
}

/// The path of this program, by which the command line knows it.
pub(crate) fn program() -> &'static str {
    static PATH: LazyLock<String> = LazyLock::new(|| {
        let path = os::program_path().unwrap_or_default();
        path.to_string_lossy().into_owned()
    });
    &PATH
}

pub(crate) fn append(entry: Entry) {
    if let Ok(Some(path)) = HEAPLENS_JOURNAL.get()
        && let Ok(mut file) = File::options().append(true).open(path)
    {
        // One write, so that the lines of parallel tests do not mix.
        let _ = file.write_all((json::to_string(&entry) + "\n").as_bytes());
    }
}
