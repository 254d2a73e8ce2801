//! Ignores stale pointers that a finished call has left on the stack of a waiting thread, such as a
//! pool's worker.
//!
//! Comparing a block's stack with the thread's tells which frames were entered after the allocating
//! call had returned. Their unused slots still have the words that it left. Such a frame can own
//! the block only if it was given it or fetched it, and unoptimised code then has it in a variable.
//!
//! A flag that is written over the lowest byte of such a pointer can also turn it into one to the
//! block before, which this thread may never have seen.

use std::collections::{HashMap, HashSet};

use heaplens_analysis::model::graph::Place;
use heaplens_analysis::model::image::StoppedThread;
use heaplens_analysis::model::stacks::{Location, StackId};

use super::Tracer;
use super::contents::COUNTS_SIZE;
use super::local_values::Locator;
use super::pages::Window;
use super::scan::Hit;
use super::threads::ThreadRoots;
use super::unwind::Frame;
use super::walk::Walk;
use crate::debuginfo::typing::program::Die;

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

    /// The thread must be waiting.
    pub fn drop_words_under_flags(&mut self, roots: &mut ThreadRoots) {
        let (mut in_variables, mut dead) = (None, HashSet::new());
        for hit in &roots.stack_words {
            let mut frames = roots.frames.iter();
            if self.is_under_flag(hit)
                && let Some(frame) = frames.rfind(|frame| frame.bottom() <= hit.address)
                && self.has_variables(frame)
                && !in_variables
                    .get_or_insert_with(|| self.blocks_in_variables(roots))
                    .contains(&hit.block)
            {
                dead.insert(hit.address);
            }
        }
        let words = roots
            .stack_words
            .extract_if(.., |hit| dead.contains(&hit.address));
        roots.stale_words.extend(words);
    }

    /// Whether the word is what `true` or `Some` makes of a pointer to the next block. With `false` it
    /// would be aligned, and could not be told from an owner that points into its block.
    fn is_under_flag(&mut self, hit: &Hit) -> bool {
        let block = self.blocks[hit.block as usize];
        // An owner may tag the address of its block, or that of an `Arc`'s value.
        let is_tagged = hit.word <= block.address + COUNTS_SIZE + 1;
        // `BytesMut` can point to any byte, and keeps the capacity that is left.
        let mut fields = (hit.address - 24..=hit.address + 24).step_by(8);
        hit.word as u8 == 1
            && (hit.word..=hit.word | 0xff).contains(&block.end())
            && !is_tagged
            && !fields.any(|at| self.pages.word(at) == Some(block.end() - hit.word))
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
                    let size = self.type_of(die).size.min(stack.end - address);
                    values.push((die, self.pages.window(address, size), address));
                }
            }
        }
        blocks
    }
}
