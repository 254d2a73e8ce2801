//! Copies the recorder and the process into the model.

#![allow(unsafe_code)]

pub mod counters;
mod error;
mod heaps;
mod marks;
pub mod memory_needs;
pub mod own_threads;
mod owners;
#[cfg_attr(
    not(any(
        all(target_arch = "x86_64", any(target_os = "linux", windows)),
        all(target_arch = "aarch64", any(target_os = "linux", target_os = "macos"))
    )),
    path = "no_process.rs"
)]
mod process;
mod recorder;
mod stacks;
mod thread_tree;

pub use counters::counters;
pub use error::CaptureError;
use heaplens_recorder::record::LockedRecorder;
pub use heaps::heap_names;
pub use process::{bytes_of_c_code, last_pause, process_image, references_available};
pub use recorder::{are_still_live, gaps, heap_state, require_tracker, scope_totals};
pub use thread_tree::{ThreadTreeUsage, end_epoch, live_by_stack};

/// Locks the recorder's tables. Nothing can be allocated until the result is dropped, so callers
/// reserve their lists first, and start again if the tables have outgrown them.
fn freeze() -> Result<LockedRecorder, CaptureError> {
    LockedRecorder::new().ok_or(CaptureError::InsideRecorder)
}

/// Reserves some more than `len` items in an empty list, since the program goes on allocating.
fn reserve_with_margin<T>(list: &mut Vec<T>, len: usize) -> Result<(), CaptureError> {
    let capacity = if len == 0 { 0 } else { len + len / 8 + 64 };
    (list.try_reserve_exact(capacity)).map_err(|_| CaptureError::OutOfMemory)
}

/// What `process_image` does to other threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threads {
    /// A signal stops each, which can take some milliseconds until it is scheduled.
    Stopped,
    /// On Linux they get no signal, and elsewhere they are stopped all the same. Their registers are unknown, and so are the stacks of those that do
    /// not wait in a system call: the image can show that a block is held, not that it is lost.
    Running,
}
