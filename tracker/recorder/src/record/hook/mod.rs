//! What happens on each allocation, free and reallocation.
//!
//! An allocation verifies a predicted stack, or else unwinds, and takes one shard's lock. A free
//! takes one shard's lock. Most calls end in `fast_path`; this file handles every case.

mod counting;
pub(super) mod fast_path;

use std::sync::atomic::Ordering;

use heaplens_common::block_log::MIN_BYTES as MIN_LOGGED_BYTES;

pub(super) use self::counting::count_at;
use crate::record::flags::{FLAGS, IS_PAUSED, IS_SAMPLING, IS_SPARSE, has_flag};
use crate::record::intrinsics::{compiler_barrier, deref, deref_mut, load_acquire};
use crate::record::live::{CachedPlace, Move, OWN, Place, Record, Shard, UNLISTED};
use crate::record::live_bytes;
use crate::record::local::{
    Local, Mode, ModeGuard, Phase, attach, detach, learn_parent, local, start_once,
};
use crate::record::owners::{SCOPED, count_allocation, count_free_reentrantly, undo_free};
use crate::record::sampling::{self, Choice, as_sample};
use crate::record::scopes::scoped_owner;
use crate::record::sites::Site;
use crate::record::status::STATUS;
use crate::record::totals::{self, Totals};
pub(super) use crate::record::unwind::{allocated, allocated_fast};
use crate::record::{alarm, block_log, reallocs};

/// Records `block`, which is null if the allocator failed, and returns it. Reached through
/// [`allocated`], which adds its caller's registers, and from [`fast_path`].
///
/// # Safety
/// The registers are those of a frame on this thread's stack, at a call.
#[inline(never)]
pub(super) unsafe extern "C" fn record(
    block: *mut u8,
    size: usize,
    moving: Option<&Move>,
    return_address: usize,
    stack_pointer: usize,
    frame_pointer: usize,
) -> *mut u8 {
    let local = local();
    // SAFETY: `local` and its workspace are this thread's, and `Busy` keeps a signal handler out
    // of them. No lock is held while unwinding.
    unsafe {
        let mut is_sample = false;
        if !matches!((*local).mode, Mode::Recording) || has_flag(IS_SPARSE) || block as usize == 0 {
            match choose(local, block as usize, size, moving) {
                Choice::Skip => return block,
                Choice::Exact => {}
                Choice::Sample => is_sample = true,
            }
        }
        (*local).mode = Mode::Busy;
        compiler_barrier();
        if (*local).workspace as usize == 0 {
            attach(local, None);
        }
        let workspace = (*local).workspace;
        let mut site = const { std::ptr::null_mut::<Site>() };
        if workspace as usize != 0 {
            let unwinder = &mut (*workspace).unwinder;
            let sites = &raw mut (*workspace).sites;
            site = unwinder.site(sites, return_address, stack_pointer, frame_pointer);
        }
        if site as usize == 0 {
            STATUS.miss_allocation();
            carry_over(block as usize, size, moving);
        } else {
            record_at(local, site, block as usize, size, is_sample, moving);
        }
        if matches!((*local).phase, Phase::Exiting) && workspace as usize != 0 {
            detach(local);
        }
        compiler_barrier();
        (*local).mode = Mode::Recording;
        if (*local).unreported > (*local).report_above || is_sample {
            live_bytes::report_growth(local);
        }
    }
    // Hides that the result is `block`, so that `fast_path` can reach this function by a tail call.
    std::hint::black_box(block)
}

