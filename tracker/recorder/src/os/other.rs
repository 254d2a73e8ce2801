//! Pages, time and threads on any other system, through the standard library.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::TICK;

const PAGE_BYTES: usize = 4096;

/// Returns `bytes` (not 0) of zeroed, page-aligned memory, or null.
pub fn map_pages(bytes: usize) -> *mut u8 {
    match Layout::from_size_align(bytes.max(1), PAGE_BYTES) {
        // SAFETY: the size is not zero.
        Ok(layout) => unsafe { System.alloc_zeroed(layout) },
        Err(_) => std::ptr::null_mut(),
    }
}

/// `None`, so there is no quarantine here.
///
/// # Safety
/// Always safe. It is `unsafe` to match the Windows version.
pub(crate) unsafe fn system_block(_: *mut u8, _: Layout) -> Option<(*mut u8, usize)> {
    None
}

/// # Safety
/// Always safe. It is `unsafe` to match the Unix version.
pub(crate) unsafe fn free_system_block(_: *mut u8) {}

/// # Safety
/// Always safe. It is `unsafe` to match the Unix version.
pub(crate) unsafe fn system_block_size(_: *mut u8) -> usize {
    0
}

/// # Safety
/// The `len` bytes at `start` are the caller's to write.
pub unsafe fn clear(start: *mut u8, len: usize) {
    // SAFETY: those `len` bytes are writable.
    unsafe { start.write_bytes(0, len) };
}

/// # Safety
/// `pages` and `bytes` are those of one call of `map_pages`, and the memory is not used again.
pub unsafe fn unmap_pages(pages: *mut u8, bytes: usize) {
    // SAFETY: `map_pages` allocated it with this layout, which is therefore valid.
    unsafe {
        let layout = Layout::from_size_align_unchecked(bytes.max(1), PAGE_BYTES);
        System.dealloc(pages, layout)
    }
}

pub fn populate<T>(_: &mut [T]) {}

/// A clock in steps of `TICK` that wraps after 497 days.
pub fn coarse_tick() -> u32 {
    static START: OnceLock<Instant> = OnceLock::new();
    (START.get_or_init(Instant::now).elapsed().as_millis() / TICK.as_millis()) as u32
}

pub fn sleep_micros(micros: u32) {
    std::thread::sleep(Duration::from_micros(micros.into()));
}

/// Not known here.
pub fn thread_id() -> u64 {
    0
}

/// Not known here.
pub fn main_thread_id() -> u64 {
    0
}

/// Not known here.
pub fn thread_handle() -> usize {
    0
}

/// Not known here.
pub(crate) fn own_thread_name() -> super::ThreadName {
    [0; 32]
}

/// Not done here.
pub fn name_own_thread(_: &std::ffi::CStr) {}

/// Not known here.
pub fn thread_name(_os_id: u64) -> Option<String> {
    None
}

/// There is no `fork` here.
pub fn around_fork(_: extern "C" fn(), _: extern "C" fn(), _: extern "C" fn()) {}

pub fn write_to_stderr(text: &str) {
    let _ = std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes());
}
