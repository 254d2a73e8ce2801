//! What debug info says about this process: addresses to frames, and memory to types.

#[cfg(target_os = "linux")]
#[cfg_attr(
    not(any(target_arch = "x86_64", target_arch = "aarch64")),
    allow(dead_code)
)]
mod binary;
mod cache;
mod frames;
#[cfg(all(target_os = "linux", feature = "__viewer"))]
mod offline;
#[cfg(not(target_os = "linux"))]
mod portable;
mod resolve;
#[cfg_attr(
    not(all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )),
    path = "no_typing.rs"
)]
mod typing;

pub(crate) use cache::is_in_use;
#[cfg(all(target_os = "linux", feature = "__viewer"))]
pub(crate) use offline::symbolize;
pub(crate) use resolve::names;
pub(crate) use typing::*;