/// Records a new block of `site`.
///
/// # Safety
/// `local` and `site` are the calling thread's, which is `Busy` and holds no lock.
#[inline(always)]
unsafe fn record_at(
    local: *mut Local,
    site: *mut Site,
    address: usize,
    size: usize,
    is_sample: bool,
    moving: Option<&Move>,
) {
    // SAFETY: `local` and `site` are this thread's, which is `Busy` and holds no lock.
    unsafe {
        let mut owner = deref(local).identity.owner;
        if owner >= SCOPED {
            owner = scoped_owner(local);
        } else if is_sample {
            owner = as_sample(local, site, address, size);
        }
        let record = Record {
            size: size as u64,
            stack: deref(site).stack,
            owner,
            epoch: 0,
            tick: deref_mut(local).clock.tick(),
        };
        let place = CachedPlace::to(address);
        store(&place, record, Insertion::New(local, site), moving);
        deref_mut(local).unreported += size as isize;
    }
}

/// Decides how a block is recorded. If it gets no stack, this handles it and returns `Skip`.
///
/// # Safety
/// `local` is the calling thread's.
#[inline(never)]
unsafe fn choose(local: *mut Local, address: usize, size: usize, moving: Option<&Move>) -> Choice {
    // SAFETY: `local` is this thread's. `sampling::choose` is called only in the mode `Recording`.
    unsafe {
        let flags = load_acquire(&FLAGS);
        if matches!((*local).mode, Mode::Recording) && address != 0 && flags & IS_PAUSED == 0 {
            return match flags & IS_SAMPLING {
                0 => Choice::Exact,
                _ => sampling::choose(local, size, moving),
            };
        }
        record_without_stack(local, address, size, moving);
        if matches!((*local).mode, Mode::Recording) && flags & IS_PAUSED != 0 {
            (*local).countdown.skip_ahead();
        }
        if address == 0 {
            alarm::allocation_failed(local, size);
        }
    }
    Choice::Skip
}

pub(super) enum Insertion {
    /// A new block, which counts towards the totals of this site of the calling thread's.
    New(*mut Local, *mut Site),
    /// The record is complete as it is.
    Existing,
}

/// Puts a record in the table and ends the move that led to it, in one step as a snapshot sees it.
///
/// # Safety
/// The thread is `Busy` and holds no lock.
#[inline(always)]
pub(super) unsafe fn store(
    place: &CachedPlace,
    mut record: Record,
    insertion: Insertion,
    moving: Option<&Move>,
) {
    // SAFETY: each step is taken under the lock of the shard that it touches.
    unsafe {
        match moving {
            None => place.shard.lock.acquire(),
            Some(moving) => end_move_and_lock(moving, place.shard),
        }
        let mut is_counted = true;
        if let Insertion::New(local, site) = insertion {
            is_counted = count_at(local, site, place.address, record.size);
            record.epoch = place.shard.epoch();
            if let Some(moving) = moving {
                counting::reallocation(local, moving, place.address, &{ record });
            }
        } else if record.is_listed() {
            counting::undo_free(&{ record });
        }
        if !is_counted || !place.insert(&record) {
            STATUS.miss_allocation();
        } else if record.owner >= SCOPED {
            match insertion {
                Insertion::New(..) => count_allocation(record.owner, record.stack, record.size),
                Insertion::Existing => undo_free(record.owner, record.stack, record.size),
            }
        }
        place.shard.lock.release();
    }
    if record.size >= MIN_LOGGED_BYTES {
        block_log::allocated(place.address, record.size, record.stack);
    }
}

/// Ends the move and returns with `new` locked, so that no snapshot comes before the insertion.
///
/// # Safety
/// The thread is `Busy` and holds no lock.
unsafe fn end_move_and_lock(moving: &Move, new: &Shard) {
    let old = Place::of(moving.origin().0);
    let (old_rank, new_rank) = (&raw const *old.shard as usize, &raw const *new as usize);
    if old_rank < new_rank {
        old.shard.lock.acquire();
    }
    new.lock.acquire();
    if old_rank > new_rank {
        old.shard.lock.acquire();
    }
    // SAFETY: the lock of `old`'s shard is held, as itself or as `new`.
    unsafe { old.end_move(moving) };
    if old_rank != new_rank {
        // SAFETY: this lock was acquired above, and it is not that of `new`.
        unsafe { old.shard.lock.release() };
    }
}

