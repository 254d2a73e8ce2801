//! Memory that is no block, static or stack, and can still hold the only pointer to a block: what
//! C code has from the system's allocator, and the program's own mappings.

use std::ops::Range;

use heaplens_analysis::model::heap::HeapState;
use heaplens_analysis::model::image::{RootAreas, SearchError};

use super::image::Image;
use crate::capture::process::MAX_SEARCHED_BYTES;
use crate::capture::process::ranges::{BlockCursor, Ranges, within, without};

pub(super) fn areas(
    image: &Image,
    heap: &HeapState,
    roots: &RootAreas,
) -> Result<Ranges, SearchError> {
    let blocks = &*heap.stacks.heaps.outermost(&heap.blocks);
    let blocks_from = |address| BlockCursor::new(blocks, &image.other_blocks, address);
    let mut holes = image.stacks.clone();
    holes.extend(roots.globals().cloned());
    holes.extend(
        roots
            .threads
            .iter()
            .map(|thread| thread.control_block.clone()),
    );

    let (mut chunks, mut cursor, mut has_rusts) = (Vec::new(), blocks_from(0), false);
    for chunk in &image.native.in_use {
        let block = cursor.next_from(chunk.start);
        // `System` cuts a block with a great alignment out of a chunk, whose address it puts before it.
        let is_rusts = block == *chunk
            || chunk.start < block.start
                && block.end <= chunk.end
                && image.words(block.start - 8, 1) == [chunk.start];
        has_rusts |= is_rusts;
        if !is_rusts {
            blocks_from(chunk.start).add_gaps(chunk.clone(), &mut chunks);
        }
    }
    let mut areas = without(chunks, holes.clone());

    holes.extend(image.native.extents.iter().cloned());
    let is_outside_extents = |chunk: &&Range<u64>| {
        let extents = &image.native.extents;
        let next = extents.get(extents.partition_point(|range| range.end <= chunk.start));
        next.is_none_or(|extent| extent.start > chunk.start)
    };
    holes.extend(
        image
            .native
            .in_use
            .iter()
            .filter(is_outside_extents)
            .cloned(),
    );
    if !has_rusts && !image.native.in_use.is_empty() {
        // Another allocator is tracked, whose free memory looks like any other.
        let has_block = |it: &Range<u64>| blocks_from(it.start).next_from(it.start).start < it.end;
        holes.extend(
            image
                .regions
                .iter()
                .map(|region| region.range.clone())
                .filter(has_block),
        );
    }
    let copied = image.pieces.iter().map(|piece| piece.range.clone());
    for range in without(copied.collect(), holes) {
        blocks_from(range.start).add_gaps(range, &mut areas);
    }
    areas.retain(|area| area.end - area.start >= 8);
    within(areas, MAX_SEARCHED_BYTES)
}
