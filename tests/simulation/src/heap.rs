//! A heap that keeps only what samples and censuses read.

use std::time::Duration;

use heaplens_analysis::model::graph::ElementHashes;
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::trend::census::{Census, FIRST_ROUND_OF_WORK, HolderUsage, Length};
use heaplens_analysis::trend::history::{SiteKey, ThreadRole};
use heaplens_analysis::usage::Usage;

/// Each collection is a holder, and the blocks of its elements are the next.
const HOLDERS: usize = 8;
/// As many elements as a census hashes.
const MAX_HASHED: usize = 1 << 18;

#[derive(Clone, Copy)]
pub struct Block {
    stack: usize,
    holder: usize,
    round: usize,
    size: u64,
}

#[derive(Default)]
pub struct Heap {
    pub now: Duration,
    pub total: Usage,
    /// The iteration at which each ended.
    pub rounds: Vec<u64>,
    /// With the holder of the stack's latest block.
    stacks: Vec<(Usage, usize)>,
    by_round: [Vec<Usage>; HOLDERS],
    lengths: [Option<Length>; HOLDERS],
    /// Each is a new number. The newest leave first, which makes the most of them last.
    elements: [Option<Vec<u64>>; HOLDERS],
    added: u64,
}

impl Heap {
    fn allocate(&mut self, stack: usize, holder: usize, size: u64) -> Block {
        let round = self.rounds.len();
        if self.stacks.len() <= stack {
            self.stacks.resize(stack + 1, Default::default());
        }
        if self.by_round[holder].len() <= round {
            self.by_round[holder].resize(round + 1, Usage::default());
        }
        self.stacks[stack].1 = holder;
        let block = Block {
            stack,
            holder,
            round,
            size,
        };
        self.count(block, 1);
        block
    }

    pub fn free(&mut self, block: Block) {
        self.count(block, -1);
    }

    fn count(&mut self, block: Block, sign: i64) {
        let by_round = &mut self.by_round[block.holder][block.round];
        for usage in [&mut self.total, &mut self.stacks[block.stack].0, by_round] {
            usage.bytes = (usage.bytes as i64 + sign * block.size as i64) as u64;
            usage.blocks = (usage.blocks as i64 + sign) as u64;
        }
    }

    pub fn sites(&self) -> Vec<(SiteKey, Usage)> {
        let site = |(stack, &(usage, _)): (u32, &(Usage, usize))| {
            let (role, stack) = (ThreadRole::Own, StackId(stack));
            (SiteKey { role, stack }, usage)
        };
        let all = (0..).zip(&self.stacks);
        all.filter(|(_, (usage, _))| usage.blocks > 0)
            .map(site)
            .collect()
    }

    /// With the hashes of elements, as a check takes it.
    pub fn census_with_hashes(&self) -> Census {
        let mut census = self.census();
        for (&holder, usage) in &mut census.holders {
            let elements = self.elements[holder as usize].as_ref();
            let elements = elements.filter(|all| all.len() <= MAX_HASHED);
            usage.element_hashes = elements.map(|all| ElementHashes {
                ways: [all.clone(), Vec::new(), Vec::new(), Vec::new()],
                has_free_list: false,
            });
        }
        census
    }

    pub fn census(&self) -> Census {
        let holding = |holder: usize| HolderUsage {
            parent: (holder % 2 == 1).then(|| holder as u32 - 1),
            bytes: self.by_round[holder]
                .iter()
                .map(|round| round.bytes)
                .collect(),
            own: self.by_round[holder].clone(),
            length: self.lengths[holder],
            ..HolderUsage::default()
        };
        let is_young = |holder: usize| {
            let mut rounds = self.by_round[holder].iter().skip(FIRST_ROUND_OF_WORK);
            rounds.any(|round| round.blocks > 0)
        };
        let stacks = (0..)
            .zip(&self.stacks)
            .filter(|(_, (usage, holder))| usage.blocks > 0 && is_young(*holder));
        Census {
            rounds: self.rounds.clone(),
            holders: (0..HOLDERS)
                .map(|holder| (holder as u32, holding(holder)))
                .collect(),
            of_stack: stacks
                .map(|(stack, &(_, holder))| (StackId(stack), holder as u32))
                .collect(),
        }
    }
}

/// A collection whose buffer doubles. Several with one number are the shards of one.
#[derive(Clone)]
pub struct Collection {
    number: usize,
    element_bytes: u64,
    /// False for a buffer of C's, or of a type whose length is unknown.
    pub has_length: bool,
    pub stack: usize,
    pub len: u64,
    buffer: Option<Block>,
}

impl Collection {
    pub fn new(number: usize, element_bytes: u64) -> Self {
        Self {
            number,
            element_bytes,
            has_length: true,
            stack: number,
            len: 0,
            buffer: None,
        }
    }

    pub fn reserve(&mut self, heap: &mut Heap, elements: u64) {
        let size = elements * self.element_bytes;
        if self.buffer.is_none_or(|buffer| buffer.size < size) {
            let buffer = heap.allocate(self.stack, 2 * self.number, size);
            if let Some(old) = self.buffer.replace(buffer) {
                heap.free(old);
            }
        }
    }

    pub fn set_len(&mut self, heap: &mut Heap, len: u64) {
        let room = self.buffer.map_or(0, |buffer| buffer.size) / self.element_bytes;
        if len > room {
            self.reserve(heap, len.max(2 * room).max(4));
        }
        if self.has_length {
            let sum = heap.lengths[2 * self.number].get_or_insert(Length {
                elements: 0,
                element_bytes: self.element_bytes,
            });
            sum.elements = sum.elements + len - self.len;
            let elements = heap.elements[2 * self.number].get_or_insert_default();
            elements.resize_with((sum.elements as usize).min(MAX_HASHED + 1), || {
                heap.added += 1;
                heap.added
            });
        }
        self.len = len;
    }

    /// Adds an element that owns a block. Stacks below `HOLDERS` are the buffers'.
    pub fn add(&mut self, heap: &mut Heap, stack: usize, size: u64) -> Block {
        self.set_len(heap, self.len + 1);
        heap.allocate(HOLDERS + stack, 2 * self.number + 1, size)
    }

    pub fn remove(&mut self, heap: &mut Heap, block: Block) {
        self.set_len(heap, self.len - 1);
        heap.free(block);
    }
}
