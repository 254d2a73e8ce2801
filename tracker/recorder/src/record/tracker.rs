//! The allocator that users install.

use std::alloc::{GlobalAlloc, Layout, System};

use super::extras::{EXTRAS, HAS_MARKS, HAS_NATIVE, IS_SPARSE, WANTS_FRESH_BLOCKS};
use super::heaps::{lift_marks, lower_marks, release_marks};
use super::live::Move;
use super::local::in_allocator;
use super::sampling::{needs_hook_to_free, passes_over};
use super::word::load_acquire;
use super::{fresh, hook};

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
    ///
    /// ```standalone_crate
    /// #[global_allocator]
    /// static ALLOC: heaplens::Tracker = heaplens::Tracker::system();
    ///
    /// assert_eq!(heaplens::measure(|| Box::new(0u64)).1.live_bytes(), 8);
    /// ```
    pub const fn system() -> Self {
        Self::new(System)
    }
}

impl<A> Tracker<A> {
    /// Tracks another allocator, as in `Tracker::new(MiMalloc)`.
    ///
    /// ```standalone_crate
    /// # use std::alloc::System as MiMalloc;
    /// #[global_allocator]
    /// static ALLOC: heaplens::Tracker<MiMalloc> = heaplens::Tracker::new(MiMalloc);
    ///
    /// assert_eq!(heaplens::measure(|| Box::new(0u64)).1.live_bytes(), 8);
    /// ```
    pub const fn new(inner: A) -> Self {
        Self { inner }
    }

    /// The allocator that is tracked.
    ///
    /// ```
    /// struct Capped {
    ///     limit: usize,
    /// }
    ///
    /// static ALLOC: heaplens::Tracker<Capped> = heaplens::Tracker::new(Capped { limit: 1 << 30 });
    /// assert_eq!(ALLOC.inner().limit, 1 << 30);
    /// ```
    pub const fn inner(&self) -> &A {
        &self.inner
    }
}

/// Calls the wrapped allocator. Neither `malloc` nor a mark in it must record the block again.
macro_rules! forward {
    ($extras:ident, $call:expr) => {
        if $extras & const { HAS_NATIVE | HAS_MARKS } != 0 {
            in_allocator(move || $call)
        } else {
            $call
        }
    };
}

/// Records a block that is new.
macro_rules! allocated {
    ($extras:ident, $block:ident, $size:expr) => {
        if $extras & IS_SPARSE == 0 {
            hook::allocated_usually($block, $size)
        } else if passes_over($block as usize, $size) {
            $block
        } else {
            hook::allocated($block, $size, None)
        }
    };
}

/// Spares the call of the hook where most blocks have no record.
macro_rules! may_be_recorded {
    ($extras:ident, $block:ident) => {
        $extras & IS_SPARSE == 0 || needs_hook_to_free($block as usize)
    };
}

