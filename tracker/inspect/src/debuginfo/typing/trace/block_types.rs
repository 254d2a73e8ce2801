//! Deciding which type a block has, and how far to trust that.

use heaplens_analysis::model::graph::{Edge, EdgeKind, Length};
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::model::types::BlockType;
use heaplens_analysis::model::waste::WasteSearch;

use super::block_state::guess_if;
use super::collections::{BufferFields, Pointer, Referent};
use super::contents::ContentsId;
use super::index::ADDRESS_MASK;
use super::pages::Window;
use super::queue::Visit;
use super::walk::Walk;
use super::{Tracer, flag};
use crate::debuginfo::typing::program::Die;
use crate::debuginfo::typing::site_type::{self, Requester, Shape};

/// What the stack that allocates says about its blocks.
#[derive(Clone, Copy, Default)]
pub(super) struct Site {
    pub block_type: BlockType,
    pub is_unoptimised: bool,
    pub requester: Requester,
    may_be_reused: bool,
    pub contents: Option<ContentsId>,
}

impl Site {
    pub fn shown_type(&self) -> BlockType {
        guess_if(self.may_be_reused, self.block_type)
    }
}

/// The elements in use. They wrap around the end of a `VecDeque`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Extent {
    pub first: u64,
    pub len: u64,
    pub capacity: u64,
}

impl Extent {
    pub fn all(len: u64) -> Self {
        Self {
            first: 0,
            len,
            capacity: len,
        }
    }
}

impl Tracer<'_, '_> {
    #[inline(always)]
    pub fn site_of(&self, block: u32) -> Site {
        self.sites[self.blocks[block as usize].stack.index()]
    }

    pub fn type_sites(&mut self) {
        let stacks = &self.heap.stacks;
        self.sites = vec![Site::default(); stacks.nodes.len()];
        let mut is_used = vec![false; stacks.nodes.len()];
        for block in self.blocks {
            is_used[block.stack.index()] = true;
        }
        for index in (0..is_used.len()).filter(|&index| is_used[index]) {
            let stack = StackId(index as u32);
            if let Some(site) = site_type::of_stack(self.plans.program, stacks, stack) {
                let name = self.plans.names.intern(&*site.name);
                self.sites[index] = Site {
                    block_type: BlockType::new(name, site.is_certain),
                    is_unoptimised: site.is_unoptimised,
                    may_be_reused: site.may_be_reused,
                    contents: self.plans.of_site(&site),
                    requester: Requester::Unknown,
                };
            }
            self.sites[index].requester = site_type::requester(self.plans.program, stacks, stack);
        }
    }

