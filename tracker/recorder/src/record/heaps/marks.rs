//! What happens when a custom allocator hands a block out or takes one back.
//!
//! Handing out again what came back takes one walk of the stack and one shard's lock, and taking
//! back takes one lock.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::backing::{self, Birthright};
use super::registry::{Habit, HeapSource, MisuseKind, Tag};
use super::stack::{Job, Request};
use crate::os;
use crate::record::extras::{EXTRAS, HAS_RIVALS, IS_PAUSED, IS_SAMPLING, has_extra};
use crate::record::live::{Layers, Place, RETURNED, Record, UNLISTED, may_be_marked, retain_marks};
use crate::record::local::{Local, Mode, ModeGuard, local, local_now};
use crate::record::owners::{NO_OWNER, SCOPED, count_birth};
use crate::record::sites::Site;
use crate::record::stacks::STACKS;
use crate::record::status::STATUS;
use crate::record::unwind::with_stack;
use crate::record::word::{compiler_barrier, load_acquire, peek, poke};

/// One mention of a heap in the program. Several can stand for one heap.
#[derive(Debug)]
pub struct HeapKey {
    pub source: HeapSource,
    /// 0 until it is first used.
    id: AtomicUsize,
}

impl HeapKey {
    pub const fn new(source: HeapSource) -> Self {
        let id = AtomicUsize::new(0);
        Self { source, id }
    }

    /// 0 if nothing can be recorded now.
    ///
    /// # Safety
    /// `local` is the calling thread's.
    #[inline(always)]
    unsafe fn id(&self, local: *mut Local) -> u16 {
        // SAFETY: the caller's promise.
        let (mode, is_in_allocator) = unsafe { (peek(local).mode, peek(local).is_in_allocator) };
        match mode {
            // The tracker records the blocks of the allocator that it wraps.
            Mode::Recording | Mode::Unlisted if is_in_allocator => 0,
            Mode::Recording | Mode::Unlisted => match load_acquire(&self.id) {
                0 => self.register(),
                id => id as u16,
            },
            // A signal handler has interrupted the recorder.
            Mode::Busy | Mode::Forking => {
                STATUS.miss_allocation();
                0
            }
            _ => 0,
        }
    }

    #[cold]
    fn register(&self) -> u16 {
        // A sample lacks the blocks that marks lie in.
        if has_extra(IS_SAMPLING) {
            return 0;
        }
        let _busy = ModeGuard::enter(Mode::Busy);
        let id = STACKS.lock().heap_id(&self.source).unwrap_or(0);
        if id == 0 {
            STATUS.miss_allocation();
        }
        self.id.store(id.into(), Ordering::Release);
        id
    }
}

/// How many blocks the calling thread has marked as handed out.
#[inline(always)]
pub fn hand_outs() -> usize {
    // SAFETY: the calling thread's own state.
    unsafe { peek(local_now()).hand_outs }
}

/// What stands for a block that comes back.
#[derive(Clone, Copy)]
pub enum Returned {
    /// An address, which may have been worked out from an index.
    Address,
    /// The pointer that its holder had to keep.
    Pointer,
    /// A value that owns memory, and may give the heap a block that it never handed out.
    Owner,
}

/// No allocator has blocks below this, but empty collections point there.
const MIN_ADDRESS: usize = 4096;
/// A larger block or chunk is misuse, and would take long to search.
const MAX_BYTES: u64 = 1 << 40;

