//! Counts of threads, descriptors and address space. Only Linux has them.

#[cfg(target_os = "linux")]
pub(crate) use super::linux::resources::{
    has_memory_limit, is_at_a_job, is_busy, mapping_count, other_threads, read, room, time_queued,
    time_running, turns,
};
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
pub(crate) use super::linux::waits::wait_of;

/// What the process has now.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reading {
    pub threads: Option<u64>,
    pub handles: Option<u64>,
    pub address_space: Option<u64>,
    pub resident: Option<u64>,
}

/// How much more it can have; `None` if no limit is known.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Room {
    pub memory: Option<u64>,
    pub threads: Option<u64>,
    pub handles: Option<u64>,
    pub address_space: Option<u64>,
    pub mappings: Option<u64>,
}

/// What can wake a sleeping thread, besides another thread of the process.
pub(crate) struct Wait {
    pub timers: Vec<Timer>,
    /// Another process can.
    pub hears_outside: bool,
}

#[allow(dead_code)] // Where references can be captured.
pub(crate) enum Timer {
    EndsIn(std::time::Duration),
    /// From the start of the wait, which the kernel does not tell.
    Lasts(std::time::Duration),
}

#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
pub(crate) fn wait_of(_os_id: u64) -> Option<Wait> {
    None
}

#[cfg(not(target_os = "linux"))]
pub(crate) use elsewhere::*;

#[cfg(not(target_os = "linux"))]
mod elsewhere {
    use super::{Reading, Room};

    pub(crate) fn read() -> Reading {
        Reading::default()
    }

    pub(crate) fn room() -> Room {
        Room::default()
    }

    pub(crate) fn has_memory_limit() -> bool {
        false
    }

    pub(crate) fn mapping_count() -> Option<u64> {
        None
    }

    pub(crate) fn time_queued(_os_id: u64) -> std::time::Duration {
        std::time::Duration::ZERO
    }

    pub(crate) fn time_running(_os_id: u64) -> std::time::Duration {
        std::time::Duration::ZERO
    }

    pub(crate) fn is_at_a_job(_os_id: u64) -> bool {
        false
    }

    pub(crate) fn turns(_os_id: u64) -> Option<u64> {
        None
    }

    pub(crate) fn other_threads() -> Vec<u64> {
        Vec::new()
    }

    pub(crate) fn is_busy(_os_id: u64) -> bool {
        false
    }
}
