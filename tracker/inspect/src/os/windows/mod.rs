//! Windows.

pub(crate) mod counters;
pub(super) mod exit;

pub use heaplens_recorder::os::windows::*;
