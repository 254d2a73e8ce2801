//! Writes the [log of large blocks](heaplens_common::block_log). A snapshot would not do, since
//! the block that a fault touched may be gone a moment later.

use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use heaplens_common::block_log::{HEADER_WORDS, IN_REGION, MAX_FRAMES, REGION_BYTES};

use super::stacks::STACKS;
use crate::os::KeepErrno;

static PATH: OnceLock<CString> = OnceLock::new();

/// Allocates.
pub fn start(path: PathBuf) {
    if let Ok(path) = CString::new(path.into_os_string().into_vec()) {
        PATH.get_or_init(|| path);
        freed(0);
    }
}

/// The thread must be `Busy` and hold no lock.
#[cold]
#[inline(never)]
pub(super) fn allocated(address: usize, size: u64, mut stack: u32) {
    let Some(path) = PATH.get() else { return };
    let (mut entry, mut len) = ([0; HEADER_WORDS + MAX_FRAMES], HEADER_WORDS);
    let stacks = STACKS.lock();
    while stack != 0
        && let (Some(node), Some(word)) = (stacks.nodes.get(stack as usize), entry.get_mut(len))
    {
        (*word, stack, len) = (node.address as u64, node.caller, len + 1);
    }
    drop(stacks);
    append(path, address, size, &mut entry[..len]);
}

#[cold]
#[inline(never)]
pub(super) fn freed(address: usize) {
    if let Some(path) = PATH.get() {
        append(path, address, 0, &mut [0; HEADER_WORDS]);
    }
}

/// Takes no lock. A block that is larger than its region may have a mapping of its own, which says
/// nothing of what lies beside it.
#[cold]
#[inline(never)]
pub(super) fn first_in_region(address: usize, size: u64) {
    if let Some(path) = PATH.get()
        && size < REGION_BYTES
    {
        append(path, address, IN_REGION, &mut [0; HEADER_WORDS]);
    }
}

/// Fills in the header. The file is opened each time, since a program may close any descriptor.
fn append(path: &CString, address: usize, size: u64, entry: &mut [u64]) {
    let _errno = KeepErrno::new();
    // SAFETY: a `timespec` is plain integers, and the call only writes it.
    let now = unsafe {
        let mut now: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut now);
        now
    };
    let nanos = now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64;
    let (process, frames) = (
        std::process::id().into(),
        (entry.len() - HEADER_WORDS) as u64,
    );
    entry[..HEADER_WORDS].copy_from_slice(&[nanos, process, address as u64, size, frames]);
    let flags = libc::O_WRONLY | libc::O_APPEND | libc::O_CLOEXEC;
    // SAFETY: the kernel only reads the path and the entry, and the descriptor is ours. Unlike
    // libc's wrappers, these calls are no cancellation points.
    unsafe {
        let file = libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags);
        if file >= 0 {
            libc::syscall(libc::SYS_write, file, entry.as_ptr(), size_of_val(entry));
            libc::syscall(libc::SYS_close, file);
        }
    }
}
