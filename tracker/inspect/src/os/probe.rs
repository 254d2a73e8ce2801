//! Tests whether memory is available. A failed allocation aborts the program, so under a limit
//! heaplens first reserves and frees what its work will need. Another thread can still take it.
//!
//! These allocate: call them inside `own_memory`.

use heaplens_common::toolchain::glibc::MAX_CACHED_BYTES;

/// For what does not grow with the heap.
pub const SLACK_BYTES: u64 = 1 << 20;
/// Unoptimised, the compressor's state is copied through several frames.
const STACK_BYTES: usize = 1 << 20;

const PAGE_BYTES: usize = 4096;
/// How many times more memory our work takes when `malloc` maps a page for each block.
const PAGED_COST: u64 = 32;
/// `SLACK_BYTES` in that case: a thousand blocks.
const PAGED_SLACK_BYTES: u64 = 4 << 20;

/// Only trying tells, since the allocator may have reserved address space already.
pub fn can_reserve(bytes: u64) -> bool {
    let mut probe = Vec::<u8>::new();
    let bytes = usize::try_from(bytes).unwrap_or(usize::MAX);
    let is_reserved = probe.try_reserve_exact(bytes).is_ok();
    std::hint::black_box(probe);
    is_reserved
}

/// Without a limit nothing is tried, because a large block changes how `malloc` treats later ones.
pub fn has_memory_for(bytes: impl FnOnce() -> u64) -> bool {
    // The slack is tested first, because `bytes` itself may allocate.
    let fits = || {
        can_reserve(SLACK_BYTES)
            && can_reserve(if spends_a_page_on_each_block() {
                PAGED_SLACK_BYTES + PAGED_COST * bytes()
            } else {
                SLACK_BYTES + bytes()
            })
    };
    !super::resources::has_memory_limit() || with_stack_reserved(fits)
}

/// glibc does, on a thread for whose arena it cannot reserve 64 MiB of address space.
fn spends_a_page_on_each_block() -> bool {
    // Smaller ones could be other threads' blocks that this one has freed, and still caches.
    let block = |()| Vec::<u8>::with_capacity(MAX_CACHED_BYTES + 1);
    let blocks = std::hint::black_box([(); 4].map(block));
    let offsets = blocks
        .each_ref()
        .map(|block| block.as_ptr() as usize % PAGE_BYTES);
    offsets == [offsets[0]; 4]
}

/// Runs `fits` with address space set aside for the main thread's stack. That stack is mapped as it
/// grows, and cannot use memory that `malloc` has freed but kept.
fn with_stack_reserved(fits: impl FnOnce() -> bool) -> bool {
    if super::thread_id() != u64::from(std::process::id()) {
        return fits();
    }
    let pages = super::map_pages(STACK_BYTES);
    if pages.is_null() {
        return false;
    }
    let fits = fits();
    // SAFETY: `map_pages` returned exactly these pages, and nothing refers to them.
    unsafe { super::unmap_pages(pages, STACK_BYTES) };
    fits
}

/// The size of the program's file, as an estimate of the size of its debug info.
pub fn program_bytes() -> u64 {
    // The link still leads to a file that has been rebuilt.
    #[cfg(target_os = "linux")]
    let path = super::program::through_loader().unwrap_or_else(|| "/proc/self/exe".into());
    #[cfg(not(target_os = "linux"))]
    let path = super::program_path().unwrap_or_default();
    path.metadata().map_or(64 << 20, |file| file.len())
}

/// What it would take to map the program's file, unless that has been done.
pub(crate) fn unmapped_program_bytes() -> u64 {
    #[cfg(target_os = "linux")]
    if super::file::mapped_executable().is_some() {
        return 0;
    }
    program_bytes()
}