/// `since` is what [`hand_outs`] gave when the allocator began, if it may have called another.
#[inline(always)]
pub fn hand_out(
    key: &HeapKey,
    address: usize,
    size: usize,
    type_name: &'static str,
    since: Option<usize>,
) {
    let local = local_now();
    // SAFETY: the thread's own state. `id` is 0 unless its mode is below `Busy`, and then it holds
    // no lock.
    unsafe {
        let (heap, extras) = (key.id(local), load_acquire(&EXTRAS));
        if heap == 0 || size == 0 || address < MIN_ADDRESS || extras & IS_SAMPLING != 0 {
            return;
        }
        let tag = Tag { heap, type_name };
        let may_repeat = matches!(since, Some(since) if since != peek(local).hand_outs);
        poke(local).hand_outs = (peek(local).hand_outs & const { usize::MAX >> 2 }) + 1;
        if size as u64 > MAX_BYTES || address > usize::MAX - size {
            let job = Job::Misuse(MisuseKind::Overlap);
            with_stack(address, size, &Request { local, tag, job });
        } else if matches!(peek(local).mode, Mode::Recording) && extras & IS_PAUSED == 0 {
            if may_repeat {
                withdraw(local, heap, address);
            }
            let job = Job::HandOut(may_repeat);
            with_stack(address, size, &Request { local, tag, job });
        } else {
            put_unlisted(local, heap, address, size);
        }
    }
}

/// # Safety
/// `local` is the calling thread's, whose mode is below `Busy`.
#[inline(never)]
unsafe fn put_unlisted(local: *mut Local, heap: u16, address: usize, size: usize) {
    let _busy = ModeGuard::enter(Mode::Busy);
    // SAFETY: the caller's promise.
    unsafe {
        put(
            local,
            heap,
            address,
            ownerless(size, UNLISTED),
            std::ptr::null_mut(),
        )
    };
}

/// Undoes an inner allocator's mark, which the outer one is about to make again.
///
/// # Safety
/// `local` is the calling thread's, whose mode is below `Busy`.
#[cold]
unsafe fn withdraw(local: *mut Local, heap: u16, address: usize) {
    let _busy = ModeGuard::enter(Mode::Busy);
    let place = Place::in_layer(address, heap.into());
    place.shard.lock.acquire();
    // SAFETY: the thread's own state, and the table under its shard's lock.
    unsafe {
        if let Some(entry) = place.entry().as_mut() {
            backing::leave_scope(entry, Some((*local).identity.owner));
            entry.set_returned();
        }
        place.shard.lock.release();
    }
}

fn ownerless(size: usize, stack: u32) -> Record {
    Record {
        size: size as u64,
        stack,
        owner: NO_OWNER,
        epoch: 0,
        tick: os::coarse_tick(),
    }
}

/// Adds a mark, which counts towards `site` unless that is null. Returns whether it overlaps one
/// that is handed out.
///
/// # Safety
/// `local` and `site` are the calling thread's, which is `Busy` and holds no lock.
#[inline(always)]
pub(super) unsafe fn put(
    local: *mut Local,
    heap: u16,
    address: usize,
    mut record: Record,
    site: *mut Site,
) -> bool {
    let (layer, size) = (heap as usize, record.size as usize);
    let mut place = Place::in_layer(address, layer);
    // SAFETY: the table is touched under its shard's lock.
    unsafe {
        place.shard.lock.acquire();
        let mut entry = place.entry();
        // What overlapped it since it came back would have removed it.
        let is_reused =
            entry as usize != 0 && peek(entry).is_returned() && peek(entry).size() == size;
        if !is_reused && record.owner >= SCOPED {
            place.shard.lock.release();
            backing::adopt(local, layer, address, size, Birthright::Passes);
            place.shard.lock.acquire();
            entry = const { std::ptr::null_mut() };
        }
        record.epoch = place.shard.epoch();
        if has_extra(HAS_RIVALS) {
            outrank_rivals(&place, layer, &{ record });
        }
        let overlaps = if is_reused {
            poke(entry).set(&record);
            Some(false)
        } else {
            // A copy, so that the usual path keeps the record in registers.
            place.add_mark(layer, &{ record })
        };
        if site as usize != 0 {
            Site::count(site, record.size);
        }
        match overlaps {
            None => STATUS.miss_allocation(),
            Some(_) if record.owner >= SCOPED => count_birth(record.owner, record.size),
            Some(_) => {}
        }
        place.shard.lock.release();
        matches!(overlaps, Some(true))
    }
}

