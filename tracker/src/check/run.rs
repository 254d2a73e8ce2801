//! The course of a check: when to run, to wait, to judge and to stop.
//!
//! ```text
//! window: (Running -> Settling)+ -> a sample -> (Idling -> a sample)
//! check:  (window+ -> a judgement -> (Draining | Resting))+ -> the end
//! ```

use std::mem;
use std::time::{Duration, Instant};

use heaplens_analysis::model::outcome::Ending;
use heaplens_analysis::trend::curve::MIN_PAUSE;
use heaplens_analysis::trend::schedule::{Pace, Schedule};
use heaplens_analysis::usage::Usage;
use heaplens_inspect::os::{self, resources};

use super::Options;
use super::budget::{Budget, Growth, MIN_ITERATIONS, Progress};
use super::crowd::{WATCHING, Watch};
use super::drain::{DRAINING, Drain};
use super::guard::Guard;
use super::judge::{Judge, Looking};
use super::judgement::{Case, Judgement};
use super::sampler::Sampler;
use crate::Resource;

/// Other threads catch up after so many iterations. If they did only once in a window, their queues
/// and pools would grow with the windows, just as a leak does.
const BURST: u64 = 16;
/// How long a burst waits for them to finish what the work gave them, and how often in a row in
/// vain before they are taken to be always busy.
const SETTLING: Duration = Duration::from_millis(100);
const VAIN_SETTLINGS: u32 = 3;
const SETTLING_STEP: Duration = Duration::from_micros(100);
/// So much idling is spent on any rise, and more only on growth that looks like the work's.
const FREE_IDLING: Duration = Duration::from_secs(1);
/// A budget of fewer iterations has so few windows that each must idle longer to tell as much.
const ENOUGH_WINDOWS: f64 = 64.0;
/// Slow work is first judged after this long, so that a lost block ends it early.
const FIRST_TIMED_JUDGEMENT: Duration = Duration::from_millis(250);
/// Growth is tested for a backlog again after so many times the iterations, or twice if it was one.
const BETWEEN_DRAINS: u64 = 16;

pub(super) enum Next {
    Run,
    Wait(Duration),
    End(Ending, Box<Judgement>),
}

enum Phase {
    Running {
        until: u64,
        since: Instant,
    },
    Settling {
        since: Instant,
    },
    /// To see whether growth goes on without the work.
    Idling,
    /// Idling, to see whether new threads do too.
    Watching(Watch),
    Draining(Drain),
    /// To give entries the time to expire.
    Resting,
}

