//! The words of a thread that may lead to a waker.
//!
//! That is all of them, but for those in the frames of a runtime that waits for work. They lie where
//! it last polled a task, and are full of that task's stale addresses.

use std::sync::Arc;

use heaplens_common::toolchain::executors::idle;

use crate::debuginfo::typing::program::Call;
use crate::debuginfo::typing::trace::Tracer;
use crate::debuginfo::typing::trace::scan::Hit;
use crate::debuginfo::typing::trace::threads::ThreadRoots;

impl Tracer<'_, '_> {
    /// Those of the thread's stack and registers that point into a block.
    pub(super) fn words_in_reach(&mut self, thread: &ThreadRoots) -> Vec<Hit> {
        let words = [&thread.stack_words, &thread.registers, &thread.stale_words];
        let words = words.into_iter().flatten().copied();
        let Some(first) = self.first_frame_in_use(thread) else {
            return words.collect();
        };
        // A register's address is 0. Unwinding has restored those that the frame still needs.
        let frame = &thread.frames[first];
        let is_idle = |address: u64| {
            let stack = thread
                .stacks
                .iter()
                .find(|stack| stack.contains(&frame.bottom()));
            address == 0
                || stack.is_some_and(|stack| (stack.start..frame.bottom()).contains(&address))
        };
        let in_use = words.filter(|hit| !is_idle(hit.address));
        let registers = frame
            .register_values()
            .filter_map(|value| self.in_register(value));
        in_use.chain(registers).collect()
    }

    /// `None` unless the frames inside that one are those of an idle runtime.
    fn first_frame_in_use(&mut self, thread: &ThreadRoots) -> Option<usize> {
        let mut is_idle = false;
        for (index, frame) in thread
            .frames
            .iter()
            .enumerate()
            .filter(|_| thread.is_waiting)
        {
            let calls = self.calls_in(frame);
            if calls.is_empty() && is_idle {
                return Some(index);
            }
            if calls.is_empty() && self.probe(frame).is_some() && !cfg!(target_env = "musl") {
                return None;
            }
            for path in calls.iter().filter_map(path_outside_waiting) {
                let path = path.trim_start_matches('<');
                let is_runtime =
                    path.starts_with(idle::RUNTIME) && !path.contains(idle::WITH_FUTURE);
                if is_idle && !is_runtime {
                    return Some(index);
                }
                is_idle |= is_runtime && idle::FUNCTIONS.iter().any(|name| path.ends_with(name));
                if !is_idle {
                    return None;
                }
            }
        }
        is_idle.then(|| thread.frames.len() - 1)
    }
}

/// The path of a call, unless it is one of those that a runtime waits through.
fn path_outside_waiting(call: &Arc<Call>) -> Option<Arc<str>> {
    let path = (!call.is_std()).then(|| call.path())?;
    let is_callee = |prefix: &&str| path.trim_start_matches('<').starts_with(prefix);
    (!idle::CALLEES.iter().any(is_callee)).then_some(path)
}