    /// Adds the edge for a pointer in the value at `base`, and claims its block.
    pub fn follow(&mut self, pointer: &Pointer, window: &Window, base: u64, walk: &mut Walk) {
        let word = window.read(base + pointer.offset, 8);
        if let Some(raw_pointers) = &mut walk.raw_pointers {
            if let Referent::Raw(die) = pointer.referent {
                raw_pointers.push((word, die));
            }
            let block = self.index.find(word);
            let edge = block.map(|block| Edge::new(block, pointer.kind, 0));
            return self.edges.extend(edge);
        }
        if matches!(pointer.referent, Referent::Raw(_))
            && !matches!(self.plans.waste, WasteSearch::None)
        {
            self.note_reach(word);
        }
        let Some(mut block) = self.index.find(word) else {
            return;
        };
        // A pointer to an arena's chunk has the same address as one to the first block in it.
        while let Some(parent) = self.index.parent(block)
            && self.blocks[parent as usize].address == self.blocks[block as usize].address
            && let Err(WrongSize) = self.visit_for(pointer.referent, block, window, base)
        {
            block = parent;
        }
        let target = &self.blocks[block as usize];
        let offset = (word & ADDRESS_MASK) - (target.address & ADDRESS_MASK);
        let may_be_stale = pointer.may_be_stale || walk.is_local || walk.may_be_unused;
        let is_trusted = walk.is_certain && !may_be_stale;
        if !matches!(self.plans.waste, WasteSearch::None)
            && let by @ (Referent::Buffer(
                _,
                BufferFields {
                    is_fixed: false, ..
                },
            )
            | Referent::Slice { .. }) = pointer.referent
            && let Ok(Some(visit)) = self.visit_for(by, block, window, base)
            && offset == self.expected_offset(visit)
        {
            self.note_length(visit, base + pointer.offset, is_trusted, walk);
        }
        if walk.is_unproven {
            return;
        }
        let mut kind = pointer.kind;
        match pointer.referent {
            Referent::Raw(die) => {
                let site = self.site_of(block);
                if offset == 0 && site.block_type == BlockType::UNKNOWN {
                    self.raw_targets.push((block, die));
                } else if offset == 0 && site.may_be_reused && self.is_box_of(die, site) {
                    self.set(block, flag::CONFIRMED);
                }
            }
            referent => {
                let is_plausible = match self.visit_for(referent, block, window, base) {
                    Ok(Some(visit)) => {
                        offset == self.expected_offset(visit)
                            && self.claim(visit, referent, is_trusted, walk)
                    }
                    Ok(None) => offset == 0 || kind == EdgeKind::Raw,
                    Err(WrongSize) => false,
                };
                if !is_plausible {
                    kind = EdgeKind::Maybe;
                }
            }
        }
        // Once the value is gone, weak pointers are what keeps the memory.
        if kind == EdgeKind::Weak && self.pages.word(word) == Some(0) {
            kind = EdgeKind::Raw;
        }
        if walk.may_be_unused {
            kind = EdgeKind::Maybe;
        }
        let state = &mut self.states[block as usize];
        if kind == EdgeKind::Owning && !may_be_stale {
            state.owning_pointers += 1;
            if !walk.is_certain {
                state.flags |= flag::OWNED_BY_GUESS;
            }
        } else if kind == EdgeKind::Weak && !may_be_stale {
            state.weak_pointers = state.weak_pointers.saturating_add(1);
        }
        self.add_edge(Edge::new(block, kind, pointer.label), walk.is_local);
    }

    /// Whether a box of this value is what the stack allocated.
    fn is_box_of(&mut self, value: Die, site: Site) -> bool {
        let contents = self.plans.of_allocation(value);
        let name = contents.map(|id| self.plans.contents(id).name as usize);
        name == site.block_type.name_index()
    }

    pub fn add_edge(&mut self, edge: Edge, is_from_stack: bool) {
        if !is_from_stack {
            self.note_pointer_to(edge.target);
        }
        self.edges.push(edge);
    }

    /// Drops some of the edges of a block that has been walked.
    pub fn retain_edges(&mut self, block: u32, is_kept: impl Fn(&Self, Edge) -> bool) {
        let edges = self.states[block as usize].edges();
        let (first_edge, mut kept) = (edges.start, 0);
        for at in edges {
            if is_kept(self, self.edges[at]) {
                self.edges[first_edge + kept] = self.edges[at];
                kept += 1;
            }
        }
        self.states[block as usize].edge_count = kept as u32;
    }

    fn note_pointer_to(&mut self, block: u32) {
        if self.has(block, flag::POINTED_TO) {
            self.set(block, flag::SHARED);
        }
        self.set(block, flag::POINTED_TO);
    }

