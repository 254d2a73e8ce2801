//! Strings and byte buffers with equal contents. Their hashes never leave this file.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;

use heaplens_analysis::model::waste::{Cause, WasteKind};

use super::Found;
use crate::debuginfo::typing::site_type::Shape;
use crate::debuginfo::typing::trace::contents::{COUNTS_SIZE, Contents};
use crate::debuginfo::typing::trace::pages::mix;
use crate::debuginfo::typing::trace::walk::CHUNK;
use crate::debuginfo::typing::trace::{Tracer, flag};

impl Tracer<'_, '_> {
    /// `values` are some blocks, each with its bytes in use. It adds those of the collections.
    pub(super) fn add_duplicates(&mut self, mut values: Vec<(u32, Range<u64>)>, found: &mut Found) {
        self.add_byte_collections(&mut values);
        // A large value is read only if another has its length.
        let mut large = HashMap::<u64, u32>::new();
        for (_, range) in &values {
            if range.end - range.start > CHUNK {
                *large.entry(range.end - range.start).or_default() += 1;
            }
        }
        // For each hash, the oldest block that has it and how many do.
        let (mut places, mut sets) = (HashMap::new(), Vec::<(u32, u32)>::new());
        let mut members = Vec::new();
        for (block, range) in values {
            let len = range.end - range.start;
            if len == 0 || len > CHUNK && large[&len] == 1 {
                continue;
            }
            let Some(hash) = self.hash(range) else {
                continue;
            };
            let place = *places.entry(hash).or_insert(sets.len());
            if place == sets.len() {
                sets.push((block, 0));
            }
            // Within one tick of age, the stack that was seen first has the lower id.
            let birth = |block: u32| {
                let block = &self.blocks[block as usize];
                (Reverse(block.age_ticks), block.stack)
            };
            let (oldest, count) = &mut sets[place];
            *count += 1;
            if *count > 1 && birth(block) < birth(*oldest) {
                *oldest = block;
            }
            members.push((block, place, len));
        }
        // The counts of an `Rc` or an `Arc` go too.
        let bytes_of = |block: u32, len: u64| {
            let is_counted = self.has(block, flag::COUNTED);
            if is_counted {
                self.blocks[block as usize].size
            } else {
                len
            }
        };
        let shared_bytes = |len: u64| (COUNTS_SIZE + len).next_multiple_of(8);
        // For each set, its bytes, and those that the oldest would gain by being shared.
        let mut balances = vec![(0, 0); sets.len()];
        for &(block, place, len) in &members {
            balances[place].0 += bytes_of(block, len);
            if sets[place].0 == block {
                balances[place].1 = shared_bytes(len).saturating_sub(bytes_of(block, len));
            }
        }
        let cause = found.causes.intern(&Cause::of(WasteKind::Duplicate));
        for (block, place, len) in members {
            let ((oldest, count), (total, cost)) = (sets[place], &mut balances[place]);
            if count == 1 || *total <= shared_bytes(len) {
                continue;
            }
            if oldest == block {
                found.add(block, cause, 0, [0, 1]);
            } else {
                let paid = bytes_of(block, len).min(*cost);
                *cost -= paid;
                found.add(block, cause, bytes_of(block, len) - paid, [1, 1]);
            }
        }
    }

    fn add_byte_collections(&mut self, values: &mut Vec<(u32, Range<u64>)>) {
        let mut are_bytes = vec![None; self.plans.contents.len()];
        for block in 0..self.blocks.len() {
            let Some(fill) = self.notes.fills[block] else {
                continue;
            };
            let contents = *self.plans.contents(fill.contents);
            let are_bytes = &mut are_bytes[fill.contents.index()];
            if fill.is_at_start && *are_bytes.get_or_insert_with(|| self.are_bytes(&contents)) {
                let start = self.blocks[block].address + contents.header;
                values.push((block as u32, start..start + fill.len * contents.stride));
            }
        }
    }

    fn are_bytes(&mut self, contents: &Contents) -> bool {
        match (contents.shape, contents.value) {
            (Shape::Many, Some((element, _))) => self.type_of(element).name == "u8",
            (Shape::One, Some((value, _))) => self.type_of(value).name.starts_with("[u8; "),
            (shape, _) => shape == Shape::Text,
        }
    }

    /// Of the length and the bytes. `None` if some cannot be read.
    fn hash(&mut self, range: Range<u64>) -> Option<u64> {
        let (mut next, mut hash) = (range.start, mix(range.end - range.start));
        while next < range.end {
            let end = range.end.min(next + CHUNK);
            let window = self.pages.window(next, end - next);
            if window.has_holes {
                return None;
            }
            (hash, next) = (window.hash(hash, next..end), end);
        }
        Some(hash)
    }
}
