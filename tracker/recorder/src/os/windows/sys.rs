//! Pages and time on Windows.

use std::alloc::Layout;
use std::ptr;
use std::time::Duration;

use windows_sys::Win32::System::Memory::{
    GetProcessHeap, HeapFree, MEM_COMMIT, MEM_RELEASE, MEM_RESERVE, PAGE_READWRITE, VirtualAlloc,
    VirtualFree,
};
use windows_sys::Win32::System::SystemInformation::GetTickCount64;

use super::{KeepErrno, TICK};

/// Returns `bytes` of zeroed, page-aligned memory, or null. It takes no lock of a heap.
pub fn map_pages(bytes: usize) -> *mut u8 {
    let _errno = KeepErrno::new();
    // SAFETY: a new region overlaps nothing.
    unsafe { VirtualAlloc(ptr::null(), bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE) }.cast()
}

/// # Safety
/// `pages` is what one call of `map_pages` returned, and the memory is not used again.
pub unsafe fn unmap_pages(pages: *mut u8, _bytes: usize) {
    let _errno = KeepErrno::new();
    // SAFETY: it is one whole region of ours, which nothing uses any more.
    unsafe { VirtualFree(pages.cast(), 0, MEM_RELEASE) };
}

/// The address and size of what `HeapAlloc` gave for a block of `System`'s. That cuts a block with a
/// great alignment out of a larger one, whose address it puts just before it. `None` if it is not there.
///
/// # Safety
/// The block is live, and was asked for with `layout`.
pub(crate) unsafe fn system_block(block: *mut u8, layout: Layout) -> Option<(*mut u8, usize)> {
    const HEAP_ALIGNMENT: usize = 2 * size_of::<usize>();
    if layout.align() <= HEAP_ALIGNMENT {
        return Some((block, layout.size()));
    }
    // SAFETY: the word before a block is the heap's header or `System`'s, and so is mapped.
    let start = unsafe { block.cast::<*mut u8>().sub(1).read_volatile() };
    let offset = block.addr().wrapping_sub(start.addr());
    let is_before = (HEAP_ALIGNMENT..=layout.align()).contains(&offset);
    is_before.then_some((start, layout.size() + layout.align()))
}

/// Frees a block of `System`'s, which is one of the process's heap, without its layout.
///
/// # Safety
/// The block is live, is one that `system_block` gave, and is not used again.
pub(crate) unsafe fn free_system_block(block: *mut u8) {
    // SAFETY: `System` got exactly this address from `HeapAlloc` on that heap.
    unsafe { HeapFree(GetProcessHeap(), 0, block.cast()) };
}

/// 0, since a block of the heap has only the size that was asked for.
///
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

pub fn populate<T>(_: &mut [T]) {}

/// A clock in steps of `TICK` that wraps after 497 days. It is a read of shared memory, and moves
/// only with the scheduler's timer, every 16 ms or sooner.
#[inline(always)]
pub fn coarse_tick() -> u32 {
    // SAFETY: takes no argument and cannot fail.
    (unsafe { GetTickCount64() } / const { TICK.as_millis() as u64 }) as u32
}

pub fn sleep_micros(micros: u32) {
    let _errno = KeepErrno::new();
    std::thread::sleep(Duration::from_micros(micros.into()));
}

/// There is no `fork` here.
pub fn around_fork(_: extern "C" fn(), _: extern "C" fn(), _: extern "C" fn()) {}

pub fn write_to_stderr(text: &str) {
    let _ = std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes());
}
