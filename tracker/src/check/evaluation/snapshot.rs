//! A snapshot of the whole process, and which of its blocks the work may have allocated.

use std::collections::HashMap;

use heaplens_analysis::graph::groups::Numbering;
use heaplens_analysis::growth::{HeapByRound, Work};
use heaplens_analysis::model::heap::{Block, Thread};
use heaplens_analysis::model::heaps::NATIVE;
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::survivors;
use heaplens_analysis::trend::census::Census;
use heaplens_analysis::trend::history::{SiteKey, ThreadRole};
use heaplens_common::FIRST_THREAD;
use heaplens_inspect::capture::Threads;
use heaplens_recorder::record;

use super::Context;
use super::labels::{Label, Labels};
use crate::check::sampling::Sampler;
use crate::{Capture, Error, Resource};

pub(super) struct WorkSnapshot {
    pub dated: HeapByRound,
    start_epoch: u32,
    /// By owner.
    roles: Vec<Option<ThreadRole>>,
    /// By stack, whether the check watches its heap.
    is_watched: Vec<bool>,
}

impl WorkSnapshot {
    /// With references, if it is told what to do with the other threads meanwhile.
    pub fn take(context: Context, threads: Option<Threads>) -> Result<Self, Error> {
        let Context {
            sampler, options, ..
        } = context;
        let mut capture = Capture::new().whole_process(true).count_cached(true);
        if let Some(threads) = threads {
            capture = capture.references_for_loss(threads).for_census();
        }
        let heap = capture.take_data()?.whole().clone();
        let state = heap.state();
        let (rounds, epochs): (Vec<_>, Vec<_>) = sampler.rounds.iter().copied().unzip();
        let start_epoch = epochs[0];
        let round_of = |epoch| {
            epochs
                .partition_point(|&end| end < epoch)
                .min(epochs.len() - 1)
        };
        let round_of_epoch: Vec<_> = (start_epoch..=state.moment.epoch).map(round_of).collect();

        let heaps = &state.stacks.heaps;
        let choice = options.heap.as_ref().map(|name| heaps.choose(name));
        let is_watched = |stack: usize| {
            let id = heaps.id_of(StackId(stack as u32));
            choice.is_none_or(|choice| heaps.is_chosen(id, choice))
                && (id != NATIVE || !options.ignored.contains(&Resource::Native))
        };
        Ok(Self {
            start_epoch,
            roles: sampler.roles_of_owners(state),
            is_watched: (0..state.stacks.nodes.len()).map(is_watched).collect(),
            dated: HeapByRound {
                rounds,
                birth: Box::new(move |block| {
                    round_of_epoch[block.epoch.saturating_sub(start_epoch) as usize]
                }),
                heap,
            },
        })
    }

    pub fn block(&self, index: u32) -> &Block {
        &self.dated.blocks()[index as usize]
    }

    /// `None` unless the work may have allocated it.
    pub fn site_of(&self, block: &Block) -> Option<SiteKey> {
        if block.epoch <= self.start_epoch || !self.is_watched[block.stack.index()] {
            return None;
        }
        Some(SiteKey {
            role: self.roles[block.owner as usize]?,
            stack: block.stack,
        })
    }

    fn all_unreachable(&self) -> &[u32] {
        let paths = self.dated.heap.best_paths();
        paths.map_or(&[], |paths| paths.unreachable())
    }

    /// The blocks that no root reaches, ascending. `is_wanted` is asked once for each of their sites.
    pub fn unreachable(&self, is_wanted: impl Fn(SiteKey) -> bool) -> Vec<u32> {
        let heaps = &self.dated.heap.state().stacks.heaps;
        let is_wanted = |&site: &SiteKey| heaps.cached_by(site.stack).is_none() && is_wanted(site);
        let (mut blocks, mut answers) = (self.all_unreachable().to_vec(), HashMap::new());
        blocks.retain(|&at| {
            let site = self.site_of(self.block(at));
            site.is_some_and(|site| *answers.entry(site).or_insert_with_key(is_wanted))
        });
        blocks.sort_unstable();
        blocks
    }

    /// Whether a block of this stack that is older than the check is unreachable.
    pub fn has_loss_from_before(&self, stack: StackId) -> bool {
        let mut blocks = self.all_unreachable().iter().map(|&at| self.block(at));
        blocks.any(|block| block.stack == stack && self.dated.round_of(block) == 0)
    }

    /// The latest round in which a worker has allocated a block that it keeps in a local variable.
    /// Only stopping the worker shows that variable's type.
    pub fn round_of_a_workers_local(&self, sampler: &Sampler) -> Option<usize> {
        let (heap, graph) = (self.dated.heap.state(), self.dated.heap.graph()?);
        let not_workers = [FIRST_THREAD, record::current_thread_id()];
        let is_worker = |thread: &&Thread| !thread.exited && !not_workers.contains(&thread.id);
        let workers: Vec<_> = heap
            .threads
            .iter()
            .filter(is_worker)
            .map(|thread| thread.id)
            .collect();
        if workers.is_empty() {
            return None;
        }
        let is_workers = |block: &&Block| {
            let owner = block.owner as usize;
            workers.contains(&heap.owners[owner].thread) && sampler.is_exclusive(self.roles[owner])
        };
        let is_held = survivors::reachable(graph, |_| true);
        let blocks = survivors::held_only_by_stacks(graph, &is_held).map(|at| &heap.blocks[at]);
        let rounds = blocks
            .filter(is_workers)
            .map(|block| self.dated.round_of(block));
        rounds.max()
    }

    pub fn census(&self, sampler: &Sampler, labels: &Labels, numbering: &mut Numbering) -> Census {
        let mut is_plain = vec![None; self.is_watched.len()];
        let work = Work {
            site_of: &|block| self.site_of(block),
            is_own: &|site| {
                labels.of(site.stack) == Label::Plain
                    && !sampler.is_shared(site)
                    && sampler.heaps.cached_by(site.stack).is_none()
            },
            is_own_length: &mut |block| {
                let (stack, role) = (block.stack.index(), self.roles[block.owner as usize]);
                *is_plain[stack].get_or_insert_with(|| {
                    self.is_watched[stack] && labels.of(block.stack) == Label::Plain
                }) && sampler.is_exclusive(role)
            },
        };
        self.dated.census(work, numbering)
    }
}
