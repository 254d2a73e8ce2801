//! The blocks that marks lie in. Their marks end with them and move with them, and they leave
//! their scope's figures, where the marks count in their place.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::os;
use crate::record::live::{
    Entry, Layers, Place, Record, may_be_marked, retain_marks, with_backing,
};
use crate::record::local::{Local, ModeGuard};
use crate::record::memory::PageVec;
use crate::record::owners::{SCOPED, count_death, count_revival, take_back_birth};
use crate::record::status::STATUS;

/// Counts the times that memory stopped backing a heap, after which its address may mean another
/// block.
static GENERATION: AtomicUsize = AtomicUsize::new(0);

pub(super) fn forget_backings() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
}

/// What one thread knows of backing blocks.
pub(in crate::record) struct Backings {
    /// Layers, and addresses in which the block around a mark has been dealt with.
    adopted: [(usize, Range<usize>); 4],
    generation: usize,
    /// The last chunk that was found to lie in no block, which takes long to find.
    unbacked: usize,
    /// The marks of the block that the thread is reallocating. Changed only under a shard's lock.
    pub lifted: PageVec<Lifted>,
}

#[derive(Clone, Copy)]
pub(in crate::record) struct Lifted {
    layer: usize,
    offset: usize,
    pub record: Record,
    /// It is the thread's `last_return`.
    is_last: bool,
}

impl Backings {
    pub const fn new() -> Self {
        Self {
            adopted: [const { (0, 0..0) }; 4],
            generation: 0,
            unbacked: 0,
            lifted: PageVec::new(),
        }
    }
}

/// What becomes of the backing block's place among its scope's allocations.
#[derive(PartialEq)]
pub(super) enum Birthright {
    /// To the mark, if both have one owner.
    Passes,
    Stays,
}

/// Takes the block that a new mark lies in out of its scope's figures.
///
/// # Safety
/// `local` is the calling thread's, which is `Busy` and holds no lock.
#[inline(never)]
pub(super) unsafe fn adopt(
    local: *mut Local,
    layer: usize,
    address: usize,
    size: usize,
    birthright: Birthright,
) {
    // SAFETY: the workspace is this thread's, and no other reads these fields.
    unsafe {
        let workspace = (*local).workspace;
        if workspace.is_null() {
            return;
        }
        let adopted = &mut (*workspace).backings.adopted;
        let generation = GENERATION.load(Ordering::Relaxed);
        if std::mem::replace(&mut (*workspace).backings.generation, generation) != generation {
            adopted.fill((0, 0..0));
        }
        let mut at = 0;
        while at < adopted.len() {
            let (known_layer, known) = &adopted[at];
            if *known_layer == layer && known.start <= address && address < known.end {
                return;
            }
            at += 1;
        }
        let own = (*local).identity.owner;
        let heir = Some(own).filter(|_| birthright == Birthright::Passes);
        let extent = with_backing(address, size, layer, |backing| leave_scope(backing, heir));
        adopted.rotate_right(1);
        adopted[0] = (layer, extent);
    }
}

/// Takes a block out of its scope's figures, as if it had never been if `heir` is its owner and the
/// calling thread's.
pub(super) fn leave_scope(block: &mut Entry, heir: Option<u32>) {
    match block.leave_scope() {
        Some(owner) if Some(owner) == heir => take_back_birth(owner, block.size() as u64),
        Some(owner) => count_death(owner, block.size() as u64),
        None => {}
    }
}

/// Whether `address`, in the chunk that starts at `chunk`, lies in a block that heaplens will see go.
///
/// # Safety
/// `local` is the calling thread's, which is `Busy` and holds no lock.
pub(super) unsafe fn is_backed(
    local: *mut Local,
    layer: usize,
    address: usize,
    chunk: usize,
) -> bool {
    // SAFETY: the caller's promise; no other thread reads this field.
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
            entry.count_death();
            has_released = true;
            false
        });
    }
    if has_released {
        forget_backings();
    }
}

/// Takes the marks out of a block that is about to be reallocated, since another thread may get
/// its address. If it returns true, call [`lower_marks`] next.
#[inline(never)]
pub(in crate::record) fn lift_marks(address: usize, size: usize) -> bool {
    if !may_be_marked(address, size, Layers::ALL) {
        return false;
    }
    let Some(busy) = ModeGuard::enter_busy() else {
        STATUS.missed_frees.fetch_add(1, Ordering::Relaxed);
        return false;
    };
    let mut has_lifted = false;
    // SAFETY: the thread was not `Busy`, so it holds no lock. Its list changes under a shard's.
    unsafe {
        let workspace = (*busy.local).workspace;
        retain_marks(address, size, Layers::ALL, &mut |layer, at, entry| {
            entry.count_death();
            let (offset, record) = (at - address, entry.record());
            let lifted = Lifted {
                layer,
                offset,
                record,
                is_last: (*busy.local).last_return[0] == !at,
            };
            if !workspace.is_null() && (*workspace).backings.lifted.push(lifted).is_some() {
                has_lifted = true;
            } else {
                STATUS.miss_allocation();
            }
            false
        });
    }
    if has_lifted {
        forget_backings();
    }
    has_lifted
}

/// Puts the lifted marks into the block that now has `size` bytes at `address`. One that filled
/// the old block fills the new one.
#[inline(never)]
pub(in crate::record) fn lower_marks(address: usize, old_size: usize, size: usize) {
    let Some(busy) = ModeGuard::enter_busy() else {
        return;
    };
    // SAFETY: the thread was not `Busy`, so it holds no lock. It has lifted marks, so it has a
    // workspace, whose list changes only under a shard's lock.
    unsafe {
        let lifted = &raw mut (*(*busy.local).workspace).backings.lifted;
        let now = os::coarse_tick();
        let mut previous = None::<(usize, u64, u32)>;
        let shard = Place::of(address).shard;
        shard.lock.acquire();
        (&mut *lifted).sort_unstable_by_key(|it| {
            (
                it.offset,
                it.record.size,
                Reverse(now.wrapping_sub(it.record.tick)),
            )
        });
        shard.lock.release();
        while let Some(&mark) = (&*lifted).last() {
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
                adopt(
                    busy.local,
                    mark.layer,
                    at,
                    record.size as usize,
                    Birthright::Stays,
                );
            }
            if mark.is_last {
                (*busy.local).last_return[0] = !at;
            }
            let mut place = Place::in_layer(at, mark.layer);
            place.shard.lock.acquire();
            (*lifted).pop();
            if fits && place.add_mark(mark.layer, &record).is_none() {
                STATUS.miss_allocation();
            } else if fits && record.owner >= SCOPED {
                count_revival(record.owner, record.size);
            }
            place.shard.lock.release();
        }
    }
}
