//! Keeps old addresses out of new blocks, in a program that has leak tests.
//!
//! A stale word hides a lost block in two ways, and each has its remedy here:
//!
//! - Memory that is handed out again has old pointers where its new owner never writes. So a new
//!   block is cleared.
//! - An old pointer equals the address of a newer block. So a freed block waits in a *quarantine*
//!   before the system gets it back. Meanwhile it is one of heaplens's own blocks.
//!
//! Only `System` is made to wait: another allocator may count its calls, and a test may rely on that.

use std::alloc::System;
use std::any::type_name;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::extras::{EXTRAS, IS_SPARSE, WANTS_FRESH_BLOCKS};
use super::hook;
use super::local::{Mode, in_allocator, local, own_mode};
use super::word::peek;
use crate::os;

/// Clearing takes time, and a larger block is seldom searched for words without a type.
const MAX_CLEARED: usize = 1 << 20;
/// A larger block may grow in place: copying it at each small step would take quadratic time.
pub(super) const MAX_MOVED: usize = 4 << 10;

/// The latest freed blocks of some sizes. Each ring holds about 4 MiB at most.
struct Ring<const SLOTS: usize> {
    next: AtomicUsize,
    /// 0, or an address negated so as to be no reference.
    slots: [AtomicUsize; SLOTS],
}

/// The first word of a block that waits. It spares other blocks the search for a double free.
const WAITS: usize = usize::MAX / 255 * 0xdf;

const SMALL_BYTES: usize = 512;
const MEDIUM_BYTES: usize = 8 << 10;
const LARGE_BYTES: usize = 128 << 10;
static SMALL: Ring<8192> = Ring::new();
static MEDIUM: Ring<512> = Ring::new();
static LARGE: Ring<32> = Ring::new();

impl<const SLOTS: usize> Ring<SLOTS> {
    const fn new() -> Self {
        Self {
            next: AtomicUsize::new(0),
            slots: [const { AtomicUsize::new(0) }; SLOTS],
        }
    }

    /// Puts `address` in the place of the oldest, and returns that, or 0.
    fn exchange(&self, address: usize) -> usize {
        let slot = &self.slots[self.next.fetch_add(1, Ordering::Relaxed) % SLOTS];
        slot.swap(address.wrapping_neg(), Ordering::AcqRel)
            .wrapping_neg()
    }

    fn has(&self, address: usize) -> bool {
        let mut slots = self.slots.iter();
        slots.any(|it| it.load(Ordering::Acquire) == address.wrapping_neg())
    }
}

/// Call it before `main`: what the test harness frees as it starts is what a test is given next.
pub extern "C" fn use_fresh_blocks() {
    EXTRAS.fetch_or(WANTS_FRESH_BLOCKS, Ordering::SeqCst);
}

/// Whether the calling thread's blocks are ones that a test may answer for.
#[inline(never)]
fn is_wanted(extras: usize) -> bool {
    // SAFETY: the calling thread's own state.
    extras & (WANTS_FRESH_BLOCKS | IS_SPARSE) == WANTS_FRESH_BLOCKS
        && unsafe { peek(local()).mode as u8 } <= Mode::Unlisted as u8
}

/// Clears the bytes from `start` to `size`.
///
/// # Safety
/// `block` is null, or has `size` bytes of which its owner has written none from `start` on.
#[inline(never)]
pub(super) unsafe fn clear(extras: usize, block: *mut u8, start: usize, size: usize) {
    if block as usize != 0 && start < size && is_wanted(extras) {
        // SAFETY: the range is inside the block, and holds no value.
        unsafe { os::clear(block.add(start), MAX_CLEARED.min(size - start)) };
    }
}

/// Whether a block of `A`'s that is freed now goes to [`quarantine`].
#[inline(never)]
pub(super) fn is_quarantined<A>(extras: usize, size: usize) -> bool {
    // `TypeId` would need `A: 'static`, which `Tracker` does not ask for.
    size <= LARGE_BYTES && is_wanted(extras) && type_name::<A>() == type_name::<System>()
}

/// Whether `block` has the mark of one that waits.
///
/// # Safety
/// `block` is live, has a word's bytes, and no one else uses it.
pub(super) unsafe fn is_waiting(block: *const u8) -> bool {
    // SAFETY: the bytes are inside the block, and need no alignment.
    unsafe { block.cast::<[u8; size_of::<usize>()]>().read_volatile() == WAITS.to_ne_bytes() }
}

/// Keeps `block`, and frees the one that has waited longest.
///
/// # Safety
/// `block` is `System`'s, has `size` bytes and no record, and its owner has given it up.
#[inline(never)]
pub(super) unsafe fn quarantine(block: *mut u8, size: usize) {
    // SAFETY: the block is live. One that has shrunk may still take up a page.
    let room = unsafe { os::system_block_size(block) }.max(size);
    if room >= size_of::<usize>() {
        // SAFETY: `malloc` aligns for a word, and the block has room for one that no one else uses.
        let first = unsafe { block.cast::<usize>().read_volatile() };
        let address = block as usize;
        // The system would have caught it, had it been given the block.
        if first == WAITS && (SMALL.has(address) || MEDIUM.has(address) || LARGE.has(address)) {
            os::write_to_stderr("heaplens: double free detected\n");
            std::process::abort();
        }
        // SAFETY: the same word.
        unsafe { block.cast::<usize>().write_volatile(WAITS) };
    }
    let mode = own_mode();
    // SAFETY: the state is the calling thread's, and there is no move.
    unsafe { hook::record_without_stack(local(), block as usize, size, None) };
    drop(mode);
    let oldest = match room {
        0..=SMALL_BYTES => SMALL.exchange(block as usize),
        _ if room <= MEDIUM_BYTES => MEDIUM.exchange(block as usize),
        _ => LARGE.exchange(block as usize),
    };
    if oldest != 0 {
        let oldest = hook::usual::freeing(oldest as *mut u8);
        // SAFETY: the swap took the only copy of the address of a block that was given up.
        in_allocator(|| unsafe { os::free_system_block(oldest) });
    }
}
