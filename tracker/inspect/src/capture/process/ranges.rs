//! Sets of addresses.

use std::ops::Range;

use heaplens_analysis::model::heap::Block;
use heaplens_analysis::model::image::SearchError;
use rangemap::RangeSet;

pub(super) type Ranges = Vec<Range<u64>>;

/// The parts of `ranges` that lie in none of `holes`.
pub(super) fn without(ranges: Ranges, holes: Ranges) -> Ranges {
    let holes: RangeSet<_> = holes.into_iter().filter(|hole| !hole.is_empty()).collect();
    ranges.iter().flat_map(|range| holes.gaps(range)).collect()
}

pub(super) fn within(ranges: Ranges, max_bytes: u64) -> Result<Ranges, SearchError> {
    let bytes = total_bytes(&ranges);
    if bytes > max_bytes {
        return Err(SearchError::TooLarge {
            mebibytes: bytes >> 20,
        });
    }
    Ok(ranges)
}

pub(super) fn total_bytes(ranges: &Ranges) -> u64 {
    ranges.iter().map(|range| range.end - range.start).sum()
}

/// Walks upwards through two ascending lists of blocks at once.
pub(super) struct BlockCursor<'a> {
    listed: &'a [Block],
    others: &'a [Range<u64>],
}

impl<'a> BlockCursor<'a> {
    pub fn new(listed: &'a [Block], others: &'a [Range<u64>], from: u64) -> Self {
        Self {
            listed: &listed[listed.partition_point(|block| block.address + block.size <= from)..],
            others: &others[others.partition_point(|block| block.end <= from)..],
        }
    }

    /// The first block that ends above `address`, which never decreases. Empty if there is none.
    pub fn next_from(&mut self, address: u64) -> Range<u64> {
        let mut next = u64::MAX..u64::MAX;
        while let [block, rest @ ..] = self.listed {
            if block.address + block.size > address {
                next = block.address..block.address + block.size;
                break;
            }
            self.listed = rest;
        }
        while let [block, rest @ ..] = self.others {
            if block.end > address {
                if block.start < next.start {
                    next = block.start..block.end;
                }
                break;
            }
            self.others = rest;
        }
        next
    }

    /// Adds the parts of `range` that are in no block.
    pub fn add_gaps(&mut self, mut range: Range<u64>, gaps: &mut Ranges) {
        while range.start < range.end {
            let block = self.next_from(range.start);
            if block.start > range.start {
                gaps.push(range.start..block.start.min(range.end));
            }
            range.start = block.end;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(heaplens_simulation::repeatable(256, 1))]

        #[test]
        fn subtraction_agrees_with_testing_each_address(
            holes in prop::collection::vec((0..80u64, 0..12u64), 0..10),
        ) {
            let holes: Vec<_> = holes.iter().map(|&(start, len)| start..start + len).collect();
            let ranges = vec![5..30, 40..70];
            let is_left = |address: &u64| !holes.iter().any(|hole| hole.contains(address));
            let expected = ranges.iter().cloned().flatten().filter(is_left);
            let left = super::without(ranges.clone(), holes.clone());
            prop_assert!(left.into_iter().flatten().eq(expected));
        }
    }
}
