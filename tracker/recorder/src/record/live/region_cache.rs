//! A direct-mapped cache of one region per shard, which finds a slot without searching `DIRECTORY`.
//!
//! The first region of a shard to get slots is cached for good. With 1,024 shards that covers up to
//! 64 MiB of small blocks. The region's block count shares a cache line with the shard's lock. Its
//! key does not: other threads keep taking that line, and waiting for it would delay the slot's
//! prefetch.

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicUsize;

use super::slots::{MAX_SIZE, Origin, Slot, slot_of};
use super::{ALL_SHARDS, OWN, Place, REGION_SHIFT, Record, SHARDS, Shard, bucket_of};
use crate::record::intrinsics::{
    deref, deref_mut, load_acquire, prefetch, prefetch_to_write, store_release,
};

struct CachedRegion {
    /// Inverted, so that 0 is none. Set last.
    key: AtomicUsize,
    slots: AtomicUsize,
}

/// By shard.
static CACHE: [CachedRegion; SHARDS] = [const {
    CachedRegion {
        key: AtomicUsize::new(0),
        slots: AtomicUsize::new(0),
    }
}; SHARDS];

/// Caches a region if its shard has none yet, and then returns where its block count now lives.
///
/// # Safety
/// The caller holds the shard's lock.
pub(super) unsafe fn try_insert(
    key: usize,
    slots: usize,
    blocks: usize,
) -> Option<&'static UnsafeCell<usize>> {
    let index = bucket_of(key) & const { SHARDS - 1 };
    let (cached, count) = (&CACHE[index], &ALL_SHARDS[index].cached_blocks);
    if load_acquire(&cached.key) != 0 {
        return None;
    }
    // SAFETY: the shard's lock is held, and it guards the count.
    unsafe { *count.get() = blocks };
    store_release(&cached.slots, slots);
    store_release(&cached.key, !key);
    Some(count)
}

/// Like `Place`, for a block of the global allocator, but it looks only in the cache.
pub(in crate::record) struct CachedPlace {
    pub address: usize,
    /// Address of the slot, or 0 if the region is not cached.
    slot: usize,
    pub shard: &'static Shard,
}

impl CachedPlace {
    #[inline(always)]
    pub fn to(address: usize) -> Self {
        let key = address >> REGION_SHIFT;
        let index = bucket_of(key) & const { SHARDS - 1 };
        let (cached, mut slot) = (&CACHE[index], 0);
        if load_acquire(&cached.key) == !key {
            slot = slot_of(load_acquire(&cached.slots), address);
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
            if !deref(self.slot as *const Slot).fill(self.address, record, false) {
                return false;
            }
            *deref_mut(self.shard.cached_blocks.get()) += 1;
        }
        true
    }

    /// As `Place::insert`.
    ///
    /// # Safety
    /// The caller holds the shard's lock.
    #[inline(always)]
    pub unsafe fn insert(&self, record: &Record) -> bool {
        // SAFETY: the shard's lock is held, and `fill` runs only if there is a slot. The record is
        // copied so that the fast path can keep it in registers.
        unsafe { self.slot != 0 && self.fill(record) || Place::insert(self.address, &{ *record }) }
    }

    /// Removes the record if it is in the slot and snapshots list it, as most are. Returns its
    /// size, tick and origin; the size is 0 if it did nothing.
    ///
    /// # Safety
    /// The caller holds the shard's lock, and there is a slot.
    #[inline(always)]
    pub unsafe fn remove_if_listed(&self) -> (u64, u32, Origin) {
        // SAFETY: slots are never freed, and the lock guards them and the count.
        unsafe {
            let slot = deref(self.slot as *const Slot);
            let (size, origin) = (slot.size_at(self.address), *deref(slot.origin()));
            if size == 0 || origin.stack >= OWN {
                return (0, 0, origin);
            }
            let tick = slot.vacate();
            *deref_mut(self.shard.cached_blocks.get()) -= 1;
            (size, tick, origin)
        }
    }
}
