//! Takes the samples of one check: the live bytes of each site, and the process's counters.

mod counters;
pub(super) mod scarcity;
pub(super) mod thread_caches;
pub(super) mod thread_load;

use std::collections::HashSet;
use std::time::Instant;

use heaplens_analysis::model::heap::{Gaps, HeapState};
use heaplens_analysis::model::heaps::{Heaps, NATIVE};
use heaplens_analysis::test_threads;
use heaplens_analysis::trend::attribution::{Attribution, attribute};
use heaplens_analysis::trend::history::{
    COUNTERS, History, Sample, SiteChanges, SiteKey, ThreadRole,
};
use heaplens_analysis::trend::schedule::ROUND;
use heaplens_analysis::usage::Usage;
use heaplens_inspect::capture::{self, CaptureError, ThreadTreeUsage};
use heaplens_inspect::os::resources;
use heaplens_recorder::record;

use self::counters::{Counters, SystemFigures};
use self::scarcity::Gauges;
use self::thread_caches::FirstRise;
use super::Options;
use super::error::CheckError;
use crate::Resource;

/// So many of the oldest descendants, of the newest, and of the shared threads are asked whether they
/// are busy.
const MAX_POLLED_THREADS: usize = 32;

pub(super) struct Sampler {
    pub history: History,
    gaps_at_start: Gaps,
    /// The threads that have run the work, by heaplens's ids. Only a future has several.
    pub calling_threads: Vec<u64>,
    pub watched: Vec<Resource>,
    pub first_native_rise: FirstRise,
    /// The latest iteration at which something rose that may not be the work's.
    pub last_unowned_rise: u64,
    /// The iteration and the epoch at the end of each round.
    pub rounds: Vec<(u64, u32)>,
    /// A thread has run that is neither a descendant nor an ancestor.
    has_seen_unrelated_threads: bool,
    pub has_seen_other_tests: bool,
    /// A descendant has lived through a whole window, so others may have sent it work.
    pub has_seen_workers: bool,
    pub start: Instant,
    counters: Counters,
    live_after_set_up: Usage,

    // The rest is as of the latest sample.
    live: Usage,
    pub gauges: Gauges,
    pub blocks_in_process: u64,
    pub heaps: Heaps,
    /// The kernel's ids of the running descendants, oldest first.
    pub descendants: Vec<u64>,
    /// Those of some shared threads, while no other test runs: their work is then ours to wait for.
    shared: Vec<u64>,
}

impl Default for Sampler {
    fn default() -> Self {
        Self {
            history: History::default(),
            gaps_at_start: Gaps::default(),
            calling_threads: Vec::new(),
            watched: Vec::new(),
            first_native_rise: FirstRise::default(),
            last_unowned_rise: 0,
            rounds: Vec::new(),
            has_seen_unrelated_threads: false,
            has_seen_other_tests: false,
            has_seen_workers: false,
            start: Instant::now(),
            counters: Counters::default(),
            live_after_set_up: Usage::default(),
            live: Usage::default(),
            gauges: Gauges::default(),
            blocks_in_process: 0,
            heaps: Heaps::default(),
            descendants: Vec::new(),
            shared: Vec::new(),
        }
    }
}

impl Sampler {
    /// Takes the first sample.
    pub fn start(options: &Options, before: &HeapState) -> Result<Self, CheckError> {
        let mut watched = vec![Resource::Heap];
        if options.heap.is_none() {
            watched.extend(SystemFigures::now().resources());
        }
        watched.retain(|resource| !options.ignored.contains(resource));
        let mut sampler = Self {
            gaps_at_start: before.gaps,
            calling_threads: vec![record::current_thread_id()],
            watched,
            rounds: vec![(0, before.moment.epoch)],
            ..Self::default()
        };
        sampler.sample(0, options)?;
        Ok(sampler)
    }

