//! Memory that is no block, static or stack, and can still hold the only pointer to a block: what
//! C code has from `malloc`, and the program's own mappings. Freed memory is left out wherever it
//! can be recognised, since its stale pointers would hide leaks.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use heaplens_analysis::model::heap::{Block, HeapState};
use heaplens_analysis::model::heaps::NATIVE;
use heaplens_analysis::model::image::{RootAreas, SearchError};

use super::image::Image;
use super::layout::WritableMapping;
use super::malloc::Malloc;
use super::ranges::{BlockCursor, Ranges, total_bytes, within, without};
use super::{exited_threads, known_heap};
use crate::capture::process::MAX_SEARCHED_BYTES;
use crate::os::linux::suspend::child::Channel;
use crate::os::linux::suspend::{sys, tasks};
use crate::os::linux::units;
use crate::os::malloc::usual_chunk;

const PAGE: u64 = 4096;
const MAX_MAPPED_BYTES: u64 = 1 << 40;

pub(super) fn areas(
    image: &Image,
    heap: &HeapState,
    roots: &RootAreas,
) -> Result<Ranges, SearchError> {
    let space = &image.address_space;
    let (layout, other_blocks) = (&space.layout, &space.other_blocks);
    let blocks = &*heap.stacks.heaps.outermost(&heap.blocks);
    let blocks_from = |address| BlockCursor::new(blocks, other_blocks, address);
    let has_block =
        |range: &Range<u64>| blocks_from(range.start).next_from(range.start).start < range.end;
    let mut mappings = without_statics(layout.private(), roots);

    let mut holes = [&space.own_mappings[..], &space.stacks].concat();
    for thread in &roots.threads {
        holes.push(thread.control_block.clone());
        holes.extend(thread.thread_locals.iter().map(|(_, range)| range.clone()));
    }
    let mut areas = Vec::new();
    if let Some(malloc) = Malloc::find(image, roots, &mappings) {
        let chunks = malloc.chunks_in_use(blocks, other_blocks);
        let extents = || malloc.segments.iter().map(|segment| segment.extent.clone());
        let is_missed = |known: u64| {
            let contains = |range: &Range<u64>| range.contains(&known);
            extents().any(|extent| contains(&extent))
                && !chunks.iter().chain(other_blocks).any(contains)
        };
        if known_heap::chunk().is_some_and(is_missed) {
            let library = sys::c_library();
            return Err(SearchError::MisreadMalloc { library });
        }
        areas = without(chunks, holes.clone());
        areas.extend(native_slack(heap, blocks));
        holes.extend(extents());
        let mut segments = malloc.segments.iter();
        if !segments.any(|segment| has_global_block(heap, blocks, &segment.chunks)) {
            // Another allocator is tracked, whose free memory looks like any other mapping.
            let private = layout.private();
            let stacks = private.filter(|mapping| mapping.is_guarded && !has_block(&mapping.range));
            mappings = without_statics(stacks, roots);
        }
    }
    // The stacks of the threads that run would be among the mappings.
    if !space.was_paused {
        return Ok(areas);
    }
    let top = sys::first_stack_top();
    let first_stack = layout.private().find(|stack| stack.range.contains(&top));
    holes.extend(first_stack.map(|stack| stack.range.clone()));
    mappings.extend(layout.read_only.iter().cloned());
    let mut shared = layout.shared.clone();
    // A channel holds copies of what a capture has read, which are no references.
    shared.retain(|&Range { start, end }| !Channel::recognises(end - start, || image.word(start)));
    let shared = without(shared, holes.clone());
    let mut gaps = Vec::new();
    for range in without(mappings, holes) {
        blocks_from(range.start).add_gaps(range, &mut gaps);
    }
    let mut touched = touched_pages(image, within(gaps, MAX_MAPPED_BYTES)?);
    // The clone's page table is empty for shared mappings, so `pagemap` cannot tell. Reading a page
    // that was never touched would allocate it.
    for range in within(shared, MAX_MAPPED_BYTES)? {
        for part in sys::resident_parts(range, units::page_bytes()) {
            blocks_from(part.start).add_gaps(part, &mut touched);
        }
    }
    let touched = within(touched, MAX_SEARCHED_BYTES)?;
    areas.extend(exited_threads::without_stacks(image, roots, touched));
    Ok(areas)
}

/// The ends of native blocks: C code may use more than it asked for, up to `malloc_usable_size`.
fn native_slack(heap: &HeapState, blocks: &[Block]) -> impl Iterator<Item = Range<u64>> {
    let heaps = &heap.stacks.heaps;
    let blocks = blocks.iter().take_while(|_| heaps.tracks_native());
    let native = blocks.filter(|block| heaps.id_of(block.stack) == NATIVE);
    native
        .map(|block| block.end() & !7..block.address + usual_chunk(block.size) - 8)
        .filter(|slack| !slack.is_empty())
}

fn has_global_block(heap: &HeapState, blocks: &[Block], range: &Range<u64>) -> bool {
    let from = &blocks[blocks.partition_point(|block| block.address < range.start)..];
    let mut inside = from.iter().take_while(|block| block.address < range.end);
    inside.any(|block| heap.stacks.heaps.id_of(block.stack) != NATIVE)
}

pub(super) fn malloc_bytes(image: &Image, heap: &HeapState, roots: &RootAreas) -> Option<u64> {
    let space = &image.address_space;
    let mappings = without_statics(space.layout.private(), roots);
    let malloc = Malloc::find(image, roots, &mappings)?;
    let blocks = heap.stacks.heaps.outermost(&heap.blocks);
    let chunks = malloc.chunks_in_use(&blocks, &space.other_blocks);
    Some(total_bytes(&chunks))
}

fn without_statics<'a>(
    mappings: impl Iterator<Item = &'a WritableMapping>,
    roots: &RootAreas,
) -> Ranges {
    let statics = roots.modules.iter().flat_map(|module| &module.data);
    let pages = statics.map(|data| data.start & !(PAGE - 1)..data.end.next_multiple_of(PAGE));
    let ranges = mappings.map(|mapping| mapping.range.clone());
    without(ranges.collect(), pages.collect())
}

/// Leaves out what was never written, where the kernel tells.
pub(super) fn touched_pages(image: &Image, ranges: Ranges) -> Ranges {
    const PRESENT_OR_SWAPPED: u64 = 3 << 62;
    const PAGES_PER_READ: u64 = 8192;
    let file = File::open(format!("/proc/{}/pagemap", image.clone_id())).ok();
    let Some(file) = file.filter(|_| !tasks::is_emulated()) else {
        return ranges;
    };
    let (page, mut untouched) = (units::page_bytes(), Ranges::new());
    let is_large = |range: &&Range<u64>| range.end - range.start > 4 * page;
    for range in ranges.iter().filter(is_large) {
        let pages = range.start / page..range.end / page;
        for first in pages.clone().step_by(PAGES_PER_READ as usize) {
            let mut entries = vec![0; PAGES_PER_READ.min(pages.end - first) as usize * 8];
            if file.read_exact_at(&mut entries, first * 8).is_err() {
                break;
            }
            for (number, entry) in (first..).zip(entries.as_chunks().0) {
                match untouched.last_mut() {
                    _ if u64::from_ne_bytes(*entry) & PRESENT_OR_SWAPPED != 0 => {}
                    Some(last) if last.end == number * page => last.end += page,
                    _ => untouched.push(number * page..(number + 1) * page),
                }
            }
        }
    }
    let copied = image.address_space.uncopied.parts.iter();
    let copied = copied.map(|(range, _)| range.clone()).collect();
    without(ranges, without(untouched, copied))
}
