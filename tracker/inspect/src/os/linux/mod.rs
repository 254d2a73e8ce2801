//! Linux: the `interface` of the heap graph, `/proc`, and cloning the process.

pub(crate) mod counters;
#[cfg(heaplens_as_macos)]
#[path = "../macos/heap.rs"]
pub(crate) mod heap;
#[cfg(heaplens_as_macos)]
pub(crate) mod memory;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) mod modules;
pub(crate) mod procfs;
#[cfg(heaplens_as_macos)]
pub(crate) mod regions;
pub(crate) mod resident;
pub mod resources;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[cfg_attr(heaplens_as_macos, allow(dead_code))]
pub(crate) mod suspend;
#[cfg(heaplens_as_macos)]
pub(crate) mod threads;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) mod waits;

pub use heaplens_recorder::os::linux::*;
