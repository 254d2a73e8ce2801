//! Why a snapshot could not be taken.

use std::fmt;

use heaplens_analysis::model::image::Misread;
use heaplens_analysis::snapshot::OutOfMemory;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CaptureError {
    NotInstalled,
    /// The standard library allocates past the tracker.
    Bypassed,
    /// Asked from a signal handler that interrupted the recorder.
    InsideRecorder,
    OutOfMemory,
    /// References cannot be captured, for this reason.
    NotAvailable(&'static str),
    /// With the error number.
    #[allow(dead_code)] // Where references can be captured.
    CloneRefused(Option<i32>),
    CloneLost,
    Untrusted(Misread),
}

impl fmt::Display for CaptureError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotInstalled => out.write_str(
                "heaplens is not this program's allocator. Add this to the binary or test:\n\n    \
                 #[global_allocator]\n    \
                 static ALLOC: heaplens::Tracker = heaplens::Tracker::system();\n",
            ),
            Self::Bypassed => out.write_str(
                "heaplens cannot see what the standard library allocates and frees, since that is \
                 linked dynamically. Build without `-C prefer-dynamic`, and without dependencies \
                 of the crate type `dylib`",
            ),
            Self::Untrusted(Misread { what, compiler }) => write!(
                out,
                "the heap graph is not trusted with this toolchain ({}): heaplens misreads {what} in \
                 a small heap of its own. Update heaplens, or use an older toolchain",
                compiler.as_deref().unwrap_or("an unknown rustc")
            ),
            Self::InsideRecorder => out.write_str(
                "cannot take a snapshot on a thread that was interrupted while allocating",
            ),
            Self::OutOfMemory => OutOfMemory.fmt(out),
            Self::NotAvailable(reason) => {
                write!(out, "references are not available here: {reason}")
            }
            Self::CloneRefused(number) => write!(
                out,
                "references are not available here: the system refused to clone the process: {}",
                std::io::Error::from_raw_os_error(number.unwrap_or(0))
            ),
            Self::CloneLost => out.write_str(
                "the clone of the process that references are read from was killed or stopped",
            ),
        }
    }
}

impl std::error::Error for CaptureError {}
