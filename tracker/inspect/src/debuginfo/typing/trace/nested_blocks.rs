//! Blocks that a custom allocator has handed out of a larger one, its *backing*.

use std::collections::HashMap;

use heaplens_analysis::model::graph::{Edge, EdgeKind, RootKind};

use super::globals::root;
use super::reachability::Marking;
use super::{Tracer, flag};

impl Tracer<'_, '_> {
    /// Scans each backing conservatively, leaving out the blocks that it has handed out. No type
    /// can describe it, since those may be anywhere in it.
    pub fn scan_backings(&mut self) {
        let mut backings: Vec<_> = self.index.parents.iter().flatten().copied().collect();
        backings.sort_unstable();
        backings.dedup();
        for backing in backings {
            let first_edge = self.edges.len();
            let block = self.blocks[backing as usize];
            let mut start = block.address;
            let inside = self.blocks[backing as usize + 1..].iter();
            for child in inside.take_while(|child| child.address < block.end()) {
                if child.address >= start + 8 {
                    self.scan_words(start..child.address, 0);
                }
                start = start.max(child.end());
            }
            self.scan_words(start..block.end(), 0);
            self.set_edges(backing, first_edge);
            self.set(backing, flag::CLAIMED | flag::TENTATIVE | flag::BACKING);
        }
    }

    /// Adds the edges that only the allocator knows of, where a block has no other: a block keeps
    /// its backing alive, and an arena keeps its blocks until it is reset. Returns whether it did.
    pub fn hold_nested(&mut self, marking: &mut Marking) -> bool {
        let heaps = &self.heap.stacks.heaps;
        let mut added = HashMap::<u32, Vec<Edge>>::new();
        let mut of_root = Vec::new();
        for at in (0..self.blocks.len() as u32).take_while(|_| heaps.has_caches()) {
            let block = self.blocks[at as usize];
            let is_reached = |block: u32| self.has(block, flag::REACHED);
            let heap = || heaps.get(heaps.id_of(block.stack));
            let is_in_arena = || heap().is_some_and(|heap| !heap.frees_one_by_one);
            let is_loose = || heaps.loose.binary_search(&block.address).is_ok();
            let (holder, held) = match self.index.parent(at) {
                Some(parent) if is_reached(at) && !is_reached(parent) => (Some(at), parent),
                Some(parent) if is_reached(parent) && !is_reached(at) && is_in_arena() => {
                    (Some(parent), at)
                }
                None if !is_reached(at) && is_loose() && is_in_arena() => (None, at),
                _ => continue,
            };
            let edges = holder.map_or(&mut of_root, |holder| added.entry(holder).or_default());
            edges.push(Edge::new(held, EdgeKind::Raw, 0));
            self.mark(held, marking);
        }
        let has_added = !added.is_empty() || !of_root.is_empty();
        for (holder, edges) in added {
            let (state, first_edge) = (self.states[holder as usize], self.edges.len());
            self.edges.extend_from_within(state.edges());
            self.edges.extend(edges);
            self.set_edges(holder, first_edge);
        }
        self.add_root(root(RootKind::UnlistedBlock, "", None), of_root, Vec::new());
        has_added
    }
}
