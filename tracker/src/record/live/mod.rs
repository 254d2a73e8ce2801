//! The table of live blocks, indexed by address so that neighbours in the heap stay neighbours
//! in the cache, and so that it never rehashes.
//!
//! - A **line** is 128 bytes of address space. The blocks that start in it form a chain, highest
//!   address first, since allocators mostly count upwards.
//! - A **region** is 64 KiB of address space, and holds its lines' chains. Regions are found
//!   through `DIRECTORY` without a lock, and are never freed.
//! - A **shard** is the lock of some regions, and their spare entries.
//!
//! A block costs one 32-byte entry, and the heap's extent 1/16 of its size.

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicUsize;

use super::lock::{Lock, RawLock};
use super::memory::{Arena, PageVec};
use super::owners::{INDEX, SAMPLED, SCOPED, count_death};
use super::sampling::{estimate, sample_interval};
use super::word::{load_acquire, prefetch, store_release};

const LINE_SHIFT: usize = 7;
const REGION_SHIFT: usize = 16;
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
pub(crate) struct Record {
    pub size: u64,
    pub stack: u32,
    /// Stands for the thread, and whatever else blocks are grouped by: see `owners`.
    pub owner: u32,
    pub epoch: u32,
    pub tick: u32,
}

impl Record {
    #[inline(always)]
    pub fn owner_index(&self) -> usize {
        (self.owner & INDEX) as usize
    }

    #[inline(always)]
    pub fn is_sample(&self) -> bool {
        self.owner >= SCOPED | SAMPLED
    }

    /// The bytes and the blocks that the block at `address` stands for.
    #[inline(always)]
    pub fn estimate(&self, address: usize) -> (u64, u64) {
        match self.is_sample() {
            true => estimate(self.size, sample_interval(), address as u64),
            false => (self.size, 1),
        }
    }

    #[inline(always)]
    pub fn is_listed(&self) -> bool {
        self.stack < OWN
    }

    pub fn is_own(&self) -> bool {
        self.stack == OWN
    }
}

#[repr(C)]
pub(super) struct Entry {
    /// Address of the next entry of the chain, or 0.
    next: AtomicUsize,
    /// The size, above eight bits of offset in the line.
    size_and_offset: u64,
    stack: u32,
    owner: u32,
    epoch: u32,
    tick: u32,
}

impl Entry {
    /// Takes its block out of its scope's figures, if it has one.
    #[inline(always)]
    pub fn count_death(&self) {
        if self.owner >= SCOPED {
            count_death(self.owner, self.size_and_offset >> 8);
        }
    }

    /// Takes its block out of the process's level, and returns what is left for the thread's batch.
    #[inline(always)]
    pub fn leave_level(&self) -> isize {
        if self.stack < OWN {
            return (self.size_and_offset >> 8) as isize;
        }
        super::level::count(&self.record(), -1);
        0
    }

    #[inline(always)]
    pub fn record(&self) -> Record {
        let Self {
            stack,
            owner,
            epoch,
            tick,
            ..
        } = *self;
        Record {
            size: self.size_and_offset >> 8,
            stack,
            owner,
            epoch,
            tick,
        }
    }
}

#[repr(C)]
struct Region {
    /// Its addresses, shifted right by `REGION_SHIFT`, below its layer.
    key: usize,
    /// Address of the next region of the bucket, or 0.
    next: usize,
    blocks: UnsafeCell<usize>,
    chains: [AtomicUsize; LINES],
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
        record: Record {
            size: 0,
            stack: 0,
            owner: 0,
            epoch: 0,
            tick: 0,
        },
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
}

struct ShardState {
    /// Address of the first unused entry, or 0.
    spare: usize,
    moves: *const Move,
    /// The number of snapshots so far; the same in every shard.
    epoch: u32,
}

// SAFETY: `state` is touched only with `lock` held.
unsafe impl Sync for Shard {}

struct Regions {
    arena: Arena,
    addresses: PageVec<usize>,
    /// Those of the other layers.
    of_marks: PageVec<usize>,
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
    }
}; SHARDS];
/// Taken only by the holder of a shard's lock.
static REGIONS: Lock<Regions> = Lock::new(Regions {
    arena: Arena::new(),
    addresses: PageVec::new(),
    of_marks: PageVec::new(),
});

/// Threads' arenas differ only in high bits, and must not share shards.
#[inline(always)]
fn bucket_of(region_key: usize) -> usize {
    (region_key ^ region_key >> 10 ^ region_key >> 20) & const { BUCKETS - 1 }
}

/// Where the record of one address belongs.
pub(super) struct Place {
    address: usize,
    /// Address of the region, or 0 if there was none yet.
    region: usize,
    pub shard: &'static Shard,
}

