//! The file in which test programs say that they have a tracker, and where they left evidence.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use heaplens::__private::JOURNAL_VARIABLE;
use serde_json::Value;

use crate::exit::Result;
use crate::output::{self, shown};

/// The file is removed when this is dropped.
pub struct Journal(PathBuf);

#[derive(Default)]
pub struct Entries {
    /// A program that links the library has got as far as `main`.
    pub has_started: bool,
    pub has_tracker: bool,
    /// By folder. A test may have expected its failure, and so have passed.
    pub failures: Vec<Failure>,
    /// The tests that were running when a thread that they share lost memory.
    pub unsettled: BTreeSet<String>,
    /// The tests that failed after the harness had counted them as passed.
    pub late_failures: BTreeSet<String>,
}

pub struct Failure {
    pub folder: PathBuf,
    /// As the harness calls it; unknown in a doctest, or on a thread of the test's own.
    pub test: Option<String>,
    pub message: String,
}

impl Journal {
    /// Has the programs that `cargo` starts write to a new journal in `folder`.
    pub fn create(folder: &Path, cargo: &mut Command) -> Result<Self> {
        output::create_folder(folder)?;
        let path = std::path::absolute(folder.join(format!(".journal-{}", std::process::id())))?;
        output::write(&path, "")?;
        let journal = Self(path);
        journal.add_to(cargo);
        Ok(journal)
    }

    /// Has the programs of a further command write to it too.
    pub fn add_to(&self, cargo: &mut Command) {
        cargo.env(JOURNAL_VARIABLE, &self.0);
    }

    pub fn read(&self) -> Result<Entries> {
        let text =
            fs::read(&self.0).map_err(|it| format!("cannot read {}: {it}", shown(&self.0)))?;
        let (mut has_started, mut has_tracker, mut failures) = (false, false, BTreeMap::new());
        let (mut unsettled, mut late_failures) = (BTreeSet::new(), BTreeSet::new());
        for line in text.split(|&byte| byte == b'\n') {
            // A line that a killed test left unfinished is skipped.
            let entry: Value = serde_json::from_slice(line).unwrap_or_default();
            let text = |key| entry[key].as_str().map(str::to_owned);
            has_started |= entry["tracker"].is_boolean();
            has_tracker |= entry["tracker"] == true;
            let tests = entry["unsettled"].as_array().into_iter().flatten();
            unsettled.extend(tests.filter_map(Value::as_str).map(str::to_owned));
            late_failures.extend(text("late_failure"));
            if let Some((folder, message)) = text("folder").zip(text("message")) {
                let failure = Failure {
                    folder: PathBuf::from(&folder),
                    test: text("test"),
                    message,
                };
                failures.insert(folder, failure);
            }
        }
        Ok(Entries {
            has_started,
            has_tracker,
            failures: failures.into_values().collect(),
            unsettled,
            late_failures,
        })
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Failure {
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
