//! One reading of the heap itself: which of the work's blocks are lost, and who holds the rest.

use std::collections::HashMap;

use super::judgement::Case;
use super::labels::{Label, Labels};
use crate::analysis::graph::groups::Numbering;
use crate::analysis::survivors;
use crate::analysis::trend::history::{Kin, Site};
use crate::analysis::trend::holdings::{FIRST_ROUND_OF_WORK, Holding, Length, Look};
use crate::analysis::usage::Usage;
use crate::capture::{self, Threads};
use crate::model::collect::CollectVec;
use crate::model::heap::Block;
use crate::model::heaps::NATIVE;
use crate::model::stacks::StackId;
use crate::record::{self, FIRST_THREAD};
use crate::{Capture, Error, Resource, Snapshot};

/// A snapshot of the whole process, and what the check knows of each block.
pub(super) struct Sight {
    pub heap: Snapshot,
    pub threads: Threads,
    /// The iteration at which each round ended.
    pub rounds: Vec<u64>,
    /// By epoch, counted from the check's start.
    round_of_epoch: Vec<usize>,
    start_epoch: u32,
    /// By owner.
    kin: Vec<Option<Kin>>,
    /// By stack, whether the check watches its heap.
    is_watched: Vec<bool>,
}

impl Sight {
    /// With references, wherever there is a heap graph.
    pub fn take(case: Case, threads: Threads, with_references: bool) -> Result<Self, Error> {
        let capture = Capture::new().whole_process(true).count_cached(true);
        let capture = capture.references(with_references);
        let capture = match threads {
            Threads::Stopped => capture.with_sightings(),
            Threads::Running => capture.without_signals(),
        };
        let heap = capture.take()?.behind().clone();
        let (state, rounds) = (heap.state(), &case.sampler.rounds);
        let start_epoch = rounds[0].1;
        let epochs = start_epoch..=state.moment.epoch;
        let round_of = |epoch| {
            rounds
                .partition_point(|it| it.1 < epoch)
                .min(rounds.len() - 1)
        };

        let heaps = &state.stacks.heaps;
        let choice = case.options.heap.as_ref().map(|name| heaps.choose(name));
        let is_watched = |stack: u32| {
            let id = heaps.id_of(StackId(stack));
            choice.is_none_or(|it| heaps.is_chosen(id, it))
                && (id != NATIVE || !case.options.ignored.contains(&Resource::Native))
        };
        Ok(Self {
            threads,
            rounds: rounds.iter().map(|it| it.0).collect_vec(),
            round_of_epoch: epochs.map(round_of).collect_vec(),
            start_epoch,
            kin: case.sampler.kin_of_owners(state),
            is_watched: (0..state.stacks.nodes.len() as u32)
                .map(is_watched)
                .collect_vec(),
            heap,
        })
    }

    pub fn blocks(&self) -> &[Block] {
        &self.heap.state().blocks
    }

    pub fn round_of(&self, block: &Block) -> usize {
        self.round_of_epoch[block.epoch.saturating_sub(self.start_epoch) as usize]
    }

    /// `None` unless the work may have allocated it.
    pub fn site_of(&self, block: &Block) -> Option<Site> {
        if block.epoch <= self.start_epoch || !self.is_watched[block.stack.0 as usize] {
            return None;
        }
        Some(Site {
            kin: self.kin[block.owner as usize]?,
            stack: block.stack,
        })
    }

    /// The blocks that no root reaches, of the sites that `answers_for` picks. Ascending.
    pub fn unreachable(&self, answers_for: &mut dyn FnMut(Site) -> bool) -> Vec<u32> {
        let (routes, heaps) = (self.heap.routes(), &self.heap.state().stacks.heaps);
        let mut known = HashMap::new();
        let mut blocks = routes.map_or(Vec::new(), |it| it.unreachable().to_vec());
        blocks.retain(|&at| {
            let site = self.site_of(&self.blocks()[at as usize]);
            site.is_some_and(|site| {
                *known
                    .entry(site)
                    .or_insert_with(|| heaps.cached_by(site.stack).is_none() && answers_for(site))
            })
        });
        blocks.sort_unstable();
        blocks
    }

    /// Whether these unreachable blocks are certainly lost.
    pub fn proves_loss(&self, blocks: &[u32]) -> bool {
        let blocks = blocks.iter().map(|&at| self.blocks()[at as usize]);
        self.heap.proves_loss() && capture::are_still_live(&blocks.collect_vec()) == Ok(true)
    }

