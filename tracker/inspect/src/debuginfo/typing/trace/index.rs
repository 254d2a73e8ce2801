//! From a word to the block that it points into.

use heaplens_analysis::model::heap::Block;

/// The bits of a pointer that are its address. Programs and allocators keep tags in the rest.
pub(super) const ADDRESS_MASK: u64 = (1 << 48) - 1;

/// Blocks that are further apart than this get separate tables.
const MAX_CLUSTER_GAP: u64 = 16 << 20;

pub(super) struct BlockIndex<'a> {
    blocks: &'a [Block],
    /// As `Heaps::parents` gives them.
    pub parents: Vec<Option<u32>>,
    clusters: Box<[Cluster]>,
    /// No address outside `lowest..=highest` belongs to a block.
    pub lowest: u64,
    pub highest: u64,
}

/// Blocks that lie close together, and a table over equal slices of their addresses.
struct Cluster {
    start: u64,
    end: u64,
    shift: u32,
    /// For each slice, and for one more, the first block that starts in or after it.
    first_blocks: Box<[u32]>,
}

fn start(block: &Block) -> u64 {
    block.address & ADDRESS_MASK
}

impl<'a> BlockIndex<'a> {
    pub fn new(blocks: &'a [Block], parents: Vec<Option<u32>>) -> Self {
        // How far past the current block's start the blocks that contain it extend.
        let mut reach = 0;
        let is_near = |a: &Block, b: &Block| {
            let (step, size) = (start(b).wrapping_sub(start(a)), a.size.max(reach));
            reach = size.saturating_sub(step);
            step < size + MAX_CLUSTER_GAP
        };
        let mut first = 0;
        let cluster = |members: &[Block]| {
            first += members.len();
            Cluster::new(members, first - members.len())
        };
        let mut clusters: Box<[_]> = blocks.chunk_by(is_near).map(cluster).collect();
        clusters.sort_by_key(|cluster| cluster.start);
        Self {
            blocks,
            parents,
            lowest: clusters.first().map_or(u64::MAX, |cluster| cluster.start),
            highest: clusters.last().map_or(0, |cluster| cluster.end),
            clusters,
        }
    }

    /// The block that `word` points into or just past. A block counts as a whole number of
    /// words, since tags in the low bits can take a pointer past a small one.
    pub fn find(&self, word: u64) -> Option<u32> {
        let address = word & ADDRESS_MASK;
        if address < self.lowest || address > self.highest {
            return None;
        }
        // Plain loops, because the library's searches are several times slower at opt-level 0.
        let (mut low, mut high) = (0, self.clusters.len());
        while high - low > 1 {
            let middle = (low + high) / 2;
            if self.clusters[middle].start <= address {
                low = middle
            } else {
                high = middle
            }
        }
        let cluster = &self.clusters[low];
        if address > cluster.end {
            return None;
        }
        let slice = ((address - cluster.start) >> cluster.shift) as usize;
        let mut low = cluster.first_blocks[slice] as usize;
        let mut high = cluster.first_blocks[slice + 1] as usize;
        while low < high {
            let middle = (low + high) / 2;
            if self.blocks[middle].address & ADDRESS_MASK <= address {
                low = middle + 1
            } else {
                high = middle
            }
        }
        let mut found = low as u32 - 1;
        loop {
            let block = &self.blocks[found as usize];
            let offset = address - (block.address & ADDRESS_MASK);
            if offset < block.size {
                return Some(found);
            }
            // An address just past a block in an arena points into the arena's chunk.
            let is_in_last_word = offset < (block.size + 7) & !7;
            match self.parent(found) {
                Some(parent) if !is_in_last_word => found = parent,
                _ => return (offset == block.size || is_in_last_word).then_some(found),
            }
        }
    }

    /// The block that a custom allocator has cut this one from.
    #[inline(always)]
    pub fn parent(&self, block: u32) -> Option<u32> {
        *self.parents.get(block as usize)?
    }
}

impl Cluster {
    fn new(members: &[Block], first: usize) -> Self {
        let (lowest, mut end) = (start(&members[0]), 0);
        for block in members {
            if start(block) + block.size + 7 > end {
                end = start(block) + block.size + 7;
            }
        }
        let shift = ((end - lowest) / members.len() as u64).max(1).ilog2() + 2;
        let mut first_blocks = Vec::new();
        for (index, block) in members.iter().enumerate() {
            let slice = ((start(block) - lowest) >> shift) as usize;
            while first_blocks.len() <= slice {
                first_blocks.push((first + index) as u32);
            }
        }
        let len = ((end - lowest) >> shift) as usize + 2;
        first_blocks.resize(len, (first + members.len()) as u32);
        Self {
            start: lowest,
            end,
            shift,
            first_blocks: first_blocks.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use heaplens_analysis::model::stacks::StackId;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(heaplens_simulation::repeatable(256, 1))]

        #[test]
        fn agrees_with_a_linear_search(
            layout in prop::collection::vec((0..34u32, 0..28u32, 0..20u64), 0..40),
        ) {
            let mut end = 4096;
            let blocks: Vec<_> = layout.iter().map(|&(gap_bits, size_bits, extra)| {
                let (address, size) = (end + (1 << gap_bits) - 1, (1 << size_bits) + extra);
                end = address + size;
                Block { address, size, stack: StackId::EMPTY, owner: 0, epoch: 0, age_ticks: 0 }
            }).collect();
            let index = BlockIndex::new(&blocks, Vec::new());
            let edges = blocks.iter().flat_map(|block| [block.address, block.address + block.size]);
            for address in edges.flat_map(|edge| edge - 2..edge + 10).chain([0, ADDRESS_MASK]) {
                let before = blocks.iter().rposition(|block| block.address <= address);
                let expected = before.filter(|&at| {
                    let (offset, size) = (address - blocks[at].address, blocks[at].size);
                    offset == size || offset < size.next_multiple_of(8)
                });
                let expected = expected.map(|at| at as u32);
                prop_assert_eq!(index.find(address), expected);
                prop_assert_eq!(index.find(address | 0xbeef << 48), expected);
            }
        }
    }
}
