//! Keeps the work behind a report out of the next snapshot.

use std::fmt;
use std::path::Path;
use std::sync::OnceLock;

use heaplens_analysis::export::refusal;
use heaplens_analysis::export::text::Style;
use heaplens_analysis::model::file::{FileError, atomic};
use heaplens_inspect::capture::{CaptureError, room};
use heaplens_inspect::os;
use heaplens_recorder::record::own_memory;

use crate::Error;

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
    require_room_for(&|| bytes)
}

/// The same for an estimate that takes work, which is done only under a limit.
pub(crate) fn require_room_for(bytes: &dyn Fn() -> u64) -> Result<(), Error> {
    own_memory(|| room::require(bytes)).map_err(Error::capture)
}

/// A copy that is the caller's, and is tracked like any other `Vec`.
pub(crate) fn copy(ours: &[u8]) -> Result<Vec<u8>, Error> {
    let mut copy = Vec::new();
    copy.try_reserve_exact(ours.len())
        .map_err(|_| Error::capture(CaptureError::OutOfMemory))?;
    copy.extend_from_slice(ours);
    Ok(copy)
}

/// Renders in our own memory, and returns a copy that is the caller's, or else one of `refusal`.
pub(crate) fn bytes_or(refusal: &[u8], render: &dyn Fn() -> Result<Vec<u8>, Error>) -> Vec<u8> {
    let rendered = own_memory(render).and_then(|it| copy(&it));
    rendered.or_else(|_| copy(refusal)).unwrap_or_else(|_| {
        // Only an empty result takes no memory, and that must not pass in silence.
        ["heaplens: ", refusal::CAUSE, "\n"]
            .into_iter()
            .for_each(os::write_to_stderr);
        Vec::new()
    })
}

/// The same for text.
pub(crate) fn string_or(refusal: &str, render: &dyn Fn() -> Result<String, Error>) -> String {
    let bytes = bytes_or(refusal.as_bytes(), &|| render().map(String::into_bytes));
    String::from_utf8(bytes).expect("it is a copy of a text")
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

/// The same if there is room for so many `bytes`, and else one line that says so.
pub(crate) fn display_within(
    f: &mut fmt::Formatter<'_>,
    bytes: u64,
    render: impl FnOnce(&Style) -> String,
) -> fmt::Result {
    match require_room(bytes) {
        Ok(()) => display(f, render),
        Err(error) => fmt::Display::fmt(&error, f),
    }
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
