//! Tells `cargo heaplens run` and `test` what their programs did, in a file that it names.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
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
        leak_test: Option<&'a LeakTest>,
    },
    /// This program writes its evidence to the folder.
    Claim { claim: &'a str, program: &'a str },
    /// One of these tests may have lost memory on a thread that they share.
    Unattributed { unsettled: &'a [&'a str] },
    /// The harness has counted this test as passed, and its `Failure` has come since.
    LateFailure { late_failure: &'a str },
}

/// The leak test that has failed.
#[derive(Serialize)]
pub(crate) struct LeakTest {
    /// Its name in a file of suppressions.
    pub id: String,
    /// Its file and line.
    pub place: Option<(&'static str, u32)>,
    /// It has no attribute, so it cannot have expected to fail.
    pub injected: bool,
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

/// The variable is read once, before `main`, since a test may clear the environment.
fn open() -> Option<File> {
    static PATH: LazyLock<Option<PathBuf>> = LazyLock::new(|| HEAPLENS_JOURNAL.get().ok()?);
    File::options()
        .read(true)
        .append(true)
        .open(PATH.as_ref()?)
        .ok()
}

pub(crate) fn append(entry: Entry) {
    if let Some(mut file) = open() {
        // One write, so that the lines of parallel tests do not mix.
        let _ = file.write_all((json::to_string(&entry) + "\n").as_bytes());
    }
}

/// False if another program of the same command has its evidence there: a library and a binary can
/// have one name, and so can their tests.
pub(crate) fn claim(folder: &Path) -> bool {
    let Some(file) = open().filter(|file| file.lock().is_ok()) else {
        return true;
    };
    let claim = &*folder.to_string_lossy();
    let line = |program| json::to_string(&Entry::Claim { claim, program });
    let (anyones, own) = (line(""), line(program()));
    let start = anyones.trim_end_matches(['"', '}']);
    let mut lines = BufReader::new(&file).lines().map_while(Result::ok);
    match lines.find(|line| line.starts_with(start)) {
        Some(earlier) => earlier == own,
        None => {
            let program = program();
            append(Entry::Claim { claim, program });
            true
        }
    }
}
