//! The table of live blocks, indexed by address so that neighbours in the heap stay neighbours
//! in the cache, and so that it never rehashes.
//!
//! - A **line** is 128 bytes of address space. The blocks that start in it form a chain, highest
//!   address first, since allocators mostly count upwards.
//! - A **region** is 64 KiB of address space, and holds its lines' chains. If it has many small
//!   blocks it also has `slots`, which are faster. Regions are found through `DIRECTORY` without a
//!   lock, and are never freed.
//! - A **shard** is the lock of some regions, with their spare entries and their moves.
//!
//! An address has at most one record, in a slot or in a chain. It changes only under its shard's
//! lock.
//!
//! A region costs 1/16 of its extent, and its slots 1/2. A block in a chain costs a 32-byte entry.

mod layers;
mod locked;
mod place;
mod region;
mod region_cache;
mod rolling;
mod slots;
#[cfg(test)]
mod tests;

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicUsize;

use heaplens_common::sampling::estimate;

pub(super) use self::layers::{Layers, RETURNED, may_be_marked, retain_marks, with_backing};
pub(super) use self::locked::LockedTable;
pub(super) use self::place::Place;
pub(super) use self::region_cache::CachedPlace;
pub use self::rolling::for_each_block_rolling;
pub(super) use self::slots::Origin;
use super::intrinsics::{deref, store_release};
use super::lock::{Lock, RawLock};
use super::memory::{Arena, PageVec};
use super::owners::{INDEX, NO_OWNER, SAMPLED, SCOPED, count_free};
use super::sampling::sample_interval;

const LINE_SHIFT: usize = 7;
const REGION_SHIFT: usize = 16;
const _: () = assert!(1 << REGION_SHIFT == heaplens_common::block_log::REGION_BYTES);
const LINES: usize = 1 << (REGION_SHIFT - LINE_SHIFT);
const LINE_MASK: usize = LINES - 1;
const OFFSET_MASK: usize = (1 << LINE_SHIFT) - 1;
/// The loom models branch at each lock that a snapshot takes, and can afford only a few.
const IS_MODEL: bool = cfg!(heaplens_two_shards);
const BUCKETS: usize = if IS_MODEL { 2 } else { 1 << 16 };
const SHARDS: usize = if IS_MODEL { 2 } else { 1024 };
const ENTRIES_PER_REFILL: usize = 64;

/// The `stack` of a block that snapshots leave out, but whose contents can hold references.
pub(super) const UNLISTED: u32 = u32::MAX;
/// The `stack` of a block of heaplens's own, which a capture must tell from C code's memory.
pub(super) const OWN: u32 = u32::MAX - 1;

/// What is known of a live block besides its address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Record {
    pub size: u64,
    pub stack: u32,
    /// The id of its thread and scope: see `owners`.
    pub owner: u32,
    pub epoch: u32,
    pub tick: u32,
}

impl Record {
    /// For a block without a call stack: `stack` is `UNLISTED`, `OWN` or `RETURNED`.
    #[inline(always)]
    pub(super) const fn ownerless(size: usize, stack: u32, tick: u32) -> Self {
        Self {
            size: size as u64,
            stack,
            owner: NO_OWNER,
            epoch: 0,
            tick,
        }
    }

    #[inline(always)]
    pub fn owner_index(&self) -> usize {
        (self.owner & INDEX) as usize
    }

    #[inline(always)]
    pub fn is_sample(&self) -> bool {
        self.owner >= SCOPED | SAMPLED
    }

    /// How many bytes and blocks the block at `address` represents, which is more if it is a
    /// sample.
    #[inline(always)]
    pub fn estimate(&self, address: usize) -> (u64, u64) {
        if self.is_sample() {
            estimate(self.size, sample_interval(), address as u64)
        } else {
            (self.size, 1)
        }
    }

    #[inline(always)]
    pub fn is_listed(&self) -> bool {
        self.stack < OWN
    }

    #[inline(always)]
    pub fn is_own(&self) -> bool {
        self.stack == OWN
    }

    /// Takes its block out of its scope's figures, if it has one.
    #[inline(always)]
    pub(super) fn count_free(&self) {
        if self.owner >= SCOPED {
            count_free(self.owner, self.stack, self.size);
        }
    }
}

#[repr(C)]
pub(super) struct Entry {
    /// Address of the next entry of the chain, or 0.
    next: AtomicUsize,
    /// The size shifted left by 8, plus the block's offset in its line.
    size_and_offset: u64,
    stack: u32,
    owner: u32,
    epoch: u32,
    tick: u32,
}

impl Entry {
    /// Takes its block out of its scope's figures, if it has one.
    #[inline(always)]
    pub fn count_free(&self) {
        if self.owner >= SCOPED {
            count_free(self.owner, self.stack, self.size_and_offset >> 8);
        }
    }

