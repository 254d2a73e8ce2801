//! The records of 64 KiB of address space, in its chains and its slots.

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicUsize;

use super::layers::LAYER_SHIFT;
use super::slots::{
    CAN_HAVE_SLOTS, GRANULE_SHIFT, GRANULES, SMALL_BLOCKS, SMALL_SIZE, Slot, slot_of,
};
use super::{
    DIRECTORY, Entry, LINE_MASK, LINE_SHIFT, LINES, OFFSET_MASK, Place, REGION_SHIFT, REGIONS,
    Record, Shard, bucket_of, region_cache,
};
use crate::record::intrinsics::{deref, load_acquire, prefetch, store_release};

const GRANULE: usize = 1 << GRANULE_SHIFT;

/// Its shard's lock guards all that changes, and every `unsafe` method needs that held.
#[repr(C)]
pub(super) struct Region {
    /// Its addresses shifted right by `REGION_SHIFT`, with its layer in the bits above.
    pub key: usize,
    /// Address of the next region of the bucket, or 0.
    pub next: usize,
    /// Address of its slots, or 0.
    pub slots: AtomicUsize,
    /// Points to its block count: `own_blocks`, or the shard's field if this is the cached region.
    count: UnsafeCell<*const UnsafeCell<usize>>,
    own_blocks: UnsafeCell<usize>,
    /// How many small blocks it had while it had no slots.
    small_blocks: UnsafeCell<u32>,
    chains: [AtomicUsize; LINES],
}

