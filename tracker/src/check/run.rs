//! The course of a check: when to run, to wait, to judge and to stop.
//!
//! ```text
//! window: (Running -> Settling)+ -> a sample -> (Idling -> a sample)
//! check:  window+ -> (Draining) -> the end
//! ```

use std::mem;
use std::time::{Duration, Instant};

use super::Options;
use super::budget::{Budget, FEWEST_ITERATIONS};
use super::crowd::{WATCHING, Watch};
use super::guard::Guard;
use super::judge::Judge;
use super::judgement::Judgement;
use super::sampler::Sampler;
use crate::Resource;
use crate::analysis::trend::schedule::{Pace, Schedule};
use crate::model::collect::CollectVec;
use crate::model::outcome::Ending;

/// Descendants catch up after so many iterations. If they did only once in a window, their queues
/// and pools would grow with the windows, just as a leak does.
const BURST: u64 = 16;
/// How long a burst waits for descendants to finish what the work gave them, and how often in a
/// row in vain before they are taken to be always busy.
const SETTLING: Duration = Duration::from_millis(100);
const VAIN_SETTLINGS: u32 = 3;
const SETTLING_STEP: Duration = Duration::from_micros(100);
/// So much idling is spent on any rise, and more only on growth that looks like the work's.
const FREE_IDLING: Duration = Duration::from_secs(1);
/// A budget of fewer iterations has so few windows that each must idle longer to tell as much.
const ENOUGH_WINDOWS: f64 = 64.0;
/// How long growth has to show that it is a backlog, before it is blamed.
const DRAINING: Duration = Duration::from_millis(250);

pub(super) enum Next {
    Run,
    Wait(Duration),
    End(Ending),
}

enum Phase {
    Running {
        until: u64,
        since: Instant,
    },
    Settling {
        since: Instant,
    },
    Idling,
    /// Idling, to see whether new threads do too.
    Watching(Watch),
    Draining(Drain),
}

/// The run would end, with growth that other threads or tasks may yet work off.
struct Drain {
    ending: Ending,
    since: Instant,
    /// Each resource, its latest level, and the least fall that counts.
    levels: Vec<(Resource, i64, i64)>,
    /// When the wait began.
    heap_level: i64,
    heap_growth: i64,
}

pub(super) struct Run {
    pub iteration: u64,
    pub sampler: Sampler,
    pub judge: Judge,
    phase: Phase,
    budget: Budget,
    is_async: bool,
    schedule: Schedule,
    guard: Option<Guard>,
    scarce: Option<Resource>,
    window_start: Instant,
    window_end: u64,
    /// The time that counts against the budget, up to the start of the burst.
    spent: Duration,
    idled: Duration,
    settled: Duration,
    vain_settlings: u32,
    wants_idle: bool,
    /// Slow work is judged by the clock too, so that lost blocks end it early.
    next_timed_judgement: Duration,
    /// The judgement that ended the run.
    last_judgement: Option<Judgement>,
}

impl Run {
    pub fn start(options: &Options, is_async: bool) -> Result<Self, String> {
        let budget = Budget::of(options)?;
        Ok(Self {
            iteration: 0,
            sampler: Sampler::start(options)?,
            judge: Judge::default(),
            phase: Phase::Running {
                until: 1,
                since: Instant::now(),
            },
            budget,
            is_async,
            schedule: Schedule::new(budget.least, budget.most),
            guard: None,
            scarce: None,
            window_start: Instant::now(),
            window_end: 1,
            spent: Duration::ZERO,
            idled: Duration::ZERO,
            settled: Duration::ZERO,
            vain_settlings: 0,
            wants_idle: false,
            next_timed_judgement: budget.time / 8,
            last_judgement: None,
        })
    }

