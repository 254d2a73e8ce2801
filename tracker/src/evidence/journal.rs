//! Tells `cargo heaplens run` and `test` what their programs did, in a file that it names.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use heaplens_analysis::model::json;
use serde::Serialize;

/// The variable that names the file. Each line is a JSON object.
pub const JOURNAL_VARIABLE: &str = "HEAPLENS_JOURNAL";

#[derive(Serialize)]
#[serde(untagged)]
enum Entry<'a> {
    Started {
        tracker: bool,
    },
    Failure {
        folder: &'a str,
        message: &'a str,
        test: Option<&'a str>,
    },
    Unsettled {
        unsettled: &'a [&'a str],
    },
    LateFailure {
        late_failure: &'a str,
    },
}

/// A program that links the library is about to call `main`.
pub(crate) fn started(has_tracker: bool) {
    append(Entry::Started {
        tracker: has_tracker,
    });
}

/// `test` is the harness's name for the test, where that is known.
pub(super) fn failure(folder: &Path, test: Option<&str>, message: &str) {
    append(Entry::Failure {
        folder: &folder.to_string_lossy(),
        message,
        test,
    });
}

/// One of these tests may have lost memory on a thread that they share.
pub(crate) fn unsettled(tests: &[&str]) {
    append(Entry::Unsettled { unsettled: tests });
}

/// The harness has counted this test as passed, and its `failure` has come since.
pub(crate) fn late_failure(test: &str) {
    append(Entry::LateFailure { late_failure: test });
}

fn append(entry: Entry) {
    if let Some(path) = std::env::var_os(JOURNAL_VARIABLE)
        && let Ok(mut file) = File::options().append(true).open(path)
    {
        // One write, so that the lines of parallel tests do not mix.
        let _ = file.write_all((json::to_string(&entry) + "\n").as_bytes());
    }
}
