//! Copies the recorder and the process into the model.

#![allow(unsafe_code)]

pub mod counters;
mod error;
mod family;
mod heaps;
mod nesting;
pub mod own_threads;
mod owners;
#[cfg_attr(
    not(all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )),
    path = "no_process.rs"
)]
mod process;
mod recorder;
pub mod room;

pub use counters::counters;
pub use error::CaptureError;
pub use family::{Held, ThreadTreeUsage, end_epoch, live_by_stack};
pub use heaps::heap_names;
pub use process::{bytes_of_c_code, frozen_process, last_pause, references_available};
pub use recorder::{are_still_live, gaps, heap_state, require_tracker};

/// What `frozen_process` does to other threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threads {
    /// A signal stops each, which can take some milliseconds of the scheduler's.
    Stopped,
    /// They get no signal. Their registers are unknown, and so are the stacks of those that do
    /// not wait in a system call: the image can show that a block is held, not that it is lost.
    Running,
}
