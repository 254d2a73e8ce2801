//! What happens when a custom allocator hands a block out or takes one back.
//!
//! Reusing a returned block takes one stack walk and one shard's lock. Returning one takes the
//! lock.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::backing;
use super::registry::{FreeMethod, HeapSource, MisuseKind, Tag};
use super::stack::{Job, Request};
use crate::os;
use crate::record::flags::{FLAGS, HAS_MULTIPLE_HEAPS, IS_PAUSED, IS_SAMPLING, has_flag};
use crate::record::hook::count_at;
use crate::record::intrinsics::{compiler_barrier, deref, deref_mut, load_acquire};
use crate::record::live::{
    Entry, Layers, Place, RETURNED, Record, UNLISTED, may_be_marked, retain_marks,
};
use crate::record::local::{Local, Mode, ModeGuard, local, local_now};
use crate::record::owners::{SCOPED, count_allocation};
use crate::record::sites::Site;
use crate::record::stacks::STACKS;
use crate::record::status::STATUS;
use crate::record::unwind::with_stack;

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
        // SAFETY: `local` is this thread's.
        let (mode, is_in_allocator) = unsafe { (deref(local).mode, deref(local).is_in_allocator) };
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
        if has_flag(IS_SAMPLING) {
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
    // SAFETY: only this thread uses its `Local`.
    unsafe { deref(local_now()).hand_outs }
}

