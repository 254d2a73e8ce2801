//! Roots that are not on a stack: statics, thread-locals and unlisted blocks.

use std::ops::Range;
use std::sync::Arc;

use heaplens_analysis::model::graph::{Place, Root, RootKind};
use heaplens_analysis::model::image::{LoadedModule, StoppedThread};
use heaplens_common::own_code::within_own_crate;
use heaplens_common::toolchain::glibc;

use super::Tracer;
use super::ended_test::is_ending;
use super::scan::{Alignment, Hit};
use super::threads::thread_name;
use super::walk::Walk;
use crate::debuginfo::typing::program::{Die, Global, Storage};
use crate::debuginfo::typing::type_name::{short, unwrapped};

/// A larger variable is scanned as words, which needs no copy of it.
pub(super) const MAX_VARIABLE_SIZE: u64 = 64 << 20;

pub(super) fn root(kind: RootKind, name: &str, thread: Option<&Arc<str>>) -> Root {
    Root {
        kind,
        name: name.into(),
        type_name: None,
        function: None,
        thread: thread.cloned(),
    }
}

impl Tracer<'_, '_> {
    pub fn walk_globals(&mut self) {
        let areas = self.areas;
        for loaded in &areas.modules {
            for range in &loaded.data {
                self.walk_area(loaded, range, Storage::Static, loaded.module.bias, None);
            }
        }
        for thread in &areas.threads {
            for (module, range) in &thread.thread_locals {
                let loaded = &areas.modules[*module];
                self.walk_area(
                    loaded,
                    range,
                    Storage::ThreadLocal,
                    range.start,
                    Some(thread),
                );
            }
            #[cfg(windows)]
            self.walk_keyed_values(thread);
        }
        let unlisted = areas.unlisted_blocks.iter();
        let hits: Vec<_> = unlisted.flat_map(|range| self.root_hits(range)).collect();
        self.add_untyped_root(root(RootKind::UnlistedBlock, "", None), &hits, None);
    }

    pub fn root_hits(&mut self, range: &Range<u64>) -> Vec<Hit> {
        self.hits(range.clone(), Alignment::Any).0
    }

    /// Adds a root for each variable in `range` that points into the heap. Their addresses count
    /// from `origin`.
    fn walk_area(
        &mut self,
        loaded: &LoadedModule,
        range: &Range<u64>,
        storage: Storage,
        origin: u64,
        thread: Option<&StoppedThread>,
    ) {
        let ending = thread.filter(|thread| is_ending(thread));
        let thread = thread.map(thread_name);
        let thread = thread.as_ref();
        let kind = match storage {
            Storage::Static => RootKind::Static,
            Storage::ThreadLocal => RootKind::ThreadLocal,
        };
        let file = loaded.module.path.file_name().unwrap_or_default();
        let file = file.to_string_lossy();
        let mut hits = self.root_hits(range);
        if glibc::C_LIBRARY
            .iter()
            .any(|prefix| file.starts_with(prefix))
        {
            hits.retain(|hit| hit.address & 7 == 0 && !self.may_be_malloc_link(hit));
        }
        let globals = self.plans.program.globals();
        let is_described = loaded.module.bias == self.plans.program.bias;
        let variables: &[Global] = if is_described {
            &globals.variables
        } else {
            &[]
        };
        let variable_at = |hit: &Hit| {
            let address = hit.address.wrapping_sub(origin);
            let after = variables
                .partition_point(|global| (global.storage, global.address) <= (storage, address));
            let covers = |global: &&Global| {
                global.storage == storage && address - global.address < global.size
            };
            variables[..after].last().filter(covers)
        };
        let start_of = |hit: &Hit| variable_at(hit).map(|variable| variable.address);
        let mut nameless = Vec::new();
        for hits in hits.chunk_by(|a, b| start_of(a) == start_of(b)) {
            let Some(variable) = variable_at(&hits[0]) else {
                nameless.extend_from_slice(hits);
                continue;
            };
            let (name, address) = (variable.name(), origin + variable.address);
            if within_own_crate(&name).is_some() && variable.has_exact_size()
                || &*name == glibc::MAIN_ARENA
            {
                continue;
            }
            let root = root(kind, &name, thread);
            match variable.die.filter(|_| variable.size <= MAX_VARIABLE_SIZE) {
                Some(die) => {
                    self.add_typed_root(root, die, address..address + variable.size, hits);
                    if ending.is_some_and(|thread| self.is_abandoned(variable, thread, origin)) {
                        self.abandon_last_root();
                    }
                }
                None => self.add_untyped_root(root, hits, Some(address)),
            }
        }
        self.add_untyped_root(root(kind, &format!("(in {file})"), thread), &nameless, None);
    }

    pub fn type_name(&mut self, die: Die) -> Arc<str> {
        short(unwrapped(&self.type_of(die).name)).into()
    }

    pub fn add_typed_root(&mut self, mut root: Root, die: Die, range: Range<u64>, hits: &[Hit]) {
        let window = self.pages.window(range.start, range.end - range.start);
        let mut walk = Walk {
            is_certain: true,
            ..Walk::default()
        };
        let edges = self.walk_variable(die, &window, range.start, &mut walk);

        let mut known: Vec<_> = edges.iter().map(|edge| edge.target).collect();
        known.sort_unstable();
        let mut hits = hits.to_vec();
        hits.retain(|hit| !self.plans.is_padding(die, hit.address - range.start));
        // A pointer to an arena's chunk has the same address as one to the first block in it.
        let is_to_chunk = |hit: &Hit| {
            let chunk = self.index.parent(hit.block);
            chunk.is_some_and(|chunk| {
                self.blocks[chunk as usize].address == hit.word
                    && known.binary_search(&chunk).is_ok()
            })
        };
        hits.retain(|hit| !is_to_chunk(hit) && known.binary_search(&hit.block).is_err());
        let mut fallbacks = Vec::new();
        for hit in hits {
            if walk.needs_scan || hit.address & 7 != 0 {
                fallbacks.push(hit.block);
            } else {
                self.unused_variants.push((range.clone(), hit.block));
                let place = Place::UnusedVariant(root.name.clone());
                self.ignored.push((hit.block, place));
            }
        }
        root.type_name = Some(self.type_name(die));
        self.add_root(root, edges, fallbacks);
    }

    pub fn add_untyped_root(&mut self, root: Root, hits: &[Hit], start: Option<u64>) {
        let (first_edge, mut fallbacks) = (self.edges.len(), Vec::new());
        for hit in hits {
            if hit.address & 7 == 0 {
                let label = start.map_or(0, |start| self.plans.offset_label(hit.address - start));
                self.add_edge(hit.edge(label), false);
            } else {
                fallbacks.push(hit.block);
            }
        }
        let edges = self.edges.split_off(first_edge);
        self.add_root(root, edges, fallbacks);
    }
}
