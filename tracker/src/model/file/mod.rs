//! The snapshot file, as `docs/file-formats.md` specifies it.
//!
//! `container` frames and checks a stream of chunks, `schema` says what a chunk holds, and `write`
//! and `read` convert between chunks and the model. The views index and add without checking, so
//! `read` refuses whatever breaks an invariant of the model.

pub(crate) mod atomic;
mod container;
mod error;
mod limits;
mod read;
mod schema;
#[cfg(test)]
mod tests;
mod write;

use std::fs::{self, File};
use std::path::Path;

pub(crate) use self::error::FileError;
pub(crate) use self::read::decode;
pub(crate) use self::write::encode;
use super::coverage::Coverage;
use super::heap::HeapState;
use super::names::Names;

/// Everything that a file holds.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Stored {
    pub heap: HeapState,
    pub coverage: Coverage,
    pub names: Names,
}

pub(crate) fn load(path: &Path) -> Result<Stored, FileError> {
    // Checked before opening, because opening a pipe waits for a writer.
    if !fs::metadata(path)?.is_file() {
        return Err(FileError::NotAFile);
    }
    decode(File::open(path)?)
}