    /// Of the latest sample.
    pub fn iteration(&self) -> u64 {
        self.history.samples().last().map_or(0, |sample| sample.at)
    }

    /// In the latest sample.
    pub fn level(&self, resource: Resource) -> i64 {
        counter_index(resource).map_or(self.gauges.heap_bytes, |at| self.gauges.counters[at])
    }

    pub fn add_calling_thread(&mut self) {
        let thread = record::current_thread_id();
        if !self.calling_threads.contains(&thread) {
            self.calling_threads.push(thread);
        }
    }

    pub fn sample(&mut self, iteration: u64, options: &Options) -> Result<(), CheckError> {
        self.require_full_record()?;
        let (system, time) = (SystemFigures::now(), self.start.elapsed());
        let usage = self.usage(options)?;
        let counters = self.counters.levels(system, &usage);
        self.live = usage.sites.iter().map(|&(_, live)| live).sum();
        let at = iteration;
        self.history
            .push(Sample { at, time, counters }, &usage.sites);
        self.note_threads(&usage);

        let has_risen = |at: usize| {
            counters[at] > self.gauges.counters[at] && self.watched.contains(&COUNTERS[at])
        };
        if iteration <= 1 {
            self.live_after_set_up = self.live;
        } else if (0..COUNTERS.len()).any(has_risen)
            || self.history.latest_rises().any(|site| self.is_shared(site))
        {
            self.last_unowned_rise = iteration;
        }
        self.gauges = Gauges {
            heap_bytes: self.live.bytes as i64,
            counters,
            process: system.process,
        };
        (self.blocks_in_process, self.heaps) = (usage.process.blocks, usage.heaps);
        self.end_round_after(|start| start + start / ROUND)
    }

    fn note_threads(&mut self, usage: &ThreadTreeUsage) {
        let has_other_tests = record::concurrent_threads().has_other_tests;
        let is_still_running = |thread| usage.descendants.contains(thread);
        let has_workers = self.polled_descendants().any(is_still_running);
        self.has_seen_workers |= has_workers;
        self.has_seen_unrelated_threads |= usage.has_unrelated_threads;
        self.has_seen_other_tests |= has_other_tests;
        self.descendants.clone_from(&usage.descendants);
        self.shared.clear();
        if !has_other_tests {
            self.shared
                .extend(usage.shared.iter().take(MAX_POLLED_THREADS));
        }
    }

    fn polled_descendants(&self) -> impl Iterator<Item = &u64> {
        let (oldest, rest) = self
            .descendants
            .split_at(self.descendants.len().min(MAX_POLLED_THREADS));
        oldest
            .iter()
            .chain(rest.iter().rev().take(MAX_POLLED_THREADS))
    }

    /// At the latest sample, unless one has ended there.
    pub fn end_round(&mut self) -> Result<(), CheckError> {
        self.end_round_after(|start| start)
    }

    /// Ends the round if it is past the iteration that `last` gives for its start.
    fn end_round_after(&mut self, last: impl Fn(u64) -> u64) -> Result<(), CheckError> {
        let (start, _) = self.rounds[self.rounds.len() - 1];
        if self.iteration() > last(start) {
            self.rounds.push((self.iteration(), capture::end_epoch()?));
        }
        Ok(())
    }

    /// What the sites and C code have gained since the first iteration.
    pub fn gain(&self) -> Usage {
        let gain = self.live.minus(self.live_after_set_up);
        let at = counter_index(Resource::Native).filter(|&at| self.watched.contains(&COUNTERS[at]));
        let native = (at.zip(self.history.samples().get(1))).map_or(0, |(at, start)| {
            self.gauges.counters[at] - start.counters[at]
        });
        Usage {
            bytes: (gain.bytes.max(0) + native.max(0)) as u64,
            blocks: gain.blocks.max(0) as u64,
        }
    }

