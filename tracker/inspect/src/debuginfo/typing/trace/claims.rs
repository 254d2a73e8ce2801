//! Deciding which type a block has, and how far to trust that.

use heaplens_analysis::model::graph::{Edge, EdgeKind, Length};
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::model::types::BlockType;

use super::contents::ContentsId;
use super::index::ADDRESS_MASK;
use super::owners::{Pointer, Referent};
use super::pages::Window;
use super::queue::Visit;
use super::walk::Holder;
use super::{State, Tracer, flag};
use crate::debuginfo::typing::origin::{self, Maker, Shape};
use crate::debuginfo::typing::program::Die;

/// What a stack says about its blocks.
#[derive(Clone, Copy, Default)]
pub(super) struct Allocated {
    pub block_type: BlockType,
    pub is_unoptimised: bool,
    pub maker: Maker,
    may_be_reused: bool,
    pub contents: Option<ContentsId>,
}

impl Allocated {
    pub fn shown_type(&self) -> BlockType {
        BlockType(self.block_type.0 & !u32::from(self.may_be_reused))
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
    pub fn type_stacks(&mut self) {
        let stacks = &self.heap.stacks;
        self.allocated = vec![Allocated::default(); stacks.nodes.len()];
        let mut is_used = vec![false; stacks.nodes.len()];
        for block in self.blocks {
            is_used[block.stack.index()] = true;
        }
        for index in (0..is_used.len()).filter(|&index| is_used[index]) {
            if let Some(origin) =
                origin::of_stack(self.plans.program, stacks, StackId(index as u32))
            {
                let name = self.plans.names.intern(&origin.name);
                self.allocated[index] = Allocated {
                    block_type: BlockType::new(name, origin.is_certain),
                    is_unoptimised: origin.is_unoptimised,
                    may_be_reused: origin.may_be_reused(),
                    contents: self.plans.of_origin(&origin),
                    maker: Maker::Unknown,
                };
            }
            self.allocated[index].maker =
                origin::maker(self.plans.program, stacks, StackId(index as u32));
        }
    }

    /// Adds the edge for a pointer in the value at `base`, and claims its block.
    pub fn follow(&mut self, pointer: &Pointer, window: &Window, base: u64, holder: &mut Holder) {
        let word = window.read(base + pointer.offset, 8);
        if let Some(raw_pointers) = &mut holder.raw_pointers {
            if let Referent::Raw(die) = pointer.referent {
                raw_pointers.push((word, die));
            }
            let edge = self
                .index
                .find(word)
                .map(|it| Edge::new(it, pointer.kind, 0));
            return self.edges.extend(edge);
        }
        let Some(mut block) = self.index.find(word) else {
            return;
        };
        // The owner of an arena's chunk points where the first block in it does.
        while let Some(parent) = self.index.parent(block)
            && self.blocks[parent as usize].address == self.blocks[block as usize].address
            && self
                .visit_for(pointer.referent, block, window, base)
                .is_err()
        {
            block = parent;
        }
        let target = &self.blocks[block as usize];
        let offset = (word & ADDRESS_MASK) - (target.address & ADDRESS_MASK);
        let may_be_stale = pointer.may_be_stale || holder.is_local || holder.may_be_unused;
        let mut kind = pointer.kind;
        match pointer.referent {
            Referent::Raw(die) => {
                let allocated = self.allocated[target.stack.index()];
                if offset == 0 && allocated.block_type.0 == 0 {
                    self.raw_targets.push((block, die));
                } else if offset == 0 && allocated.may_be_reused && self.names(die, allocated) {
                    self.states[block as usize].flags |= flag::CONFIRMED;
                }
            }
            referent => {
                let is_trusted = holder.is_certain && !may_be_stale;
                let is_plausible = match self.visit_for(referent, block, window, base) {
                    Ok(Some(visit)) => {
                        offset == self.expected_offset(visit)
                            && self.claim(visit, referent, is_trusted, holder)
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
        if holder.may_be_unused {
            kind = EdgeKind::Maybe;
        }
        if kind == EdgeKind::Owning && !may_be_stale {
            let state = &mut self.states[block as usize];
            state.owners += 1;
            if !holder.is_certain {
                state.flags |= flag::OWNED_BY_GUESS;
            }
        }
        if kind == EdgeKind::Weak && !may_be_stale {
            let state = &mut self.states[block as usize];
            state.observers = state.observers.saturating_add(1);
        }
        self.add_edge(Edge::new(block, kind, pointer.label), holder.is_local);
    }

    /// Whether a box of this value is what the stack allocated.
    fn names(&mut self, value: Die, allocated: Allocated) -> bool {
        let contents = self.plans.of_allocation(value);
        let name = contents.map(|it| self.plans.contents[it.0 as usize].name as usize);
        name == allocated.block_type.name_index()
    }

    pub fn add_edge(&mut self, edge: Edge, is_from_stack: bool) {
        if !is_from_stack {
            self.note_pointer_to(edge.target);
        }
        self.edges.push(edge);
    }

    /// Drops some of the edges of a block that has been walked.
    pub fn retain_edges(&mut self, block: u32, is_kept: &dyn Fn(&Self, Edge) -> bool) {
        let State {
            first_edge,
            edge_count,
            ..
        } = self.states[block as usize];
        let mut kept = 0;
        for at in first_edge..first_edge + edge_count as usize {
            if is_kept(self, self.edges[at]) {
                self.edges[first_edge + kept] = self.edges[at];
                kept += 1;
            }
        }
        self.states[block as usize].edge_count = kept as u32;
    }

    fn note_pointer_to(&mut self, block: u32) {
        let flags = &mut self.states[block as usize].flags;
        *flags |= if *flags & flag::POINTED_TO == 0 {
            flag::POINTED_TO
        } else {
            flag::SHARED
        };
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
            Referent::Buffer {
                contents,
                capacity_at,
                len_at,
                head_at,
            } => {
                let extent = Extent {
                    first: head_at.map_or(0, |at| window.read(base + at, 8)),
                    len: window.read(base + len_at, 8),
                    capacity: window.read(base + capacity_at, 8),
                };
                (contents, extent)
            }
            Referent::Dynamic { owner, vtable_at } => {
                let vtable = window.read(base + vtable_at, 8);
                let Some(contents) = self.plans.of_vtable(vtable, owner, &mut self.pages) else {
                    return Ok(None);
                };
                // An optimiser merges vtables more readily than the code that allocates.
                let name = self.plans.contents[contents.0 as usize].name;
                let allocated = self.allocated[self.blocks[block as usize].stack.index()];
                let other = allocated
                    .contents
                    .map(|it| self.plans.contents[it.0 as usize]);
                let differs = other.is_some_and(|it| it.shape == Shape::One && it.name != name);
                if differs && !allocated.is_unoptimised {
                    return Ok(None);
                }
                (contents, Extent::all(1))
            }
        };
        self.fitting(block, contents, extent)
            .map(Some)
            .ok_or(WrongSize)
    }

    fn fitting(&self, block: u32, id: ContentsId, extent: Extent) -> Option<Visit> {
        let (contents, size) = (
            &self.plans.contents[id.0 as usize],
            self.blocks[block as usize].size,
        );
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

    fn expected_offset(&self, visit: Visit) -> u64 {
        let contents = &self.plans.contents[visit.contents.0 as usize];
        match contents.shape {
            Shape::Table => {
                let layout = contents.table_layout(self.blocks[visit.block as usize].size);
                layout.map_or(0, |(_, control)| control)
            }
            _ => 0,
        }
    }

    /// Returns false if the block is known to hold something else.
    fn claim(&mut self, visit: Visit, by: Referent, is_trusted: bool, holder: &Holder) -> bool {
        let index = visit.block as usize;
        let name = self.plans.contents[visit.contents.0 as usize].name;
        let allocated = self.allocated[self.blocks[index].stack.index()];
        let may_be_merged = matches!(by, Referent::Dynamic { .. }) && !allocated.is_unoptimised;
        let (may_be_reused, allocated) = (allocated.may_be_reused, allocated.block_type);
        let stack_agrees = allocated.0 | 1 == BlockType::new(name, true).0;
        let is_trusted = is_trusted && !may_be_merged;
        if !is_trusted && !stack_agrees && allocated.is_certain() {
            // Most likely the pointer is stale, but the value may have been replaced in place.
            self.states[index].flags |= flag::DOUBTED;
            if may_be_reused {
                self.states[index].flags |= flag::DISPUTED;
            }
            return false;
        }
        // A pointer that may be stale, and a stack that may be merged, confirm each other.
        let is_confirmed = holder.is_certain && !may_be_merged;
        let is_certain = is_trusted || stack_agrees && (is_confirmed || allocated.is_certain());
        let claimed = BlockType::new(name, is_certain);

        let state = &mut self.states[index];
        if state.flags & flag::CLAIMED != 0 {
            if state.block_type.0 | 1 != claimed.0 | 1 {
                let is_tentative = state.flags & flag::TENTATIVE != 0;
                state.flags |= flag::DOUBTED;
                if is_trusted && is_tentative {
                    state.block_type = claimed;
                    state.flags &= !(flag::TENTATIVE | flag::MAY_BE_REUSED);
                } else if is_trusted || is_tentative {
                    state.block_type.0 &= !1;
                }
                return is_trusted;
            }
            if state.flags & flag::ON_STACK != 0
                && self
                    .extents
                    .get(&visit.block)
                    .is_some_and(|&it| Some(it) != visit.extent)
            {
                state.flags |= flag::DOUBTED;
            }
            state.flags |= flag::CONFIRMED;
            return true;
        }
        if !is_trusted {
            state.flags |= flag::TENTATIVE;
        }
        if let (Referent::Buffer { .. }, Some(extent)) = (by, visit.extent) {
            state.flags |= flag::BUFFER;
            if holder.is_local {
                state.flags |= flag::ON_STACK;
            } else if !is_trusted {
                // A stale copy of a `Vec` has an old length.
                state.flags |= flag::DOUBTED;
            }
            if state.flags & flag::ON_STACK != 0 {
                self.extents.insert(visit.block, extent);
            }
            if holder.is_local {
                self.note_pointer_to(visit.block);
            }
        }
        let contents = &self.plans.contents[visit.contents.0 as usize];
        if let Some(extent) = visit.extent
            && (matches!(by, Referent::Buffer { .. }) || matches!(contents.shape, Shape::Table))
        {
            self.lengths.push(Length {
                block: visit.block,
                // Each entry of a table has a control byte too.
                element_bytes: contents.stride as u32 + u32::from(contents.shape == Shape::Table),
                elements: extent.len,
            });
        }
        self.accept(visit, claimed);
        true
    }

    fn accept(&mut self, visit: Visit, block_type: BlockType) {
        let state = &mut self.states[visit.block as usize];
        state.block_type = block_type;
        state.flags |= flag::CLAIMED;
        self.queue.push(visit);
    }

    /// Types the blocks that no typed owner led to, from the best evidence to none.
    pub fn claim_the_rest(&mut self) {
        self.for_unclaimed(Self::claim_as_allocated);
        self.claim_raw_targets();
        // Buffers come late, since an owner that is found first knows their length.
        self.for_unclaimed(Self::claim_as_buffer);
        self.claim_raw_targets();
        self.for_unclaimed(Self::scan_untyped);
    }

    fn for_unclaimed(&mut self, handle: fn(&mut Self, u32)) {
        for block in 0..self.states.len() {
            if self.states[block].flags & flag::CLAIMED == 0 {
                handle(self, block as u32);
                self.drain_queue();
            }
        }
    }

    fn claim_as_allocated(&mut self, block: u32) {
        let allocated = self.allocated[self.blocks[block as usize].stack.index()];
        if let Some(id) = allocated.contents
            && let Shape::One | Shape::Table = self.plans.contents[id.0 as usize].shape
            && let Some(visit) = self.fitting(block, id, Extent::all(1))
        {
            let flags = &mut self.states[block as usize].flags;
            *flags |= flag::TENTATIVE;
            if allocated.may_be_reused {
                *flags |= flag::MAY_BE_REUSED;
            }
            let is_disputed = *flags & flag::DOUBTED != 0;
            self.accept(
                visit,
                BlockType(allocated.block_type.0 & !u32::from(is_disputed)),
            );
        }
    }

    fn claim_as_buffer(&mut self, block: u32) {
        let (size, stack) = (
            self.blocks[block as usize].size,
            self.blocks[block as usize].stack,
        );
        let allocated = self.allocated[stack.index()];
        let Some(contents) = allocated.contents else {
            // Without a layout the name cannot be checked, but it is the best there is.
            self.states[block as usize].block_type = allocated.shown_type();
            return;
        };
        let layout = self.plans.contents[contents.0 as usize];
        if let Shape::Many | Shape::Text = layout.shape
            && layout.fits(size, size.saturating_sub(layout.header) / layout.stride)
        {
            self.states[block as usize].flags |= flag::TENTATIVE;
            self.accept(
                Visit {
                    block,
                    contents,
                    extent: None,
                },
                allocated.block_type,
            );
        }
    }

    fn claim_raw_targets(&mut self) {
        while let Some((block, die)) = self.raw_targets.pop() {
            if self.states[block as usize].flags & flag::CLAIMED == 0
                && self.blocks[block as usize]
                    .address
                    .is_multiple_of(self.plans.program.type_of(die).align.max(1))
                && let Some(contents) = self.plans.of_raw(die)
                && let Some(visit) = self.fitting(block, contents, Extent::all(1))
            {
                let name = self.plans.contents[contents.0 as usize].name;
                self.states[block as usize].flags |= flag::TENTATIVE;
                self.accept(visit, BlockType::new(name, false));
                self.drain_queue();
            }
        }
    }
}

struct WrongSize;
