//! macOS.

pub(crate) mod counters;

pub use heaplens_recorder::os::macos::*;
