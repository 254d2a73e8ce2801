//! A hash of each element of the larger collections, by which a check recognises those that stay.

use std::collections::HashMap;

use heaplens_analysis::model::stacks::StackId;

use super::Tracer;
use super::block_types::Extent;
use super::contents::Contents;
use super::pages::Window;
use crate::debuginfo::typing::site_type::Shape;

/// The length of a smaller buffer cannot swing enough to hide a leak from a few censuses.
const MIN_BUFFER_BYTES: u64 = 256;
/// Of the collections that one stack has allocated. A dev build hashes and sorts 2 MiB of words in a
/// few tenths of a second.
const MAX_BYTES: u64 = 2 << 20;

/// Elements of one size in one block.
pub(super) struct Elements {
    pub block: u32,
    /// Of the first, or of a table's control bytes.
    pub address: u64,
    pub len: u64,
    pub stride: u64,
    /// Of a hash table.
    pub buckets: Option<u64>,
}

impl Tracer<'_, '_> {
    pub fn note_buffer_to_hash(&mut self, block: u32, contents: Contents, extent: Extent) {
        let (buffer, stride) = (self.blocks[block as usize], contents.stride);
        if !self.areas.wants_element_hashes || buffer.size < MIN_BUFFER_BYTES {
            return;
        }
        let elements = |offset: u64, len: u64, buckets: Option<u64>| Elements {
            block,
            address: buffer.address + offset,
            len,
            stride,
            buckets,
        };
        if contents.shape == Shape::Table {
            // Each bucket must be read, even in a table that is nearly empty.
            let layout = contents.table_layout(buffer.size);
            let layout = layout.filter(|&(buckets, _)| buckets <= MAX_BYTES / 2);
            let table = |(buckets, control)| elements(control, extent.len, Some(buckets));
            self.elements_to_hash.extend(layout.map(table));
        } else {
            let before_end = extent.len.min(extent.capacity - extent.first);
            self.elements_to_hash.extend([
                elements(extent.first * stride, before_end, None),
                elements(0, extent.len - before_end, None),
            ]);
        }
    }

    /// With the block of each collection. Text is hashed by the word.
    pub fn element_hashes(&mut self) -> Vec<(u32, Vec<u64>)> {
        let mut all = std::mem::take(&mut self.elements_to_hash);
        let stack_of = |elements: &Elements| self.blocks[elements.block as usize].stack;
        let mut bytes = HashMap::<StackId, u64>::new();
        for elements in &all {
            *bytes.entry(stack_of(elements)).or_default() += elements.len * elements.stride;
        }
        all.retain(|elements| bytes[&stack_of(elements)] <= MAX_BYTES);
        let hashes = |elements: Elements| (elements.block, self.hash_elements(&elements));
        all.into_iter().map(hashes).collect()
    }

    fn hash_elements(&mut self, elements: &Elements) -> Vec<u64> {
        let (address, stride) = (elements.address, elements.stride);
        if let Some(buckets) = elements.buckets {
            let mut hashes = Vec::new();
            let add = |_: &mut Self, window: &Window, at: u64| {
                hashes.push(window.hash(0, at..at + stride));
            };
            self.for_each_entry(address, buckets, stride, add);
            return hashes;
        }
        let (bytes, unit) = (elements.len * stride, if stride <= 1 { 8 } else { stride });
        let window = self.pages.window(address, bytes);
        let starts = (0..bytes / unit).map(|index| address + index * unit);
        starts.map(|at| window.hash(0, at..at + unit)).collect()
    }
}
