//! The files that the process has mapped, and a read-only mapping of the running executable.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::OnceLock;

static MAPPED: OnceLock<Range<usize>> = OnceLock::new();

/// Where `map_own_executable` first put the file.
pub(crate) fn mapped_executable() -> Option<Range<usize>> {
    MAPPED.get().cloned()
}

/// Maps the file that the kernel started this process from, and never unmaps it.
///
/// No other file is offered, because reading a mapping crashes once its file is truncated, and
/// this is the one file that the kernel refuses to open for writing.
pub(crate) fn map_own_executable() -> io::Result<&'static [u8]> {
    let file = File::open("/proc/self/exe")?;
    let len = usize::try_from(file.metadata()?.len()).map_err(io::Error::other)?;
    let (protection, flags, file) = (libc::PROT_READ, libc::MAP_PRIVATE, file.as_raw_fd());
    // SAFETY: a new private mapping at an address of the kernel's choice touches nothing else.
    let start = unsafe { libc::mmap(std::ptr::null_mut(), len, protection, flags, file, 0) };
    if start == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    let _ = MAPPED.set(start as usize..start as usize + len);
    // SAFETY: the `len` bytes stay mapped for ever, and their file cannot change while it runs.
    Ok(unsafe { std::slice::from_raw_parts(start.cast(), len) })
}

/// Takes the pages that were read of that mapping out of the program's resident memory. The kernel
/// keeps them in its cache, and maps them again when they are next read.
pub(crate) fn release_executable_pages() {
    if let Some(mapped) = mapped_executable() {
        // SAFETY: the mapping is of a file and was never written, so its contents stay the same.
        unsafe { libc::madvise(mapped.start as *mut _, mapped.len(), libc::MADV_DONTNEED) };
    }
}

/// The file that is mapped at an address.
pub(crate) fn mapped_path(address: u64) -> Option<PathBuf> {
    let mut mappings = super::linux::procfs::maps::own()?.into_iter();
    let name = mappings
        .find(|mapping| mapping.range.contains(&address))?
        .name;
    name.starts_with(b"/").then(|| without_deleted_mark(&name))
}

/// The kernel appends ` (deleted)` to a file's name once the file is replaced, as by a rebuild.
pub(super) fn without_deleted_mark(path: &[u8]) -> PathBuf {
    OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into()
}
