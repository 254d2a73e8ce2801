//! The process's live bytes and their peak, without a shared write for each allocation: a thread
//! adds up its changes in `Local::unreported`, and reports them once they pass `BATCH`.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicUsize};

use heaplens_common::toolchain::glibc::usual_chunk;

use super::live::{OWN, Record, UNLISTED};
use super::local::Local;
use super::{alarm, sampling};

pub(super) const BATCH: isize = 64 << 10;

/// Negative for a while if one thread reports frees before another reports the allocations.
static LIVE: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);
static OWN_CHUNKS: AtomicIsize = AtomicIsize::new(0);
static OWN_ALLOCATED: AtomicUsize = AtomicUsize::new(0);
static UNLISTED_CHUNKS: AtomicIsize = AtomicIsize::new(0);

/// What the recorder knows of the heap's size without walking it.
#[derive(Clone, Copy, Debug)]
pub struct Levels {
    /// Off by at most `BATCH` for each thread.
    pub live: u64,
    /// What `malloc` would usually take for heaplens's own blocks.
    pub own_chunks: u64,
    /// The same for the blocks that were allocated inside `untracked`.
    pub unlisted_chunks: u64,
    /// The bytes that heaplens has ever allocated for itself.
    pub own_allocated: u64,
}

pub fn levels() -> Levels {
    let [live, own_chunks, unlisted_chunks] =
        [&LIVE, &OWN_CHUNKS, &UNLISTED_CHUNKS].map(|total| total.load(Relaxed).max(0) as u64);
    Levels {
        live,
        own_chunks,
        unlisted_chunks,
        own_allocated: OWN_ALLOCATED.load(Relaxed) as u64,
    }
}

/// Raises the peak to an exact count of the live bytes, and returns the peak.
pub fn raise_peak(live: u64) -> u64 {
    let live = live.min(isize::MAX as u64) as isize;
    PEAK.fetch_max(live, Relaxed).max(live) as u64
}

/// Returns the process's live bytes.
///
/// # Safety
/// `local` is the calling thread's.
#[cold]
pub(super) unsafe fn report(local: *mut Local) -> isize {
    // SAFETY: `local` is this thread's, so nothing else touches `unreported`.
    let change = unsafe { std::ptr::replace(&raw mut (*local).unreported, 0) };
    let live = sampling::lower_bound(LIVE.fetch_add(change, Relaxed).wrapping_add(change));
    if live > PEAK.load(Relaxed) {
        PEAK.fetch_max(live, Relaxed);
    }
    live
}

/// # Safety
/// `local` is the calling thread's, which holds no lock.
#[cold]
pub(super) unsafe fn report_growth(local: *mut Local) {
    // SAFETY: `local` is this thread's.
    alarm::check_threshold(unsafe { report(local) }.max(0) as usize);
}

/// Adds (`sign` 1) or subtracts (-1) a block at once, bypassing the thread's batch.
#[inline(never)]
pub(super) fn count(record: &Record, sign: isize) {
    let (total, bytes) = match record.stack {
        OWN => (&OWN_CHUNKS, usual_chunk(record.size)),
        UNLISTED => (&UNLISTED_CHUNKS, usual_chunk(record.size)),
        _ => (&LIVE, record.size),
    };
    total.fetch_add(sign * bytes as isize, Relaxed);
    if sign > 0 && record.is_own() {
        OWN_ALLOCATED.fetch_add(bytes as usize, Relaxed);
    }
}

pub(super) fn add(bytes: isize) {
    LIVE.fetch_add(bytes, Relaxed);
}
