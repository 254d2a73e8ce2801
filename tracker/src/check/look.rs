//! One reading of the heap itself: which of the work's blocks are lost, and who holds the rest.

use std::collections::HashMap;

use heaplens_analysis::graph::groups::Numbering;
use heaplens_analysis::growth::{DatedHeap, Work};
use heaplens_analysis::model::heap::Block;
use heaplens_analysis::model::heaps::NATIVE;
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::survivors;
use heaplens_analysis::trend::census::Census;
use heaplens_analysis::trend::history::{SiteKey, ThreadRole};
use heaplens_common::FIRST_THREAD;
use heaplens_inspect::capture::{self, Threads};
use heaplens_recorder::record::{self};

use super::judgement::Case;
use super::labels::{Label, Labels};
use crate::{Capture, Error, Resource};

/// A snapshot of the whole process, and what the check knows of each block.
pub(super) struct Sight {
    pub dated: DatedHeap,
    pub threads: Threads,
    start_epoch: u32,
    /// By owner.
    role: Vec<Option<ThreadRole>>,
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
        let heap = capture.take_data()?.behind().clone();
        let (state, rounds) = (heap.state(), &case.sampler.rounds);
        let start_epoch = rounds[0].1;
        let epochs = start_epoch..=state.moment.epoch;
        let round_of = |epoch| {
            rounds
                .partition_point(|it| it.1 < epoch)
                .min(rounds.len() - 1)
        };
        let round_of_epoch: Vec<_> = epochs.map(round_of).collect();

        let heaps = &state.stacks.heaps;
        let choice = case.options.heap.as_ref().map(|name| heaps.choose(name));
        let is_watched = |stack: u32| {
            let id = heaps.id_of(StackId(stack));
            choice.is_none_or(|it| heaps.is_chosen(id, it))
                && (id != NATIVE || !case.options.ignored.contains(&Resource::Native))
        };
        Ok(Self {
            threads,
            start_epoch,
            role: case.sampler.kin_of_owners(state),
            is_watched: (0..state.stacks.nodes.len() as u32)
                .map(is_watched)
                .collect::<Vec<_>>(),
            dated: DatedHeap {
                rounds: rounds.iter().map(|it| it.0).collect::<Vec<_>>(),
                birth: Box::new(move |block| {
                    round_of_epoch[block.epoch.saturating_sub(start_epoch) as usize]
                }),
                heap,
            },
        })
    }

    /// `None` unless the work may have allocated it.
    pub fn site_of(&self, block: &Block) -> Option<SiteKey> {
        if block.epoch <= self.start_epoch || !self.is_watched[block.stack.0 as usize] {
            return None;
        }
        Some(SiteKey {
            role: self.role[block.owner as usize]?,
            stack: block.stack,
        })
    }

    /// The blocks that no root reaches, of the sites that `answers_for` picks. Ascending.
    pub fn unreachable(&self, answers_for: &mut dyn FnMut(SiteKey) -> bool) -> Vec<u32> {
        let (routes, heaps) = (
            self.dated.heap.routes(),
            &self.dated.heap.state().stacks.heaps,
        );
        let mut known = HashMap::new();
        let mut blocks = routes.map_or(Vec::new(), |it| it.unreachable().to_vec());
        blocks.retain(|&at| {
            let site = self.site_of(&self.dated.blocks()[at as usize]);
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
        let blocks = blocks.iter().map(|&at| self.dated.blocks()[at as usize]);
        self.dated.heap.proves_loss()
            && capture::are_still_live(&blocks.collect::<Vec<_>>()) == Ok(true)
    }

    /// The latest round in which a worker has allocated a block that it keeps in a variable, whose
    /// type only stopping it shows.
    pub fn round_of_a_workers_local(&self, case: Case) -> Option<usize> {
        let (heap, graph) = (self.dated.heap.state(), self.dated.heap.graph()?);
        let workers = heap.threads.iter().filter(|it| {
            !it.exited && it.id != FIRST_THREAD && it.id != record::current_thread_id()
        });
        let workers =
            Some(workers.map(|it| it.id).collect::<Vec<_>>()).filter(|it| !it.is_empty())?;
        let is_workers = |block: &&Block| {
            let owner = block.owner as usize;
            workers.contains(&heap.owners[owner].thread)
                && case.sampler.is_the_works_alone(self.role[owner])
        };
        let held = survivors::reachable(graph, |_| true);
        let blocks = survivors::held_only_by_stacks(graph, &held).map(|at| &heap.blocks[at]);
        blocks
            .filter(is_workers)
            .map(|it| self.dated.round_of(it))
            .max()
    }

    pub fn look(&self, case: Case, labels: &Labels, numbering: &mut Numbering) -> Census {
        let mut is_plain = vec![None; self.is_watched.len()];
        let work = Work {
            site_of: &|block| self.site_of(block),
            is_own: &|site| {
                labels.of(site.stack) == Label::Plain
                    && !case.sampler.is_shared(site)
                    && case.sampler.heaps.cached_by(site.stack).is_none()
            },
            is_length_its_own: &mut |block| {
                let (stack, role) = (block.stack.index(), self.role[block.owner as usize]);
                *is_plain[stack].get_or_insert_with(|| {
                    self.is_watched[stack] && labels.of(block.stack) == Label::Plain
                }) && case.sampler.is_the_works_alone(role)
            },
        };
        self.dated.look(work, numbering)
    }
}
