//! The conservative scan: any word that points into a block may be a pointer.

use std::ops::Range;

use heaplens_analysis::model::graph::{Edge, EdgeKind};

use super::index::ADDRESS_MASK;
use super::pages::Window;
use super::walk::CHUNK;
use super::{Tracer, flag};
use crate::debuginfo::typing::site_type::Requester;

/// A word that points into a block.
#[derive(Clone, Copy)]
pub(super) struct Hit {
    /// Where the word is.
    pub address: u64,
    pub word: u64,
    pub block: u32,
}

impl Hit {
    #[inline(always)]
    pub fn edge(&self, label: u32) -> Edge {
        Edge::new(self.block, EdgeKind::Maybe, label)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Alignment {
    Words,
    /// Also the untagged words of packed structs, at eight times the cost.
    Any,
}

impl Tracer<'_, '_> {
    /// The hits in `range`, and whether any of it was unreadable.
    pub fn hits(&mut self, range: Range<u64>, alignment: Alignment) -> (Vec<Hit>, bool) {
        let (mut hits, mut has_holes) = (Vec::new(), false);
        let (lowest, highest) = (self.index.lowest, self.index.highest);
        let step = if alignment == Alignment::Any { 1 } else { 8 };
        let mut next = range.start & !7;
        while next + 8 <= range.end {
            // One word more, for those that straddle the end of the chunk.
            let window = self.pages.window(next, (range.end - next).min(CHUNK + 8));
            has_holes |= window.has_holes;
            let (words, last) = (&window.words, window.words.len() - 1);
            let (mut index, count) = (0, words.len().min(CHUNK as usize / 8));
            while index < count {
                let low = words[index];
                let high = if index < last { words[index + 1] } else { 0 };
                let mut skew = if low | high == 0 { 8 } else { 0 };
                while skew < 8 {
                    let word = match skew {
                        0 => low,
                        _ => low >> (skew * 8) | high << (64 - skew * 8),
                    };
                    // The halves of two neighbouring pointers would often pass for a tagged one.
                    let target = if skew == 0 { word & ADDRESS_MASK } else { word };
                    if target >= lowest && target <= highest {
                        let address = next + index as u64 * 8 + skew;
                        if address >= range.start
                            && address + 8 <= range.end
                            && let Some(block) = self.index.find(word)
                        {
                            hits.push(Hit {
                                address,
                                word,
                                block,
                            });
                        }
                    }
                    skew += step;
                }
                index += 1;
            }
            self.pages.recycle(window);
            next += CHUNK;
        }
        if alignment == Alignment::Any {
            hits.retain(|hit| !self.is_shifted_address(hit));
        }
        (hits, has_holes)
    }

    /// The recorder leaves addresses on stacks that are shifted right by two bytes. Behind the sign
    /// bytes of the word before, one reads as a pointer into whatever block spans its 64 KiB's edge.
    fn is_shifted_address(&mut self, hit: &Hit) -> bool {
        hit.address & 7 == 6
            && matches!(hit.word as u16, 0 | u16::MAX)
            && hit.word != self.blocks[hit.block as usize].address
            && !self.may_be_counted_value(hit)
    }

    /// malloc's lists point at chunk headers, which overlap the end of the block before.
    pub fn may_be_malloc_link(&self, hit: &Hit) -> bool {
        let block = &self.blocks[hit.block as usize];
        hit.word & 15 == 0 && hit.word > block.address && hit.word + 8 >= block.end()
    }

    fn hits_in_block(&mut self, range: Range<u64>) -> Vec<Hit> {
        let (hits, has_holes) = self.hits(range, Alignment::Words);
        self.is_any_block_unreadable |= has_holes;
        hits
    }

    /// Adds an edge for each hit in part of a block.
    pub fn scan_words(&mut self, range: Range<u64>, label: u32) {
        for hit in self.hits_in_block(range) {
            self.add_edge(hit.edge(label), false);
        }
    }

    /// Adds an edge for each hit in a field. A field of one word is read where it lies,
    /// in case its struct is packed.
    pub fn scan_field(
        &mut self,
        window: &Window,
        start: u64,
        len: u64,
        label: u32,
        is_local: bool,
    ) {
        let mut next = if len == 8 { start } else { (start + 7) & !7 };
        while next + 8 <= start + len {
            if let Some(block) = self.index.find(window.read(next, 8)) {
                self.add_edge(Edge::new(block, EdgeKind::Maybe, label), is_local);
            }
            next += 8;
        }
    }

    /// Whether a block that precompiled std has made for itself can own the block of `hit`. Its
    /// layout is unknown, so stale words in its padding cannot be skipped. But std knows none of
    /// the program's types, so it can own one only as a trait object, whose vtable pointer comes
    /// next.
    pub fn may_be_held_by_std(&mut self, hit: &Hit) -> bool {
        let block = self.blocks[hit.block as usize];
        let is_programs = self.site_of(hit.block).requester == Requester::Program;
        if !is_programs || hit.word != block.address {
            return !is_programs;
        }
        // A vtable starts with a destructor and the value's size. An `Arc` adds counts and padding.
        let next_word = self.pages.word(hit.address + 8);
        let vtable = next_word.filter(|word| word & 7 == 0);
        let size = vtable.and_then(|vtable| self.pages.word((vtable & ADDRESS_MASK) + 8));
        size.is_some_and(|size| size <= block.size && block.size - size < 16 + 128)
            && vtable.is_some_and(|vtable| self.index.find(vtable).is_none())
    }

    pub fn scan_untyped(&mut self, index: u32) {
        let (block, first_edge) = (self.blocks[index as usize], self.edges.len());
        let mut hits = self.hits_in_block(block.address..block.end());
        if self.site_of(index).requester == Requester::Std {
            self.set(index, flag::STD_PRIVATE);
            hits.retain(|hit| self.may_be_held_by_std(hit));
        } else {
            // Unlike std, the program may have packed structs, whose pointers are not aligned.
            self.set(index, flag::NEEDS_SCAN);
        }
        for hit in hits {
            let label = self.plans.offset_label(hit.address - block.address);
            self.add_edge(hit.edge(label), false);
        }
        if self.previews.is_some() {
            self.add_untyped_preview(index);
        }
        self.set_edges(index, first_edge);
        self.set(index, flag::CLAIMED);
    }
}
