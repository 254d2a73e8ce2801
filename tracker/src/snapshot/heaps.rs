//! A snapshot's named heaps, and the part of it that one of them handed out.

use std::sync::Arc;

use heaplens_analysis::model::coverage::Coverage;
use heaplens_analysis::model::heap::Block;
use heaplens_analysis::model::heaps::{GLOBAL, HeapChoice};
use heaplens_recorder::record::own_memory;

use super::Snapshot;
use crate::HeapUsage;

impl Snapshot {
    /// Only the blocks that the heap `name` had handed out: one of [`heaps`](Self::heaps), or
    /// `"global"` for the global allocator's own. It is empty if no such heap has been used yet.
    ///
    /// If several crates have chosen the name, it means all those heaps, and `"crate::name"` one.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/pantry-v1.heaplens")?;
    /// assert_eq!((heap.heap("pages").bytes(), heap.heap("jars").bytes()), (1000, 30));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    #[must_use]
    pub fn heap(&self, name: impl AsRef<str>) -> Snapshot {
        self.heap_named(name.as_ref())
    }

    fn heap_named(&self, name: &str) -> Snapshot {
        let heaps = &self.state().stacks.heaps;
        let choice = heaps.choose(name);
        let coverage = Coverage {
            heap: Some(choice),
            ..Coverage::default()
        };
        own_memory(|| {
            let mut is_chosen =
                vec![heaps.is_chosen(GLOBAL, choice); self.state().stacks.nodes.len()];
            for tag in &heaps.tags {
                is_chosen[tag.stack.index()] = heaps.is_chosen(tag.heap, choice);
            }
            self.with_lent(choice)
                .subset(coverage, |block| is_chosen[block.stack.index()])
        })
    }

    /// The heaps of custom allocators that have been used, and `native` if it is tracked.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/pantry-v1.heaplens")?;
    /// assert_eq!(heap.heaps().map(|it| it.cached_bytes()).sum::<u64>(), 3970);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn heaps(&self) -> impl ExactSizeIterator<Item = HeapUsage<'_>> + Clone {
        let list = self.state().stacks.heaps.list.iter();
        list.map(|heap| HeapUsage::new(self, heap))
    }

    /// Whether C's `malloc` was tracked, by [`track_native!`](crate::track_native).
    ///
    /// ```
    /// # use with_tracker as _;
    /// assert!(!heaplens::snapshot().tracks_native());
    /// ```
    pub fn tracks_native(&self) -> bool {
        self.state().stacks.heaps.tracks_native()
    }

    /// Leaves out what heaps have cached, or else only those of their blocks that have no rest.
    pub(crate) fn settle_caches(self, counts_cached: bool) -> Snapshot {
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

    /// Adds the chosen heaps' blocks that other heaps have cut up, in the place of their rests.
    fn with_lent(&self, choice: HeapChoice) -> Snapshot {
        let (whole, coverage) = (self.behind(), self.coverage());
        let (state, heaps) = (whole.state(), &whole.state().stacks.heaps);
        let is_in_scope = coverage.scope.map(|scope| state.owners_in_scope(scope));
        let is_covered = |block: &&Block| {
            heaps.is_chosen(heaps.id_of(block.stack), choice)
                && is_in_scope
                    .as_ref()
                    .is_none_or(|it| it[block.owner as usize])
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
            let first = state
                .blocks
                .partition_point(|it| it.address < block.address);
            let mut rests = (first..state.blocks.len())
                .take_while(|&at| state.blocks[at].address == block.address);
            let is_its_rest = |&at: &usize| {
                let rest = state.blocks[at];
                heaps
                    .cached_by(rest.stack)
                    .is_some_and(|by| by.id != heaps.id_of(block.stack))
                    && (rest.epoch, rest.age_ticks) == (block.epoch, block.age_ticks)
            };
            if let Some(at) = rests.find(is_its_rest) {
                state.blocks[at] = *block;
                listed.push(at as u32);
            }
        }
        if !self.has_references() {
            state.blocks.sort_by_key(|block| block.address);
            listed = (0..state.blocks.len() as u32).collect::<Vec<_>>();
        }
        listed.sort_unstable();
        listed.dedup();
        whole.with_state(state).part(coverage, listed)
    }
}
