//! What differs by platform. It re-exports the recorder's `os`, and adds what only captures and
//! the monitor need.

#![allow(unsafe_code)]

#[cfg(not(target_os = "linux"))]
#[path = "portable_counters.rs"]
pub(crate) mod counters;
#[cfg(target_os = "linux")]
pub mod file;
pub mod handlers;
pub(crate) mod interface;
#[allow(dead_code)] // Only some processors have the heap graph.
pub(crate) mod keys;
#[cfg(target_os = "linux")]
pub mod linux;
#[cfg(target_os = "macos")]
pub mod macos;
pub mod malloc;
pub mod probe;
mod program;
pub mod resources;
pub mod signal;
#[cfg_attr(not(unix), path = "socket_other.rs")]
pub mod socket;
#[cfg(windows)]
pub mod windows;

pub use heaplens_recorder::os::*;
#[cfg(target_os = "macos")]
pub(crate) use macos as system;
pub use program::program_path;
pub(crate) use program::{module_path, path_from_bytes};
#[cfg(windows)]
pub(crate) use windows as system;
#[cfg(target_os = "linux")]
#[allow(unused_imports)] // Only some processors have the heap graph.
pub(crate) use {linux as system, linux::counters};
