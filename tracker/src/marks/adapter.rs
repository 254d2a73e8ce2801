//! Marks for any allocator of the crate `allocator-api2`.

// `Allocator` is an unsafe trait, and this must work without the feature `tracking`, so it cannot
// live in the recorder.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::ptr::NonNull;

use allocator_api2::alloc::{AllocError, Allocator};

use super::Heap;

/// An allocator whose blocks are in a [`Heap`]. [`Heap::mark`] makes one.
///
/// ```
/// # use with_tracker as _;
/// use allocator_api2::{alloc::Global, boxed::Box};
///
/// static NODES: heaplens::Heap = heaplens::Heap::named("nodes");
/// static IN_NODES: heaplens::Marked<Global> = NODES.mark(Global);
///
/// let _node = Box::new_in([0u8; 48], IN_NODES);
/// assert_eq!(heaplens::snapshot().heap("nodes").bytes(), 48);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Marked<A> {
    heap: &'static Heap,
    inner: A,
}

impl Heap {
    /// Marks everything that `allocator` hands out and takes back. Needs the feature
    /// `allocator-api2`, and is for version 0.2 of that crate.
    ///
    /// ```
    /// # use with_tracker as _;
    /// use allocator_api2::{alloc::Global, vec::Vec};
    ///
    /// static SCRATCH: heaplens::Heap = heaplens::Heap::named("scratch");
    ///
    /// let numbers = Vec::<u32, _>::with_capacity_in(100, SCRATCH.mark(Global));
    /// assert_eq!(heaplens::snapshot().heap("scratch").bytes(), 400);
    /// ```
    pub const fn mark<A: Allocator>(&'static self, allocator: A) -> Marked<A> {
        Marked {
            heap: self,
            inner: allocator,
        }
    }
}

type Allocated = Result<NonNull<[u8]>, AllocError>;

impl<A> Marked<A> {
    /// The allocator that is marked.
    ///
    /// ```
    /// # use with_tracker as _;
    /// use allocator_api2::{alloc::Global, boxed::Box};
    ///
    /// static NODES: heaplens::Heap = heaplens::Heap::named("nodes");
    ///
    /// let _unmarked = Box::new_in([0u8; 48], *NODES.mark(Global).inner());
    /// assert_eq!(heaplens::snapshot().heap("nodes").bytes(), 0);
    /// ```
    pub const fn inner(&self) -> &A {
        &self.inner
    }

    #[inline(always)]
    fn handed_out(&self, result: Allocated, layout: Layout) -> Allocated {
        if let Ok(block) = result {
            self.heap.allocated(block.as_ptr().cast(), layout.size());
        }
        result
    }

    #[inline(always)]
    fn returned(&self, block: NonNull<u8>, layout: Layout) {
        if layout.size() != 0 {
            self.heap.freed(block.as_ptr());
        }
    }

    /// The old block is marked as freed first: once the old block is free, another thread can be handed it.
    #[inline(always)]
    fn resized(
        &self,
        block: NonNull<u8>,
        [old, new]: [Layout; 2],
        resize: impl FnOnce() -> Allocated,
    ) -> Allocated {
        self.returned(block, old);
        let result = resize();
        if result.is_err() {
            self.heap.allocated(block.as_ptr(), old.size());
        }
        self.handed_out(result, new)
    }
}

// SAFETY: every request goes to `inner` unchanged, and its answer comes back unchanged.
unsafe impl<A: Allocator> Allocator for Marked<A> {
    fn allocate(&self, layout: Layout) -> Allocated {
        self.handed_out(self.inner.allocate(layout), layout)
    }

    fn allocate_zeroed(&self, layout: Layout) -> Allocated {
        self.handed_out(self.inner.allocate_zeroed(layout), layout)
    }

    unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
        self.returned(block, layout);
        // SAFETY: `block` came from `inner` with `layout`, since `self` hands out only its blocks.
        unsafe { self.inner.deallocate(block, layout) }
    }

    unsafe fn grow(&self, block: NonNull<u8>, old: Layout, new: Layout) -> Allocated {
        // SAFETY: `block` came from `inner` with `old`, and `new` is at least as large.
        self.resized(block, [old, new], || unsafe {
            self.inner.grow(block, old, new)
        })
    }

    unsafe fn grow_zeroed(&self, block: NonNull<u8>, old: Layout, new: Layout) -> Allocated {
        // SAFETY: `block` came from `inner` with `old`, and `new` is at least as large.
        self.resized(block, [old, new], || unsafe {
            self.inner.grow_zeroed(block, old, new)
        })
    }

    unsafe fn shrink(&self, block: NonNull<u8>, old: Layout, new: Layout) -> Allocated {
        // SAFETY: `block` came from `inner` with `old`, and `new` is no larger.
        self.resized(block, [old, new], || unsafe {
            self.inner.shrink(block, old, new)
        })
    }
}
