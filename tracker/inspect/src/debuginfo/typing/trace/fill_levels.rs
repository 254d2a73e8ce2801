//! A cheap sign that some collection is filling up, found without debug info.
//!
//! A collection keeps its length within a few words of the pointer to its buffer, and the length is
//! at most the buffer's size. Plain counters rise too, so only the heap graph can confirm a leak.

use std::ops::Range;

use heaplens_analysis::model::heap::{Block, HeapState};
use heaplens_analysis::model::image::{Memory, RootAreas};

use super::index::BlockIndex;
use super::pages::Pages;

/// A hash table's count is three words from its pointer.
const MAX_WORDS_APART: usize = 3;
/// A smaller buffer would be outgrown by any leak that a check can see.
const MIN_BUFFER_BYTES: u64 = 64;
/// The rest of a larger block is most likely more elements of the same kind.
const MAX_BYTES_READ: u64 = 64 << 10;

/// The address of each word that may be a length, the pointer beside it, and its value. Ascending.
pub struct FillLevels(Vec<[u64; 3]>);

impl FillLevels {
    /// `of_owners` says, for each of the heap's owners, whether its buffers count.
    pub fn read(
        heap: &HeapState,
        areas: &RootAreas,
        memory: &dyn Memory,
        of_owners: &[bool],
    ) -> Self {
        let index = BlockIndex::new(&heap.blocks, heap.stacks.heaps.parents(&heap.blocks));
        let mut ranges: Vec<_> = areas.globals().cloned().collect();
        ranges.extend(
            areas
                .threads
                .iter()
                .flat_map(|thread| thread.stacks.clone()),
        );
        let blocks = heap.blocks.iter().filter(|block| block.size >= 16);
        let start_of =
            |block: &Block| block.address..block.address + block.size.min(MAX_BYTES_READ);
        ranges.extend(blocks.map(start_of));

        let (mut pages, mut levels) = (Pages::new(memory), Vec::new());
        for Range { start, end } in ranges {
            let window = pages.window(start, end - start);
            let (words, mut at) = (&*window.words, 0);
            while at < words.len() {
                let word = words[at];
                at += 1;
                if word < index.lowest || word > index.highest {
                    continue;
                }
                let block = index.find(word).map(|block| &heap.blocks[block as usize]);
                let block = block.filter(|block| of_owners[block.owner as usize]);
                let Some(size @ MIN_BUFFER_BYTES..) = block.map(|block| block.size) else {
                    continue;
                };
                let near =
                    (at - 1).saturating_sub(MAX_WORDS_APART)..words.len().min(at + MAX_WORDS_APART);
                let near = near.filter(|&at| words[at] <= size);
                levels.extend(near.map(|at| [window.start + at as u64 * 8, word, words[at]]));
            }
        }
        levels.sort_unstable();
        Self(levels)
    }

    pub fn have_changed_since(&self, earlier: &Self) -> bool {
        self.0.iter().any(|now| {
            let found = earlier.0.binary_search_by(|then| then[..2].cmp(&now[..2]));
            found.is_ok_and(|at| earlier.0[at][2] != now[2])
        })
    }
}
