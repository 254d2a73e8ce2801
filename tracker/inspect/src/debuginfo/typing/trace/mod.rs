//! Types and references for a frozen process.
//!
//! 1. Walk typed values down from statics, thread-locals and locals. An owning pointer *claims*
//!    its block: it gives the block a type and queues it to be walked in turn.
//! 2. Claim what is left for the type that its stack, or a raw pointer, suggests.
//! 3. Scan the rest for words that look like pointers.
//! 4. Settle which of the weaker roots are needed.
//!
//! The walk passes over dead words, such as a `Vec`'s spare capacity or a channel's consumed slots,
//! and that is what exposes leaks. But a type can be wrong, and a thread can be halfway through a change. A block for
//! which either is possible is *doubted*: before anything is left unreachable, step 4 scans
//! every byte of each doubted block that is reachable.

mod channels;
mod claims;
mod contents;
mod dead_frames;
mod ended_test;
mod fill_levels;
mod globals;
mod in_use;
mod index;
mod location;
mod nested;
mod owners;
mod pages;
mod plans;
mod preview;
mod queue;
mod scan;
mod self_check;
mod settle;
mod sightings;
mod threads;
mod unwind;
mod walk;

use std::collections::HashMap;
use std::ops::Range;

use claims::Allocated;
pub use fill_levels::FillLevels;
use heaplens_analysis::model::graph::{Edge, Graph, Length, Place, Root};
use heaplens_analysis::model::heap::{Block, HeapState};
use heaplens_analysis::model::image::{Memory, Misread, RootAreas};
use heaplens_analysis::model::types::{BlockType, Preview, Types};
use index::BlockIndex;
use pages::Pages;
use plans::Plans;
use queue::Queue;

use super::program::{Die, Program};

/// Types every block of `heap` and finds the references to it. `memory` is an image of this
/// process.
pub fn trace(
    heap: &HeapState,
    areas: &RootAreas,
    memory: &dyn Memory,
    wants_previews: bool,
) -> Result<(Types, Graph), Misread> {
    heaplens_recorder::record::own_memory(|| {
        let modules = areas.modules.iter().map(|loaded| &loaded.module);
        Program::with(modules, |program| {
            if let Some(planted) = areas.planted.as_ref().filter(|_| !program.is_trusted()) {
                let mistake = self_check::first_mistake(program, planted, heap, memory);
                if let Some(what) = mistake {
                    let compiler = program.compiler();
                    return Err(Misread { what, compiler });
                }
                program.trust();
            }
            let mut tracer = Tracer::new(heap, areas, memory, program);
            tracer.previews = wants_previews.then(Vec::new);
            tracer.type_stacks();
            tracer.scan_backings();
            let mut threads = tracer.read_threads();
            tracer.walk_globals();
            tracer.walk_threads(&mut threads);
            tracer.claim_the_rest();
            tracer.drop_edges_of_vacant_slots();
            tracer.doubt_what_is_in_use(&threads);
            tracer.settle();
            Ok(tracer.finish())
        })
    })
}

struct Tracer<'a, 'p> {
    heap: &'a HeapState,
    blocks: &'a [Block],
    areas: &'a RootAreas,
    index: BlockIndex<'a>,
    pages: Pages<'a>,
    plans: Plans<'a, 'p>,
    /// Indexed by stack.
    allocated: Vec<Allocated>,
    /// Indexed by block.
    states: Vec<State>,
    queue: Queue,
    /// The edges of each block lie together, in the order in which blocks were walked.
    edges: Vec<Edge>,
    roots: Vec<FoundRoot>,
    /// These hold none of a finished test's blocks.
    harness_roots: Vec<FoundRoot>,
    /// The slots of channels that have no message.
    vacant: Vec<Range<u64>>,
    /// Blocks whose address is in an unused variant of a global, with where that global is.
    unused_variants: Vec<(Range<u64>, u32)>,
    /// Blocks whose address was in a root that is taken to be dead.
    passed_over: Vec<(u32, Place)>,
    lengths: Vec<Length>,
    /// Blocks with no known type, and what a raw pointer to their start says they hold.
    raw_targets: Vec<(u32, Die)>,
    /// The elements in use, for the buffers that a stack points to.
    extents: HashMap<u32, claims::Extent>,
    previews: Option<Vec<Preview>>,
    is_any_block_unreadable: bool,
    is_any_stack_unreadable: bool,
    /// Why memory outside the heap was not searched.
    unsearched: Option<String>,
}

#[derive(Clone, Copy, Default)]
struct State {
    first_edge: usize,
    edge_count: u32,
    block_type: BlockType,
    /// Owning pointers to it from blocks and globals, of those that cannot be stale.
    owners: u32,
    /// The same for `Weak`s.
    observers: u16,
    flags: u16,
}

impl State {
    fn is_unconfirmed(&self) -> bool {
        let disputed = flag::DISPUTED | flag::TENTATIVE;
        self.flags & (flag::MAY_BE_REUSED | flag::CONFIRMED) == flag::MAY_BE_REUSED
            || self.flags & disputed == disputed
    }

    fn shown_type(&self) -> BlockType {
        BlockType(self.block_type.0 & !u32::from(self.is_unconfirmed()))
    }
}

