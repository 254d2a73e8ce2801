//! What differs by platform. Unless it says otherwise, a function here may run inside the
//! allocator: it does not allocate through it, panic or change `errno`.

#[cfg_attr(
    not(all(target_os = "linux", target_arch = "x86_64", not(heaplens_portable))),
    path = "clock_other.rs"
)]
mod clock;
#[cfg(target_os = "linux")]
pub mod linux;
#[cfg_attr(not(target_os = "linux"), path = "queue_other.rs")]
mod queue;
mod unwinder;
pub(crate) mod wake;
#[cfg(windows)]
pub mod windows;

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(not(unix), path = "other.rs")]
mod family;

#[cfg(not(windows))]
#[cfg_attr(all(unix, not(target_vendor = "apple")), path = "exit_key.rs")]
#[cfg_attr(any(not(unix), target_vendor = "apple"), path = "exit_local.rs")]
mod exit;

/// A thread-local that is there from the thread's first instruction to its last.
#[cfg(not(all(
    windows,
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "x86")
)))]
pub(crate) use std::thread_local as lasting_thread_local;

pub(crate) use clock::Clock;
#[cfg(not(windows))]
pub(crate) use exit::at_thread_exit;
pub use family::*;
pub(crate) use queue::Queue;
pub(crate) use unwinder::for_each_frame;
#[cfg(all(
    windows,
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "x86")
))]
pub(crate) use windows::lasting::lasting_thread_local;
#[cfg(windows)]
pub use windows::{KeepErrno, exit::*, threads::*};

/// Length of one step of [`coarse_tick`].
pub const TICK: std::time::Duration = std::time::Duration::from_millis(10);

/// A thread's name as the system keeps it, padded with zeros.
pub type ThreadName = [u8; 32];

/// Whether the module that is loaded at these addresses is glibc's dynamic loader.
pub(crate) fn is_loader(#[allow(unused_variables)] span: &std::ops::Range<usize>) -> bool {
    #[cfg(all(
        target_os = "linux",
        target_env = "gnu",
        not(target_feature = "crt-static")
    ))]
    {
        // The kernel's `AT_BASE` is 0 when it has started the loader as the program.
        unsafe extern "C" {
            fn __tls_get_addr();
        }
        span.contains(&(__tls_get_addr as *const () as usize))
    }
    #[cfg(not(all(
        target_os = "linux",
        target_env = "gnu",
        not(target_feature = "crt-static")
    )))]
    false
}
