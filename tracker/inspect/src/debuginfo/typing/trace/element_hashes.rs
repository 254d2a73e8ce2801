//! A hash of each element of a collection, by which a check recognises those that stay.

use std::collections::HashMap;
use std::ops::Range;

use heaplens_analysis::model::graph::{ElementHashes, OCCUPIED, WAYS};
use heaplens_analysis::model::stacks::StackId;

use super::Tracer;
use super::block_types::Extent;
use super::contents::Contents;
use super::pages::Window;
use super::slabs::{LinkTest, Slot};
use super::walk::CHUNK;
use crate::debuginfo::typing::program::{Die, Kind};
use crate::debuginfo::typing::site_type::Shape;

/// Shorter text is a value, and no collection that is swept.
const MIN_TEXT_BYTES: u64 = 256;
/// Reading a collection takes as long as hashing so many elements.
const ELEMENTS_PER_READ: u64 = 8;
/// Of the collections that one stack has allocated. A dev build hashes and sorts as many in a few tenths
/// of a second.
const MAX_ELEMENTS: u64 = 1 << 18;
/// A table or a slab may have so many times as many slots, since the vacant ones are only read.
const SLOTS_PER_ELEMENT: u64 = 4;
/// Of one element or field. Its start is enough to tell it from most others.
const MAX_HASHED_BYTES: u64 = 64;

/// Elements of one size in one block.
pub(super) struct Elements {
    pub block: u32,
    /// Of the first, or of a table's control bytes.
    pub address: u64,
    pub len: u64,
    pub stride: u64,
    /// Of a hash table.
    pub buckets: Option<u64>,
    /// The type of each, if it may have fields.
    pub die: Option<Die>,
}

impl Elements {
    /// The bytes for each hash. Text is hashed by the word.
    fn unit(&self) -> u64 {
        if self.stride <= 1 && self.buckets.is_none() {
            8
        } else {
            self.stride
        }
    }
}

impl Tracer<'_, '_> {
    pub fn note_buffer_to_hash(&mut self, block: u32, contents: Contents, extent: Extent) {
        let (buffer, stride) = (self.blocks[block as usize], contents.stride);
        if !self.areas.wants_element_hashes || stride <= 1 && buffer.size < MIN_TEXT_BYTES {
            return;
        }
        let elements = |offset: u64, len: u64, buckets: Option<u64>| Elements {
            block,
            address: buffer.address + offset,
            len,
            stride,
            buckets,
            die: contents.value.map(|(die, _)| die),
        };
        if contents.shape == Shape::Table {
            // Each bucket must be read, even in a table that is nearly empty.
            let layout = contents.table_layout(buffer.size);
            let layout = layout.filter(|&(buckets, _)| buckets <= SLOTS_PER_ELEMENT * MAX_ELEMENTS);
            let table = |(buckets, control)| elements(control, extent.len, Some(buckets));
            self.elements_to_hash.extend(layout.map(table));
        } else {
            let before_end = extent.len.min(extent.capacity - extent.first);
            self.elements_to_hash
                .push(elements(extent.first * stride, before_end, None));
            if before_end < extent.len {
                self.elements_to_hash
                    .push(elements(0, extent.len - before_end, None));
            }
        }
    }

    /// With the block of each collection.
    pub fn element_hashes(&mut self) -> Vec<(u32, ElementHashes)> {
        let all = std::mem::take(&mut self.elements_to_hash);
        let mut all: Vec<_> = all.into_iter().map(|it| (self.slot_in(&it), it)).collect();
        let stack_of = |elements: &Elements| self.blocks[elements.block as usize].stack;
        let mut counts = HashMap::<StackId, u64>::new();
        for (slot, elements) in &all {
            let count = elements.len * elements.stride / elements.unit().max(1);
            let share = if slot.as_ref().is_some_and(|slot| !slot.integers.is_empty()) {
                SLOTS_PER_ELEMENT
            } else {
                1
            };
            *counts.entry(stack_of(elements)).or_default() +=
                (count / share).max(ELEMENTS_PER_READ);
        }
        all.retain(|(_, elements)| counts[&stack_of(elements)] <= MAX_ELEMENTS);
        let hashes = |(slot, it): (_, Elements)| (it.block, self.hash_elements(&it, slot));
        all.into_iter().map(hashes).collect()
    }

    fn slot_in(&mut self, elements: &Elements) -> Option<Slot> {
        let is_vector = elements.stride == elements.unit() && elements.buckets.is_none();
        self.slot_of(elements.die.filter(|_| is_vector)?)
    }

    fn hash_elements(&mut self, elements: &Elements, slot: Option<Slot>) -> ElementHashes {
        let (address, unit) = (elements.address, elements.unit());
        let field = elements.die.and_then(|die| self.first_field(die));
        let ranges = [
            Some(start_of(0, unit)),
            field,
            slot.as_ref()
                .map(|slot| start_of(slot.value.offset, self.type_of(slot.value.die).size)),
            slot.as_ref().and_then(|slot| {
                let field = self.first_field(slot.value.die)?;
                Some(slot.value.offset + field.start..slot.value.offset + field.end)
            }),
        ];
        let places = slot.iter().flat_map(|slot| &slot.integers);
        let mut links: Vec<_> = places
            .map(|&place| LinkTest::new(place, elements.len))
            .collect();
        let mut hashes = ElementHashes::default();
        let is_too_long = !links.is_empty() && elements.len > MAX_ELEMENTS;
        let first_way = if is_too_long { OCCUPIED } else { 0 };
        let mut add = |_: &mut Self, window: &Window, at: u64| {
            let is_occupied = matches!(&slot, Some(slot) if slot.is_occupied(window, at));
            if !is_occupied {
                links.iter_mut().for_each(|link| link.add(window, at));
            }
            let ways = first_way..if is_occupied { WAYS } else { OCCUPIED };
            for (list, range) in hashes.ways[ways.clone()].iter_mut().zip(&ranges[ways]) {
                if let Some(range) = range {
                    list.push(window.hash(0, at + range.start..at + range.end));
                }
            }
        };
        if let Some(buckets) = elements.buckets {
            self.for_each_entry(address, buckets, unit, add);
        } else {
            let (end, step) = (
                address + elements.len * elements.stride,
                unit * (CHUNK / unit + 1),
            );
            for start in (address..end).step_by(step as usize) {
                let bytes = step.min(end - start);
                let window = self.pages.window(start, bytes);
                (0..bytes / unit).for_each(|index| add(self, &window, start + index * unit));
            }
        }
        hashes.has_free_list = links.iter().any(LinkTest::has_passed);
        hashes
    }

    /// The bytes to hash of the field that a struct or tuple declares first. A wrapper is looked through.
    fn first_field(&mut self, die: Die) -> Option<Range<u64>> {
        let of = self.type_of(die);
        let field = of
            .fields
            .first()
            .filter(|_| matches!(of.kind, Kind::Struct))?;
        match self.type_of(field.die).size {
            size if size == of.size => self.first_field(field.die),
            size => Some(start_of(field.offset, size)),
        }
    }
}

/// The bytes to hash of a value at this offset.
fn start_of(offset: u64, size: u64) -> Range<u64> {
    offset..offset + size.min(MAX_HASHED_BYTES)
}
