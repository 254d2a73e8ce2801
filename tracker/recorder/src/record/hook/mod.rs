//! What happens on each allocation, free and reallocation.
//!
//! An allocation checks a guess at its stack, or else unwinds, and takes one shard's lock. A free
//! takes one shard's lock. Most go through `usual`; what is here deals with any.

pub(super) mod usual;

use std::sync::atomic::Ordering;

use crate::record::extras::{EXTRAS, IS_PAUSED, IS_SAMPLING, IS_SPARSE, has_extra};
use crate::record::level::{self, BATCH};
use crate::record::live::{Move, OWN, Place, Record, Shard, Shortcut, UNLISTED};
use crate::record::local::{
    Life, Local, Mode, ModeGuard, attach, detach, local, meet_block, start_once,
};
use crate::record::owners::{NO_OWNER, SCOPED, count_birth, count_revival};
use crate::record::sampling::{self, Choice, as_sample};
use crate::record::scopes::scoped_owner;
use crate::record::sites::Site;
use crate::record::status::STATUS;
pub(super) use crate::record::unwind::{allocated, allocated_usually};
use crate::record::word::{compiler_barrier, load_acquire, peek, poke};
use crate::record::{alarm, reallocs};

/// Records `block`, which is null if the allocator failed, and returns it. Reached through
/// [`allocated`], which adds its caller's registers, and from [`usual`].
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
        if !matches!((*local).mode, Mode::Recording) || has_extra(IS_SPARSE) || block as usize == 0
        {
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
        if matches!((*local).life, Life::Exiting) && workspace as usize != 0 {
            detach(local);
        }
        compiler_barrier();
        (*local).mode = Mode::Recording;
        if (*local).unreported > BATCH || is_sample {
            level::report_growth(local);
        }
    }
    // As in `usual`, so that it can jump here.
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
    // SAFETY: the caller's promise.
    unsafe {
        let mut owner = peek(local).identity.owner;
        if owner >= SCOPED {
            owner = scoped_owner(local);
        } else if is_sample {
            owner = as_sample(local, site, address, size);
        }
        let record = Record {
            size: size as u64,
            stack: peek(site).stack,
            owner,
            epoch: 0,
            tick: poke(local).clock.tick(),
        };
        store(&Shortcut::to(address), record, Birth::Now(site), moving);
        poke(local).unreported += size as isize;
    }
}

/// Deals with a block that is to get no stack, or else says how it is to be recorded.
///
/// # Safety
/// `local` is the calling thread's.
#[inline(never)]
unsafe fn choose(local: *mut Local, address: usize, size: usize, moving: Option<&Move>) -> Choice {
    // SAFETY: the caller's promise.
    unsafe {
        let extras = load_acquire(&EXTRAS);
        if matches!((*local).mode, Mode::Recording) && address != 0 && extras & IS_PAUSED == 0 {
            return match extras & IS_SAMPLING {
                0 => Choice::Exact,
                _ => sampling::choose(local, size, moving),
            };
        }
        record_without_stack(local, address, size, moving);
        if matches!((*local).mode, Mode::Recording) && extras & IS_PAUSED != 0 {
            (*local).countdown.snooze();
        }
        if address == 0 {
            alarm::allocation_failed(local, size);
        }
    }
    Choice::Skip
}

pub(super) enum Birth {
    /// A new block, which counts towards the totals of this site of the calling thread's.
    Now(*mut Site),
    /// The record is complete as it is.
    Kept,
}

/// Puts a record in the table and ends the move that led to it, in one step as a snapshot sees it.
///
/// # Safety
/// The thread is `Busy` and holds no lock.
#[inline(always)]
pub(super) unsafe fn store(
    place: &Shortcut,
    mut record: Record,
    birth: Birth,
    moving: Option<&Move>,
) {
    // SAFETY: each step is taken under the lock of the shard that it touches.
    unsafe {
        match moving {
            None => place.shard.lock.acquire(),
            Some(moving) => end_move_and_lock(moving, place.shard),
        }
        if let Birth::Now(site) = birth {
            Site::count(site, record.size);
            record.epoch = place.shard.epoch();
        }
        if !place.insert(&record) {
            STATUS.miss_allocation();
        } else if record.owner >= SCOPED {
            match birth {
                Birth::Now(_) => count_birth(record.owner, record.size),
                Birth::Kept => count_revival(record.owner, record.size),
            }
        }
        place.shard.lock.release();
    }
}

/// Returns with the lock of `new` held, which no snapshot has had since the move ended.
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
    // SAFETY: its lock is held.
    unsafe { old.end_move(moving) };
    if old_rank != new_rank {
        // SAFETY: acquired above.
        unsafe { old.shard.lock.release() };
    }
}

