//! A stack for heaplens's own work, on a thread that has too little left.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use corosensei::stack::{Stack, StackPointer};

use super::local::local;
use super::memory;
use crate::os::linux::stack;
use crate::os::registers::CallerRegisters;

/// Unoptimised, the compressor's state is copied through several frames.
const NEEDED_BYTES: usize = 1 << 20;
/// The largest size of a page.
const GUARD_BYTES: usize = 64 << 10;
const MAPPED_BYTES: usize = GUARD_BYTES + NEEDED_BYTES;
/// The mapping ends with the registers of the frame that switched to it, which a capture reads.
pub const CALLER_BYTES: usize = size_of::<CallerRegisters>().next_multiple_of(16);

/// Mappings that are kept for the next call, or 0.
static IDLE: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];

struct OwnStack(NonNull<u8>);

impl OwnStack {
    fn take() -> Option<Self> {
        let mut idle = IDLE.iter().map(|slot| slot.swap(0, Ordering::Acquire));
        if let Some(start) = idle.find_map(|start| NonNull::new(start as *mut u8)) {
            return Some(Self(start));
        }
        let start = memory::map(MAPPED_BYTES)?;
        // SAFETY: the mapping is new, so nothing uses its start.
        unsafe { stack::make_guard(start, GUARD_BYTES) };
        Some(Self(start))
    }
}

impl Drop for OwnStack {
    fn drop(&mut self) {
        let start = self.0.as_ptr() as usize;
        let keep = |slot: &AtomicUsize| {
            let kept = slot.compare_exchange(0, start, Ordering::Release, Ordering::Relaxed);
            kept.is_ok()
        };
        if !IDLE.iter().any(keep) {
            // SAFETY: `take` mapped exactly this, and no thread runs on it.
            unsafe { memory::unmap(self.0, MAPPED_BYTES) };
        }
    }
}

// SAFETY: the memory from `limit` to `base` is mapped and aligned, and starts with a guard.
unsafe impl Stack for OwnStack {
    fn base(&self) -> StackPointer {
        self.limit().saturating_add(MAPPED_BYTES - CALLER_BYTES)
    }

    fn limit(&self) -> StackPointer {
        self.0.addr()
    }
}

/// Whether the calling thread is on its own stack, with enough of that left. May call `malloc`.
pub(super) fn has_room() -> bool {
    bytes_left().is_some_and(|left| left >= NEEDED_BYTES)
}

/// `None` on a stack that is not the thread's own. May call `malloc`.
pub fn bytes_left() -> Option<usize> {
    let local = local();
    let here = &raw const local as usize;
    // SAFETY: only this thread uses its `Local`.
    unsafe {
        if (*local).stack.end == 0 {
            (*local).stack = stack::own_bounds();
        }
        let bounds = &(*local).stack;
        bounds.contains(&here).then(|| here - bounds.start)
    }
}

/// With no memory for a stack, `work` runs in place: it checks for room before it needs much.
#[inline(never)]
pub(super) fn switch(work: &mut dyn FnMut()) {
    let Some(stack) = OwnStack::take() else {
        return work();
    };
    // SAFETY: the mapping has `CALLER_BYTES` above the base, which is aligned.
    unsafe { (stack.base().get() as *mut CallerRegisters).write(CallerRegisters::now()) };
    corosensei::on_stack(stack, work);
}