impl Region {
    /// The region of `address`, unless our memory ran out.
    ///
    /// # Safety
    /// The caller holds the lock of that address's shard.
    #[cold]
    pub unsafe fn add(address: usize, layer: usize) -> Option<&'static Self> {
        // Another thread may have added it before we had the lock.
        let existing = Place::in_layer(address, layer).region;
        if existing != 0 {
            // SAFETY: a published region is never freed.
            return Some(unsafe { &*(existing as *const Self) });
        }
        let key = address >> REGION_SHIFT;
        let mut regions = REGIONS.lock();
        let region = regions.arena.take::<Self>(1)?.as_ptr();
        match layer {
            0 => regions.block_regions.push(region as usize)?,
            _ => regions.mark_regions.push(region as usize)?,
        }
        // SAFETY: zeroed memory is an empty region, and no one else has it yet.
        unsafe {
            (*region).key = key | layer << LAYER_SHIFT;
            (*region).next = load_acquire(&DIRECTORY[bucket_of(key)]);
            *(*region).count.get() = &raw const (*region).own_blocks;
            store_release(&DIRECTORY[bucket_of(key)], region as usize);
            Some(&*region)
        }
    }

    /// How many blocks it has.
    ///
    /// # Safety
    /// The lock is held while the pointer is used.
    #[inline(always)]
    pub unsafe fn blocks(&self) -> *mut usize {
        // SAFETY: the lock guards the pointer, which leads into a region or a shard. Neither is
        // freed.
        unsafe { deref(*deref(self.count.get())).get() }
    }

    /// Its lowest address. The shift drops the layer.
    #[inline(always)]
    pub fn start(&self) -> usize {
        self.key << REGION_SHIFT
    }

    /// The head of the chain of the line of `address`.
    #[inline(always)]
    pub fn chain(&self, address: usize) -> &AtomicUsize {
        &self.chains[address >> LINE_SHIFT & LINE_MASK]
    }

    #[inline(always)]
    pub fn slot(&self, address: usize) -> Option<&Slot> {
        match load_acquire(&self.slots) {
            0 => None,
            // SAFETY: published slots are never freed.
            slots => Some(unsafe { &*(slot_of(slots, address) as *const Slot) }),
        }
    }

    /// The link at which `address` is or belongs, and its entry if it has one (else 0).
    ///
    /// # Safety
    /// The lock is held.
    #[inline(always)]
    pub unsafe fn find(&self, address: usize) -> (&AtomicUsize, usize) {
        let offset = (address & OFFSET_MASK) as u8;
        let mut link = self.chain(address);
        loop {
            let next = load_acquire(link);
            if next == 0 {
                return (link, 0);
            }
            // SAFETY: chains hold entries, which the lock guards.
            let entry = unsafe { deref(next as *const Entry) };
            if entry.size_and_offset as u8 <= offset {
                let is_found = entry.size_and_offset as u8 == offset;
                return (link, if is_found { next } else { 0 });
            }
            link = &entry.next;
        }
    }

    /// # Safety
    /// The lock is held.
    pub unsafe fn get(&self, address: usize) -> Option<Record> {
        // SAFETY: the lock guards slots and entries, and `find` gives an entry's address or 0.
        unsafe {
            match self.slot(address) {
                Some(slot) if slot.size_at(address) != 0 => Some(slot.record()),
                _ => (self.find(address).1 as *const Entry)
                    .as_ref()
                    .map(Entry::record),
            }
        }
    }

    /// Adds a block at an address that has none. False if our memory ran out.
    ///
    /// # Safety
    /// The lock is held, and `shard` is the region's.
    #[inline(always)]
    pub unsafe fn insert(&self, shard: &Shard, address: usize, record: &Record) -> bool {
        // SAFETY: the lock guards the counts, the slots and the chains.
        unsafe {
            // Samples are too few to be worth the memory of slots. Our own blocks fill gaps all
            // over the heap, so each report would add slots.
            let is_small = record.size <= SMALL_SIZE && !record.is_sample() && !record.is_own();
            if CAN_HAVE_SLOTS && is_small && load_acquire(&self.slots) == 0 {
                *self.small_blocks.get() += 1;
                let count = *self.small_blocks.get();
                if count == SMALL_BLOCKS || count == 2 && self.continues_dense_region() {
                    self.add_slots();
                }
            }
            let slot = self.slot(address);
            if let Some(slot) = slot
                && slot.fill(address, record, true)
            {
                *self.blocks() += 1;
                return true;
            }
            let is_added = self.link(shard, address, record);
            if is_added && let Some(slot) = slot {
                slot.set_spilled(true);
            }
            is_added
        }
    }

    /// As `insert`, but into its chain.
    ///
    /// # Safety
    /// The lock is held, and `shard` is the region's.
    #[inline(always)]
    pub unsafe fn link(&self, shard: &Shard, address: usize, record: &Record) -> bool {
        // SAFETY: the lock guards the shard's state, the count and the entries.
        unsafe {
            let shard = &mut *shard.state.get();
            if shard.spare == 0 && shard.refill().is_none() {
                return false;
            }
            let (link, new) = (self.find(address).0, shard.spare);
            let entry = &mut *(new as *mut Entry);
            entry.size_and_offset = record.size << 8 | (address & OFFSET_MASK) as u64;
            entry.set(record);
            shard.spare = load_acquire(&entry.next);
            prefetch(shard.spare);
            store_release(&entry.next, load_acquire(link));
            store_release(link, new);
            *self.blocks() += 1;
        }
        true
    }

    /// Takes the entry that `link` leads to out of its chain.
    ///
    /// # Safety
    /// The lock is held, `shard` is the region's, and `link` is not 0.
    #[inline(always)]
    pub unsafe fn unlink(&self, shard: &Shard, link: &AtomicUsize) {
        // SAFETY: the lock guards the shard's state, the count and the entries.
        unsafe {
            let (shard, old) = (&mut *shard.state.get(), load_acquire(link));
            let next = &(*(old as *const Entry)).next;
            store_release(link, load_acquire(next));
            store_release(next, shard.spare);
            shard.spare = old;
            *self.blocks() -= 1;
        }
    }

    /// # Safety
    /// The lock is held, and `shard` is the region's.
    #[cfg_attr(not(debug_assertions), inline)]
    pub unsafe fn remove(&self, shard: &Shard, address: usize) -> Option<Record> {
        let slot = self.slot(address);
        // SAFETY: the lock guards the count, the slots and the chains, and `entry` is checked for
        // 0.
        unsafe {
            if let Some(slot) = slot {
                if slot.size_at(address) != 0 {
                    let record = slot.record();
                    slot.vacate();
                    *self.blocks() -= 1;
                    return Some(record);
                } else if !slot.has_spilled() {
                    return None;
                }
            }
            let (link, entry) = self.find(address);
            if entry == 0 {
                return None;
            }
            let record = (*(entry as *const Entry)).record();
            self.unlink(shard, link);
            if let Some(slot) = slot {
                slot.set_spilled(self.first_spilled(address) != 0);
            }
            Some(record)
        }
    }

    /// The highest entry of the granule of `address`, or 0.
    ///
    /// # Safety
    /// The lock is held.
    unsafe fn first_spilled(&self, address: usize) -> usize {
        // SAFETY: the lock is held, and a nonzero link is the address of an entry.
        unsafe {
            let entry = load_acquire(self.find(address | (GRANULE - 1)).0);
            if entry != 0 && (*(entry as *const Entry)).address(address) ^ address < GRANULE {
                entry
            } else {
                0
            }
        }
    }

    /// Whether the region below has slots, and is dense in small blocks up to its end. Then the
    /// heap is growing upward by small blocks, and this region should get its slots at once.
    #[cold]
    fn continues_dense_region(&self) -> bool {
        const PART: usize = 8;
        let below = Place::of(self.start().wrapping_sub(1)).region;
        if below == 0 {
            return false;
        }
        // SAFETY: a published region is never freed, and these need no lock.
        let below = unsafe { deref(below as *const Self) };
        let (mut granule, mut missing) = (GRANULES - GRANULES / PART, SMALL_BLOCKS as usize / PART);
        while granule < GRANULES && missing != 0 {
            match below.slot(granule << GRANULE_SHIFT) {
                Some(slot) => missing -= !slot.is_empty() as usize,
                None => return false,
            }
            granule += 1;
        }
        missing == 0
    }

    /// Existing blocks stay in their chains. If our memory ran out, a later `insert` tries again.
    ///
    /// # Safety
    /// The lock is held, and the region has no slots.
    #[cold]
    unsafe fn add_slots(&self) {
        let slots = REGIONS.lock().arena.take::<Slot>(GRANULES);
        // SAFETY: the lock guards the counts, and zeroed memory is a valid array of empty slots.
        unsafe {
            *self.small_blocks.get() = 0;
            if let Some(slots) = slots {
                let slots = slots.as_ptr() as usize;
                self.for_each(&mut |address, _| {
                    (*(slot_of(slots, address) as *const Slot)).set_spilled(true);
                });
                store_release(&self.slots, slots);
                if let Some(count) = region_cache::try_insert(self.key, slots, *self.blocks()) {
                    *self.count.get() = count;
                }
            }
        }
    }

    /// Visits its blocks, highest address first.
    ///
    /// # Safety
    /// The lock is held.
    pub unsafe fn for_each(&self, visit: &mut impl FnMut(usize, Record)) {
        let slots = load_acquire(&self.slots);
        let step = if slots == 0 { 1 << LINE_SHIFT } else { GRANULE };
        let mut offset = 1 << REGION_SHIFT;
        // SAFETY: the lock is held, a nonzero link is an entry, and `slot` is read only if there
        // are slots.
        unsafe {
            let mut left = *self.blocks();
            while left != 0 {
                offset -= step;
                let start = self.start() | offset;
                let (mut next, mut in_slot) = (0, None);
                let slot = slot_of(slots, start) as *const Slot;
                if slots == 0 {
                    next = load_acquire(self.chain(start));
                } else if !(*slot).is_empty() {
                    in_slot = (*slot).address(start);
                    if (*slot).has_spilled() {
                        next = self.first_spilled(start);
                    }
                }
                while next != 0 {
                    let entry = &*(next as *const Entry);
                    let address = entry.address(start);
                    if address < start {
                        break;
                    }
                    if let Some(higher) = in_slot
                        && higher > address
                    {
                        visit(higher, (*slot).record());
                        (in_slot, left) = (None, left - 1);
                    }
                    visit(address, entry.record());
                    (next, left) = (load_acquire(&entry.next), left - 1);
                }
                if let Some(address) = in_slot {
                    visit(address, (*slot).record());
                    left -= 1;
                }
            }
        }
    }
}
