//! The blocks that marks lie in. Freeing or moving one frees or moves its marks. In a scope's
//! figures, the marks count instead of it.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::os;
use crate::record::live::{
    Entry, Layers, Place, Record, may_be_marked, retain_marks, with_backing,
};
use crate::record::local::{Local, ModeGuard};
use crate::record::memory::PageVec;
use crate::record::owners::{SCOPED, count_free, undo_allocation, undo_free};
use crate::record::status::STATUS;

/// Incremented when memory stops backing a heap. That invalidates every thread's `Backings`.
static GENERATION: AtomicUsize = AtomicUsize::new(0);

pub(super) fn invalidate_caches() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
}

/// One thread's cache of backing lookups.
pub(in crate::record) struct Backings {
    /// Layers and address ranges whose backing block is already out of its scope's figures.
    excluded: [(usize, Range<usize>); 4],
    generation: usize,
    /// The last chunk that was found to lie in no block, which takes long to find.
    unbacked: usize,
    /// The marks of the block that the thread is reallocating. Changed only under a shard's lock.
    pub moving_marks: PageVec<MovingMark>,
}

#[derive(Clone, Copy)]
pub(in crate::record) struct MovingMark {
    layer: usize,
    offset: usize,
    pub record: Record,
    /// Whether it is the thread's `last_return`.
    is_last: bool,
}

impl Backings {
    pub const fn new() -> Self {
        Self {
            excluded: [const { (0, 0..0) }; 4],
            generation: 0,
            unbacked: 0,
            moving_marks: PageVec::new(),
        }
    }
}

/// Takes the block that a new mark lies in out of its scope's figures. If `replaces_allocation` and
/// both have one owner, they count as one allocation.
///
/// # Safety
/// `local` is the calling thread's, which is `Busy` and holds no lock.
#[inline(never)]
pub(super) unsafe fn exclude_backing(
    local: *mut Local,
    layer: usize,
    address: usize,
    size: usize,
    replaces_allocation: bool,
) {
    // SAFETY: the workspace is this thread's, and no other reads these fields.
    unsafe {
        let workspace = (*local).workspace;
        if workspace.is_null() {
            return;
        }
        let excluded = &mut (*workspace).backings.excluded;
        let generation = GENERATION.load(Ordering::Relaxed);
        if std::mem::replace(&mut (*workspace).backings.generation, generation) != generation {
            excluded.fill((0, 0..0));
        }
        let mut at = 0;
        while at < excluded.len() {
            let (known_layer, known) = &excluded[at];
            if *known_layer == layer && known.start <= address && address < known.end {
                return;
            }
            at += 1;
        }
        let own = (*local).identity.owner;
        let undo_for = replaces_allocation.then_some(own);
        let extent = with_backing(address, size, layer, |backing| {
            leave_scope(backing, undo_for)
        });
        excluded.rotate_right(1);
        excluded[0] = (layer, extent);
    }
}

/// Takes a block out of its scope's figures by counting a free. If its owner is `undo_for`, which
/// must be the calling thread's, its allocation is undone instead.
pub(super) fn leave_scope(block: &mut Entry, undo_for: Option<u32>) {
    let Record { stack, size, .. } = block.record();
    match block.leave_scope() {
        Some(owner) if Some(owner) == undo_for => undo_allocation(owner, stack, size),
        Some(owner) => count_free(owner, stack, size),
        None => {}
    }
}

/// Whether `address`, in the chunk that starts at `chunk`, lies in a block whose free heaplens will
/// see.
///
/// # Safety
/// `local` is the calling thread's, which is `Busy` and holds no lock.
pub(super) unsafe fn is_backed(
    local: *mut Local,
    layer: usize,
    address: usize,
    chunk: usize,
) -> bool {
    // SAFETY: the workspace is this thread's, no other thread reads `unbacked`, and the thread is
    // `Busy` with no lock held.
    unsafe {
        let workspace = (*local).workspace;
        if workspace.is_null() || (*workspace).backings.unbacked == chunk {
            return false;
        }
        let mut is_backed = false;
        with_backing(address, 1, layer, |_| is_backed = true);
        if !is_backed {
            (*workspace).backings.unbacked = chunk;
        }
        is_backed
    }
}

