//! The course of a check: when to run, to wait, to evaluate and to stop.
//!
//! ```text
//! window: (Running -> Settling)+ -> a sample -> (Idling -> a sample)
//! check:  (window+ -> an evaluation -> (Draining | Resting))+ -> the end
//! ```

use std::mem;
use std::time::{Duration, Instant};

use heaplens_analysis::model::outcome::Ending;
use heaplens_analysis::snapshot::SnapshotData;
use heaplens_analysis::trend::curve::MIN_PAUSE;
use heaplens_analysis::trend::schedule::{SampleDensity, Schedule};
use heaplens_analysis::usage::Usage;
use heaplens_inspect::capture;
use heaplens_inspect::os::{self, resources};

use super::backlog::{DRAIN_STEP, Drain};
use super::budget::{Budget, Growth, Progress};
use super::error::CheckError;
use super::evaluation::{Context, Evaluation, Evaluator};
use super::sampling::Sampler;
use super::sampling::scarcity::Allowance;
use super::sampling::thread_load::{AddedThreads, LoadMeasurement, MEASURING_TIME};
use super::{MIN_ITERATIONS, Options, freed_memory};
use crate::wait::{Activity, POLL_INTERVAL, Wait, WaitEnd};
use crate::{Capture, Error, Resource};

/// Other threads get to catch up after so many iterations. If they did only once in a window, their
/// queues and pools would grow with the windows, just as a leak does.
const MAX_BURST: u64 = 16;
/// How long a burst waits for them to finish what the work gave them.
const MAX_SETTLING: Duration = Duration::from_millis(100);
/// After so many such waits in a row have timed out, they are taken to be always busy.
const MAX_TIMEOUTS: u32 = 3;
/// This much idling is spent on any rise, and more only on growth that looks like the work's.
const BASE_IDLING: Duration = Duration::from_secs(1);
/// A budget of fewer iterations has so few windows that each must idle longer to tell as much.
const ENOUGH_WINDOWS: f64 = 64.0;
/// Slow work is first evaluated after this long, so that a lost block ends it early.
const FIRST_TIMED_EVALUATION: Duration = Duration::from_millis(250);
/// Growth is tested for a backlog again when the iterations have grown by this factor, or have
/// doubled if there was one.
const DRAIN_FACTOR: u64 = 16;

pub(super) enum Next {
    Run,
    Wait(Duration),
    End(Ending, Box<Evaluation>),
}

enum Phase {
    /// A burst of iterations, up to this one.
    Running(u64),
    /// Other threads finish what the burst gave them.
    Settling(Wait),
    /// To see whether growth goes on without the work.
    Idling,
    /// To see whether the threads that the work has added stay busy without it.
    MeasuringLoad(LoadMeasurement),
    Draining(Drain),
    /// To give entries the time to expire.
    Resting,
}

pub(super) struct Run {
    pub options: Options,
    pub iteration: u64,
    /// Every block that was live at the start.
    pub before: SnapshotData,
    _freed_memory: Vec<Vec<u8>>,
    pub sampler: Sampler,
    pub evaluator: Evaluator,
    pub budget: Budget,
    phase: Phase,
    /// When the latest burst began, or the settling after it.
    phase_start: Instant,
    added_threads: AddedThreads,
    is_async: bool,
    schedule: Schedule,
    allowance: Option<Allowance>,
    scarce: Option<Resource>,
    window_start: Instant,
    window_end: u64,
    /// As of the latest sample, but for `worked`, which goes up to the start of the burst.
    progress: Progress,
    /// When the budget of time began, after the first iteration, and how long the thread had been queued by then.
    set_up: (Instant, Duration),
    queued_in_evaluations: Duration,
    idled: Duration,
    settled: Duration,
    timeouts: u32,
    wants_idle: bool,
    has_evaluated: bool,
    was_enough: bool,
    /// The iteration of the latest drain, and whether growth was still falling when its time ran out.
    drained: Option<(u64, bool)>,
    rests: u32,
    /// What had been gained by the latest evaluation, and is not the work's growth.
    excused: Usage,
}

