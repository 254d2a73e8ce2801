//! Roots that are not on a stack: statics, thread-locals and unlisted blocks.

use std::ops::Range;
use std::sync::Arc;

use heaplens_analysis::model::graph::{Edge, EdgeKind, Place, Root, RootKind};
use heaplens_analysis::model::image::{LoadedModule, StoppedThread};
use heaplens_common::own_code::within_own_crate;
use heaplens_common::toolchain::glibc;

use super::scan::{Alignment, Hit};
use super::threads::thread_name;
use super::walk::Holder;
use super::{FoundRoot, Tracer};
use crate::debuginfo::typing::program::{Die, Global, Home};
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
                self.walk_area(loaded, range, Home::Static, loaded.module.bias, None);
            }
        }
        for thread in &areas.threads {
            for (module, range) in &thread.thread_locals {
                let loaded = &areas.modules[*module];
                self.walk_area(loaded, range, Home::ThreadLocal, range.start, Some(thread));
            }
        }
        let hits: Vec<_> = areas
            .unlisted_blocks
            .iter()
            .flat_map(|it| self.root_hits(it))
            .collect();
        self.add_untyped_root(root(RootKind::UnlistedBlock, "", None), &hits, None);
    }

    pub fn root_hits(&mut self, range: &Range<u64>) -> Vec<Hit> {
        self.hits(range.clone(), Alignment::Any).0
    }

    /// Shares the hits in `range` out among the variables, whose addresses count from `origin`.
    fn walk_area(
        &mut self,
        loaded: &LoadedModule,
        range: &Range<u64>,
        home: Home,
        origin: u64,
        thread: Option<&StoppedThread>,
    ) {
        // The main thread lasts as long as the process.
        let is_ending = thread.is_some_and(|it| {
            it.is_harness && it.is_caller && it.os_id != u64::from(std::process::id())
        });
        let thread = thread.map(thread_name);
        let thread = thread.as_ref();
        let kind = match home {
            Home::Static => RootKind::Static,
            Home::ThreadLocal => RootKind::ThreadLocal,
        };
        let file = loaded
            .module
            .path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let mut hits = self.root_hits(range);
        if glibc::C_LIBRARY.iter().any(|it| file.starts_with(it)) {
            hits.retain(|hit| hit.address & 7 == 0 && !self.may_be_malloc_link(hit));
        }
        let globals = self.plans.program.globals();
        let is_described = loaded.module.bias == self.plans.program.bias;
        let variables = if is_described {
            &globals.variables[..]
        } else {
            &[]
        };
        let variable_at = |hit: &Hit| {
            let address = hit.address.wrapping_sub(origin);
            let after = variables.partition_point(|it| (it.home, it.address) <= (home, address));
            let covers = |it: &&Global| it.home == home && address - it.address < it.size;
            variables[..after].last().filter(covers)
        };
        let same_variable = |a: &Hit, b: &Hit| {
            variable_at(a).map(|it| it.address) == variable_at(b).map(|it| it.address)
        };
        let mut nameless = Vec::new();
        for hits in hits.chunk_by(same_variable) {
            let Some(variable) = variable_at(&hits[0]) else {
                nameless.extend_from_slice(hits);
                continue;
            };
            let (name, address) = (variable.name(), origin + variable.address);
            if within_own_crate(&name).is_some() || &*name == glibc::MAIN_ARENA {
                continue;
            }
            let root = root(kind, &name, thread);
            match variable.die.filter(|_| variable.size <= MAX_VARIABLE_SIZE) {
                Some(die) => {
                    self.add_typed_root(root, die, address..address + variable.size, hits);
                    if is_ending && self.is_abandoned(variable, origin) {
                        self.abandon_last_root();
                    }
                }
                None => self.add_untyped_root(root, hits, Some(address)),
            }
        }
        self.add_untyped_root(root(kind, &format!("(in {file})"), thread), &nameless, None);
    }

    pub fn type_name(&mut self, die: Die) -> Arc<str> {
        short(unwrapped(&self.plans.program.type_of(die).name)).into()
    }

    pub fn add_typed_root(&mut self, mut root: Root, die: Die, range: Range<u64>, hits: &[Hit]) {
        let window = self.pages.window(range.start, range.end - range.start);
        let mut holder = Holder {
            is_certain: true,
            ..Holder::default()
        };
        let (plan, first_edge) = (self.plans.of_variable(die), self.edges.len());
        let steps = self.plans.steps(plan);
        self.run(&steps, &window, range.start, &mut holder);
        let edges = self.edges.split_off(first_edge);
        self.drain_queue();

        let mut known: Vec<_> = edges.iter().map(|edge| edge.target).collect();
        known.sort_unstable();
        let mut hits = hits.to_vec();
        hits.retain(|hit| !self.plans.is_padding(die, hit.address - range.start));
        // The owner of an arena's chunk points where the first block in it does.
        let is_owners = |hit: &&Hit| {
            let chunk = self.index.parent(hit.block);
            chunk.is_some_and(|it| {
                self.blocks[it as usize].address == hit.word && known.binary_search(&it).is_ok()
            })
        };
        let others =
            (hits.iter()).filter(|hit| !is_owners(hit) && known.binary_search(&hit.block).is_err());
        let mut last_resorts = Vec::new();
        for hit in others {
            if holder.is_doubted || hit.address & 7 != 0 {
                last_resorts.push(hit.block);
            } else {
                self.unused_variants.push((range.clone(), hit.block));
                let place = Place::UnusedVariant(root.name.clone());
                self.passed_over.push((hit.block, place));
            }
        }
        root.type_name = Some(self.type_name(die));
        self.roots.push(FoundRoot {
            root,
            edges,
            last_resorts,
        });
    }

    pub fn add_untyped_root(&mut self, root: Root, hits: &[Hit], start: Option<u64>) {
        let (first_edge, mut last_resorts) = (self.edges.len(), Vec::new());
        for hit in hits {
            if hit.address & 7 == 0 {
                let label = start.map_or(0, |start| self.plans.offset_label(hit.address - start));
                self.add_edge(Edge::new(hit.block, EdgeKind::Maybe, label), false);
            } else {
                last_resorts.push(hit.block);
            }
        }
        let edges = self.edges.split_off(first_edge);
        self.roots.push(FoundRoot {
            root,
            edges,
            last_resorts,
        });
    }
}
