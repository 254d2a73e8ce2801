//! Adds each kind of call to the totals of its stack, where `fast_path` does not.
//!
//! Each function is for the calling thread, while that is `Busy` and holds a shard's lock.

use crate::record::intrinsics::{deref, deref_mut};
use crate::record::live::{Move, Record};
use crate::record::live_bytes::{self, BATCH};
use crate::record::local::{Local, local};
use crate::record::owners::{SCOPED, change_tables, count_free, is_within_table};
use crate::record::sites::Site;
use crate::record::totals::{self, Ending, ThreadTotals, Totals};

/// # Safety
/// `local` is the calling thread's, which is attached, `Busy` and holds a shard's lock.
#[inline(always)]
unsafe fn totals_of<'a>(local: *mut Local) -> &'a mut ThreadTotals {
    // SAFETY: the workspace is this thread's, and the shard's lock keeps snapshots out.
    unsafe { deref_mut(&raw mut (*deref(local).workspace).totals) }
}

/// Counts a new block of `site`. Returns false if our memory ran out.
///
/// # Safety
/// `local` and `site` are the calling thread's, which is attached, `Busy` and holds a shard's lock.
#[inline(always)]
pub(in crate::record) unsafe fn count_at(
    local: *mut Local,
    site: *mut Site,
    address: usize,
    size: u64,
) -> bool {
    // SAFETY: both are this thread's, and the shard's lock keeps snapshots out.
    let (totals, site) = unsafe { (totals_of(local), deref_mut(site)) };
    let has_row = totals.has_row(site) || totals.give_row(site);
    totals.count_allocation(site, address, size);
    if !has_row {
        totals.forget_last_call();
    }
    has_row
}

/// Follows `count_at` for the new block of a `realloc`.
///
/// # Safety
/// `local` is the calling thread's, which is attached, `Busy` and holds a shard's lock.
#[inline(always)]
pub(super) unsafe fn reallocation(local: *mut Local, moving: &Move, address: usize, new: &Record) {
    let (old_address, old) = moving.origin();
    let has_moved = address != old_address;
    // SAFETY: the caller's conditions are those of `totals_of`.
    unsafe { totals_of(local) }.count_reallocation(old.size, new.size, has_moved);
    if new.owner >= SCOPED && is_within_table(new.owner) {
        let mut change = Totals::new(new.stack);
        change.add_reallocation(old.size, new.size, has_moved);
        change_tables(new.owner, &change);
    }
}

/// Counts the free of a listed block, also in its scopes and in the live bytes.
///
/// # Safety
/// `local` is the calling thread's, which is `Busy` and holds a shard's lock.
#[inline(always)]
pub(super) unsafe fn free(local: *mut Local, address: usize, record: &Record) {
    let (stack, size, owner) = (record.stack, record.size, record.owner);
    // SAFETY: `local` is this thread's, and `totals_of` is called only if that is attached.
    unsafe {
        let is_attached = deref(local).workspace as usize != 0;
        deref_mut(local).unreported -= size as isize;
        // A thread without a workspace will not report when it exits.
        if deref(local).unreported < const { -BATCH } || !is_attached {
            live_bytes::report(local);
        }
        let lifetime = deref_mut(local).clock.tick().wrapping_sub(record.tick);
        let mut ending = Ending::Plain;
        if is_attached {
            let totals = totals_of(local);
            if !totals.has_room() {
                totals.make_room();
            }
            ending = totals.count_free(stack, address, size, lifetime);
        } else {
            free_unattached(stack, size, lifetime);
        }
        if owner >= SCOPED {
            count_free(owner, stack, size);
            if is_within_table(owner) {
                change_tables(owner, &Totals::of_ending(stack, ending, lifetime));
            }
        }
    }
}

#[cold]
fn free_unattached(stack: u32, size: u64, lifetime: u32) {
    let mut change = Totals::of_ending(stack, Ending::Plain, lifetime);
    change.add(&Totals::of_free(stack, size, 1));
    totals::change_shared(&change);
}

/// For a block that lives on under its old record after a `realloc`, with the size of `record`.
///
/// # Safety
/// The calling thread is `Busy` and holds a shard's lock.
#[cold]
pub(super) unsafe fn undo_free(record: &Record) {
    let (local, change) = (local(), Totals::of_free(record.stack, record.size, -1));
    // SAFETY: `local` is this thread's, and `totals_of` is called only if that is attached.
    unsafe {
        match deref(local).workspace as usize {
            0 => totals::change_shared(&change),
            _ => totals_of(local).change(&change),
        }
    }
}
