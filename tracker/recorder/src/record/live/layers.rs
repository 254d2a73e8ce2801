//! The marks of named heaps. Each heap has a **layer** of regions of its own, so a mark can start
//! at the same address as the block that it lies in. All layers of an address share one shard.

use super::region::Region;
use super::slots::GRANULE_SHIFT;
use super::{
    ALL_SHARDS, DIRECTORY, Entry, LINE_SHIFT, OFFSET_MASK, OWN, Place, REGION_SHIFT, Record,
    SHARDS, Shard, bucket_of,
};
use crate::record::intrinsics::load_acquire;
use crate::record::owners::{NO_OWNER, SCOPED};

/// The `stack` of a mark whose block is back in its heap. It stays, to show that the memory around
/// it is the heap's.
pub(crate) const RETURNED: u32 = OWN;

/// A region's key has its layer from this bit up. Layer 0 is the global allocator's.
pub(super) const LAYER_SHIFT: usize = usize::BITS as usize - REGION_SHIFT;
const KEY_MASK: usize = (1 << LAYER_SHIFT) - 1;
const IN_REGION: usize = (1 << REGION_SHIFT) - 1;
/// How far below a new mark an overlapping one is looked for. A snapshot finds the rest.
const MAX_OVERLAP_DISTANCE: usize = 1024;
/// How far below a mark the start of the block around it is looked for, in regions: 1 GiB.
const MAX_BACKING_DISTANCE: usize = 1 << 14;

impl Entry {
    #[inline(always)]
    pub fn size(&self) -> usize {
        (self.size_and_offset >> 8) as usize
    }

    #[inline(always)]
    pub fn is_returned(&self) -> bool {
        self.stack == RETURNED
    }

    #[inline(always)]
    pub fn tick(&self) -> u32 {
        self.tick
    }

    #[inline(always)]
    pub fn set(&mut self, record: &Record) {
        self.stack = record.stack;
        self.owner = record.owner;
        self.epoch = record.epoch;
        self.tick = record.tick;
    }

    /// Notes that the mark's block is back in its heap.
    #[inline(always)]
    pub fn set_returned(&mut self) {
        self.count_free();
        self.stack = RETURNED;
        self.owner = NO_OWNER;
    }

    pub fn set_empty(&mut self) {
        self.size_and_offset &= 0xff;
    }

    /// Makes it older than a mark of `tick`.
    pub fn predate(&mut self, tick: u32) {
        if self.tick == tick {
            self.tick = tick.wrapping_sub(1);
        }
    }

    /// Stops counting the block in its scope's figures, but keeps its owner. Returns the owner if
    /// it was counted.
    pub fn leave_scope(&mut self) -> Option<u32> {
        let owner = self.owner;
        self.owner &= !SCOPED;
        (owner >= SCOPED).then_some(owner)
    }
}

impl Region {
    /// Visits the entries that start in `first..=last`, highest first, and unlinks those for which
    /// `keep` is false. Both addresses are the region's, which is one of marks.
    ///
    /// # Safety
    /// The caller holds the lock of `shard`, which is the region's.
    unsafe fn retain(
        &self,
        shard: &Shard,
        first: usize,
        last: usize,
        keep: &mut dyn FnMut(usize, &mut Entry) -> bool,
    ) {
        let mut line = (last >> LINE_SHIFT) + 1;
        // SAFETY: the lock guards the count, the entries and the shard's state.
        unsafe {
            while line > first >> LINE_SHIFT && *self.blocks() != 0 {
                line -= 1;
                let mut link = self.chain(line << LINE_SHIFT);
                let mut next = load_acquire(link);
                while next != 0 {
                    let entry = &mut *(next as *mut Entry);
                    let address = entry.address(line << LINE_SHIFT);
                    if address < first || address > last || keep(address, entry) {
                        link = &(*(next as *const Entry)).next;
                    } else {
                        self.unlink(shard, link);
                    }
                    next = load_acquire(link);
                }
            }
        }
    }

