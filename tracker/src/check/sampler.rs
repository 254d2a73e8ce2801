//! Takes the samples of one check.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use heaplens_analysis::culprit;
use heaplens_analysis::model::heap::{Gaps, HeapState};
use heaplens_analysis::model::heaps::{Heaps, NATIVE};
use heaplens_analysis::snapshot::SnapshotData;
use heaplens_analysis::trend::history::{COUNTERS, History, Sample, SiteKey, ThreadRole};
use heaplens_analysis::trend::schedule::ROUND;
use heaplens_analysis::usage::Usage;
use heaplens_inspect::capture::{self, Held, ThreadTreeUsage};
use heaplens_inspect::os::resources;
use heaplens_recorder::record;

use super::Options;
use super::counters::{Counters, Raw};
use super::crowd::Crowd;
use super::guard::Gauges;
use super::thread_caches::FirstRise;
use crate::{Capture, Resource};

/// How many descendants are asked whether they are busy: the oldest and the newest, so many each.
const ASKED_THREADS: usize = 32;

pub(super) struct Sampler {
    pub history: History,
    pub before: SnapshotData,
    /// The threads that have run the work, by heaplens's ids. Only a future has several.
    pub heads: Vec<u64>,
    pub watched: Vec<Resource>,
    pub gauges: Gauges,
    pub crowd: Crowd,
    pub first_native_rise: FirstRise,
    /// The latest iteration at which something rose that may not be the work's.
    pub last_unowned_rise: u64,
    /// Of the whole process. A sample passes over all.
    pub blocks: u64,
    /// As of the latest sample.
    pub heaps: Heaps,
    only_heap: Option<String>,
    ignores_native: bool,
    started: Instant,
    counters: Counters,
    /// Each counter's lowest level since it last rose.
    marks: [i64; 4],
    gaps: Gaps,
    /// The kernel's ids of some running descendants.
    descendants: Vec<u64>,
    /// Those of the shared threads, while no other test runs: their work is then ours to wait for.
    shared: Vec<u64>,
    /// A thread has run that is neither a descendant nor an ancestor.
    pub has_met_strangers: bool,
    pub has_met_tests: bool,
    /// What the sites held after the first iteration, and what they hold now.
    held: [Usage; 2],
    /// A descendant has lived through a whole window, so others may have sent it work.
    pub has_met_workers: bool,
    /// The iteration and the epoch at the end of each round.
    pub rounds: Vec<(u64, u32)>,
}

