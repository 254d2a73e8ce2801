//! The common allocation and free: a small block, on a running thread, with every block recorded.
//!
//! Every other case leaves by a tail call, which an optimised build makes a jump. So these
//! functions call nothing and save few registers. Each returns its block to allow that.

use std::hint::black_box;

use super::{counting, record_at, take};
use crate::record::intrinsics::{compiler_barrier, deref, deref_mut};
use crate::record::live::{CachedPlace, Origin, Record, Shard};
use crate::record::live_bytes::{self, BATCH};
use crate::record::local::{Local, Mode, Phase, local};
use crate::record::owners::SCOPED;
use crate::record::sites::Site;
use crate::record::status::STATUS;

/// Records `block`, which is null if the allocator failed. Reached through
/// [`allocated_fast`](super::allocated_fast), which adds its caller's registers.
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
        let workspace = deref(local).workspace;
        if deref(local).mode as u8 != Mode::Recording as u8
            || workspace as usize == 0
            || block as usize == 0
        {
            return super::record(block, size, None, address, sp, fp);
        }
        deref_mut(local).mode = Mode::Busy;
        compiler_barrier();
        let place = CachedPlace::to(block as usize);
        place.prefetch();
        let unwinder = deref_mut(&raw mut (*workspace).unwinder);
        let site = unwinder.predicted_site(deref(&raw const (*workspace).sites), address, sp, fp);
        if site as usize == 0 {
            return record_mispredicted(block, size, local, address, sp, fp);
        }
        fill_slot(block, size, local, site, &place)
    }
}

