//! Reading this process's memory through the kernel, which gives an error where a load would crash.

pub(crate) use heaplens_recorder::os::macos::memory::read;

/// How much a copy of the process may take: a quarter of the machine's, since macOS keeps none free.
pub(crate) fn spare_bytes() -> Option<u64> {
    // SAFETY: takes a plain integer.
    let pages = u64::try_from(unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) }).ok()?;
    Some(pages * super::regions::page_bytes() / 4)
}
