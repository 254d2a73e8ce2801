//! Finds the chunks of glibc's `malloc` that C code is using.
//!
//! Chunks on the lists of a thread's cache or of a fast bin are free, but are marked as in use.

use std::collections::HashSet;
use std::iter::successors;
use std::ops::Range;

use heaplens_analysis::model::heap::Block;
use heaplens_analysis::model::image::{LoadedModule, RootAreas};
use heaplens_common::toolchain::glibc::{
    self, CHUNK_HEADER_BYTES as HEADER, FAST_BINS, HEAP_BYTES, MIN_HEAP_BYTES,
};

use super::extra_roots::touched_pages;
use super::image::Image;
use super::ranges::{BlockCursor, Ranges};

/// A contiguous piece of an arena, which glibc calls a heap.
pub(super) struct Segment {
    /// With its header and the address space that is reserved for it.
    pub extent: Range<u64>,
    pub chunks: Range<u64>,
    /// `None` for the main arena, which is among the C library's statics.
    arena: Option<u64>,
}

pub(super) struct Malloc<'a> {
    image: &'a Image,
    /// The words of the C library's statics.
    statics: Vec<u64>,
    version: (u32, u32),
    pub segments: Vec<Segment>,
}

/// The module that has this function of glibc's, if it provides `malloc`.
fn library(areas: &RootAreas, function: u64) -> Option<&LoadedModule> {
    let functions = if heaplens_recorder::record::tracks_native() {
        // Our own `malloc` passes every call on to it.
        [function; 2]
    } else {
        [function, libc::malloc as *const () as u64]
    };
    let mut modules = areas.modules.iter();
    modules.find(|module| functions.iter().all(|&address| module.has_code_at(address)))
}

impl<'a> Malloc<'a> {
    /// `mappings` are the writable ones, less the modules' statics.
    pub fn find(image: &'a Image, areas: &RootAreas, mappings: &Ranges) -> Option<Self> {
        let read =
            |data: &Range<u64>| image.words(data.start & !7, (data.end - data.start) as usize / 8);
        let (version, function) = crate::os::linux::suspend::sys::glibc_version()?;
        let statics: Vec<_> = library(areas, function)?
            .data
            .iter()
            .flat_map(read)
            .collect();
        let mut segments = Vec::new();
        let end = image.address_space.program_break;
        let mut below = mappings.iter().rev().skip_while(|range| range.start >= end);
        if let Some(last) = below.next().filter(|range| end <= range.end) {
            // A forked child's main heap is several mappings.
            let join = |start, low: &Range<u64>| if low.end == start { low.start } else { start };
            let start = below.fold(last.start, join);
            segments.push(Segment {
                extent: start..last.end,
                chunks: start..end,
                arena: None,
            });
        }
        let starts = |mapping: &Range<u64>| {
            (mapping.start.next_multiple_of(HEAP_BYTES)..mapping.end).step_by(HEAP_BYTES as usize)
        };
        // Reading the untouched start of a mapping would make it seem touched.
        let heads = mappings
            .iter()
            .flat_map(starts)
            .map(|start| start..start + MIN_HEAP_BYTES);
        let touched = touched_pages(image, heads.collect()).into_iter();
        let starts = touched
            .map(|part| part.start)
            .filter(|start| start % HEAP_BYTES == 0);
        segments.extend(starts.filter_map(|start| segment_at(image, start)));
        Some(Self {
            image,
            statics,
            version,
            segments,
        })
    }

    /// The contents of the chunks in use that are not among these blocks.
    pub fn chunks_in_use(&self, listed: &[Block], others: &[Range<u64>]) -> Ranges {
        let (mut chunks, mut unclear, mut free) = (Vec::new(), Vec::new(), HashSet::new());
        for segment in &self.segments {
            let blocks = BlockCursor::new(listed, others, segment.chunks.start);
            let top = self.walk(segment, blocks, &mut chunks, &mut unclear);
            for mut chunk in self.fast_bins(segment, top) {
                while chunk != 0 && free.insert(chunk + HEADER) {
                    chunk = self.link(chunk + HEADER).unwrap_or(0);
                }
            }
        }
        if self.version < glibc::FIRST_VERSION_WITH_KEYS {
            free.extend(
                chunks
                    .iter()
                    .filter_map(|chunk| self.listed_by_cache(chunk))
                    .flatten(),
            );
        }
        let statics = self
            .statics
            .iter()
            .filter(|_| self.version >= glibc::FIRST_VERSION_WITH_KEYS);
        let keys: HashSet<_> = statics.filter(|&&word| word >> 32 != 0).collect();
        let layout = &self.image.address_space.layout;
        // The second word of a cached chunk is a random key, which is one of the statics.
        let is_key = |word| keys.contains(&word) && layout.around(word).is_none();
        let is_cached =
            |start| self.link(start).is_some() && self.image.word(start + 8).is_some_and(is_key);
        chunks.retain(|chunk| !free.contains(&chunk.start) && !is_cached(chunk.start));
        chunks.append(&mut unclear);
        chunks
    }

