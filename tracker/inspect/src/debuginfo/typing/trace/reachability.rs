//! Marks the reachable blocks. An edge from a stack word, a register or a local that owns nothing
//! is kept only if its block would be unreachable without it.
//!
//! Stale stack words and moved-from locals are common. Left in, each would look like a second
//! holder and take a block out of the retained size of its real one.

use std::collections::HashSet;
use std::mem::take;

use heaplens_analysis::model::graph::{Edge, EdgeKind, Place, RootKind};
use heaplens_analysis::model::types::BlockType;

use super::globals::root;
use super::scan::{Alignment, Hit};
use super::{Tracer, flag};
use crate::debuginfo::typing::site_type::Shape;

#[derive(Default)]
pub(super) struct Marking {
    /// How many blocks are reached.
    count: usize,
    /// Reached, but their edges are not yet followed.
    pending: Vec<u32>,
    /// Reached, and still to be scanned in full.
    to_scan: Vec<u32>,
    /// Reached, with a union that points to an `Rc` or `Arc` and is none of its owners.
    with_stale_words: Vec<u32>,
}

impl Tracer<'_, '_> {
    pub fn mark_reachable(&mut self) {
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
                    // Blocks that nothing else points to come first, as they may lead to the
                    // others.
                    let flags = self.states[edge.target as usize].flags;
                    let rank = (flags & flag::POINTED_TO, found.root.kind, edge.kind());
                    candidates.push((rank, index, edge));
                }
            }
        }
        candidates.sort_by_key(|candidate| candidate.0);
        let fallbacks = roots.iter_mut().enumerate().flat_map(|(index, found)| {
            let edge = move |block| (index, Edge::new(block, EdgeKind::Maybe, 0));
            take(&mut found.fallbacks).into_iter().map(edge)
        });
        let candidates = candidates.into_iter().map(|(_, index, edge)| (index, edge));
        for (index, edge) in candidates.chain(fallbacks).collect::<Vec<_>>() {
            if self.needs_holder(edge.target) {
                roots[index].edges.push(edge);
                self.mark(edge.target, &mut marking);
            }
        }
        self.roots = roots;
        self.scan_all_flagged(&mut marking);
        // Extra roots are slow to search, so they come last unless a verdict depends on them.
        if !self.is_any_test_block_unreached() {
            self.hold_for_harness(&mut marking);
        }
        if marking.count < self.states.len() {
            self.add_extra_root(&mut marking);
            self.scan_all_flagged(&mut marking);
        }
        self.hold_for_harness(&mut marking);
        if marking.count < self.states.len() && self.search_error.is_none() {
            self.search_error = self.pages.memory.doubt();
        }
        marking.with_stale_words.dedup();
        for block in marking.with_stale_words {
            self.retain_edges(block, |tracer, edge| {
                edge.kind() != EdgeKind::Maybe || tracer.has(edge.target, flag::REACHED)
            });
        }
    }

    pub fn scan_all_flagged(&mut self, marking: &mut Marking) {
        self.scan_reached_flagged(marking);
        while marking.count < self.states.len() && self.hold_nested(marking) {
            self.scan_reached_flagged(marking);
        }
    }

    fn scan_reached_flagged(&mut self, marking: &mut Marking) {
        while marking.count < self.states.len() && !marking.to_scan.is_empty() {
            let mut blocks = take(&mut marking.to_scan);
            blocks.sort_unstable();
            for block in blocks {
                self.scan_in_full(block, marking);
            }
        }
    }

    /// The last resort: C code's memory, the program's own mappings, and what it has left with the kernel.
    fn add_extra_root(&mut self, marking: &mut Marking) {
        let areas = self.pages.memory.extra_roots(self.heap, self.areas);
        let areas = areas.map_err(|error| self.search_error = Some(error));
        let mut edges = Vec::new();
        for area in areas.unwrap_or_default() {
            for hit in self.hits(area, Alignment::Words).0 {
                let is_link = self.may_be_malloc_link(&hit) && !self.may_be_counted_value(&hit);
                if !is_link && self.needs_holder(hit.block) {
                    edges.push(hit.edge(0));
                    self.mark(hit.block, marking);
                }
            }
        }
        for word in self.pages.memory.words_in_kernel().unwrap_or_default() {
            if let Some(block) = self
                .index
                .find(word)
                .filter(|&block| self.needs_holder(block))
            {
                edges.push(Edge::new(block, EdgeKind::Maybe, 0));
                self.mark(block, marking);
            }
        }
        self.add_root(root(RootKind::UnlistedBlock, "", None), edges, Vec::new());
    }

    /// Whether the word may come from `Arc::into_raw`, which points past the two counts.
    pub fn may_be_counted_value(&mut self, hit: &Hit) -> bool {
        let start = self.blocks[hit.block as usize].address;
        let is_count = |at| matches!(self.pages.word(at), Some(1..0x1_0000));
        hit.word == start + 16 && [start, start + 8].into_iter().all(is_count)
    }

    /// Whether a local really owns the edge's block, and was not moved from. Unless the block is an
    /// `Rc` or `Arc`, only the first local to ask can.
    fn take_for_local(&mut self, edge: Edge) -> bool {
        let state = &mut self.states[edge.target as usize];
        if edge.kind() != EdgeKind::Owning {
            false
        } else if state.has(flag::COUNTED) {
            !self.has_only_known_owners(edge.target)
        } else {
            let is_first = state.owning_pointers == 0 && !state.has(flag::OWNED_BY_LOCAL);
            state.flags |= flag::OWNED_BY_LOCAL;
            is_first
        }
    }

    /// If blocks and globals account for the whole strong count of an `Rc` or `Arc`, any other word
    /// that points to it is stale or borrows from one of them.
    fn has_only_known_owners(&mut self, block: u32) -> bool {
        let state = self.states[block as usize];
        let counts = self.blocks[block as usize].address;
        // A guessed type can mistake a `Weak` for a strong pointer, unless every `Weak` has been
        // found as such. The strong pointers together add one to the weak count.
        let weak_count = u64::from(state.weak_pointers) + 1;
        state.has(flag::COUNTED)
            && state.owning_pointers > 0
            && self.pages.word(counts) == Some(state.owning_pointers.into())
            && (!state.has(flag::OWNED_BY_GUESS) || self.pages.word(counts + 8) == Some(weak_count))
    }

    pub fn needs_holder(&mut self, block: u32) -> bool {
        !self.has(block, flag::REACHED) && !self.has_only_known_owners(block)
    }

    /// Marks `start` and all that it leads to.
    pub fn mark(&mut self, start: u32, marking: &mut Marking) {
        marking.pending.push(start);
        while let Some(block) = marking.pending.pop() {
            let state = &mut self.states[block as usize];
            if state.has(flag::REACHED) {
                continue;
            }
            state.flags |= flag::REACHED;
            marking.count += 1;
            // Whatever else points into a buffer may use the part that its collection does not.
            let is_shared_buffer = state.has(flag::BUFFER | flag::SHARED);
            if state.has(flag::NEEDS_SCAN) || is_shared_buffer || state.is_unconfirmed() {
                marking.to_scan.push(block);
            }
            let has_union = self.has_union[block as usize];
            for at in state.edges() {
                let edge = self.edges[at];
                match edge.kind() {
                    EdgeKind::Weak => {}
                    EdgeKind::Maybe if has_union && self.has_only_known_owners(edge.target) => {
                        self.ignored.push((edge.target, Place::Union(block)));
                        marking.with_stale_words.push(block);
                    }
                    _ => marking.pending.push(edge.target),
                }
            }
        }
    }

    /// A thread can be halfway through changing a value, but does not write to its padding.
    pub fn is_in_padding(&mut self, index: u32, address: u64) -> bool {
        let Some(id) = self.site_of(index).contents else {
            return false;
        };
        let contents = *self.plans.contents(id);
        let offset = (address - self.blocks[index as usize].address).checked_sub(contents.header);
        let offset = offset.and_then(|offset| offset.checked_rem(contents.stride));
        let value = contents.value.zip(offset);
        self.states[index as usize].shown_type() == BlockType::new(contents.name, true)
            && matches!(contents.shape, Shape::One | Shape::Many)
            && value.is_some_and(|((die, _), offset)| self.plans.is_padding(die, offset))
    }

    fn scan_in_full(&mut self, index: u32, marking: &mut Marking) {
        let (block, state) = (self.blocks[index as usize], self.states[index as usize]);
        let (mut hits, has_holes) = self.hits(block.address..block.end(), Alignment::Any);
        self.is_any_block_unreadable |= has_holes;
        if state.has(flag::BACKING) {
            hits.retain(|hit| self.index.find(hit.address + 1) == Some(index));
        }
        hits.retain(|hit| {
            self.needs_holder(hit.block)
                && !self.is_vacant(hit.address)
                && !self.is_in_padding(index, hit.address)
                && (!state.has(flag::STD_PRIVATE) || self.may_be_held_by_std(hit))
        });
        if hits.is_empty() {
            return;
        }
        if state.block_type.is_certain() {
            let weak = self.weak_targets(index);
            hits.retain(|hit| !weak.contains(&hit.block));
        }
        let first_edge = self.edges.len();
        self.edges.extend_from_within(state.edges());
        for hit in hits {
            if self.needs_holder(hit.block) {
                let label = self.plans.offset_label(hit.address - block.address);
                self.edges.push(hit.edge(label));
                self.mark(hit.block, marking);
            }
        }
        self.set_edges(index, first_edge);
    }

    /// The blocks that `block` has a `Weak` to.
    pub fn weak_targets(&self, block: u32) -> HashSet<u32> {
        let edges = self.edges[self.states[block as usize].edges()].iter();
        let weak = edges.filter(|edge| edge.kind() == EdgeKind::Weak);
        weak.map(|edge| edge.target).collect()
    }
}
