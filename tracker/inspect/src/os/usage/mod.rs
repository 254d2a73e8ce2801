//! What a process uses, where there is no `/proc` to read. None of this runs inside the allocator.

#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(windows, path = "windows.rs")]
#[cfg_attr(not(any(target_os = "macos", windows)), path = "unknown.rs")]
mod platform;

pub(crate) use platform::of_process;

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub resident: Option<u64>,
    pub address_space: Option<u64>,
    pub committed: Option<u64>,
    /// On Windows, faults of both kinds.
    pub minor_faults: Option<u64>,
    pub major_faults: Option<u64>,
    pub threads: Option<u64>,
    pub handles: Option<u64>,
    pub system_total: Option<u64>,
    pub system_available: Option<u64>,
}
