//! A snapshot whose blocks are added up by holder, and by when they were born.

use crate::graph::groups::Numbering;
use crate::indexed::Indexed;
use crate::model::heap::Block;
use crate::snapshot::SnapshotData;
use crate::trend::census::{Census, FIRST_ROUND_OF_WORK, HolderUsage, Length};
use crate::trend::history::SiteKey;
use crate::usage::Usage;

pub struct HeapByRound {
    /// Of the whole process.
    pub heap: SnapshotData,
    /// The iteration or time at which each round ended.
    pub rounds: Vec<u64>,
    /// Gives the round in which a block was born.
    pub birth: Box<dyn Fn(&Block) -> usize + Send + Sync>,
}

/// Which blocks are attributed to the work that is being judged.
pub struct Work<'a> {
    /// `None` unless the work may have allocated the block.
    pub site_of: &'a dyn Fn(&Block) -> Option<SiteKey>,
    /// Whether only the work allocates at a site, and growth there is not suppressed or declared.
    pub is_own: &'a dyn Fn(SiteKey) -> bool,
    /// The same for the elements in a collection's block.
    pub is_own_length: &'a mut dyn FnMut(&Block) -> bool,
}

/// The blocks of one site under one holder.
struct SiteUsage {
    site: SiteKey,
    holder: u32,
    is_own: bool,
    /// Those born after set-up.
    young: Usage,
}

impl HeapByRound {
    pub fn blocks(&self) -> &[Block] {
        &self.heap.state().blocks
    }

    pub fn round_of(&self, block: &Block) -> usize {
        (self.birth)(block)
    }

    /// How fast these blocks were born in the middle half of the run. Earlier ones may be set-up,
    /// and later ones still in use.
    pub fn birth_rate(&self, blocks: &[u32]) -> Option<f64> {
        let end = *self.rounds.last()?;
        let round_at = |at: u64| self.rounds.partition_point(|&end| end < at);
        let (first, last) = (round_at(end / 4), round_at(end - end / 4));
        let is_born_then = |&&block: &&u32| {
            (first + 1..=last).contains(&self.round_of(&self.blocks()[block as usize]))
        };
        let born = blocks.iter().filter(is_born_then).count();
        (born > 1).then(|| born as f64 / (self.rounds[last] - self.rounds[first]) as f64)
    }

    /// The index of each block's holder, and the number that each holder has throughout the run.
    /// Without references, stacks stand in for holders.
    pub(super) fn holders(&self, numbering: &mut Numbering) -> (Vec<u32>, Vec<u32>) {
        if let Some(holders) = self.heap.holders() {
            let numbers = numbering.of(holders, self.blocks());
            return (holders.of_block.clone(), numbers);
        }
        let of_block = self.blocks().iter().map(|block| block.stack.0);
        let stacks = 0..self.heap.state().stacks.nodes.len() as u32;
        (of_block.collect(), stacks.collect())
    }

    /// Adds the blocks up by holder and round.
    pub fn census(&self, mut work: Work, numbering: &mut Numbering) -> Census {
        let (of_block, numbers) = self.holders(numbering);
        let mut usages = vec![HolderUsage::default(); numbers.len()];
        let mut sites = Indexed::<_, SiteUsage>::default();
        // By stack, its latest entry of `sites`. That is mostly the right one, which saves hashing.
        let mut latest = vec![usize::MAX; self.heap.state().stacks.nodes.len()];
        for (block, &holder) in self.blocks().iter().zip(&of_block) {
            let (round, usage) = (self.round_of(block), &mut usages[holder as usize]);
            if usage.bytes.len() <= round {
                usage.bytes.resize(round + 1, 0);
                usage.own.resize(round + 1, Usage::default());
            }
            usage.bytes[round] += block.size;
            let Some(site) = (work.site_of)(block) else {
                continue;
            };
            let at = &mut latest[block.stack.0 as usize];
            let is_other =
                |known: &SiteUsage| known.holder != holder || known.site.role != site.role;
            if *at == usize::MAX || is_other(&sites.values[*at]) {
                *at = sites.index((site, holder), |_| SiteUsage {
                    site,
                    holder,
                    is_own: (work.is_own)(site),
                    young: Usage::default(),
                });
            }
            let site = &mut sites.values[*at];
            if site.is_own {
                usage.own[round] += Usage::of_block(block.size);
            }
            if round >= FIRST_ROUND_OF_WORK {
                site.young += Usage::of_block(block.size);
            }
        }
        self.add_lengths(&mut work, &of_block, &mut usages);

        let (tree, mut sites) = (self.heap.holders(), sites.values);
        let parent = |holder: usize| Some(tree?.all[holder].parent as usize);
        sites.retain(|site| site.young.blocks > 0);
        for site in sites.iter().filter(|site| !site.is_own) {
            // If the growth of the elements is excused, so is that of their collection.
            if let Some(parent) = parent(site.holder as usize) {
                usages[parent].is_excused = true;
            }
        }
        // Of a stack's holders, the one with the most new bytes comes last, and stays in the map.
        let number = |site: &SiteUsage| numbers[site.holder as usize];
        sites.sort_by_key(|site| (site.young.bytes, number(site)));
        let of_stack = sites.iter().map(|site| (site.site.stack, number(site)));
        let usages = usages.into_iter().enumerate();
        let holders = usages
            .filter(|(_, usage)| !usage.bytes.is_empty())
            .map(|(holder, usage)| {
                let parent = parent(holder).map(|parent| numbers[parent]);
                (numbers[holder], HolderUsage { parent, ..usage })
            });
        Census {
            rounds: self.rounds.clone(),
            of_stack: of_stack.collect(),
            holders: holders.collect(),
        }
    }

    fn add_lengths(&self, work: &mut Work, of_block: &[u32], usages: &mut [HolderUsage]) {
        let Some(graph) = self.heap.graph() else {
            return;
        };
        for length in &graph.details.lengths {
            let block = &self.blocks()[length.block as usize];
            let usage = &mut usages[of_block[length.block as usize] as usize];
            let sum = usage.length.get_or_insert(Length {
                elements: 0,
                element_bytes: length.element_bytes.into(),
            });
            sum.elements += length.elements;
            usage.is_excused |= !(work.is_own_length)(block);
        }
        for (block, hashes) in &graph.details.element_hashes {
            let usage = &mut usages[of_block[*block as usize] as usize];
            let all = usage.element_hashes.get_or_insert_default();
            all.has_free_list |= hashes.has_free_list;
            for (all, hashes) in all.ways.iter_mut().zip(&hashes.ways) {
                all.extend(hashes);
            }
        }
    }
}
