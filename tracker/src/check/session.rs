//! The course of one check, as steps that a blocking or an async caller carries out.
//!
//! ```text
//! Running -> Settling -> (Idling) -> Running ... -> (Draining) -> the report
//! ```

use std::hint::black_box;
use std::panic::Location;
use std::time::{Duration, Instant};

use super::guard::Guard;
use super::judge::{Case, Judge, Judgement};
use super::sampler::Sampler;
use super::{Options, conclusion};
use crate::analysis::trend::history::COUNTERS;
use crate::analysis::trend::schedule::Schedule;
use crate::model::outcome::Ending;
use crate::record::{self, own_memory};
use crate::{Report, Resource};

const MIN_ITERATIONS: u64 = 1_000;
const MAX_ITERATIONS: u64 = 20_000;
const MAX_TIME: Duration = Duration::from_secs(10);
/// No trend shows in fewer, so these run whatever time they take.
const FEWEST_ITERATIONS: u64 = 4;

/// How long a sample waits for descendants to finish what the work gave them, and how often in a
/// row in vain before they are taken to be always busy.
const SETTLING: Duration = Duration::from_millis(100);
const VAIN_SETTLINGS: u32 = 3;
const SETTLING_STEP: Duration = Duration::from_micros(100);
/// So much idling is spent on any rise, and more only on growth that looks like the work's.
const FREE_IDLING: Duration = Duration::from_secs(1);
/// How long growth has to show that it is a backlog, before it is blamed.
const DRAINING: Duration = Duration::from_millis(250);

pub(super) enum Step {
    Run,
    Wait(Duration),
    Done(Report),
}

pub(super) struct Session {
    options: Options,
    caller: &'static Location<'static>,
    is_async: bool,
    /// `None` before the first step, which a future takes on the thread that polls it.
    run: Option<Box<Run>>,
}

impl Session {
    pub fn new(options: &Options, caller: &'static Location<'static>, is_async: bool) -> Self {
        Self {
            options: own_memory(|| options.clone()),
            caller,
            is_async,
            run: None,
        }
    }

    pub fn next(&mut self) -> Step {
        let is_hidden = self.run.is_none() && !is_recording();
        own_memory(|| {
            self.try_next(is_hidden).unwrap_or_else(|why| {
                let iterations = self.run.as_ref().map_or(0, |run| run.iteration);
                Step::Done(conclusion::cannot_know(why, iterations))
            })
        })
    }

    fn try_next(&mut self, is_hidden: bool) -> Result<Step, String> {
        let run = match &mut self.run {
            Some(run) => run,
            None => {
                self.options.mistake.take().map_or(Ok(()), Err)?;
                self.options.suppressions.add_from_environment()?;
                let run = Run::start(&self.options, self.is_async)?;
                if is_hidden {
                    return Err("the check runs inside `heaplens::untracked`, which hides what it looks for".to_owned());
                }
                self.run.insert(Box::new(run))
            }
        };
        Ok(match run.next(&self.options)? {
            Next::Run => Step::Run,
            Next::Wait(time) => Step::Wait(time),
            Next::End(ending) => {
                let mut judgement = run.judge(&self.options)?;
                run.judge
                    .explain(run.sampler.rounds(run.iteration), &mut judgement);
                let ended = conclusion::Ended {
                    ending,
                    iterations: run.iteration,
                    sampler: &run.sampler,
                    doubts: &run.judge.doubts,
                    options: &self.options,
                    caller: self.caller,
                };
                Step::Done(ended.report(judgement))
            }
        })
    }
}

/// Whether the calling thread's blocks get a stack.
fn is_recording() -> bool {
    let block = black_box(Box::new(0u8));
    record::stack_of_block(&raw const *block as usize, &mut []).is_some()
}

enum Next {
    Run,
    Wait(Duration),
    End(Ending),
}

enum Phase {
    Running {
        until: u64,
    },
    Settling {
        deadline: Instant,
    },
    Idling,
    /// The run would end, with growth that other threads or tasks may yet work off.
    Draining {
        ending: Ending,
        levels: Vec<(Resource, i64, u64)>,
        since: Instant,
    },
}

struct Run {
    phase: Phase,
    iteration: u64,
    least: u64,
    most: u64,
    max_time: Duration,
    is_async: bool,
    schedule: Schedule,
    sampler: Sampler,
    judge: Judge,
    guard: Option<Guard>,
    scarce: Option<Resource>,
    window_start: Instant,
    /// The time that counts against `max_time`, up to the start of the window.
    spent: Duration,
    idled: Duration,
    wants_idle: bool,
    vain_settlings: u32,
    /// Slow work is judged by the clock too, so that lost blocks end it early.
    next_timed_judgement: Duration,
    /// The judgement that ended the run.
    last_judgement: Option<Judgement>,
}