    /// The block or mark that starts highest at or below `address`, which may lie above the region.
    ///
    /// # Safety
    /// The caller holds the shard's lock.
    unsafe fn at_or_below(&self, address: usize) -> Option<(usize, Record)> {
        let last = address.min(self.start() | IN_REGION);
        let mut line = (last >> LINE_SHIFT) + 1;
        // SAFETY: the lock guards the count, the slots and the entries.
        unsafe {
            while line > self.start() >> LINE_SHIFT && *self.blocks() != 0 {
                line -= 1;
                let low = line << LINE_SHIFT;
                let high = last.min(low | OFFSET_MASK);
                let entry = load_acquire(self.find(high).0) as *const Entry;
                let mut highest = entry.as_ref().map(|entry| entry.address(low));
                let mut granule = (high >> GRANULE_SHIFT) + 1;
                while granule > low >> GRANULE_SHIFT
                    && let Some(slot) = self.slot((granule - 1) << GRANULE_SHIFT)
                {
                    granule -= 1;
                    if let Some(at) = slot.address(granule << GRANULE_SHIFT)
                        && at <= high
                    {
                        highest = highest.max(Some(at));
                    }
                }
                if let Some(at) = highest {
                    return Some((at, self.get(at)?));
                }
            }
        }
        None
    }

    /// Lets `visit` change the owner of the block or mark at `address`, which it has.
    ///
    /// # Safety
    /// The caller holds the shard's lock.
    unsafe fn with_entry(&self, address: usize, visit: impl FnOnce(&mut Entry)) {
        // SAFETY: the lock guards slots and entries, and an address that is not in its slot has an
        // entry.
        unsafe {
            match self.slot(address) {
                Some(slot) if slot.size_at(address) != 0 => {
                    let mut entry = Entry::unlinked(address, &slot.record());
                    visit(&mut entry);
                    (*slot.origin()).owner = entry.owner;
                }
                _ => visit(&mut *(self.find(address).1 as *mut Entry)),
            }
        }
    }
}

/// Iterates over the regions that all layers have for one 64 KiB range.
struct LayerIter {
    key: usize,
    next: usize,
}

impl LayerIter {
    #[inline(always)]
    fn of(key: usize) -> Self {
        let next = load_acquire(&DIRECTORY[bucket_of(key)]);
        Self { key, next }
    }

    /// The next one, and its layer.
    #[inline(always)]
    fn step(&mut self) -> Option<(usize, &'static Region)> {
        while self.next != 0 {
            // SAFETY: a published region is never freed, and these two fields never change.
            let region = unsafe { &*(self.next as *const Region) };
            self.next = region.next;
            if region.key & KEY_MASK == self.key {
                return Some((region.key >> LAYER_SHIFT, region));
            }
        }
        None
    }
}

fn shard_of(key: usize) -> &'static Shard {
    &ALL_SHARDS[bucket_of(key) % SHARDS]
}

impl Place {
    /// Adds a mark in place of those that it overlaps nearby, and returns whether one of them was
    /// handed out. `None` if our memory ran out.
    ///
    /// # Safety
    /// The caller holds the shard's lock, and this place is in `layer`.
    pub unsafe fn add_mark(&mut self, layer: usize, record: &Record) -> Option<bool> {
        let start = self.address;
        let first = start
            .saturating_sub(MAX_OVERLAP_DISTANCE)
            .max(start & !IN_REGION);
        let last = (start.saturating_add(record.size as usize) - 1).min(start | IN_REGION);
        let mut overlaps = false;
        // SAFETY: the shard's lock is held, and `self.region` is this place's region, which is
        // never freed.
        unsafe {
            if self.region == 0 {
                self.region = &raw const *Region::add(start, layer)? as usize;
            }
            let region = &*(self.region as *const Region);
            region.retain(self.shard, first, last.max(start), &mut |address, entry| {
                let is_apart = address < start && start - address >= entry.size();
                if !is_apart {
                    overlaps |= !entry.is_returned();
                    entry.count_free();
                }
                is_apart
            });
            region.link(self.shard, start, record).then_some(overlaps)
        }
    }

    /// Visits the marks that other heaps have at this very address, and removes those for which
    /// `keep` is false.
    ///
    /// # Safety
    /// The caller holds the shard's lock.
    #[inline(always)]
    pub unsafe fn retain_in_other_layers(
        &self,
        layer: usize,
        keep: &mut dyn FnMut(usize, &mut Entry) -> bool,
    ) {
        let mut regions = LayerIter::of(self.address >> REGION_SHIFT);
        while let Some((other, region)) = regions.step() {
            if other != layer && other != 0 {
                // SAFETY: all layers of an address share one shard, whose lock is held.
                unsafe { region.retain(self.shard, self.address, self.address, keep) };
            }
        }
    }
}

