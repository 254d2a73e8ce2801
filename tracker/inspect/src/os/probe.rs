//! Trying whether memory can be had. A failed allocation aborts the program, so under a limit the
//! room for our own work is tried first. Another thread can still take it meanwhile.
//!
//! These allocate: call them inside `own_memory`.

use heaplens_common::toolchain::glibc::MAX_CACHED_BYTES;

/// For what does not grow with the heap.
pub const SLACK_BYTES: u64 = 1 << 20;
/// Unoptimised, the compressor's state is copied through several frames.
const STACK_BYTES: usize = 1 << 20;

const PAGE_BYTES: usize = 4096;
/// How many times more our work takes with a page for each block.
const PAGED_COST: u64 = 32;
/// A thousand blocks, for what does not grow with the heap.
const PAGED_SLACK_BYTES: u64 = 4 << 20;

/// Only trying tells, since the allocator may have reserved address space already.
pub fn can_reserve(bytes: u64) -> bool {
    let mut probe = Vec::<u8>::new();
    let is_reserved = probe
        .try_reserve_exact(bytes.try_into().unwrap_or(usize::MAX))
        .is_ok();
    std::hint::black_box(probe);
    is_reserved
}

/// Without a limit nothing is tried, because a large block changes how `malloc` treats later ones.
pub fn has_room(bytes: impl FnOnce() -> u64) -> bool {
    // The first leaves `bytes` room to allocate.
    let fits = || {
        can_reserve(SLACK_BYTES)
            && can_reserve(if spends_a_page_on_each_block() {
                PAGED_SLACK_BYTES + PAGED_COST * bytes()
            } else {
                SLACK_BYTES + bytes()
            })
    };
    !super::resources::has_memory_limit() || beside_stack_growth(fits)
}

/// As glibc does on a thread for whose arena it cannot reserve 64 MiB.
fn spends_a_page_on_each_block() -> bool {
    // Smaller ones could be other threads' blocks that this one has freed, and still caches.
    let block = |()| Vec::<u8>::with_capacity(MAX_CACHED_BYTES + 1);
    let blocks = std::hint::black_box([(); 4].map(block));
    let offset = |block: &Vec<u8>| block.as_ptr() as usize % PAGE_BYTES;
    blocks.iter().all(|it| offset(it) == offset(&blocks[0]))
}

/// Only the main thread's stack is mapped as it grows, and what `malloc` keeps is of no use to it.
fn beside_stack_growth(fits: impl FnOnce() -> bool) -> bool {
    if super::thread_id() != u64::from(std::process::id()) {
        return fits();
    }
    let pages = super::map_pages(STACK_BYTES);
    if pages.is_null() {
        return false;
    }
    let fits = fits();
    // SAFETY: mapped above, and never used.
    unsafe { super::unmap_pages(pages, STACK_BYTES) };
    fits
}

/// Stands for the size of the debug info.
pub fn program_bytes() -> u64 {
    // The link still leads to a file that has been rebuilt.
    #[cfg(target_os = "linux")]
    let path = super::program::through_loader().unwrap_or_else(|| "/proc/self/exe".into());
    #[cfg(not(target_os = "linux"))]
    let path = super::program_path().unwrap_or_default();
    path.metadata().map_or(64 << 20, |it| it.len())
}

/// What it would take to map the program's file, unless that has been done.
pub(crate) fn unmapped_program_bytes() -> u64 {
    #[cfg(target_os = "linux")]
    if super::file::mapped_executable().is_some() {
        return 0;
    }
    program_bytes()
}
