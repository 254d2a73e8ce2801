//! Seeded work, assessed by the real rules, schedule and budgets, with a made-up heap and clock.

use std::time::Duration;

use heaplens_analysis::model::outcome::Ending;
use heaplens_analysis::trend::census::Censuses;
use heaplens_analysis::trend::curve::MIN_PAUSE;
use heaplens_analysis::trend::history::{History, Sample};
use heaplens_analysis::trend::schedule::{ROUND, SampleDensity, Schedule};
use heaplens_analysis::trend::{leaks, sites};
use heaplens_analysis::usage::Usage;
use heaplens_simulation::heap::Heap;
use heaplens_simulation::shapes::{self, Reach, Work};
use heaplens_simulation::{Random, assert_rarely_wrong};

use super::Options;
use super::budget::{Budget, Growth, Progress};
use super::evaluation::censuses::CHEAP_CENSUS;

/// As measured in a dev build: a census's fixed cost and that of each block.
const CENSUS_COST: (Duration, Duration) = (Duration::from_millis(50), Duration::from_micros(5));
const MAX_WRONG: f64 = 0.005;

struct Run {
    heap: Heap,
    history: History,
    censuses: Censuses,
    progress: Progress,
    at_start: Usage,
    excused: Usage,
    /// How long the work must have run for the next census to be affordable.
    next_census: Duration,
    has_rising_length: bool,
}

impl Run {
    fn sample(&mut self) {
        let iteration = self.progress.iterations;
        let sample = Sample {
            at: iteration,
            ..Sample::default()
        };
        self.history.push(sample, &self.heap.sites());
        if self
            .heap
            .rounds
            .last()
            .is_none_or(|&start| iteration > start + start / ROUND)
        {
            self.heap.rounds.push(iteration);
        }
        self.progress.elapsed = self.heap.now;
        self.update_growth();
    }

    fn update_growth(&mut self) {
        let gain = self.heap.total.minus(self.excused);
        self.progress.growth = Growth {
            bytes: gain.bytes.max(0) as u64,
            blocks: gain.blocks.max(0) as u64,
            elements: self.censuses.elements_by(self.progress.iterations),
        };
    }

    /// The rate of the leak, if there is one, and whether anything is in doubt.
    fn evaluate(&mut self, is_for_verdict: bool) -> (Option<f64>, bool) {
        if self.heap.rounds.last() != Some(&self.progress.iterations) {
            self.heap.rounds.push(self.progress.iterations);
        }
        let cost = CENSUS_COST.0 + CENSUS_COST.1 * self.heap.total.blocks as u32;
        let is_needed = self.censuses.are_too_few(self.progress.iterations);
        let is_urgent = self.has_rising_length && (is_needed || cost <= CHEAP_CENSUS);
        if is_for_verdict || is_urgent || self.progress.worked >= self.next_census {
            self.censuses.push(self.heap.census_with_hashes());
            self.heap.now += cost;
            self.next_census = self.progress.worked + cost;
        }
        let series = self.history.series();
        let suspects = sites::suspects(
            &self.history,
            &series.iter().collect::<Vec<_>>(),
            self.censuses.latest(),
        );
        let assessed: Vec<_> = suspects
            .iter()
            .flat_map(|suspect| &suspect.sites)
            .map(|series| series.site)
            .collect();
        let mut assessment = leaks::assess(&self.censuses, suspects);
        if is_for_verdict {
            assessment.decide_by_samples(&self.censuses);
        }
        self.has_rising_length = assessment.has_rising_length;
        let mut rest = series
            .iter()
            .filter(|series| !assessed.contains(&series.site));
        let is_open = assessment.has_rising_length
            || !assessment.leaks.is_empty()
            || self.censuses.earlier().is_none()
            || rest.any(|series| sites::is_in_doubt(&self.history, &self.censuses, series));
        let rates = assessment.leaks.iter().map(|leak| leak.rate);
        (rates.reduce(|sum, rate| sum + rate), is_open)
    }
}

