//! Signs that more of a collection is in use than its length says.
//!
//! The length is low while `drain` or `extend` is at work, and old in a variable that was moved from.

use heaplens_analysis::model::waste::WasteSearch;
use heaplens_common::toolchain::types::DRAINING;

use super::Note;
use crate::debuginfo::typing::program::Type;
use crate::debuginfo::typing::trace::Tracer;
use crate::debuginfo::typing::trace::in_use::HEADER_SIZE;
use crate::debuginfo::typing::trace::index::ADDRESS_MASK;
use crate::debuginfo::typing::trace::unwind::Frame;
use crate::debuginfo::typing::trace::walk::CHUNK;
use crate::debuginfo::typing::trace::walk_plans::{Member, Plans, Step};

/// The reach into a buffer whose collection is being changed.
pub(super) const UNKNOWN: u64 = u64::MAX;

impl Plans<'_, '_> {
    /// The note to take of a struct that borrows from a collection.
    pub fn borrow_step(&mut self, member: &Member, of: &Type) -> Option<Step> {
        let outer_name = of.name.split_inclusive('<').next()?;
        let note = if self.waste == WasteSearch::None {
            return None;
        } else if DRAINING.iter().any(|name| outer_name.ends_with(name)) {
            Note::Draining(member.offset..member.offset + of.size)
        } else {
            let (address, len) = (of.field("data_ptr")?, of.field("length")?);
            let element = self.program.type_of(address.die).target?;
            Note::BorrowedSlice {
                address_at: member.offset + address.offset,
                len_at: member.offset + len.offset,
                stride: self.program.type_of(element).size,
            }
        };
        Some(Step::Note(Box::new(note)))
    }
}

impl Tracer<'_, '_> {
    /// A pointer or a slice says that the byte before `end` is in use.
    pub fn note_reach(&mut self, end: u64) {
        if let Some(block) = self.index.find(end.wrapping_sub(1)) {
            let start = self.blocks[block as usize].address & ADDRESS_MASK;
            let reach = self.notes.reach.entry(block).or_default();
            *reach = (end & ADDRESS_MASK).saturating_sub(start).max(*reach);
        }
    }

    /// For a frame that is in a method of a collection.
    pub fn note_changing_frame(&mut self, frame: &Frame) {
        if let Some(top) = frame.top.filter(|_| self.plans.waste != WasteSearch::None) {
            let len = top.saturating_sub(frame.bottom()).min(CHUNK);
            let mut words = self.pages.window(frame.bottom(), len).words;
            words.extend(frame.register_values());
            self.note_changing(words);
        }
    }

    /// Each word may point to a collection that is being changed.
    pub(super) fn note_changing(&mut self, mut words: Vec<u64>) {
        words.sort_unstable();
        words.dedup();
        for word in words {
            let header = word & ADDRESS_MASK;
            for hit in self.root_hits(&(header..header + HEADER_SIZE)) {
                self.notes.reach.insert(hit.block, UNKNOWN);
            }
        }
    }
}
