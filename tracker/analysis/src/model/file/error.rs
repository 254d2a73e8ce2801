//! Why a snapshot file cannot be read or written.

use std::collections::TryReserveError;
use std::{fmt, io};

use super::container::VERSION;
use super::limits::Limit;

#[derive(Debug)]
pub enum FileError {
    Io(io::Error),
    NotAFile,
    Foreign,
    Newer { version: u32 },
    Truncated { length: u64, expected: u64 },
    Corrupt(&'static str),
    TooLarge(Limit),
}

impl From<io::Error> for FileError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<TryReserveError> for FileError {
    fn from(_: TryReserveError) -> Self {
        Self::Io(io::ErrorKind::OutOfMemory.into())
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(f),
            Self::NotAFile => f.write_str("it is not a regular file"),
            Self::Foreign => f.write_str("it is not a heaplens snapshot"),
            Self::Newer { version } => write!(
                f,
                "it has format version {version}, newer than the version {VERSION} that this \
                 heaplens reads; upgrade heaplens"
            ),
            Self::Truncated { length: 0, .. } => f.write_str("it is empty"),
            Self::Truncated { length, expected } => {
                write!(f, "it is truncated: {length} of {expected} bytes")
            }
            Self::Corrupt(cause) => write!(f, "it is corrupt: {cause}"),
            Self::TooLarge(Limit { most, of }) => {
                write!(f, "it is too large: the limit is {most} {of}")
            }
        }
    }
}

/// Fails as corrupt unless `holds`.
pub(super) fn require(holds: bool, otherwise: &'static str) -> Result<(), FileError> {
    if holds {
        Ok(())
    } else {
        Err(FileError::Corrupt(otherwise))
    }
}