impl Run {
    pub fn start(options: Options, is_async: bool) -> Result<Self, CheckError> {
        let budget = Budget::of(&options)?;
        heaplens_recorder::record::enable_quarantine();
        capture::require_tracker().map_err(Error::capture)?;
        let freed_memory = freed_memory::occupy();
        let before = Capture::all_blocks().take_data()?;
        Ok(Self {
            iteration: 0,
            _freed_memory: freed_memory,
            sampler: Sampler::start(&options, before.state())?,
            before,
            options,
            evaluator: Evaluator::default(),
            phase: Phase::Running(1),
            phase_start: Instant::now(),
            added_threads: AddedThreads::default(),
            budget,
            is_async,
            schedule: Schedule::new(budget.min_iterations, budget.max_iterations()),
            allowance: None,
            scarce: None,
            window_start: Instant::now(),
            window_end: 1,
            progress: Progress::default(),
            set_up: (Instant::now(), Duration::ZERO),
            queued_in_evaluations: Duration::ZERO,
            idled: Duration::ZERO,
            settled: Duration::ZERO,
            timeouts: 0,
            wants_idle: false,
            has_evaluated: false,
            was_enough: false,
            drained: None,
            rests: 0,
            excused: Usage::default(),
        })
    }

    pub fn next(&mut self) -> Result<Next, CheckError> {
        if self.is_async {
            self.sampler.add_calling_thread();
        }
        loop {
            let next = match self.phase {
                Phase::Running(until) => self.run_until(until),
                Phase::Settling(_) => {
                    if self.is_still_settling() {
                        return Ok(Next::Wait(POLL_INTERVAL));
                    }
                    self.settled += self.phase_start.elapsed();
                    if self.iteration < self.window_end && !self.is_window_overdue() {
                        self.start_burst();
                        continue;
                    }
                    self.end_running_window()?
                }
                _ => self.end_wait()?,
            };
            if let Some(next) = next {
                return Ok(next);
            }
        }
    }

    fn run_until(&mut self, until: u64) -> Option<Next> {
        let is_first = self.iteration == self.sampler.iteration();
        if self.iteration < until && (is_first || !self.is_window_overdue()) {
            self.iteration += 1;
            return Some(Next::Run);
        }
        self.progress.worked += self.phase_start.elapsed();
        self.phase = Phase::Settling(Wait::at_most(MAX_SETTLING));
        self.phase_start = Instant::now();
        None
    }

    /// Work that has become slow must not overrun the budget within one window.
    fn is_window_overdue(&self) -> bool {
        self.window_start.elapsed() > self.budget.max_wait() / MIN_PAUSE as u32
    }

    fn is_still_settling(&mut self) -> bool {
        if let Phase::Settling(wait) = &mut self.phase
            && self.timeouts < MAX_TIMEOUTS
            && self.settled < self.budget.max_wait()
        {
            match wait.poll(Activity::busy_if(self.sampler.has_busy_helper())) {
                Some(WaitEnd::Idle) => self.timeouts = 0,
                Some(WaitEnd::TimedOut) => self.timeouts += 1,
                None => return true,
            }
        }
        false
    }

    fn end_running_window(&mut self) -> Result<Option<Next>, CheckError> {
        // Decided before this window is seen: idling only after a rise would bias the comparison.
        let is_paired = self.sampler.last_unowned_rise > self.iteration / 3;
        self.sampler.sample(self.iteration, &self.options)?;
        if self.iteration == 1 {
            self.set_up = (Instant::now(), time_queued());
            self.progress.worked = Duration::ZERO;
        }
        let (length, gauges) = (self.window_start.elapsed(), self.sampler.gauges);
        let allowance = self.allowance.get_or_insert_with(|| Allowance::new(gauges));
        self.scarce = allowance.scarce(&gauges);
        if let Some(load) = self.added_threads.measure_if_due(&self.sampler.descendants) {
            self.phase = Phase::MeasuringLoad(load);
            return Ok(Some(Next::Wait(MEASURING_TIME)));
        }
        if !is_paired {
            return self.decide();
        }
        let max_wait = self.budget.max_wait();
        let scale = if self.idled < BASE_IDLING || self.wants_idle && self.idled < max_wait {
            (ENOUGH_WINDOWS / self.budget.max_iterations() as f64).max(1.0)
        } else {
            0.1
        };
        // Idle windows vary in length, so that they cannot fall in step with another test's timer.
        let time = length.mul_f64(scale * (2.0 + 4.0 * self.schedule.fraction()));
        let time = time.min(max_wait.max(BASE_IDLING) / 4);
        self.idled += time;
        self.phase = Phase::Idling;
        Ok(Some(Next::Wait(time)))
    }