impl Run {
    fn start(options: &Options, is_async: bool) -> Result<Self, String> {
        let (least, most) = match (options.min_iterations, options.max_iterations) {
            (_, Some(most)) if most < FEWEST_ITERATIONS => {
                return Err(format!(
                    "a trend takes at least {FEWEST_ITERATIONS} iterations, and the most allowed is {most}"
                ));
            }
            (Some(least), Some(most)) if least > most => {
                return Err(format!(
                    "`min_iterations` is {least}, which is more than `max_iterations`, {most}"
                ));
            }
            (least, Some(most)) => (least.unwrap_or(MIN_ITERATIONS.min(most)), most),
            (least, None) => {
                let least = least.unwrap_or(MIN_ITERATIONS);
                (least, least.max(MAX_ITERATIONS))
            }
        };
        let least = least.max(FEWEST_ITERATIONS);
        let max_time = options.max_time.unwrap_or(MAX_TIME);
        Ok(Self {
            phase: Phase::Running { until: 1 },
            iteration: 0,
            least,
            most,
            max_time,
            is_async,
            schedule: Schedule::new(least, most),
            judge: Judge::default(),
            sampler: Sampler::start(&options.ignored)?,
            guard: None,
            scarce: None,
            window_start: Instant::now(),
            spent: Duration::ZERO,
            idled: Duration::ZERO,
            wants_idle: false,
            vain_settlings: 0,
            next_timed_judgement: max_time / 8,
            last_judgement: None,
        })
    }

    fn next(&mut self, options: &Options) -> Result<Next, String> {
        if self.is_async {
            self.sampler.add_calling_thread();
        }
        loop {
            let next = match self.phase {
                Phase::Running { until } => self.run_until(until),
                Phase::Settling { deadline } => match self.settle(deadline) {
                    None => self.end_running_window(options)?,
                    waiting => waiting,
                },
                Phase::Idling => {
                    self.sampler.sample(self.iteration)?;
                    self.decide(options)?
                }
                Phase::Draining { .. } => self.drain(options)?,
            };
            if let Some(next) = next {
                return Ok(next);
            }
        }
    }

    fn run_until(&mut self, until: u64) -> Option<Next> {
        let is_late = self.spent + self.window_start.elapsed() >= self.max_time;
        let last_sampled = self.sampler.history.samples().last()?.iteration;
        if self.iteration < until && (!is_late || self.iteration == last_sampled) {
            self.iteration += 1;
            return Some(Next::Run);
        }
        let deadline = Instant::now() + SETTLING;
        self.phase = Phase::Settling { deadline };
        None
    }

    fn settle(&mut self, deadline: Instant) -> Option<Next> {
        if self.vain_settlings < VAIN_SETTLINGS {
            if !self.sampler.has_busy_descendant() {
                self.vain_settlings = 0;
            } else if Instant::now() < deadline {
                return Some(Next::Wait(SETTLING_STEP));
            } else {
                self.vain_settlings += 1;
            }
        }
        None
    }

    fn end_running_window(&mut self, options: &Options) -> Result<Option<Next>, String> {
        self.spent += self.window_start.elapsed();
        // Decided before this window is seen: idling only after a rise would bias the comparison.
        let is_paired = self.sampler.last_unowned_rise * 3 > self.iteration;
        self.sampler.sample(self.iteration)?;
        let (length, gauges) = (self.window_start.elapsed(), self.sampler.gauges);
        self.scarce = self
            .guard
            .get_or_insert_with(|| Guard::new(gauges))
            .scarce(&gauges);
        if !is_paired {
            return self.decide(options);
        }
        let is_cheap = self.idled < FREE_IDLING || self.wants_idle && self.idled < self.max_time;
        let scale = if is_cheap { 1.0 } else { 0.1 };
        let time = length.mul_f64(scale * (1.0 + 4.0 * self.schedule.fraction()));
        self.idled += time;
        self.phase = Phase::Idling;
        Ok(Some(Next::Wait(time)))
    }

    /// After a window: ends the run, or starts the next window.
    fn decide(&mut self, options: &Options) -> Result<Option<Next>, String> {
        let forced = if self.iteration >= self.most {
            Some(Ending::Iterations)
        } else if self.spent >= self.max_time && self.iteration >= FEWEST_ITERATIONS {
            Some(Ending::Time(self.max_time))
        } else {
            None
        };
        let is_timed =
            self.spent >= self.next_timed_judgement && self.iteration >= 2 * FEWEST_ITERATIONS;
        if is_timed {
            self.next_timed_judgement = self.spent * 2;
        }
        let is_due = self.schedule.is_judgement_due(self.iteration) || is_timed;
        if is_due || forced.is_some() || self.scarce.is_some() {
            // The judgement is dropped inside, so that only what lasts is discounted.
            let Self {
                sampler,
                judge,
                iteration,
                ..
            } = self;
            let mut kept = None;
            let (least, scarce, guard) = (self.least, self.scarce.take(), &mut self.guard);
            let ending = sampler.discounting(|sampler| {
                let judgement = judge_now(judge, sampler, options, *iteration)?;
                self.wants_idle = judgement.wants_idle;
                let ending = proven(&judgement)
                    .or(forced)
                    .or_else(|| {
                        scarce.and_then(|it| ending_for_scarce(it, &judgement, guard.as_mut()?))
                    })
                    .or((!judgement.is_open && *iteration >= least).then_some(Ending::Settled));
                kept = ending.is_some().then_some(judgement);
                Ok::<_, String>(ending)
            })??;
            if let Some((ending, judgement)) = ending.zip(kept) {
                return Ok(Some(self.end(ending, judgement)));
            }
        }
        self.start_window();
        Ok(None)
    }

