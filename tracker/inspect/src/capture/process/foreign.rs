//! Memory that is no block, static or stack, and can still hold the only pointer to a block: what
//! C code has from `malloc`, and the program's own mappings. Freed memory is left out wherever it
//! can be recognised, since its stale pointers would hide leaks.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use heaplens_analysis::model::heap::{Block, HeapState};
use heaplens_analysis::model::heaps::NATIVE;
use heaplens_analysis::model::image::RootAreas;

use super::image::Image;
use super::layout::Layout;
use super::malloc::Malloc;
use super::planted;
use super::ranges::{Blocks, Ranges, without};
use crate::os::linux::freeze::child::Channel;
use crate::os::linux::freeze::{sys, tasks};
use crate::os::linux::units;
use crate::os::malloc::usual_chunk;

const PAGE: u64 = 4096;
const MAX_MAPPED_BYTES: u64 = 1 << 40;
const MAX_TOUCHED_BYTES: u64 = 1 << 30;

/// What the capture has learnt about the address space.
#[derive(Default)]
pub(super) struct Surroundings {
    pub layout: Layout,
    #[cfg_attr(target_env = "musl", allow(dead_code))]
    pub program_break: u64,
    /// The live blocks that are not listed, heaplens's own among them. Ascending.
    pub other_blocks: Ranges,
    /// The recorder's mappings, and the whole of each thread's stack and signal stack.
    pub explained: Ranges,
}

pub(super) fn areas(image: &Image, heap: &HeapState, roots: &RootAreas) -> Result<Ranges, String> {
    let Surroundings {
        layout,
        other_blocks,
        explained,
        ..
    } = &image.surroundings;
    let blocks = &*heap.stacks.heaps.outermost(&heap.blocks);
    let blocks_from = |address| Blocks::new(blocks, other_blocks, address);
    let has_block = |it: &Range<u64>| blocks_from(it.start).next_from(it.start).start < it.end;
    let private = || layout.writable.iter().filter(|it| it.is_private);
    let mut mappings = private_mappings(layout, roots);

    let mut holes = explained.clone();
    for thread in &roots.threads {
        holes.push(thread.control_block.clone());
        holes.extend(thread.thread_locals.iter().map(|it| it.1.clone()));
    }
    let mut areas = Vec::new();
    if let Some(malloc) = Malloc::find(image, roots, &mappings) {
        let chunks = malloc.chunks_in_use(blocks, other_blocks);
        if let Some(chunk) = planted::chunk()
            && malloc.heaps.iter().any(|it| it.extent.contains(&chunk))
            && !chunks
                .iter()
                .chain(other_blocks)
                .any(|it| it.contains(&chunk))
        {
            return Err(format!(
                "heaplens misreads the `malloc` of this C library ({})",
                sys::c_library()
            ));
        }
        areas = without(chunks, holes.clone());
        areas.extend(native_slack(heap, blocks));
        holes.extend(malloc.heaps.iter().map(|it| it.extent.clone()));
        if !malloc
            .heaps
            .iter()
            .any(|it| has_global_block(heap, blocks, &it.chunks))
        {
            // Another allocator is tracked, whose free memory looks like any other mapping.
            let stacks = private().filter(|it| it.is_guarded && !has_block(&it.range));
            mappings = without(
                stacks.map(|it| it.range.clone()).collect::<Vec<_>>(),
                statics(roots),
            );
        }
    }
    // The stacks of threads that were not stopped would be among the mappings.
    if !roots.incomplete.is_empty() {
        return Ok(areas);
    }
    let first_stack = private().find(|it| it.range.contains(&sys::first_stack_top()));
    holes.extend(first_stack.map(|it| it.range.clone()));
    mappings.extend(layout.read_only.iter().cloned());
    let mut shared = layout.shared.clone();
    // A channel has copies of all that a capture has read.
    shared.retain(|it| !Channel::is_in(it.end - it.start, || image.words(it.start, 1).pop()));
    let shared = without(shared, holes.clone());
    let mut gaps = Vec::new();
    for range in without(mappings, holes) {
        blocks_from(range.start).add_gaps(range, &mut gaps);
    }
    let mut touched = touched_pages(image, within(gaps, MAX_MAPPED_BYTES)?);
    // The clone has no page of these yet, and to read one that does not exist would make it.
    for range in within(shared, MAX_MAPPED_BYTES)? {
        for part in sys::resident_parts(range, units::page_bytes()) {
            blocks_from(part.start).add_gaps(part, &mut touched);
        }
    }
    let touched = within(touched, MAX_TOUCHED_BYTES)?;
    let dead_stacks = thread_stacks(image, &touched);
    areas.extend(without(touched, dead_stacks));
    Ok(areas)
}

