//! Named heaps: blocks that a custom allocator hands out, and those of C's `malloc`.
//!
//! A block's heap is a property of its stack: each call stack has a **tagged** copy for each heap,
//! with totals of its own. The block that a mark lies in is its **backing**. Which one that is, is
//! worked out when a snapshot is taken.

mod backing;
mod marks;
mod registry;
mod stack;

pub(super) use self::backing::{Backings, release_marks, restore_marks, take_marks};
pub use self::marks::{HeapKey, Returned, free_within, hand_out, hand_outs, take_back};
pub(super) use self::registry::Registry;
pub use self::registry::{
    FIRST_NAMED, HeapRecord, HeapSource, MisuseKind, MisuseRecord, NATIVE, Tag, TaggedStack,
};
#[allow(unused_imports)] // Where `malloc` can be tracked.
pub(super) use self::stack::Job;
pub(super) use self::stack::{Request, record};
