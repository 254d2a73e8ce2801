//! What the tracer has found out about each block so far.

use std::ops::Range;

use heaplens_analysis::model::types::BlockType;

use super::Tracer;

#[derive(Clone, Copy, Default)]
pub(super) struct State {
    pub first_edge: usize,
    pub edge_count: u32,
    pub block_type: BlockType,
    /// How many owning pointers to it blocks and globals have, not counting those that may be
    /// stale.
    pub owning_pointers: u32,
    /// The same for `Weak`s.
    pub weak_pointers: u16,
    pub flags: u16,
}

pub(super) mod flag {
    /// It has its type, if any, and has been walked or queued.
    pub const CLAIMED: u16 = 1;
    /// The pointer that claimed it may be stale, so a better one may change its type.
    pub const TENTATIVE: u16 = 1 << 1;
    /// The typed walk may have missed a pointer in it.
    pub const NEEDS_SCAN: u16 = 1 << 2;
    /// The collection that owns it says that only part of it is in use.
    pub const BUFFER: u16 = 1 << 3;
    /// A block or a global points to it, or the local that claimed it as a buffer.
    pub const POINTED_TO: u16 = 1 << 4;
    /// More than one of those does.
    pub const SHARED: u16 = 1 << 5;
    /// It starts with the strong count of an `Rc` or `Arc`.
    pub const COUNTED: u16 = 1 << 6;
    /// A stack word or register points into it.
    pub const ON_STACK: u16 = 1 << 7;
    pub const OWNED_BY_LOCAL: u16 = 1 << 8;
    /// One of its `owning_pointers` is in a block whose type is a guess.
    pub const OWNED_BY_GUESS: u16 = 1 << 9;
    pub const REACHED: u16 = 1 << 10;
    /// It was allocated as a `Box`, and no pointer has said that it still has that type.
    pub const MAY_BE_REUSED: u16 = 1 << 11;
    /// A pointer agrees with the type that it was allocated as.
    pub const CONFIRMED: u16 = 1 << 12;
    /// It was allocated as a `Box`, and a pointer that may be stale gives it another type.
    pub const DISPUTED: u16 = 1 << 13;
    /// It has no layout, and only precompiled code has written it.
    pub const STD_PRIVATE: u16 = 1 << 14;
    /// A custom allocator has handed out parts of it.
    pub const BACKING: u16 = 1 << 15;
}

impl State {
    #[inline(always)]
    pub fn has(&self, flags: u16) -> bool {
        self.flags & flags == flags
    }

    /// Where its edges are in `Tracer::edges`.
    #[inline(always)]
    pub fn edges(&self) -> Range<usize> {
        self.first_edge..self.first_edge + self.edge_count as usize
    }

    /// Whether it may hold another type than the `Box` that it was allocated as.
    pub fn is_unconfirmed(&self) -> bool {
        self.has(flag::MAY_BE_REUSED) && !self.has(flag::CONFIRMED)
            || self.has(flag::DISPUTED | flag::TENTATIVE)
    }

    pub fn shown_type(&self) -> BlockType {
        guess_if(self.is_unconfirmed(), self.block_type)
    }
}

/// The same type, which is no longer certain if `is_guess`.
#[inline(always)]
pub(super) fn guess_if(is_guess: bool, block_type: BlockType) -> BlockType {
    BlockType(block_type.0 & !(is_guess as u32))
}

impl Tracer<'_, '_> {
    #[inline(always)]
    pub fn has(&self, block: u32, flags: u16) -> bool {
        self.states[block as usize].has(flags)
    }

    #[inline(always)]
    pub fn set(&mut self, block: u32, flags: u16) {
        self.states[block as usize].flags |= flags;
    }

    /// Makes the edges from `first_edge` to the latest those of `block`.
    #[inline(always)]
    pub fn set_edges(&mut self, block: u32, first_edge: usize) {
        let state = &mut self.states[block as usize];
        (state.first_edge, state.edge_count) = (first_edge, (self.edges.len() - first_edge) as u32);
    }
}
