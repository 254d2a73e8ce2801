//! What only Linux offers: `/proc`, and stopping and cloning the process.

pub(crate) mod counters;
pub(crate) mod procfs;
pub(crate) mod resident;
pub mod resources;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) mod suspend;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) mod waits;

pub use heaplens_recorder::os::linux::*;
