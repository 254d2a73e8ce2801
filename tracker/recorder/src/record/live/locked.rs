//! The live table with every shard locked.

use super::layers::LAYER_SHIFT;
use super::region::Region;
use super::{ALL_SHARDS, REGIONS, Record, Regions, SHARDS};
use crate::record::lock::Guard;

/// Holds every shard's lock.
pub struct LockedTable(());

impl LockedTable {
    pub(in crate::record) fn lock() -> Self {
        let mut index = 0;
        while index < SHARDS {
            ALL_SHARDS[index].lock.acquire();
            index += 1;
        }
        Self(())
    }

    /// The number of blocks that are not inside `realloc`, unlisted ones included.
    pub fn block_count(&self) -> usize {
        self.count_in(&REGIONS.lock().block_regions)
    }

    fn count_in(&self, regions: &[usize]) -> usize {
        // SAFETY: regions are never freed, and their shards' locks are held.
        let blocks_of = |&region: &usize| unsafe { *(*(region as *const Region)).blocks() };
        regions.iter().map(blocks_of).sum()
    }

    /// Visits the blocks that are not inside `realloc`, highest address first.
    pub fn for_each_block(&self, mut visit: impl FnMut(usize, Record)) {
        for &region in sorted_regions().block_regions.iter().rev() {
            // SAFETY: regions are never freed, and every lock is held.
            unsafe { (*(region as *const Region)).for_each(&mut visit) };
        }
    }

    /// Calls `add` for the same blocks, and leaves `list` ascending by address. It must have room.
    pub fn list_blocks<T>(
        &self,
        list: &mut Vec<T>,
        mut add: impl FnMut(&mut Vec<T>, usize, Record),
    ) {
        for &region in sorted_regions().block_regions.iter() {
            let start = list.len();
            let mut visit = |address, record| add(list, address, record);
            // SAFETY: regions are never freed, and every lock is held.
            unsafe { (*(region as *const Region)).for_each(&mut visit) };
            // Reversed region by region, while that part of the list is still in the CPU cache.
            list[start..].reverse();
        }
    }

    /// The number of marks, returned ones included.
    pub fn mark_count(&self) -> usize {
        self.count_in(&REGIONS.lock().mark_regions)
    }

    /// Visits the marks of named heaps with their heap's id, in no order.
    pub fn for_each_mark(&self, mut visit: impl FnMut(u16, usize, Record)) {
        for &region in REGIONS.lock().mark_regions.iter() {
            // SAFETY: regions are never freed.
            let region = unsafe { &*(region as *const Region) };
            let heap = (region.key >> LAYER_SHIFT) as u16;
            // SAFETY: `self` holds every shard's lock.
            unsafe { region.for_each(&mut |address, record| visit(heap, address, record)) };
        }
    }

    /// Visits the blocks that are inside `realloc`, at their old addresses.
    pub fn for_each_moving_block(&self, mut visit: impl FnMut(usize, Record)) {
        let mut index = 0;
        while index < SHARDS {
            // SAFETY: `self` holds every shard's lock.
            unsafe { ALL_SHARDS[index].for_each_move(&mut visit) };
            index += 1;
        }
    }

    /// Ends the current epoch and returns it.
    pub fn next_epoch(&mut self) -> u32 {
        // SAFETY: `self` holds every shard's lock.
        unsafe {
            let ended = (*ALL_SHARDS[0].state.get()).epoch;
            for shard in &ALL_SHARDS {
                (*shard.state.get()).epoch = ended.saturating_add(1);
            }
            ended
        }
    }

    /// For a forked child: the moves lie on the stacks of threads that it does not have.
    pub(in crate::record) fn forget_moves(&mut self) {
        for shard in &ALL_SHARDS {
            // SAFETY: `self` holds every shard's lock.
            unsafe { (*shard.state.get()).moves = std::ptr::null() };
        }
    }
}

fn sorted_regions() -> Guard<'static, Regions> {
    let mut regions = REGIONS.lock();
    // SAFETY: regions are never freed.
    let key_of = |&region: &usize| unsafe { (*(region as *const Region)).key };
    regions.block_regions.sort_unstable_by_key(key_of);
    regions
}

impl Drop for LockedTable {
    fn drop(&mut self) {
        // Backwards, so that another thread that wants them all does not get the first lock and
        // then wait again for each of the others.
        let mut index = SHARDS;
        while index > 0 {
            index -= 1;
            // SAFETY: `self` holds every shard's lock.
            unsafe { ALL_SHARDS[index].lock.release() };
        }
    }
}
