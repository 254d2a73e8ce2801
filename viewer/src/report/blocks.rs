//! The blocks of one snapshot, with the report's numbers for their stacks, types and owners.
//!
//! A snapshot of a scope or of one heap has the blocks of the whole process here, since a path can
//! lead through any of them. Only the *listed* ones count in its totals.

use std::collections::HashMap;

use heaplens_analysis::generations::Thresholds;
use heaplens_analysis::graph::View;
use heaplens_analysis::graph::best_paths::Reachability;
use heaplens_analysis::kinds::{Kinds, Share};
use heaplens_analysis::model::heap::{Block, HeapState};
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::snapshot::SnapshotData;

use super::names::Names;

#[derive(Clone, Copy)]
pub enum BlockState {
    /// The snapshot has no references.
    Unknown,
    Held,
    ByStackWord,
    LostDirectly,
    LostIndirectly,
}

/// The report's numbers for the type of one block.
#[derive(Clone, Copy)]
pub struct TypeNumbers {
    pub best: u32,
    /// What its stack alone suggests, for comparing with a snapshot that has no references.
    pub by_stack: u32,
    /// Whether `best` is a guess.
    pub is_guess: bool,
}

pub struct Blocks<'a> {
    pub snapshot: &'a SnapshotData,
    pub heap: &'a HeapState,
    pub view: Option<View<'a>>,
    /// Indexed by block.
    pub types: Vec<TypeNumbers>,
    /// Indexed by block; empty without references.
    pub retained: &'a [u64],
    pub thresholds: Thresholds,
    stacks: &'a HashMap<StackId, u32>,
    owners: Vec<u32>,
}

impl<'a> Blocks<'a> {
    pub fn new(
        snapshot: &'a SnapshotData,
        stacks: &'a HashMap<StackId, u32>,
        names: &mut Names,
    ) -> Self {
        let heap = snapshot.whole().state();
        let retention = snapshot.retention();
        Self {
            snapshot,
            heap,
            view: snapshot.view(),
            types: type_numbers(snapshot.whole(), names),
            retained: retention.map_or(&[], |retention| &retention.bytes),
            thresholds: Thresholds::at(heap.moment),
            stacks,
            owners: names.add_owners(heap),
        }
    }

    pub fn is_listed(&self, index: usize) -> bool {
        self.view.is_none_or(|view| view.is_listed(index as u32))
    }

    pub fn listed(&self) -> impl Iterator<Item = (usize, &Block)> {
        let blocks = self.heap.blocks.iter().enumerate();
        blocks.filter(|&(index, _)| self.is_listed(index))
    }

    pub fn stack(&self, block: &Block) -> u32 {
        self.stacks[&block.stack]
    }

    pub fn owner(&self, block: &Block) -> u32 {
        self.owners[block.owner as usize]
    }

    pub fn state(&self, index: usize) -> BlockState {
        match self
            .view
            .map(|view| view.best_paths.of_block[index].reachability)
        {
            Some(Reachability::Held) => BlockState::Held,
            Some(Reachability::HeldByStackWord) => BlockState::ByStackWord,
            Some(Reachability::LostDirectly) => BlockState::LostDirectly,
            Some(Reachability::LostIndirectly) => BlockState::LostIndirectly,
            _ => BlockState::Unknown,
        }
    }
}

fn type_numbers(whole: &SnapshotData, names: &mut Names) -> Vec<TypeNumbers> {
    let (heap, types, kinds) = (whole.state(), whole.block_types(), whole.kinds());
    let name = |stacks: &[StackId]| whole.name(stacks);
    let by_stack = || Kinds::new(types, &Share::by_stack(heap, types), name);
    let untraced = whole.has_references().then(by_stack);
    let kinds_by_stack = untraced.as_ref().unwrap_or(kinds);
    let [best, by_stack] = [kinds, kinds_by_stack].map(|kinds| names.add_types(kinds));
    let numbers = heap.blocks.iter().enumerate().map(|(index, block)| {
        let block_type = types.of_block(index, block);
        let kind = kinds.of(block_type, block.stack);
        let kind_by_stack = kinds_by_stack.of(types.of_stack(block.stack), block.stack);
        TypeNumbers {
            best: best[kind as usize],
            by_stack: by_stack[kind_by_stack as usize],
            is_guess: kinds.is_type(kind) && !block_type.is_certain(),
        }
    });
    numbers.collect()
}
