//! Process-wide switches, and counts of what went unrecorded. None is written for each allocation.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};

use crate::os;

pub(crate) struct Status {
    /// 1 while paused.
    pub(super) paused: AtomicUsize,
    pub pauses: AtomicUsize,
    pub missed_allocations: AtomicUsize,
    pub missed_frees: AtomicUsize,
    /// Stacks that went through the `backtrace` crate where there is a fast unwinder.
    pub fallback_unwinds: AtomicUsize,
    /// How many forks lie between the first process and this one.
    pub forks: AtomicUsize,
    /// `os::coarse_tick` at the first allocation.
    pub first_tick: AtomicU32,
    started: AtomicBool,
}

pub(crate) static STATUS: Status = Status {
    paused: AtomicUsize::new(0),
    pauses: AtomicUsize::new(0),
    missed_allocations: AtomicUsize::new(0),
    missed_frees: AtomicUsize::new(0),
    fallback_unwinds: AtomicUsize::new(0),
    forks: AtomicUsize::new(0),
    first_tick: AtomicU32::new(0),
    started: AtomicBool::new(false),
};

impl Status {
    pub fn set_paused(&self, paused: bool) {
        if self.paused.swap(paused.into(), Ordering::SeqCst) == 0 && paused {
            self.pauses.fetch_add(1, Ordering::SeqCst);
        }
    }

    pub fn is_paused(&self) -> bool {
        self.paused.load(Ordering::SeqCst) != 0
    }

    #[cold]
    pub(super) fn miss_allocation(&self) {
        self.missed_allocations.fetch_add(1, Ordering::Relaxed);
    }

    /// True for exactly one caller, who sets the recorder up.
    pub(super) fn start(&self) -> bool {
        let is_first =
            !self.started.load(Ordering::Relaxed) && !self.started.swap(true, Ordering::Relaxed);
        if is_first {
            self.first_tick.store(os::coarse_tick(), Ordering::Relaxed);
        }
        is_first
    }
}

/// After a fork, a lock of std's that another thread held stays locked for ever.
pub(crate) fn is_forked_child() -> bool {
    STATUS.forks.load(Ordering::Relaxed) != 0
}
