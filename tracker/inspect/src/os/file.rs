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
    // SAFETY: a new private mapping at an address of the kernel's choice touches nothing else.
    let start = unsafe {
        libc::mmap(
            std::ptr::null_mut(),
            len,
            libc::PROT_READ,
            libc::MAP_PRIVATE,
            file.as_raw_fd(),
            0,
        )
    };
    if start == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    let _ = MAPPED.set(start as usize..start as usize + len);
    // SAFETY: the `len` bytes stay mapped for ever, and their file cannot change while it runs.
    Ok(unsafe { std::slice::from_raw_parts(start.cast(), len) })
}

/// The file that is mapped at an address.
pub(crate) fn mapped_path(address: u64) -> Option<PathBuf> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    maps.split(|&byte| byte == b'\n').find_map(|line| {
        let (fields, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
        let (start, end) = str::from_utf8(fields)
            .ok()?
            .split(' ')
            .next()?
            .split_once('-')?;
        let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        range.contains(&address).then(|| without_deleted_mark(path))
    })
}

/// The kernel appends the mark once the file is rebuilt.
pub(super) fn without_deleted_mark(path: &[u8]) -> PathBuf {
    OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into()
}
