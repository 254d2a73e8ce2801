//! What `#[heaplens::allocator]` and `#[heaplens::deallocator]` expand to.

use super::{Heap, HeapBlock};

/// Where a block's size comes from.
#[derive(Clone, Copy)]
pub enum Size {
    /// From its value.
    Own,
    /// This many bytes of no known type.
    Bytes(usize),
    /// This many values of the type that it points to.
    Elements(usize),
}

/// The heap of one attribute.
#[track_caller]
pub const fn heap(name: &'static str, module_path: &'static str) -> Heap {
    Heap::in_module(name, module_path)
}

/// Whether the program has a tracker.
#[inline(always)]
pub fn is_tracking() -> bool {
    #[cfg(feature = "tracking")]
    return heaplens_recorder::record::has_started();
    #[cfg(not(feature = "tracking"))]
    false
}

/// Makes the compiler infer `FnOnce` for a closure, so that it can return what it borrows.
#[inline(always)]
pub fn once<R, F: FnOnce() -> R>(body: F) -> F {
    body
}

/// How many blocks this thread has handed out. An allocator reads it on entry and passes it to
/// [`Block::hand_out`] as `since`, so that a block from a nested allocator is not marked twice.
#[inline(always)]
pub fn hand_outs() -> usize {
    #[cfg(feature = "tracking")]
    if is_tracking() {
        return heaplens_recorder::record::hand_outs();
    }
    0
}

/// The `since` of an async allocator, which may change threads.
pub const ANY_HAND_OUTS: usize = usize::MAX;

/// A block to mark as handed out. It is separate from the value, which can then stay in registers.
#[derive(Clone, Copy, Default)]
pub struct Block {
    address: *const u8,
    size: usize,
    type_name: &'static str,
}

impl Block {
    /// The block of `value`, which is empty if there is none.
    #[inline(always)]
    pub fn of<B: HeapBlock>(value: &B, size: Size) -> Self {
        let Some((address, own_size)) = value.extent() else {
            return Self::default();
        };
        let (size, type_name) = match size {
            Size::Own => (own_size, B::shown_type()),
            Size::Bytes(bytes) if bytes == own_size && own_size > 1 => (own_size, B::shown_type()),
            Size::Bytes(bytes) => (bytes, ""),
            Size::Elements(count) => (count.saturating_mul(own_size), ""),
        };
        Self {
            address,
            size,
            type_name,
        }
    }

    /// Marks it.
    #[inline(always)]
    pub fn hand_out(self, heap: &Heap, since: usize) {
        heap.hand_out(self.address, self.size, self.type_name, Some(since));
    }
}

/// Marks the block of `value` as returned. `is_parameter` says that the caller passed it in.
#[inline(always)]
#[cfg_attr(not(feature = "tracking"), allow(unused_variables))]
pub fn take_back<B: HeapBlock>(heap: &Heap, value: &B, size: Size, is_parameter: bool) {
    #[cfg(feature = "tracking")]
    if let Some((block, own_size)) = value.extent() {
        use heaplens_recorder::record::{self, Returned};
        let returned = match (B::owns_memory(), is_parameter) {
            (true, _) => Returned::OwningValue,
            (false, true) => Returned::Pointer,
            (false, false) => Returned::Address,
        };
        match (size, own_size) {
            (Size::Bytes(0) | Size::Elements(0), _) | (Size::Own | Size::Elements(_), 0) => {}
            _ => record::take_back(&heap.key, block as usize, returned),
        }
    }
}