impl Sampler {
    /// Takes the first sample.
    pub fn start(options: &Options) -> Result<Self, String> {
        let before = Capture::new()
            .whole_process(true)
            .without_counters()
            .take_data();
        let before = before.map_err(|error| error.to_string())?;
        let all = [Resource::Heap].into_iter().chain(Raw::now().resources());
        let all = all.take(if options.heap.is_some() {
            1
        } else {
            usize::MAX
        });
        let mut sampler = Self {
            heaps: Heaps::default(),
            only_heap: options.heap.clone(),
            ignores_native: options.ignored.contains(&Resource::Native),
            history: History::default(),
            heads: vec![record::current_thread_id()],
            watched: all
                .filter(|it| !options.ignored.contains(it))
                .collect::<Vec<_>>(),
            gauges: Gauges::default(),
            crowd: Crowd::default(),
            first_native_rise: FirstRise::default(),
            last_unowned_rise: 0,
            blocks: 0,
            started: Instant::now(),
            counters: Counters::new(),
            marks: [0; 4],
            gaps: before.state().gaps,
            descendants: Vec::with_capacity(2 * ASKED_THREADS),
            shared: Vec::new(),
            has_met_strangers: false,
            has_met_tests: false,
            held: [Usage::default(); 2],
            has_met_workers: false,
            rounds: Vec::new(),
            before,
        };
        sampler
            .rounds
            .push((0, sampler.before.state().moment.epoch));
        sampler.sample(0)?;
        Ok(sampler)
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Of the latest sample.
    pub fn iteration(&self) -> u64 {
        self.history.samples().last().map_or(0, |it| it.at)
    }

    /// In the latest sample.
    pub fn level(&self, resource: Resource) -> i64 {
        let counter = COUNTERS.iter().position(|&it| it == resource);
        counter.map_or(self.gauges.heap_bytes, |at| self.gauges.counters[at])
    }

    pub fn add_calling_thread(&mut self) {
        let thread = record::current_thread_id();
        if !self.heads.contains(&thread) {
            self.heads.push(thread);
        }
    }

    pub fn sample(&mut self, iteration: u64) -> Result<(), String> {
        self.verify_record()?;
        let (raw, time) = (Raw::now(), self.elapsed());
        let usage = self.usage()?;
        let counters = self.counters.levels(raw, &usage);
        let site = |&(role, stack, Held { bytes, blocks }): &_| {
            (SiteKey { role, stack }, Usage { bytes, blocks })
        };
        let sites: Vec<_> = usage.sites.iter().map(site).collect();
        self.held[1] = Usage::default();
        sites.iter().for_each(|site| self.held[1] += site.1);
        if iteration <= 1 {
            self.held[0] = self.held[1];
        }
        let sample = Sample {
            at: iteration,
            time,
            counters,
        };
        self.history.push(sample, &sites);
        self.blocks = usage.process.blocks;
        self.has_met_strangers |= usage.has_unrelated_threads;
        let has_other_tests = record::concurrent_threads().has_other_tests;
        self.has_met_tests |= has_other_tests;
        self.shared.clear();
        self.shared
            .extend(
                usage
                    .shared
                    .iter()
                    .take(if has_other_tests { 0 } else { ASKED_THREADS }),
            );
        self.has_met_workers |= self
            .descendants
            .iter()
            .any(|it| usage.descendants.contains(it));

        let mut counter_rose = false;
        for (at, &level) in counters.iter().enumerate() {
            let has_risen = level > self.marks[at];
            if has_risen || level < self.marks[at] || iteration <= 1 {
                self.marks[at] = level;
            }
            counter_rose |= has_risen && self.watched.contains(&COUNTERS[at]);
        }
        if iteration > 1
            && (counter_rose || self.history.latest_rises().any(|it| self.is_shared(it)))
        {
            self.last_unowned_rise = iteration;
        }
        self.gauges = Gauges {
            heap_bytes: self.held[1].bytes as i64,
            counters,
            process: raw.process,
        };
        if iteration > 0 {
            self.crowd.update(&usage.descendants);
        }
        let (oldest, rest) = usage
            .descendants
            .split_at(usage.descendants.len().min(ASKED_THREADS));
        self.descendants.clear();
        self.descendants
            .extend(oldest.iter().chain(rest.iter().rev().take(ASKED_THREADS)));
        self.heaps = usage.heaps;
        if self
            .rounds
            .last()
            .is_some_and(|it| iteration > it.0 + it.0 / ROUND)
        {
            self.end_round()
        } else {
            Ok(())
        }
    }

    /// At the latest sample, unless one has ended there.
    pub fn end_round(&mut self) -> Result<(), String> {
        if self.rounds.last().is_some_and(|it| it.0 < self.iteration()) {
            let epoch = capture::end_epoch().map_err(|error| error.to_string())?;
            self.rounds.push((self.iteration(), epoch));
        }
        Ok(())
    }

    /// What the sites and C code have gained since the first iteration.
    pub fn gain(&self) -> Usage {
        let gain = self.held[1].minus(self.held[0]);
        let native = COUNTERS.iter().position(|&it| it == Resource::Native);
        let native = native.filter(|_| self.watched.contains(&Resource::Native));
        let start = self.history.samples().get(1).map(|it| it.counters);
        let native = native
            .zip(start)
            .map(|(at, start)| self.gauges.counters[at] - start[at]);
        Usage {
            bytes: (gain.bytes.max(0) + native.unwrap_or(0).max(0)) as u64,
            blocks: gain.blocks.max(0) as u64,
        }
    }

    /// Leaves out what heaplens's own work, such as reading debug info, has taken since the sample.
    pub fn discount_own_work(&mut self) -> Result<(), String> {
        let (raw, usage) = (Raw::now(), self.usage()?);
        let after = self.counters.levels(raw, &usage);
        self.counters.discount(self.gauges.counters, after);
        Ok(())
    }

    fn usage(&self) -> Result<ThreadTreeUsage, String> {
        let usage = capture::live_by_stack(
            &self.heads,
            self.counters.backing,
            self.only_heap.as_deref(),
        );
        let mut usage = usage.map_err(|error| error.to_string())?;
        let is_ignored = |stack| self.ignores_native && usage.heaps.id_of(stack) == NATIVE;
        usage.sites.retain(|site| !is_ignored(site.1));
        Ok(usage)
    }

    fn verify_record(&self) -> Result<(), String> {
        let (then, now) = (self.gaps, capture::gaps());
        let missed = |gaps: Gaps| gaps.missed_allocations + gaps.missed_frees;
        if now.sample_interval != 0 {
            Err("the heap is sampled, so a leak could go unseen; unset HEAPLENS_SAMPLE".to_owned())
        } else if now.paused || now.pauses > then.pauses {
            Err(
                "tracking was paused during the check, so a leak could go unseen; \
                 call `heaplens::resume()` before it"
                    .to_owned(),
            )
        } else if missed(now) > missed(then) {
            Err(format!(
                "the tracker dropped {} records during the check, for want of memory or in a \
                 signal handler",
                missed(now) - missed(then)
            ))
        } else {
            Ok(())
        }
    }

    /// Whether another test's work may allocate at a site: on a pool that both use, or on a
    /// runtime's worker that polls both.
    pub fn is_shared(&self, site: SiteKey) -> bool {
        !self.is_the_works_alone(Some(site.role))
    }

    /// Whether only the work changes the blocks that a thread of this kin has allocated.
    pub fn is_the_works_alone(&self, role: Option<ThreadRole>) -> bool {
        self.heads.len() == 1
            && match role {
                Some(ThreadRole::Own) => true,
                Some(ThreadRole::Descendant) => !(self.has_met_strangers && self.has_met_workers),
                Some(ThreadRole::Shared) => false,
                None => !self.has_met_strangers,
            }
    }

    /// Whether anyone but the work may be the cause of growth.
    pub fn has_rivals(&self) -> bool {
        self.has_met_strangers || self.heads.len() > 1
    }

    /// Whether other threads may be taking part in the work.
    pub fn has_helpers(&self) -> bool {
        !self.descendants.is_empty() || !self.shared.is_empty()
    }

    pub fn has_busy_helper(&self) -> bool {
        let helpers = self.descendants.iter().chain(&self.shared);
        helpers.copied().any(resources::is_busy)
    }

    /// For each owner of a snapshot; `None` for one that the check does not cover.
    pub fn kin_of_owners(&self, heap: &HeapState) -> Vec<Option<ThreadRole>> {
        let mut family: HashSet<u64> = self.heads.iter().copied().collect();
        // Parents come first.
        for thread in &heap.threads {
            if thread.parent.is_some_and(|parent| family.contains(&parent)) {
                family.insert(thread.id);
            }
        }
        let shared = culprit::shared_threads(heap, self.heads[0]);
        let role = |thread: u64| match thread {
            _ if thread == self.heads[0] => Some(ThreadRole::Own),
            _ if family.contains(&thread) => Some(ThreadRole::Descendant),
            _ => shared
                .binary_search(&thread)
                .ok()
                .map(|_| ThreadRole::Shared),
        };
        heap.owners.iter().map(|it| role(it.thread)).collect()
    }
}