    /// If `chunk` is a thread's cache, the contents of the chunks on its lists. It is one if it has the
    /// size, and each of its lists starts with a chunk of that list's size.
    fn listed_by_cache(&self, chunk: &Range<u64>) -> Option<Vec<u64>> {
        let mut offsets = glibc::OLD_CACHE_COUNT_BYTES.into_iter();
        let lists_at = offsets
            .find(|offset| chunk.end - chunk.start == offset + (glibc::CACHE_LISTS + 1) * 8)?;
        let heads = self
            .image
            .words(chunk.start + lists_at, glibc::CACHE_LISTS as usize);
        let mut listed = Vec::new();
        for (size, head) in (2 * HEADER..).step_by(HEADER as usize).zip(heads) {
            let has_size = |&contents: &u64| {
                self.holds(contents)
                    && self
                        .image
                        .word(contents - 8)
                        .is_some_and(|it| it & !7 == size)
            };
            let width = lists_at / glibc::CACHE_LISTS;
            let count_at = chunk.start + (size / HEADER - 2) * width;
            let count = self.image.word(count_at)? & ((1 << (8 * width)) - 1);
            // A thread may have been stopped between changing a list and its count.
            if head != 0 && !has_size(&head) || head == 0 && count > 1 {
                return None;
            }
            let list = successors(Some(head), |&contents| self.link(contents));
            listed.extend(list.take_while(has_size).take(count as usize));
        }
        Some(listed)
    }

    /// Returns the address of the last chunk, which is free. Where a thread has stopped halfway
    /// through changing a header, all up to the next block is `unclear`.
    fn walk(
        &self,
        segment: &Segment,
        mut blocks: BlockCursor<'_>,
        chunks: &mut Ranges,
        unclear: &mut Ranges,
    ) -> Option<u64> {
        let (mut chunk, end) = (segment.chunks.start, segment.chunks.end);
        while chunk + 2 * HEADER <= end {
            let block = blocks.next_from(chunk + HEADER);
            let is_block = block.start == chunk + HEADER;
            // Most blocks are followed by another, and then there is no need to read anything.
            if is_block {
                let least_end = (block.end + 7) & !15;
                if blocks.next_from(block.end).start == least_end + HEADER {
                    chunk = least_end;
                    continue;
                }
            }
            let size = self.image.word(chunk + 8)? & !7;
            let next = chunk.saturating_add(size);
            let fits = size >= 2 * HEADER && size % HEADER == 0 && next <= end;
            if !fits || !is_block && block.start < next + HEADER {
                if !is_block && block.start > chunk {
                    unclear.push(chunk..block.start.min(end));
                }
                chunk = if block.start > chunk + HEADER && block.start.is_multiple_of(HEADER) {
                    block.start - HEADER
                } else {
                    block.end.min(end) & !15
                }
                .max(chunk + HEADER)
                .min(end);
            } else if next + HEADER > end {
                return Some(chunk);
            } else {
                // The next header repeats a free chunk's size, and its lowest flag is clear.
                let is_free = || match self.image.words(next, 2)[..] {
                    [previous_size, flags] => previous_size == size && flags & 1 == 0,
                    _ => false,
                };
                if !is_block && !is_free() {
                    chunks.push(chunk + HEADER..next + 8);
                }
                chunk = next;
            }
        }
        None
    }