pub(super) struct Run {
    pub iteration: u64,
    pub sampler: Sampler,
    pub judge: Judge,
    pub budget: Budget,
    phase: Phase,
    is_async: bool,
    schedule: Schedule,
    guard: Option<Guard>,
    scarce: Option<Resource>,
    window_start: Instant,
    window_end: u64,
    /// As of the latest sample, but for `worked`, which goes up to the start of the burst.
    progress: Progress,
    /// When the first iteration was over, and how long the thread had been queued by then.
    set_up: (Instant, Duration),
    idled: Duration,
    settled: Duration,
    vain_settlings: u32,
    wants_idle: bool,
    has_judged: bool,
    was_enough: bool,
    /// The iteration of the latest drain, and whether it was given up.
    drained: Option<(u64, bool)>,
    rests: u32,
    /// What was gained by the latest judgement and is not growth of the work's.
    excused: Usage,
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
            schedule: Schedule::new(budget.least, budget.most()),
            guard: None,
            scarce: None,
            window_start: Instant::now(),
            window_end: 1,
            progress: Progress::default(),
            set_up: (Instant::now(), Duration::ZERO),
            idled: Duration::ZERO,
            settled: Duration::ZERO,
            vain_settlings: 0,
            wants_idle: false,
            has_judged: false,
            was_enough: false,
            drained: None,
            rests: 0,
            excused: Usage::default(),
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
                    if self.iteration < self.window_end && !self.is_window_overdue() {
                        self.start_burst();
                        continue;
                    }
                    self.end_running_window(options)?
                }
                _ => self.end_wait(options)?,
            };
            if let Some(next) = next {
                return Ok(next);
            }
        }
    }

    fn run_until(&mut self, until: u64, since: Instant) -> Option<Next> {
        let is_first = self.iteration == self.sampler.iteration();
        if self.iteration < until && (is_first || !self.is_window_overdue()) {
            self.iteration += 1;
            return Some(Next::Run);
        }
        self.progress.worked += since.elapsed();
        let since = Instant::now();
        self.phase = Phase::Settling { since };
        None
    }

    /// Work that has become slow must not overrun the budget within one window.
    fn is_window_overdue(&self) -> bool {
        self.window_start.elapsed() > self.budget.patience() / MIN_PAUSE as u32
    }

    fn is_unsettled(&mut self, since: Instant) -> bool {
        if self.vain_settlings >= VAIN_SETTLINGS || self.settled >= self.budget.patience() {
            return false;
        }
        match (self.sampler.has_busy_helper(), since.elapsed() >= SETTLING) {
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
        if self.iteration == 1 {
            self.set_up = (Instant::now(), resources::time_queued(os::thread_id()));
            self.progress.worked = Duration::ZERO;
        }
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
        let patience = self.budget.patience();
        let scale = if self.idled < FREE_IDLING || self.wants_idle && self.idled < patience {
            (ENOUGH_WINDOWS / self.budget.most() as f64).max(1.0)
        } else {
            0.1
        };
        let time = length.mul_f64(scale * (2.0 + 4.0 * self.schedule.fraction()));
        let time = time.min(patience.max(FREE_IDLING) / 4);
        self.idled += time;
        self.phase = Phase::Idling;
        Ok(Some(Next::Wait(time)))
    }

    fn end_wait(&mut self, options: &Options) -> Result<Option<Next>, String> {
        self.sampler.sample(self.iteration)?;
        match mem::replace(&mut self.phase, Phase::Idling) {
            Phase::Draining(mut drain) => {
                let is_falling = drain.is_falling(&self.sampler);
                if is_falling && drain.length() < self.budget.patience() {
                    self.phase = Phase::Draining(drain);
                    return Ok(Some(Next::Wait(DRAINING)));
                }
                if drain.was_backlog(&self.sampler) {
                    self.judge.had_backlog = true;
                    // Others were at the work meanwhile.
                    self.progress.worked += drain.length();
                }
                self.drained = Some((self.iteration, is_falling));
                self.judge(options)
            }
            Phase::Resting => {
                // Expiry often needs the work to run, and may only make a level stop rising.
                self.start_window(self.iteration + self.iteration / MIN_PAUSE + 1);
                Ok(None)
            }
            Phase::Watching(watch) if watch.is_load_high() => {
                self.scarce.get_or_insert(Resource::Threads);
                self.decide(options)
            }
            _ => self.decide(options),
        }
    }

    fn update_progress(&mut self) {
        let gain = self.sampler.gain();
        self.progress = Progress {
            iterations: self.iteration,
            worked: self.progress.worked,
            elapsed: (self.set_up.0.elapsed() + self.judge.looks.cost()).saturating_sub(self.idled),
            queued: resources::time_queued(os::thread_id()).saturating_sub(self.set_up.1),
            growth: Growth {
                bytes: gain.bytes.saturating_sub(self.excused.bytes),
                blocks: gain.blocks.saturating_sub(self.excused.blocks),
                elements: self.judge.elements_by(self.iteration),
            },
        };
    }

    /// After a window: judges if it is time to, or starts the next window.
    fn decide(&mut self, options: &Options) -> Result<Option<Next>, String> {
        self.update_progress();
        let is_enough = self.budget.is_enough(&self.progress);
        let is_slow = !self.has_judged
            && self.progress.worked >= FIRST_TIMED_JUDGEMENT
            && self.iteration >= MIN_ITERATIONS;
        if is_enough && !mem::replace(&mut self.was_enough, true)
            || is_slow
            || self.rests > 0
            || self.schedule.is_judgement_due(self.iteration)
            || self.budget.limit(&self.progress).is_some()
            || self.scarce.is_some()
        {
            return self.judge(options);
        }
        self.start_next_window();
        Ok(None)
    }

    /// Ends the run, waits, or starts the next window. No verdict rests on an old look.
    fn judge(&mut self, options: &Options) -> Result<Option<Next>, String> {
        self.schedule.has_judged(self.iteration);
        self.has_judged = true;
        self.sampler.end_round()?;
        for looking in [Looking::IfDue, Looking::ForVerdict] {
            let case = Case {
                sampler: &self.sampler,
                options,
                worked: self.progress.worked,
            };
            let judgement = self.judge.judge(case, looking)?;
            self.sampler.discount_own_work()?;
            let (gain, growth) = (self.sampler.gain(), judgement.growth());
            self.excused = Usage {
                bytes: gain.bytes.saturating_sub(growth.bytes),
                blocks: gain.blocks.saturating_sub(growth.blocks),
            };
            if looking == Looking::IfDue {
                self.update_progress();
            }
            self.wants_idle = judgement.wants_idle && self.sampler.has_rivals();
            if let Some(ending) = judgement.proven_ending() {
                if judgement.is_final {
                    return Ok(Some(Next::End(ending, Box::new(judgement))));
                }
                continue;
            }
            let ending = self.ending(&judgement);
            if let Some(wait) = self.wait_before(ending.as_ref(), &judgement) {
                return Ok(Some(Next::Wait(wait)));
            }
            match ending {
                Some(ending) if judgement.is_final => {
                    return Ok(Some(Next::End(ending, Box::new(judgement))));
                }
                Some(_) => {}
                None => break,
            }
        }
        self.scarce = None;
        self.start_next_window();
        Ok(None)
    }

    fn ending(&mut self, judgement: &Judgement) -> Option<Ending> {
        match (self.budget).ending(&self.progress, self.rests, judgement.is_open) {
            ending @ (None | Some(Ending::Settled)) => {
                self.ending_for_scarcity(judgement).or(ending)
            }
            Some(_) if self.drained == Some((self.iteration, true)) => Some(Ending::Backlog),
            limit => limit,
        }
    }

    /// Stopping helps only if it is the work that uses the resource up.
    fn ending_for_scarcity(&mut self, judgement: &Judgement) -> Option<Ending> {
        let resource = self.scarce?;
        let is_blamed = judgement.blames(resource)
            || resource == Resource::Mappings && judgement.blames(Resource::Threads);
        let may_go_on = !is_blamed
            && (self.guard.as_mut()?.extend() || judgement.unrelated.contains(&resource));
        (!may_go_on).then_some(Ending::Scarce(resource))
    }

    /// Growth gets its chances to go away by itself: as a backlog, and as entries that expire.
    fn wait_before(&mut self, ending: Option<&Ending>, judgement: &Judgement) -> Option<Duration> {
        if ending == Some(&Ending::Growth)
            && self.scarce.is_none()
            && let Some(rest) = self.budget.rest(&self.progress, self.rests)
        {
            self.rests += 1;
            self.phase = Phase::Resting;
            return Some(rest);
        }
        let has_helpers = self.is_async || self.sampler.has_helpers();
        let between = if self.judge.had_backlog {
            2
        } else {
            BETWEEN_DRAINS
        };
        let is_due = match (self.drained, ending) {
            (Some((at, _)), Some(_)) => at < self.iteration,
            (Some((at, _)), None) => has_helpers && at.saturating_mul(between) <= self.iteration,
            (None, _) => has_helpers || ending.is_some(),
        };
        let drain = Drain::of(judgement, &self.sampler, has_helpers).filter(|_| is_due)?;
        self.phase = Phase::Draining(drain);
        Some(DRAINING)
    }

    fn start_next_window(&mut self) {
        let is_still = self.sampler.history.is_still() && self.sampler.last_unowned_rise == 0;
        let is_early = self.budget.is_early(&self.progress);
        // Lengths are read at judgements, which the sparsest pace passes over.
        let needs_looks = self.judge.has_rising_length || self.iteration >= self.budget.most() / 8;
        let pace = match Pace::of(self.sampler.blocks, is_still, is_early) {
            Pace::Sparse if needs_looks => Pace::Coarse,
            pace => pace,
        };
        let end = self.schedule.next_sample(self.iteration, pace);
        self.start_window(end);
    }

    fn start_window(&mut self, end: u64) {
        (self.window_end, self.window_start) = (end, Instant::now());
        self.start_burst();
    }

    fn start_burst(&mut self) {
        let most = if self.sampler.has_helpers() {
            BURST
        } else {
            u64::MAX
        };
        self.phase = Phase::Running {
            until: self.window_end.min(self.iteration.saturating_add(most)),
            since: Instant::now(),
        };
    }
}
