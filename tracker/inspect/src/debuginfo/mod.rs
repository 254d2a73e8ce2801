//! What debug info says about this process: addresses to frames, and memory to types.

// Much of `binary` and `problem` serves only `typing`, and the rest of it only names, which with MSVC
// are the system's.
#![cfg_attr(
    not(any(
        all(
            target_arch = "x86_64",
            any(target_os = "linux", all(windows, target_env = "gnu"))
        ),
        all(target_arch = "aarch64", any(target_os = "linux", target_os = "macos"))
    )),
    allow(dead_code)
)]

#[cfg(any(
    target_os = "linux",
    all(windows, target_arch = "x86_64"),
    all(target_os = "macos", target_arch = "aarch64")
))]
mod binary;
mod cache;
mod frames;
#[cfg(target_os = "linux")]
mod offline;
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
mod problem;
mod resolve;
#[cfg(any(test, not(target_os = "linux")))]
mod system_names;
#[cfg_attr(
    not(any(
        all(target_arch = "x86_64", any(target_os = "linux", windows)),
        all(target_arch = "aarch64", any(target_os = "linux", target_os = "macos"))
    )),
    path = "no_typing.rs"
)]
mod typing;

pub use cache::is_in_use;
#[cfg(target_os = "linux")]
pub use offline::{SymbolizeError, names_from_files, symbolize};
pub use resolve::names;
pub use typing::*;
