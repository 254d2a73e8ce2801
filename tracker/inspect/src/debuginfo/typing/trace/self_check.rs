//! Traces a small heap, whose right answer is known, before any graph is trusted. A toolchain
//! that has changed what `toolchain` lists would otherwise give wrong verdicts in silence.

use std::sync::Arc;

use heaplens_analysis::model::graph::RootKind;
use heaplens_analysis::model::heap::{Block, BlockOwner, HeapState};
use heaplens_analysis::model::image::{KnownBlock, KnownHeap, Memory, RootAreas};
use heaplens_analysis::model::stacks::{Location, Node, StackId, Stacks};

use super::globals::root;
use super::{Tracer, flag};
use crate::debuginfo::typing::program::{Die, Kind, Program, Storage};

/// Nothing outside the known heap holds its blocks.
struct WithoutExtraRoots<'a>(&'a dyn Memory);

impl Memory for WithoutExtraRoots<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.0.read(address, buffer)
    }
}

/// What the tracer gets wrong first. `real` is the heap of the same image.
pub(super) fn first_mistake(
    program: &mut Program,
    known_heap: &KnownHeap,
    real: &HeapState,
    memory: &dyn Memory,
) -> Option<&'static str> {
    let mut expected: Vec<_> = known_heap.blocks.iter().collect();
    expected.sort_by_key(|block| block.range.start);
    let (heap, areas) = (heap_of(&expected, real), RootAreas::default());
    let memory = WithoutExtraRoots(memory);
    let die = root_type(program, known_heap);

    let mut tracer = Tracer::new(&heap, &areas, &memory, program);
    tracer.type_sites();
    let root = root(RootKind::Static, "", None);
    let hits = tracer.root_hits(&known_heap.root);
    match die {
        Some(die) => tracer.add_typed_root(root, die, known_heap.root.clone(), &hits),
        None => tracer.add_untyped_root(root, &hits, None),
    }
    tracer.claim_the_rest();
    tracer.mark_reachable();

    let is_right = |&(at, block): &(usize, &KnownBlock)| {
        let state = &tracer.states[at];
        let is_reached = state.has(flag::REACHED);
        if die.is_none() {
            // Without types a stale word holds a block too, so only a missed one is a mistake.
            return is_reached || !block.is_held;
        }
        let name = state.block_type.name_index();
        let name = name.map_or("", |index| &tracer.plans.names.values[index]);
        let length = tracer
            .lengths
            .iter()
            .find(|length| length.block as usize == at);
        is_reached == block.is_held
            && name.starts_with(block.type_start)
            && length.map(|length| length.elements) == block.length
    };
    let blocks = expected.into_iter().enumerate();
    let wrong: Vec<_> = blocks.filter(|pair| !is_right(pair)).collect();
    // The first as listed, since a collection that is misread makes its elements wrong too.
    let mut names = known_heap.blocks.iter().map(|block| block.what);
    names.find(|&what| wrong.iter().any(|(_, block)| block.what == what))
}

/// The type of the known heap's static, if heaplens was built with full debug info.
fn root_type(program: &mut Program, known_heap: &KnownHeap) -> Option<Die> {
    let place = (
        Storage::Static,
        known_heap.root.start.wrapping_sub(program.bias),
    );
    let globals = program.globals();
    let mut variables = globals.variables.iter();
    let die = variables
        .find(|global| (global.storage, global.address) == place)?
        .die?;
    let own_type = program.type_of(die);
    (matches!(own_type.kind, Kind::Struct) && !own_type.fields.is_empty()).then_some(die)
}

fn heap_of(blocks: &[&KnownBlock], real: &HeapState) -> HeapState {
    let block = |block: &&KnownBlock| Block {
        address: block.range.start,
        size: block.range.end - block.range.start,
        stack: StackId::EMPTY,
        owner: 0,
        epoch: 0,
        age_ticks: 0,
    };
    let empty_stack = Node {
        caller: StackId::EMPTY,
        location: Location::Gap,
    };
    HeapState {
        moment: real.moment,
        label: None,
        gaps: real.gaps,
        blocks: blocks.iter().map(block).collect(),
        owners: vec![BlockOwner::default()],
        threads: Vec::new(),
        scopes: Vec::new(),
        stacks: Arc::new(Stacks {
            nodes: vec![empty_stack],
            ..Stacks::default()
        }),
        process: None,
    }
}
