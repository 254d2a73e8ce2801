//! Roots that do not count for the blocks of a test that has returned, though they do for all
//! others: stacks on which only the test harness is left, and thread-locals that will end without a
//! destructor.

use std::mem::take;

use heaplens_analysis::model::graph::{EdgeKind, Place, RootKind};
use heaplens_analysis::model::image::StoppedThread;
use heaplens_common::toolchain::fields::THREAD_LOCAL;
use heaplens_common::toolchain::types::THREAD_LOCAL_STORAGE;

use super::globals::root;
use super::reachability::Marking;
use super::scan::Alignment;
use super::threads::thread_name;
use super::{FoundRoot, Tracer, flag};
use crate::debuginfo::typing::program::{Global, Storage};
use crate::debuginfo::typing::type_name::split;

/// Whether it is the thread of the test that has returned. The main one lasts as long as the process.
pub(super) fn is_ending(thread: &StoppedThread) -> bool {
    thread.is_harness && thread.is_caller && thread.os_id != crate::os::main_thread_id()
}

impl Tracer<'_, '_> {
    pub fn add_harness_stack(&mut self, thread: &StoppedThread) {
        let mut edges = Vec::new();
        for range in &thread.stacks {
            let hits = self.hits(range.clone(), Alignment::Words).0;
            edges.extend(hits.iter().map(|hit| hit.edge(0)));
        }
        self.harness_roots.push(FoundRoot {
            root: root(RootKind::StackWord, "", Some(&thread_name(thread))),
            edges,
            fallbacks: Vec::new(),
        });
    }

    /// Whether nothing will free what this thread-local points to. Offsets count from `origin`.
    pub fn is_abandoned(&mut self, variable: &Global, thread: &StoppedThread, origin: u64) -> bool {
        let name = variable.name();
        let crate_name = name.split("::").next().unwrap_or_default();
        if crate_name == "std" || self.dropped_type(variable).is_some() {
            return false;
        }
        // A crate may keep a bare pointer for speed, and free it in a guard of its own.
        let globals = self.plans.program.globals();
        let mut others = globals.variables.iter();
        let may_have_guard = |name: String| {
            let mut paths = name.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c));
            paths.any(|path| path == "dyn" || path.split("::").next() == Some(crate_name))
        };
        let is_guarded = others.any(|other| {
            self.dropped_type(other).is_some_and(may_have_guard)
                && self.is_initialised(other, thread, origin)
        });
        !is_guarded
    }

    /// The type of a thread-local that has a destructor.
    fn dropped_type(&mut self, variable: &Global) -> Option<String> {
        #[cfg(windows)]
        if let Some(value) = self.keyed_type(variable) {
            return self
                .may_need_drop(value)
                .then(|| self.type_of(value).name.clone());
        }
        let is_thread_local = variable.storage == Storage::ThreadLocal;
        let storage = self.type_of(variable.die.filter(|_| is_thread_local)?);
        let (path, arguments) = split(&storage.name);
        let is_dropped = path.starts_with(THREAD_LOCAL_STORAGE) && arguments.get(1) != Some(&"!");
        Some((*arguments.first().filter(|_| is_dropped)?).to_owned())
    }

    #[cfg_attr(not(windows), expect(unused_variables))]
    fn is_initialised(&mut self, variable: &Global, thread: &StoppedThread, origin: u64) -> bool {
        #[cfg(windows)]
        if self.keyed_type(variable).is_some() {
            return self.keyed_value(variable, thread).is_some();
        }
        let storage = variable.die.map(|die| self.type_of(die));
        let state = storage.and_then(|wrapper| self.plans.field_at(&wrapper, THREAD_LOCAL.state));
        state.is_none_or(|(offset, _)| {
            let address = origin + variable.address + offset;
            self.pages.window(address, 1).read(address, 1) != 0
        })
    }

    /// Moves the latest root to those that hold none of the test's blocks.
    pub fn abandon_last_root(&mut self) {
        if let Some(found) = self.roots.pop() {
            for edge in &found.edges {
                let place = Place::EndingThreadLocal(found.root.name.clone());
                self.ignored.push((edge.target, place));
            }
            self.harness_roots.push(found);
        }
    }

    pub fn is_any_test_block_unreached(&self) -> bool {
        let mut blocks = self.areas.of_test.iter().zip(&self.states);
        blocks.any(|(&is_tests, state)| is_tests && !state.has(flag::REACHED))
    }

    /// Marks what only these roots hold, but no block of the test's, and drops the edges to those.
    pub fn hold_for_harness(&mut self, marking: &mut Marking) {
        if self.harness_roots.is_empty() {
            return;
        }
        let unreached = (0..self.states.len() as u32).filter(|&at| !self.has(at, flag::REACHED));
        let (of_test, others): (Vec<u32>, _) =
            unreached.partition(|&at| self.areas.of_test[at as usize]);
        // Marking stops at a block that counts as reached, so the test's do for the time being.
        let toggle_reached = |tracer: &mut Self| {
            for &at in &of_test {
                tracer.states[at as usize].flags ^= flag::REACHED;
            }
        };
        toggle_reached(self);
        for mut found in take(&mut self.harness_roots) {
            found.edges.retain(|edge| {
                let is_needed = edge.kind() != EdgeKind::Weak && self.needs_holder(edge.target);
                if is_needed {
                    self.mark(edge.target, marking);
                }
                is_needed
            });
            self.roots.push(found);
        }
        self.scan_all_flagged(marking);
        toggle_reached(self);
        for holder in others {
            if self.has(holder, flag::REACHED) {
                self.retain_edges(holder, |tracer, edge| {
                    tracer.has(edge.target, flag::REACHED)
                });
            }
        }
    }
}