/// A block that was recorded stays so through a `realloc` that is not, or that failed.
///
/// # Safety
/// The thread is `Busy` and holds no lock.
pub(super) unsafe fn carry_over(address: usize, size: usize, moving: Option<&Move>) {
    let Some((old_address, old)) = moving.map(Move::origin) else {
        return;
    };
    let (address, record) = match address {
        0 => (old_address, old),
        _ => (
            address,
            Record {
                size: size as u64,
                ..old
            },
        ),
    };
    level::count(&record, 1);
    // SAFETY: the caller's promise.
    unsafe { store(&Shortcut::to(address), record, Birth::Kept, moving) };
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
    // SAFETY: the thread's own state. Outside `Busy` and `Forking` it holds no lock, and in them
    // no move was begun.
    unsafe {
        match (*local).mode {
            Mode::Busy | Mode::Forking => return STATUS.miss_allocation(),
            Mode::Probing => (*local).mode = Mode::Own,
            _ => {}
        }
        if matches!((*local).life, Life::New) {
            (*local).life = Life::Running;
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
            let size = size as u64;
            let record = Record {
                size,
                stack: if matches!(mode, Mode::Own) {
                    OWN
                } else {
                    UNLISTED
                },
                owner: NO_OWNER,
                epoch: 0,
                tick: 0,
            };
            level::count(&record, 1);
            store(&Shortcut::to(address), record, Birth::Kept, None);
        }
        compiler_barrier();
        (*local).mode = mode;
    }
}

/// Takes the block at `address` out of the table before a `realloc`; false if it has no record.
///
/// # Safety
/// If it has, `moving` stays in place until it is passed to [`allocated`].
#[inline(never)]
pub(super) unsafe fn moving(address: usize, moving: &Move) -> bool {
    if load_acquire(&reallocs::HELD) != 0 {
        reallocs::wait();
    }
    // SAFETY: the caller's promise.
    unsafe { take::<true>(address, Some(moving)) }
}

/// [`usual::freeing`] or [`moving`] for C code. That tells nothing of the thread's parent, and may come
/// too late in its life to learn of its exit.
///
/// # Safety
/// As for [`moving`].
#[allow(dead_code)] // Where `malloc` can be tracked.
pub(super) unsafe fn take_native(address: usize, moving: Option<&Move>) -> bool {
    if moving.is_some() && load_acquire(&reallocs::HELD) != 0 {
        reallocs::wait();
    }
    // SAFETY: the caller's promise.
    unsafe { take::<false>(address, moving) }
}

/// # Safety
/// As for [`moving`].
#[inline(never)]
unsafe fn take<const IS_RUSTS: bool>(address: usize, moving: Option<&Move>) -> bool {
    let local = local();
    // SAFETY: the thread's own state, and the table under its shard's lock.
    unsafe {
        let mode = peek(local).mode;
        if mode as u8 >= Mode::Busy as u8 {
            remove_reentrantly(address, mode);
            return false;
        }
        if IS_RUSTS && peek(local).life as u8 == Life::New as u8 {
            meet_thread(local, address);
        }
        let place = Place::of(address);
        if !place.may_be_recorded() {
            return false;
        }
        poke(local).mode = Mode::Busy;
        compiler_barrier();
        place.shard.lock.acquire();
        let mut is_moving = false;
        if let Some(record) = place.remove() {
            record.count_death();
            if record.is_listed() {
                poke(local).unreported -= record.size as isize
            } else {
                level::count(&record, -1);
                if IS_RUSTS && moving.is_none() && record.is_own() {
                    wipe(address, record.size);
                }
            }
            if let Some(moving) = moving {
                place.begin_move(moving, record);
                is_moving = true;
            }
        }
        place.shard.lock.release();
        // A thread without a workspace will not report when it exits.
        if peek(local).unreported < const { -BATCH } || peek(local).workspace as usize == 0 {
            level::report(local);
        }
        compiler_barrier();
        poke(local).mode = mode;
        is_moving
    }
}

/// Our blocks are full of the program's addresses. Whoever is given the memory next would seem to
/// hold those blocks. It runs under the shard's lock, so no capture sees them without their record.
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
        // One in quarantine is the program's, and its mark shows a second free.
        if !super::fresh::is_waiting(block) {
            crate::os::clear(block, size);
        }
    }
}

/// Whether heaplens is at work on this thread, and the block at `address` is its own.
#[inline(never)]
pub(super) fn is_at_own_block(address: usize) -> bool {
    // SAFETY: the thread's own state, and the table under its shard's lock.
    unsafe {
        if peek(local()).mode as u8 != Mode::Own as u8 {
            return false;
        }
        let (place, _busy) = (Place::of(address), ModeGuard::enter(Mode::Busy));
        place.shard.lock.acquire();
        let record = place.get();
        place.shard.lock.release();
        record.is_some_and(|it| it.is_own())
    }
}

/// The first thing that a std thread asks of the allocator is to free a block that its parent
/// allocated for it, and that is how it learns its parent.
///
/// # Safety
/// `local` is the calling thread's, which is `New` and holds no lock.
#[cold]
unsafe fn meet_thread(local: *mut Local, address: usize) {
    let place = Place::of(address);
    let _busy = ModeGuard::enter(Mode::Busy);
    // SAFETY: the thread's own state, and the table under its shard's lock. The block is still
    // recorded during `attach`, which keeps its owner from being swept.
    unsafe {
        (*local).life = Life::Running;
        if place.may_be_recorded() {
            place.shard.lock.acquire();
            let record = place.get();
            place.shard.lock.release();
            if let Some(record) = record.filter(Record::is_listed) {
                meet_block(local, record.owner, record.size);
            }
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
            record.count_death();
            level::count(&record, -1);
        }
    };
    if mode == Mode::Forking {
        remove();
    } else if place.shard.lock.try_acquire() {
        remove();
        // SAFETY: just acquired.
        unsafe { place.shard.lock.release() };
    } else {
        STATUS.missed_frees.fetch_add(1, Ordering::Relaxed);
    }
}
