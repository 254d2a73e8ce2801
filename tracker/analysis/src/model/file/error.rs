//! Why a snapshot file or a timeline cannot be read or written.

use std::collections::TryReserveError;
use std::io;

use super::limits::Limit;

/// Its text follows the name of the file.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a regular file")]
    NotAFile,
    #[error("it is empty")]
    Empty,
    #[error("it is not a heaplens snapshot")]
    NotASnapshot,
    #[error("it is not a heaplens timeline")]
    NotATimeline,
    #[error(
        "it has format version {version}, newer than the version {supported} that this heaplens \
         reads; upgrade heaplens"
    )]
    Newer { version: u64, supported: u64 },
    #[error("it is truncated: {length} of {expected} bytes")]
    Truncated { length: u64, expected: u64 },
    #[error("it is corrupt: {0}")]
    Corrupt(&'static str),
    #[error("it is corrupt in line {0}")]
    CorruptLine(u64),
    #[error("it is too large: the limit is {} {}", .0.max, .0.unit)]
    TooLarge(Limit),
}

impl FileError {
    pub fn kind(&self) -> io::ErrorKind {
        match self {
            Self::Io(error) => error.kind(),
            _ => io::ErrorKind::InvalidData,
        }
    }
}

impl From<TryReserveError> for FileError {
    fn from(_: TryReserveError) -> Self {
        Self::Io(io::ErrorKind::OutOfMemory.into())
    }
}

impl From<FileError> for io::Error {
    fn from(error: FileError) -> Self {
        match error {
            FileError::Io(error) => error,
            error => Self::new(error.kind(), error),
        }
    }
}

/// Fails as corrupt unless `holds`.
pub(super) fn require(holds: bool, otherwise: &'static str) -> Result<(), FileError> {
    holds.then_some(()).ok_or(FileError::Corrupt(otherwise))
}
