//! The values that the calling thread has given the system under a key, where the system keeps them in
//! memory that looks like any C code's. They end with the thread, which such memory does not.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(crate) fn own_values() -> Vec<u64> {
    // SAFETY: glibc gives null for a key that does not exist.
    let value = |key| unsafe { libc::pthread_getspecific(key) } as u64;
    let values = heaplens_common::toolchain::glibc::ALLOCATED_KEYS.map(value);
    values.filter(|&value| value != 0).collect()
}

#[cfg(windows)]
pub(crate) fn own_values() -> Vec<u64> {
    /// `FLS_MAXIMUM_AVAILABLE`
    const SLOTS: u32 = 4080;
    // SAFETY: it gives null for a slot that does not exist.
    let value = |slot| unsafe { windows_sys::Win32::System::Threading::FlsGetValue(slot) } as u64;
    (0..SLOTS).map(value).filter(|&value| value != 0).collect()
}

#[cfg(not(any(all(target_os = "linux", target_env = "gnu"), windows)))]
pub(crate) fn own_values() -> Vec<u64> {
    Vec::new()
}
