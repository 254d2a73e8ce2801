//! Blocks of the test harness that are full of stale words, which would hide a test's leak.
//!
//! The standard library comes without the layouts of its types, so they are scanned whole. Neither
//! kind ever holds a block that a running test answers for.

use crate::model::graph::RootKind;

use super::{State, Tracer};

impl Tracer<'_, '_> {
    /// Call it before `settle`, which keeps a weak root only for a block that nothing else holds.
    pub fn forget_harness_words(&mut self) {
        for block in [self.result_slots(), self.output_buffers()].concat() {
            let state = &mut self.states[block];
            *state = State {
                block_type: state.shown_type(),
                ..State::default()
            };
        }
    }

    /// A result's padding has words of its test's stack, and every running test has a sender.
    fn result_slots(&mut self) -> Vec<usize> {
        let name = self.plans.names.intern("channel block of CompletedTest");
        let is_slots = |&at: &usize| {
            self.states[at].block_type.name_index() == Some(name as usize)
                && self.heap.owners[self.blocks[at].owner as usize].scope == 0
        };
        Vec::from_iter((0..self.blocks.len()).filter(is_slots))
    }

    /// Each is the `Vec` in an `Arc` that a thread-local has.
    fn output_buffers(&self) -> Vec<usize> {
        let captures = self.roots.iter().filter(|it| {
            // What follows the name depends on how the standard library's symbols are mangled.
            let path = it.root.name.split("::").take(4);
            it.root.kind == RootKind::ThreadLocal
                && path.eq(["std", "io", "stdio", "OUTPUT_CAPTURE"])
        });
        let arcs = captures.flat_map(|it| &it.edges);
        let buffers = arcs.flat_map(|arc| {
            let state = &self.states[arc.target as usize];
            &self.edges[state.first_edge..][..state.edge_count as usize]
        });
        Vec::from_iter(buffers.map(|it| it.target as usize))
    }
}
