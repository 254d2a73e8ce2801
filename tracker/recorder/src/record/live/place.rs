//! Reading and changing the record of one address.

use super::layers::LAYER_SHIFT;
use super::region::Region;
use super::{
    ALL_SHARDS, DIRECTORY, Entry, Move, MoveState, REGION_SHIFT, Record, SHARDS, Shard, bucket_of,
};
use crate::record::level;
use crate::record::word::{load_acquire, peek};

/// Where the record of one address belongs.
pub(in crate::record) struct Place {
    pub(super) address: usize,
    /// Address of the region, or 0 if there was none yet.
    pub(super) region: usize,
    pub shard: &'static Shard,
}

impl Place {
    /// That of a block of the global allocator's.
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
            let found = unsafe { peek(region as *const Region) };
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

    /// False if the address is certainly not recorded. Needs no lock: a block's record was written
    /// before whoever frees it learnt its address, and never passes between a chain and a slot.
    #[inline(always)]
    pub fn may_be_recorded(&self) -> bool {
        if self.region == 0 {
            return false;
        }
        // SAFETY: a published region is never freed.
        let region = unsafe { peek(self.region as *const Region) };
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
        // SAFETY: the caller's promise; a published region is never freed.
        unsafe {
            let region = match region {
                0 => Region::add(address, 0),
                _ => Some(peek(region as *const Region)),
            };
            let Some(region) = region else {
                return false;
            };
            if let Some(replaced) = region.remove(shard, address) {
                replaced.count_death();
                level::count(&replaced, -1);
            }
            region.insert(shard, address, record)
        }
    }

    /// # Safety
    /// The caller holds the shard's lock.
    pub unsafe fn get(&self) -> Option<Record> {
        // SAFETY: the caller's promise; `region` is valid or null.
        unsafe { (self.region as *const Region).as_ref()?.get(self.address) }
    }

    /// Its entry, or null. Marks have entries, never slots.
    ///
    /// # Safety
    /// The caller holds the shard's lock while it uses that.
    #[inline(always)]
    pub unsafe fn entry(&self) -> *mut Entry {
        if self.region == 0 {
            return const { std::ptr::null_mut() };
        }
        // SAFETY: the caller's promise, and the region is this place's.
        unsafe { peek(self.region as *const Region).find(self.address).1 as *mut Entry }
    }

    /// # Safety
    /// The caller holds the shard's lock.
    #[inline(always)]
    pub unsafe fn remove(&self) -> Option<Record> {
        if self.region == 0 {
            return None;
        }
        // SAFETY: the caller's promise.
        unsafe { peek(self.region as *const Region).remove(self.shard, self.address) }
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
