//! The allocator that users install.

use std::alloc::{GlobalAlloc, Layout, System};

use super::heaps::{EXTRAS, HAS_MARKS, lift_marks, lower_marks, release_marks, tracks_native};
use super::hook;
use super::live::Move;
use super::local::in_allocator;
use super::word::load_acquire;

/// A global allocator that records every live block with its call stack, and leaves the
/// allocating to `A`.
///
/// ```
/// #[global_allocator]
/// static ALLOC: heaplens::Tracker = heaplens::Tracker::system();
///
/// fn main() {
///     let numbers = std::hint::black_box(vec![0u8; 1000]);
///     assert!(heaplens::snapshot().bytes() >= numbers.len() as u64);
/// }
/// ```
#[derive(Debug, Default)]
pub struct Tracker<A = System> {
    inner: A,
}

impl Tracker<System> {
    /// Tracks the system's allocator.
    pub const fn system() -> Self {
        Self::new(System)
    }
}

impl<A> Tracker<A> {
    /// Tracks another allocator, as in `Tracker::new(MiMalloc)`.
    pub const fn new(inner: A) -> Self {
        Self { inner }
    }

    /// The allocator that is tracked.
    pub const fn inner(&self) -> &A {
        &self.inner
    }
}

/// Calls the wrapped allocator. Where `malloc` is tracked, it must not record the block again.
macro_rules! forward {
    ($call:expr) => {
        if tracks_native() {
            in_allocator(|| $call)
        } else {
            $call
        }
    };
}

// These methods are compiled with the user's crate, so they only forward. Inlining them leaves
// one frame fewer to unwind.
// SAFETY: every request goes to `inner` unchanged, and its answer comes back unchanged.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Tracker<A> {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        let block = unsafe { forward!(self.inner.alloc(layout)) };
        hook::allocated(block, layout.size(), None)
    }

    #[inline(always)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        let block = unsafe { forward!(self.inner.alloc_zeroed(layout)) };
        hook::allocated(block, layout.size(), None)
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // The record goes first: once the block is free, another thread can be given its address.
        hook::freeing(block as usize);
        // SAFETY: the caller's promises are passed on.
        unsafe {
            match load_acquire(&EXTRAS) {
                0 => self.inner.dealloc(block, layout),
                extras => {
                    if extras & HAS_MARKS != 0 {
                        release_marks(block as usize, layout.size());
                    }
                    forward!(self.inner.dealloc(block, layout));
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let moving = Move::NONE;
        // SAFETY: `moving` stays in place until `allocated` ends the move, since an allocator
        // must not unwind. The caller's promises are passed on.
        unsafe {
            let is_moving = hook::moving(block as usize, &moving);
            let has_marks =
                load_acquire(&EXTRAS) & HAS_MARKS != 0 && lift_marks(block as usize, layout.size());
            let new_block = forward!(self.inner.realloc(block, layout, size));
            hook::allocated(
                new_block,
                size,
                if is_moving { Some(&moving) } else { None },
            );
            if has_marks {
                match new_block as usize {
                    0 => lower_marks(block as usize, layout.size(), layout.size()),
                    address => lower_marks(address, layout.size(), size),
                }
            }
            new_block
        }
    }
}
