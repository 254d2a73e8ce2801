//! The file in which programs say that they have a tracker, which tests it has judged, and where they
//! left evidence.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use heaplens::__private::HEAPLENS_JOURNAL;
use heaplens_analysis::model::journal::{Entry, Failure, SourceLine};

use crate::output::{self, shown};

/// The file is removed when this is dropped.
pub struct Journal(PathBuf);

#[derive(Default)]
pub struct Entries {
    /// The programs that have a tracker. A library of the first release gives an empty path.
    pub tracked: BTreeSet<PathBuf>,
    /// The programs in which every test is a leak test.
    pub harnesses: BTreeSet<PathBuf>,
    /// With the place of each doctest.
    pub passed: BTreeMap<TestId, Option<SourceLine>>,
    /// The tests that could not be judged, and why.
    pub unchecked: BTreeMap<TestId, String>,
    /// By folder. A test may have expected its failure, and so have passed.
    pub failures: Vec<Failure>,
    /// The tests that were running when a thread that they share lost memory.
    pub unsettled: BTreeSet<String>,
    /// The tests that failed after the harness had counted them as passed.
    pub late_failures: BTreeSet<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TestId {
    pub program: PathBuf,
    pub name: String,
}

/// A program that runs under Wine has the root of this system as its drive `Z:`.
fn with_own_paths(mut entry: Entry) -> Entry {
    let paths = match &mut entry {
        Entry::Started { program, .. }
        | Entry::Harness { harness: program }
        | Entry::Passed { program, .. }
        | Entry::Unchecked { program, .. } => vec![program],
        Entry::Failure(failure) => vec![&mut failure.folder, &mut failure.program],
        Entry::Unattributed { .. } | Entry::LateFailure { .. } | Entry::Claim(_) => Vec::new(),
    };
    for path in paths.into_iter().filter(|_| cfg!(unix)) {
        if let Some(below) = path.to_str().and_then(|path| path.strip_prefix(r"Z:\")) {
            *path = Path::new("/").join(below.replace('\\', "/"));
        }
    }
    entry
}

impl Journal {
    pub fn create(folder: &Path) -> Result<Self> {
        output::create_folder(folder)?;
        let path = std::path::absolute(folder.join(format!(".journal-{}", std::process::id())))?;
        output::write(&path, "")?;
        Ok(Self(path))
    }

    /// Makes the programs that `cargo` starts write to it.
    pub fn add_to(&self, cargo: &mut Command) {
        cargo.env(HEAPLENS_JOURNAL.name, &self.0);
    }

    pub fn read(&self) -> Result<Entries> {
        let text = fs::read(&self.0).with_context(|| format!("cannot read {}", shown(&self.0)))?;
        let (mut entries, mut failures) = (Entries::default(), BTreeMap::new());
        for line in text.split(|&byte| byte == b'\n') {
            // A test that was killed may have left its line unfinished.
            let Ok(line) = serde_json::from_slice(line) else {
                continue;
            };
            let id = |program, name| TestId { program, name };
            match with_own_paths(line) {
                Entry::Started { tracker: false, .. } | Entry::Claim(_) => {}
                Entry::Started { program, .. } => _ = entries.tracked.insert(program),
                Entry::Harness { harness } => _ = entries.harnesses.insert(harness),
                Entry::Passed {
                    passed,
                    program,
                    doctest,
                } => _ = entries.passed.insert(id(program, passed), doctest),
                Entry::Unchecked {
                    unchecked,
                    cause,
                    program,
                } => _ = entries.unchecked.insert(id(program, unchecked), cause),
                Entry::Unattributed { unsettled } => entries.unsettled.extend(unsettled),
                Entry::LateFailure { late_failure } => {
                    _ = entries.late_failures.insert(late_failure)
                }
                Entry::Failure(failure) => {
                    _ = failures.insert(failure.folder.as_os_str().to_owned(), failure)
                }
            }
        }
        entries.failures = failures.into_values().collect();
        Ok(entries)
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
