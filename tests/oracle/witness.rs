//! A global allocator around the tracker, which shows each call to the two checks.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::hint::black_box;

use heaplens::Tracker;

use crate::{counts, stacks};

static TRACKER: Tracker = Tracker::system();

thread_local! {
    /// Allocations made meanwhile are those of heaplens or of a check, not the program's.
    static IS_LOOKING_AWAY: Cell<bool> = const { Cell::new(false) };
}

/// Runs code whose allocations are not the program's. It must free all that the tracker records.
pub fn looking_away<R>(action: impl FnOnce() -> R) -> R {
    let before = IS_LOOKING_AWAY.replace(true);
    let result = action();
    IS_LOOKING_AWAY.set(before);
    result
}

pub struct Witness;

// SAFETY: every call is passed on to the tracker unchanged, and its result is returned.
unsafe impl GlobalAlloc for Witness {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller upholds the same contract.
        witness(None, Some(layout.size()), || unsafe {
            TRACKER.alloc(layout)
        })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller upholds the same contract.
        witness(None, Some(layout.size()), || unsafe {
            TRACKER.alloc_zeroed(layout)
        })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller upholds the same contract.
        witness(Some(layout.size()), Some(size), || unsafe {
            TRACKER.realloc(block, layout, size)
        })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        witness(Some(layout.size()), None, || {
            // SAFETY: the caller upholds the same contract.
            unsafe { TRACKER.dealloc(block, layout) };
            block
        });
    }
}

/// The two stacks are compared from this function's caller outward.
#[inline(never)]
fn witness(
    freed: Option<usize>,
    allocated: Option<usize>,
    call: impl FnOnce() -> *mut u8,
) -> *mut u8 {
    if IS_LOOKING_AWAY.replace(true) {
        return call();
    }
    let marker = 0u8;
    let turn = counts::begin_change();
    let block = call();
    if !block.is_null() {
        counts::count(freed, allocated);
        if allocated.is_some() {
            stacks::compare(block, black_box(&raw const marker).addr());
        }
    }
    drop(turn);
    counts::wait_for_check_if_due();
    IS_LOOKING_AWAY.set(false);
    block
}
