//! What the command line does to the snapshot files of other processes.

use std::io::Cursor;
use std::path::{Path, PathBuf};

use heaplens_analysis::export::printable;
use heaplens_analysis::model::file;
use heaplens_inspect::THIS_PROCESS;

use crate::{Error, Snapshot};

/// The snapshot in a file's `contents`, or else the cause.
pub fn decode_snapshot(contents: &[u8]) -> Result<Snapshot, String> {
    let stored = file::decode(Cursor::new(contents)).map_err(|cause| cause.to_string())?;
    Ok(Snapshot(
        heaplens_analysis::snapshot::SnapshotData::from_stored(&THIS_PROCESS, stored),
    ))
}

/// The snapshot with the names that the debug files give, and for how many code addresses they do.
pub fn symbolize(snapshot: &Path, debug_files: &[PathBuf]) -> Result<(Snapshot, usize), String> {
    let mut stored = file::load(snapshot).map_err(|it| Error::load(snapshot, it).to_string())?;
    let mut named = 0;
    for path in debug_files {
        named += add_names(&mut stored, path).map_err(|cause| {
            printable(&format!("cannot use {}: {cause}", path.display())).into_owned()
        })?;
    }
    Ok((
        Snapshot(heaplens_analysis::snapshot::SnapshotData::from_stored(
            &THIS_PROCESS,
            stored,
        )),
        named,
    ))
}

#[cfg(target_os = "linux")]
use heaplens_inspect::debuginfo::symbolize as add_names;

#[cfg(not(target_os = "linux"))]
fn add_names(_: &mut file::Stored, _: &Path) -> Result<usize, String> {
    Err("debug files are read only on Linux".to_owned())
}