/// Ends a move with the block's old record, if the `realloc` failed (`address` is 0) or its call is
/// not being recorded.
///
/// # Safety
/// The thread is `Busy` and holds no lock.
pub(super) unsafe fn carry_over(address: usize, size: usize, moving: Option<&Move>) {
    let Some((mut new_address, mut record)) = moving.map(Move::origin) else {
        return;
    };
    if address != 0 {
        (new_address, record.size) = (address, size as u64);
    }
    let (place, local) = (CachedPlace::to(new_address), local());
    // SAFETY: the thread is `Busy` and holds no lock, and `local` is its own.
    unsafe {
        store(&place, record, Insertion::Existing, moving);
        if record.is_listed() {
            // With its free, which may be unreported, so that the sum makes no false peak.
            (*local).unreported += record.size as isize;
            live_bytes::report(local);
        } else {
            live_bytes::count(&record, 1);
        }
    }
}

/// # Safety
/// `local` is the calling thread's.
#[inline(never)]
pub(super) unsafe fn record_without_stack(
    local: *mut Local,
    address: usize,
    size: usize,
    moving: Option<&Move>,
) {
    // SAFETY: only this thread uses its `Local`. Outside `Busy` and `Forking` it holds no lock, and
    // in them no move was begun.
    unsafe {
        match (*local).mode {
            Mode::Busy | Mode::Forking => return STATUS.miss_allocation(),
            Mode::Probing => (*local).mode = Mode::Own,
            _ => {}
        }
        if matches!((*local).phase, Phase::New) {
            (*local).phase = Phase::Running;
        }
        let mode = (*local).mode;
        let is_unlisted = matches!(mode, Mode::Unlisted | Mode::Own) && address != 0;
        if moving.is_none() && !is_unlisted {
            return;
        }
        (*local).mode = Mode::Busy;
        compiler_barrier();
        if moving.is_some() {
            carry_over(address, size, moving);
        } else {
            start_once();
            let is_own = matches!(mode, Mode::Own);
            let record = Record::ownerless(size, if is_own { OWN } else { UNLISTED }, 0);
            live_bytes::count(&record, 1);
            store(&CachedPlace::to(address), record, Insertion::Existing, None);
        }
        compiler_barrier();
        (*local).mode = mode;
    }
}

/// Takes the block at `address` out of the table before a `realloc`; false if it has no record.
///
/// # Safety
/// If it returns true, `moving` stays in place until it is passed to [`allocated`].
#[inline(never)]
pub(super) unsafe fn moving(address: usize, moving: &Move) -> bool {
    if load_acquire(&reallocs::HELD) != 0 {
        reallocs::wait();
    }
    // SAFETY: `moving` stays in place until `allocated` ends the move.
    unsafe { take::<true>(address, Some(moving)) }
}

/// Like [`fast_path::freeing`] or [`moving`], for C code. Such a free does not register the thread:
/// it says nothing of its parent, and may come too late for an exit callback.
///
/// # Safety
/// If this returns true, `moving` stays in place until the move is ended.
#[allow(dead_code)] // Where `malloc` can be tracked.
pub(super) unsafe fn take_native(address: usize, moving: Option<&Move>) -> bool {
    if moving.is_some() && load_acquire(&reallocs::HELD) != 0 {
        reallocs::wait();
    }
    // SAFETY: `moving` stays in place until the caller ends the move.
    unsafe { take::<false>(address, moving) }
}

