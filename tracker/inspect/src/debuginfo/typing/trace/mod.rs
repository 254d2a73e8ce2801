//! Builds the heap graph of a frozen process: a type for each block, and the references between
//! them.
//!
//! 1. Walk typed values down from the roots (`globals`, `threads`). An owning pointer *claims* its
//!    block: it gives the block a type and queues it to be walked in turn (`block_types`, `walk`).
//! 2. Give each block that is left the type that its stack, or a raw pointer, suggests.
//! 3. Scan the rest conservatively, for words that look like pointers (`scan`).
//! 4. Read the async tasks, while every edge is still there (`tasks`).
//! 5. Mark what is reachable, keeping stack words only where nothing better holds (`reachability`).
//! 6. Add up what the walk has noted of unused and repeated bytes (`waste`).
//!
//! The walk skips dead words, such as a `Vec`'s spare capacity or a channel's consumed slots, and
//! that is what exposes leaks. But a type can be wrong, and a thread can be halfway through a
//! change. Such a block is flagged `NEEDS_SCAN`, and step 5 scans all of it before it calls
//! anything lost.
//!
//! # Adding a collection
//!
//! A type that is built from `Box`, `Vec` and the like needs nothing: `walk_plans` follows its
//! fields. One that manages raw memory itself needs:
//!
//! - an entry in `toolchain::types`, and the names of its fields in `toolchain::fields`;
//! - an arm in `collections` that turns those fields into steps (for a channel, in `channels`);
//! - if its block is neither one value, an array nor a hash table, a `Shape` that `contents` and
//!   `walk` know;
//! - to name its blocks where no typed pointer leads to them, a `SourceKind` for `site_type`.

mod block_state;
mod block_types;
mod channels;
mod collections;
mod contents;
mod dead_frames;
mod dead_pointers;
mod element_hashes;
mod ended_test;
mod fill_levels;
mod globals;
mod in_use;
mod index;
#[cfg(windows)]
mod keyed_values;
mod local_values;
mod nested_blocks;
mod pages;
mod preview;
mod queue;
mod reachability;
mod scan;
mod self_check;
mod slabs;
mod tasks;
mod threads;
mod unwind;
mod walk;
mod walk_plans;
mod waste;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use block_state::{State, flag};
use block_types::{Extent, Site};
use contents::ContentsId;
use element_hashes::Elements;
pub use fill_levels::FillLevels;
use heaplens_analysis::model::graph::{Edge, Graph, Length, Place, Root};
use heaplens_analysis::model::heap::{Block, HeapState};
use heaplens_analysis::model::image::{Memory, RootAreas, SearchError, SelfCheckFailure};
use heaplens_analysis::model::types::{BlockType, Preview, Types};
use index::BlockIndex;
use pages::Pages;
use queue::Queue;
use walk_plans::Plans;
use waste::Notes;

use super::program::{Die, Program, Type};

const BLOCK_UNREADABLE: &str = "the memory of some blocks could not be read";
const STACK_UNREADABLE: &str = "part of a thread's stack could not be read";
const TOO_MANY_EDGES: &str = "the heap has more than 2^32 references";

