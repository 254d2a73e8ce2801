//! Flags the blocks that a thread may be halfway through changing, so that they are scanned in
//! full.
//!
//! `Vec::retain`, for one, sets the length to zero while it works, and an enum's new payload can
//! be written before its tag.

use std::collections::HashSet;
use std::ops::Range;

use heaplens_analysis::model::graph::RootKind;

use super::index::ADDRESS_MASK;
use super::threads::ThreadRoots;
use super::{FoundRoot, Tracer, flag};

/// A collection has the pointer to its buffer within this many bytes of its start.
pub(super) const HEADER_SIZE: u64 = 32;

impl Tracer<'_, '_> {
    /// Needs the lengths of buffers, which are known once all collections are walked.
    pub fn flag_blocks_in_use(&mut self, threads: &[ThreadRoots]) {
        let mut outside_heap: Vec<_> = threads
            .iter()
            .flat_map(|thread| thread.stacks.clone())
            .collect();
        outside_heap.extend(self.areas.globals().cloned());
        outside_heap.sort_by_key(|range| range.start);

        for roots in threads {
            if roots.is_caller && !roots.is_in_collection {
                self.flag_aliased_buffers(roots)
            } else {
                self.flag_all_in_reach(roots, &outside_heap)
            }
        }
        // Optimised code changes a global collection without keeping any pointer to it.
        if threads
            .iter()
            .any(|thread| thread.is_in_optimised_collection)
        {
            let is_global = |found: &&FoundRoot| found.root.kind <= RootKind::ThreadLocal;
            for edge in self
                .roots
                .iter()
                .filter(is_global)
                .flat_map(|found| &found.edges)
            {
                self.states[edge.target as usize].flags |= flag::NEEDS_SCAN;
            }
        }
    }

    /// The blocks in unused variants of the globals that the thread may be halfway through writing.
    pub fn blocks_in_transit(&mut self, roots: &ThreadRoots) -> Vec<u32> {
        if roots.is_caller || roots.is_waiting || self.unused_variants.is_empty() {
            return Vec::new();
        }
        // Optimised code writes to a global without a pointer to it or a copy of the value.
        let is_optimised = !self.has_variables(&roots.frames[0]);
        let words = self.words_of(roots);
        let is_written =
            |global: &Range<u64>| is_optimised || words.iter().any(|word| global.contains(word));
        let written = self
            .unused_variants
            .iter()
            .filter(|(global, _)| is_written(global));
        written.map(|&(_, block)| block).collect()
    }

    fn words_of(&mut self, roots: &ThreadRoots) -> Vec<u64> {
        let mut words: Vec<_> = roots.frames[0].register_values().collect();
        for range in &roots.stacks {
            let len = range.end - range.start;
            words.extend(self.pages.window(range.start, len).words);
        }
        words
    }

    /// A thread that stopped at any instruction may be changing what it points to, or the buffer
    /// of a collection that it points to.
    fn flag_all_in_reach(&mut self, roots: &ThreadRoots, outside_heap: &[Range<u64>]) {
        let mut headers = self.words_of(roots);
        headers.retain(|word| {
            let after = outside_heap.partition_point(|range| range.start <= *word);
            // Its own stack has been scanned in full.
            let area = outside_heap[..after].last();
            area.is_some_and(|area| area.contains(word) && !roots.stacks.contains(area))
        });
        for hit in roots.stack_words.iter().chain(&roots.registers) {
            self.set(hit.block, flag::NEEDS_SCAN);
            headers.push(hit.word & ADDRESS_MASK);
        }
        for address in headers {
            for hit in self.root_hits(&(address..address + HEADER_SIZE)) {
                self.set(hit.block, flag::NEEDS_SCAN);
            }
        }
    }

    /// The calling thread is changing nothing, so it matters only if it may see more of a buffer
    /// than the `Vec` that was walked: through a pointer into it, or a newer copy of the `Vec`.
    fn flag_aliased_buffers(&mut self, roots: &ThreadRoots) {
        let mut copies = HashSet::new();
        for hit in roots.stack_words.iter().chain(&roots.registers) {
            let Some(extent) = self.extents.get(&hit.block) else {
                continue;
            };

            let is_longer = |len| extent.len < len && len <= extent.capacity;
            // An optimised copy keeps its length anywhere, and the local may be the stale one.
            let may_be_scattered = self.has(hit.block, flag::TENTATIVE)
                && !self.site_of(hit.block).is_unoptimised
                && !copies.insert(hit.block);
            if hit.word != self.blocks[hit.block as usize].address
                || may_be_scattered
                || self.pages.word(hit.address + 8).is_some_and(is_longer)
            {
                self.set(hit.block, flag::NEEDS_SCAN);
            }
        }
    }
}