/// Of two marks for the same bytes, the younger lies in the older. One that was returned is of a
/// heap that the block has since left.
///
/// # Safety
/// The caller holds the shard's lock.
#[inline(never)]
unsafe fn outrank_rivals(place: &Place, layer: usize, record: &Record) {
    // SAFETY: the caller's promise.
    unsafe {
        place.retain_rivals(layer, &mut |_, rival| {
            let is_equal = rival.size() as u64 == record.size;
            if is_equal {
                rival.predate(record.tick);
            }
            !(is_equal && rival.is_returned())
        });
    }
}

#[inline(never)]
pub fn take_back(key: &HeapKey, address: usize, returned: Returned) {
    let local = local();
    // SAFETY: the thread's own state, and the table under its shard's lock. `id` is 0 unless the
    // thread's mode is below `Busy`, and then it holds no lock.
    unsafe {
        let heap = key.id(local);
        if heap == 0 || address < MIN_ADDRESS {
            return;
        }
        if let Returned::Pointer = returned {
            Habit::FreesPointers.note(heap);
        }
        let place = Place::in_layer(address, heap as usize);
        let mode = peek(local).mode;
        poke(local).mode = Mode::Busy;
        compiler_barrier();
        place.shard.lock.acquire();
        let entry = place.entry();
        if entry as usize == 0 || peek(entry).is_returned() {
            let is_known = entry as usize != 0 && peek(entry).size() != 0;
            place.shard.lock.release();
            compiler_barrier();
            poke(local).mode = mode;
            return take_back_oddly(local, key, heap, address, returned, is_known);
        }
        poke(entry).set_returned();
        if has_extra(HAS_RIVALS) {
            let (size, tick) = (peek(entry).size(), peek(entry).tick());
            place.shard.lock.release();
            free_nested(heap as usize, address, size, tick);
        } else {
            place.shard.lock.release();
        }
        poke(local).last_return = [!address, &raw const *key as usize];
        compiler_barrier();
        poke(local).mode = mode;
    }
}

/// Deals with the return of a block that is not handed out.
///
/// # Safety
/// `local` is the calling thread's, whose mode is below `Busy`.
#[cold]
unsafe fn take_back_oddly(
    local: *mut Local,
    key: &HeapKey,
    heap: u16,
    address: usize,
    returned: Returned,
    is_known: bool,
) {
    let by = &raw const *key as usize;
    // SAFETY: the caller's promise.
    unsafe {
        let [last_address, last_by] = std::mem::replace(&mut (*local).last_return, [!address, by]);
        // One marked function has called another, or the block was handed out while sampling.
        if (last_address == !address && last_by != by) || has_extra(IS_SAMPLING) {
            return;
        }
        if !is_known && matches!(returned, Returned::Owner) {
            let _busy = ModeGuard::enter(Mode::Busy);
            if accept_gift(local, heap, address) {
                return;
            }
        }
        let kind = if is_known {
            MisuseKind::DoubleFree
        } else {
            MisuseKind::UnknownBlock
        };
        let (tag, job) = (
            Tag {
                heap,
                type_name: "",
            },
            Job::Misuse(kind),
        );
        with_stack(address, 0, &Request { local, tag, job });
    }
}

/// Returns false if there is certainly no block at `address`.
///
/// # Safety
/// `local` is the calling thread's, which is `Busy` and holds no lock.
#[cold]
unsafe fn accept_gift(local: *mut Local, heap: u16, address: usize) -> bool {
    let place = Place::of(address);
    place.shard.lock.acquire();
    // SAFETY: the lock is held for the lookup, and no longer.
    unsafe {
        let block = place.get();
        place.shard.lock.release();
        let Some(size) = block.map(|it| it.size as usize) else {
            return !STATUS.has_seen_every_block();
        };
        backing::adopt(local, heap.into(), address, size, Birthright::Stays);
        put(
            local,
            heap,
            address,
            ownerless(size, RETURNED),
            std::ptr::null_mut(),
        );
    }
    true
}

