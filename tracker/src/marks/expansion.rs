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
    return crate::record::has_started();
    #[cfg(not(feature = "tracking"))]
    false
}

/// Makes the compiler take a closure for an `FnOnce`, so that it can return what it borrows.
#[inline(always)]
pub fn once<R, F: FnOnce() -> R>(body: F) -> F {
    body
}

/// Marks the block of `value` as handed out.
#[inline(always)]
pub fn hand_out<B: HeapBlock>(heap: &Heap, value: &B, size: Size) {
    if let Some((block, own)) = value.extent() {
        let (size, type_name) = match size {
            Size::Own => (own, B::shown_type()),
            Size::Bytes(bytes) if bytes == own && own > 1 => (own, B::shown_type()),
            Size::Bytes(bytes) => (bytes, ""),
            Size::Elements(count) => (count.saturating_mul(own), ""),
        };
        heap.hand_out(block, size, type_name);
    }
}

/// Marks the block of `value` as returned.
#[inline(always)]
pub fn take_back<B: HeapBlock>(heap: &Heap, value: &B, size: Size) {
    let Some((block, own)) = value.extent() else {
        return;
    };
    let is_empty = match size {
        Size::Own => own == 0,
        Size::Bytes(bytes) => bytes == 0,
        Size::Elements(count) => count == 0 || own == 0,
    };
    if !is_empty {
        heap.take_back(block, B::owns_memory());
    }
}