/// Ends the marks in a block that is about to be freed.
#[inline(never)]
pub(in crate::record) fn release_marks(address: usize, size: usize) {
    if !may_be_marked(address, size, Layers::ALL) {
        return;
    }
    let Some(_busy) = ModeGuard::enter_busy() else {
        STATUS.missed_frees.fetch_add(1, Ordering::Relaxed);
        return;
    };
    let mut has_released = false;
    // SAFETY: the thread was not `Busy`, so it holds no lock.
    unsafe {
        retain_marks(address, size, Layers::ALL, &mut |_, _, entry| {
            entry.count_free();
            has_released = true;
            false
        });
    }
    if has_released {
        invalidate_caches();
    }
}

/// Takes the marks out of a block that is about to be reallocated, since another thread may get
/// its address. If it returns true, call [`restore_marks`] next.
#[inline(never)]
pub(in crate::record) fn take_marks(address: usize, size: usize) -> bool {
    if !may_be_marked(address, size, Layers::ALL) {
        return false;
    }
    let Some(busy) = ModeGuard::enter_busy() else {
        STATUS.missed_frees.fetch_add(1, Ordering::Relaxed);
        return false;
    };
    let mut has_taken = false;
    // SAFETY: the thread was not `Busy`, so it holds no lock. Its list changes under a shard's.
    unsafe {
        let workspace = (*busy.local).workspace;
        retain_marks(address, size, Layers::ALL, &mut |layer, at, entry| {
            entry.count_free();
            let (offset, record) = (at - address, entry.record());
            let mark = MovingMark {
                layer,
                offset,
                record,
                is_last: (*busy.local).last_return[0] == !at,
            };
            if !workspace.is_null() && (*workspace).backings.moving_marks.push(mark).is_some() {
                has_taken = true;
            } else {
                STATUS.miss_allocation();
            }
            false
        });
    }
    if has_taken {
        invalidate_caches();
    }
    has_taken
}

/// Puts the marks that `take_marks` took into the block that now has `size` bytes at `address`. One
/// that filled the old block fills the new one.
#[inline(never)]
pub(in crate::record) fn restore_marks(address: usize, old_size: usize, size: usize) {
    let Some(busy) = ModeGuard::enter_busy() else {
        return;
    };
    // SAFETY: the thread was not `Busy`, so it holds no lock. It has taken marks, so it has a
    // workspace, whose list changes only under a shard's lock.
    unsafe {
        let moving_marks = &raw mut (*(*busy.local).workspace).backings.moving_marks;
        let now = os::coarse_tick();
        let mut previous = None::<(usize, u64, u32)>;
        let shard = Place::of(address).shard;
        shard.lock.acquire();
        (&mut *moving_marks).sort_unstable_by_key(|mark| {
            let age = now.wrapping_sub(mark.record.tick);
            (mark.offset, mark.record.size, Reverse(age))
        });
        shard.lock.release();
        while let Some(&mark) = (&*moving_marks).last() {
            let mut record = mark.record;
            // A `realloc` starts a new block. Marks for the same bytes keep their order.
            record.tick = match previous {
                Some((offset, size, tick)) if (offset, size) == (mark.offset, record.size) => {
                    tick.wrapping_sub(1)
                }
                _ => now,
            };
            previous = Some((mark.offset, record.size, record.tick));
            if record.size == old_size as u64 {
                record.size = size as u64;
            }
            let fits = record.size <= size.saturating_sub(mark.offset) as u64 && mark.offset < size;
            let at = address + if fits { mark.offset } else { 0 };
            if fits {
                exclude_backing(busy.local, mark.layer, at, record.size as usize, false);
            }
            if mark.is_last {
                (*busy.local).last_return[0] = !at;
            }
            let mut place = Place::in_layer(at, mark.layer);
            place.shard.lock.acquire();
            (*moving_marks).pop();
            if fits && place.add_mark(mark.layer, &record).is_none() {
                STATUS.miss_allocation();
            } else if fits && record.owner >= SCOPED {
                undo_free(record.owner, record.stack, record.size);
            }
            place.shard.lock.release();
        }
    }
}