/// Types every block of `heap` and finds the references to it. `memory` is an image of this
/// process.
pub fn trace(
    heap: &HeapState,
    areas: &RootAreas,
    memory: &dyn Memory,
    wants_previews: bool,
) -> Result<(Types, Graph), SelfCheckFailure> {
    heaplens_recorder::record::own_memory(|| {
        let modules = areas.modules.iter().map(|loaded| &loaded.module);
        Program::with(modules, |program| {
            if let Some(known_heap) = areas.known_heap.as_ref().filter(|_| !program.is_trusted()) {
                let mistake = self_check::first_mistake(program, known_heap, heap, memory);
                if let Some(what) = mistake {
                    let compiler = program.compiler();
                    return Err(SelfCheckFailure { what, compiler });
                }
                program.trust();
            }
            let mut tracer = Tracer::new(heap, areas, memory, program);
            tracer.previews = wants_previews.then(Vec::new);
            tracer.type_sites();
            tracer.scan_backings();
            let mut threads = tracer.read_threads();
            tracer.walk_globals();
            tracer.walk_threads(&mut threads);
            let spawned = tracer.find_tasks();
            tracer.claim_the_rest();
            tracer.drop_edges_of_vacant_slots();
            tracer.flag_blocks_in_use(&threads);
            let tasks = tracer.read_tasks(spawned, &threads);
            tracer.mark_reachable();
            let waste = tracer.find_waste(&tasks);
            let (types, mut graph) = tracer.finish();
            graph.details.waste = waste;
            graph.details.tasks = Some(tasks);
            Ok((types, graph))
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
    sites: Vec<Site>,
    /// Indexed by block.
    states: Vec<State>,
    queue: Queue,
    /// The edges of each block lie together, in the order in which blocks were walked.
    edges: Vec<Edge>,
    roots: Vec<FoundRoot>,
    /// Roots that count for every block but those of a finished test.
    harness_roots: Vec<FoundRoot>,
    /// The slots of channels that have no message.
    vacant: Vec<Range<u64>>,
    /// Blocks whose address is in an unused variant of a global, with where that global is.
    unused_variants: Vec<(Range<u64>, u32)>,
    /// Blocks whose address was ignored, since it is in a part of a root that is taken to be dead.
    ignored: Vec<(u32, Place)>,
    lengths: Vec<Length>,
    elements_to_hash: Vec<Elements>,
    /// Blocks with no known type, and what a raw pointer to their start says they hold.
    raw_targets: Vec<(u32, Die)>,
    /// The elements in use, for the buffers that a stack points to.
    extents: HashMap<u32, Extent>,
    /// The blocks whose contents may be a future.
    boxed_futures: Vec<(u32, ContentsId)>,
    /// By block: whether it has a union, such as `MaybeUninit`, which a move can fill from the stack.
    has_union: Vec<bool>,
    notes: Notes,
    previews: Option<Vec<Preview>>,
    is_any_block_unreadable: bool,
    is_any_stack_unreadable: bool,
    search_error: Option<SearchError>,
}

struct FoundRoot {
    root: Root,
    edges: Vec<Edge>,
    /// Blocks that its dead or unaligned words point into, for when nothing else holds them.
    fallbacks: Vec<u32>,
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
            plans: Plans::new(program, areas.waste),
            sites: Vec::new(),
            states: vec![State::default(); heap.blocks.len()],
            queue: Queue::new(heap.blocks.len()),
            edges: Vec::new(),
            roots: Vec::new(),
            harness_roots: Vec::new(),
            vacant: Vec::new(),
            unused_variants: Vec::new(),
            ignored: Vec::new(),
            lengths: Vec::new(),
            elements_to_hash: Vec::new(),
            raw_targets: Vec::new(),
            extents: HashMap::new(),
            boxed_futures: Vec::new(),
            has_union: vec![false; heap.blocks.len()],
            notes: Notes::new(areas.waste, heap.blocks.len()),
            previews: None,
            is_any_block_unreadable: false,
            is_any_stack_unreadable: false,
            search_error: None,
        }
    }

    fn type_of(&mut self, die: Die) -> Arc<Type> {
        self.plans.program.type_of(die)
    }

    fn add_root(&mut self, root: Root, edges: Vec<Edge>, fallbacks: Vec<u32>) {
        self.roots.push(FoundRoot {
            root,
            edges,
            fallbacks,
        });
    }

    fn finish(mut self) -> (Types, Graph) {
        let mut graph = Graph::default();
        if self.areas.wants_dead_pointers {
            graph.details.dead_pointers = self.dead_pointers();
        }
        graph.details.element_hashes = self.element_hashes();
        graph.details.lengths = self.lengths;
        graph.details.fields = self.plans.fields.into_iter().collect();
        self.roots.retain(|found| !found.edges.is_empty());
        self.roots.sort_by_key(|found| found.root.kind);
        drop(self.pages);

        let rows = self.states.iter().map(|state| &self.edges[state.edges()]);
        let rows = rows.chain(self.roots.iter().map(|found| &found.edges[..]));
        let (row_count, edge_count) = (rows.clone().count(), rows.clone().map(<[_]>::len).sum());
        graph.first_edge.reserve_exact(row_count + 1);
        graph.edges.reserve_exact(edge_count);
        let mut is_too_large = false;
        for row in rows {
            graph.first_edge.push(graph.edges.len() as u32);
            is_too_large |= graph.edges.len() + row.len() > u32::MAX as usize;
            if !is_too_large {
                graph.edges.extend_from_slice(row);
            }
        }
        graph.first_edge.push(graph.edges.len() as u32);
        let limits = [
            (self.is_any_block_unreadable, BLOCK_UNREADABLE),
            (self.is_any_stack_unreadable, STACK_UNREADABLE),
            (is_too_large, TOO_MANY_EDGES),
        ];
        graph.incomplete = self.areas.incomplete.clone();
        let search_error = self.search_error.map(|error| error.to_string());
        graph.incomplete.extend(search_error);
        for (_, reason) in limits.into_iter().filter(|&(applies, _)| applies) {
            graph.incomplete.push(reason.to_owned());
        }
        graph.roots = self.roots.into_iter().map(|found| found.root).collect();
        graph.labels = self.plans.labels.values;

        let mut previews = self.previews.unwrap_or_default();
        previews.sort_by_key(|preview| preview.block);
        let mut types = Types {
            by_stack: self.sites.iter().map(Site::shown_type).collect(),
            by_block: self.states.iter().map(State::shown_type).collect(),
            names: Vec::new(),
            previews,
            advice: self.plans.program.advice(true),
        };
        keep_used_names(&mut types, &self.plans.names.values);
        super::marked_types::add(&mut types, &self.heap.stacks, self.blocks);
        (types, graph)
    }
}

/// Drops the unused names. Plans name every type that a pointer could lead to.
fn keep_used_names(types: &mut Types, all_names: &[Arc<str>]) {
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
