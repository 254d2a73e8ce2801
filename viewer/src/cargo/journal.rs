//! The file in which programs say that they have a tracker, which tests it has judged, and where they
//! left evidence.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use heaplens::__private::HEAPLENS_JOURNAL;
use serde::Deserialize;

use crate::output::{self, shown};

/// The file is removed when this is dropped.
pub struct Journal(PathBuf);

#[derive(Default)]
pub struct Entries {
    /// The programs that have a tracker. A library of the first release gives an empty path.
    pub tracked: BTreeSet<PathBuf>,
    /// The programs in which every test is a leak test.
    pub harnesses: BTreeSet<PathBuf>,
    pub passed: BTreeSet<TestId>,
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

#[derive(Deserialize)]
#[serde(untagged)]
enum Line {
    Started {
        tracker: bool,
        #[serde(default)]
        program: PathBuf,
    },
    Harness {
        harness: PathBuf,
    },
    Passed {
        passed: String,
        program: PathBuf,
    },
    Unchecked {
        unchecked: String,
        cause: String,
        program: PathBuf,
    },
    Unsettled {
        unsettled: Vec<String>,
    },
    Late {
        late_failure: String,
    },
    Failed(Failure),
}

impl Line {
    /// A program that runs under Wine has the root of this system as its drive `Z:`.
    fn with_own_paths(mut self) -> Self {
        let paths = match &mut self {
            Self::Started { program, .. }
            | Self::Harness { harness: program }
            | Self::Passed { program, .. }
            | Self::Unchecked { program, .. } => vec![program],
            Self::Failed(failure) => vec![&mut failure.folder, &mut failure.program],
            Self::Unsettled { .. } | Self::Late { .. } => Vec::new(),
        };
        for path in paths.into_iter().filter(|_| cfg!(unix)) {
            if let Some(below) = path.to_str().and_then(|path| path.strip_prefix(r"Z:\")) {
                *path = Path::new("/").join(below.replace('\\', "/"));
            }
        }
        self
    }
}

#[derive(Deserialize)]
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

#[derive(Deserialize)]
pub struct LeakTest {
    /// Its name in a file of suppressions.
    pub id: String,
    /// Its file and line.
    pub place: Option<(PathBuf, u32)>,
    injected: bool,
}

/// One finding of a failure.
#[derive(Deserialize)]
pub struct Leak {
    /// The files and lines of the user's code on its stack, innermost first.
    pub lines: Vec<(PathBuf, u32)>,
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
            // Another line is for other programs, or a test that was killed has left it unfinished.
            let Ok(line) = serde_json::from_slice(line) else {
                continue;
            };
            let id = |program, name| TestId { program, name };
            match Line::with_own_paths(line) {
                Line::Started { tracker: false, .. } => {}
                Line::Started { program, .. } => _ = entries.tracked.insert(program),
                Line::Harness { harness } => _ = entries.harnesses.insert(harness),
                Line::Passed { passed, program } => _ = entries.passed.insert(id(program, passed)),
                Line::Unchecked {
                    unchecked,
                    cause,
                    program,
                } => _ = entries.unchecked.insert(id(program, unchecked), cause),
                Line::Unsettled { unsettled } => entries.unsettled.extend(unsettled),
                Line::Late { late_failure } => _ = entries.late_failures.insert(late_failure),
                Line::Failed(failure) => {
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

impl LeakTest {
    pub fn is_doctest(&self) -> bool {
        self.id.contains("doctest-")
    }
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
