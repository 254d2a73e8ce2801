//! What the hook must see to besides recording every block. It is one word, so that most programs
//! pay one load for all of it.

use std::sync::atomic::AtomicUsize;

use super::word::load_acquire;

pub(super) static EXTRAS: AtomicUsize = AtomicUsize::new(0);

/// A named heap has been used.
pub(super) const HAS_MARKS: usize = 1;
/// So has a second one, so marks may nest.
pub(super) const HAS_RIVALS: usize = 1 << 1;
/// `malloc` is tracked.
pub(super) const HAS_NATIVE: usize = 1 << 2;
pub(super) const IS_PAUSED: usize = 1 << 3;
pub(super) const IS_SAMPLING: usize = 1 << 4;
/// The program has leak tests: see `fresh`.
pub(super) const WANTS_FRESH_BLOCKS: usize = 1 << 5;
/// Paused or sampling: most blocks get no record.
pub(super) const IS_SPARSE: usize = IS_PAUSED | IS_SAMPLING;

#[inline(always)]
pub(super) fn has_extra(any_of: usize) -> bool {
    load_acquire(&EXTRAS) & any_of != 0
}

#[inline(always)]
pub fn tracks_native() -> bool {
    has_extra(HAS_NATIVE)
}