    /// Leaves out what heaplens's own work, such as reading debug info, has taken since the sample.
    pub fn discount_own_work(&mut self, options: &Options) -> Result<(), CaptureError> {
        let (system, usage) = (SystemFigures::now(), self.usage(options)?);
        let after = self.counters.levels(system, &usage);
        self.counters.discount(self.gauges.counters, after);
        Ok(())
    }

    fn usage(&self, options: &Options) -> Result<ThreadTreeUsage, CaptureError> {
        let (backing, heap) = (self.counters.backing, options.heap.as_deref());
        let mut usage = capture::live_by_stack(&self.calling_threads, backing, heap)?;
        if options.ignored.contains(&Resource::Native) {
            usage
                .sites
                .retain(|(site, _)| usage.heaps.id_of(site.stack) != NATIVE);
        }
        Ok(usage)
    }

    fn require_full_record(&self) -> Result<(), CheckError> {
        let (then, now) = (self.gaps_at_start, capture::gaps());
        let missed = |gaps: Gaps| gaps.missed_allocations + gaps.missed_frees;
        if now.sample_interval != 0 {
            Err(CheckError::Sampled)
        } else if now.paused || now.pauses > then.pauses {
            Err(CheckError::Paused)
        } else if missed(now) > missed(then) {
            Err(CheckError::DroppedRecords(missed(now) - missed(then)))
        } else {
            Ok(())
        }
    }

    /// Whether another test's work may allocate at a site: on a pool that both use, or on a
    /// runtime's worker that polls both.
    pub fn is_shared(&self, site: SiteKey) -> bool {
        !self.is_exclusive(Some(site.role))
    }

    /// Whether a site's growth follows the work; `None` if no one else can allocate there.
    pub fn attribution(&self, series: &SiteChanges) -> Option<Attribution> {
        let history = &self.history;
        self.is_shared(series.site)
            .then(|| attribute(history, &history.levels([series]).bytes))
    }

    /// Whether only the work changes the blocks that a thread in this role has allocated.
    pub fn is_exclusive(&self, role: Option<ThreadRole>) -> bool {
        self.calling_threads.len() == 1
            && match role {
                Some(ThreadRole::Own) => true,
                Some(ThreadRole::Descendant) => {
                    !(self.has_seen_unrelated_threads && self.has_seen_workers)
                }
                Some(ThreadRole::Shared) => false,
                None => !self.has_seen_unrelated_threads,
            }
    }

    /// Whether nothing but the work can be the cause of growth.
    pub fn is_alone(&self) -> bool {
        self.is_exclusive(None)
    }

    /// Whether other threads may be taking part in the work.
    pub fn has_helpers(&self) -> bool {
        !self.descendants.is_empty() || !self.shared.is_empty()
    }

    pub fn has_busy_helper(&self) -> bool {
        let helpers = self.polled_descendants().chain(&self.shared);
        helpers.copied().any(resources::is_busy)
    }

    /// For each owner of a snapshot; `None` for one that the check does not cover.
    pub fn roles_of_owners(&self, heap: &HeapState) -> Vec<Option<ThreadRole>> {
        let mut tree: HashSet<u64> = self.calling_threads.iter().copied().collect();
        // Parents come first.
        for thread in &heap.threads {
            if thread.parent.is_some_and(|parent| tree.contains(&parent)) {
                tree.insert(thread.id);
            }
        }
        let shared = test_threads::shared_threads(heap, self.calling_threads[0]);
        let role = |thread: u64| match thread {
            _ if thread == self.calling_threads[0] => Some(ThreadRole::Own),
            _ if tree.contains(&thread) => Some(ThreadRole::Descendant),
            _ if shared.binary_search(&thread).is_ok() => Some(ThreadRole::Shared),
            _ => None,
        };
        heap.owners.iter().map(|owner| role(owner.thread)).collect()
    }
}

fn counter_index(resource: Resource) -> Option<usize> {
    COUNTERS.iter().position(|&counter| counter == resource)
}
