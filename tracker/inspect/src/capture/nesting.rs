//! Fits the marks of named heaps into the blocks that they lie in, so that no byte counts twice.
//!
//! A block that has marks in it, handed out or returned, is the memory of their heap. It gets that
//! heap's cache stack, or gives way altogether to a mark that fills it.

use std::cmp::Reverse;

use heaplens_analysis::model::heap::Block;
use heaplens_analysis::model::heaps::{Heaps, Misuse, MisuseKind};

#[derive(Clone, Copy, Debug)]
pub(super) struct Mark {
    pub block: Block,
    pub heap: u16,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    HandedOut,
    /// Returned, or handed out inside `untracked` or a pause.
    Cached,
}

/// A mark is never older than the block around it, but for this many ticks that order equal marks.
/// One that is was left in memory that heaplens did not see go, such as an unmapped arena.
const AGE_SLACK: u32 = 8;

/// A block or a handed-out mark that later marks may lie in.
struct Open {
    block: Block,
    /// `None` for a block of the live table.
    heap: Option<u16>,
    /// Its place in the result.
    at: usize,
    /// The heap of the first mark in it.
    backs: Option<u16>,
    handed_out: u64,
    is_filled_by_one: bool,
}

struct Nesting<'a> {
    heaps: &'a mut Heaps,
    /// Outermost first.
    open: Vec<Open>,
    result: Vec<Block>,
}

/// Returns the blocks in the order that `Heaps::parents` describes, and adds up each heap's figures.
pub(super) fn nest(blocks: &[Block], mut marks: Vec<Mark>, heaps: &mut Heaps) -> Vec<Block> {
    // In place, since there may be millions.
    marks.sort_unstable_by_key(|Mark { block, state, .. }| {
        let is_cached = *state == State::Cached;
        (
            block.address,
            is_cached,
            Reverse(block.size),
            Reverse(block.age_ticks),
        )
    });
    let mut nesting = Nesting {
        heaps,
        open: Vec::new(),
        result: Vec::with_capacity(blocks.len() + marks.len()),
    };
    let mut rest = blocks;
    for mut mark in marks {
        let (passed, later) =
            rest.split_at(rest.partition_point(|it| it.address <= mark.block.address));
        rest = later;
        if let Some((last, others)) = passed.split_last() {
            nesting.close_before(u64::MAX);
            nesting.result.extend_from_slice(others);
            nesting.push(*last, None);
        }
        nesting.close_before(mark.block.address);
        if mark.state == State::Cached {
            nesting.add_cached(mark);
            continue;
        }
        let next_block = rest.first().map_or(u64::MAX, |it| it.address);
        let around = nesting.open.first().filter(|it| it.heap.is_none());
        let limit = around.map_or(next_block, |it| it.block.end());
        if mark.block.end() > limit {
            mark.block.size = limit - mark.block.address;
            nesting.count_overlap(&mark);
        }
        nesting.add_handed_out(mark);
    }
    nesting.close_before(u64::MAX);
    nesting.result.extend_from_slice(rest);
    nesting.heaps.lent.sort_by_key(|block| block.address);
    nesting.result
}

impl Nesting<'_> {
    fn push(&mut self, block: Block, heap: Option<u16>) {
        self.open.push(Open {
            block,
            heap,
            at: self.result.len(),
            backs: None,
            handed_out: 0,
            is_filled_by_one: false,
        });
        self.result.push(block);
    }

    fn add_cached(&mut self, mark: Mark) {
        let holds_it = |it: &&mut Open| it.block.end() >= mark.block.end();
        // One in a block of its own heap is left from before that was handed out.
        if self.open.iter().all(|it| it.heap != Some(mark.heap))
            && let Some(around) = self.open.iter_mut().rfind(holds_it)
            && mark.block.age_ticks <= around.block.age_ticks.saturating_add(AGE_SLACK)
        {
            around.backs.get_or_insert(mark.heap);
        }
    }

    fn add_handed_out(&mut self, mark: Mark) {
        let reaches_out = |it: &Open| it.block.end() < mark.block.end();
        if self
            .open
            .iter()
            .any(|it| it.heap == Some(mark.heap) || reaches_out(it))
        {
            return self.count_overlap(&mark);
        }
        match self.open.last_mut() {
            Some(around) => {
                around.backs.get_or_insert(mark.heap);
                around.handed_out += mark.block.size;
                around.is_filled_by_one = mark.block.size == around.block.size;
            }
            None => self.heaps.loose.push(mark.block.address),
        }
        self.push(mark.block, Some(mark.heap));
    }

    fn count_overlap(&mut self, mark: &Mark) {
        let (heap, kind, stack) = (mark.heap, MisuseKind::Overlap, mark.block.stack);
        let is_like = |it: &&mut Misuse| (it.heap, it.kind, it.stack) == (heap, kind, stack);
        match self.heaps.misuses.iter_mut().find(is_like) {
            Some(known) => known.count += 1,
            None => self.heaps.misuses.push(Misuse {
                heap,
                kind,
                stack,
                count: 1,
            }),
        }
    }

    /// Finishes the open blocks that end at or before `address`.
    fn close_before(&mut self, address: u64) {
        while let Some(done) = self.open.pop_if(|it| it.block.end() <= address) {
            let list = &mut self.heaps.list;
            if let Some(heap) = list.iter_mut().find(|it| Some(it.id) == done.heap) {
                heap.used_bytes += done.block.size;
                heap.used_blocks += 1;
            }
            let Some(heap) = list.iter_mut().find(|it| Some(it.id) == done.backs) else {
                continue;
            };
            heap.cached_bytes += done.block.size - done.handed_out;
            self.result[done.at].stack = heap.cache_stack.unwrap_or(done.block.stack);
            if done.heap.is_some() {
                self.heaps.lent.push(done.block);
            } else if done.is_filled_by_one {
                self.result.remove(done.at);
            }
        }
    }
}
