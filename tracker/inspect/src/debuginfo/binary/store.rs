//! An owner for bytes that parsed debug info borrows.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Keeps bytes for `'data`.
#[derive(Clone, Copy)]
pub(super) enum Store<'data> {
    Forever,
    In(&'data Arena),
}

impl<'data> Store<'data> {
    pub fn keep(self, bytes: Vec<u8>) -> &'data [u8] {
        match self {
            Self::Forever => bytes.leak(),
            Self::In(arena) => arena.keep(bytes),
        }
    }
}

/// Grows through a shared reference. Buffer `n` is at the end of the path that the bits of `n`
/// spell in a binary tree, so no buffer ever moves.
#[derive(Default)]
pub(super) struct Arena {
    root: Slot,
    len: AtomicUsize,
}

#[derive(Default)]
struct Slot {
    bytes: OnceLock<Vec<u8>>,
    children: OnceLock<Box<[Slot; 2]>>,
}

impl Arena {
    fn keep(&self, bytes: Vec<u8>) -> &[u8] {
        let mut path = self.len.fetch_add(1, Ordering::Relaxed) + 1;
        let mut slot = &self.root;
        while path > 1 {
            slot = &slot.children.get_or_init(Box::default)[path & 1];
            path >>= 1;
        }
        slot.bytes.get_or_init(|| bytes)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_buffer_has_its_own_slot() {
        let arena = super::Arena::default();
        let kept: Vec<_> = (0..=255).map(|byte| arena.keep(vec![byte])).collect();
        assert_eq!(kept.concat(), (0..=255).collect::<Vec<u8>>());
    }
}
