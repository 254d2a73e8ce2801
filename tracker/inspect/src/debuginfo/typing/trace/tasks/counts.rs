//! Compares reference counts with the pointers that the suspects have.

use std::collections::HashMap;

use heaplens_analysis::model::graph::EdgeKind;

use super::spawned::Purpose;
use super::usage::WordUse;
use super::word_reader::WordReader;
use crate::debuginfo::typing::trace::flag;
use crate::debuginfo::typing::trace::scan::Alignment;

/// The pointers to one block.
#[derive(Clone, Copy, Default)]
struct Count {
    /// `Rc`s, `Arc`s and `Weak`s, or a task's wakers and handles. Some may have been moved from.
    counted: u64,
    /// The wakers that are certain to be in use. They are among a task's `counted`, and among an
    /// `Arc`'s `raw`.
    wakers: u64,
    raw: u64,
}

#[derive(Default)]
pub(super) struct Counts(HashMap<u32, Count>);

impl Counts {
    /// Those in the suspects, and in the lists of executors.
    pub fn of(reader: &mut WordReader, is_suspect: &[bool]) -> Self {
        let mut counts = Self::default();
        for block in 0..is_suspect.len() as u32 {
            match reader.purpose(block) {
                Purpose::WakerList => counts.add_list(reader, block),
                _ if is_suspect[block as usize] => counts.add_suspect(reader, block),
                _ => {}
            }
        }
        counts
    }

    fn found(&self, block: u32) -> Count {
        self.0.get(&block).copied().unwrap_or_default()
    }

    /// Whether it is a task all of whose references are wakers that are certain to be in use. Any
    /// other copy of its address is then stale.
    pub fn has_only_known_wakers(&self, reader: &WordReader, block: u32) -> bool {
        let references = reader.task(block).and_then(|task| task.references());
        references == Some(self.found(block).wakers)
    }

    /// Whether the block has no more owners than were found.
    pub fn is_accounted_for(&self, reader: &mut WordReader, block: u32) -> bool {
        let Count {
            counted,
            wakers,
            raw,
        } = self.found(block);
        if let Some(task) = reader.task(block) {
            return task.references().is_some_and(|count| count <= counted);
        }
        if !reader.tracer.has(block, flag::COUNTED) {
            return true;
        }
        let address = reader.tracer.blocks[block as usize].address;
        let [strong, weak] = [0, 8].map(|offset| reader.tracer.integer(address + offset, 8));
        // Beside an `Arc`, a raw pointer is a borrow unless it is a waker's. With none, it comes from
        // `into_raw`.
        let found = if counted > 0 { counted + wakers } else { raw };
        // The strong pointers together add one to the weak count.
        strong.saturating_add(weak) <= found + u64::from(strong > 0)
    }

    /// Only the entries of a list that are in use have a typed edge.
    fn add_list(&mut self, reader: &mut WordReader, block: u32) {
        let words = reader.read(block, Alignment::Words, |_| true).into_iter();
        let to_headers = words.filter(|(hit, _)| reader.is_to_header(hit));
        let mut listed: Vec<_> = to_headers.map(|(hit, _)| hit.block).collect();
        listed.sort_unstable();
        listed.dedup();
        for task in listed {
            self.0.entry(task).or_default().counted += 1;
        }
        for edge in &reader.tracer.edges[reader.tracer.states[block as usize].edges()] {
            if edge.kind() == EdgeKind::Raw {
                self.0.entry(edge.target).or_default().wakers += 1;
            }
        }
    }

    fn add_suspect(&mut self, reader: &mut WordReader, block: u32) {
        let is_future = reader.is_future(block);
        let (mut owned, mut may_have_waker) = (Vec::new(), false);
        for edge in &reader.tracer.edges[reader.tracer.states[block as usize].edges()] {
            let is_counted = matches!(edge.kind(), EdgeKind::Owning | EdgeKind::Weak);
            let has_count = reader.tracer.has(edge.target, flag::COUNTED);
            may_have_waker |= reader.task(edge.target).is_some() || has_count && !is_counted;
            if is_future {
                owned.extend(is_counted.then_some(edge.target));
            } else if has_count {
                self.add(edge.target, is_counted);
            }
        }
        if !is_future && !may_have_waker {
            return;
        }
        owned.sort_unstable();
        let may_have_handles = !matches!(reader.purpose(block), Purpose::Scheduling);
        for (hit, usage) in reader.read(block, Alignment::Words, |_| true) {
            if usage == WordUse::Unused {
                continue;
            }
            if reader.is_to_header(&hit) {
                let is_in_waker = reader.is_in_waker(&hit);
                let count = self.0.entry(hit.block).or_default();
                count.counted += u64::from(is_in_waker || may_have_handles && hit.block != block);
                count.wakers += u64::from(is_in_waker && usage == WordUse::Waker);
            } else if reader.tracer.has(hit.block, flag::COUNTED) {
                self.0.entry(hit.block).or_default().wakers += u64::from(usage == WordUse::Waker);
                if is_future {
                    let is_owned = owned.binary_search(&hit.block).is_ok();
                    self.add(hit.block, is_owned && reader.is_to_start(&hit));
                }
            }
        }
    }

    fn add(&mut self, block: u32, is_counted: bool) {
        match self.0.entry(block).or_default() {
            count if is_counted => count.counted += 1,
            count => count.raw += 1,
        }
    }
}