    fn start_window(&mut self) {
        let is_slow = self.spent * 32 > self.max_time;
        let until = self.schedule.next_sample(self.iteration, is_slow);
        self.phase = Phase::Running { until };
        self.window_start = Instant::now();
    }

    fn end(&mut self, ending: Ending, judgement: Judgement) -> Next {
        let has_helpers = self.is_async || self.sampler.has_descendants();
        let growing = judgement.growing.iter().map(|it| &it.0);
        let may_drain = growing.filter(|found| has_helpers || found.resource != Resource::Heap);
        let levels = may_drain.map(|it| (it.resource, self.level(it.resource), it.amount));
        let levels = Vec::from_iter(levels);
        let is_final = levels.is_empty() || proven(&judgement).is_some();
        self.last_judgement = Some(judgement);
        if is_final {
            return Next::End(ending);
        }
        let since = Instant::now();
        self.phase = Phase::Draining {
            ending,
            levels,
            since,
        };
        Next::Wait(DRAINING)
    }

    /// Waits for as long as what grew keeps falling.
    fn drain(&mut self, options: &Options) -> Result<Option<Next>, String> {
        self.sampler.sample(self.iteration)?;
        let Phase::Draining {
            ending,
            mut levels,
            since,
        } = std::mem::replace(&mut self.phase, Phase::Idling)
        else {
            return Ok(None);
        };
        let mut is_falling = false;
        for (resource, level, amount) in &mut levels {
            let now = self.level(*resource);
            is_falling |= *level - now > (*amount / 200) as i64;
            *level = now;
        }
        if is_falling && since.elapsed() < self.max_time {
            self.phase = Phase::Draining {
                ending,
                levels,
                since,
            };
            return Ok(Some(Next::Wait(DRAINING)));
        }
        if since.elapsed() < 2 * DRAINING && !is_falling {
            return Ok(Some(Next::End(ending)));
        }
        self.last_judgement = None;
        let has_drained = self.judge(options)?.growing.is_empty();
        self.spent += since.elapsed();
        Ok(match ending {
            Ending::Scarce(_) if has_drained && self.spent < self.max_time => {
                self.start_window();
                None
            }
            _ if is_falling || has_drained => Some(Next::End(Ending::Time(self.max_time))),
            ending => Some(Next::End(ending)),
        })
    }

    fn level(&self, resource: Resource) -> i64 {
        let gauges = self.sampler.gauges;
        let counter = COUNTERS.iter().position(|&it| it == resource);
        counter.map_or(gauges.heap_bytes, |at| gauges.counters[at])
    }

    fn judge(&mut self, options: &Options) -> Result<Judgement, String> {
        match self.last_judgement.take() {
            Some(judgement) => Ok(judgement),
            None => judge_now(&mut self.judge, &self.sampler, options, self.iteration),
        }
    }
}

fn judge_now(
    judge: &mut Judge,
    sampler: &Sampler,
    options: &Options,
    iteration: u64,
) -> Result<Judgement, String> {
    judge.judge(Case {
        history: &sampler.history,
        options,
        watched: &sampler.watched,
        rounds: sampler.rounds(iteration),
        is_shared: &|site| sampler.is_shared(site),
    })
}

/// The ending of a leak that no further iteration could undo.
fn proven(judgement: &Judgement) -> Option<Ending> {
    let lost = judgement.has_lost_blocks().then_some(Ending::LostBlocks);
    lost.or(judgement.is_past_declared().then_some(Ending::PastDeclared))
}

/// Stopping helps only if it is the work that uses the resource up.
fn ending_for_scarce(
    resource: Resource,
    judgement: &Judgement,
    guard: &mut Guard,
) -> Option<Ending> {
    // Whatever leaks takes address space.
    let is_blamed = judgement.blames(resource)
        || resource == Resource::Mappings && judgement.blames(Resource::Threads);
    let may_go_on = !is_blamed && (guard.extend() || judgement.unrelated.contains(&resource));
    (!may_go_on).then_some(Ending::Scarce(resource))
}
