//! Keeps stale pointers from hiding lost blocks, in a program that has leak tests or checks.
//!
//! - Reused memory has old pointers wherever its new owner never writes. So a new block is cleared.
//! - A dangling pointer can equal the address of a newer block. So a freed block waits in a
//!   quarantine before the system gets it back. Meanwhile it is recorded as heaplens's own.
//!
//! Only blocks of `System` are quarantined: another allocator may count its calls, and a test may
//! rely on that.

use std::alloc::{GlobalAlloc, Layout, System};
use std::any::type_name;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::flags::{FLAGS, HAS_QUARANTINE, IS_SPARSE};
use super::hook;
use super::intrinsics::deref;
use super::local::{Mode, ModeGuard, in_allocator, local};
use crate::os;

/// Clearing takes time, and a larger block is seldom searched for words without a type.
const MAX_CLEARED_BYTES: usize = 1 << 20;
/// A larger block may grow in place: copying it at each small step would take quadratic time.
pub(super) const MAX_MOVED_BYTES: usize = 4 << 10;

/// The latest freed blocks of some sizes. Each ring holds about 4 MiB at most.
struct Ring<const SLOTS: usize> {
    next: AtomicUsize,
    /// 0, or an address, negated so that a capture does not take it for a reference.
    slots: [AtomicUsize; SLOTS],
}

/// The first word of a quarantined block. Only a block that has it is checked for a double free.
const POISON: usize = usize::MAX / 255 * 0xdf;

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
        slots.any(|slot| slot.load(Ordering::Acquire) == address.wrapping_neg())
    }
}

/// Leak tests call it before `main`: what the harness frees as it starts is what a test is given next.
pub extern "C" fn enable_quarantine() {
    FLAGS.fetch_or(HAS_QUARANTINE, Ordering::SeqCst);
}

/// Whether it is enabled, and the calling thread is running the program's code.
#[inline(never)]
fn is_enabled(flags: usize) -> bool {
    // SAFETY: only this thread uses its `Local`.
    flags & (HAS_QUARANTINE | IS_SPARSE) == HAS_QUARANTINE
        && unsafe { deref(local()).mode as u8 } <= Mode::Unlisted as u8
}

/// Clears the bytes from `start` to `size`.
///
/// # Safety
/// `block` is null, or has `size` bytes of which its owner has written none from `start` on.
#[inline(never)]
pub(super) unsafe fn clear(flags: usize, block: *mut u8, start: usize, size: usize) {
    if block as usize != 0 && start < size && is_enabled(flags) {
        // SAFETY: the range is inside the block, and holds no value.
        unsafe { os::clear(block.add(start), MAX_CLEARED_BYTES.min(size - start)) };
    }
}

/// Whether a block of `A`'s that is freed now goes to [`push`].
#[inline(never)]
pub(super) fn is_quarantined<A>(flags: usize, layout: Layout) -> bool {
    // `TypeId` would need `A: 'static`, which `Tracker` does not ask for.
    layout.size().max(layout.align()) <= LARGE_BYTES
        && is_enabled(flags)
        && type_name::<A>() == type_name::<System>()
}

/// Whether `block` starts with `POISON`.
///
/// # Safety
/// `block` is live, has a word's bytes, and no one else uses it.
pub(super) unsafe fn is_poisoned(block: *const u8) -> bool {
    // SAFETY: the bytes are inside the block, and need no alignment.
    unsafe { block.cast::<[u8; size_of::<usize>()]>().read_volatile() == POISON.to_ne_bytes() }
}

/// Quarantines `block`, and frees the one that has waited longest.
///
/// # Safety
/// `block` is one that `is_quarantined`, has `layout` and no record, and its owner has given it up.
#[inline(never)]
pub(super) unsafe fn push(block: *mut u8, layout: Layout) {
    // SAFETY: it is a live block of `System`'s, with that layout.
    let Some((block, size)) = (unsafe { os::system_block(block, layout) }) else {
        // SAFETY: the block is `System`'s, and is not used again.
        return in_allocator(|| unsafe { System.dealloc(block, layout) });
    };
    // SAFETY: the block is live. One that has shrunk may still take up a page.
    let usable = unsafe { os::system_block_size(block) }.max(size);
    if usable >= size_of::<usize>() {
        // SAFETY: `malloc` aligns for a word, and the block is large enough and has no other user.
        let first = unsafe { block.cast::<usize>().read_volatile() };
        let address = block as usize;
        // `free` would have detected this, but it never got the block.
        if first == POISON && (SMALL.has(address) || MEDIUM.has(address) || LARGE.has(address)) {
            os::write_to_stderr("heaplens: double free detected\n");
            std::process::abort();
        }
        // SAFETY: the word that was just read is writable too.
        unsafe { block.cast::<usize>().write_volatile(POISON) };
    }
    // On Windows a thread can still be new after its first free, and must stay so: see `learn_parent`.
    #[cfg(windows)]
    // SAFETY: only this thread uses its `Local`.
    let phase = unsafe { (*local()).phase };
    let mode = ModeGuard::at_least(Mode::Own);
    // SAFETY: the state is the calling thread's, and there is no move.
    unsafe { hook::record_without_stack(local(), block as usize, size, None) };
    drop(mode);
    let oldest = match usable {
        0..=SMALL_BYTES => SMALL.exchange(block as usize),
        _ if usable <= MEDIUM_BYTES => MEDIUM.exchange(block as usize),
        _ => LARGE.exchange(block as usize),
    };
    if oldest != 0 {
        let oldest = hook::fast_path::freeing(oldest as *mut u8);
        // SAFETY: the swap took the only copy of the address of a block that was given up.
        in_allocator(|| unsafe { os::free_system_block(oldest) });
    }
    #[cfg(windows)]
    // SAFETY: only this thread uses its `Local`.
    unsafe {
        (*local()).phase = phase
    };
}