impl<A: GlobalAlloc> Tracker<A> {
    /// For such a layout `System` needs a variable on the stack. Out of line, that does not keep
    /// `alloc` from jumping to the hook, which then sees its caller's address at once.
    ///
    /// # Safety
    /// As for `alloc`.
    #[inline(never)]
    unsafe fn alloc_aligned(&self, layout: Layout, extras: usize) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { forward!(extras, self.inner.alloc(layout)) }
    }

    /// Out of line, it lets a free that needs no hook save no register.
    ///
    /// # Safety
    /// As for `dealloc`.
    #[cfg_attr(debug_assertions, inline(always))]
    #[cfg_attr(not(debug_assertions), inline(never))]
    unsafe fn forget_and_free(&self, block: *mut u8, layout: Layout, extras: usize) {
        let block = hook::usual::freeing(block);
        if extras & HAS_MARKS != 0 {
            release_marks(block as usize, layout.size());
        }
        // SAFETY: the caller has given the block up, and its record is gone.
        unsafe {
            if extras & WANTS_FRESH_BLOCKS != 0 && fresh::is_quarantined::<A>(extras, layout.size())
            {
                fresh::quarantine(block, layout.size());
            } else {
                forward!(extras, self.inner.dealloc(block, layout));
            }
        }
    }

    /// `realloc` for a block of heaplens's, whose contents must never be in memory that has no record.
    ///
    /// # Safety
    /// As for `realloc`.
    #[inline(never)]
    unsafe fn move_own(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the new layout, and gives the old block up if there is a
        // new one. Both have the bytes that are copied.
        unsafe {
            let new_block = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if new_block as usize != 0 {
                new_block.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            new_block
        }
    }

    /// `realloc` in a program that wants [fresh] blocks.
    ///
    /// # Safety
    /// As for `realloc`, and the block has no record.
    #[inline(never)]
    unsafe fn realloc_fresh(
        &self,
        block: *mut u8,
        layout: Layout,
        size: usize,
        extras: usize,
    ) -> *mut u8 {
        let old_size = layout.size();
        let must_move = old_size < size
            && old_size <= fresh::MAX_MOVED
            && fresh::is_quarantined::<A>(extras, old_size);
        // SAFETY: `realloc`'s caller vouches for the new layout, and gives the old block up if
        // there is a new one. That is the larger, and only `old_size` of its bytes are written.
        unsafe {
            let new_block = if must_move {
                let new_layout = Layout::from_size_align_unchecked(size, layout.align());
                forward!(extras, self.inner.alloc(new_layout))
            } else {
                forward!(extras, self.inner.realloc(block, layout, size))
            };
            if must_move && new_block as usize != 0 {
                new_block.copy_from_nonoverlapping(block, old_size);
                fresh::quarantine(block, old_size);
            }
            fresh::clear(extras, new_block, old_size, size);
            new_block
        }
    }
}

// These methods are compiled with the user's crate, so they only forward. Inlining them leaves
// one frame fewer to unwind.
// SAFETY: every block is one that `inner` made for that layout, and goes back to it at most once.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Tracker<A> {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let extras = load_acquire(&EXTRAS);
        let is_plain = cfg!(debug_assertions) || layout.align() <= layout.size().min(16);
        // SAFETY: the caller's promises are passed on.
        let block = unsafe {
            if is_plain {
                forward!(extras, self.inner.alloc(layout))
            } else {
                self.alloc_aligned(layout, extras)
            }
        };
        if extras & const { IS_SPARSE | WANTS_FRESH_BLOCKS } == 0 {
            return hook::allocated_usually(block, layout.size());
        }
        if extras & WANTS_FRESH_BLOCKS != 0 {
            // SAFETY: the block is new.
            unsafe { fresh::clear(extras, block, 0, layout.size()) };
        }
        allocated!(extras, block, layout.size())
    }

    #[inline(always)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let extras = load_acquire(&EXTRAS);
        // SAFETY: the caller's promises are passed on.
        let block = unsafe { forward!(extras, self.inner.alloc_zeroed(layout)) };
        allocated!(extras, block, layout.size())
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let extras = load_acquire(&EXTRAS);
        // SAFETY: the caller's promises are passed on.
        unsafe {
            // The record goes first: once the block is free, another thread can be given its address.
            if extras == 0 {
                (self.inner).dealloc(hook::usual::freeing(block), layout);
            } else if extras & const { HAS_MARKS | HAS_NATIVE } != 0
                || may_be_recorded!(extras, block)
            {
                self.forget_and_free(block, layout, extras);
            } else {
                self.inner.dealloc(block, layout);
            }
        }
    }

    #[inline(always)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let (extras, moving) = (load_acquire(&EXTRAS), Move::NONE);
        // SAFETY: `moving` stays in place until `allocated` ends the move, since an allocator
        // must not unwind. The caller's promises are passed on.
        unsafe {
            if hook::is_at_own_block(block as usize) {
                return self.move_own(block, layout, size);
            }
            let is_moving =
                may_be_recorded!(extras, block) && hook::moving(block as usize, &moving);
            let has_marks = extras & HAS_MARKS != 0 && lift_marks(block as usize, layout.size());
            let new_block = match extras & WANTS_FRESH_BLOCKS {
                0 => forward!(extras, self.inner.realloc(block, layout, size)),
                _ => self.realloc_fresh(block, layout, size, extras),
            };
            if is_moving {
                hook::allocated(new_block, size, Some(&moving));
            } else {
                allocated!(extras, new_block, size);
            }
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
