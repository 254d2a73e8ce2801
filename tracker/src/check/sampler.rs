//! Takes the samples of one check.

use std::time::{Duration, Instant};

use super::Options;
use super::counters::{Counters, Raw};
use super::crowd::Crowd;
use super::guard::Gauges;
use super::holders::Rounds;
use crate::analysis::trend::history::{COUNTERS, History, Sample, Site};
use crate::analysis::usage::Usage;
use crate::capture::{self, FamilyUsage, Held};
use crate::model::collect::CollectVec;
use crate::model::heap::Gaps;
use crate::model::heaps::{Heaps, NATIVE};
use crate::os::resources;
use crate::{Capture, Resource, Snapshot, record};

/// How many descendants are asked whether they are busy: the oldest and the newest, so many each.
const ASKED_THREADS: usize = 32;
const COSTLY_BLOCKS: u64 = 50_000;

pub(super) struct Sampler {
    pub history: History,
    pub before: Snapshot,
    /// The threads that have run the work, by heaplens's ids. Only a future has several.
    pub heads: Vec<u64>,
    pub watched: Vec<Resource>,
    pub gauges: Gauges,
    pub crowd: Crowd,
    /// The latest iteration at which something rose that may not be the work's.
    pub last_unowned_rise: u64,
    /// The heap is so large that a sample takes long.
    pub is_costly: bool,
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
    has_met_strangers: bool,
    /// A descendant has lived through a whole window, so others may have sent it work.
    pub has_met_workers: bool,
    /// The iteration and the epoch at the end of each round. Each is as long as all before it.
    rounds: Vec<(u64, u32)>,
}

impl Sampler {
    /// Takes the first sample.
    pub fn start(options: &Options) -> Result<Self, String> {
        let before = Capture::new().whole_process(true).without_counters().take();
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
            watched: all.filter(|it| !options.ignored.contains(it)).collect_vec(),
            gauges: Gauges::default(),
            crowd: Crowd::default(),
            last_unowned_rise: 0,
            is_costly: false,
            started: Instant::now(),
            counters: Counters::new(),
            marks: [0; 4],
            gaps: before.state().gaps,
            descendants: Vec::with_capacity(2 * ASKED_THREADS),
            has_met_strangers: false,
            has_met_workers: false,
            rounds: Vec::with_capacity(u64::BITS as usize + 1),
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
        self.history.samples().last().map_or(0, |it| it.iteration)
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
        let site = |elsewhere| {
            move |&(stack, Held { bytes, blocks })| {
                (Site { elsewhere, stack }, Usage { bytes, blocks })
            }
        };
        let own = usage.own.iter().map(site(false));
        let sites = own.chain(usage.others.iter().map(site(true))).collect_vec();
        let sample = Sample {
            iteration,
            time,
            counters,
        };
        self.history.push(sample, &sites);
        self.is_costly = usage.process.blocks > COSTLY_BLOCKS;
        self.has_met_strangers |= usage.has_strangers;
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
            heap_bytes: sites.iter().map(|site| site.1.bytes as i64).sum(),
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
        if self
            .rounds
            .last()
            .is_some_and(|round| iteration > 0 && iteration / 2 >= round.0)
        {
            let epoch = capture::end_epoch().map_err(|error| error.to_string())?;
            self.rounds.push((iteration, epoch));
        }
        self.heaps = usage.heaps;
        Ok(())
    }

    /// Leaves out what heaplens's own work, such as reading debug info, has taken since `before`.
    pub fn discount_since(&mut self, before: [i64; 4]) -> Result<(), String> {
        let after = self.counters_now()?;
        self.counters.discount(before, after);
        Ok(())
    }

    pub fn counters_now(&mut self) -> Result<[i64; 4], String> {
        let (raw, usage) = (Raw::now(), self.usage()?);
        Ok(self.counters.levels(raw, &usage))
    }

    fn usage(&self) -> Result<FamilyUsage, String> {
        let usage = capture::live_by_stack(
            &self.heads,
            self.counters.backing,
            self.only_heap.as_deref(),
        );
        let mut usage = usage.map_err(|error| error.to_string())?;
        for sites in [&mut usage.own, &mut usage.others] {
            sites.retain(|site| !self.ignores_native || usage.heaps.id_of(site.0) != NATIVE);
        }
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
    pub fn is_shared(&self, site: Site) -> bool {
        (site.elsewhere && self.has_met_strangers && self.has_met_workers) || self.heads.len() > 1
    }

    pub fn has_descendants(&self) -> bool {
        !self.descendants.is_empty()
    }

    pub fn has_busy_descendant(&self) -> bool {
        self.descendants.iter().copied().any(resources::is_busy)
    }

    pub fn rounds(&self) -> Rounds {
        let iteration = self.iteration();
        let last = self
            .rounds
            .partition_point(|round| round.0 <= iteration / 2)
            - 1;
        let (previous, last) = (self.rounds[last.saturating_sub(1)], self.rounds[last]);
        Rounds {
            start: self.rounds[0].1,
            previous: previous.1,
            last: last.1,
            iterations: [last.0 - previous.0, iteration - last.0],
        }
    }
}
