//! What differs by platform. Unless it says otherwise, a function here may run inside the
//! allocator: it does not allocate through it, panic or change `errno`.
//!
//! `linux`, `macos` and `windows` each have `objects`, the loaded modules, and `stack`, the memory
//! that an unwinder may read. `system` is the one that this is built for.

#[cfg_attr(
    not(all(target_os = "linux", target_arch = "x86_64", not(heaplens_portable))),
    path = "clock_other.rs"
)]
mod clock;
#[cfg(any(unix, windows))]
mod keep_errno;
#[cfg(target_os = "linux")]
pub mod linux;
#[cfg(all(test, target_os = "linux"))]
#[path = "macos/headers.rs"]
mod mach_o_headers;
#[cfg(target_os = "macos")]
pub mod macos;
#[cfg_attr(not(target_os = "linux"), path = "queue_other.rs")]
mod queue;
#[cfg(all(unix, any(target_arch = "x86_64", target_arch = "aarch64")))]
#[cfg_attr(target_arch = "x86_64", path = "registers/x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "registers/aarch64.rs")]
pub mod registers;
#[cfg_attr(
    all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    ),
    path = "linux/unwinder.rs"
)]
mod unwinder;
pub(crate) mod wake;
#[cfg(windows)]
pub mod windows;

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows/sys.rs")]
#[cfg_attr(not(any(unix, windows)), path = "other.rs")]
mod sys;

#[cfg(not(windows))]
#[cfg_attr(all(unix, not(target_vendor = "apple")), path = "exit_key.rs")]
#[cfg_attr(any(not(unix), target_vendor = "apple"), path = "exit_local.rs")]
mod exit;

/// Declares a thread-local that is usable from the thread's first instruction to its last.
#[cfg(not(windows))]
pub(crate) use std::thread_local as lasting_thread_local;

pub(crate) use clock::Clock;
#[cfg(not(windows))]
pub(crate) use exit::at_thread_exit;
#[cfg(any(unix, windows))]
pub use keep_errno::KeepErrno;
#[cfg(target_os = "linux")]
pub(crate) use linux as system;
#[cfg(target_os = "macos")]
pub(crate) use macos as system;
#[cfg(target_os = "macos")]
pub use macos::threads::*;
pub(crate) use queue::Queue;
pub use sys::*;
pub(crate) use unwinder::for_each_frame;
#[cfg(windows)]
pub use windows::{exit::*, threads::*};
#[cfg(windows)]
pub(crate) use {windows as system, windows::lasting_thread_local};

/// Length of one step of [`coarse_tick`].
pub const TICK: std::time::Duration = std::time::Duration::from_millis(10);

/// A thread's name as the system keeps it, padded with zeros.
pub type ThreadName = [u8; 32];

/// Only Windows needs it: elsewhere the destructor that was registered last runs first.
#[cfg(not(windows))]
pub fn before_destructors(_: fn()) {}
