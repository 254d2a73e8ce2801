//! Blocks that a custom allocator has handed out of a larger one, its *backing*.

use std::collections::HashMap;

use heaplens_analysis::model::graph::{Edge, EdgeKind, RootKind};

use super::globals::root;
use super::settle::Marking;
use super::{FoundRoot, Tracer, flag};

impl Tracer<'_, '_> {
    /// Finds the pointers in each backing but for those in the blocks that it has handed out,
    /// which is why no type is trusted to describe it.
    pub fn scan_backings(&mut self) {
        let mut backings: Vec<_> = self.index.parents.iter().flatten().copied().collect();
        backings.sort_unstable();
        backings.dedup();
        for backing in backings {
            let first_edge = self.edges.len();
            let block = self.blocks[backing as usize];
            let mut start = block.address;
            let inside = self.blocks[backing as usize + 1..].iter();
            for child in inside.take_while(|it| it.address < block.end()) {
                if child.address >= start + 8 {
                    self.scan_words(start..child.address, 0);
                }
                start = start.max(child.end());
            }
            self.scan_words(start..block.end(), 0);
            let state = &mut self.states[backing as usize];
            (state.first_edge, state.edge_count) =
                (first_edge, (self.edges.len() - first_edge) as u32);
            state.flags |= flag::CLAIMED | flag::TENTATIVE | flag::BACKING;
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
            let is_reached = |it: u32| self.states[it as usize].flags & flag::REACHED != 0;
            let is_arenas = || {
                heaps
                    .get(heaps.id_of(block.stack))
                    .is_some_and(|it| !it.frees_one_by_one)
            };
            let (holder, held) = match self.index.parent(at) {
                Some(parent) if is_reached(at) && !is_reached(parent) => (Some(at), parent),
                Some(parent) if is_reached(parent) && !is_reached(at) && is_arenas() => {
                    (Some(parent), at)
                }
                None if !is_reached(at)
                    && heaps.loose.binary_search(&block.address).is_ok()
                    && is_arenas() =>
                {
                    (None, at)
                }
                _ => continue,
            };
            let edges = holder.map_or(&mut of_root, |it| added.entry(it).or_default());
            edges.push(Edge::new(held, EdgeKind::Raw, 0));
            self.mark(held, marking);
        }
        let has_added = !added.is_empty() || !of_root.is_empty();
        for (holder, edges) in added {
            let (state, first_edge) = (&mut self.states[holder as usize], self.edges.len());
            self.edges
                .extend_from_within(state.first_edge..state.first_edge + state.edge_count as usize);
            self.edges.extend(edges);
            (state.first_edge, state.edge_count) =
                (first_edge, (self.edges.len() - first_edge) as u32);
        }
        self.roots.push(FoundRoot {
            root: root(RootKind::UnlistedBlock, "", None),
            edges: of_root,
            last_resorts: Vec::new(),
        });
        has_added
    }
}
