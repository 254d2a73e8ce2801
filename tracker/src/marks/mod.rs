//! Marks, with which a custom allocator reports its blocks. Without the feature `tracking` they are
//! all that is left of heaplens, and do nothing.

#[cfg(feature = "allocator-api2")]
mod adapter;
mod block;
pub mod expansion;
mod native;

use std::fmt;

#[cfg(feature = "tracking")]
use heaplens_recorder::record;

#[cfg(feature = "allocator-api2")]
pub use self::adapter::Marked;
pub use self::block::HeapBlock;

/// The heap of a custom allocator, marked by hand. [`allocator`](macro@crate::allocator) and
/// [`deallocator`](macro@crate::deallocator) do the same for a function.
///
/// A block belongs to the stack and the scope that it is handed out to. The memory that it was cut
/// from counts as *cached* by the heap, and is not a leak. The marks do nothing in a program that
/// has no tracker, and never panic: a contradiction is counted, and snapshots show it.
///
/// ```
/// # use with_tracker as _;
/// static ARENA: heaplens::Heap = heaplens::Heap::named("arena");
///
/// let chunk = vec![0u8; 4096];
/// ARENA.allocated(chunk.as_ptr(), 100);
/// ARENA.allocated(chunk[100..].as_ptr(), 20);
/// assert_eq!(heaplens::snapshot().heap("arena").bytes(), 120);
///
/// ARENA.freed_within(chunk.as_ptr(), chunk.len());
/// assert_eq!(heaplens::snapshot().heap("arena").bytes(), 0);
/// ```
pub struct Heap {
    /// Has interior mutability, as the key does. Otherwise a library could use a `const` heap in ways
    /// that stop compiling once a program turns `tracking` on.
    #[cfg(not(feature = "tracking"))]
    _key: std::sync::atomic::AtomicBool,
    #[cfg(feature = "tracking")]
    key: record::HeapKey,
}

#[cfg_attr(not(feature = "tracking"), allow(unused_variables))]
impl Heap {
    /// Within one package a name means one heap, in attributes too. Keep it in a `static`.
    ///
    /// ```
    /// # use with_tracker as _;
    /// static SLAB: heaplens::Heap = heaplens::Heap::named("slab");
    ///
    /// let memory = vec![0u8; 4096];
    /// SLAB.allocated(memory.as_ptr(), 64);
    /// assert!(heaplens::snapshot().heaps().map(|heap| heap.name()).eq(["slab"]));
    /// ```
    #[track_caller]
    pub const fn named(name: &'static str) -> Self {
        Self::in_module(name, "")
    }

    #[track_caller]
    const fn in_module(name: &'static str, module_path: &'static str) -> Self {
        Self {
            #[cfg(not(feature = "tracking"))]
            _key: std::sync::atomic::AtomicBool::new(false),
            #[cfg(feature = "tracking")]
            key: record::HeapKey::new(record::HeapSource {
                name,
                module_path,
                place: std::panic::Location::caller(),
            }),
        }
    }

    /// Notes that the `size` bytes at `block` have been handed out. An empty block is ignored, and
    /// must not be passed to [`freed`](Self::freed).
    ///
    /// ```
    /// # use with_tracker as _;
    /// static SLAB: heaplens::Heap = heaplens::Heap::named("slab");
    ///
    /// let memory = vec![0u8; 4096];
    /// SLAB.allocated(memory[64..].as_ptr(), 64);
    /// assert_eq!(heaplens::snapshot().heap("slab").bytes(), 64);
    /// ```
    #[inline(always)]
    pub fn allocated(&self, block: *const u8, size: usize) {
        if expansion::is_tracking() {
            self.hand_out_by_hand(block, size);
        }
    }

    /// Notes that a block has been returned. Call it before the memory can be handed out again, or freed.
    ///
    /// ```
    /// # use with_tracker as _;
    /// static SLAB: heaplens::Heap = heaplens::Heap::named("slab");
    ///
    /// let memory = vec![0u8; 4096];
    /// SLAB.allocated(memory.as_ptr(), 64);
    /// SLAB.freed(memory.as_ptr());
    /// assert_eq!(heaplens::snapshot().heap("slab").blocks(), 0);
    /// ```
    #[inline(always)]
    pub fn freed(&self, block: *const u8) {
        #[cfg(feature = "tracking")]
        if record::has_started() {
            record::take_back(&self.key, block as usize, record::Returned::Address);
        }
    }

    /// Notes that all blocks that start in the `len` bytes at `chunk` are gone, as when an arena is
    /// reset.
    ///
    /// Freeing memory of the global allocator ends the blocks in it without this. Memory from
    /// anywhere else, such as a mapping or the stack, needs it before it goes away.
    ///
    /// ```
    /// # use with_tracker as _;
    /// static SLAB: heaplens::Heap = heaplens::Heap::named("slab");
    ///
    /// let memory = vec![0u8; 4096];
    /// memory.chunks(1024).for_each(|slot| SLAB.allocated(slot.as_ptr(), 64));
    /// SLAB.freed_within(memory.as_ptr(), 2048);
    /// assert_eq!(heaplens::snapshot().heap("slab").blocks(), 2);
    /// ```
    #[inline(always)]
    pub fn freed_within(&self, chunk: *const u8, len: usize) {
        #[cfg(feature = "tracking")]
        if record::has_started() {
            record::free_within(&self.key, chunk as usize, len);
        }
    }

    #[inline(never)]
    fn hand_out_by_hand(&self, block: *const u8, size: usize) {
        self.hand_out(block, size, "", None);
    }

    /// Call it only if there is a tracker, and from a function that is not inlined, so that it adds
    /// exactly one frame to the recorded stack.
    #[inline(always)]
    fn hand_out(
        &self,
        block: *const u8,
        size: usize,
        type_name: &'static str,
        since: Option<usize>,
    ) {
        #[cfg(feature = "tracking")]
        record::hand_out(&self.key, block as usize, size, type_name, since);
    }
}

impl fmt::Debug for Heap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut heap = f.debug_struct("Heap");
        #[cfg(feature = "tracking")]
        heap.field("name", &self.key.source.name);
        heap.finish_non_exhaustive()
    }
}
