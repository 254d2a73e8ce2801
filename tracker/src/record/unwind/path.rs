//! A stack as a plain list, and the depth limit.

use crate::record::memory::PageVec;
use crate::record::stacks::{ROOT_HASH, Stacks, Step, extend_hash, location_key};

/// A deeper stack keeps this many frames of each end, with a gap between them.
pub const INNER_FRAMES: usize = 384;
pub const OUTER_FRAMES: usize = 128;
pub const DEPTH_LIMIT: usize = INNER_FRAMES + OUTER_FRAMES;

/// Innermost frame first.
pub struct Path(PageVec<Step>);

impl Path {
    /// It has room for some frames from the start, so that a stack that outgrows our memory still
    /// has its inner end, and a frame to turn into the gap.
    pub fn new() -> Option<Self> {
        let mut steps = PageVec::new();
        steps.push(Step::GAP)?;
        steps.truncate(0);
        Some(Self(steps))
    }

    pub fn clear(&mut self) {
        self.0.truncate(0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds the next caller. If our memory ran out, ends the path in a gap and returns false.
    pub fn push(&mut self, step: Step) -> bool {
        let pushed = self.0.push(step).is_some();
        if !pushed && let Some(last) = self.0.last_mut() {
            *last = Step::GAP;
        }
        pushed
    }

    /// Applies the depth limit, and returns the stack's hash.
    pub fn finish(&mut self) -> u64 {
        let depth = self.0.len();
        if depth > DEPTH_LIMIT {
            self.0.copy_within(depth - OUTER_FRAMES.., INNER_FRAMES + 1);
            self.0[INNER_FRAMES] = Step::GAP;
            self.0.truncate(DEPTH_LIMIT + 1);
        }
        let steps = &*self.0;
        let (mut hash, mut index) = (ROOT_HASH, steps.len());
        while index > 0 {
            index -= 1;
            let step = &steps[index];
            hash = extend_hash(hash, location_key(step.address, step.module));
        }
        hash
    }

    pub fn intern(&self, stacks: &mut Stacks) -> Option<u32> {
        let mut stack = stacks.root()?;
        for &step in self.0.iter().rev() {
            // SAFETY: `stacks` gave the id.
            stack = unsafe { stacks.callee(stack, step) }?;
        }
        Some(stack)
    }
}
