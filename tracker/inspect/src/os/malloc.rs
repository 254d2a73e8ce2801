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
    // SAFETY: the word before the block is on the same page, and any value will do.
    let header = unsafe { ((address - WORD as usize) as *const usize).read_volatile() };
    let stated = header as u64 & !7;
    // An allocator may pass only some of its requests to `malloc`.
    if stated >= size && stated <= usual + (1 << 16) {
        stated
    } else {
        usual
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub use glibc::{backing, plain_statistics, statistics, thread_cache_bytes};
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub use statistics as plain_statistics;

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn statistics() -> Option<Statistics> {
    None
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn backing() -> Backing {
    Backing::Other
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn thread_cache_bytes() -> u64 {
    0
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod glibc {
    use std::ffi::c_void;
    use std::hint::black_box;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use heaplens_common::toolchain::glibc::cached_sizes;

    use super::{Backing, Statistics, WORD, usual_chunk};

    /// `None` if something else has taken the place of glibc's `malloc`.
    pub fn statistics() -> Option<Statistics> {
        is_glibcs().then(|| {
            fill_thread_cache();
            totals()
        })
    }

    /// Leaves the heap as it is, so it varies by what threads have cached.
    pub fn plain_statistics() -> Option<Statistics> {
        is_glibcs().then(totals)
    }

    /// Others round this size up to 1,024, or not at all.
    fn is_glibcs() -> bool {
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

    /// A block that is larger than it need be would go to another size's cache. One that is cut from
    /// a large block is never that.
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

    /// How many blocks of each size a thread's cache takes. Of many that are freed it takes the
    /// first, and hands out the last of those first.
    fn cached_blocks() -> usize {
        static MEASURED: AtomicUsize = AtomicUsize::new(0);
        let measure = |size: usize| {
            let mut blocks = [std::ptr::null_mut(); MAX_CACHED];
            offer_to_cache(size, &mut blocks);
            let next = allocate_exactly(size);
            // SAFETY: it is live, and afterwards only its address is used.
            unsafe { libc::free(next) };
            blocks
                .iter()
                .position(|&it| it == next)
                .map_or(1, |it| it + 1)
        };
        if MEASURED.load(Ordering::Relaxed) == 0 {
            // `malloc` stocks the cache of a size that it has free chunks of, so many are tried.
            let most = cached_sizes().step_by(4).map(measure).max();
            MEASURED.store(most.unwrap_or(1), Ordering::Relaxed);
        }
        MEASURED.load(Ordering::Relaxed)
    }

    /// The most that one thread's cache holds, and `malloc` counts as in use.
    pub fn thread_cache_bytes() -> u64 {
        let chunks = cached_sizes().map(|size| usual_chunk(size as u64));
        // With the cache's own table, and what else the C library keeps for a thread.
        chunks.sum::<u64>() * cached_blocks() as u64 + (16 << 10)
    }

    /// A full cache is always the same size.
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
            // SAFETY: the name ends in a zero.
            address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"mallinfo2".as_ptr()) } as usize;
            if address == 0 {
                // SAFETY: only clears the message, which the program would take for its own.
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
                    [info.arena, info.uordblks, info.hblkhd].map(|it| u64::from(it as u32))
                }
            }
        };
        Statistics {
            in_use: small + mapped,
            arenas,
            mapped,
        }
    }

    /// Finds out by allocating, so call it inside `own_memory`.
    pub fn backing() -> Backing {
        if !is_glibcs() {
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
        // A block that is larger than it need be goes to another size's cache, so try a few.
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