/// Frees what other heaps have made of a block that is no longer theirs.
///
/// # Safety
/// The thread is `Busy` and holds no lock.
#[inline(never)]
unsafe fn free_nested(layer: usize, start: usize, size: usize, tick: u32) {
    if !may_be_marked(start, size, Layers::Except(layer)) {
        return;
    }
    let mut has_freed = false;
    // SAFETY: the caller's promise.
    unsafe {
        retain_marks(
            start,
            size,
            Layers::Except(layer),
            &mut |_, address, other| {
                let is_younger = other.tick().wrapping_sub(tick) as i32 > 0;
                let is_nested = match other.size().cmp(&(size - (address - start))) {
                    std::cmp::Ordering::Equal if address == start => {
                        is_younger || other.is_returned()
                    }
                    order => order.is_le(),
                };
                if is_nested {
                    other.count_death();
                    has_freed = true;
                }
                !is_nested
            },
        );
    }
    if has_freed {
        backing::forget_backings();
    }
}

/// Frees the heap's blocks that start in the `size` bytes at `start`.
#[inline(never)]
pub fn free_within(key: &HeapKey, start: usize, size: usize) {
    let local = local();
    // SAFETY: the thread's own state. `id` is 0 unless its mode is below `Busy`, and then it holds
    // no lock.
    unsafe {
        let heap = key.id(local);
        if heap == 0 {
            return;
        }
        if size as u64 > MAX_BYTES {
            let (tag, job) = (
                Tag {
                    heap,
                    type_name: "",
                },
                Job::Misuse(MisuseKind::UnknownBlock),
            );
            return with_stack(start, 0, &Request { local, tag, job });
        }
        Habit::FreesRegions.note(heap);
        let _busy = ModeGuard::enter(Mode::Busy);
        let layer = usize::from(heap);
        if has_extra(HAS_RIVALS) {
            for offset in (0..size).step_by(WINDOW) {
                free_nests_within(layer, start.wrapping_add(offset), WINDOW.min(size - offset));
            }
        }
        // One entry stays, so that the chunk is still known to be the heap's.
        let mut kept = None;
        retain_marks(
            start,
            size,
            Layers::Only(layer),
            &mut |_, address, entry| {
                entry.set_returned();
                entry.set_empty();
                *kept.get_or_insert(address) == address
            },
        );
        // But other memory goes away unseen, and the entry would pass to whatever comes next.
        if let Some(address) = kept
            && !backing::is_backed(local, layer, address, start)
        {
            retain_marks(address, 1, Layers::Only(layer), &mut |_, _, entry| {
                entry.size() != 0
            });
        }
    }
}

/// [`free_nests_within`] passes over this much again for every few marks.
const WINDOW: usize = 16 << 10;

/// Takes back the marks that may hold other heaps' marks, and frees those.
///
/// # Safety
/// The thread is `Busy` and holds no lock.
unsafe fn free_nests_within(layer: usize, start: usize, size: usize) {
    let mut nests = [(0, 0, 0); 32];
    let mut count = nests.len();
    while count == nests.len() && may_be_marked(start, size, Layers::Only(layer)) {
        count = 0;
        // SAFETY: the caller's promise. What is nested is freed once the lock is given up.
        unsafe {
            retain_marks(
                start,
                size,
                Layers::Only(layer),
                &mut |_, address, entry| {
                    if count < nests.len()
                        && !entry.is_returned()
                        && may_be_marked(address, entry.size(), Layers::Except(layer))
                    {
                        (nests[count], count) = ((address, entry.size(), entry.tick()), count + 1);
                        entry.set_returned();
                    }
                    true
                },
            );
            for &(address, size, tick) in &nests[..count] {
                free_nested(layer, address, size, tick);
            }
        }
    }
}
