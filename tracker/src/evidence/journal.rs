//! Tells `cargo heaplens run` and `test` what their programs did, in a file that it names.

use std::fs::File;
use std::io::Write;

use heaplens_analysis::model::json;
use serde::Serialize;

use crate::config::variables::HEAPLENS_JOURNAL;

/// One line of the file, as a JSON object.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Entry<'a> {
    /// A program that links the library, with or without the tracker, is about to call `main`.
    Started { tracker: bool },
    Failure {
        folder: &'a str,
        message: &'a str,
        /// The harness's name for the test, where that is known.
        test: Option<&'a str>,
    },
    /// One of these tests may have lost memory on a thread that they share.
    Unattributed { unsettled: &'a [&'a str] },
    /// The harness has counted this test as passed, and its `Failure` has come since.
    LateFailure { late_failure: &'a str },
}

pub(crate) fn append(entry: Entry) {
    if let Ok(Some(path)) = HEAPLENS_JOURNAL.get()
        && let Ok(mut file) = File::options().append(true).open(path)
    {
        // One write, so that the lines of parallel tests do not mix.
        let _ = file.write_all((json::to_string(&entry) + "\n").as_bytes());
    }
}
