//! The allocator that users install.

use std::alloc::{GlobalAlloc, Layout, System};

use super::flags::{FLAGS, HAS_MARKS, HAS_NATIVE, HAS_QUARANTINE, IS_SPARSE};
use super::heaps::{release_marks, restore_marks, take_marks};
use super::intrinsics::load_acquire;
use super::live::Move;
use super::local::in_allocator;
use super::sampling::{needs_hook_to_free, skips_hook};
use super::{hook, quarantine};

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
    ($flags:ident, $call:expr) => {
        if $flags & const { HAS_NATIVE | HAS_MARKS } != 0 {
            in_allocator(move || $call)
        } else {
            $call
        }
    };
}

/// Records a block that is new.
macro_rules! allocated {
    ($flags:ident, $block:ident, $size:expr) => {
        if $flags & IS_SPARSE == 0 {
            hook::allocated_fast($block, $size)
        } else if skips_hook($block as usize, $size) {
            $block
        } else {
            hook::allocated($block, $size, None)
        }
    };
}

/// Spares the call of the hook where most blocks have no record.
macro_rules! may_be_recorded {
    ($flags:ident, $block:ident) => {
        $flags & IS_SPARSE == 0 || needs_hook_to_free($block as usize)
    };
}

impl<A: GlobalAlloc> Tracker<A> {
    /// `alloc` for an over-aligned layout, where `System` needs a variable on the stack. Keeping
    /// that out of line lets `alloc` tail-call the hook, which then sees its caller's address at
    /// once.
    ///
    /// # Safety
    /// `layout` is not empty.
    #[inline(never)]
    unsafe fn alloc_aligned(&self, layout: Layout, flags: usize) -> *mut u8 {
        // SAFETY: `layout` is valid and not empty, as `GlobalAlloc` requires of our caller.
        unsafe { forward!(flags, self.inner.alloc(layout)) }
    }

    /// Out of line, it lets a free that needs no hook save no register.
    ///
    /// # Safety
    /// `block` is a live block of this allocator with `layout`, which the caller gives up.
    #[cfg_attr(debug_assertions, inline(always))]
    #[cfg_attr(not(debug_assertions), inline(never))]
    unsafe fn forget_and_free(&self, block: *mut u8, layout: Layout, flags: usize) {
        let block = hook::fast_path::freeing(block);
        if flags & HAS_MARKS != 0 {
            release_marks(block as usize, layout.size());
        }
        // SAFETY: the caller has given the block up, and its record is gone.
        unsafe {
            if flags & HAS_QUARANTINE != 0 && quarantine::is_quarantined::<A>(flags, layout) {
                quarantine::push(block, layout);
            } else {
                forward!(flags, self.inner.dealloc(block, layout));
            }
        }
    }

    /// `realloc` for a block of heaplens's, whose contents must never be in memory that has no
    /// record.
    ///
    /// # Safety
    /// The conditions of `GlobalAlloc::realloc` hold.
    #[inline(never)]
    unsafe fn realloc_own(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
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

    /// `realloc` that clears what it adds. The quarantine, if it is on, must get a block that moves.
    ///
    /// # Safety
    /// The conditions of `GlobalAlloc::realloc` hold, and the block has no record.
    #[inline(never)]
    unsafe fn realloc_cleared(
        &self,
        block: *mut u8,
        layout: Layout,
        size: usize,
        flags: usize,
    ) -> *mut u8 {
        let old_size = layout.size();
        let must_move = old_size < size
            && old_size <= quarantine::MAX_MOVED_BYTES
            && quarantine::is_quarantined::<A>(flags, layout);
        // SAFETY: `realloc`'s caller vouches for the new layout, and gives the old block up if
        // there is a new one. That is the larger, and only `old_size` of its bytes are written.
        unsafe {
            let new_block = if must_move {
                let new_layout = Layout::from_size_align_unchecked(size, layout.align());
                forward!(flags, self.inner.alloc(new_layout))
            } else {
                forward!(flags, self.inner.realloc(block, layout, size))
            };
            if must_move && new_block as usize != 0 {
                new_block.copy_from_nonoverlapping(block, old_size);
                quarantine::push(block, layout);
            }
            quarantine::clear(flags, new_block, old_size, size);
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
        let flags = load_acquire(&FLAGS);
        let is_plain = cfg!(debug_assertions) || layout.align() <= layout.size().min(16);
        // SAFETY: `layout` is valid and not empty, as `GlobalAlloc` requires of our caller.
        let block = unsafe {
            if is_plain {
                forward!(flags, self.inner.alloc(layout))
            } else {
                self.alloc_aligned(layout, flags)
            }
        };
        if flags & const { IS_SPARSE | HAS_QUARANTINE } == 0 {
            return hook::allocated_fast(block, layout.size());
        }
        if flags & HAS_QUARANTINE != 0 {
            // SAFETY: the block is null, or has this size and is not yet written.
            unsafe { quarantine::clear(flags, block, 0, layout.size()) };
        }
        allocated!(flags, block, layout.size())
    }

    #[inline(always)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let flags = load_acquire(&FLAGS);
        // SAFETY: `layout` is valid and not empty, as `GlobalAlloc` requires of our caller.
        let block = unsafe { forward!(flags, self.inner.alloc_zeroed(layout)) };
        allocated!(flags, block, layout.size())
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let flags = load_acquire(&FLAGS);
        // SAFETY: `inner` made `block` with `layout`, and the caller gives it up.
        unsafe {
            // The record goes first: once the block is free, another thread can be given its
            // address.
            if flags == 0 {
                (self.inner).dealloc(hook::fast_path::freeing(block), layout);
            } else if flags & const { HAS_MARKS | HAS_NATIVE } != 0
                || may_be_recorded!(flags, block)
            {
                self.forget_and_free(block, layout, flags);
            } else {
                self.inner.dealloc(block, layout);
            }
        }
    }

    #[inline(always)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let (flags, moving) = (load_acquire(&FLAGS), Move::NONE);
        // SAFETY: `moving` stays in place until `allocated` ends the move, since an allocator
        // must not unwind. `inner` made `block` with `layout`, and `size` is valid for its
        // alignment.
        unsafe {
            if hook::is_own_block(block as usize) {
                return self.realloc_own(block, layout, size);
            }
            let is_moving = may_be_recorded!(flags, block) && hook::moving(block as usize, &moving);
            let has_marks = flags & HAS_MARKS != 0 && take_marks(block as usize, layout.size());
            let new_block = match flags & HAS_QUARANTINE {
                0 => forward!(flags, self.inner.realloc(block, layout, size)),
                _ => self.realloc_cleared(block, layout, size, flags),
            };
            if is_moving {
                hook::allocated(new_block, size, Some(&moving));
            } else {
                allocated!(flags, new_block, size);
            }
            if has_marks {
                match new_block as usize {
                    0 => restore_marks(block as usize, layout.size(), layout.size()),
                    address => restore_marks(address, layout.size(), size),
                }
            }
            new_block
        }
    }
}
