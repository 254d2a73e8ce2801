//! The one error type.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use heaplens_analysis::export::escape::shown;
use heaplens_analysis::figures::size;
use heaplens_analysis::model::file::FileError;
use heaplens_analysis::snapshot::OutOfMemory;
use heaplens_inspect::capture::CaptureError;
use heaplens_recorder::record::own_memory;

use crate::config::size_argument::InvalidSize;
use crate::config::values::InvalidValue;

/// Why a snapshot could not be taken, a monitor could not start, or a file could not be read or written.
///
/// It displays as the cause and, if there is one, the file.
///
/// ```
/// let error = heaplens::Snapshot::load("missing.heaplens").unwrap_err();
/// assert!(error.to_string().starts_with("cannot load missing.heaplens: "));
/// assert_eq!(error.io_error_kind(), Some(std::io::ErrorKind::NotFound));
/// ```
#[derive(thiserror::Error)]
#[error("{}", self.cause())]
pub struct Error(
    /// `None` if memory has run out, which must be reported without allocating.
    Option<Box<Cause>>,
);

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // `unwrap` and an error returned from `main` print this.
        write!(f, "{self}")
    }
}

/// Make any text or path in it inside `own_memory`.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("{0}")]
    Capture(CaptureError),
    #[error("HEAPLENS_REFERENCES is {0:?}, but must be `on` or `off`")]
    ReferencesSetting(String),
    #[error("the snapshot has no references: take it with `Capture::new().references(true)`")]
    NoReferences,
    #[error("cannot load {}: {}", shown(.0), .1)]
    Load(PathBuf, FileError),
    #[error("cannot write {}: {}", shown(.0), .1)]
    Write(PathBuf, FileError),
    #[error("cannot save the snapshot: {0}")]
    Encode(FileError),
    #[error("{0}")]
    Size(InvalidSize),
    #[error("{0}")]
    Setting(InvalidValue),
    #[error("cannot sample every {0:?}: {1}")]
    Sampling(String, InvalidValue),
    #[error("a monitor is running already: call `Monitor::stop` first")]
    AlreadyRunning,
    #[error("the program handles signal {0} itself: choose another for snapshots")]
    SignalInUse(i32),
    #[error("cannot start the monitor's thread: {0}")]
    SpawnWorker(io::Error),
    #[error("cannot start the monitor's threads: {0}")]
    SpawnSampler(io::Error),
    #[error("too little memory is left to start the monitor")]
    NoMemoryForMonitor,
    #[error("no snapshot was taken, since no memory is left")]
    NoMemoryLeft,
    #[error("no snapshot was taken, since the {} that it needs are not left", size(*.0))]
    NoMemoryForSnapshot(u64),
    #[cfg(feature = "remote")]
    #[error("no profile was made, since the {} that it needs are not left", size(*.0))]
    NoMemoryForProfile(u64),
    #[cfg(feature = "remote")]
    #[error("cannot listen on {0:?}: {1}")]
    Listen(String, ListenError),
}

/// Why the endpoint cannot start.
#[cfg(feature = "remote")]
#[derive(Debug, thiserror::Error)]
pub(crate) enum ListenError {
    #[error("{0}; write `on`, a port, or an address such as 0.0.0.0:9473")]
    Resolve(io::Error),
    #[error("the host has no address")]
    NoAddress,
    #[error("the token is empty")]
    EmptyToken,
    #[error("the token has spaces, or letters outside ASCII")]
    InvalidToken,
    #[error("any but a loopback address needs a token: set HEAPLENS_TOKEN or `Monitor::token`")]
    MissingToken,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    fn cause(&self) -> &Cause {
        static OUT_OF_MEMORY: Cause = Cause::Capture(CaptureError::OutOfMemory);
        self.0.as_deref().unwrap_or(&OUT_OF_MEMORY)
    }

    pub(crate) fn capture(cause: CaptureError) -> Self {
        match cause {
            CaptureError::OutOfMemory => Self(None),
            _ => Cause::Capture(cause).into(),
        }
    }

    /// Whether the heap graph has failed its self-check.
    pub(crate) fn is_untrusted(&self) -> bool {
        matches!(self.cause(), Cause::Capture(CaptureError::Untrusted(_)))
    }

    pub(crate) fn write(path: &Path, cause: impl Into<FileError>) -> Self {
        own_memory(|| Cause::Write(path.to_owned(), cause.into()).into())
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

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        own_memory(|| Self(Some(Box::new(cause))))
    }
}
