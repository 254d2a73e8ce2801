//! Slots: where a region with many small blocks keeps their records.
//!
//! A **granule** is 32 bytes of address space, and has one slot. Finding it takes no search and no
//! other cache line. A block that does not fit its slot, or finds it taken, **spills** into the
//! region's chains, and the slot says so.

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicUsize;

use super::{IS_MODEL, REGION_SHIFT, Record};
use crate::record::intrinsics::{deref_mut, load_acquire, store_release};

pub(super) const GRANULE_SHIFT: usize = 5;
pub(super) const GRANULES: usize = 1 << (REGION_SHIFT - GRANULE_SHIFT);
/// A region gets slots once it has had this many blocks of up to `SMALL_SIZE` bytes, or sooner if
/// it continues a dense one.
pub(super) const SMALL_BLOCKS: u32 = if IS_MODEL { 2 } else { 128 };
pub(super) const SMALL_SIZE: u64 = 256;
/// A slot's state needs a word of 64 bits.
pub(super) const CAN_HAVE_SLOTS: bool = usize::BITS == 64;

// The parts of a slot's state, from the lowest bit up. The tick is the high half.
const SPILLED: u64 = 1;
/// Where in the granule the block starts, as the address has it.
const OFFSET: u64 = 0b11 << 3;
const SIZE_SHIFT: u64 = 5;
const SIZE_BITS: u64 = 10;
const EPOCH_SHIFT: u64 = SIZE_SHIFT + SIZE_BITS;
const EPOCH_BITS: u64 = 32 - EPOCH_SHIFT;
const SIZE: u64 = (1 << SIZE_BITS) - 1;
pub(super) const MAX_SIZE: usize = SIZE as usize;
// The fast path, which takes the blocks that fit a slot, logs nothing.
const _: () = assert!(SIZE < heaplens_common::block_log::MIN_BYTES);

#[repr(C, align(16))]
pub(super) struct Slot {
    /// It has a block if the size is not 0. Read without the lock only to see whether it is 0.
    state: AtomicUsize,
    origin: UnsafeCell<Origin>,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(in crate::record) struct Origin {
    pub stack: u32,
    pub owner: u32,
}

/// The slot of `address`, among the slots of its region.
#[inline(always)]
pub(super) fn slot_of(slots: usize, address: usize) -> usize {
    const IN_REGION: usize = (GRANULES - 1) << GRANULE_SHIFT;
    slots + ((address & IN_REGION) >> 1)
}

const _: () = assert!(size_of::<Slot>() << 1 == 1 << GRANULE_SHIFT);

impl Slot {
    #[inline(always)]
    fn state(&self) -> u64 {
        load_acquire(&self.state) as u64
    }

    /// Whether no block starts in the granule.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.state() == 0
    }

    #[inline(always)]
    pub fn has_spilled(&self) -> bool {
        self.state() & SPILLED != 0
    }

    /// Only with the shard's lock held.
    pub fn set_spilled(&self, has_spilled: bool) {
        let state = self.state() & !SPILLED | has_spilled as u64;
        store_release(&self.state, state as usize);
    }

    /// Where its block starts, given the start of the granule.
    #[inline(always)]
    pub fn address(&self, granule: usize) -> Option<usize> {
        match self.state() {
            0 | SPILLED => None,
            state => Some(granule | (state & OFFSET) as usize),
        }
    }

    /// The size of the block that it has at `address`; 0 if it has none there.
    #[inline(always)]
    pub fn size_at(&self, address: usize) -> u64 {
        let state = self.state();
        if state & OFFSET == address as u64 & const { OFFSET | 7 } {
            state >> SIZE_SHIFT & SIZE
        } else {
            0
        }
    }

    /// Stores the record if it fits and the slot is free. A slot whose granule has spilled counts
    /// as free only if `beside_spilled`.
    ///
    /// # Safety
    /// The caller holds the shard's lock.
    #[inline(always)]
    pub unsafe fn fill(&self, address: usize, record: &Record, beside_spilled: bool) -> bool {
        let (state, size, epoch) = (self.state(), record.size, record.epoch as u64);
        let misfits = size >> SIZE_BITS | epoch >> EPOCH_BITS | address as u64 & 7;
        if state > beside_spilled as u64 || misfits != 0 || size == 0 {
            return false;
        }
        // SAFETY: the shard's lock is held, and it guards `origin`.
        let origin = unsafe { deref_mut(self.origin.get()) };
        origin.stack = record.stack;
        origin.owner = record.owner;
        let birth = (record.tick as u64) << 32 | epoch << EPOCH_SHIFT;
        let state = state | birth | size << SIZE_SHIFT | address as u64 & OFFSET;
        store_release(&self.state, state as usize);
        true
    }

    /// Only with the shard's lock held. Returns the tick of the block that it had.
    #[inline(always)]
    pub fn vacate(&self) -> u32 {
        let state = self.state();
        store_release(&self.state, (state & SPILLED) as usize);
        (state >> 32) as u32
    }

    /// Valid while the shard's lock is held.
    #[inline(always)]
    pub fn origin(&self) -> *mut Origin {
        self.origin.get()
    }

    /// # Safety
    /// The caller holds the shard's lock, and the slot has a block.
    #[inline(always)]
    pub unsafe fn record(&self) -> Record {
        // SAFETY: the shard's lock is held, and it guards `origin`.
        let (state, Origin { stack, owner }) = (self.state(), unsafe { *self.origin() });
        Record {
            size: state >> SIZE_SHIFT & SIZE,
            stack,
            owner,
            epoch: state as u32 >> EPOCH_SHIFT,
            tick: (state >> 32) as u32,
        }
    }
}
