//! What the process uses besides the Rust heap, and what its threads do. Linux tells most.

#[cfg(target_os = "linux")]
pub use super::linux::resources::*;
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
pub use super::linux::waits::wake_sources;

/// What the process has now.
#[derive(Clone, Copy, Debug, Default)]
pub struct ProcessUsage {
    pub threads: Option<u64>,
    pub handles: Option<u64>,
    pub address_space: Option<u64>,
    pub resident: Option<u64>,
}

/// How much more it can have; `None` if no limit is known.
#[derive(Clone, Copy, Debug, Default)]
pub struct Headroom {
    pub memory: Option<u64>,
    pub threads: Option<u64>,
    pub handles: Option<u64>,
    pub address_space: Option<u64>,
    pub mappings: Option<u64>,
}

/// What can wake a sleeping thread, besides another thread of the process.
pub struct WakeSources {
    pub timers: Vec<Timer>,
    /// Whether another process can wake it, as through a socket.
    pub may_be_external: bool,
}

pub enum Timer {
    EndsIn(std::time::Duration),
    /// Counted from the start of the wait, and the kernel does not tell when that was.
    Lasts(std::time::Duration),
}

/// The kernel's ids of all threads but the first and the caller.
pub fn other_threads() -> Vec<u64> {
    let known = [super::thread_id(), super::main_thread_id()];
    #[cfg(any(
        all(windows, target_arch = "x86_64"),
        all(target_os = "macos", target_arch = "aarch64")
    ))]
    let threads = super::system::threads::others().into_iter();
    #[cfg(not(any(
        all(windows, target_arch = "x86_64"),
        all(target_os = "macos", target_arch = "aarch64")
    )))]
    let threads = threads().into_iter().flatten();
    threads.filter(|id| !known.contains(id)).collect()
}

#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
pub fn wake_sources(_os_id: u64) -> Option<WakeSources> {
    None
}

#[cfg(not(target_os = "linux"))]
pub use elsewhere::*;

#[cfg(not(target_os = "linux"))]
mod elsewhere {
    use super::{Headroom, ProcessUsage};
    use crate::os::interface::Activity;
    #[cfg(any(
        all(windows, target_arch = "x86_64"),
        all(target_os = "macos", target_arch = "aarch64")
    ))]
    use crate::os::system::threads::activity;

    #[cfg(not(any(
        all(windows, target_arch = "x86_64"),
        all(target_os = "macos", target_arch = "aarch64")
    )))]
    fn activity(_os_id: u64) -> Option<Activity> {
        None
    }

    pub fn usage() -> ProcessUsage {
        ProcessUsage {
            #[cfg(all(windows, target_arch = "x86_64"))]
            threads: crate::os::system::threads::count(),
            ..ProcessUsage::default()
        }
    }

    pub fn headroom() -> Headroom {
        Headroom::default()
    }

    pub fn has_memory_limit() -> bool {
        false
    }

    pub fn mapping_count() -> Option<u64> {
        None
    }

    pub fn time_queued(_os_id: u64) -> std::time::Duration {
        std::time::Duration::ZERO
    }

    pub fn time_running(_os_id: u64) -> std::time::Duration {
        std::time::Duration::ZERO
    }

    pub fn is_busy_or_sleeping(os_id: u64) -> bool {
        activity(os_id).is_some_and(|activity| activity != Activity::Idle)
    }

    pub fn times_scheduled(_os_id: u64) -> Option<u64> {
        None
    }

    pub(crate) fn threads() -> Option<Vec<u64>> {
        None
    }

    pub fn is_thread_runnable(os_id: u64) -> bool {
        activity(os_id).is_none_or(|activity| activity == Activity::Running)
    }

    pub fn is_busy(_os_id: u64) -> bool {
        false
    }
}
