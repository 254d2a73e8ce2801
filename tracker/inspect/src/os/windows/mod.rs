//! Windows: the `interface` of the heap graph on x86_64, counters and the exit.

pub(crate) mod counters;
pub(super) mod exit;
#[cfg(target_arch = "x86_64")]
pub(crate) mod heap;
#[cfg(target_arch = "x86_64")]
pub(crate) mod memory;
#[cfg(target_arch = "x86_64")]
pub(crate) mod modules;
#[cfg(target_arch = "x86_64")]
pub(crate) mod regions;
#[cfg(target_arch = "x86_64")]
pub(crate) mod threads;

pub use heaplens_recorder::os::windows::*;