/// Which heaps' marks are meant.
#[derive(Clone, Copy)]
pub(in crate::record) enum Layers {
    Only(usize),
    Except(usize),
}

impl Layers {
    pub const ALL: Self = Self::Except(0);

    #[inline(always)]
    fn has(self, layer: usize) -> bool {
        match self {
            Self::Only(only) => layer == only,
            Self::Except(except) => layer != except && layer != 0,
        }
    }
}

/// False if no mark of `layers` starts in the `size` bytes at `start`. Needs no lock, since whoever
/// ends a block has seen the marks in it.
#[inline(always)]
pub(in crate::record) fn may_be_marked(start: usize, size: usize, layers: Layers) -> bool {
    if size == 0 || start > usize::MAX - size {
        return size != 0;
    }
    let last = start + size - 1;
    let mut key = start >> REGION_SHIFT;
    while key <= last >> REGION_SHIFT {
        let mut regions = LayerIter::of(key);
        while let Some((layer, region)) = regions.step() {
            let mut at = if key == start >> REGION_SHIFT {
                start & !OFFSET_MASK
            } else {
                key << REGION_SHIFT
            };
            while layers.has(layer) && at <= last && at >> REGION_SHIFT == key {
                if load_acquire(region.chain(at)) != 0 {
                    return true;
                }
                at = at.wrapping_add(const { 1 << LINE_SHIFT });
            }
        }
        key += 1;
    }
    false
}

/// Visits the marks of `layers` that start in the `size` bytes at `start`, with their layer and
/// address, and removes those for which `keep` is false.
///
/// # Safety
/// The thread is `Busy` and holds no lock.
pub(in crate::record) unsafe fn retain_marks(
    start: usize,
    size: usize,
    layers: Layers,
    keep: &mut dyn FnMut(usize, usize, &mut Entry) -> bool,
) {
    if size == 0 {
        return;
    }
    let last = start.saturating_add(size - 1);
    let mut key = start >> REGION_SHIFT;
    while key <= last >> REGION_SHIFT {
        let mut regions = LayerIter::of(key);
        while let Some((layer, region)) = regions.step() {
            if layers.has(layer) {
                let (shard, base) = (shard_of(key), key << REGION_SHIFT);
                let (first, last) = (start.max(base), last.min(base | IN_REGION));
                shard.lock.acquire();
                // SAFETY: this thread has just acquired the lock.
                unsafe {
                    region.retain(shard, first, last, &mut |at, entry| keep(layer, at, entry));
                    shard.lock.release();
                }
            }
        }
        key += 1;
    }
}

/// Calls `visit` on the smallest block, or handed-out mark of another heap, that the `size` bytes
/// at `address` lie in. Returns a range of addresses that have the same answer, to cache.
///
/// # Safety
/// The thread is `Busy` and holds no lock.
pub(in crate::record) unsafe fn with_backing(
    address: usize,
    size: usize,
    layer: usize,
    visit: impl FnOnce(&mut Entry),
) -> std::ops::Range<usize> {
    let top = address >> REGION_SHIFT;
    for key in (top.saturating_sub(MAX_BACKING_DISTANCE)..=top).rev() {
        let mut regions = LayerIter::of(key);
        if regions.next == 0 {
            continue;
        }
        let shard = shard_of(key);
        let (mut backing, mut has_met_block) = (None::<(&Region, usize, usize)>, false);
        shard.lock.acquire();
        // SAFETY: the lock is held while entries are used.
        unsafe {
            while let Some((other, region)) = regions.step() {
                if other != layer
                    && let Some((start, record)) = region.at_or_below(address)
                {
                    has_met_block |= other == 0;
                    let whole = record.size as usize;
                    let room = whole.saturating_sub(address - start);
                    // A mark that fills a block has taken that block's place.
                    let is_smaller = |(_, _, best)| (whole, other == 0) < (best, true);
                    if room >= size && record.stack != RETURNED && backing.is_none_or(is_smaller) {
                        backing = Some((region, start, whole));
                    }
                }
            }
            if let Some((region, start, whole)) = backing {
                let extent = start..start + whole;
                region.with_entry(start, visit);
                shard.lock.release();
                return extent;
            }
            shard.lock.release();
        }
        if has_met_block && key == top {
            return address & !OFFSET_MASK..address | OFFSET_MASK;
        } else if has_met_block {
            break;
        }
    }
    address & !IN_REGION..address | IN_REGION
}