mod flag {
    pub const CLAIMED: u16 = 1;
    /// The pointer that claimed it may be stale, so a better one may rename it.
    pub const TENTATIVE: u16 = 1 << 1;
    pub const DOUBTED: u16 = 1 << 2;
    /// Its owner says that only part of it is in use.
    pub const BUFFER: u16 = 1 << 3;
    /// A block or a global points to it, or the local that claimed it as a buffer.
    pub const POINTED_TO: u16 = 1 << 4;
    /// More than one of those does.
    pub const SHARED: u16 = 1 << 5;
    /// It starts with the strong count of an `Rc` or `Arc`.
    pub const COUNTED: u16 = 1 << 6;
    /// A stack word or register points into it.
    pub const ON_STACK: u16 = 1 << 7;
    pub const OWNED_BY_LOCAL: u16 = 1 << 8;
    /// One of its `owners` is in a block whose type is a guess.
    pub const OWNED_BY_GUESS: u16 = 1 << 9;
    pub const REACHED: u16 = 1 << 10;
    /// It was allocated as a `Box`, and no pointer has said that it still has that type.
    pub const MAY_BE_REUSED: u16 = 1 << 11;
    /// A raw pointer or a reference agrees with the type that it was allocated as.
    pub const CONFIRMED: u16 = 1 << 12;
    /// It was allocated as a `Box`, and a pointer that may be stale gives it another type.
    pub const DISPUTED: u16 = 1 << 13;
    /// It has no layout, and only precompiled code has written it.
    pub const STD_PRIVATE: u16 = 1 << 14;
    /// A custom allocator has handed out parts of it.
    pub const BACKING: u16 = 1 << 15;
}

struct FoundRoot {
    root: Root,
    edges: Vec<Edge>,
    /// Blocks that its dead or unaligned words point into, for when nothing else holds them.
    last_resorts: Vec<u32>,
}

impl<'a, 'p> Tracer<'a, 'p> {
    fn new(
        heap: &'a HeapState,
        areas: &'a RootAreas,
        memory: &'a dyn Memory,
        program: &'a mut Program<'p>,
    ) -> Self {
        Self {
            heap,
            blocks: &heap.blocks,
            areas,
            index: BlockIndex::new(&heap.blocks, heap.stacks.heaps.parents(&heap.blocks)),
            pages: Pages::new(memory),
            plans: Plans::new(program),
            allocated: Vec::new(),
            states: vec![State::default(); heap.blocks.len()],
            queue: Queue::new(heap.blocks.len()),
            edges: Vec::new(),
            roots: Vec::new(),
            harness_roots: Vec::new(),
            vacant: Vec::new(),
            unused_variants: Vec::new(),
            passed_over: Vec::new(),
            lengths: Vec::new(),
            raw_targets: Vec::new(),
            extents: HashMap::new(),
            previews: None,
            is_any_block_unreadable: false,
            is_any_stack_unreadable: false,
            unsearched: None,
        }
    }

    fn finish(mut self) -> (Types, Graph) {
        let mut graph = Graph {
            incomplete: self.areas.incomplete.clone(),
            ..Graph::default()
        };
        if self.areas.wants_sightings {
            graph.details.sightings = self.sightings();
        }
        graph.details.lengths = self.lengths;
        graph.details.fields = self.plans.fields.into_iter().collect::<Vec<_>>();
        graph.incomplete.extend(self.unsearched.take());
        if self.is_any_block_unreadable {
            graph
                .incomplete
                .push("the memory of some blocks could not be read".to_owned());
        }
        if self.is_any_stack_unreadable {
            let reason = "part of a thread's stack could not be read";
            graph.incomplete.push(reason.to_owned());
        }
        self.roots.retain(|found| !found.edges.is_empty());
        self.roots.sort_by_key(|found| found.root.kind);
        drop(self.pages);

        let of_block = |it: &State| &self.edges[it.first_edge..][..it.edge_count as usize];
        let rows = self.states.iter().map(of_block);
        let rows = rows.chain(self.roots.iter().map(|found| &found.edges[..]));
        graph
            .first_edge
            .reserve_exact(self.states.len() + self.roots.len() + 1);
        graph
            .edges
            .reserve_exact(rows.clone().map(<[_]>::len).sum());
        let mut is_too_large = false;
        for row in rows {
            graph.first_edge.push(graph.edges.len() as u32);
            is_too_large |= graph.edges.len() + row.len() > u32::MAX as usize;
            if !is_too_large {
                graph.edges.extend_from_slice(row);
            }
        }
        graph.first_edge.push(graph.edges.len() as u32);
        if is_too_large {
            graph
                .incomplete
                .push("the heap has more than 2^32 references".to_owned());
        }
        graph.roots = self
            .roots
            .into_iter()
            .map(|found| found.root)
            .collect::<Vec<_>>();
        graph.labels = self.plans.labels.list;

        let mut previews = self.previews.unwrap_or_default();
        previews.sort_by_key(|preview| preview.block);
        let mut types = Types {
            by_stack: self
                .allocated
                .iter()
                .map(Allocated::shown_type)
                .collect::<Vec<_>>(),
            by_block: self
                .states
                .iter()
                .map(State::shown_type)
                .collect::<Vec<_>>(),
            names: Vec::new(),
            previews,
            advice: self.plans.program.advice(true),
        };
        keep_used_names(&mut types, &self.plans.names.list);
        super::marked::add(&mut types, &self.heap.stacks, self.blocks);
        (types, graph)
    }
}

/// Plans name every type that a pointer could lead to, and most have no block.
fn keep_used_names(types: &mut Types, all_names: &[std::sync::Arc<str>]) {
    let mut new_indices = vec![None; all_names.len()];
    for block_type in types.by_stack.iter_mut().chain(&mut types.by_block) {
        if let Some(old) = block_type.name_index() {
            let new = *new_indices[old].get_or_insert_with(|| {
                types.names.push(all_names[old].clone());
                types.names.len() as u32 - 1
            });
            *block_type = BlockType::new(new, block_type.is_certain());
        }
    }
}
