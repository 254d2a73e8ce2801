//! Which optional features the hook must handle. They share one word, so that a program that uses
//! none pays one load.

use std::sync::atomic::AtomicUsize;

use super::intrinsics::load_acquire;

pub(super) static FLAGS: AtomicUsize = AtomicUsize::new(0);

/// A named heap has been used.
pub(super) const HAS_MARKS: usize = 1;
/// More than one has, so marks may nest.
pub(super) const HAS_MULTIPLE_HEAPS: usize = 1 << 1;
/// `malloc` is tracked.
pub(super) const HAS_NATIVE: usize = 1 << 2;
pub(super) const IS_PAUSED: usize = 1 << 3;
pub(super) const IS_SAMPLING: usize = 1 << 4;
/// New blocks are cleared, and freed ones wait in a quarantine.
pub(super) const HAS_QUARANTINE: usize = 1 << 5;
/// Paused or sampling: most blocks get no record.
pub(super) const IS_SPARSE: usize = IS_PAUSED | IS_SAMPLING;

#[inline(always)]
pub(super) fn has_flag(any_of: usize) -> bool {
    load_acquire(&FLAGS) & any_of != 0
}

#[inline(always)]
pub fn tracks_native() -> bool {
    has_flag(HAS_NATIVE)
}
