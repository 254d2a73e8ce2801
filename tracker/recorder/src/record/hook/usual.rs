//! The usual allocation and free: of a small block, on a running thread, with every block recorded.
//!
//! Anything else is passed on by a call in last place, which an optimised build makes a jump. So
//! these functions call nothing, and save few registers. Each returns its block for that reason.

use std::hint::black_box;

use super::{record_at, take};
use crate::record::level::{self, BATCH};
use crate::record::live::{Record, Shard, Shortcut};
use crate::record::local::{Life, Local, Mode, local};
use crate::record::owners::{SCOPED, count_death};
use crate::record::sites::Site;
use crate::record::status::STATUS;
use crate::record::word::{compiler_barrier, peek, poke};

/// Records `block`, which is null if the allocator failed. Reached through
/// [`allocated_usually`](super::allocated_usually), which adds its caller's registers.
///
/// # Safety
/// The registers are those of a frame on this thread's stack, at a call.
pub(in crate::record) unsafe extern "C" fn record(
    block: *mut u8,
    size: usize,
    _unused: usize,
    address: usize,
    sp: usize,
    fp: usize,
) -> *mut u8 {
    let local = local();
    // SAFETY: `local` and its workspace are this thread's, and `Busy` keeps a signal handler out
    // of them. No lock is held while unwinding.
    unsafe {
        let workspace = peek(local).workspace;
        if peek(local).mode as u8 != Mode::Recording as u8
            || workspace as usize == 0
            || block as usize == 0
        {
            return super::record(block, size, None, address, sp, fp);
        }
        poke(local).mode = Mode::Busy;
        compiler_barrier();
        let place = Shortcut::to(block as usize);
        place.prefetch();
        let unwinder = poke(&raw mut (*workspace).unwinder);
        let site = unwinder.expected_site(peek(&raw const (*workspace).sites), address, sp, fp);
        if site as usize == 0 {
            return record_unexpected(block, size, local, address, sp, fp);
        }
        fill_slot(block, size, local, site, &place)
    }
}

/// # Safety
/// As for `record`, which has made the thread `Busy` and found its stack not to be the expected one.
/// `local` is the thread's.
#[inline(never)]
unsafe extern "C" fn record_unexpected(
    block: *mut u8,
    size: usize,
    local: *mut Local,
    address: usize,
    sp: usize,
    fp: usize,
) -> *mut u8 {
    // SAFETY: as in `record`.
    unsafe {
        let workspace = peek(local).workspace;
        let unwinder = poke(&raw mut (*workspace).unwinder);
        let site = unwinder.unexpected_site(&raw mut (*workspace).sites, address, sp, fp);
        if site as usize == 0 {
            STATUS.miss_allocation();
            return end_allocation(block, local);
        }
        fill_slot(block, size, local, site, &Shortcut::to(block as usize))
    }
}

/// # Safety
/// `local` and `site` are the calling thread's, which is `Busy` and holds no lock.
#[inline(always)]
unsafe fn fill_slot(
    block: *mut u8,
    size: usize,
    local: *mut Local,
    site: *mut Site,
    place: &Shortcut,
) -> *mut u8 {
    // SAFETY: the caller's promise. The slot and the site's totals change under the shard's lock.
    unsafe {
        let owner = peek(local).identity.owner;
        if owner >= SCOPED
            || !place.has_slot_for(size)
            || !peek(local).clock.is_current()
            || !place.shard.lock.acquire_if_free()
        {
            return record_anywhere(block, size, local, site);
        }
        let record = Record {
            size: size as u64,
            stack: peek(site).stack,
            owner,
            epoch: place.shard.epoch(),
            tick: peek(local).clock.last_tick(),
        };
        if !place.fill(&record) {
            place.shard.lock.release();
            return record_anywhere(block, size, local, site);
        }
        Site::count(site, size as u64);
        place.shard.lock.release();
        poke(local).unreported += size as isize;
        end_allocation(block, local)
    }
}

/// # Safety
/// As for `fill_slot`.
#[inline(never)]
unsafe extern "C" fn record_anywhere(
    block: *mut u8,
    size: usize,
    local: *mut Local,
    site: *mut Site,
) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe {
        record_at(local, site, block as usize, size, false, None);
        end_allocation(block, local)
    }
}

/// # Safety
/// `local` is the calling thread's, which was `Recording` and holds no lock.
#[inline(always)]
unsafe fn end_allocation(block: *mut u8, local: *mut Local) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe {
        compiler_barrier();
        poke(local).mode = Mode::Recording;
        if peek(local).unreported > BATCH {
            return report_growth(block, local);
        }
    }
    block
}

/// # Safety
/// `local` is the calling thread's, which holds no lock.
#[cold]
#[inline(never)]
unsafe extern "C" fn report_growth(block: *mut u8, local: *mut Local) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe { level::report_growth(local) };
    // Knowing the result, callers would keep it themselves, and not jump.
    black_box(block)
}

/// Forgets `block`, which is about to be freed.
#[inline(never)]
pub(in crate::record) extern "C" fn freeing(block: *mut u8) -> *mut u8 {
    let (local, place) = (local(), Shortcut::to(block as usize));
    // SAFETY: the thread's own state, and the slot under its shard's lock.
    unsafe {
        if peek(local).mode as u8 != Mode::Recording as u8
            || peek(local).life as u8 == Life::New as u8
            || peek(local).workspace as usize == 0
            || !place.has_slot()
        {
            return free_anywhere(block);
        }
        place.prefetch();
        poke(local).mode = Mode::Busy;
        compiler_barrier();
        if place.shard.lock.acquire_if_free() {
            let (size, owner) = place.remove_if_usual();
            if size != 0 && owner >= SCOPED {
                return end_scoped_free(block, local, place.shard, size, owner);
            } else if size != 0 {
                return end_free(block, local, place.shard, size);
            }
            place.shard.lock.release();
        }
        compiler_barrier();
        poke(local).mode = Mode::Recording;
    }
    free_anywhere(block)
}

#[inline(never)]
extern "C" fn free_anywhere(block: *mut u8) -> *mut u8 {
    // SAFETY: there is no move.
    unsafe { take::<true>(block as usize, None) };
    black_box(block)
}

/// # Safety
/// As for `end_free`.
#[inline(never)]
unsafe extern "C" fn end_scoped_free(
    block: *mut u8,
    local: *mut Local,
    shard: &Shard,
    size: u64,
    owner: u32,
) -> *mut u8 {
    count_death(owner, size);
    // SAFETY: the caller's promise.
    unsafe { end_free(block, local, shard, size) }
}

/// # Safety
/// `local` is the calling thread's, which was `Recording` and holds the lock of `shard`.
#[inline(always)]
unsafe fn end_free(block: *mut u8, local: *mut Local, shard: &Shard, size: u64) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe {
        shard.lock.release();
        poke(local).unreported -= size as isize;
        if peek(local).unreported < const { -BATCH } {
            return report_fall(block, local);
        }
        compiler_barrier();
        poke(local).mode = Mode::Recording;
    }
    block
}

/// # Safety
/// `local` is the calling thread's, which was `Recording` and holds no lock.
#[cold]
#[inline(never)]
unsafe extern "C" fn report_fall(block: *mut u8, local: *mut Local) -> *mut u8 {
    // SAFETY: the caller's promise.
    unsafe {
        level::report(local);
        compiler_barrier();
        poke(local).mode = Mode::Recording;
    }
    black_box(block)
}
