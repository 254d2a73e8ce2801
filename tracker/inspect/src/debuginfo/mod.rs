//! What debug info says about this process: addresses to frames, and memory to types.

#[cfg(target_os = "linux")]
#[cfg_attr(
    not(any(target_arch = "x86_64", target_arch = "aarch64")),
    allow(dead_code)
)]
mod binary;
mod cache;
mod frames;
#[cfg(target_os = "linux")]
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

pub use cache::is_in_use;
#[cfg(target_os = "linux")]
pub use offline::symbolize;
pub use resolve::names;
pub use typing::*;