/// # Safety
/// The registers are those that `record` got, and the first prediction has failed for them. `local`
/// is the calling thread's, which is `Busy`, attached and holds no lock.
#[inline(never)]
unsafe extern "C" fn record_mispredicted(
    block: *mut u8,
    size: usize,
    local: *mut Local,
    address: usize,
    sp: usize,
    fp: usize,
) -> *mut u8 {
    // SAFETY: `local` and its workspace are this thread's, which is `Busy` and holds no lock.
    unsafe {
        let workspace = deref(local).workspace;
        let unwinder = deref_mut(&raw mut (*workspace).unwinder);
        let site = unwinder.mispredicted_site(&raw mut (*workspace).sites, address, sp, fp);
        if site as usize == 0 {
            STATUS.miss_allocation();
            return end_allocation(block, local);
        }
        fill_slot(block, size, local, site, &CachedPlace::to(block as usize))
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
    place: &CachedPlace,
) -> *mut u8 {
    // SAFETY: `local` and `site` are this thread's. The slot and the totals change only
    // while the shard's lock is held.
    unsafe {
        let owner = deref(local).identity.owner;
        let totals = &raw mut (*deref(local).workspace).totals;
        if owner >= SCOPED
            || !deref(totals).has_row(deref(site))
            || !place.has_slot_for(size)
            || !deref(local).clock.is_current()
            || !place.shard.lock.acquire_if_free()
        {
            return record_slowly(block, size, local, site);
        }
        let record = Record {
            size: size as u64,
            stack: deref(site).stack,
            owner,
            epoch: place.shard.epoch(),
            tick: deref(local).clock.last_tick(),
        };
        if !place.fill(&record) {
            place.shard.lock.release();
            return record_slowly(block, size, local, site);
        }
        deref_mut(totals).count_allocation(deref(site), block as usize, size as u64);
        place.shard.lock.release();
        deref_mut(local).unreported += size as isize;
        end_allocation(block, local)
    }
}

/// # Safety
/// `local` and `site` are the calling thread's, which is `Busy` and holds no lock.
#[inline(never)]
unsafe extern "C" fn record_slowly(
    block: *mut u8,
    size: usize,
    local: *mut Local,
    site: *mut Site,
) -> *mut u8 {
    // SAFETY: `local` and `site` are this thread's, which is `Busy` and holds no lock.
    unsafe {
        record_at(local, site, block as usize, size, false, None);
        end_allocation(block, local)
    }
}

/// # Safety
/// `local` is the calling thread's, which was `Recording` and holds no lock.
#[inline(always)]
unsafe fn end_allocation(block: *mut u8, local: *mut Local) -> *mut u8 {
    // SAFETY: `local` is this thread's, and it holds no lock, so it may leave `Busy`.
    unsafe {
        compiler_barrier();
        deref_mut(local).mode = Mode::Recording;
        if deref(local).unreported > deref(local).report_above {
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
    // SAFETY: `local` is this thread's, and it holds no lock.
    unsafe { live_bytes::report_growth(local) };
    // If callers knew that the result is `block`, they would keep it in a register and not
    // tail-call.
    black_box(block)
}

/// Forgets `block`, which is about to be freed.
#[inline(never)]
pub(in crate::record) extern "C" fn freeing(block: *mut u8) -> *mut u8 {
    let (local, place) = (local(), CachedPlace::to(block as usize));
    // SAFETY: only this thread uses its `Local`, and the slot is used under the shard's lock.
    unsafe {
        if deref(local).mode as u8 != Mode::Recording as u8
            || deref(local).phase as u8 == Phase::New as u8
            || deref(local).workspace as usize == 0
            || !place.has_slot()
        {
            return free_slowly(block);
        }
        place.prefetch();
        deref_mut(local).mode = Mode::Busy;
        compiler_barrier();
        if place.shard.lock.acquire_if_free() {
            let (size, tick, origin) = place.remove_if_listed();
            if size != 0 {
                return end_free(block, local, place.shard, size, tick, origin);
            }
            place.shard.lock.release();
        }
        compiler_barrier();
        deref_mut(local).mode = Mode::Recording;
    }
    free_slowly(block)
}

#[inline(never)]
extern "C" fn free_slowly(block: *mut u8) -> *mut u8 {
    // SAFETY: no move is passed, so none has to stay in place.
    unsafe { take::<true>(block as usize, None) };
    black_box(block)
}

/// # Safety
/// `local` is the calling thread's, which was `Recording`, is attached and holds the lock of
/// `shard`.
#[inline(always)]
unsafe fn end_free(
    block: *mut u8,
    local: *mut Local,
    shard: &Shard,
    size: u64,
    tick: u32,
    origin: Origin,
) -> *mut u8 {
    // SAFETY: `local` and its workspace are this thread's, and it holds the lock of `shard`.
    unsafe {
        let totals = deref_mut(&raw mut (*deref(local).workspace).totals);
        if !totals.has_room() || origin.owner >= SCOPED || !deref(local).clock.is_current() {
            return end_free_slowly(block, local, shard, size, tick, origin);
        }
        let lifetime = deref(local).clock.last_tick().wrapping_sub(tick);
        totals.count_free(origin.stack, block as usize, size, lifetime);
        shard.lock.release();
        deref_mut(local).unreported -= size as isize;
        if deref(local).unreported < const { -BATCH } {
            return report_shrinkage(block, local);
        }
        compiler_barrier();
        deref_mut(local).mode = Mode::Recording;
    }
    block
}

/// # Safety
/// `local` is the calling thread's, which was `Recording` and holds the lock of `shard`.
#[inline(never)]
unsafe extern "C" fn end_free_slowly(
    block: *mut u8,
    local: *mut Local,
    shard: &Shard,
    size: u64,
    tick: u32,
    Origin { stack, owner }: Origin,
) -> *mut u8 {
    let record = Record {
        size,
        stack,
        owner,
        epoch: 0,
        tick,
    };
    // SAFETY: `local` is this thread's, and it holds the lock of `shard`.
    unsafe {
        counting::free(local, block as usize, &record);
        shard.lock.release();
        compiler_barrier();
        deref_mut(local).mode = Mode::Recording;
    }
    black_box(block)
}

/// # Safety
/// `local` is the calling thread's, which was `Recording` and holds no lock.
#[cold]
#[inline(never)]
unsafe extern "C" fn report_shrinkage(block: *mut u8, local: *mut Local) -> *mut u8 {
    // SAFETY: `local` is this thread's, and it holds no lock, so it may leave `Busy`.
    unsafe {
        live_bytes::report(local);
        compiler_barrier();
        deref_mut(local).mode = Mode::Recording;
    }
    black_box(block)
}
