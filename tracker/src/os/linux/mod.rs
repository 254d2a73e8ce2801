//! What only Linux offers: the loader's list of objects, and the extent of stacks.

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) mod freeze;
#[cfg(all(target_env = "gnu", not(target_feature = "crt-static")))]
pub(crate) mod glibc;
pub(crate) mod kernel_files;
pub(crate) mod listing;
pub(crate) mod objects;
pub(crate) mod resources;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[cfg_attr(heaplens_portable, allow(dead_code))]
pub(crate) mod stack;
pub(crate) mod units;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) mod waits;