    fn end_wait(&mut self) -> Result<Option<Next>, CheckError> {
        self.sampler.sample(self.iteration, &self.options)?;
        match mem::replace(&mut self.phase, Phase::Idling) {
            Phase::Draining(mut drain) => {
                let is_falling = drain.has_fallen(&self.sampler);
                if is_falling && drain.start.elapsed() < self.budget.max_wait() {
                    self.phase = Phase::Draining(drain);
                    return Ok(Some(Next::Wait(DRAIN_STEP)));
                }
                if drain.was_backlog(&self.sampler) {
                    self.evaluator.had_backlog = true;
                    // Other threads were doing the work meanwhile.
                    self.progress.worked += drain.start.elapsed();
                }
                self.drained = Some((self.iteration, is_falling));
                self.evaluate()
            }
            Phase::Resting => {
                // Many caches evict expired entries only when they are used.
                self.start_window(self.iteration + self.iteration / MIN_PAUSE + 1);
                Ok(None)
            }
            Phase::MeasuringLoad(load) if load.is_high() => {
                self.scarce.get_or_insert(Resource::Threads);
                self.decide()
            }
            _ => self.decide(),
        }
    }

    fn update_progress(&mut self) {
        let gain = self.sampler.gain();
        let queued = time_queued().saturating_sub(self.set_up.1);
        // With helpers, most of it may have been spent polling them.
        let queued_in_work = if self.is_async || self.sampler.has_helpers() {
            Duration::ZERO
        } else {
            queued.saturating_sub(self.queued_in_evaluations)
        };
        self.progress = Progress {
            iterations: self.iteration,
            worked: self.progress.worked,
            elapsed: (self.set_up.0.elapsed() + self.evaluator.census_taker.cost)
                .saturating_sub(self.idled),
            queued,
            queued_in_work,
            growth: Growth {
                bytes: gain.bytes.saturating_sub(self.excused.bytes),
                blocks: gain.blocks.saturating_sub(self.excused.blocks),
                elements: self.evaluator.elements_by(self.iteration),
            },
        };
    }

    /// After a window: evaluates if it is time to, or starts the next window.
    fn decide(&mut self) -> Result<Option<Next>, CheckError> {
        self.update_progress();
        let is_enough = self.budget.is_enough(&self.progress);
        let is_slow = !self.has_evaluated
            && self.progress.worked >= FIRST_TIMED_EVALUATION
            && self.iteration >= MIN_ITERATIONS;
        if is_enough && !mem::replace(&mut self.was_enough, true)
            || is_slow
            || self.rests > 0
            || self.schedule.is_evaluation_due(self.iteration)
            || self.budget.limit(&self.progress).is_some()
            || self.scarce.is_some()
        {
            return self.evaluate();
        }
        self.start_next_window();
        Ok(None)
    }

    /// Ends the run, waits, or starts the next window. No verdict rests on an outdated census.
    fn evaluate(&mut self) -> Result<Option<Next>, CheckError> {
        self.schedule.note_evaluated(self.iteration);
        self.has_evaluated = true;
        self.sampler.end_round()?;
        for is_for_verdict in [false, true] {
            let context = Context {
                sampler: &self.sampler,
                options: &self.options,
                worked: self.progress.worked,
                is_for_verdict,
            };
            let (start, had_census) = (Instant::now(), self.evaluator.has_census());
            let queued = time_queued();
            let mut evaluation = self.evaluator.evaluate(context)?;
            self.queued_in_evaluations += time_queued().saturating_sub(queued);
            if !had_census {
                // Reading a large program's debug info could use up the time that the work needs.
                self.set_up.0 += start.elapsed();
            }
            self.sampler.discount_own_work(&self.options)?;
            let (gain, growth) = (self.sampler.gain(), evaluation.growth());
            self.excused = Usage {
                bytes: gain.bytes.saturating_sub(growth.bytes),
                blocks: gain.blocks.saturating_sub(growth.blocks),
            };
            if !is_for_verdict {
                self.update_progress();
            }
            self.wants_idle = evaluation.wants_idle && !self.sampler.is_alone();
            let mut ending = evaluation.proven_ending();
            if ending.is_none() {
                ending = self.ending(&evaluation);
                if let Some(wait) = self.wait_before(ending.as_ref(), &evaluation) {
                    return Ok(Some(Next::Wait(wait)));
                }
            }
            let Some(ending) = ending else { break };
            if evaluation.is_final {
                let context = Context {
                    sampler: &self.sampler,
                    options: &self.options,
                    worked: self.progress.worked,
                    is_for_verdict: true,
                };
                self.evaluator.find_stuck_tasks(context, &mut evaluation);
                self.evaluator.group_by_holder(&mut evaluation);
                return Ok(Some(Next::End(ending, Box::new(evaluation))));
            }
        }
        self.scarce = None;
        self.start_next_window();
        Ok(None)
    }