impl Place {
    #[inline(always)]
    pub fn of(address: usize) -> Self {
        let key = address >> REGION_SHIFT;
        let bucket = bucket_of(key);
        let mut region = load_acquire(&DIRECTORY[bucket]);
        while region != 0 {
            // SAFETY: a published region is never freed, and these two fields never change.
            let found = unsafe { &*(region as *const Region) };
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

    /// False if the address is certainly not recorded. Needs no lock: a block's record was
    /// written before whoever frees it learnt its address.
    #[inline(always)]
    pub fn may_be_recorded(&self) -> bool {
        self.region != 0 && {
            // SAFETY: a published region is never freed.
            let region = unsafe { &*(self.region as *const Region) };
            load_acquire(&region.chains[self.address >> LINE_SHIFT & LINE_MASK]) != 0
        }
    }

    /// The link at which the address is or belongs, and its entry if it has one (else 0).
    ///
    /// # Safety
    /// The caller holds the shard's lock, and `region` is this place's.
    #[inline(always)]
    unsafe fn find<'a>(&self, region: &'a Region) -> (&'a AtomicUsize, usize) {
        let offset = (self.address & OFFSET_MASK) as u8;
        let mut link = &region.chains[self.address >> LINE_SHIFT & LINE_MASK];
        loop {
            let next = load_acquire(link);
            if next == 0 {
                return (link, 0);
            }
            // SAFETY: chains hold entries, which the lock guards.
            let entry = unsafe { &*(next as *const Entry) };
            if entry.size_and_offset as u8 <= offset {
                return (
                    link,
                    if entry.size_and_offset as u8 == offset {
                        next
                    } else {
                        0
                    },
                );
            }
            link = &entry.next;
        }
    }

    /// # Safety
    /// The caller holds the shard's lock.
    #[inline(always)]
    pub unsafe fn epoch(&self) -> u32 {
        // SAFETY: the caller's promise.
        unsafe { (*self.shard.state.get()).epoch }
    }

    /// Replaces any record of the address, such as one whose block C code freed. False if our
    /// memory ran out.
    ///
    /// # Safety
    /// The caller holds the shard's lock.
    #[inline(always)]
    pub unsafe fn insert(&self, record: &Record) -> bool {
        // SAFETY: the lock guards the shard's state, its regions' counts and their entries.
        unsafe {
            let mut region = self.region;
            if region == 0 {
                let Some(added) = Self::add_region(self.address, 0) else {
                    return false;
                };
                region = added;
            }
            let region = &*(region as *const Region);
            let (link, mut address) = self.find(region);
            let is_new = address == 0;
            let shard = &mut *self.shard.state.get();
            if is_new {
                if shard.spare == 0 && shard.refill().is_none() {
                    return false;
                }
                address = shard.spare;
            }
            let entry = &mut *(address as *mut Entry);
            if !is_new {
                entry.count_death();
                super::level::count(&entry.record(), -1);
            }
            entry.size_and_offset = record.size << 8 | (self.address & OFFSET_MASK) as u64;
            entry.stack = record.stack;
            entry.owner = record.owner;
            entry.epoch = record.epoch;
            entry.tick = record.tick;
            if is_new {
                shard.spare = load_acquire(&entry.next);
                prefetch(shard.spare);
                store_release(&entry.next, load_acquire(link));
                store_release(link, address);
                *region.blocks.get() += 1;
            }
            true
        }
    }

    /// # Safety
    /// The caller holds the shard's lock.
    #[cold]
    unsafe fn add_region(address: usize, layer: usize) -> Option<usize> {
        // Another thread may have added it before we had the lock.
        let existing = Self::in_layer(address, layer).region;
        if existing != 0 {
            return Some(existing);
        }
        let key = address >> REGION_SHIFT;
        let mut regions = REGIONS.lock();
        let region = regions.arena.take::<Region>(1)?.as_ptr();
        match layer {
            0 => regions.addresses.push(region as usize)?,
            _ => regions.of_marks.push(region as usize)?,
        }
        // SAFETY: zeroed memory is an empty region, and no one else has it yet.
        unsafe {
            (*region).key = key | layer << layers::LAYER_SHIFT;
            (*region).next = load_acquire(&DIRECTORY[bucket_of(key)]);
        }
        store_release(&DIRECTORY[bucket_of(key)], region as usize);
        Some(region as usize)
    }

    /// # Safety
    /// The caller holds the shard's lock.
    pub unsafe fn get(&self) -> Option<Record> {
        // SAFETY: the caller's promise; `region` and the entry are each valid or null.
        unsafe {
            let (_, entry) = self.find((self.region as *const Region).as_ref()?);
            (entry as *const Entry).as_ref().map(Entry::record)
        }
    }

    /// Returns the entry that it removed, if any.
    ///
    /// # Safety
    /// The caller holds the shard's lock while it uses that, and `may_be_recorded` was true.
    #[inline(always)]
    pub unsafe fn remove(&self) -> Option<&Entry> {
        // SAFETY: the region exists; the lock guards its count, its entries and the shard's state.
        unsafe {
            let region = &*(self.region as *const Region);
            let (link, address) = self.find(region);
            if address == 0 {
                return None;
            }
            let entry = &*(address as *const Entry);
            let shard = &mut *self.shard.state.get();
            store_release(link, load_acquire(&entry.next));
            store_release(&entry.next, shard.spare);
            shard.spare = address;
            *region.blocks.get() -= 1;
            Some(entry)
        }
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

impl ShardState {
    #[cold]
    fn refill(&mut self) -> Option<()> {
        let first = REGIONS
            .lock()
            .arena
            .take::<Entry>(ENTRIES_PER_REFILL)?
            .as_ptr() as usize;
        let last = first + (ENTRIES_PER_REFILL - 1) * size_of::<Entry>();
        let mut entry = first;
        while entry < last {
            // SAFETY: an entry of the new, zeroed array.
            store_release(
                unsafe { &(*(entry as *const Entry)).next },
                entry + size_of::<Entry>(),
            );
            entry += size_of::<Entry>();
        }
        self.spare = first;
        Some(())
    }
}

mod rolling;
mod whole;
pub(crate) use rolling::for_each_block_rolling;
mod layers;
pub(super) use layers::{Layers, RETURNED, may_be_marked, retain_marks, with_backing};
pub(super) use whole::WholeTable;

#[cfg(test)]
mod tests;
