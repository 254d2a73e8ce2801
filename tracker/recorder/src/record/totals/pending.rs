//! Frees that are not yet in their rows.
//!
//! Blocks are freed in another order than they were allocated, so the row of a free is seldom in the
//! cache, and the next lock would wait for it. In a batch those misses overlap.

use super::{Ending, Totals};
use crate::record::intrinsics::deref_mut;
use crate::record::live_bytes::peak;
use crate::record::memory::PageVec;

const CAPACITY: usize = 64;
const FREE: usize = size_of::<Free>();

#[derive(Clone, Copy)]
pub(super) struct Free {
    pub stack: u32,
    /// In ticks.
    pub lifetime: u32,
    pub size: u64,
}

pub(super) struct PendingFrees {
    /// The peak under which they all happened.
    pub peak: usize,
    used_bytes: usize,
    /// Not inline: a dev build would copy it many times, on a thread's stack that may be tiny.
    frees: PageVec<Free>,
    /// `frees.address()`.
    start: usize,
}

impl PendingFrees {
    pub fn new() -> Option<Self> {
        // SAFETY: a free consists of integers, so zeros are valid.
        let frees = unsafe { PageVec::zeroed(CAPACITY)? };
        Some(Self {
            peak: 0,
            used_bytes: 0,
            start: frees.address(),
            frees,
        })
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.used_bytes < const { CAPACITY * FREE } && self.peak == peak()
    }

    /// # Safety
    /// `has_room` or `clear` has come since the last one.
    #[inline(always)]
    pub unsafe fn push(&mut self, free: Free) {
        let place = self.start + self.used_bytes;
        // SAFETY: `used_bytes` is a multiple of a free's size, and below that of `frees`.
        unsafe { *deref_mut(place as *mut Free) = free };
        self.used_bytes += FREE;
    }

    pub fn as_slice(&self) -> &[Free] {
        &self.frees[..self.used_bytes / FREE]
    }

    pub fn clear(&mut self) {
        (self.peak, self.used_bytes) = (peak(), 0);
    }

    /// Visits each as a row that has caught up with `peak`.
    pub fn for_each_row(&self, peak: usize, visit: &mut dyn FnMut(&Totals)) {
        for free in self.as_slice() {
            let mut row = Totals::of_ending(free.stack, Ending::Plain, free.lifetime);
            row.change(&Totals::of_free(free.stack, free.size, 1), self.peak);
            row.catch_up(peak);
            visit(&row);
        }
    }
}
