//! What holds the rest of the heap but none of a finished test's blocks: the stacks on which only
//! the harness is left, and the thread-locals that end with the test's thread and free nothing.

use std::mem::take;

use heaplens_analysis::model::graph::{Edge, EdgeKind, Place, RootKind};
use heaplens_analysis::model::image::StoppedThread;
use heaplens_common::toolchain::fields::THREAD_LOCAL;
use heaplens_common::toolchain::types::THREAD_LOCAL_STORAGE;

use super::globals::root;
use super::scan::Alignment;
use super::settle::Marking;
use super::threads::thread_name;
use super::{FoundRoot, Tracer, flag};
use crate::debuginfo::typing::program::{Global, Home};
use crate::debuginfo::typing::type_name::split;

impl Tracer<'_, '_> {
    pub fn add_harness_stack(&mut self, thread: &StoppedThread) {
        let mut edges = Vec::new();
        for range in &thread.stacks {
            let hits = self.hits(range.clone(), Alignment::Words).0;
            edges.extend(
                hits.iter()
                    .map(|it| Edge::new(it.block, EdgeKind::Maybe, 0)),
            );
        }
        self.harness_roots.push(FoundRoot {
            root: root(RootKind::StackWord, "", Some(&thread_name(thread))),
            edges,
            last_resorts: Vec::new(),
        });
    }

    /// Whether nothing will free what this thread-local points to. Its block starts at `origin`.
    pub fn is_abandoned(&mut self, variable: &Global, origin: u64) -> bool {
        let name = variable.name();
        let home = name.split("::").next().unwrap_or_default();
        if home == "std" || self.dropped_type(variable).is_some() {
            return false;
        }
        // A crate may keep a bare pointer for speed, and free it in a guard of its own.
        let globals = self.plans.program.globals();
        let mut others = globals.variables.iter();
        let may_have_guard = |name: String| {
            let mut paths = name.split(|it: char| !it.is_alphanumeric() && !"_:".contains(it));
            paths.any(|it| it == "dyn" || it.split("::").next() == Some(home))
        };
        let is_guarded = others.any(|other| {
            self.dropped_type(other).is_some_and(may_have_guard)
                && self.is_initialised(other, origin)
        });
        !is_guarded
    }

    /// The type of a thread-local that has a destructor.
    fn dropped_type(&mut self, variable: &Global) -> Option<String> {
        let die = variable
            .die
            .filter(|_| variable.home == Home::ThreadLocal)?;
        let storage = self.plans.program.type_of(die);
        let (path, arguments) = split(&storage.name);
        let is_dropped = path.starts_with(THREAD_LOCAL_STORAGE) && arguments.get(1) != Some(&"!");
        Some((*arguments.first().filter(|_| is_dropped)?).to_owned())
    }

    fn is_initialised(&mut self, variable: &Global, origin: u64) -> bool {
        let storage = variable.die.map(|die| self.plans.program.type_of(die));
        let state = storage.and_then(|it| self.plans.nested(&it, THREAD_LOCAL.state));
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
                self.passed_over.push((edge.target, place));
            }
            self.harness_roots.push(found);
        }
    }

    pub fn is_any_test_block_unreached(&self) -> bool {
        let mut blocks = self.areas.of_test.iter().zip(&self.states);
        blocks.any(|(&is_tests, state)| is_tests && state.flags & flag::REACHED == 0)
    }

    /// Reaches what only the harness holds. Nothing that is reached here leads on to the test's.
    pub fn hold_for_harness(&mut self, marking: &mut Marking) {
        if self.harness_roots.is_empty() {
            return;
        }
        let is_unreached = |&at: &usize| self.states[at].flags & flag::REACHED == 0;
        let unreached = (0..self.states.len()).filter(is_unreached);
        let (of_test, others): (Vec<usize>, _) = unreached.partition(|&at| self.areas.of_test[at]);
        // Marking stops at a block that counts as reached.
        let set_reached = |tracer: &mut Self| {
            for &at in &of_test {
                tracer.states[at].flags ^= flag::REACHED;
            }
        };
        set_reached(self);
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
        self.scan_all_doubted(marking);
        set_reached(self);
        let is_reached = |tracer: &Self, at: usize| tracer.states[at].flags & flag::REACHED != 0;
        let holders = others.into_iter().filter(|&at| is_reached(self, at));
        for holder in holders.collect::<Vec<_>>() {
            self.retain_edges(holder as u32, &|tracer, edge| {
                is_reached(tracer, edge.target as usize)
            });
        }
    }
}
