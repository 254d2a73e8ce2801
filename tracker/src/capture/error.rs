//! Why a snapshot could not be taken.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum CaptureError {
    NotInstalled,
    /// Asked from a signal handler that interrupted the recorder.
    InsideRecorder,
    OutOfMemory {
        blocks: usize,
    },
}

impl fmt::Display for CaptureError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotInstalled => out.write_str(
                "heaplens is not this program's allocator. Add this to the binary or test:\n\n    \
                 #[global_allocator]\n    \
                 static ALLOC: heaplens::Tracker = heaplens::Tracker::system();\n",
            ),
            Self::InsideRecorder => out.write_str(
                "cannot take a snapshot on a thread that was interrupted while allocating",
            ),
            Self::OutOfMemory { blocks } => {
                write!(out, "not enough memory for a snapshot of {blocks} blocks")
            }
        }
    }
}

impl std::error::Error for CaptureError {}