/// What `Run` does for work that has no helpers, each iteration of which takes about `cost`.
fn check(heap: Heap, mut work: Work, cost: Duration, mut random: Random) -> (Option<f64>, u64) {
    let budget = Budget::of(&Options::default()).unwrap();
    let mut schedule = Schedule::new(budget.min_iterations, budget.max_iterations());
    let mut run = Run {
        at_start: heap.total,
        excused: heap.total,
        heap,
        history: History::default(),
        censuses: Censuses::default(),
        progress: Progress::default(),
        next_census: Duration::ZERO,
        has_rising_length: false,
    };
    run.sample();
    let (mut rests, mut until, mut was_enough) = (0, 1, false);
    loop {
        // A machine's speed varies.
        let cost = cost * random.between(70, 130) as u32 / 100;
        while run.progress.iterations < until {
            run.progress.iterations += 1;
            run.progress.worked += cost;
            run.heap.now += cost;
            work(&mut run.heap, run.progress.iterations);
        }
        run.sample();
        let done = run.progress.iterations;
        let (limit, is_enough) = (budget.limit(&run.progress), budget.is_enough(&run.progress));
        let is_first_enough = is_enough && !std::mem::replace(&mut was_enough, true);
        let is_slow = run.censuses.latest().is_none() && run.progress.worked.as_millis() >= 250;
        if schedule.is_evaluation_due(done)
            || limit.is_some()
            || is_first_enough
            || rests > 0
            || is_slow && done >= 4
        {
            schedule.note_evaluated(done);
            for is_for_verdict in [false, true] {
                let (leak, is_open) = run.evaluate(is_for_verdict);
                run.excused = if leak.is_some() {
                    run.at_start
                } else {
                    run.heap.total
                };
                run.update_growth();
                let ending = budget.ending(&run.progress, rests, is_open);
                if ending == Some(Ending::Growth)
                    && let Some(rest) = budget.rest(&run.progress, rests)
                {
                    (rests, run.heap.now) = (rests + 1, run.heap.now + rest);
                    until = done + done / MIN_PAUSE + 1;
                    break;
                }
                match ending {
                    Some(_) if is_for_verdict => return (leak, done),
                    Some(_) => {}
                    None => break,
                }
            }
        }
        if until == done {
            let pace =
                SampleDensity::of(run.heap.total.blocks, false, budget.is_early(&run.progress));
            until = schedule.next_sample(done, pace);
        }
    }
}

/// The time of an iteration, and how far a check of such work gets.
fn speed(random: &mut Random) -> (Duration, Reach) {
    let micros = random.spread(20, 50_000);
    let within = |seconds: f64| (seconds * 1e6 / micros as f64) as u64;
    let reach = Reach {
        min: within(0.3).max(1000).min(within(10.0)),
        max: within(10.0).max(20_000).min(within(50.0)).min(400_000) / 2,
    };
    (Duration::from_micros(micros), reach)
}

#[test]
fn few_leaks_are_missed_or_given_a_wrong_rate() {
    assert_rarely_wrong("misses", MAX_WRONG, |seed| {
        let (mut random, mut heap) = (Random(seed), Heap::default());
        let (cost, reach) = speed(&mut random);
        let (name, work, rate) = shapes::leaky(
            seed % shapes::LEAKY_IN_A_CHECK,
            random.fork(),
            reach,
            &mut heap,
        );
        match check(heap, work, cost, random) {
            // Room that is made for elements counts too.
            (Some(found), _) if (rate / 3.0..rate * 3.0).contains(&found) => None,
            (found, done) => Some(format!("{seed} {name}: {found:?} after {done}, not {rate}")),
        }
    });
}

#[test]
fn few_healthy_shapes_are_called_leaks() {
    assert_rarely_wrong("false alarms", MAX_WRONG, |seed| {
        let (mut random, mut heap) = (Random(!seed), Heap::default());
        let (cost, reach) = speed(&mut random);
        let (name, work) = shapes::healthy(
            seed % shapes::HEALTHY_IN_A_CHECK,
            random.fork(),
            reach,
            &mut heap,
        );
        let (found, done) = check(heap, work, cost, random);
        found.map(|rate| format!("{seed} {name}: {rate} after {done}"))
    });
}
