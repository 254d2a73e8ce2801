//! Named heaps: blocks that a custom allocator hands out, and those of C's `malloc`.
//!
//! A block's heap is a property of its stack: each call stack has a *twin* for each heap, with
//! totals of its own. Which block a mark lies in is worked out when a snapshot is taken.

mod backing;
mod marks;
mod registry;
mod stack;

use std::sync::atomic::AtomicUsize;

pub(super) use self::backing::{Backings, lift_marks, lower_marks, release_marks};
pub(crate) use self::marks::{HeapKey, free_within, hand_out, take_back};
pub(super) use self::registry::Registry;
pub(crate) use self::registry::{
    FIRST_NAMED, HeapRecord, HeapSource, MisuseKind, MisuseRecord, NATIVE, Tag, TaggedStack,
};
pub(super) use self::stack::{Job, Request, record};
use super::word::load_acquire;

/// What frees and reallocations must see to besides the live table; 0 in most programs.
pub(super) static EXTRAS: AtomicUsize = AtomicUsize::new(0);
/// A named heap has been used.
pub(super) const HAS_MARKS: usize = 1;
/// So has a second one, so marks may nest.
const HAS_RIVALS: usize = 2;
/// `malloc` is tracked.
pub(super) const HAS_NATIVE: usize = 4;

#[inline(always)]
pub(crate) fn tracks_native() -> bool {
    load_acquire(&EXTRAS) & HAS_NATIVE != 0
}
