//! Tells `cargo heaplens run` and `test` what their programs did, in a file that it names.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use heaplens_analysis::model::json::{ToJson, Value, array, json};

/// The variable that names the file. Each line is a JSON object.
pub const JOURNAL_VARIABLE: &str = "HEAPLENS_JOURNAL";

/// A program that links the library is about to call `main`.
pub(crate) fn started(has_tracker: bool) {
    append(json!({"tracker": has_tracker}));
}

/// `test` is the harness's name for the test, where that is known.
pub(super) fn failure(folder: &Path, test: Option<&str>, message: &str) {
    append(json!({"folder": &*folder.to_string_lossy(), "test": test, "message": message}));
}

/// One of these tests may have lost memory on a thread that they share.
pub(crate) fn unsettled(tests: &[&str]) {
    append(json!({"unsettled": array(tests)}));
}

/// The harness has counted this test as passed, and its `failure` has come since.
pub(crate) fn late_failure(test: &str) {
    append(json!({"late_failure": test}));
}

fn append(entry: Value) {
    if let Some(path) = std::env::var_os(JOURNAL_VARIABLE)
        && let Ok(mut file) = File::options().append(true).open(path)
    {
        // One write, so that the lines of parallel tests do not mix.
        let _ = file.write_all((entry.json_text() + "\n").as_bytes());
    }
}
