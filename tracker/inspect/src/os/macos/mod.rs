//! macOS: the `interface` of the heap graph on arm64, and counters.

pub(crate) mod counters;
#[cfg(target_arch = "aarch64")]
pub(crate) mod heap;
#[cfg(target_arch = "aarch64")]
pub(crate) mod memory;
#[cfg(target_arch = "aarch64")]
pub(crate) mod modules;
#[cfg(target_arch = "aarch64")]
pub(crate) mod regions;
#[cfg(target_arch = "aarch64")]
pub(crate) mod threads;

#[cfg(target_arch = "aarch64")]
pub use heaplens_recorder::os::macos::{headers, own_task, stack};
