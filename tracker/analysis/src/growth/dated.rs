//! A snapshot whose blocks are added up by holder, and by when they were born.

use std::collections::HashMap;

use crate::graph::groups::Numbering;
use crate::model::heap::Block;
use crate::model::stacks::StackId;
use crate::snapshot::SnapshotData;
use crate::trend::census::{Census, FIRST_ROUND_OF_WORK, HolderUsage, Length};
use crate::trend::history::SiteKey;
use crate::usage::Usage;

pub struct DatedHeap {
    /// Of the whole process.
    pub heap: SnapshotData,
    /// Where each round ended.
    pub rounds: Vec<u64>,
    /// Gives the round in which a block was born.
    pub birth: Box<dyn Fn(&Block) -> usize + Send + Sync>,
}

/// What the work that is judged answers for.
pub struct Work<'a> {
    /// `None` unless the work may have allocated the block.
    pub site_of: &'a dyn Fn(&Block) -> Option<SiteKey>,
    /// Whether only the work allocates there, and nothing excuses it.
    pub is_own: &'a dyn Fn(SiteKey) -> bool,
    /// The same for the elements in a collection's block.
    pub is_length_its_own: &'a mut dyn FnMut(&Block) -> bool,
}

impl DatedHeap {
    pub fn blocks(&self) -> &[Block] {
        &self.heap.state().blocks
    }

    pub fn round_of(&self, block: &Block) -> usize {
        (self.birth)(block)
    }

    /// For each block the index of its holder, and for each of those its number and its parent's.
    pub fn holders(&self, numbering: &mut Numbering) -> (Vec<u32>, Vec<(u32, Option<u32>)>) {
        let Some(holders) = self.heap.holders() else {
            let stacks = 0..self.heap.state().stacks.nodes.len() as u32;
            let of_block: Vec<_> = self.blocks().iter().map(|it| it.stack.0).collect();
            return (of_block, stacks.map(|it| (it, None)).collect::<Vec<_>>());
        };
        let numbers = numbering.of(holders, self.blocks());
        let parents = holders
            .all
            .iter()
            .map(|it| Some(numbers[it.parent as usize]));
        (
            holders.of_block.clone(),
            numbers.iter().copied().zip(parents).collect::<Vec<_>>(),
        )
    }

    /// Adds the blocks up by holder and round.
    pub fn look(&self, mut work: Work, numbering: &mut Numbering) -> Census {
        let (of_block, numbers) = self.holders(numbering);
        let mut holdings = vec![HolderUsage::default(); numbers.len()];
        // Blocks come in runs of one site and holder, which spares most look-ups.
        let mut runs: Vec<((SiteKey, u32), Usage, bool)> = Vec::new();
        let mut known: HashMap<(SiteKey, u32), usize> = HashMap::new();
        let mut recent = vec![usize::MAX; self.heap.state().stacks.nodes.len()];
        let (blocks, mut at) = (self.blocks(), 0);
        while at < blocks.len() {
            let (block, holder) = (&blocks[at], of_block[at]);
            let (round, holding) = (self.round_of(block), &mut holdings[holder as usize]);
            at += 1;
            if holding.bytes.len() <= round {
                holding.bytes.resize(round + 1, 0);
                holding.own.resize(round + 1, Usage::default());
            }
            holding.bytes[round] += block.size;
            let Some(site) = (work.site_of)(block) else {
                continue;
            };
            let run = &mut recent[block.stack.0 as usize];
            if *run == usize::MAX || runs[*run].0.1 != holder || runs[*run].0.0.role != site.role {
                *run = *known.entry((site, holder)).or_insert_with(|| {
                    let is_own = (work.is_own)(site);
                    runs.push(((site, holder), Usage::default(), is_own));
                    runs.len() - 1
                });
            }
            let (_, young, is_own) = &mut runs[*run];
            if *is_own {
                holding.own[round] += Usage::of_block(block.size);
            }
            if round >= FIRST_ROUND_OF_WORK {
                *young += Usage::of_block(block.size);
            }
        }
        self.add_lengths(&mut work, &of_block, &mut holdings);

        let mut most: HashMap<StackId, (u64, u32)> = HashMap::new();
        for ((site, holder), young, is_own) in runs.into_iter().filter(|it| it.1.blocks > 0) {
            let best = most.entry(site.stack).or_default();
            *best = (*best).max((young.bytes, numbers[holder as usize].0));
            // To excuse the elements is to excuse the collection.
            let tree = self.heap.holders().filter(|_| !is_own);
            if let Some(tree) = tree {
                holdings[tree.all[holder as usize].parent as usize].is_excused = true;
            }
        }
        let mut holders: HashMap<u32, HolderUsage> = HashMap::new();
        for (holding, (number, parent)) in holdings.into_iter().zip(numbers) {
            if !holding.bytes.is_empty() {
                holders.insert(number, HolderUsage { parent, ..holding });
            }
        }
        Census {
            rounds: self.rounds.clone(),
            of_stack: most
                .into_iter()
                .map(|(stack, best)| (stack, best.1))
                .collect(),
            holders,
        }
    }

    fn add_lengths(&self, work: &mut Work, of_block: &[u32], holdings: &mut [HolderUsage]) {
        let Some(graph) = self.heap.graph() else {
            return;
        };
        for length in &graph.details.lengths {
            let block = &self.blocks()[length.block as usize];
            let holding = &mut holdings[of_block[length.block as usize] as usize];
            let sum = holding.length.get_or_insert(Length {
                elements: 0,
                element_bytes: length.element_bytes.into(),
            });
            sum.elements += length.elements;
            holding.is_excused |= !(work.is_length_its_own)(block);
        }
    }
}
