//! The way to a slot that touches no other cache line than its shard's.
//!
//! The first region of a shard to get slots becomes its **resident** for good, and the shard then
//! has that region's key, slots and count beside its lock. So it is with 64 MiB of small blocks.

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicUsize;

use super::slots::{Slot, slot_of};
use super::{ALL_SHARDS, OWN, Place, REGION_SHIFT, Record, SHARDS, Shard, bucket_of};
use crate::record::owners::{SCOPED, count_death};
use crate::record::word::{load_acquire, peek, poke, prefetch, store_release};

pub(super) struct Resident {
    /// Inverted, so that 0 is none. Set last.
    key: AtomicUsize,
    slots: AtomicUsize,
    /// Guarded by the shard's lock.
    blocks: UnsafeCell<usize>,
}

impl Resident {
    #[allow(clippy::declare_interior_mutable_const)] // Each use is meant to be a new one.
    pub const NONE: Self = Self {
        key: AtomicUsize::new(0),
        slots: AtomicUsize::new(0),
        blocks: UnsafeCell::new(0),
    };

    /// Takes a region if it has none, and then returns where that is to keep its count.
    ///
    /// # Safety
    /// The caller holds the shard's lock.
    pub unsafe fn admit(
        &self,
        key: usize,
        slots: usize,
        blocks: usize,
    ) -> Option<&UnsafeCell<usize>> {
        if load_acquire(&self.key) != 0 {
            return None;
        }
        // SAFETY: the caller's promise.
        unsafe { *self.blocks.get() = blocks };
        store_release(&self.slots, slots);
        store_release(&self.key, !key);
        Some(&self.blocks)
    }
}

/// Where the record of a block of the global allocator's belongs, as far as its shard tells.
pub(in crate::record) struct Shortcut {
    address: usize,
    /// Address of the slot, or 0 if the region is not the resident.
    slot: usize,
    pub shard: &'static Shard,
}

impl Shortcut {
    #[inline(always)]
    pub fn to(address: usize) -> Self {
        let key = address >> REGION_SHIFT;
        let shard = &ALL_SHARDS[bucket_of(key) & const { SHARDS - 1 }];
        let mut slot = 0;
        if load_acquire(&shard.resident.key) == !key {
            slot = slot_of(load_acquire(&shard.resident.slots), address);
        }
        Self {
            address,
            slot,
            shard,
        }
    }

    #[inline(always)]
    pub fn has_slot(&self) -> bool {
        self.slot != 0
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        prefetch(self.slot);
    }

    /// As `Place::insert`.
    ///
    /// # Safety
    /// The caller holds the shard's lock.
    #[inline(always)]
    pub unsafe fn insert(&self, record: &Record) -> bool {
        // SAFETY: slots are never freed, and the lock guards them and the count.
        unsafe {
            if self.slot != 0 && peek(self.slot as *const Slot).fill(self.address, record, false) {
                *poke(self.shard.resident.blocks.get()) += 1;
                return true;
            }
            // A copy, so that the usual path keeps the record in registers.
            Place::insert(self.address, &{ *record })
        }
    }

    /// Removes the record if it is in the slot and snapshots list it, as most are, and takes it out
    /// of its scope's figures. Returns its size; 0 if it did nothing.
    ///
    /// # Safety
    /// The caller holds the shard's lock, and there is a slot.
    #[inline(always)]
    pub unsafe fn remove_if_usual(&self) -> u64 {
        // SAFETY: as in `insert`.
        unsafe {
            let slot = peek(self.slot as *const Slot);
            let (size, origin) = (slot.size_at(self.address), peek(slot.origin()));
            if size == 0 || origin.stack >= OWN {
                return 0;
            }
            if origin.owner >= SCOPED {
                count_death(origin.owner, size);
            }
            slot.vacate();
            *poke(self.shard.resident.blocks.get()) -= 1;
            size
        }
    }
}
