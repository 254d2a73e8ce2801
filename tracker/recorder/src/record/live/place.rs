//! Reading and changing the record of one address.

use super::layers::LAYER_SHIFT;
use super::region::Region;
use super::{
    ALL_SHARDS, DIRECTORY, Entry, Move, MoveState, REGION_SHIFT, Record, SHARDS, Shard, bucket_of,
};
use crate::record::intrinsics::{deref, load_acquire};
use crate::record::totals::{self, Totals};
use crate::record::{block_log, live_bytes};

/// Where the record of one address belongs.
pub(in crate::record) struct Place {
    pub(super) address: usize,
    /// Address of the region, or 0 if there was none yet.
    pub(super) region: usize,
    pub shard: &'static Shard,
}

impl Place {
    /// The place of a block of the global allocator.
    #[inline(always)]
    pub fn of(address: usize) -> Self {
        Self::in_layer(address, 0)
    }

    #[inline(always)]
    pub fn in_layer(address: usize, layer: usize) -> Self {
        let bucket = bucket_of(address >> REGION_SHIFT);
        let key = address >> REGION_SHIFT | layer << LAYER_SHIFT;
        let mut region = load_acquire(&DIRECTORY[bucket]);
        while region != 0 {
            // SAFETY: a published region is never freed, and `key` and `next` never change.
            let found = unsafe { deref(region as *const Region) };
            if found.key == key {
                break;
            }
            region = found.next;
        }
        Self {
            address,
            region,
            shard: &ALL_SHARDS[bucket & const { SHARDS - 1 }],
        }
    }

    /// False if the address is certainly not recorded. Needs no lock: a block's record is written
    /// before any other thread can learn its address, and never moves between a chain and a slot.
    #[inline(always)]
    pub fn may_be_recorded(&self) -> bool {
        if self.region == 0 {
            return false;
        }
        // SAFETY: a published region is never freed.
        let region = unsafe { deref(self.region as *const Region) };
        match region.slot(self.address) {
            Some(slot) => !slot.is_empty(),
            None => load_acquire(region.chain(self.address)) != 0,
        }
    }

    /// Records a block of the global allocator's. Replaces any record of the address, such as one
    /// whose block C code freed. False if our memory ran out.
    ///
    /// # Safety
    /// The caller holds the lock of the address's shard.
    #[inline(never)]
    pub(super) unsafe fn insert(address: usize, record: &Record) -> bool {
        let Self { region, shard, .. } = Self::of(address);
        // SAFETY: the lock of the region's shard is held, and a published region is never freed.
        unsafe {
            let region = match region {
                0 => {
                    block_log::first_in_region(address, record.size);
                    Region::add(address, 0)
                }
                _ => Some(deref(region as *const Region)),
            };
            let Some(region) = region else {
                return false;
            };
            if let Some(replaced) = region.remove(shard, address) {
                replaced.count_free();
                live_bytes::count(&replaced, -1);
                if replaced.is_listed() {
                    totals::change_shared(&Totals::of_free(replaced.stack, replaced.size, 1));
                }
            }
            region.insert(shard, address, record)
        }
    }

    /// # Safety
    /// The caller holds the shard's lock.
    pub unsafe fn get(&self) -> Option<Record> {
        // SAFETY: the shard's lock is held, and `region` is null or published, so never freed.
        unsafe { (self.region as *const Region).as_ref()?.get(self.address) }
    }

    /// Like `get`, but takes the lock itself. The thread must be `Busy` and hold no lock.
    pub fn lock_and_get(&self) -> Option<Record> {
        self.shard.lock.acquire();
        // SAFETY: the shard's lock was just acquired.
        unsafe {
            let record = self.get();
            self.shard.lock.release();
            record
        }
    }

    /// Its entry, or null. Marks have entries, never slots.
    ///
    /// # Safety
    /// The caller holds the shard's lock while it uses the entry.
    #[inline(always)]
    pub unsafe fn entry(&self) -> *mut Entry {
        if self.region == 0 {
            return const { std::ptr::null_mut() };
        }
        // SAFETY: the shard's lock is held, and `region` is published, so never freed.
        unsafe { deref(self.region as *const Region).find(self.address).1 as *mut Entry }
    }

    /// # Safety
    /// The caller holds the shard's lock.
    #[inline(always)]
    pub unsafe fn remove(&self) -> Option<Record> {
        if self.region == 0 {
            return None;
        }
        // SAFETY: the shard's lock is held, and `region` is published, so never freed.
        unsafe { deref(self.region as *const Region).remove(self.shard, self.address) }
    }

    /// Lists a removed block as moving.
    ///
    /// # Safety
    /// The caller holds the shard's lock, and keeps `moving` in place until `end_move`.
    #[inline(always)]
    pub unsafe fn begin_move(&self, moving: &Move, record: Record) {
        // SAFETY: the lock guards the list, and `moving` is on no list yet.
        unsafe {
            let shard = &mut *self.shard.state.get();
            *moving.0.get() = MoveState {
                next: shard.moves,
                address: self.address,
                record,
            };
            shard.moves = moving;
        }
    }

    /// # Safety
    /// The caller holds the shard's lock.
    #[inline(always)]
    pub unsafe fn end_move(&self, moving: &Move) {
        // SAFETY: the lock guards the list, whose members stay in place while they are on it.
        unsafe {
            let mut link = &raw mut (*self.shard.state.get()).moves;
            while *link as usize != 0 {
                if std::ptr::eq(*link, moving) {
                    *link = (*moving.0.get()).next;
                    return;
                }
                link = &raw mut (*(**link).0.get()).next;
            }
        }
    }
}
