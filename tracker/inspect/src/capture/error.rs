//! Why a snapshot could not be taken.

use heaplens_analysis::model::image::SelfCheckFailure;
use heaplens_analysis::snapshot::OutOfMemory;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CaptureError {
    #[error(
        "heaplens is not this program's allocator. Add this to the binary or test:\n\n    \
         #[global_allocator]\n    \
         static ALLOC: heaplens::Tracker = heaplens::Tracker::system();\n"
    )]
    NotInstalled,
    #[error(
        "heaplens cannot see what the standard library allocates and frees, since that is \
         linked dynamically. Build without `-C prefer-dynamic`, and without dependencies \
         of the crate type `dylib`"
    )]
    Bypassed,
    /// Asked from a signal handler that interrupted the recorder.
    #[error("cannot take a snapshot on a thread that was interrupted while allocating")]
    InsideRecorder,
    #[error("{}", OutOfMemory)]
    OutOfMemory,
    #[error("references are not available here: {0}")]
    NotAvailable(&'static str),
    /// With the error number.
    #[error(
        "references are not available here: the system refused to clone the process: {}",
        std::io::Error::from_raw_os_error(.0.unwrap_or(0))
    )]
    CloneRefused(Option<i32>),
    #[error("the clone of the process that references are read from was killed or stopped")]
    CloneLost,
    #[error(
        "the heap graph is not trusted with this toolchain ({}): heaplens misreads {} in \
         a small heap of its own. Update heaplens, or use an older toolchain",
        .0.compiler.as_deref().unwrap_or("an unknown rustc"),
        .0.what
    )]
    Untrusted(SelfCheckFailure),
}