    pub fn next(&mut self, options: &Options) -> Result<Next, String> {
        if self.is_async {
            self.sampler.add_calling_thread();
        }
        loop {
            let next = match self.phase {
                Phase::Running { until, since } => self.run_until(until, since),
                Phase::Settling { since } => {
                    if self.is_unsettled(since) {
                        return Ok(Next::Wait(SETTLING_STEP));
                    }
                    self.settled += since.elapsed();
                    if self.iteration < self.window_end && self.spent < self.budget.time {
                        self.start_burst();
                        continue;
                    }
                    self.end_running_window(options)?
                }
                Phase::Idling | Phase::Watching(_) | Phase::Draining(_) => {
                    self.sampler.sample(self.iteration)?;
                    match mem::replace(&mut self.phase, Phase::Idling) {
                        Phase::Draining(drain) => self.drain(drain, options)?,
                        Phase::Watching(watch) if watch.is_load_high() => {
                            self.scarce.get_or_insert(Resource::Threads);
                            self.decide(options)?
                        }
                        _ => self.decide(options)?,
                    }
                }
            };
            if let Some(next) = next {
                return Ok(next);
            }
        }
    }

    /// What the samples show, once the run has ended.
    pub fn judgement(&mut self, options: &Options) -> Result<Judgement, String> {
        let latest = self.last_judgement.take();
        latest.map_or_else(|| self.judge.judge(&self.sampler, options), Ok)
    }

    fn run_until(&mut self, until: u64, since: Instant) -> Option<Next> {
        let spent = self.spent + since.elapsed();
        let is_first = self.iteration == self.sampler.iteration();
        if self.iteration < until && (is_first || spent < self.budget.time) {
            self.iteration += 1;
            return Some(Next::Run);
        }
        self.spent = spent;
        let since = Instant::now();
        self.phase = Phase::Settling { since };
        None
    }

    fn is_unsettled(&mut self, since: Instant) -> bool {
        if self.vain_settlings >= VAIN_SETTLINGS || self.settled >= self.budget.time {
            return false;
        }
        let (is_busy, is_late) = (
            self.sampler.has_busy_descendant(),
            since.elapsed() >= SETTLING,
        );
        match (is_busy, is_late) {
            (false, _) => self.vain_settlings = 0,
            (true, true) => self.vain_settlings += 1,
            (true, false) => return true,
        }
        false
    }

    fn end_running_window(&mut self, options: &Options) -> Result<Option<Next>, String> {
        // Decided before this window is seen: idling only after a rise would bias the comparison.
        let is_paired = self.sampler.last_unowned_rise > self.iteration / 3;
        self.sampler.sample(self.iteration)?;
        let (length, gauges) = (self.window_start.elapsed(), self.sampler.gauges);
        let guard = self.guard.get_or_insert_with(|| Guard::new(gauges));
        self.scarce = guard.scarce(&gauges);
        if let Some(watch) = self.sampler.crowd.watch() {
            self.phase = Phase::Watching(watch);
            return Ok(Some(Next::Wait(WATCHING)));
        }
        if !is_paired {
            return self.decide(options);
        }
        let scale =
            match self.idled < FREE_IDLING || self.wants_idle && self.idled < self.budget.time {
                true => (ENOUGH_WINDOWS / self.budget.most as f64).max(1.0),
                false => 0.1,
            };
        let time = length.mul_f64(scale * (2.0 + 4.0 * self.schedule.fraction()));
        let time = time.min(self.budget.time.max(FREE_IDLING) / 4);
        self.idled += time;
        self.phase = Phase::Idling;
        Ok(Some(Next::Wait(time)))
    }

    /// After a window: ends the run, or starts the next window.
    fn decide(&mut self, options: &Options) -> Result<Option<Next>, String> {
        let (budget, iteration) = (self.budget, self.iteration);
        let is_late = self.spent >= budget.time && iteration >= FEWEST_ITERATIONS;
        let spent_budget = (iteration >= budget.most).then_some(Ending::Iterations);
        let spent_budget = spent_budget.or(is_late.then_some(Ending::Time));
        let is_timed =
            self.spent >= self.next_timed_judgement && iteration >= 2 * FEWEST_ITERATIONS;
        if is_timed {
            self.next_timed_judgement = self.spent * 2;
        }
        let is_due = self.schedule.is_judgement_due(iteration) || is_timed;
        if is_due || spent_budget.is_some() || self.scarce.is_some() {
            let before = self.sampler.counters_now()?;
            let judgement = self.judge.judge(&self.sampler, options)?;
            let may_go_on = judgement.is_open && is_late && self.budget.extend(self.spent);
            let spent_budget = spent_budget.filter(|it| !(may_go_on && *it == Ending::Time));
            let is_settled = !judgement.is_open && iteration >= budget.least;
            let ending = (judgement.proven_ending().or(spent_budget))
                .or_else(|| self.ending_for_scarcity(&judgement))
                .or(is_settled.then_some(Ending::Settled));
            self.wants_idle = judgement.wants_idle;
            self.last_judgement = Some(judgement).filter(|_| ending.is_some());
            self.sampler.discount_since(before)?;
            if let Some(ending) = ending {
                return Ok(Some(self.end(ending)));
            }
        }
        self.start_window();
        Ok(None)
    }

