//! Pages, time, threads and forks on Unix.

use std::alloc::Layout;
use std::ptr;

use super::{KeepErrno, ThreadName};

/// Returns `bytes` of zeroed, page-aligned memory, or null.
pub fn map_pages(bytes: usize) -> *mut u8 {
    let _errno = KeepErrno::new();
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
    // SAFETY: a new anonymous mapping overlaps nothing.
    let pages = unsafe { libc::mmap(ptr::null_mut(), bytes, protection, flags, -1, 0) };
    if pages == libc::MAP_FAILED {
        return ptr::null_mut();
    }
    // Page faults are most of what a large table costs.
    #[cfg(target_os = "linux")]
    if bytes >= 2 << 20 {
        // SAFETY: advice on our own mapping, which leaves its contents alone.
        unsafe { libc::madvise(pages, bytes, libc::MADV_HUGEPAGE) };
    }
    pages.cast()
}

/// # Safety
/// `pages` and `bytes` are those of one call of `map_pages`, and the memory is not used again.
pub unsafe fn unmap_pages(pages: *mut u8, bytes: usize) {
    let _errno = KeepErrno::new();
    // SAFETY: the range is one whole mapping of ours, which nothing uses any more.
    unsafe { libc::munmap(pages.cast(), bytes) };
}

/// The address and size of what `malloc` gave for a block of `System`'s, which is the block itself.
///
/// # Safety
/// Always safe. It is `unsafe` to match the Windows version.
pub(crate) unsafe fn system_block(block: *mut u8, layout: Layout) -> Option<(*mut u8, usize)> {
    Some((block, layout.size()))
}

/// Frees a block of `System`'s, which on Unix is `malloc`'s, without its layout.
///
/// # Safety
/// The block is live, and is not used again.
pub(crate) unsafe fn free_system_block(block: *mut u8) {
    // SAFETY: `System` made the block with a function of the `malloc` family, and it is live.
    unsafe { libc::free(block.cast()) };
}

/// What `malloc` has set aside for a block of `System`'s, or 0 if that is unknown.
///
/// # Safety
/// The block is live.
pub(crate) unsafe fn system_block_size(#[allow(unused_variables)] block: *mut u8) -> usize {
    #[cfg(target_os = "linux")]
    // SAFETY: `System` made the block with a function of the `malloc` family.
    return unsafe { libc::malloc_usable_size(block.cast()) };
    #[cfg(target_os = "macos")]
    // SAFETY: `System` made the block in a malloc zone, and it is live.
    return unsafe { libc::malloc_size(block.cast()) };
    #[cfg(not(any(target_os = "linux", target_os = "macos")))]
    0
}

/// Zeroes memory, but skips pages that are not resident, so that a large reservation stays
/// unbacked.
///
/// # Safety
/// The `len` bytes at `start` are the caller's to write.
pub unsafe fn clear(start: *mut u8, len: usize) {
    /// Asking the kernel takes about as long as clearing this much.
    #[cfg(target_os = "linux")]
    const MIN_BYTES_TO_ASK: usize = 32 << 10;
    #[cfg(target_os = "linux")]
    if len >= MIN_BYTES_TO_ASK {
        let _errno = KeepErrno::new();
        let page = super::linux::units::page_bytes() as usize;
        let (mut done, mut residence) = (0, [0; 256]);
        while done < len {
            let offset = (start as usize + done) % page;
            let bytes = (offset + len - done).min(residence.len() * page);
            let first = (start as usize + done - offset) as *mut libc::c_void;
            // SAFETY: it writes one byte for each page, and `residence` has as many.
            let is_known = unsafe { libc::mincore(first, bytes, residence.as_mut_ptr()) } == 0;
            for flags in &residence[..bytes.div_ceil(page)] {
                let step = (page - (start as usize + done) % page).min(len - done);
                if !is_known || flags & 1 != 0 {
                    // SAFETY: `done + step` is at most `len`.
                    unsafe { start.add(done).write_bytes(0, step) };
                }
                done += step;
            }
        }
        return;
    }
    // SAFETY: those `len` bytes are writable.
    unsafe { start.write_bytes(0, len) };
}

/// Prefaults the pages of a large list in one call, which is faster than a fault for each.
pub fn populate<T>(#[allow(unused_variables)] list: &mut [T]) {
    #[cfg(target_os = "linux")]
    if size_of_val(list) >= 1 << 20 {
        const MAX_PAGE_BYTES: usize = 64 << 10;
        let _errno = KeepErrno::new();
        let list = list.as_mut_ptr_range();
        let start = (list.start as usize).next_multiple_of(MAX_PAGE_BYTES);
        let bytes = list.end as usize - start;
        // SAFETY: it changes no contents. Kernels before 5.14 refuse it.
        unsafe { libc::madvise(start as _, bytes, libc::MADV_POPULATE_WRITE) };
    }
}

