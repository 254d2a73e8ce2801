//! Renders in heaplens's own memory, so that the work behind a report is in no snapshot, and hands
//! the result to the user.

use std::fmt;
use std::path::Path;

use heaplens_analysis::export::style::Style;
use heaplens_analysis::export::{ExportError, out_of_memory, printable};
use heaplens_analysis::model::file::atomic;
use heaplens_analysis::snapshot::OutOfMemory;
use heaplens_inspect::os;
use heaplens_recorder::record::own_memory;

use crate::error::{Cause, Error};

/// Prints one line on standard error. Call it inside `own_memory`.
pub(crate) fn notice(message: impl fmt::Display) {
    os::write_to_stderr(&format!("heaplens: {}\n", printable(&message.to_string())));
}

/// A copy that is the caller's, and is tracked like any other `Vec`.
pub(crate) fn copy(ours: &[u8]) -> Result<Vec<u8>, OutOfMemory> {
    let mut copy = Vec::new();
    copy.try_reserve_exact(ours.len())
        .map_err(|_| OutOfMemory)?;
    copy.extend_from_slice(ours);
    Ok(copy)
}

/// Renders in our own memory, and returns a copy that is the caller's. If memory is short, it
/// returns `refusal` instead.
pub(crate) fn bytes_or(
    refusal: &[u8],
    render: impl FnOnce() -> Result<Vec<u8>, OutOfMemory>,
) -> Vec<u8> {
    let rendered = own_memory(render).and_then(|bytes| copy(&bytes));
    rendered.or_else(|_| copy(refusal)).unwrap_or_else(|_| {
        // Even the refusal does not fit. An empty result must not be taken for a real one.
        ["heaplens: ", out_of_memory::CAUSE, "\n"]
            .into_iter()
            .for_each(os::write_to_stderr);
        Vec::new()
    })
}

/// The same for text.
pub(crate) fn string_or(
    refusal: &str,
    render: impl FnOnce() -> Result<String, OutOfMemory>,
) -> String {
    let bytes = bytes_or(refusal.as_bytes(), || render().map(String::into_bytes));
    String::from_utf8(bytes).expect("it is a copy of a text")
}

/// Renders in our own memory, in the style that `f` asks for, or says that memory is short.
/// Writing to `f` runs the user's code, so it happens outside `own_memory`.
pub(crate) fn display(
    f: &mut fmt::Formatter<'_>,
    render: impl FnOnce(&Style) -> Result<String, OutOfMemory>,
) -> fmt::Result {
    let (all_frames, sites) = (f.alternate(), f.precision());
    let text = own_memory(|| {
        render(&Style {
            all_frames,
            sites,
            ..Style::plain()
        })
    });
    match text {
        Ok(text) => f.write_str(&text),
        Err(refusal) => write!(f, "{refusal}"),
    }
}

/// Renders in our own memory, and writes the file atomically.
pub(crate) fn file(
    path: &Path,
    render: impl FnOnce() -> Result<Vec<u8>, ExportError>,
) -> Result<(), Error> {
    own_memory(|| Ok(atomic::write(path, &render()?)?)).map_err(|cause| match cause {
        ExportError::OutOfMemory => OutOfMemory.into(),
        ExportError::NoReferences => Cause::NoReferences.into(),
        ExportError::File(cause) => Error::write(path, cause),
    })
}

/// Writes a file the way snapshots and flamegraphs are written: whole, or not at all.
pub(crate) fn write_atomically(path: &Path, contents: &[u8]) -> Result<(), Error> {
    atomic::write(path, contents).map_err(|cause| Error::write(path, cause))
}
