//! Words that a finished call has left in the frames of a waiting thread, such as a pool's worker.
//!
//! A block's stack says which of its thread's frames are older than the block. The others were
//! entered after the allocating call had returned, over the words that it left. They can have the
//! block only by being given it or by fetching it, and unoptimised code then has it in a variable.

use std::collections::{HashMap, HashSet};

use heaplens_analysis::model::graph::Place;
use heaplens_analysis::model::image::StoppedThread;
use heaplens_analysis::model::stacks::{Location, StackId};

use super::Tracer;
use super::globals::MAX_VARIABLE_SIZE;
use super::location::Locator;
use super::pages::Window;
use super::scan::Hit;
use super::threads::Held;
use super::unwind::Frame;
use super::walk::Holder;
use crate::debuginfo::typing::program::Die;

impl Tracer<'_, '_> {
    /// Whether the thread was stopped at a system call, which has yet to restart or has just failed.
    pub fn is_waiting(&mut self, thread: &StoppedThread) -> bool {
        let call: &[u8] = if cfg!(target_arch = "x86_64") {
            &[0x0f, 0x05]
        } else {
            &[0x01, 0x00, 0x00, 0xd4]
        };
        let len = call.len() as u64;
        let start = thread.instruction_pointer.saturating_sub(len);
        let code = self.pages.window(start, 2 * len);
        code.bytes(start, 2 * len)
            .chunks(call.len())
            .any(|it| it == call)
    }

    /// `held` is that of a waiting `thread`.
    pub fn drop_words_of_finished_calls(&mut self, thread: &StoppedThread, held: &mut Held) {
        let is_it = |id: u64| {
            let known = self.heap.threads.binary_search_by_key(&id, |it| it.id);
            known.is_ok_and(|at| {
                let known = &self.heap.threads[at];
                !known.exited && known.os_id == Some(thread.os_id)
            })
        };
        let mut limits = HashMap::new();
        for hit in held.stack_words.iter().chain(&held.registers) {
            let block = &self.blocks[hit.block as usize];
            if is_it(self.heap.owners[block.owner as usize].thread)
                && self.allocated[block.stack.index()].is_unoptimised
                && let Some(limit) = self.end_of_newer_frames(&held.frames, block.stack)
            {
                limits.insert(hit.block, limit);
            }
        }
        if limits.is_empty() {
            return;
        }
        let described = held.frames.iter().take_while(|it| self.has_variables(it));
        let described = described.last().and_then(|it| it.top).unwrap_or(0);
        let in_variables = self.blocks_in_variables(held);
        // A register's address is 0, so it counts as the innermost frame's.
        let is_dead = |hit: &mut Hit| {
            let limit = limits.get(&hit.block).filter(|&&limit| limit < described);
            limit.is_some_and(|&limit| hit.address < limit) && !in_variables.contains(&hit.block)
        };
        for words in [&mut held.stack_words, &mut held.registers] {
            for hit in words.extract_if(.., is_dead) {
                let place = Place::FinishedCall(held.name.clone());
                self.passed_over.push((hit.block, place));
            }
        }
    }

    /// The address below which the frames are newer than the blocks of `stack`.
    fn end_of_newer_frames(&self, frames: &[Frame], stack: StackId) -> Option<u64> {
        let return_address = |location| match location {
            Location::Code { address, .. } => Some(address),
            Location::Gap => None,
        };
        let calls = self.heap.stacks.locations(stack).map(return_address);
        let mut calls: Vec<_> = calls.collect();
        calls.pop_if(|outermost| outermost.is_none());
        let calls: Vec<u64> = calls.into_iter().rev().collect::<Option<_>>()?;
        let is_at = |frame: &Frame, call: u64| frame.instruction + 1 == call;
        // The two unwinders may end a frame or two apart, in the code that starts a thread.
        let (skipped, outermost) =
            calls.iter().enumerate().take(3).find_map(|(at, &call)| {
                Some((at, frames.iter().rposition(|it| is_at(it, call))?))
            })?;
        let mut pairs = frames[..=outermost].iter().rev().zip(&calls[skipped..]);
        let (parting, _) = pairs.find(|&(frame, &call)| !is_at(frame, call))?;
        Some(parting.bottom())
    }

    /// Whether debug info lists all that the frame can own. The C library's frames and those of the
    /// precompiled standard library only borrow, from a frame that does.
    pub fn has_variables(&mut self, frame: &Frame) -> bool {
        let Some(probe) = self.probe(frame) else {
            return frame.top.is_some();
        };
        self.is_precompiled(probe) || self.plans.program.describes_variables(probe)
    }

    fn is_precompiled(&mut self, probe: u64) -> bool {
        let calls = self.plans.program.calls_at(probe);
        calls.last().is_some_and(|it| it.is_precompiled)
    }

    /// The blocks that a variable of any frame points into, or what it borrows from the stack does.
    fn blocks_in_variables(&mut self, held: &Held) -> HashSet<u32> {
        let mut values: Vec<(Die, Window, u64)> = Vec::new();
        for frame in &held.frames {
            // A distribution's standard library lists its variables, even those that are not set yet.
            let Some(probe) = self.probe(frame).filter(|&it| !self.is_precompiled(it)) else {
                continue;
            };
            let scope = self.plans.program.scope_at(probe);
            let locator = Locator::new(frame, &scope, &mut self.pages);
            for local in &scope.locals {
                let size = self.plans.program.type_of(local.die).size;
                let location = (local.location).filter(|_| (8..=MAX_VARIABLE_SIZE).contains(&size));
                let value = location.and_then(|it| locator.value(it, size, &mut self.pages));
                values.extend(value.map(|(window, base)| (local.die, window, base)));
            }
        }
        let (first_edge, mut borrowed) = (self.edges.len(), HashSet::new());
        while let Some((die, window, base)) = values.pop() {
            let mut holder = Holder {
                is_local: true,
                raw_pointers: Some(Vec::new()),
                ..Holder::default()
            };
            let plan = self.plans.of_variable(die);
            let steps = self.plans.steps(plan);
            self.run(&steps, &window, base, &mut holder);
            for (address, die) in holder.raw_pointers.into_iter().flatten() {
                let stack = held.stacks.iter().find(|it| it.contains(&address));
                if let Some(stack) = stack.filter(|_| borrowed.insert((address, die))) {
                    let size = self
                        .plans
                        .program
                        .type_of(die)
                        .size
                        .min(stack.end - address);
                    values.push((die, self.pages.window(address, size), address));
                }
            }
        }
        self.edges.drain(first_edge..).map(|it| it.target).collect()
    }
}
