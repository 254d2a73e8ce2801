//! What each stack has allocated and freed, and what it held at the peak.
//!
//! Nothing is copied when the peak rises. A row remembers the peak under which it last changed. If
//! the peak is another by its next change, it has not changed since that peak, so what it holds
//! then is what it held at the peak.
//!
//! Each thread counts in a table of its own, also what it frees of others' blocks, so a row's sums
//! wrap, and only those of all tables together mean something. Tables change only under the lock of
//! a shard, which keeps snapshots out.

mod pending;
mod scope;
mod shared;
mod table;
mod thread;

pub use self::scope::ScopePart;
pub(super) use self::scope::ScopeTotals;
use self::shared::SHARED;
pub(super) use self::thread::{Ending, ThreadTotals};
use super::live::UNLISTED;
use super::live_bytes::peak;

/// One stack's row. The first cache line has all that the common allocation and free change.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
pub struct Totals {
    /// The peak when it last changed.
    peak: usize,
    pub stack: u32,
    /// Of the freed blocks, in ticks, as is `lifetimes`.
    pub longest_lifetime: u32,
    pub bytes: u64,
    pub blocks: u64,
    pub freed_bytes: u64,
    pub frees: u64,
    /// Frees that were their thread's next call after the block's allocation.
    pub temporaries: u64,
    pub lifetimes: u64,
    pub bytes_at_peak: u64,
    pub blocks_at_peak: u64,
    pub reallocations: u64,
    pub copied_bytes: u64,
    /// Blocks that took the place of a smaller one.
    pub growths: u64,
    /// Whether the last block that was replaced here was replaced by a smaller one.
    has_shrunk: bool,
}

impl Totals {
    pub const fn new(stack: u32) -> Self {
        Self {
            peak: 0,
            stack,
            longest_lifetime: 0,
            bytes: 0,
            blocks: 0,
            freed_bytes: 0,
            frees: 0,
            temporaries: 0,
            lifetimes: 0,
            bytes_at_peak: 0,
            blocks_at_peak: 0,
            reallocations: 0,
            copied_bytes: 0,
            growths: 0,
            has_shrunk: false,
        }
    }

    /// Adds (`sign` 1) or takes back (-1) an allocation.
    pub(super) fn of_allocation(stack: u32, size: u64, sign: i64) -> Self {
        Self {
            bytes: size.wrapping_mul(sign as u64),
            blocks: sign as u64,
            ..Self::new(stack)
        }
    }

    /// The same for a free.
    pub(super) fn of_free(stack: u32, size: u64, sign: i64) -> Self {
        Self {
            freed_bytes: size.wrapping_mul(sign as u64),
            frees: sign as u64,
            ..Self::new(stack)
        }
    }

    /// What a free says besides its size.
    pub(super) fn of_ending(stack: u32, ending: Ending, lifetime: u32) -> Self {
        Self {
            temporaries: matches!(ending, Ending::Temporary) as u64,
            growths: matches!(ending, Ending::Outgrown) as u64,
            lifetimes: lifetime as u64,
            longest_lifetime: lifetime,
            ..Self::new(stack)
        }
    }

    /// Adds what a `realloc` says besides its free and its allocation.
    #[inline(always)]
    pub(super) fn add_reallocation(&mut self, old_size: u64, size: u64, has_moved: bool) {
        self.reallocations += 1;
        self.growths += (size > old_size) as u64;
        if has_moved {
            let copied = if size > old_size { old_size } else { size };
            self.copied_bytes = self.copied_bytes.wrapping_add(copied);
        }
    }

    #[inline(always)]
    fn add_free(&mut self, size: u64, lifetime: u32) {
        self.freed_bytes = self.freed_bytes.wrapping_add(size);
        self.frees = self.frees.wrapping_add(1);
        if lifetime != 0 {
            self.lifetimes = self.lifetimes.wrapping_add(lifetime as u64);
            if lifetime > self.longest_lifetime {
                self.longest_lifetime = lifetime;
            }
        }
    }

    /// Call it before each change.
    #[inline(always)]
    fn catch_up(&mut self, peak: usize) {
        if self.peak != peak {
            self.peak = peak;
            self.bytes_at_peak = self.bytes.wrapping_sub(self.freed_bytes);
            self.blocks_at_peak = self.blocks.wrapping_sub(self.frees);
        }
    }

    /// Adds what has just happened.
    fn change(&mut self, change: &Self, peak: usize) {
        self.catch_up(peak);
        self.add(change);
    }

    /// Adds the stack's row of another table. Both must have caught up with the same peak.
    pub fn add(&mut self, other: &Self) {
        macro_rules! add {
            ($($sum:ident),*) => { $(self.$sum = self.$sum.wrapping_add(other.$sum);)* };
        }
        add!(bytes, blocks, freed_bytes, frees, temporaries, lifetimes);
        add!(bytes_at_peak, blocks_at_peak);
        add!(reallocations, copied_bytes, growths);
        if other.longest_lifetime > self.longest_lifetime {
            self.longest_lifetime = other.longest_lifetime;
        }
    }
}

/// Counts for the process, on a thread that has no table. Only under a shard's lock.
pub(super) fn change_shared(change: &Totals) {
    SHARED.lock().table.change(change, peak());
}

/// The same for a signal handler, whose thread may hold the table. The change is then left out.
pub(super) fn try_change_shared(change: &Totals) {
    if let Some(mut shared) = SHARED.try_lock() {
        shared.table.change(change, peak());
    }
}

/// How many rows `for_each_row` would visit.
///
/// # Safety
/// The caller holds the lock of every shard, and the tables are valid.
pub(super) unsafe fn row_count(threads: impl Iterator<Item = *const ThreadTotals>) -> usize {
    // SAFETY: a table changes only under a shard's lock.
    let of_threads = threads.map(|thread| unsafe { (*thread).row_count() });
    of_threads.sum::<usize>() + SHARED.lock().table.len()
}

/// Visits the rows of all the process's tables, each as it would be after catching up.
///
/// # Safety
/// The caller holds the lock of every shard, and the tables are valid.
pub(super) unsafe fn for_each_row(
    threads: impl Iterator<Item = *const ThreadTotals>,
    visit: &mut dyn FnMut(&Totals),
) {
    // Read once: a thread that has left its shard may raise it meanwhile.
    let peak = peak();
    for thread in threads {
        // SAFETY: a table changes only under a shard's lock.
        unsafe { (*thread).for_each_row(peak, visit) };
    }
    SHARED.lock().table.for_each(peak, visit);
}

/// The stack of the first row of each table, which takes what is not to be counted.
const NO_STACK: u32 = UNLISTED;
