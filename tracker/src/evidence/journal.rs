//! Tells `cargo heaplens run` and `test` what their programs did, in a file that it names.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use heaplens_analysis::model::journal::{Claim, Entry};
use heaplens_analysis::model::json;
use heaplens_inspect::os;

use crate::config::variables::HEAPLENS_JOURNAL;

/// The path of this program, by which the command line knows it.
pub(crate) fn program() -> PathBuf {
    static PATH: LazyLock<PathBuf> =
        LazyLock::new(|| in_unicode(&os::program_path().unwrap_or_default()));
    PATH.clone()
}

/// JSON can hold no other path.
pub(super) fn in_unicode(path: &Path) -> PathBuf {
    path.to_string_lossy().into_owned().into()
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
    let (claim, program) = (in_unicode(folder), program());
    let lines = BufReader::new(&file).split(b'\n').map_while(Result::ok);
    let mut claims = lines.filter_map(|line| json::from_slice::<Claim>(&line));
    match claims.find(|earlier| earlier.claim == claim) {
        Some(earlier) => earlier.program == program,
        None => {
            append(Entry::Claim(Claim { claim, program }));
            true
        }
    }
}
