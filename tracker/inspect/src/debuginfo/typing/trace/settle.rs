//! Keeping the weaker references only where a block would be unreachable without them.
//!
//! Stale stack words and moved-from locals are common. Left in, each would look like a second
//! holder and take a block out of the retained size of its real one.

use std::mem::take;

use heaplens_analysis::model::graph::{Edge, EdgeKind, RootKind};
use heaplens_analysis::model::types::BlockType;

use super::globals::root;
use super::scan::{Alignment, Hit};
use super::{FoundRoot, Tracer, flag};
use crate::debuginfo::typing::origin::Shape;

#[derive(Default)]
pub(super) struct Marking {
    count: usize,
    /// Reached, but their edges are not yet followed.
    open: Vec<u32>,
    /// Reached and doubted, but not yet scanned in full.
    doubted: Vec<u32>,
}

impl Tracer<'_, '_> {
    pub fn settle(&mut self) {
        let mut marking = Marking::default();
        let mut roots = take(&mut self.roots);
        let mut candidates = Vec::new();
        for (index, found) in roots.iter_mut().enumerate() {
            for edge in take(&mut found.edges) {
                let is_kept = match found.root.kind {
                    RootKind::Static | RootKind::ThreadLocal | RootKind::UnlistedBlock => true,
                    RootKind::Local => edge.kind() == EdgeKind::Weak || self.take_for_local(edge),
                    RootKind::StackWord | RootKind::Register => false,
                };
                if is_kept {
                    found.edges.push(edge);
                    if edge.kind() != EdgeKind::Weak {
                        self.mark(edge.target, &mut marking);
                    }
                } else {
                    // A block that nothing points to first, as it may lead to the others.
                    let flags = self.states[edge.target as usize].flags;
                    let rank = (flags & flag::POINTED_TO, found.root.kind, edge.kind());
                    candidates.push((rank, index, edge));
                }
            }
        }
        candidates.sort_by_key(|candidate| candidate.0);
        let last_resorts = roots.iter_mut().enumerate().flat_map(|(index, found)| {
            let edge = move |block| (index, Edge::new(block, EdgeKind::Maybe, 0));
            take(&mut found.last_resorts).into_iter().map(edge)
        });
        let candidates = candidates.into_iter().map(|(_, index, edge)| (index, edge));
        for (index, edge) in candidates.chain(last_resorts).collect::<Vec<_>>() {
            if self.needs_holder(edge.target) {
                roots[index].edges.push(edge);
                self.mark(edge.target, &mut marking);
            }
        }
        self.roots = roots;
        self.scan_all_doubted(&mut marking);
        // Foreign memory is slow to search, so it comes last unless a verdict depends on it.
        if !self.is_any_test_block_unreached() {
            self.hold_for_harness(&mut marking);
        }
        if marking.count < self.states.len() {
            self.add_foreign_root(&mut marking);
            self.scan_all_doubted(&mut marking);
        }
        self.hold_for_harness(&mut marking);
    }

    pub fn scan_all_doubted(&mut self, marking: &mut Marking) {
        self.scan_reached_doubted(marking);
        while marking.count < self.states.len() && self.hold_nested(marking) {
            self.scan_reached_doubted(marking);
        }
    }

    fn scan_reached_doubted(&mut self, marking: &mut Marking) {
        while marking.count < self.states.len() && !marking.doubted.is_empty() {
            let mut doubted = take(&mut marking.doubted);
            doubted.sort_unstable();
            for block in doubted {
                self.scan_doubted(block, marking);
            }
        }
    }

    /// The last resort: C code's memory and the program's own mappings.
    fn add_foreign_root(&mut self, marking: &mut Marking) {
        let areas = self.pages.memory.foreign_areas(self.heap, self.areas);
        self.unsearched = areas.as_ref().err().cloned();
        let mut edges = Vec::new();
        for area in areas.unwrap_or_default() {
            for hit in self.hits(area, Alignment::Words).0 {
                let is_link = self.may_be_malloc_link(&hit) && !self.may_be_counted_value(&hit);
                if !is_link && self.needs_holder(hit.block) {
                    edges.push(Edge::new(hit.block, EdgeKind::Maybe, 0));
                    self.mark(hit.block, marking);
                }
            }
        }
        self.roots.push(FoundRoot {
            root: root(RootKind::UnlistedBlock, "", None),
            edges,
            last_resorts: Vec::new(),
        });
    }

    /// Whether the word may come from `Arc::into_raw`, which points past the two counts.
    fn may_be_counted_value(&mut self, hit: &Hit) -> bool {
        let start = self.blocks[hit.block as usize].address;
        let is_count = |at| matches!(self.pages.word(at), Some(1..0x1_0000));
        hit.word == start + 16 && [start, start + 8].into_iter().all(is_count)
    }