/// A clock in steps of `TICK` that wraps after 497 days. The coarse clock is a read of shared
/// memory, several times cheaper than the precise one.
#[inline(always)]
pub fn coarse_tick() -> u32 {
    tick_of(coarse_time())
}

#[inline(always)]
pub(super) fn tick_of([seconds, nanos]: [u64; 2]) -> u32 {
    (seconds as u32)
        .wrapping_mul(100)
        .wrapping_add(nanos as u32 / 10_000_000)
}

/// Seconds and nanoseconds.
#[inline(always)]
pub fn coarse_time() -> [u64; 2] {
    #[cfg(target_os = "linux")]
    const CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC_COARSE;
    #[cfg(not(target_os = "linux"))]
    const CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC;
    // SAFETY: a `timespec` is plain integers.
    let mut now: libc::timespec = const { unsafe { std::mem::zeroed() } };
    // SAFETY: `now` is writable.
    unsafe { libc::clock_gettime(CLOCK, &raw mut now) };
    [now.tv_sec as u64, now.tv_nsec as u64]
}

/// Sleeps for under a second without being a cancellation point on Linux.
pub fn sleep_micros(micros: u32) {
    let _errno = KeepErrno::new();
    // SAFETY: a `timespec` is plain integers.
    let mut time: libc::timespec = unsafe { std::mem::zeroed() };
    time.tv_nsec = (micros * 1000) as _;
    // SAFETY: `time` is readable, and the remainder may be null.
    unsafe {
        #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
        libc::syscall(libc::SYS_nanosleep, &raw const time, 0usize);
        #[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
        libc::nanosleep(&time, ptr::null_mut());
    }
}

/// The kernel's id of the calling thread, or 0.
#[cfg(not(target_os = "macos"))]
pub fn thread_id() -> u64 {
    #[cfg(target_os = "linux")]
    // SAFETY: takes no argument and cannot fail.
    return unsafe { libc::syscall(libc::SYS_gettid) } as u64;
    #[cfg(not(target_os = "linux"))]
    0
}

/// The kernel's id of the thread that runs `main`.
#[cfg(not(target_os = "macos"))]
pub fn main_thread_id() -> u64 {
    std::process::id().into()
}

/// The C library's handle of the calling thread.
pub fn thread_handle() -> usize {
    // SAFETY: takes no argument and cannot fail.
    unsafe { libc::pthread_self() as usize }
}

pub(crate) fn own_thread_name() -> ThreadName {
    #[allow(unused_mut)]
    let mut name = [0; 32];
    let _errno = KeepErrno::new();
    #[cfg(target_os = "linux")]
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe {
        libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr())
    };
    #[cfg(target_vendor = "apple")]
    // SAFETY: the length is the buffer's.
    unsafe {
        libc::pthread_getname_np(libc::pthread_self(), name.as_mut_ptr().cast(), name.len())
    };
    name
}

/// Has an effect only on Linux, which keeps 15 bytes.
pub fn name_own_thread(_name: &std::ffi::CStr) {
    let _errno = KeepErrno::new();
    #[cfg(target_os = "linux")]
    // SAFETY: the kernel only reads the string.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, _name.as_ptr())
    };
}

/// The name of a running thread of this process. Allocates.
#[cfg(not(target_os = "macos"))]
pub fn thread_name(os_id: u64) -> Option<String> {
    if !cfg!(target_os = "linux") {
        return None;
    }
    let name = std::fs::read(format!("/proc/self/task/{os_id}/comm")).ok()?;
    Some(String::from_utf8_lossy(name.strip_suffix(b"\n")?).into_owned())
}

/// Runs the callbacks on the forking thread: before `fork`, and after it in each process.
pub fn around_fork(before: extern "C" fn(), parent: extern "C" fn(), child: extern "C" fn()) {
    let _errno = KeepErrno::new();
    // SAFETY: the callbacks are safe functions, which the C library forgets if we are unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(parent), Some(child)) };
}

/// Bypasses the lock of std's `stderr`, whose holder may be waiting for us, or be stopped.
pub fn write_to_stderr(text: &str) {
    // SAFETY: the call only reads the text.
    unsafe { libc::write(2, text.as_ptr().cast(), text.len()) };
}
