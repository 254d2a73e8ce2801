//! The part of a snapshot that one named heap handed out.

use std::sync::Arc;

use super::SnapshotData;
use crate::model::coverage::Coverage;
use crate::model::heap::Block;
use crate::model::heaps::{GLOBAL, HeapChoice};

impl SnapshotData {
    pub fn heap(&self, name: &str) -> SnapshotData {
        let heaps = &self.state().stacks.heaps;
        let choice = heaps.choose(name);
        let coverage = Coverage {
            heap: Some(choice),
            ..Coverage::default()
        };
        self.host().run(|| {
            let mut is_chosen =
                vec![heaps.is_chosen(GLOBAL, choice); self.state().stacks.nodes.len()];
            for tag in &heaps.tags {
                is_chosen[tag.stack.index()] = heaps.is_chosen(tag.heap, choice);
            }
            self.with_lent(choice)
                .subset(coverage, |block| is_chosen[block.stack.index()])
        })
    }

    /// Leaves out the memory that heaps have cached. With `counts_cached`, it leaves out only the
    /// cached blocks that were handed out entirely, and so have size 0.
    pub fn without_cached(self, counts_cached: bool) -> SnapshotData {
        let stacks = &self.state().stacks;
        if !stacks.heaps.has_caches() {
            return self;
        }
        let is_cache = stacks.heaps.cache_stacks(stacks.nodes.len());
        let coverage = Coverage {
            counts_cached,
            ..Coverage::default()
        };
        self.subset(coverage, |block| {
            !is_cache[block.stack.index()] || (counts_cached && block.size != 0)
        })
    }

    /// Adds the blocks that the chosen heaps handed out and another heap then used as its own
    /// memory. In a graph, each replaces the cached remainder that stands at its address.
    fn with_lent(&self, choice: HeapChoice) -> SnapshotData {
        let (whole, coverage) = (self.whole(), self.coverage());
        let (state, heaps) = (whole.state(), &whole.state().stacks.heaps);
        let is_in_scope = coverage.scope.map(|scope| state.owners_in_scope(scope));
        let is_covered = |block: &&Block| {
            heaps.is_chosen(heaps.id_of(block.stack), choice)
                && is_in_scope
                    .as_ref()
                    .is_none_or(|owners| owners[block.owner as usize])
                && coverage.born_after.is_none_or(|epoch| block.epoch > epoch)
        };
        let lent: Vec<_> = heaps.lent.iter().filter(is_covered).collect();
        if lent.is_empty() || coverage.heap.is_some() {
            return self.clone();
        }
        let mut state = state.clone();
        Arc::make_mut(&mut state.stacks).heaps.lent.clear();
        let mut listed: Vec<_> = (0..self.state().blocks.len())
            .map(|at| self.node(at))
            .collect();
        for block in lent {
            if !self.has_references() {
                state.blocks.push(*block);
                continue;
            }
            let blocks = &mut state.blocks;
            let first = blocks.partition_point(|other| other.address < block.address);
            let mut at_address =
                (first..blocks.len()).take_while(|&at| blocks[at].address == block.address);
            let is_remainder = |&at: &usize| {
                let cached = blocks[at];
                heaps
                    .cached_by(cached.stack)
                    .is_some_and(|by| by.id != heaps.id_of(block.stack))
                    && (cached.epoch, cached.age_ticks) == (block.epoch, block.age_ticks)
            };
            if let Some(at) = at_address.find(is_remainder) {
                blocks[at] = *block;
                listed.push(at as u32);
            }
        }
        if !self.has_references() {
            state.blocks.sort_by_key(|block| block.address);
            listed = (0..state.blocks.len() as u32).collect();
        }
        listed.sort_unstable();
        listed.dedup();
        whole.with_state(state).part(coverage, listed)
    }
}
