//! What the recorder and the analysis must agree on, though neither depends on the other.

#![forbid(unsafe_code)]

pub mod block_log;
pub mod own_code;
pub mod sampling;
pub mod toolchain;

/// The id of the thread that allocates first: the main one.
pub const FIRST_THREAD: u64 = 1;
