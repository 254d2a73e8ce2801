//! What differs by platform. It re-exports the recorder's `os`, and adds what only captures and
//! the monitor need.

#![allow(unsafe_code)]

#[cfg(not(target_os = "linux"))]
#[path = "portable_counters/mod.rs"]
pub(crate) mod counters;
#[cfg(target_os = "linux")]
pub mod file;
pub mod handlers;
#[cfg(target_os = "linux")]
pub mod linux;
pub mod malloc;
pub mod probe;
mod program;
pub mod resources;
pub mod signal;
#[cfg_attr(not(unix), path = "socket_other.rs")]
pub mod socket;

pub use heaplens_recorder::os::*;
#[cfg(target_os = "linux")]
pub(crate) use linux::counters;
pub use program::program_path;
