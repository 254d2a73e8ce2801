//! The snapshot file, as `docs/file-formats.md` specifies it.
//!
//! `container` frames and checks a stream of chunks, `schema` says what a chunk holds, and `write`
//! and `read` convert between chunks and the model. Analyses index and add without checking, so
//! `read` refuses whatever breaks an invariant of the model.

pub mod atomic;
mod columns;
pub mod container;
mod error;
mod heaps;
pub(super) mod limits;
mod peak_and_churn;
mod process;
mod read;
mod read_graph;
pub mod schema;
mod tasks;
mod waste;
mod write;
mod write_graph;

use std::fs::{self, File};
use std::path::Path;

pub use self::container::read_snapshot;
pub use self::error::FileError;
pub use self::read::decode;
pub use self::write::encode;
use super::coverage::Coverage;
use super::graph::Graph;
use super::heap::HeapState;
use super::names::Names;
use super::types::Types;

/// Everything that a file holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub heap: HeapState,
    pub coverage: Coverage,
    pub names: Names,
    pub types: Types,
    pub graph: Option<Graph>,
    /// With a graph, the blocks of `heap` that the snapshot covers, if not all. Ascending.
    pub listed: Option<Vec<u32>>,
}

/// A `Stored`, borrowed for writing.
#[derive(Clone, Copy)]
pub struct Contents<'a> {
    pub heap: &'a HeapState,
    pub coverage: Coverage,
    pub names: &'a Names,
    pub types: &'a Types,
    pub graph: Option<&'a Graph>,
    pub listed: Option<&'a [u32]>,
}

pub fn load(path: &Path) -> Result<Stored, FileError> {
    decode(open_regular(path)?)
}

pub(super) fn open_regular(path: &Path) -> Result<File, FileError> {
    // Checked before opening, because opening a pipe waits for a writer.
    if !fs::metadata(path)?.is_file() {
        return Err(FileError::NotAFile);
    }
    Ok(File::open(path)?)
}
