//! What blocks are grouped by. A block's *kind* is its type or, failing that, its site.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use itertools::Itertools;

use super::frames::FrameTable;
use super::generations::{Generation, Thresholds};
use super::usage::{StackUsage, Usage};
use crate::model::heap::HeapState;
use crate::model::stacks::StackId;
use crate::model::types::{BlockType, Types};

/// The blocks that have one stack, type and generation.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub stack: StackId,
    pub block_type: BlockType,
    pub generation: Generation,
    pub usage: Usage,
    pub smallest: u64,
    pub largest: u64,
    /// The index of the previous entry with the same stack.
    previous: u32,
}

impl Share {
    /// For blocks whose sizes and ages are not known.
    pub fn sizeless(site: &StackUsage, block_type: BlockType) -> Self {
        Self {
            stack: site.stack,
            block_type,
            generation: Generation::Young,
            usage: site.live,
            smallest: u64::MAX,
            largest: 0,
            previous: u32::MAX,
        }
    }

    /// Adds up the blocks, with the types that their stacks alone suggest.
    pub fn by_stack(heap: &HeapState, types: &Types) -> Vec<Self> {
        let mut shares = Self::all(heap, &[], &[]);
        for share in &mut shares {
            share.block_type = types.of_stack(share.stack);
        }
        shares
    }

    /// Adds up the blocks. Without `by_block` every type is unknown; without `is_listed` every
    /// block counts.
    pub fn all(heap: &HeapState, by_block: &[BlockType], is_listed: &[bool]) -> Vec<Self> {
        const NONE: u32 = u32::MAX;
        let thresholds = Thresholds::at(heap.moment);
        let mut latest = vec![NONE; heap.stacks.nodes.len()];
        let mut shares: Vec<Self> = Vec::new();
        let (latest, mut rest, mut index) = (&mut latest[..], &heap.blocks[..], 0);
        let (is_traced, is_part) = (!by_block.is_empty(), !is_listed.is_empty());
        let is_sampled = heap.gaps.sample_interval != 0;
        // This loop runs unoptimised over millions of blocks, so it avoids calls.
        while let [block, others @ ..] = rest {
            (rest, index) = (others, index + 1);
            if is_part && !is_listed[index - 1] {
                continue;
            }
            let block_type = if is_traced {
                by_block[index - 1]
            } else {
                BlockType::UNKNOWN
            };
            let generation = thresholds.generation(block);
            let (bytes, blocks) = if is_sampled {
                heap.estimate(block)
            } else {
                (block.size, 1)
            };
            let first = &mut latest[block.stack.0 as usize];
            let (known, mut at) = (&mut shares[..], *first);
            while at != NONE {
                let share = &mut known[at as usize];
                if share.block_type.0 == block_type.0 && share.generation as u8 == generation as u8
                {
                    share.usage.bytes += bytes;
                    share.usage.blocks += blocks;
                    if block.size < share.smallest {
                        share.smallest = block.size;
                    } else if block.size > share.largest {
                        share.largest = block.size;
                    }
                    break;
                }
                at = share.previous;
            }
            if at == NONE {
                shares.push(Self {
                    stack: block.stack,
                    block_type,
                    generation,
                    usage: Usage { bytes, blocks },
                    smallest: block.size,
                    largest: block.size,
                    previous: *first,
                });
                *first = shares.len() as u32 - 1;
            }
        }
        shares
    }
}

/// Numbers the kinds from 0: first the types, then the sites of blocks that have none.
#[derive(Debug)]
pub struct Kinds {
    names: Vec<Arc<str>>,
    type_count: usize,
    /// Indexed by stack; meaningful for those with a block of unknown type.
    unknown: Vec<u32>,
}

impl Kinds {
    /// The kinds of `shares`. `name` gives the frames of some of their stacks.
    pub fn new(
        types: &Types,
        shares: &[Share],
        name: impl FnOnce(&[StackId]) -> FrameTable,
    ) -> Self {
        let is_untyped = |share: &&Share| share.block_type.name_index().is_none();
        let untyped = shares.iter().filter(is_untyped).map(|share| share.stack);
        let stacks: Vec<_> = untyped.sorted().dedup().collect();
        let mut kinds = Self {
            names: types.names.clone(),
            type_count: types.names.len(),
            unknown: vec![0; stacks.last().map_or(0, |stack| stack.index() + 1)],
        };
        let (table, mut numbers) = (name(&stacks), HashMap::new());
        for stack in stacks {
            let number = numbers.entry(site_name(&table, stack));
            kinds.unknown[stack.index()] = *number.or_insert_with_key(|site| {
                kinds.names.push(site.as_str().into());
                kinds.names.len() as u32 - 1
            });
        }
        kinds
    }

    pub fn count(&self) -> usize {
        self.names.len()
    }

    pub fn of(&self, block_type: BlockType, stack: StackId) -> u32 {
        match block_type.name_index() {
            Some(index) => index as u32,
            None => self.unknown[stack.index()],
        }
    }

    pub fn is_type(&self, kind: u32) -> bool {
        (kind as usize) < self.type_count
    }

    /// The same in every snapshot of a program.
    pub fn name(&self, kind: u32) -> Arc<str> {
        self.name_with(kind, "")
    }

    /// As `name`, but an unknown kind also states the sizes of its blocks.
    pub fn sized_name(&self, kind: u32, smallest: u64, largest: u64) -> Arc<str> {
        if smallest > largest {
            self.name(kind)
        } else if smallest == largest {
            self.name_with(kind, &format!(" {smallest} B"))
        } else {
            self.name_with(kind, &format!(" {smallest} to {largest} B"))
        }
    }

    fn name_with(&self, kind: u32, size: &str) -> Arc<str> {
        let name = &self.names[kind as usize];
        if self.is_type(kind) {
            Arc::clone(name)
        } else {
            format!("<unknown{size} from {name}>").into()
        }
    }
}

/// Without a line, so that it survives an edit.
fn site_name(table: &FrameTable, stack: StackId) -> String {
    let Some(blamed) = table.blamed(stack) else {
        return "no stack".to_owned();
    };
    if let Some(function) = &blamed.source.function {
        return function.to_string();
    }
    // Without names, every stack would be blamed on the same frame of the allocator.
    let mut hasher = DefaultHasher::new();
    for frame in table.frames(stack) {
        frame.label().hash(&mut hasher);
    }
    format!("unnamed stack {:08x}", hasher.finish() as u32)
}
