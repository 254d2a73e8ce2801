//! The process's live bytes and their peak, without a shared write for each allocation: a thread
//! adds up its changes in `Local::unreported`, and reports them once they pass `BATCH`. Near the
//! peak it reports sooner, so that a small peak is found too.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicU32, AtomicUsize};

use heaplens_common::toolchain::glibc::usual_chunk;

use super::intrinsics::load_acquire;
use super::live::{OWN, Record, UNLISTED};
use super::local::Local;
use super::{alarm, sampling};

/// Each thread's total can be off by this much either way, so the peak can be missed by twice that.
pub(super) const BATCH: isize = 32 << 10;
/// More than a thread allocates before it knows its parent: see `learn_parent`.
pub(super) const FIRST_REPORT: isize = 1 << 10;
/// One thread does not pass the peak by more than this part of it unreported.
const PEAK_PARTS: isize = 256;

/// The hook reads it on each call, so it shares its cache lines with nothing that is written more.
#[repr(align(128))]
struct Peak {
    bytes: AtomicUsize,
    tick: AtomicU32,
}

/// Negative for a while if one thread reports frees before another reports the allocations.
static LIVE: AtomicIsize = AtomicIsize::new(0);
static PEAK: Peak = Peak {
    bytes: AtomicUsize::new(0),
    tick: AtomicU32::new(0),
};
/// Apart from `PEAK`, which may rise only at the moment that it describes.
static COUNTED_PEAK: AtomicUsize = AtomicUsize::new(0);
/// The threads that record.
static THREADS: AtomicIsize = AtomicIsize::new(0);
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
    let live = live.min(isize::MAX as u64) as usize;
    COUNTED_PEAK.fetch_max(live, Relaxed).max(live).max(peak()) as u64
}

/// The most live bytes that were ever reported.
#[inline(always)]
pub(super) fn peak() -> usize {
    load_acquire(&PEAK.bytes)
}

/// When that was, if there has been a report.
pub(super) fn peak_tick() -> Option<u32> {
    (peak() != 0).then(|| PEAK.tick.load(Relaxed))
}

/// Returns the process's live bytes. A large allocation is reported after it is in the totals and a
/// large free before, so that the totals at a peak lack no part of it.
///
/// # Safety
/// `local` is the calling thread's.
#[cold]
pub(super) unsafe fn report(local: *mut Local) -> isize {
    // SAFETY: `local` is this thread's, so nothing else touches `unreported`.
    let change = unsafe { std::ptr::replace(&raw mut (*local).unreported, 0) };
    let before = LIVE.fetch_add(change, Relaxed);
    let live = sampling::lower_bound(before.wrapping_add(change));
    // The thread that reached `before` may not have got as far as this yet.
    let highest = live.max(sampling::lower_bound(before));
    let mut peak = peak() as isize;
    if highest > peak {
        PEAK.tick.store(crate::os::coarse_tick(), Relaxed);
        PEAK.bytes.fetch_max(highest as usize, Relaxed);
        peak = highest;
    }
    let room = (peak.saturating_sub(live)).saturating_add(peak / PEAK_PARTS);
    // Every thread may use its share before it reports.
    let share = (room / THREADS.load(Relaxed).max(1)).max(FIRST_REPORT);
    // SAFETY: `local` is this thread's.
    unsafe { (*local).report_above = share.min(room).min(BATCH) };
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

pub(super) fn count_threads(change: isize) {
    THREADS.fetch_add(change, Relaxed);
}