/// C code may use all of a chunk that `malloc_usable_size` tells it of.
fn native_slack<'a>(
    heap: &'a HeapState,
    blocks: &'a [Block],
) -> impl Iterator<Item = Range<u64>> + 'a {
    let heaps = &heap.stacks.heaps;
    let blocks = blocks.iter().take_while(|_| heaps.tracks_native());
    let native = blocks.filter(|it| heaps.id_of(it.stack) == NATIVE);
    native
        .map(|it| it.end() & !7..it.address + usual_chunk(it.size) - 8)
        .filter(|it| !it.is_empty())
}

fn has_global_block(heap: &HeapState, blocks: &[Block], range: &Range<u64>) -> bool {
    let from = &blocks[blocks.partition_point(|it| it.address < range.start)..];
    let mut inside = from.iter().take_while(|it| it.address < range.end);
    inside.any(|it| heap.stacks.heaps.id_of(it.stack) != NATIVE)
}

pub(super) fn malloc_bytes(image: &Image, heap: &HeapState, roots: &RootAreas) -> Option<u64> {
    let surroundings = &image.surroundings;
    let malloc = Malloc::find(image, roots, &private_mappings(&surroundings.layout, roots))?;
    let blocks = heap.stacks.heaps.outermost(&heap.blocks);
    let chunks = malloc.chunks_in_use(&blocks, &surroundings.other_blocks);
    Some(chunks.iter().map(|it| it.end - it.start).sum())
}

fn statics(roots: &RootAreas) -> Ranges {
    let segments = roots.modules.iter().flat_map(|it| &it.data);
    let pages = segments.map(|it| it.start & !(PAGE - 1)..it.end.next_multiple_of(PAGE));
    pages.collect()
}

/// Without the modules' statics.
fn private_mappings(layout: &Layout, roots: &RootAreas) -> Ranges {
    let private = layout.writable.iter().filter(|it| it.is_private);
    without(
        private.map(|it| it.range.clone()).collect::<Vec<_>>(),
        statics(roots),
    )
}

fn within(ranges: Ranges, most_bytes: u64) -> Result<Ranges, String> {
    let bytes: u64 = ranges.iter().map(|it| it.end - it.start).sum();
    if bytes <= most_bytes {
        Ok(ranges)
    } else {
        Err(format!(
            "the program has mapped {} MiB outside the heap, too much to search for references",
            bytes >> 20
        ))
    }
}

/// Leaves out what was never written, where the kernel tells.
fn touched_pages(image: &Image, ranges: Ranges) -> Ranges {
    const PRESENT_OR_SWAPPED: u64 = 3 << 62;
    const PAGES_PER_READ: u64 = 8192;
    let file = File::open(format!("/proc/{}/pagemap", image.clone_id())).ok();
    let Some(file) = file.filter(|_| !tasks::is_emulated()) else {
        return ranges;
    };
    let (page, mut untouched) = (units::page_bytes(), Ranges::new());
    for range in ranges.iter().filter(|it| it.end - it.start > 4 * page) {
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
    without(ranges, untouched)
}

/// glibc keeps the stacks of threads that have exited. The control block at the end of each holds
/// the stack's address and size.
fn thread_stacks(image: &Image, ranges: &Ranges) -> Ranges {
    const WORDS_PER_READ: u64 = 8192;
    let mut stacks = Vec::new();
    for range in ranges {
        for first in (range.start & !7..range.end).step_by(WORDS_PER_READ as usize * 8) {
            let count = ((range.end - first) / 8).min(WORDS_PER_READ + 1);
            let (words, mut address) = (image.words(first, count as usize), first);
            let mut left = &words[..];
            while let [start, rest @ ..] = left {
                if let [size @ 16_384..0x100_0000_0000, ..] = *rest
                    && (start | size) & (PAGE - 1) == 0
                    && (1..address).contains(start)
                    && (address..address + 2 * PAGE).contains(&(start + size))
                {
                    stacks.push(*start..start + size);
                }
                (left, address) = (rest, address + 8);
            }
        }
    }
    stacks
}