    /// Whether a local's edge is that of a real owner. If so, no other local can be.
    fn take_for_local(&mut self, edge: Edge) -> bool {
        let state = &mut self.states[edge.target as usize];
        if edge.kind() != EdgeKind::Owning {
            false
        } else if state.flags & flag::COUNTED != 0 {
            !self.has_only_known_owners(edge.target)
        } else {
            let is_first = state.owners == 0 && state.flags & flag::OWNED_BY_LOCAL == 0;
            state.flags |= flag::OWNED_BY_LOCAL;
            is_first
        }
    }

    /// The count check: if blocks and globals account for the whole strong count of an `Rc` or
    /// `Arc`, any other word that points to it is stale or borrows from one of them.
    fn has_only_known_owners(&mut self, block: u32) -> bool {
        let state = self.states[block as usize];
        let counts = self.blocks[block as usize].address;
        // A guess can take a `Weak` for an owner, unless every `Weak` has been found as such. The
        // owners together have one more.
        let weak_count = u64::from(state.observers) + 1;
        state.flags & flag::COUNTED != 0
            && state.owners > 0
            && self.pages.word(counts) == Some(state.owners.into())
            && (state.flags & flag::OWNED_BY_GUESS == 0
                || self.pages.word(counts + 8) == Some(weak_count))
    }

    pub fn needs_holder(&mut self, block: u32) -> bool {
        self.states[block as usize].flags & flag::REACHED == 0 && !self.has_only_known_owners(block)
    }

    pub(super) fn mark(&mut self, start: u32, marking: &mut Marking) {
        marking.open.push(start);
        while let Some(block) = marking.open.pop() {
            let state = &mut self.states[block as usize];
            if state.flags & flag::REACHED != 0 {
                continue;
            }
            state.flags |= flag::REACHED;
            marking.count += 1;
            // Whatever else points into a buffer may use the part that its owner does not.
            let shared_buffer = flag::BUFFER | flag::SHARED;
            if state.flags & flag::DOUBTED != 0
                || state.flags & shared_buffer == shared_buffer
                || state.is_unconfirmed()
            {
                marking.doubted.push(block);
            }
            for edge in &self.edges[state.first_edge..][..state.edge_count as usize] {
                if !matches!(edge.kind(), EdgeKind::Weak) {
                    marking.open.push(edge.target);
                }
            }
        }
    }

    /// A thread can be halfway through changing a value, but does not write to its padding.
    fn is_in_padding(&mut self, index: u32, address: u64) -> bool {
        let (block, block_type) = (
            &self.blocks[index as usize],
            self.states[index as usize].shown_type(),
        );
        let contents = self.allocated[block.stack.index()].contents;
        let contents = contents
            .map(|it| self.plans.contents[it.0 as usize])
            .filter(|it| {
                block_type == BlockType::new(it.name, true)
                    && matches!(it.shape, Shape::One | Shape::Many)
            });
        contents.is_some_and(|contents| {
            let offset = (address - block.address).checked_sub(contents.header);
            let offset = offset.and_then(|it| it.checked_rem(contents.stride));
            (contents.value.zip(offset))
                .is_some_and(|((die, _), at)| self.plans.is_padding(die, at))
        })
    }

    fn scan_doubted(&mut self, index: u32, marking: &mut Marking) {
        let (block, state) = (self.blocks[index as usize], self.states[index as usize]);
        let (mut hits, has_holes) =
            self.hits(block.address..block.address + block.size, Alignment::Any);
        self.is_any_block_unreadable |= has_holes;
        if state.flags & flag::BACKING != 0 {
            hits.retain(|hit| self.index.find(hit.address + 1) == Some(index));
        }
        hits.retain(|hit| {
            self.needs_holder(hit.block)
                && !self.is_vacant(hit.address)
                && !self.is_in_padding(index, hit.address)
                && (state.flags & flag::STD_PRIVATE == 0 || self.may_be_held_by_std(hit))
        });
        if hits.is_empty() {
            return;
        }
        let old_edges = state.first_edge..state.first_edge + state.edge_count as usize;
        if state.block_type.is_certain() {
            let weak = self.edges[old_edges.clone()]
                .iter()
                .filter(|it| it.kind() == EdgeKind::Weak);
            let mut weak: Vec<_> = weak.map(|edge| edge.target).collect();
            weak.sort_unstable();
            hits.retain(|hit| weak.binary_search(&hit.block).is_err());
        }
        let first_edge = self.edges.len();
        self.edges.extend_from_within(old_edges);
        for hit in hits {
            if self.needs_holder(hit.block) {
                let label = self.plans.offset_label(hit.address - block.address);
                self.edges
                    .push(Edge::new(hit.block, EdgeKind::Maybe, label));
                self.mark(hit.block, marking);
            }
        }
        let state = &mut self.states[index as usize];
        (state.first_edge, state.edge_count) = (first_edge, (self.edges.len() - first_edge) as u32);
    }
}