    /// The latest round in which a worker has allocated a block that it keeps in a variable, whose
    /// type only stopping it shows.
    pub fn round_of_a_workers_local(&self, case: Case) -> Option<usize> {
        let (heap, graph) = (self.heap.state(), self.heap.graph()?);
        let workers = heap.threads.iter().filter(|it| {
            !it.exited && it.id != FIRST_THREAD && it.id != record::current_thread_id()
        });
        let workers = Some(workers.map(|it| it.id).collect_vec()).filter(|it| !it.is_empty())?;
        let is_workers = |block: &&Block| {
            let owner = block.owner as usize;
            workers.contains(&heap.owners[owner].thread)
                && case.sampler.is_the_works_alone(self.kin[owner])
        };
        let held = survivors::reachable(graph, |_| true);
        let blocks = survivors::held_only_by_stacks(graph, &held).map(|at| &heap.blocks[at]);
        blocks.filter(is_workers).map(|it| self.round_of(it)).max()
    }

    /// For each block the index of its holder, and for each of those its number and its parent's.
    pub fn holders(&self, numbering: &mut Numbering) -> (Vec<u32>, Vec<(u32, Option<u32>)>) {
        let Some(holders) = self.heap.holders() else {
            let stacks = 0..self.is_watched.len() as u32;
            let of_block = self.blocks().iter().map(|it| it.stack.0).collect_vec();
            return (of_block, stacks.map(|it| (it, None)).collect_vec());
        };
        let numbers = numbering.of(holders);
        let parents = holders
            .all
            .iter()
            .map(|it| Some(numbers[it.parent as usize]));
        (
            holders.of_block.clone(),
            numbers.iter().copied().zip(parents).collect_vec(),
        )
    }

    /// Adds the blocks up by holder and round.
    pub fn look(&self, case: Case, labels: &Labels, numbering: &mut Numbering) -> Look {
        let (of_block, numbers) = self.holders(numbering);
        let mut holdings = vec![Holding::default(); numbers.len()];
        // Blocks come in runs of one site and holder, which spares most look-ups.
        let mut runs: Vec<((Site, u32), Usage, bool)> = Vec::new();
        let mut known: HashMap<(Site, u32), usize> = HashMap::new();
        let mut recent = vec![usize::MAX; self.is_watched.len()];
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
            let Some(site) = self.site_of(block) else {
                continue;
            };
            let run = &mut recent[block.stack.0 as usize];
            if *run == usize::MAX || runs[*run].0.1 != holder || runs[*run].0.0.kin != site.kin {
                *run = *known.entry((site, holder)).or_insert_with(|| {
                    let is_own = labels.of(site.stack) == Label::Plain
                        && !case.sampler.is_shared(site)
                        && case.sampler.heaps.cached_by(site.stack).is_none();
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
        self.add_lengths(case, labels, &of_block, &mut holdings);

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
        let mut holders: HashMap<u32, Holding> = HashMap::new();
        for (holding, (number, parent)) in holdings.into_iter().zip(numbers) {
            if !holding.bytes.is_empty() {
                holders.insert(number, Holding { parent, ..holding });
            }
        }
        Look {
            rounds: self.rounds.clone(),
            of_stack: most
                .into_iter()
                .map(|(stack, best)| (stack, best.1))
                .collect(),
            holders,
        }
    }

    fn add_lengths(&self, case: Case, labels: &Labels, of_block: &[u32], holdings: &mut [Holding]) {
        let Some(graph) = self.heap.graph() else {
            return;
        };
        let mut is_plain = vec![None; self.is_watched.len()];
        for length in &graph.details.lengths {
            let block = &self.blocks()[length.block as usize];
            let holding = &mut holdings[of_block[length.block as usize] as usize];
            let sum = holding.length.get_or_insert(Length {
                elements: 0,
                element_bytes: length.element_bytes.into(),
            });
            sum.elements += length.elements;
            let stack = block.stack.0 as usize;
            let is_plain = is_plain[stack].get_or_insert_with(|| {
                self.is_watched[stack] && labels.of(block.stack) == Label::Plain
            });
            holding.is_excused |= !*is_plain
                || !case
                    .sampler
                    .is_the_works_alone(self.kin[block.owner as usize]);
        }
    }
}
