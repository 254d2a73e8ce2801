//! Keeps the work behind a report out of the next snapshot.

use std::fmt;
use std::path::Path;
use std::sync::OnceLock;

use crate::Error;
use crate::capture::room;
use crate::export::text::Style;
use crate::model::file::{FileError, atomic};
use crate::record::own_memory;

/// A value that is computed on first use, in our own memory.
pub(crate) struct Lazy<T>(OnceLock<T>);

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T> Lazy<T> {
    pub fn get_or(&self, compute: impl FnOnce() -> T) -> &T {
        self.0.get().unwrap_or_else(|| {
            own_memory(|| {
                // Computed outside the lock: a child forked meanwhile would wait for it for ever.
                let value = compute();
                self.0.get_or_init(|| value)
            })
        })
    }
}

/// Fails if the process has a limit on memory that does not leave this much.
pub(crate) fn require_room(bytes: u64) -> Result<(), Error> {
    own_memory(|| room::require(|| bytes)).map_err(Error::capture)
}

/// Renders in our own memory, and returns a copy that is the caller's.
pub(crate) fn string(render: impl FnOnce() -> String) -> String {
    String::from(own_memory(render).as_str())
}

/// Renders in our own memory, in the style that `f` asks for. Writing to `f` runs the user's code.
pub(crate) fn display(
    f: &mut fmt::Formatter<'_>,
    render: impl FnOnce(&Style) -> String,
) -> fmt::Result {
    let (all_frames, sites) = (f.alternate(), f.precision());
    let text = own_memory(|| {
        let folder = std::env::current_dir().ok();
        render(&Style {
            all_frames,
            sites,
            working_directory: folder.as_deref(),
        })
    });
    f.write_str(&text)
}

/// Renders in our own memory, and writes the file atomically.
pub(crate) fn write_file<E: Into<FileError>>(
    path: &Path,
    render: impl FnOnce() -> Result<Vec<u8>, E>,
) -> Result<(), Error> {
    own_memory(|| Ok(atomic::write(path, &render().map_err(Into::into)?)?))
        .map_err(|cause| Error::write(path, cause))
}

/// Writes a file the way snapshots and flamegraphs are written: whole, or not at all.
pub fn write_atomically(path: &Path, contents: &[u8]) -> Result<(), Error> {
    atomic::write(path, contents).map_err(|cause| Error::write(path, cause.into()))
}
