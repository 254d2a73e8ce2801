//! What glibc's `malloc` has handed out, and how much of that is Rust's.

use heaplens_common::toolchain::glibc::WORD;
pub use heaplens_common::toolchain::glibc::usual_chunk;

/// Bytes, each with `malloc`'s own overhead.
#[derive(Clone, Copy, Debug, Default)]
pub struct Statistics {
    pub in_use: u64,
    /// What the arenas have taken from the system.
    pub arenas: u64,
    /// Blocks that have a mapping each.
    pub mapped: u64,
    /// `program_break` at the moment of these figures.
    pub program_break: u64,
}

/// Where the global allocator gets its blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(all(target_os = "linux", target_env = "gnu")), allow(dead_code))]
pub enum Backing {
    /// They are `malloc`'s blocks, as with `System`.
    Malloc,
    /// They lie within `malloc`'s blocks, behind a header or in a slab.
    WithinMalloc,
    Other,
}

/// What `malloc` took for a live block. A guess would be off by a few bytes for each block, and
/// that adds up to a false leak.
///
/// # Safety
/// The block stays live during the call.
#[inline(always)]
pub unsafe fn chunk(address: usize, size: u64) -> u64 {
    let usual = usual_chunk(size);
    if address & 4095 < WORD as usize || address & (WORD as usize - 1) != 0 {
        return usual;
    }
    // SAFETY: the word before the live block is aligned and on the block's page, so it is readable.
    let header = unsafe { ((address - WORD as usize) as *const usize).read_volatile() };
    let stated = header as u64 & !7;
    // An allocator may pass only some of its requests to `malloc`.
    if stated >= size && stated <= usual + (1 << 16) {
        stated
    } else {
        usual
    }
}

pub use platform::*;

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
mod platform {
    pub use self::statistics as plain_statistics;

    pub fn statistics() -> Option<super::Statistics> {
        None
    }

    pub fn program_break() -> u64 {
        0
    }

    pub fn backing() -> super::Backing {
        super::Backing::Other
    }

