//! Doubting the blocks that a thread may be halfway through changing.
//!
//! `Vec::retain`, for one, sets the length to zero while it works, and an enum's new payload can
//! be written before its tag.

use std::collections::HashSet;
use std::ops::Range;

use heaplens_analysis::model::graph::RootKind;

use super::index::ADDRESS_MASK;
use super::threads::Held;
use super::{Tracer, flag};

/// How far behind a pointer to a collection its own pointer to a buffer can be.
const HEADER_SIZE: u64 = 32;

impl Tracer<'_, '_> {
    /// Needs the lengths of buffers, which are known once all owners are walked.
    pub fn doubt_what_is_in_use(&mut self, threads: &[Held]) {
        let mut outside_heap: Vec<_> = threads.iter().flat_map(|it| it.stacks.clone()).collect();
        let areas = self.areas;
        outside_heap.extend(areas.modules.iter().flat_map(|module| module.data.clone()));
        let thread_locals = areas
            .threads
            .iter()
            .flat_map(|thread| &thread.thread_locals);
        outside_heap.extend(thread_locals.map(|(_, range)| range.clone()));
        outside_heap.sort_by_key(|range| range.start);

        for held in threads {
            if held.is_caller && !held.is_in_collection {
                self.doubt_buffers_seen_otherwise(held)
            } else {
                self.doubt_all_in_reach(held, &outside_heap)
            }
        }
        // Optimised code changes a global collection without keeping any pointer to it.
        if threads.iter().any(|it| it.is_in_optimised_collection) {
            let globals = self
                .roots
                .iter()
                .filter(|it| it.root.kind <= RootKind::ThreadLocal);
            for edge in globals.flat_map(|found| &found.edges) {
                self.states[edge.target as usize].flags |= flag::DOUBTED;
            }
        }
    }

    /// The blocks in unused variants of the globals that the thread may be halfway through writing.
    pub fn blocks_in_transit(&mut self, held: &Held) -> Vec<u32> {
        if held.is_caller || held.is_waiting || self.unused_variants.is_empty() {
            return Vec::new();
        }
        // Optimised code writes to a global without a pointer to it or a copy of the value.
        let is_optimised = !self.has_variables(&held.frames[0]);
        let words = self.words_of(held);
        let is_written =
            |it: &&(Range<u64>, u32)| is_optimised || words.iter().any(|word| it.0.contains(word));
        let written = self.unused_variants.iter().filter(is_written);
        written.map(|it| it.1).collect()
    }

    fn words_of(&mut self, held: &Held) -> Vec<u64> {
        let mut words: Vec<_> = held.frames[0].registers.iter().map(|it| it.1).collect();
        for range in &held.stacks {
            let len = range.end - range.start;
            words.extend(self.pages.window(range.start, len).words);
        }
        words
    }

    /// A thread that stopped at any instruction may be changing what it points to, or the buffer
    /// of a collection that it points to.
    fn doubt_all_in_reach(&mut self, held: &Held, outside_heap: &[Range<u64>]) {
        let mut headers = self.words_of(held);
        headers.retain(|word| {
            let after = outside_heap.partition_point(|range| range.start <= *word);
            // Its own stack has been scanned in full.
            outside_heap[..after]
                .last()
                .is_some_and(|it| it.contains(word) && !held.stacks.contains(it))
        });
        for hit in held.stack_words.iter().chain(&held.registers) {
            self.states[hit.block as usize].flags |= flag::DOUBTED;
            headers.push(hit.word & ADDRESS_MASK);
        }
        for address in headers {
            for hit in self.root_hits(&(address..address + HEADER_SIZE)) {
                self.states[hit.block as usize].flags |= flag::DOUBTED;
            }
        }
    }

    /// The calling thread is at rest, so it matters only if it may see more of a buffer than the
    /// owner that was walked: through a pointer into it, or a newer copy of the `Vec`.
    fn doubt_buffers_seen_otherwise(&mut self, held: &Held) {
        let mut copies = HashSet::new();
        for hit in held.stack_words.iter().chain(&held.registers) {
            let Some(extent) = self.extents.get(&hit.block) else {
                continue;
            };
            let (block, state) = (
                &self.blocks[hit.block as usize],
                &mut self.states[hit.block as usize],
            );
            let is_longer = |len| extent.len < len && len <= extent.capacity;
            // An optimised copy keeps its length anywhere, and the local may be the stale one.
            let may_be_scattered = state.flags & flag::TENTATIVE != 0
                && !self.allocated[block.stack.index()].is_unoptimised
                && !copies.insert(hit.block);
            if hit.word != block.address
                || may_be_scattered
                || self.pages.word(hit.address + 8).is_some_and(is_longer)
            {
                state.flags |= flag::DOUBTED;
            }
        }
    }
}