    /// An entry that is in no chain.
    fn unlinked(address: usize, record: &Record) -> Self {
        Self {
            next: AtomicUsize::new(0),
            size_and_offset: record.size << 8 | (address & OFFSET_MASK) as u64,
            stack: record.stack,
            owner: record.owner,
            epoch: record.epoch,
            tick: record.tick,
        }
    }

    /// Where its block starts, given any address of its line.
    #[inline(always)]
    fn address(&self, in_line: usize) -> usize {
        in_line & !OFFSET_MASK | self.size_and_offset as usize & OFFSET_MASK
    }

    #[inline(always)]
    pub fn record(&self) -> Record {
        Record {
            size: self.size_and_offset >> 8,
            stack: self.stack,
            owner: self.owner,
            epoch: self.epoch,
            tick: self.tick,
        }
    }
}

/// A block inside `realloc`. Its address may be reused at any moment, so it leaves the table, and
/// waits on its shard's list where snapshots still see it.
pub(super) struct Move(UnsafeCell<MoveState>);

struct MoveState {
    next: *const Move,
    address: usize,
    record: Record,
}

impl Move {
    #[allow(clippy::declare_interior_mutable_const)] // Each use is meant to be a new one.
    pub const NONE: Self = Self(UnsafeCell::new(MoveState {
        next: std::ptr::null(),
        address: 0,
        record: Record::ownerless(0, UNLISTED, 0),
    }));

    /// The old address and record.
    #[inline(always)]
    pub fn origin(&self) -> (usize, Record) {
        // SAFETY: these two fields are written once, by the thread that owns the move.
        unsafe { ((*self.0.get()).address, (*self.0.get()).record) }
    }
}

#[repr(align(64))]
pub(super) struct Shard {
    pub lock: RawLock,
    state: UnsafeCell<ShardState>,
    /// The block count of its cached region: see `region_cache`.
    cached_blocks: UnsafeCell<usize>,
}

struct ShardState {
    /// Address of the first unused entry, or 0.
    spare: usize,
    moves: *const Move,
    /// The number of snapshots so far; the same in every shard.
    epoch: u32,
}

// SAFETY: its cells are touched only with `lock` held.
unsafe impl Sync for Shard {}

struct Regions {
    arena: Arena,
    /// The addresses of the global allocator's regions.
    block_regions: PageVec<usize>,
    /// The addresses of the regions of named heaps.
    mark_regions: PageVec<usize>,
}

static DIRECTORY: [AtomicUsize; BUCKETS] = [const { AtomicUsize::new(0) }; BUCKETS];
pub(super) static ALL_SHARDS: [Shard; SHARDS] = [const {
    let state = ShardState {
        spare: 0,
        moves: std::ptr::null(),
        epoch: 0,
    };
    Shard {
        lock: RawLock::new(),
        state: UnsafeCell::new(state),
        cached_blocks: UnsafeCell::new(0),
    }
}; SHARDS];
/// Taken only by the holder of a shard's lock.
static REGIONS: Lock<Regions> = Lock::new(Regions {
    arena: Arena::new(),
    block_regions: PageVec::new(),
    mark_regions: PageVec::new(),
});

/// Folds in the high bits: `malloc`'s per-thread arenas differ only there, and should not share
/// shards.
#[inline(always)]
fn bucket_of(region_key: usize) -> usize {
    (region_key ^ region_key >> 10 ^ region_key >> 20) & const { BUCKETS - 1 }
}

impl Shard {
    /// # Safety
    /// The caller holds its lock.
    #[inline(always)]
    pub unsafe fn epoch(&self) -> u32 {
        // SAFETY: the shard's lock is held, and it guards `state`.
        unsafe { deref(self.state.get()).epoch }
    }

    /// Visits its blocks that are inside `realloc`, at their old addresses.
    ///
    /// # Safety
    /// The caller holds its lock.
    #[inline(always)]
    unsafe fn for_each_move(&self, visit: &mut impl FnMut(usize, Record)) {
        // SAFETY: the lock guards the list, whose members stay in place while they are on it.
        unsafe {
            let mut next = (*self.state.get()).moves;
            while next as usize != 0 {
                let (address, record) = (*next).origin();
                visit(address, record);
                next = (*(*next).0.get()).next;
            }
        }
    }
}

impl ShardState {
    #[cold]
    fn refill(&mut self) -> Option<()> {
        let entries = REGIONS.lock().arena.take::<Entry>(ENTRIES_PER_REFILL)?;
        let first = entries.as_ptr() as usize;
        let last = first + (ENTRIES_PER_REFILL - 1) * size_of::<Entry>();
        let mut entry = first;
        while entry < last {
            // SAFETY: `entry` lies in the new array, and zeros are a valid `Entry`.
            let link = unsafe { &(*(entry as *const Entry)).next };
            entry += size_of::<Entry>();
            store_release(link, entry);
        }
        self.spare = first;
        Some(())
    }
}
