//! What a failure leaves in `target/heaplens/<package>/<target>/<test>/`, and how to repeat it.
//!
//! Everything here allocates, so call it inside `own_memory`.

mod build;
mod command;
mod invocation;
pub(crate) mod journal;
mod layout;
#[cfg(test)]
mod tests;
mod workspace;

use std::panic::Location;
use std::path::{Path, PathBuf};
use std::{env, fs, io, thread};

use heaplens_analysis::export::escape::{quoted, shown};
use heaplens_analysis::model::journal::{Entry, Failure, Leak, LeakTest};
use heaplens_analysis::snapshot::SnapshotData;

use self::build::Build;
pub use self::layout::INJECTED_BUILD_FOLDER;
use self::layout::Kind;
pub(crate) use self::layout::Layout;
use crate::render::{self, write_atomically};
use crate::{Error, Frame, Report, Verdict};

/// File systems allow 255.
const MAX_NAME_BYTES: usize = 120;

/// How many of a failure's leaks the journal has, and how many lines of each.
const MAX_LEAKS: usize = 50;
const MAX_LINES: usize = 16;

/// The place in the source that asked for a verdict.
#[derive(Clone, Copy)]
pub struct Caller {
    /// As the compiler names it.
    pub file: &'static str,
    /// From 1.
    pub line: u32,
}

impl From<&Location<'static>> for Caller {
    fn from(location: &Location<'static>) -> Self {
        let (file, line) = (location.file(), location.line());
        Self { file, line }
    }
}

/// The folder of one failure. An error in writing it never hides the failure: the footer names it.
pub(crate) struct Evidence {
    folder: PathBuf,
    test: Option<String>,
    pub leak_test: Option<LeakTest>,
    command: Option<String>,
    last_snapshot: Option<PathBuf>,
    first_error: Option<WriteError>,
}

#[derive(Debug, thiserror::Error)]
enum WriteError {
    #[error("cannot create {}: {}", shown(.0), .1)]
    Folder(PathBuf, io::Error),
    #[error(transparent)]
    File(Error),
}

impl Evidence {
    /// For the test that the calling thread runs. Outside a test, `caller` names the folder.
    pub fn of_running_test(caller: Caller) -> Self {
        let build = Build::of_this_program();
        // Rustdoc merges doctests into a file whose folder changes with every run.
        let source = Path::new(caller.file);
        let name = source.file_name().filter(|_| source.is_absolute());
        let file = name.unwrap_or(source.as_ref());
        let place = format!("{}-{}", file.display(), caller.line);
        match running_test() {
            Some(test) if build.layout.kind == Kind::Test => {
                Self::open(Some(source), &test, Some(&test))
            }
            _ => Self::open(Some(source), &place, None),
        }
    }

    /// For a test whose thread has ended.
    pub fn of_test(test: &str) -> Self {
        Self::open(None, test, Some(test))
    }

    fn open(source: Option<&Path>, name: &str, test: Option<&str>) -> Self {
        let build = Build::of_this_program();
        let target = build.target_name(source);
        let package = build.package.as_deref().unwrap_or(target);
        let mut folder = build.target_folder();
        if folder.ends_with(INJECTED_BUILD_FOLDER) {
            folder.pop();
        }
        folder.push("heaplens");
        folder.extend([package, target, name].map(file_name));
        for number in 2.. {
            if journal::claim(&folder) {
                break;
            }
            folder.set_file_name(format!("{}-{number}", file_name(name)));
        }
        // The files of an earlier failure would pass for this one's.
        let _ = fs::remove_dir_all(&folder);
        let first_error = fs::create_dir_all(&folder).err();
        let first_error = first_error.map(|cause| WriteError::Folder(folder.clone(), cause));
        Self {
            folder,
            test: test.map(str::to_owned),
            leak_test: None,
            command: command::rerun(build, source, test),
            last_snapshot: None,
            first_error,
        }
    }

    /// Saves `<name>.heaplens`. The footer shows how to open the last one saved.
    pub fn snapshot(&mut self, name: &str, snapshot: &SnapshotData) {
        let name = format!("{name}.heaplens");
        if self.file(&name, |path| render::file(path, || snapshot.file())) {
            self.last_snapshot = Some(self.folder.join(name));
        }
    }