    /// What a pointer says is in `block`, if it says anything.
    fn visit_for(
        &mut self,
        referent: Referent,
        block: u32,
        window: &Window,
        base: u64,
    ) -> Result<Option<Visit>, WrongSize> {
        let (contents, extent) = match referent {
            Referent::Unknown | Referent::Raw(_) => return Ok(None),
            Referent::Sized(contents) => (contents, Extent::all(1)),
            Referent::Slice { contents, len_at } => {
                (contents, Extent::all(window.read(base + len_at, 8)))
            }
            Referent::Buffer(contents, fields) => {
                let extent = Extent {
                    first: fields.head.map_or(0, |at| window.read(base + at, 8)),
                    len: window.read(base + fields.len, 8),
                    capacity: window.read(base + fields.capacity, 8),
                };
                (contents, extent)
            }
            Referent::Dynamic { via, vtable_at } => {
                let vtable = window.read(base + vtable_at, 8);
                let Some(contents) = self.plans.of_vtable(vtable, via, &mut self.pages) else {
                    return Ok(None);
                };
                // An optimiser merges vtables more readily than the code that allocates.
                let name = self.plans.contents(contents).name;
                let site = self.site_of(block);
                let other = site.contents.map(|id| self.plans.contents(id));
                let differs = other.is_some_and(|own| own.shape == Shape::One && own.name != name);
                if differs && !site.is_unoptimised {
                    return Ok(None);
                }
                (contents, Extent::all(1))
            }
        };
        let visit = self.fitting(block, contents, extent).ok_or(WrongSize)?;
        Ok(Some(visit))
    }

    /// `None` unless the block has the size that these contents need.
    fn fitting(&self, block: u32, id: ContentsId, extent: Extent) -> Option<Visit> {
        let (contents, size) = (self.plans.contents(id), self.blocks[block as usize].size);
        let fits = match contents.shape {
            Shape::Table => contents.table_layout(size).is_some(),
            _ => contents.fits(size, extent.capacity),
        };
        if !fits || extent.len > extent.capacity || extent.first > extent.capacity {
            return self.fitting(block, contents.larger?, extent);
        }
        Some(Visit {
            block,
            contents: id,
            extent: Some(extent),
        })
    }

    /// Where in the block its owning pointer points.
    fn expected_offset(&self, visit: Visit) -> u64 {
        let contents = self.plans.contents(visit.contents);
        if contents.shape != Shape::Table {
            return 0;
        }
        let layout = contents.table_layout(self.blocks[visit.block as usize].size);
        layout.map_or(0, |(_, control)| control)
    }

    /// Gives the block the type that a pointer says, and queues it. `is_trusted` is false for a
    /// pointer that may be stale. Returns false if the block is known to hold something else.
    fn claim(&mut self, visit: Visit, by: Referent, is_trusted: bool, walk: &Walk) -> bool {
        let index = visit.block as usize;
        let name = self.plans.contents(visit.contents).name;
        let site = self.site_of(visit.block);
        let may_be_merged = matches!(by, Referent::Dynamic { .. }) && !site.is_unoptimised;
        let stack_agrees = site.block_type.name_index() == Some(name as usize);
        let is_site_certain = site.block_type.is_certain();
        let is_trusted = is_trusted && !may_be_merged;
        if !is_trusted && !stack_agrees && is_site_certain {
            // Most likely the pointer is stale, but the value may have been replaced in place.
            self.states[index].flags |= flag::NEEDS_SCAN;
            if site.may_be_reused {
                self.states[index].flags |= flag::DISPUTED;
            }
            return false;
        }
        // A pointer that may be stale, and a stack that may be merged, confirm each other.
        let is_confirmed = walk.is_certain && !may_be_merged;
        let is_certain = is_trusted || stack_agrees && (is_confirmed || is_site_certain);
        let claimed = BlockType::new(name, is_certain);

        let state = &mut self.states[index];
        if state.has(flag::CLAIMED) {
            if state.block_type.name_index() != claimed.name_index() {
                let is_tentative = state.has(flag::TENTATIVE);
                state.flags |= flag::NEEDS_SCAN;
                if is_trusted && is_tentative {
                    state.block_type = claimed;
                    state.flags &= !(flag::TENTATIVE | flag::MAY_BE_REUSED);
                } else if is_trusted || is_tentative {
                    state.block_type = guess_if(true, state.block_type);
                }
                return is_trusted;
            }
            // Two copies of a collection disagree on its length, and either may be the stale one.
            let differs = |&known: &Extent| Some(known) != visit.extent;
            if state.has(flag::ON_STACK) && self.extents.get(&visit.block).is_some_and(differs) {
                state.flags |= flag::NEEDS_SCAN;
            }
            state.flags |= flag::CONFIRMED;
            return true;
        }
        if !is_trusted {
            state.flags |= flag::TENTATIVE;
        }
        if stack_agrees {
            state.flags |= flag::CONFIRMED;
        }
        if let (Referent::Buffer(..), Some(extent)) = (by, visit.extent) {
            state.flags |= flag::BUFFER;
            if walk.is_local {
                state.flags |= flag::ON_STACK;
                self.note_pointer_to(visit.block);
            } else if !is_trusted {
                // A stale copy of a `Vec` has an old length.
                state.flags |= flag::NEEDS_SCAN;
            }
            if self.has(visit.block, flag::ON_STACK) {
                self.extents.insert(visit.block, extent);
            }
        }
        let contents = self.plans.contents(visit.contents);
        if let Some(extent) = visit.extent
            && (matches!(by, Referent::Buffer(..)) || matches!(contents.shape, Shape::Table))
        {
            self.lengths.push(Length {
                block: visit.block,
                // Each entry of a table has a control byte too.
                element_bytes: contents.stride as u32 + u32::from(contents.shape == Shape::Table),
                elements: extent.len,
            });
            self.note_buffer_to_hash(visit.block, *contents, extent);
        }
        self.accept(visit, claimed);
        true
    }

