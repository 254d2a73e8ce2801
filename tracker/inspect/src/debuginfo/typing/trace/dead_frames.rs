//! Ignores stale pointers that a finished call has left on the stack of a waiting thread, such as a
//! pool's worker.
//!
//! Comparing a block's stack with the thread's tells which frames were entered after the allocating
//! call had returned. Their unused slots still have the words that it left. Such a frame can own
//! the block only if it was given it or fetched it, and unoptimised code then has it in a variable.
//!
//! It also tells which frames have been in one call since before the block was made. A word there can
//! seem to point into it: an old pointer to a neighbour, whose lowest byte a flag has overwritten. Such
//! a frame can own the block only in a variable, or in a temporary that it has lent out. The frames of the
//! system's libraries, in which the thread waits, have such words too, and own no block of Rust's.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use heaplens_analysis::model::graph::Place;
use heaplens_analysis::model::image::StoppedThread;
use heaplens_analysis::model::stacks::{Location, StackId};
use heaplens_common::toolchain::systems::is_system_library;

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

/// What the variables of a thread's frames point to, directly or through the stack.
struct Variables {
    blocks: HashSet<u32>,
    /// The parts of the stack that may be temporaries which they borrow.
    lent: Vec<Range<u64>>,
}

impl Tracer<'_, '_> {
    /// `thread` must be waiting.
    pub fn drop_stale_words(&mut self, thread: &StoppedThread, roots: &mut ThreadRoots) {
        self.drop_words_of_system_frames(roots);
        let threads = &self.heap.threads;
        let is_this_thread = |id: u64| {
            let found = threads.binary_search_by_key(&id, |known| known.id);
            found.is_ok_and(|at| !threads[at].exited && threads[at].os_id == Some(thread.os_id))
        };
        let mut dividing_frames = HashMap::new();
        for hit in roots.stack_words.iter().chain(&roots.registers) {
            let block = &self.blocks[hit.block as usize];
            if is_this_thread(self.heap.owners[block.owner as usize].thread)
                && self.site_of(hit.block).is_unoptimised
                && let Some(frame) = self.dividing_frame(&roots.frames, block.stack)
            {
                dividing_frames.insert(hit.block, frame);
            }
        }
        if dividing_frames.is_empty() {
            return;
        }
        // The address up to which all frames list their variables.
        let frames = roots.frames.iter();
        let described = frames.take_while(|frame| self.has_variables(frame));
        let described = described.last().and_then(|frame| frame.top).unwrap_or(0);
        let Variables { blocks, lent } = self.variables(roots);
        let is_dead = |tracer: &mut Self, hit: &Hit| {
            let Some(frame) = dividing_frames.get(&hit.block) else {
                return false;
            };
            // A register's address is 0, so it counts as the innermost frame's.
            let is_in_newer_frame = hit.address < frame.start && frame.start < described;
            let is_in_older_frame = (frame.end..described).contains(&hit.address);
            !blocks.contains(&hit.block)
                && (is_in_newer_frame
                    || is_in_older_frame
                        && !lent.iter().any(|range| range.contains(&hit.address))
                        && !tracer.may_be_owner(hit))
        };
        for words in [&mut roots.stack_words, &mut roots.registers] {
            let dead: Vec<_> = words.extract_if(.., |hit| is_dead(self, hit)).collect();
            for hit in dead {
                let place = Place::FinishedCall(roots.name.clone());
                self.ignored.push((hit.block, place));
                roots.stale_words.push(hit);
            }
        }
    }

    fn drop_words_of_system_frames(&mut self, roots: &mut ThreadRoots) {
        let is_in_system = |frame: &&Frame| {
            let mut modules = self.areas.modules.iter();
            let loaded = modules.find(|loaded| loaded.has_code_at(frame.instruction));
            let file = loaded.and_then(|loaded| loaded.module.path.file_name()?.to_str());
            file.is_some_and(is_system_library)
        };
        let Some(caller) = roots.frames.iter().find(|frame| !is_in_system(frame)) else {
            return;
        };
        let frames = roots.frames[0].bottom()..caller.bottom();
        // They have saved the caller's registers.
        let is_dead = |hit: &mut Hit| {
            frames.contains(&hit.address)
                && caller.register_values().all(|word| word != hit.word)
                && !self.may_be_owner(hit)
        };
        roots
            .stale_words
            .extend(roots.stack_words.extract_if(.., is_dead));
    }

    /// Whether the word is like those of common owners. Optimised code can borrow a temporary unseen.
    fn may_be_owner(&mut self, hit: &Hit) -> bool {
        let (block, site) = (self.blocks[hit.block as usize], self.site_of(hit.block));
        let Some(id) = site.contents else {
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

    /// The frame that has gone on to another call since it led to the blocks of `stack`. Those below it
    /// are newer than the blocks, and those above it are older.
    fn dividing_frame(&self, frames: &[Frame], stack: StackId) -> Option<Range<u64>> {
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
        let (frame, _) = pairs.find(|&(frame, &call)| !is_at(frame, call))?;
        Some(frame.bottom()..frame.top.unwrap_or(u64::MAX))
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

    fn variables(&mut self, roots: &ThreadRoots) -> Variables {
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
        let places: Vec<_> = values
            .iter()
            .map(|&(die, _, base)| base..base + self.type_of(die).size)
            .collect();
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
        // A pointer does not say how long a slice or a trait object is.
        let temporaries = borrowed.into_iter().map(|(address, _)| address);
        let temporaries =
            temporaries.filter(|address| !places.iter().any(|place| place.contains(address)));
        let to_end_of_frame = |address: u64| {
            let mut tops = roots.frames.iter().filter_map(|frame| frame.top);
            address..tops.find(|&top| top > address).unwrap_or(u64::MAX)
        };
        let lent = temporaries.map(to_end_of_frame).collect();
        Variables { blocks, lent }
    }
}