    fn ending(&mut self, evaluation: &Evaluation) -> Option<Ending> {
        match (self.budget).ending(&self.progress, self.rests, evaluation.is_open) {
            ending @ (None | Some(Ending::Settled)) => {
                self.ending_for_scarcity(evaluation).or(ending)
            }
            Some(_) if self.drained == Some((self.iteration, true)) => Some(Ending::Backlog),
            limit => limit,
        }
    }

    /// Stopping helps only if it is the work that uses the resource up.
    fn ending_for_scarcity(&mut self, evaluation: &Evaluation) -> Option<Ending> {
        let resource = self.scarce?;
        let is_blamed = evaluation.is_growing(resource)
            || resource == Resource::Mappings && evaluation.is_growing(Resource::Threads);
        let may_go_on = !is_blamed
            && (self.allowance.as_mut()?.extend() || evaluation.unrelated.contains(&resource));
        (!may_go_on).then_some(Ending::Scarce(resource))
    }

    /// Growth gets its chances to go away by itself: as a backlog, and as entries that expire.
    fn wait_before(
        &mut self,
        ending: Option<&Ending>,
        evaluation: &Evaluation,
    ) -> Option<Duration> {
        if ending == Some(&Ending::Growth)
            && self.scarce.is_none()
            && let Some(rest) = self.budget.rest(&self.progress, self.rests)
        {
            self.rests += 1;
            self.phase = Phase::Resting;
            return Some(rest);
        }
        let has_helpers = self.is_async || self.sampler.has_helpers();
        let factor = if self.evaluator.had_backlog {
            2
        } else {
            DRAIN_FACTOR
        };
        let is_due = match (self.drained, ending) {
            (Some((at, _)), Some(_)) => at < self.iteration,
            (Some((at, _)), None) => has_helpers && at.saturating_mul(factor) <= self.iteration,
            (None, _) => has_helpers || ending.is_some(),
        };
        let drain = Drain::start(evaluation, &self.sampler, has_helpers).filter(|_| is_due)?;
        self.phase = Phase::Draining(drain);
        Some(DRAIN_STEP)
    }

    fn start_next_window(&mut self) {
        let is_still = self.sampler.history.is_still() && self.sampler.last_unowned_rise == 0;
        let is_early = self.budget.is_early(&self.progress);
        // Lengths are read at evaluations, which the sparsest sampling skips.
        let needs_censuses =
            self.evaluator.has_rising_length || self.iteration >= self.budget.max_iterations() / 8;
        let density = match SampleDensity::of(self.sampler.blocks_in_process, is_still, is_early) {
            SampleDensity::Sparse if needs_censuses => SampleDensity::Coarse,
            density => density,
        };
        let end = self.schedule.next_sample(self.iteration, density);
        self.start_window(end);
    }

    fn start_window(&mut self, end: u64) {
        (self.window_end, self.window_start) = (end, Instant::now());
        self.start_burst();
    }

    fn start_burst(&mut self) {
        let mut until = self.window_end;
        if self.sampler.has_helpers() {
            until = until.min(self.iteration.saturating_add(MAX_BURST));
        }
        (self.phase, self.phase_start) = (Phase::Running(until), Instant::now());
    }
}

/// How long the calling thread has waited for a processor.
fn time_queued() -> Duration {
    resources::time_queued(os::thread_id())
}
