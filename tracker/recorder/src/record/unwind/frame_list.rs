//! A stack as a plain list, and the limits on its depth and on the tree of all stacks.

use crate::record::memory::PageVec;
use crate::record::stacks::{GAP, ROOT_HASH, Stacks, Step, extend_hash, location_key};

/// A deeper stack keeps this many frames of each end, with a gap between them.
pub const INNER_FRAMES: usize = 384;
pub const OUTER_FRAMES: usize = 128;
pub const DEPTH_LIMIT: usize = INNER_FRAMES + OUTER_FRAMES;

/// Once the tree has this many nodes, a new stack loses its recursion, which is what makes the
/// number of stacks unbounded. It keeps its two ends, and between them each other frame once.
const MAX_NODES_UNCUT: usize = 5 << 18;
/// After this many more nodes only the ends are kept, and after each further such step they are
/// halved.
const NODES_PER_HALVING: usize = 1 << 16;
const MIN_END_FRAMES: usize = 16;
/// From here on every new stack is cut, and its ends are halved until nothing is left of them.
const MAX_NODES: usize = 1 << 23;

/// Whether new stacks are stored whole.
#[inline(always)]
pub fn keeps_whole_stacks(stacks: &Stacks) -> bool {
    stacks.nodes.count() < MAX_NODES_UNCUT
}

/// Innermost frame first.
pub struct FrameList(PageVec<Step>);

impl FrameList {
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

    /// Adds the next caller. If our memory ran out, ends the list in a gap and returns false.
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
        let steps = &*self.0;
        let (mut inner, mut middle, mut keeps_middle) = (steps.len(), 0..0, false);
        if !keeps_whole_stacks(stacks) && !stacks.has(steps) {
            let halvings_past =
                |nodes| Some(stacks.nodes.count().checked_sub(nodes)? / NODES_PER_HALVING);
            let halved =
                |frames: usize, times: usize| frames.checked_shr(times as u32).unwrap_or(0);
            let halvings = halvings_past(MAX_NODES_UNCUT).unwrap_or(0);
            let max_frames = match halvings_past(MAX_NODES) {
                Some(halvings) => halved(MIN_END_FRAMES, halvings),
                None if until_recursion(steps.iter()) == steps.len() => steps.len(),
                None => halved(OUTER_FRAMES, halvings.saturating_sub(1)).max(MIN_END_FRAMES),
            };
            inner = until_recursion(steps.iter().take(max_frames));
            middle = inner..steps.len() - until_recursion(steps.iter().rev().take(max_frames));
            keeps_middle = halvings == 0;
        }
        let is_elsewhere = |at: usize| {
            let is_same = |step: &Step| step.address == steps[at].address;
            steps[..inner].iter().any(is_same) || steps[at + 1..].iter().any(is_same)
        };
        let (mut stack, mut is_after_gap) = (stacks.root()?, false);
        for at in (0..steps.len()).rev() {
            let is_cut = middle.contains(&at) && (!keeps_middle || is_elsewhere(at));
            // One gap stands for all that is cut, or else their places would tell stacks apart.
            if !is_cut || !std::mem::replace(&mut is_after_gap, true) {
                let step = if is_cut { Step::GAP } else { steps[at] };
                // SAFETY: `stacks` gave the id.
                stack = unsafe { stacks.callee(stack, step) }?;
            }
        }
        Some(stack)
    }
}

/// How many steps come before the first gap, or the first that has come before.
fn until_recursion<'a>(steps: impl Iterator<Item = &'a Step> + Clone) -> usize {
    let is_new = |&(at, step): &(usize, &Step)| {
        let mut earlier = steps.clone().take(at);
        step.address != GAP && earlier.all(|other| other.address != step.address)
    };
    steps.clone().enumerate().take_while(is_new).count()
}