    pub fn accept(&mut self, visit: Visit, block_type: BlockType) {
        let state = &mut self.states[visit.block as usize];
        state.block_type = block_type;
        state.flags |= flag::CLAIMED;
        self.queue.push(visit);
    }

    /// Types the blocks that no typed pointer led to, from the best evidence to none.
    pub fn claim_the_rest(&mut self) {
        self.for_unclaimed(Self::claim_as_allocated);
        self.claim_raw_targets();
        // Buffers come late, since a collection that is found first knows their length.
        self.for_unclaimed(Self::claim_as_buffer);
        self.claim_raw_targets();
        self.for_unclaimed(Self::scan_untyped);
    }

    fn for_unclaimed(&mut self, handle: impl Fn(&mut Self, u32)) {
        for block in 0..self.states.len() as u32 {
            if !self.has(block, flag::CLAIMED) {
                handle(self, block);
                self.drain_queue();
            }
        }
    }

    fn claim_as_allocated(&mut self, block: u32) {
        let site = self.site_of(block);
        if let Some(id) = site.contents
            && let Shape::One | Shape::Table = self.plans.contents(id).shape
            && let Some(visit) = self.fitting(block, id, Extent::all(1))
        {
            self.set(block, flag::TENTATIVE);
            if site.may_be_reused {
                self.set(block, flag::MAY_BE_REUSED);
            }
            let is_disputed = self.has(block, flag::NEEDS_SCAN);
            self.accept(visit, guess_if(is_disputed, site.block_type));
        }
    }

    fn claim_as_buffer(&mut self, block: u32) {
        let (size, site) = (self.blocks[block as usize].size, self.site_of(block));
        let Some(contents) = site.contents else {
            // Without a layout the name cannot be checked, but it is the best there is.
            self.states[block as usize].block_type = site.shown_type();
            return;
        };
        let layout = self.plans.contents(contents);
        if let Shape::Many | Shape::Text = layout.shape
            && layout.fits(size, size.saturating_sub(layout.header) / layout.stride)
        {
            self.set(block, flag::TENTATIVE);
            let visit = Visit {
                block,
                contents,
                extent: None,
            };
            self.accept(visit, site.block_type);
        }
    }

    fn claim_raw_targets(&mut self) {
        while let Some((block, die)) = self.raw_targets.pop() {
            let address = self.blocks[block as usize].address;
            if !self.has(block, flag::CLAIMED)
                && address.is_multiple_of(self.type_of(die).align.max(1))
                && let Some(contents) = self.plans.of_raw(die)
                && let Some(visit) = self.fitting(block, contents, Extent::all(1))
            {
                let name = self.plans.contents(contents).name;
                self.set(block, flag::TENTATIVE);
                self.accept(visit, BlockType::new(name, false));
                self.drain_queue();
            }
        }
    }
}

/// A block is not as large as a pointer to it says.
struct WrongSize;
