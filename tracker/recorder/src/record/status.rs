//! Process-wide switches, and counts of what went unrecorded. None is written for each allocation.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

use super::flags::{FLAGS, IS_PAUSED};
use super::intrinsics::load_acquire;
use crate::os;

pub struct Status {
    pub pauses: AtomicUsize,
    pub missed_allocations: AtomicUsize,
    pub missed_frees: AtomicUsize,
    /// Stacks that went through the system's unwinder where there is a fast one.
    pub fallback_unwinds: AtomicUsize,
    /// How many forks lie between the first process and this one.
    pub forks: AtomicUsize,
    /// `os::coarse_tick` at the first allocation.
    pub first_tick: AtomicU32,
    /// 1 once a tracker has been called.
    started: AtomicUsize,
}

pub static STATUS: Status = Status {
    pauses: AtomicUsize::new(0),
    missed_allocations: AtomicUsize::new(0),
    missed_frees: AtomicUsize::new(0),
    fallback_unwinds: AtomicUsize::new(0),
    forks: AtomicUsize::new(0),
    first_tick: AtomicU32::new(0),
    started: AtomicUsize::new(0),
};

impl Status {
    pub fn set_paused(&self, paused: bool) {
        if !paused {
            FLAGS.fetch_and(!IS_PAUSED, Ordering::SeqCst);
        } else if FLAGS.fetch_or(IS_PAUSED, Ordering::SeqCst) & IS_PAUSED == 0 {
            self.pauses.fetch_add(1, Ordering::SeqCst);
        }
    }

    pub fn is_paused(&self) -> bool {
        FLAGS.load(Ordering::SeqCst) & IS_PAUSED != 0
    }

    pub(super) fn has_seen_every_block(&self) -> bool {
        self.pauses.load(Ordering::Relaxed) == 0
            && self.missed_allocations.load(Ordering::Relaxed) == 0
    }

    #[cold]
    pub(super) fn miss_allocation(&self) {
        self.missed_allocations.fetch_add(1, Ordering::Relaxed);
    }

    /// True for exactly one caller, who sets the recorder up.
    pub(super) fn start(&self) -> bool {
        let is_first = !has_started() && self.started.swap(1, Ordering::Relaxed) == 0;
        if is_first {
            self.first_tick.store(os::coarse_tick(), Ordering::Relaxed);
        }
        is_first
    }
}

/// After a fork, a lock of std's that another thread held stays locked for ever.
pub fn is_forked_child() -> bool {
    STATUS.forks.load(Ordering::Relaxed) != 0
}

/// Whether a tracker has been called.
#[inline(always)]
pub fn has_started() -> bool {
    load_acquire(&STATUS.started) != 0
}
