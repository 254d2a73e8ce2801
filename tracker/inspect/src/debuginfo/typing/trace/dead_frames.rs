//! Ignores stale pointers that a finished call has left on the stack of a waiting thread, such as a
//! pool's worker.
//!
//! Comparing a block's stack with the thread's tells which frames were entered after the allocating
//! call had returned. Their unused slots still have the words that it left. Such a frame can own
//! the block only if it was given it or fetched it, and unoptimised code then has it in a variable.
//!
//! Any frame may own a block in a temporary, which is no variable. But an owner knows where its block
//! starts. A word that points elsewhere into one is what is left of an old pointer to a neighbour, once a
//! flag or a tag has overwritten its lowest bytes.

use std::collections::{HashMap, HashSet};

use heaplens_analysis::model::graph::Place;
use heaplens_analysis::model::image::StoppedThread;
use heaplens_analysis::model::stacks::{Location, StackId};

use super::Tracer;
use super::index::ADDRESS_MASK;
use super::local_values::Locator;
use super::pages::Window;
use super::scan::Hit;
use super::threads::ThreadRoots;
use super::unwind::Frame;
use super::walk::Walk;
use crate::debuginfo::typing::program::Die;
use crate::debuginfo::typing::site_type::Shape;

impl Tracer<'_, '_> {
    /// `thread` must be waiting.
    pub fn drop_stale_words(&mut self, thread: &StoppedThread, roots: &mut ThreadRoots) {
        let threads = &self.heap.threads;
        let is_this_thread = |id: u64| {
            let found = threads.binary_search_by_key(&id, |known| known.id);
            found.is_ok_and(|at| !threads[at].exited && threads[at].os_id == Some(thread.os_id))
        };
        let mut limits = HashMap::new();
        for hit in roots.stack_words.iter().chain(&roots.registers) {
            let block = &self.blocks[hit.block as usize];
            if is_this_thread(self.heap.owners[block.owner as usize].thread)
                && self.site_of(hit.block).is_unoptimised
                && let Some(limit) = self.end_of_newer_frames(&roots.frames, block.stack)
            {
                limits.insert(hit.block, limit);
            }
        }
        if limits.is_empty() {
            return;
        }
        // The address up to which all frames list their variables.
        let frames = roots.frames.iter();
        let described = frames.take_while(|frame| self.has_variables(frame));
        let described = described.last().and_then(|frame| frame.top).unwrap_or(0);
        let in_variables = self.blocks_in_variables(roots);
        // A register's address is 0, so it counts as the innermost frame's.
        let is_dead = |hit: &mut Hit| {
            let limit = limits.get(&hit.block).filter(|&&limit| limit < described);
            limit.is_some_and(|&limit| hit.address < limit) && !in_variables.contains(&hit.block)
        };
        for words in [&mut roots.stack_words, &mut roots.registers] {
            for hit in words.extract_if(.., is_dead) {
                let place = Place::FinishedCall(roots.name.clone());
                self.ignored.push((hit.block, place));
                roots.stale_words.push(hit);
            }
        }
    }

    /// The words of the thread's stack that can hold a block.
    pub fn holding_words(&mut self, roots: &ThreadRoots) -> Vec<Hit> {
        let (mut words, mut in_variables) = (roots.stack_words.clone(), None);
        words.retain(|hit| {
            let is_in_doubt = roots.is_waiting
                && !self.may_be_owner(hit)
                && roots
                    .frame_at(hit.address)
                    .is_some_and(|at| self.has_variables(&roots.frames[at]));
            !is_in_doubt
                || in_variables
                    .get_or_insert_with(|| self.blocks_in_variables(roots))
                    .contains(&hit.block)
        });
        words
    }

    /// Whether the word is one that an owner of its block could have, or the block's type is in doubt.
    fn may_be_owner(&mut self, hit: &Hit) -> bool {
        let (block, site) = (self.blocks[hit.block as usize], self.site_of(hit.block));
        let Some(id) = site.contents.filter(|_| site.is_unoptimised) else {
            return true;
        };
        let contents = self.plans.contents(id);
        let exact = (hit.word & ADDRESS_MASK) - (block.address & ADDRESS_MASK);
        // The lowest bits may be a tag.
        let offset = exact & !7;
        let is_control_bytes = contents.shape == Shape::Table
            && (contents.table_layout(block.size)).is_none_or(|(_, control)| offset == control);
        // An owner that moves on through its buffer, as `BytesMut` does, keeps the capacity that is left.
        let mut fields = (hit.address - 24..=hit.address + 24).step_by(8);
        offset == 0
            || offset == contents.header
            || is_control_bytes
            || fields.any(|at| self.pages.word(at) == Some(block.size.wrapping_sub(exact)))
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
        let (skipped, outermost) = calls.iter().enumerate().take(3).find_map(|(at, &call)| {
            Some((at, frames.iter().rposition(|frame| is_at(frame, call))?))
        })?;
        let mut pairs = frames[..=outermost].iter().rev().zip(&calls[skipped..]);
        let (first_newer, _) = pairs.find(|&(frame, &call)| !is_at(frame, call))?;
        Some(first_newer.bottom())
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
        calls.last().is_some_and(|call| call.is_precompiled)
    }

    /// The blocks that a variable of any frame points into, directly or through the stack.
    fn blocks_in_variables(&mut self, roots: &ThreadRoots) -> HashSet<u32> {
        let mut values: Vec<(Die, Window, u64)> = Vec::new();
        for frame in &roots.frames {
            // A Linux distribution's build of std lists its variables, even those not yet set.
            let probe = self.probe(frame);
            let Some(probe) = probe.filter(|&probe| !self.is_precompiled(probe)) else {
                continue;
            };
            let scope = self.plans.program.scope_at(probe);
            let locator = Locator::new(frame, &scope, &mut self.pages);
            for local in &scope.locals {
                let size = self.type_of(local.die).size;
                let value = locator.value(local, size, &mut self.pages);
                values.extend(value.map(|(window, base)| (local.die, window, base)));
            }
        }
        let (mut blocks, mut borrowed) = (HashSet::new(), HashSet::new());
        while let Some((die, window, base)) = values.pop() {
            let mut walk = Walk {
                is_local: true,
                raw_pointers: Some(Vec::new()),
                ..Walk::default()
            };
            let edges = self.walk_variable(die, &window, base, &mut walk);
            blocks.extend(edges.iter().map(|edge| edge.target));
            for (address, die) in walk.raw_pointers.into_iter().flatten() {
                let stack = roots.stacks.iter().find(|stack| stack.contains(&address));
                if let Some(stack) = stack.filter(|_| borrowed.insert((address, die))) {
                    let target = self.type_of(die);
                    // Behind a trait object, any word up to the end of its frame may be in use.
                    if target.name.trim_start_matches('(').starts_with("dyn ") {
                        let frame = roots.frame_at(address);
                        let lent = address
                            ..frame
                                .and_then(|at| roots.frames[at].top)
                                .unwrap_or(stack.end);
                        let words = roots
                            .stack_words
                            .iter()
                            .filter(|hit| lent.contains(&hit.address));
                        blocks.extend(words.map(|hit| hit.block));
                    }
                    let size = target.size.min(stack.end - address);
                    values.push((die, self.pages.window(address, size), address));
                }
            }
        }
        blocks
    }
}
