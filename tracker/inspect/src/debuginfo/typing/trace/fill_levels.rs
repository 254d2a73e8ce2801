//! A sign that some collection is filling up, found without debug info.
//!
//! A collection keeps its length within a few words of the pointer to its buffer, and the length is
//! at most the buffer's size. Counters rise too, so only the typed graph convicts.

use std::ops::Range;

use heaplens_analysis::model::heap::HeapState;
use heaplens_analysis::model::image::{Memory, RootAreas};

use super::index::BlockIndex;
use super::pages::Pages;

/// A hash table's count is three words from its pointer.
const NEIGHBOURS: usize = 3;
/// A smaller buffer would be outgrown by any leak that a check can see.
const MIN_BUFFER: u64 = 64;
/// The rest of a larger block is most likely more elements of the same kind.
const READ_OF_A_BLOCK: u64 = 64 << 10;

/// The address of each word that may be a length, the pointer beside it, and its value. Ascending.
pub struct FillLevels(Vec<[u64; 3]>);

impl FillLevels {
    pub fn read(
        heap: &HeapState,
        areas: &RootAreas,
        memory: &dyn Memory,
        of_owners: &[bool],
    ) -> Self {
        let index = BlockIndex::new(&heap.blocks, heap.stacks.heaps.parents(&heap.blocks));
        let mut ranges: Vec<_> = areas
            .modules
            .iter()
            .flat_map(|it| it.data.clone())
            .collect();
        for thread in &areas.threads {
            ranges.extend(thread.stacks.iter().cloned());
            ranges.extend(thread.thread_locals.iter().map(|it| it.1.clone()));
        }
        let blocks = heap.blocks.iter().filter(|it| it.size >= 16);
        ranges.extend(blocks.map(|it| it.address..it.address + it.size.min(READ_OF_A_BLOCK)));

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
                let block = index.find(word).map(|it| &heap.blocks[it as usize]);
                let size = block
                    .filter(|it| of_owners[it.owner as usize])
                    .map(|it| it.size);
                let Some(size @ MIN_BUFFER..) = size else {
                    continue;
                };
                let near = (at - 1).saturating_sub(NEIGHBOURS)..words.len().min(at + NEIGHBOURS);
                let near = near.filter(|&it| words[it] <= size);
                levels.extend(near.map(|it| [window.start + it as u64 * 8, word, words[it]]));
            }
        }
        levels.sort_unstable();
        Self(levels)
    }

    pub fn have_risen_since(&self, earlier: &Self) -> bool {
        self.0.iter().any(|now| {
            let found = earlier.0.binary_search_by(|then| then[..2].cmp(&now[..2]));
            found.is_ok_and(|at| earlier.0[at][2] < now[2])
        })
    }
}
