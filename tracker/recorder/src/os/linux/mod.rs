//! What only Linux offers: the loader's list of objects, and the extent of stacks.

pub(super) mod futex;
#[cfg(all(target_env = "gnu", not(target_feature = "crt-static")))]
pub mod glibc;
pub mod objects;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[cfg_attr(heaplens_portable, allow(dead_code))]
pub mod stack;
pub mod units;