    pub fn thread_cache_bytes() -> u64 {
        0
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod platform {
    use std::ffi::c_void;
    use std::hint::black_box;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use heaplens_common::toolchain::glibc::cached_sizes;

    use super::{Backing, Statistics, WORD, usual_chunk};

    /// `None` if glibc's `malloc` has been replaced. Cached blocks count as in use, so this first
    /// fills the calling thread's cache, which makes its share the same every time.
    pub fn statistics() -> Option<Statistics> {
        is_glibc_malloc().then(|| {
            fill_thread_cache();
            totals()
        })
    }

    /// Leaves the heap as it is, so it varies by what threads have cached.
    pub fn plain_statistics() -> Option<Statistics> {
        is_glibc_malloc().then(totals)
    }

    /// The address at which the main arena ends.
    pub fn program_break() -> u64 {
        // SAFETY: an increment of 0 changes nothing.
        unsafe { libc::sbrk(0) as u64 }
    }

    /// glibc rounds 1,001 bytes up to a word less than a multiple of 16. Other allocators round
    /// them up to 1,024, or not at all.
    fn is_glibc_malloc() -> bool {
        // SAFETY: the block is freed once, and both functions accept null.
        let usable = unsafe {
            let block = libc::malloc(1001);
            let usable = libc::malloc_usable_size(block);
            libc::free(block);
            usable
        };
        usable > 1001 && (usable as u64 + WORD).is_multiple_of(16)
    }

    /// More than `GLIBC_TUNABLES` is likely to allow of each size.
    const MAX_CACHED: usize = 256;

    /// `malloc` may return a larger chunk, which once freed would go to another size's cache.
    /// Shrinking a large block with `realloc` always gives the exact size.
    fn allocate_exactly(size: usize) -> *mut c_void {
        // SAFETY: each function is given a live block or null, which is not used afterwards.
        unsafe {
            let block = black_box(libc::malloc(size));
            if libc::malloc_usable_size(block) == size {
                return block;
            }
            libc::free(block);
            black_box(libc::realloc(black_box(libc::malloc(4096)), size))
        }
    }

    /// Frees new blocks of one size, in order, and leaves their addresses in `blocks`.
    fn offer_to_cache(size: usize, blocks: &mut [*mut c_void]) {
        for block in &mut *blocks {
            *block = allocate_exactly(size);
        }
        for block in blocks {
            // SAFETY: each was allocated above, and is freed once.
            unsafe { libc::free(*block) };
        }
    }

    /// How many blocks of each size a thread's cache takes. It keeps the first few of many that
    /// are freed and returns the last of those first, so the next block shows how many it kept.
    fn cached_blocks() -> usize {
        static MEASURED: AtomicUsize = AtomicUsize::new(0);
        let measure = |size: usize| {
            let mut blocks = [std::ptr::null_mut(); MAX_CACHED];
            offer_to_cache(size, &mut blocks);
            let next = allocate_exactly(size);
            // SAFETY: `next` is a live block or null, and afterwards only its address is used.
            unsafe { libc::free(next) };
            let index = blocks.iter().position(|&block| block == next);
            index.unwrap_or(0) + 1
        };
        if MEASURED.load(Ordering::Relaxed) == 0 {
            // `malloc` may refill a cache from its free lists, which lowers that size's result.
            let max = cached_sizes().step_by(4).map(measure).max();
            MEASURED.store(max.unwrap_or(1), Ordering::Relaxed);
        }
        MEASURED.load(Ordering::Relaxed)
    }

    /// The most that one thread's cache holds, and `malloc` counts as in use.
    pub fn thread_cache_bytes() -> u64 {
        let chunks = cached_sizes().map(|size| usual_chunk(size as u64));
        // With the cache's own table, and what else the C library keeps for a thread.
        chunks.sum::<u64>() * cached_blocks() as u64 + (16 << 10)
    }

    fn fill_thread_cache() {
        let blocks = &mut [std::ptr::null_mut(); MAX_CACHED][..cached_blocks()];
        for size in cached_sizes() {
            offer_to_cache(size, blocks);
        }
    }

    fn totals() -> Statistics {
        const UNKNOWN: usize = 1;
        // Looked up, since glibc before 2.33 lacks it.
        static MALLINFO2: AtomicUsize = AtomicUsize::new(UNKNOWN);
        let mut address = MALLINFO2.load(Ordering::Relaxed);
        if address == UNKNOWN {
            // SAFETY: the name ends in a zero, and `RTLD_DEFAULT` is a valid handle.
            address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"mallinfo2".as_ptr()) } as usize;
            if address == 0 {
                // SAFETY: its result is not read. It clears an error that the program would see.
                unsafe { libc::dlerror() };
            }
            MALLINFO2.store(address, Ordering::Relaxed);
        }
        type Mallinfo2 = unsafe extern "C" fn() -> libc::mallinfo2;
        // SAFETY: the address is that function's, or null. Neither function has a precondition.
        let [arenas, small, mapped] = unsafe {
            match std::mem::transmute::<*mut c_void, Option<Mallinfo2>>(address as _) {
                Some(mallinfo2) => {
                    let info = mallinfo2();
                    [info.arena, info.uordblks, info.hblkhd].map(|bytes| bytes as u64)
                }
                None => {
                    let info = libc::mallinfo();
                    [info.arena, info.uordblks, info.hblkhd].map(|bytes| u64::from(bytes as u32))
                }
            }
        };
        Statistics {
            in_use: small + mapped,
            arenas,
            mapped,
            program_break: program_break(),
        }
    }

    /// Finds out by allocating, so call it inside `own_memory`.
    pub fn backing() -> Backing {
        if !is_glibc_malloc() {
            return Backing::Other;
        }
        if [24, 200, 900].into_iter().all(shares_thread_cache) {
            return Backing::Malloc;
        }
        // Other threads use `malloc` meanwhile, so the majority decides.
        const BLOCKS: u64 = 256;
        let draws_on_malloc = |_: &u32| {
            let before = totals().in_use;
            let blocks = [4000; BLOCKS as usize].map(Vec::<u8>::with_capacity);
            let grew = totals().in_use.saturating_sub(before);
            drop(black_box(blocks));
            grew >= BLOCKS * 2000
        };
        match (0..3).filter(draws_on_malloc).count() {
            0 | 1 => Backing::Other,
            _ => Backing::WithinMalloc,
        }
    }

    /// Whether the block that `free` has just been given is the next that Rust gets.
    fn shares_thread_cache(size: usize) -> bool {
        // An oversized chunk goes to another size's cache, so several sizes are tried.
        (0..8).any(|attempt| {
            let size = size + 16 * attempt;
            // SAFETY: the block is freed once, and only its address is used afterwards.
            let freed = unsafe {
                let block = black_box(libc::malloc(size));
                libc::free(block);
                block as usize
            };
            let block = black_box(Vec::<u8>::with_capacity(size));
            black_box(block.as_ptr() as usize) == black_box(freed)
        })
    }
}
