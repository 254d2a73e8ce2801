//! Fits the marks of named heaps into the blocks that they lie in, so that no byte counts twice.
//!
//! A block that has marks in it, handed out or returned, is the memory of their heap. It gets that
//! heap's cache stack, or is replaced by a mark that fills it.

use std::cmp::Reverse;

use heaplens_analysis::model::heap::Block;
use heaplens_analysis::model::heaps::{Heaps, Misuse, MisuseKind};

#[derive(Clone, Copy, Debug)]
pub(super) struct Mark {
    pub block: Block,
    pub heap: u16,
    /// Returned to its heap, or handed out inside `untracked` or a pause.
    pub is_cached: bool,
}

/// Marks of equal size are ordered by age, so one can seem this much older than the block around
/// it. One that is older still is stale: heaplens did not see its memory go, as with `munmap`.
const MAX_EXTRA_AGE_TICKS: u32 = 8;

/// A block or a handed-out mark that later marks may lie in.
struct OpenBlock {
    block: Block,
    /// `None` for a block of the live table.
    heap: Option<u16>,
    /// Its place in the result.
    at: usize,
    /// The heap of the first mark in it.
    backed_heap: Option<u16>,
    handed_out: u64,
    is_filled_by_one: bool,
}

struct MarkFitter<'a> {
    heaps: &'a mut Heaps,
    /// Outermost first.
    open: Vec<OpenBlock>,
    result: Vec<Block>,
}

/// Returns the blocks in the order that `Heaps::parents` describes, and adds up each heap's figures.
pub(super) fn fit_into_blocks(
    blocks: &[Block],
    mut marks: Vec<Mark>,
    heaps: &mut Heaps,
) -> Vec<Block> {
    // In place, since there may be millions.
    marks.sort_unstable_by_key(|mark| {
        let (size, age) = (mark.block.size, mark.block.age_ticks);
        (mark.block.address, mark.is_cached, Reverse((size, age)))
    });
    let mut fitter = MarkFitter {
        heaps,
        open: Vec::new(),
        result: Vec::with_capacity(blocks.len() + marks.len()),
    };
    let mut rest = blocks;
    for mut mark in marks {
        let count = rest.partition_point(|block| block.address <= mark.block.address);
        let (passed, later) = rest.split_at(count);
        rest = later;
        if let Some((last, others)) = passed.split_last() {
            fitter.close_before(u64::MAX);
            fitter.result.extend_from_slice(others);
            fitter.push(*last, None);
        }
        fitter.close_before(mark.block.address);
        if mark.is_cached {
            fitter.add_cached(mark);
            continue;
        }
        let next_block = rest.first().map_or(u64::MAX, |block| block.address);
        let around = fitter.open.first().filter(|open| open.heap.is_none());
        let limit = around.map_or(next_block, |open| open.block.end());
        if mark.block.end() > limit {
            mark.block.size = limit - mark.block.address;
            fitter.count_overlap(&mark);
        }
        fitter.add_handed_out(mark);
    }
    fitter.close_before(u64::MAX);
    fitter.result.extend_from_slice(rest);
    fitter.heaps.lent.sort_by_key(|block| block.address);
    fitter.result
}

impl MarkFitter<'_> {
    fn push(&mut self, block: Block, heap: Option<u16>) {
        self.open.push(OpenBlock {
            block,
            heap,
            at: self.result.len(),
            backed_heap: None,
            handed_out: 0,
            is_filled_by_one: false,
        });
        self.result.push(block);
    }

    fn add_cached(&mut self, mark: Mark) {
        let contains_mark = |open: &&mut OpenBlock| open.block.end() >= mark.block.end();
        // A cached mark inside a handed-out block of the same heap is from before that block.
        if self.open.iter().all(|open| open.heap != Some(mark.heap))
            && let Some(around) = self.open.iter_mut().rfind(contains_mark)
            && mark.block.age_ticks <= around.block.age_ticks.saturating_add(MAX_EXTRA_AGE_TICKS)
        {
            around.backed_heap.get_or_insert(mark.heap);
        }
    }

    fn add_handed_out(&mut self, mark: Mark) {
        let conflicts =
            |open: &OpenBlock| open.heap == Some(mark.heap) || open.block.end() < mark.block.end();
        if self.open.iter().any(conflicts) {
            return self.count_overlap(&mark);
        }
        match self.open.last_mut() {
            Some(around) => {
                around.backed_heap.get_or_insert(mark.heap);
                around.handed_out += mark.block.size;
                around.is_filled_by_one = mark.block.size == around.block.size;
            }
            None => self.heaps.loose.push(mark.block.address),
        }
        self.push(mark.block, Some(mark.heap));
    }

    fn count_overlap(&mut self, mark: &Mark) {
        let (heap, kind, stack) = (mark.heap, MisuseKind::Overlap, mark.block.stack);
        let is_same =
            |misuse: &&mut Misuse| (misuse.heap, misuse.kind, misuse.stack) == (heap, kind, stack);
        match self.heaps.misuses.iter_mut().find(is_same) {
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
        while let Some(done) = self.open.pop_if(|open| open.block.end() <= address) {
            let list = &mut self.heaps.list;
            if let Some(heap) = list.iter_mut().find(|heap| Some(heap.id) == done.heap) {
                heap.used_bytes += done.block.size;
                heap.used_blocks += 1;
            }
            let Some(heap) = list
                .iter_mut()
                .find(|heap| Some(heap.id) == done.backed_heap)
            else {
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
