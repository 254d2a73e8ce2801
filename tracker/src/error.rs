//! The one error type.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use heaplens_analysis::export::printable;
use heaplens_analysis::model::file::FileError;
use heaplens_analysis::snapshot::OutOfMemory;
use heaplens_inspect::capture::CaptureError;
use heaplens_recorder::record::own_memory;

/// Why a snapshot could not be taken, a monitor could not start, or a file could not be read or written.
///
/// It displays as the cause and, if there is one, the file.
///
/// ```
/// let error = heaplens::Snapshot::load("missing.heaplens").unwrap_err();
/// assert!(error.to_string().starts_with("cannot load missing.heaplens: "));
/// assert_eq!(error.io_error_kind(), Some(std::io::ErrorKind::NotFound));
/// ```
pub struct Error(
    /// `None` if memory is short, which must be told without allocating.
    Option<Box<Cause>>,
);

enum Cause {
    Capture(CaptureError),
    References(NoReferences),
    Load(PathBuf, FileError),
    Write(PathBuf, FileError),
    Other(String),
}

/// Why there are no references.
pub(crate) enum NoReferences {
    /// The value of `HEAPLENS_REFERENCES`.
    WrongSetting(String),
    NotCaptured,
}

impl Error {
    fn new(cause: impl FnOnce() -> Cause) -> Self {
        own_memory(|| Self(Some(Box::new(cause()))))
    }

    fn cause(&self) -> &Cause {
        static OUT_OF_MEMORY: Cause = Cause::Capture(CaptureError::OutOfMemory);
        self.0.as_deref().unwrap_or(&OUT_OF_MEMORY)
    }

    pub(crate) fn references(cause: NoReferences) -> Self {
        Self::new(|| Cause::References(cause))
    }

    pub(crate) fn other(message: impl AsRef<str>) -> Self {
        Self::new(|| Cause::Other(message.as_ref().to_owned()))
    }

    pub(crate) fn capture(cause: CaptureError) -> Self {
        match cause {
            CaptureError::OutOfMemory => Self(None),
            _ => Self::new(|| Cause::Capture(cause)),
        }
    }

    /// Whether the heap graph has failed its self-check.
    pub(crate) fn is_untrusted(&self) -> bool {
        matches!(self.cause(), Cause::Capture(CaptureError::Untrusted(_)))
    }

    pub(crate) fn load(path: &Path, cause: FileError) -> Self {
        Self::new(|| Cause::Load(path.to_owned(), cause))
    }

    pub(crate) fn write(path: &Path, cause: FileError) -> Self {
        Self::new(|| Cause::Write(path.to_owned(), cause))
    }

    /// Whether references were asked for and are not available here: on this platform, in a
    /// sandbox that refuses to clone the process, or with `HEAPLENS_REFERENCES=off`. A snapshot
    /// without them still works. A wrong value of that variable is a different error.
    ///
    /// ```
    /// # use with_tracker as _;
    /// heaplens::start_sampling("512 KiB")?;
    /// let error = heaplens::Capture::new().references(true).take().unwrap_err();
    /// assert!(error.is_unavailable());
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn is_unavailable(&self) -> bool {
        matches!(
            self.cause(),
            Cause::Capture(CaptureError::NotAvailable(_) | CaptureError::CloneRefused(_))
        )
    }

    /// The kind of the failure, if reading or writing failed in the operating system.
    ///
    /// ```
    /// let error = heaplens::Snapshot::load("Cargo.toml").unwrap_err();
    /// assert_eq!(error.io_error_kind(), None); // It could be read, but is no snapshot.
    /// ```
    pub fn io_error_kind(&self) -> Option<io::ErrorKind> {
        match self.cause() {
            Cause::Load(_, FileError::Io(error)) | Cause::Write(_, FileError::Io(error)) => {
                Some(error.kind())
            }
            _ => None,
        }
    }
}

impl From<OutOfMemory> for Error {
    fn from(_: OutOfMemory) -> Self {
        Self(None)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (action, path, cause) = match self.cause() {
            Cause::Capture(cause) => return fmt::Display::fmt(cause, f),
            Cause::References(cause) => return fmt::Display::fmt(cause, f),
            Cause::Other(message) => return f.write_str(&printable(message)),
            Cause::Load(path, cause) => ("load", path, cause),
            Cause::Write(path, cause) => ("write", path, cause),
        };
        write!(
            f,
            "cannot {action} {}: {cause}",
            printable(&path.to_string_lossy())
        )
    }
}

impl fmt::Display for NoReferences {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WrongSetting(value) => {
                write!(
                    f,
                    "HEAPLENS_REFERENCES is {value:?}, but must be `on` or `off`"
                )
            }
            Self::NotCaptured => f.write_str(
                "the snapshot has no references: take it with `Capture::new().references(true)`",
            ),
        }
    }
}

/// The same as `Display`, because `unwrap` and an error returned from `main` print this.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