    /// The first chunk of each fast bin. Newer versions of glibc have no such bins, so a word
    /// counts only if it leads to a free chunk of its bin's size.
    fn fast_bins(&self, segment: &Segment, top: Option<u64>) -> Vec<u64> {
        let bins = match segment.arena {
            Some(arena) => self
                .image
                .words(arena + glibc::fast_bins_offset(self.version), FAST_BINS),
            None => {
                let mut windows = self.statics.windows(FAST_BINS + 1);
                let found = windows.find(|words| Some(words[FAST_BINS]) == top);
                found.map_or(Vec::new(), |words| words[..FAST_BINS].to_vec())
            }
        };
        let is_first = |&(size, chunk): &(u64, u64)| {
            let header = || self.image.word(chunk + 8);
            self.holds(chunk)
                && header().is_some_and(|header| header & !7 == size)
                && self.link(chunk + HEADER).is_some()
        };
        let sizes = (2 * HEADER..).step_by(HEADER as usize);
        let firsts = sizes.zip(bins).filter(is_first);
        firsts.map(|(_, chunk)| chunk).collect()
    }

    /// The link in the first word of a free chunk's contents, if that word could be one.
    fn link(&self, contents: u64) -> Option<u64> {
        let is_mangled = self.version >= glibc::FIRST_VERSION_WITH_MANGLED_LINKS;
        let next = self.image.word(contents)? ^ if is_mangled { contents >> 12 } else { 0 };
        (next == 0 || self.holds(next)).then_some(next)
    }

    fn holds(&self, chunk: u64) -> bool {
        let mut segments = self.segments.iter();
        chunk.is_multiple_of(HEADER) && segments.any(|segment| segment.chunks.contains(&chunk))
    }
}

fn segment_at(image: &Image, start: u64) -> Option<Segment> {
    let [arena, previous, size, accessible] = image.words(start, 4).try_into().ok()?;
    let header = arena % HEAP_BYTES;
    let is_segment = glibc::HEAP_HEADER_BYTES.contains(&header)
        && previous % HEAP_BYTES == 0
        && (4096..=accessible).contains(&size)
        && accessible <= HEAP_BYTES;
    let end = is_segment.then(|| start + size)?;
    let first = match previous {
        0 => first_chunk_after_arena(&|address| image.word(address), start + header..end)?,
        _ => start + header,
    };
    Some(Segment {
        extent: start..start + HEAP_BYTES,
        chunks: first..end,
        arena: Some(arena),
    })
}

/// The length of an arena differs between versions. It ends with how much memory it has had.
fn first_chunk_after_arena(word: &dyn Fn(u64) -> Option<u64>, segment: Range<u64>) -> Option<u64> {
    let next = |chunk: u64| {
        let size = word(chunk + 8)? & !7;
        (size >= 2 * HEADER && size % HEADER == 0 && size <= segment.end - chunk)
            .then(|| chunk + size)
    };
    let is_amount = |bytes: u64| bytes.is_multiple_of(4096) && (1..segment.start).contains(&bytes);
    // The first chunk's header says that the previous chunk is in use, though there is none.
    let is_first = |&chunk: &u64| {
        let is_amount_at = |address| word(address).is_some_and(is_amount);
        (is_amount_at(chunk - 8) || is_amount_at(chunk - 16))
            && word(chunk) == Some(0)
            && word(chunk + 8).is_some_and(|header| header & 1 == 1)
            && next(chunk).is_some_and(|after| after == segment.end || next(after).is_some())
    };
    let end = segment.end.min(segment.start + glibc::MAX_ARENA_BYTES);
    (segment.start..end).step_by(HEADER as usize).find(is_first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_chunk_is_found_after_an_arena_of_any_length() {
        const START: u64 = 0x7f00_0000_0030;
        let segment = START..START - 0x30 + 0x2_1000;
        for arena_words in [276, 264] {
            // The bins, a map of them, the next arena, none that is free, 33 threads, and two sizes.
            let mut words = vec![START + 96; arena_words - 8];
            words.extend([0, 0x41, START, 0, 0, 33, 0x2_1000, 0x2_1000]);
            let first = START + 8 * words.len() as u64;
            words.extend([0, 0x35, 0, 0, 0, 0, 0, (segment.end - first - 0x30) | 1]);
            let word = |address: u64| words.get(address.checked_sub(START)? as usize / 8).copied();
            assert_eq!(first_chunk_after_arena(&word, segment.clone()), Some(first));
        }
    }
}