    /// Stopping helps only if it is the work that uses the resource up.
    fn ending_for_scarcity(&mut self, judgement: &Judgement) -> Option<Ending> {
        let resource = self.scarce.take()?;
        let is_blamed = judgement.blames(resource)
            || resource == Resource::Mappings && judgement.blames(Resource::Threads);
        let may_go_on = !is_blamed
            && (self.guard.as_mut()?.extend() || judgement.unrelated.contains(&resource));
        (!may_go_on).then_some(Ending::Scarce(resource))
    }

    fn start_window(&mut self) {
        let pace = if self.spent > self.budget.time / 32 {
            Pace::Slow
        } else if self.sampler.history.is_still() && self.sampler.last_unowned_rise == 0 {
            if self.sampler.is_costly {
                Pace::StillAndCostly
            } else {
                Pace::Still
            }
        } else {
            Pace::Usual
        };
        self.window_end = self.schedule.next_sample(self.iteration, pace);
        self.window_start = Instant::now();
        self.start_burst();
    }

    fn start_burst(&mut self) {
        let most = if self.sampler.has_descendants() {
            BURST
        } else {
            u64::MAX
        };
        self.phase = Phase::Running {
            until: self.window_end.min(self.iteration.saturating_add(most)),
            since: Instant::now(),
        };
    }

    fn end(&mut self, ending: Ending) -> Next {
        let has_helpers = self.is_async || self.sampler.has_descendants();
        let growing = self.last_judgement.iter().flat_map(|it| &it.growing);
        let in_heap = growing.clone().filter(|it| it.0.resource == Resource::Heap);
        let heap_growth = in_heap.map(|it| it.0.amount as i64).sum();
        let levels = growing
            .filter(|(found, _)| has_helpers || found.resource != Resource::Heap)
            .map(|(found, _)| {
                (
                    found.resource,
                    self.sampler.level(found.resource),
                    found.amount as i64 / 200,
                )
            });
        let levels = levels.collect_vec();
        if levels.is_empty() || matches!(ending, Ending::LostBlocks | Ending::PastDeclared) {
            return Next::End(ending);
        }
        self.phase = Phase::Draining(Drain {
            ending,
            since: Instant::now(),
            levels,
            heap_level: self.sampler.level(Resource::Heap),
            heap_growth,
        });
        Next::Wait(DRAINING)
    }

    /// Waits for as long as what grew keeps falling.
    fn drain(&mut self, mut drain: Drain, options: &Options) -> Result<Option<Next>, String> {
        let mut is_falling = false;
        for (resource, level, least_fall) in &mut drain.levels {
            let before = mem::replace(level, self.sampler.level(*resource));
            is_falling |= before - *level > *least_fall;
        }
        if is_falling {
            self.last_judgement = None;
            if drain.since.elapsed() < self.budget.time {
                self.phase = Phase::Draining(drain);
                return Ok(Some(Next::Wait(DRAINING)));
            }
        }
        if self.last_judgement.is_some() {
            return Ok(Some(Next::End(drain.ending)));
        }
        let fell = drain.heap_level - self.sampler.level(Resource::Heap);
        self.judge.had_backlog |= drain.heap_growth > 0 && fell * 4 > drain.heap_growth;
        let has_drained = self.judge.judge(&self.sampler, options)?.growing.is_empty();
        self.spent += drain.since.elapsed();
        Ok(match drain.ending {
            Ending::Scarce(_) if has_drained && self.spent < self.budget.time => {
                self.start_window();
                None
            }
            Ending::Scarce(_) if has_drained => Some(Next::End(Ending::Time)),
            _ if is_falling => Some(Next::End(Ending::Time)),
            ending => Some(Next::End(ending)),
        })
    }
}
