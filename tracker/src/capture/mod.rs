//! Copies the recorder and the process into the model.

#![allow(unsafe_code)]

pub(crate) mod counters;
mod error;
mod family;
mod heaps;
mod nesting;
pub(crate) mod own_threads;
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
pub(crate) mod room;

#[cfg(feature = "remote")]
pub(crate) use counters::counters;
pub(crate) use error::CaptureError;
pub(crate) use family::{FamilyUsage, Held, end_epoch, live_by_stack};
pub(crate) use heaps::heap_names;
pub(crate) use process::{bytes_of_c_code, frozen_process, last_pause, references_available};
pub(crate) use recorder::{are_still_live, gaps, heap_state, require_tracker};

/// What `frozen_process` does to other threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Threads {
    /// A signal stops each, which can take some milliseconds of the scheduler's.
    Stopped,
    /// They get no signal. Their registers are unknown, and so are the stacks of those that do
    /// not wait in a system call: the image can show that a block is held, not that it is lost.
    Running,
}
