//! The way to a slot that needs no search.
//!
//! The first region of a shard to get slots becomes its **resident** for good. So it is with 64 MiB
//! of small blocks. A resident's count is beside its shard's lock, but its key is not: other threads
//! take the lock's cache line away, and waiting for that would delay fetching the slot.

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicUsize;

use super::slots::{MAX_SIZE, Slot, slot_of};
use super::{ALL_SHARDS, OWN, Place, REGION_SHIFT, Record, SHARDS, Shard, bucket_of};
use crate::record::word::{load_acquire, peek, poke, prefetch, prefetch_to_write, store_release};

struct Resident {
    /// Inverted, so that 0 is none. Set last.
    key: AtomicUsize,
    slots: AtomicUsize,
}

/// By shard.
static RESIDENTS: [Resident; SHARDS] = [const {
    Resident {
        key: AtomicUsize::new(0),
        slots: AtomicUsize::new(0),
    }
}; SHARDS];

/// Makes a region its shard's resident if that has none, and then returns where it is to keep its count.
///
/// # Safety
/// The caller holds the shard's lock.
pub(super) unsafe fn admit(
    key: usize,
    slots: usize,
    blocks: usize,
) -> Option<&'static UnsafeCell<usize>> {
    let index = bucket_of(key) & const { SHARDS - 1 };
    let (resident, count) = (&RESIDENTS[index], &ALL_SHARDS[index].residents_blocks);
    if load_acquire(&resident.key) != 0 {
        return None;
    }
    // SAFETY: the caller's promise.
    unsafe { *count.get() = blocks };
    store_release(&resident.slots, slots);
    store_release(&resident.key, !key);
    Some(count)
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
        let index = bucket_of(key) & const { SHARDS - 1 };
        let (resident, mut slot) = (&RESIDENTS[index], 0);
        if load_acquire(&resident.key) == !key {
            slot = slot_of(load_acquire(&resident.slots), address);
        }
        Self {
            address,
            slot,
            shard: &ALL_SHARDS[index],
        }
    }

    #[inline(always)]
    pub fn has_slot(&self) -> bool {
        self.slot != 0
    }

    #[inline(always)]
    pub fn has_slot_for(&self, size: usize) -> bool {
        self.slot != 0 && size <= MAX_SIZE
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        prefetch_to_write(self.slot);
        // Blocks mostly come and go in the order of their addresses.
        prefetch(self.slot + 128);
        prefetch_to_write(&raw const *self.shard as usize);
    }

    /// Puts the record in the slot, if that is empty and can hold it.
    ///
    /// # Safety
    /// The caller holds the shard's lock, and there is a slot.
    #[inline(always)]
    pub unsafe fn fill(&self, record: &Record) -> bool {
        // SAFETY: slots are never freed, and the lock guards them and the count.
        unsafe {
            if !peek(self.slot as *const Slot).fill(self.address, record, false) {
                return false;
            }
            *poke(self.shard.residents_blocks.get()) += 1;
        }
        true
    }

    /// As `Place::insert`.
    ///
    /// # Safety
    /// The caller holds the shard's lock.
    #[inline(always)]
    pub unsafe fn insert(&self, record: &Record) -> bool {
        // SAFETY: the caller's promise. A copy, so that the usual path keeps the record in registers.
        unsafe { self.slot != 0 && self.fill(record) || Place::insert(self.address, &{ *record }) }
    }

    /// Removes the record if it is in the slot and snapshots list it, as most are. Returns its size
    /// and owner; the size is 0 if it did nothing.
    ///
    /// # Safety
    /// The caller holds the shard's lock, and there is a slot.
    #[inline(always)]
    pub unsafe fn remove_if_usual(&self) -> (u64, u32) {
        // SAFETY: as in `fill`.
        unsafe {
            let slot = peek(self.slot as *const Slot);
            let (size, origin) = (slot.size_at(self.address), peek(slot.origin()));
            if size == 0 || origin.stack >= OWN {
                return (0, 0);
            }
            slot.vacate();
            *poke(self.shard.residents_blocks.get()) -= 1;
            (size, origin.owner)
        }
    }
}
