//! What debug info says about this process: addresses to frames, and memory to types.

// Much of `binary` and `problem` serves only `typing`.
#![cfg_attr(
    not(all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )),
    allow(dead_code)
)]

#[cfg(target_os = "linux")]
mod binary;
mod cache;
mod frames;
#[cfg(target_os = "linux")]
mod offline;
mod problem;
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
pub use offline::{SymbolizeError, names_from_files, symbolize};
pub use resolve::names;
pub use typing::*;
