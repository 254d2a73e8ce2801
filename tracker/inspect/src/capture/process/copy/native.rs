//! What the system's allocator has told of its memory.

use std::ops::Range;

use crate::capture::process::ranges::Ranges;
use crate::os::interface::Chunk;

/// Empty if it has told nothing, or nothing that can be trusted.
#[derive(Default)]
pub(super) struct NativeHeap {
    /// The memory that it manages, in which all but `in_use` is dead.
    pub extents: Ranges,
    /// Rust's blocks among them. Ascending, and apart.
    pub in_use: Ranges,
}

impl NativeHeap {
    /// `own_blocks` are the ascending addresses of blocks that are certainly live. If one of them is
    /// called free, so may a chunk of C code's be.
    pub fn new(chunks: Vec<Chunk>, own_blocks: impl Iterator<Item = u64>) -> Self {
        let mut heap = Self::default();
        for Chunk { range, is_in_use } in chunks {
            match is_in_use {
                true => heap.in_use.push(range),
                false => heap.extents.push(range),
            }
        }
        heap.in_use = joined(heap.in_use);
        heap.extents = joined(heap.extents);
        let (mut extents, mut in_use) = (&heap.extents[..], &heap.in_use[..]);
        for block in own_blocks {
            if reaches(&mut extents, block) && !reaches(&mut in_use, block) {
                return Self::default();
            }
        }
        heap
    }

    /// From `address` to the end of the chunk in use that has it.
    pub fn rest_of_chunk(&self, address: u64) -> Option<Range<u64>> {
        let chunk = self
            .in_use
            .get(self.in_use.partition_point(|range| range.end <= address))?;
        (chunk.start <= address).then_some(address..chunk.end)
    }
}

/// Sorts them, and makes one of those that overlap.
fn joined(mut ranges: Ranges) -> Ranges {
    // It merges the long runs that a walk gives.
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let overlaps = next.start < last.end;
        if overlaps {
            last.end = last.end.max(next.end);
        }
        overlaps
    });
    ranges
}

/// Whether one of the ascending `ranges` has `address`. Skips those below it for good.
fn reaches(ranges: &mut &[Range<u64>], address: u64) -> bool {
    while let [first, later @ ..] = *ranges {
        if first.end > address {
            return first.start <= address;
        }
        *ranges = later;
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    fn heap(own_blocks: [u64; 2]) -> NativeHeap {
        let chunks = [
            (0..100, false),
            (10..20, true),
            (40..60, true),
            (10..24, true),
        ];
        let chunks = chunks.map(|(range, is_in_use)| Chunk { range, is_in_use });
        NativeHeap::new(chunks.into(), own_blocks.into_iter())
    }

    #[test]
    fn a_chunk_is_in_use_if_either_walk_says_so() {
        let heap = heap([40, 500]);
        assert_eq!(heap.in_use, [10..24, 40..60]);
        assert_eq!(
            [22, 30].map(|at| heap.rest_of_chunk(at)),
            [Some(22..24), None]
        );
    }

    #[test]
    fn a_walk_that_misses_a_live_block_frees_nothing() {
        assert!(heap([40, 70]).extents.is_empty());
    }
}