    pub fn text(&mut self, name: &str, text: &str) {
        self.file(name, |path| write_atomically(path, text.as_bytes()));
    }

    /// Keeps the failure's message, its command and the lines of its leaks, for reports.
    pub fn message(&mut self, message: &str, report: Option<&Report>) {
        self.text("failure.txt", &format!("{message}\n"));
        if let Some(command) = self.command.clone() {
            self.text("rerun.txt", &format!("{command}\n"));
        }
        let findings = report.into_iter().flat_map(Report::findings);
        let leaks = findings.filter(|finding| finding.verdict() > Verdict::Bounded);
        let leaks = leaks.take(MAX_LEAKS).map(|finding| {
            let frames = finding.frames().filter(Frame::is_users);
            let lines = frames.filter_map(|frame| Some((frame.file()?.into(), frame.line()?)));
            Leak {
                lines: lines.take(MAX_LINES).collect(),
            }
        });
        journal::append(Entry::Failure(Failure {
            folder: journal::in_unicode(&self.folder),
            message: format!("{message}\n{}", self.footer()),
            test: self.test.clone(),
            program: journal::program(),
            leaks: leaks.collect(),
            leak_test: self.leak_test.clone(),
        }));
    }

    /// Has `write` make a file, such as a flamegraph, and returns whether it did.
    pub fn file(&mut self, name: &str, write: impl FnOnce(&Path) -> Result<(), Error>) -> bool {
        let Err(error) = write(&self.folder.join(name)) else {
            return true;
        };
        self.first_error.get_or_insert(WriteError::File(error));
        false
    }

    /// The last lines of a failure's message, without a final newline.
    pub fn footer(&self) -> String {
        let mut lines = vec![match &self.first_error {
            None => format!("evidence: {}", shown(&self.folder)),
            Some(error) => format!("evidence is incomplete: {error}"),
        }];
        lines.extend(self.last_snapshot.iter().map(|path| {
            let path = path.to_string_lossy();
            format!("open it:  cargo heaplens show {}", quoted(&path))
        }));
        lines.extend(self.command.iter().map(|line| format!("rerun:    {line}")));
        lines.join("\n")
    }
}

/// The name of the test that the calling thread runs. The harness names each thread after its test.
pub(crate) fn running_test() -> Option<String> {
    let is_in_path = |c: char| !c.is_ascii() || c.is_ascii_alphanumeric() || "_:#".contains(c);
    let is_test = |name: &&str| !matches!(*name, "main" | "") && name.chars().all(is_in_path);
    let of_thread = || thread::current().name().filter(is_test).map(str::to_owned);
    env::var("NEXTEST_TEST_NAME").ok().or_else(of_thread)
}

/// One component of a path that is valid on every system, and differs for different Rust paths.
pub(crate) fn file_name(text: &str) -> String {
    let dotted = text.replace("::", ".");
    let is_safe = |c: char| c.is_alphanumeric() || "_-.#".contains(c);
    let mut name = dotted.replace(|c| !is_safe(c), "_");
    if name.is_empty() || name.starts_with('.') || name.ends_with('.') || is_device(&name) {
        name = format!("_{name}_");
    }
    let lost_letters = text.contains(|c: char| !c.is_ascii() && !is_safe(c));
    if name.len() > MAX_NAME_BYTES || lost_letters {
        // FNV-1a, because the name must not change with the compiler.
        let hash = text.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
        name.truncate(name.floor_char_boundary(MAX_NAME_BYTES - 17));
        name += &format!("-{hash:016x}");
    }
    name
}

/// Windows reserves these names, whatever follows a dot.
fn is_device(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name).to_ascii_lowercase();
    matches!(
        stem.as_bytes(),
        b"con"
            | b"prn"
            | b"aux"
            | b"nul"
            | [b'c', b'o', b'm', b'0'..=b'9']
            | [b'l', b'p', b't', b'0'..=b'9']
    )
}