/// # Safety
/// If this returns true, `moving` stays in place until the move is ended.
#[inline(never)]
unsafe fn take<const IS_RUST: bool>(address: usize, moving: Option<&Move>) -> bool {
    let local = local();
    // SAFETY: only this thread uses its `Local`, and the table is used under the shard's lock.
    unsafe {
        let mode = deref(local).mode;
        if mode as u8 >= Mode::Busy as u8 {
            remove_reentrantly(address, mode);
            return false;
        }
        if IS_RUST && deref(local).phase as u8 == Phase::New as u8 {
            register_thread(local, address);
        }
        let place = Place::of(address);
        if !place.may_be_recorded() {
            return false;
        }
        deref_mut(local).mode = Mode::Busy;
        compiler_barrier();
        place.shard.lock.acquire();
        let (mut is_moving, mut size) = (false, 0);
        if let Some(record) = place.remove() {
            size = record.size;
            if record.is_listed() {
                counting::free(local, address, &record);
            } else {
                record.count_free();
                live_bytes::count(&record, -1);
                if IS_RUST && moving.is_none() && record.is_own() {
                    wipe(address, record.size);
                }
            }
            if let Some(moving) = moving {
                place.begin_move(moving, record);
                is_moving = true;
            }
        }
        place.shard.lock.release();
        if size >= MIN_LOGGED_BYTES {
            block_log::freed(address);
        }
        compiler_barrier();
        deref_mut(local).mode = mode;
        is_moving
    }
}

/// Zeroes one of our blocks, which are full of the program's addresses: the next owner of the
/// memory would seem to hold those. It runs under the shard's lock, so no capture sees the contents
/// without their record.
///
/// # Safety
/// The caller is freeing the block at `address`, whose record gave `size`.
#[cold]
unsafe fn wipe(address: usize, size: u64) {
    let (block, size) = (address as *mut u8, size as usize);
    if size < size_of::<usize>() || STATUS.missed_frees.load(Ordering::Relaxed) != 0 {
        return;
    }
    // SAFETY: no free was missed, so the record was this block's, which no one else uses.
    unsafe {
        // A quarantined block is the program's, and keeps its poison to reveal a double free.
        if !super::quarantine::is_poisoned(block) {
            crate::os::clear(block, size);
        }
    }
}

/// Whether heaplens is at work on this thread, and the block at `address` is its own.
#[inline(never)]
pub(super) fn is_own_block(address: usize) -> bool {
    // SAFETY: only this thread uses its `Local`.
    if unsafe { deref(local()).mode } as u8 != Mode::Own as u8 {
        return false;
    }
    let _busy = ModeGuard::enter(Mode::Busy);
    matches!(Place::of(address).lock_and_get(), Some(record) if record.is_own())
}

/// The first thing that a std thread asks of the allocator is to free a block that its parent
/// allocated for it, and that is how it learns its parent.
///
/// # Safety
/// `local` is the calling thread's, which is `New` and holds no lock.
#[cold]
unsafe fn register_thread(local: *mut Local, address: usize) {
    let place = Place::of(address);
    let _busy = ModeGuard::enter(Mode::Busy);
    // SAFETY: `local` is this thread's, which is now `Busy` and holds no lock. The block is still
    // recorded during `attach`, which keeps its owner from being swept.
    unsafe {
        (*local).phase = Phase::Running;
        if place.may_be_recorded()
            && let Some(record) = place.lock_and_get().filter(Record::is_listed)
        {
            learn_parent(local, record.owner, record.size);
        }
    }
}

/// A free from a signal or fork handler that interrupted the recorder on this thread.
#[cold]
fn remove_reentrantly(address: usize, mode: Mode) {
    let place = Place::of(address);
    if !place.may_be_recorded() {
        return;
    }
    let remove = || {
        // SAFETY: called with the shard's lock held.
        if let Some(record) = unsafe { place.remove() } {
            if record.owner >= SCOPED {
                count_free_reentrantly(record.owner, record.size);
            }
            live_bytes::count(&record, -1);
            if record.is_listed() {
                totals::try_change_shared(&Totals::of_free(record.stack, record.size, 1));
            }
        }
    };
    if mode == Mode::Forking {
        remove();
    } else if place.shard.lock.try_acquire() {
        remove();
        // SAFETY: this thread has just acquired the lock.
        unsafe { place.shard.lock.release() };
    } else {
        STATUS.missed_frees.fetch_add(1, Ordering::Relaxed);
    }
}