/// How the program identifies a block that it returns to its heap.
#[derive(Clone, Copy)]
pub enum Returned {
    /// An address, which may have been worked out from an index.
    Address,
    /// The pointer that its holder had to keep.
    Pointer,
    /// A value that owns memory, and may give the heap a block that it never handed out.
    OwningValue,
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
    // SAFETY: only this thread uses its `Local`. `id` is 0 unless its mode is below `Busy`, and
    // then it holds no lock.
    unsafe {
        let (heap, flags) = (key.id(local), load_acquire(&FLAGS));
        if heap == 0 || size == 0 || address < MIN_ADDRESS || flags & IS_SAMPLING != 0 {
            return;
        }
        let tag = Tag { heap, type_name };
        let may_repeat = matches!(since, Some(since) if since != deref(local).hand_outs);
        deref_mut(local).hand_outs = (deref(local).hand_outs & const { usize::MAX >> 2 }) + 1;
        if size as u64 > MAX_BYTES || address > usize::MAX - size {
            let job = Job::Misuse(MisuseKind::Overlap);
            with_stack(address, size, &Request { local, tag, job });
        } else if matches!(deref(local).mode, Mode::Recording) && flags & IS_PAUSED == 0 {
            if may_repeat {
                undo_inner_mark(local, heap, address);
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
    let record = Record::ownerless(size, UNLISTED, os::coarse_tick());
    // SAFETY: `local` is this thread's, which is now `Busy`. It was not, so it holds no lock.
    unsafe { put(local, heap, address, record, std::ptr::null_mut()) };
}

/// Undoes an inner allocator's mark, which the outer one is about to make again.
///
/// # Safety
/// `local` is the calling thread's, whose mode is below `Busy`.
#[cold]
unsafe fn undo_inner_mark(local: *mut Local, heap: u16, address: usize) {
    let _busy = ModeGuard::enter(Mode::Busy);
    let place = Place::in_layer(address, heap.into());
    place.shard.lock.acquire();
    // SAFETY: only this thread uses its `Local`, and the table is used under the shard's lock.
    unsafe {
        if let Some(entry) = place.entry().as_mut() {
            backing::leave_scope(entry, Some((*local).identity.owner));
            entry.set_returned();
        }
        place.shard.lock.release();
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
        // A returned mark that is still there overlaps nothing: a newer mark would have removed it.
        let is_reused =
            entry as usize != 0 && deref(entry).is_returned() && deref(entry).size() == size;
        if !is_reused && record.owner >= SCOPED {
            place.shard.lock.release();
            backing::exclude_backing(local, layer, address, size, true);
            place.shard.lock.acquire();
            entry = const { std::ptr::null_mut() };
        }
        record.epoch = place.shard.epoch();
        if has_flag(HAS_MULTIPLE_HEAPS) {
            order_equal_marks(&place, layer, &{ record });
        }
        let overlaps = if is_reused {
            deref_mut(entry).set(&record);
            Some(false)
        } else {
            // A copy, so that the fast path keeps the record in registers.
            place.add_mark(layer, &{ record })
        };
        if site as usize != 0 && !count_at(local, site, address, record.size) && overlaps.is_some()
        {
            STATUS.miss_allocation();
        }
        match overlaps {
            None => STATUS.miss_allocation(),
            Some(_) if record.owner >= SCOPED => {
                count_allocation(record.owner, record.stack, record.size)
            }
            Some(_) => {}
        }
        place.shard.lock.release();
        matches!(overlaps, Some(true))
    }
}

/// Of two marks for the same bytes, the younger lies in the older, so their ticks must differ. A
/// returned one is removed, since the block has left that heap.
///
/// # Safety
/// The caller holds the shard's lock.
#[inline(never)]
unsafe fn order_equal_marks(place: &Place, layer: usize, record: &Record) {
    // SAFETY: the lock of the place's shard is held.
    unsafe {
        place.retain_in_other_layers(layer, &mut |_, other| {
            let is_equal = other.size() as u64 == record.size;
            if is_equal {
                other.predate(record.tick);
            }
            !(is_equal && other.is_returned())
        });
    }
}

#[inline(never)]
pub fn take_back(key: &HeapKey, address: usize, returned: Returned) {
    let local = local();
    // SAFETY: only this thread uses its `Local`, and the table is used under the shard's lock. `id`
    // is 0 unless the thread's mode is below `Busy`, and then it holds no lock.
    unsafe {
        let heap = key.id(local);
        if heap == 0 || address < MIN_ADDRESS {
            return;
        }
        if let Returned::Pointer = returned {
            FreeMethod::ByPointer.set_used(heap);
        }
        let place = Place::in_layer(address, heap as usize);
        let mode = deref(local).mode;
        deref_mut(local).mode = Mode::Busy;
        compiler_barrier();
        place.shard.lock.acquire();
        let entry = place.entry();
        if entry as usize == 0 || deref(entry).is_returned() {
            let is_known = entry as usize != 0 && deref(entry).size() != 0;
            place.shard.lock.release();
            compiler_barrier();
            deref_mut(local).mode = mode;
            return take_back_unmarked(local, key, heap, address, returned, is_known);
        }
        deref_mut(entry).set_returned();
        if has_flag(HAS_MULTIPLE_HEAPS) {
            let (size, tick) = (deref(entry).size(), deref(entry).tick());
            place.shard.lock.release();
            free_nested(heap as usize, address, size, tick);
        } else {
            place.shard.lock.release();
        }
        deref_mut(local).last_return = [!address, &raw const *key as usize];
        compiler_barrier();
        deref_mut(local).mode = mode;
    }
}

/// Deals with the return of a block that is not handed out.
///
/// # Safety
/// `local` is the calling thread's, whose mode is below `Busy`.
#[cold]
unsafe fn take_back_unmarked(
    local: *mut Local,
    key: &HeapKey,
    heap: u16,
    address: usize,
    returned: Returned,
    is_known: bool,
) {
    let by = &raw const *key as usize;
    // SAFETY: `local` is this thread's, whose mode is below `Busy`, so it holds no lock.
    unsafe {
        let [last_address, last_by] = std::mem::replace(&mut (*local).last_return, [!address, by]);
        // One marked function has called another, or the block was handed out while sampling.
        if (last_address == !address && last_by != by) || has_flag(IS_SAMPLING) {
            return;
        }
        if !is_known && matches!(returned, Returned::OwningValue) {
            let _busy = ModeGuard::enter(Mode::Busy);
            if accept_foreign_block(local, heap, address) {
                return;
            }
        }
        let kind = if is_known {
            MisuseKind::DoubleFree
        } else {
            MisuseKind::UnknownBlock
        };
        let (tag, job) = (Tag::untyped(heap), Job::Misuse(kind));
        with_stack(address, 0, &Request { local, tag, job });
    }
}

/// Adds a block that the heap never handed out, as a returned mark. Returns false if there is
/// certainly no block at `address`.
///
/// # Safety
/// `local` is the calling thread's, which is `Busy` and holds no lock.
#[cold]
unsafe fn accept_foreign_block(local: *mut Local, heap: u16, address: usize) -> bool {
    let Some(block) = Place::of(address).lock_and_get() else {
        return !STATUS.has_seen_every_block();
    };
    let size = block.size as usize;
    // SAFETY: `local` is this thread's, which is `Busy` and holds no lock.
    unsafe {
        backing::exclude_backing(local, heap.into(), address, size, false);
        let record = Record::ownerless(size, RETURNED, os::coarse_tick());
        put(local, heap, address, record, std::ptr::null_mut());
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
    let mut keep = |_, address, other: &mut Entry| {
        let is_younger = other.tick().wrapping_sub(tick) as i32 > 0;
        let is_nested = match other.size().cmp(&(size - (address - start))) {
            std::cmp::Ordering::Equal if address == start => is_younger || other.is_returned(),
            order => order.is_le(),
        };
        if is_nested {
            other.count_free();
            has_freed = true;
        }
        !is_nested
    };
    // SAFETY: the thread is `Busy` and holds no lock.
    unsafe { retain_marks(start, size, Layers::Except(layer), &mut keep) };
    if has_freed {
        backing::invalidate_caches();
    }
}

/// Frees the heap's blocks that start in the `size` bytes at `start`.
#[inline(never)]
pub fn free_within(key: &HeapKey, start: usize, size: usize) {
    let local = local();
    // SAFETY: only this thread uses its `Local`. `id` is 0 unless its mode is below `Busy`, and
    // then it holds no lock.
    unsafe {
        let heap = key.id(local);
        if heap == 0 {
            return;
        }
        if size as u64 > MAX_BYTES {
            let (tag, job) = (Tag::untyped(heap), Job::Misuse(MisuseKind::UnknownBlock));
            return with_stack(start, 0, &Request { local, tag, job });
        }
        FreeMethod::ByRegion.set_used(heap);
        let _busy = ModeGuard::enter(Mode::Busy);
        let layer = usize::from(heap);
        if has_flag(HAS_MULTIPLE_HEAPS) {
            for offset in (0..size).step_by(WINDOW_BYTES) {
                let bytes = WINDOW_BYTES.min(size - offset);
                free_outer_marks(layer, start.wrapping_add(offset), bytes);
            }
        }
        // One entry stays, so that the chunk is still known to be the heap's.
        let (mut kept, only) = (None, Layers::Only(layer));
        retain_marks(start, size, only, &mut |_, address, entry| {
            entry.set_returned();
            entry.set_empty();
            *kept.get_or_insert(address) == address
        });
        // Unless the chunk is in untracked memory: its free is not seen, so the entry would go
        // stale.
        if let Some(address) = kept
            && !backing::is_backed(local, layer, address, start)
        {
            retain_marks(address, 1, only, &mut |_, _, entry| entry.size() != 0);
        }
    }
}

/// `free_outer_marks` rescans its range after each 32 marks, so the range is kept short.
const WINDOW_BYTES: usize = 16 << 10;

/// Takes back the marks that may hold other heaps' marks, and frees those.
///
/// # Safety
/// The thread is `Busy` and holds no lock.
unsafe fn free_outer_marks(layer: usize, start: usize, size: usize) {
    let mut outer = [(0, 0, 0); 32];
    let (mut count, only) = (outer.len(), Layers::Only(layer));
    while count == outer.len() && may_be_marked(start, size, only) {
        count = 0;
        // SAFETY: the thread is `Busy`, and holds no lock at either call: `retain_marks` releases
        // its own.
        unsafe {
            retain_marks(start, size, only, &mut |_, address, entry| {
                if count < outer.len()
                    && !entry.is_returned()
                    && may_be_marked(address, entry.size(), Layers::Except(layer))
                {
                    (outer[count], count) = ((address, entry.size(), entry.tick()), count + 1);
                    entry.set_returned();
                }
                true
            });
            for &(address, size, tick) in &outer[..count] {
                free_nested(layer, address, size, tick);
            }
        }
    }
}
