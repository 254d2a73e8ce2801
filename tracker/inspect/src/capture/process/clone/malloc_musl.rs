//! Finds the chunks that C code is using of musl's `malloc`, as it is since version 1.2.1.
//!
//! A *group* is a header and up to 32 slots of one size. It is a mapping, or lies in a slot of a
//! larger group. Its header and its *record*, which says what slots are free, point to each other.
//! The records are on a list of pages apart from the groups.

use std::collections::HashSet;
use std::ops::Range;

use heaplens_analysis::model::heap::Block;
use heaplens_analysis::model::image::RootAreas;

use super::image::Image;
use super::ranges::{BlockCursor, Ranges};

const PAGE: u64 = 4096;
/// The size of a group's header, and what slots and offsets are measured in.
const UNIT: u64 = 16;
/// A page starts with a secret, the next page and the number of its records.
const PAGE_HEADER_WORDS: usize = 3;
const RECORD_WORDS: usize = 5;
const RECORDS_PER_PAGE: u64 = 101;
/// By size class.
const SLOT_UNITS: [u64; 48] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 15, 18, 20, 25, 31, 36, 42, 50, 63, 72, 84, 102, 127, 146,
    170, 204, 255, 292, 340, 409, 511, 584, 682, 818, 1023, 1169, 1364, 1637, 2047, 2340, 2730,
    3276, 4095, 4680, 5460, 6552, 8191,
];

pub(super) struct Group {
    /// With its header and its padding.
    pub extent: Range<u64>,
    pub chunks: Range<u64>,
    slot_bytes: u64,
    /// A bit for each slot.
    free: u32,
}

pub(super) struct Malloc<'a> {
    image: &'a Image,
    /// Ascending by address.
    pub segments: Vec<Group>,
}

impl<'a> Malloc<'a> {
    pub fn find(image: &'a Image, _: &RootAreas, _: &Ranges) -> Option<Self> {
        let (mut segments, mut seen) = (Vec::new(), HashSet::new());
        // The list starts just above a guard page.
        let mappings = image.address_space.layout.private();
        for mapping in mappings.filter(|mapping| mapping.is_guarded) {
            let mut page = mapping.range.start;
            while let [_, next, RECORDS_PER_PAGE] = image.words(page, PAGE_HEADER_WORDS)[..]
                && seen.insert(page)
            {
                segments.extend(groups_of_page(image, page));
                if next == 0 || next % PAGE != 0 {
                    break;
                }
                page = next;
            }
        }
        segments.sort_unstable_by_key(|group| group.extent.start);
        (!segments.is_empty()).then_some(Self { image, segments })
    }

    /// The slots in use that hold neither a group nor one of these blocks.
    pub fn chunks_in_use(&self, listed: &[Block], others: &[Range<u64>]) -> Ranges {
        let mut chunks = Vec::new();
        for group in &self.segments {
            let mut blocks = BlockCursor::new(listed, others, group.chunks.start);
            for slot in group.slots_in_use().filter(|slot| !self.has_group(slot)) {
                let block = blocks.next_from(slot.start).start;
                if !(slot.contains(&block) && self.has_handed_out(group, block)) {
                    blocks.add_gaps(slot, &mut chunks);
                }
            }
        }
        chunks
    }

    fn has_group(&self, slot: &Range<u64>) -> bool {
        let index = (self.segments).partition_point(|group| group.extent.start < slot.start);
        let next = self.segments.get(index);
        next.is_some_and(|group| group.extent.start < slot.end)
    }

    /// Whether `malloc` returned this address, and not a chunk that it is part of. The word before
    /// a chunk has its offset: in the last two bytes or, if the fifth is set, in the first four.
    fn has_handed_out(&self, group: &Group, address: u64) -> bool {
        self.image.word(address - 8).is_some_and(|header| {
            let units = match header >> 32 & 0xff {
                0 => header >> 48,
                _ => header & 0xffff_ffff,
            };
            group.chunks.start + units * UNIT == address
        })
    }
}

impl Group {
    fn slots_in_use(&self) -> impl Iterator<Item = Range<u64>> {
        let starts = self.chunks.clone().step_by(self.slot_bytes as usize);
        let used = (0..)
            .zip(starts)
            .filter(|(slot, _)| self.free >> slot & 1 == 0);
        used.map(|(_, start)| start..start + self.slot_bytes)
    }
}

fn groups_of_page(image: &Image, page: u64) -> Vec<Group> {
    let first = page + PAGE_HEADER_WORDS as u64 * 8;
    let words = image.words(first, RECORDS_PER_PAGE as usize * RECORD_WORDS);
    let records = (first..).step_by(RECORD_WORDS * 8).zip(words.as_chunks().0);
    records
        .filter_map(|(address, record)| group_of(image, address, *record))
        .collect()
}

/// `None` for an unused record, and for a large chunk: that is searched like any other mapping.
fn group_of(image: &Image, address: u64, record: [u64; RECORD_WORDS]) -> Option<Group> {
    let [_, _, start, masks, fields] = record;
    let (slots, class, pages) = ((fields & 31) + 1, fields >> 6 & 63, fields >> 12);
    let units = SLOT_UNITS.get(class as usize)?;
    if start == 0 || image.word(start)? != address {
        return None;
    }
    let mapped = pages.checked_mul(PAGE)?;
    let slot_bytes = match (slots, pages) {
        (1, 1..) => mapped - UNIT,
        _ => units * UNIT,
    };
    let used = UNIT + slots * slot_bytes;
    Some(Group {
        extent: start..start.checked_add(used.max(mapped))?,
        chunks: start + UNIT..start + used,
        slot_bytes,
        // Those that are ready for use, and those that were freed since.
        free: masks as u32 | (masks >> 32) as u32,
    })
}
