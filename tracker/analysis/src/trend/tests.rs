//! Attribution and assessment, on synthetic runs with the real schedule.

use std::time::Duration;

use heaplens_simulation::Random;

use super::attribution::{Attribution, attribute, attribute_at_last};
use super::census::{Census, Censuses, HolderUsage, Length};
use super::curve::{self, Point};
use super::history::{History, Sample, SiteKey, ThreadRole};
use super::schedule::{SampleDensity, Schedule};
use super::{leaks, sites};
use crate::model::stacks::StackId;
use crate::usage::Usage;

const BUDGET: u64 = 20_000;

/// Runs and idles in turn. The work adds `each` every `every` iterations, and another thread one
/// at random times, `gap` microseconds apart on average.
fn attribution(seed: u64, (each, every): (i64, u64), gap: Option<u64>) -> Attribution {
    let (mut history, mut schedule) = (History::default(), Schedule::new(1000, BUDGET));
    let (mut random, mut iteration, mut micros) = (Random(seed), 0, 0);
    let (mut theirs, mut their_next) = (0, 0);
    let mut sample = |iteration: u64, micros: u64| {
        while let Some(gap) = gap.filter(|_| their_next < micros) {
            (theirs, their_next) = (theirs + 1, their_next + random.between(1, 2 * gap));
        }
        let sample = Sample {
            at: iteration,
            time: Duration::from_micros(micros),
            counters: [theirs + each * (iteration / every) as i64, 0, 0, 0],
        };
        history.push(sample, &[]);
    };
    sample(0, 0);
    while iteration < BUDGET {
        schedule.note_evaluated(iteration);
        let length = schedule.next_sample(iteration, SampleDensity::Fine) - iteration;
        let time = 200 + length * 10;
        (iteration, micros) = (iteration + length, micros + time);
        sample(iteration, micros);
        micros += (time as f64 * (1.0 + 4.0 * schedule.fraction())) as u64;
        sample(iteration, micros);
    }
    attribute(&history, &history.counter(0))
}

#[test]
fn an_unrelated_threads_growth_is_never_blamed_on_the_work() {
    for seed in 0..120 {
        let gap = [30, 300, 3000, 10_000, 30_000, 100_000][seed as usize % 6];
        let found = attribution(seed, (0, 1), Some(gap));
        assert!(!matches!(found, Attribution::Follows(_)), "seed {seed}");
    }
    assert_eq!(attribution(0, (0, 1), Some(300)), Attribution::Unrelated);
}

#[test]
fn growth_that_follows_the_work_has_its_own_rate() {
    for (leak, gap, rate) in [
        ((1, 1), None, 1.0),
        ((1, 100), None, 0.01),
        ((1, 1), Some(40), 1.0),
    ] {
        let Attribution::Follows(growth) = attribution(1, leak, gap) else {
            panic!("{leak:?} beside {gap:?} was not attributed");
        };
        assert!((growth.rate / rate - 1.0).abs() < 0.1, "{growth:?}");
    }
}

/// A buffer doubles with `axis` of the iteration and the time. The machine is so busy that the time to
/// idle runs out after 250 iterations.
fn starved_doubling(seed: u64, axis: impl Fn(u64, u64) -> u64) -> History {
    let (mut history, mut schedule) = (History::default(), Schedule::new(1000, BUDGET));
    let (mut random, mut iteration, mut micros) = (Random(seed), 0, 0);
    let mut sample = |iteration: u64, micros: u64| {
        let sample = Sample {
            at: iteration,
            time: Duration::from_micros(micros),
            counters: [axis(iteration, micros).next_power_of_two() as i64, 0, 0, 0],
        };
        history.push(sample, &[]);
    };
    sample(0, 0);
    while iteration < BUDGET {
        schedule.note_evaluated(iteration);
        let length = schedule.next_sample(iteration, SampleDensity::Fine) - iteration;
        let time = length * random.between(1000, 4000);
        (iteration, micros) = (iteration + length, micros + time);
        sample(iteration, micros);
        micros += time * random.between(20, 60) / if iteration < 250 { 10 } else { 100 };
        sample(iteration, micros);
    }
    history
}

#[test]
fn on_a_busy_machine_the_verdict_blames_a_doubling_only_if_it_follows_the_work() {
    let is_blamed = |history: History| {
        let found = attribute_at_last(&history, &history.counter(0));
        matches!(found, Attribution::Follows(_))
    };
    for seed in 0..300 {
        let by_work = starved_doubling(seed, |iteration, _| iteration);
        let during_the_run = attribute(&by_work, &by_work.counter(0));
        assert_eq!(during_the_run, Attribution::Likely, "seed {seed}");
        assert!(is_blamed(by_work), "seed {seed}");
        let by_clock = starved_doubling(seed, |_, micros| micros / (1000 + seed * 7));
        assert!(!is_blamed(by_clock), "seed {seed}");
    }
}

#[test]
fn a_buffer_that_doubles_is_a_leak_also_if_censuses_are_slow() {
    let (stack, role) = (StackId(1), ThreadRole::Own);
    let (mut history, mut schedule) = (History::default(), Schedule::new(1000, BUDGET));
    let mut at = 0;
    while history.samples().last().is_none_or(|last| last.at < BUDGET) {
        let usage = Usage::of_block(at.max(4u64).next_power_of_two() * 16);
        let sample = Sample {
            at,
            ..Sample::default()
        };
        history.push(sample, &[(SiteKey { role, stack }, usage)]);
        at = schedule.next_sample(at, SampleDensity::Fine);
    }
    let series = history.series();
    let leaks_with = |lengths: [u64; 3]| {
        let mut censuses = Censuses::default();
        for (at, elements) in [1024, 17_000, BUDGET].into_iter().zip(lengths) {
            let usage = HolderUsage {
                length: Some(Length {
                    elements,
                    element_bytes: 16,
                }),
                ..HolderUsage::default()
            };
            censuses.push(Census {
                rounds: vec![0, 1, at],
                holders: [(0, usage)].into(),
                of_stack: [(stack, 0)].into(),
            });
        }
        let suspects = sites::suspects(&history, &[&series[0]], censuses.latest());
        let mut assessment = leaks::assess(&censuses, suspects);
        assert!(assessment.leaks.is_empty());
        assessment.decide_by_samples(&censuses);
        assessment.leaks.len()
    };
    assert_eq!(leaks_with([1024, 17_000, 20_000]), 1);
    assert_eq!(leaks_with([1024, 17_000, 17_000]), 0);
}

/// Slow censuses come at very uneven intervals, and those after a rest close together.
#[test]
fn a_straight_line_grows_at_its_rate_wherever_it_is_read() {
    let random_censuses = (0..2000).map(|seed| {
        let (mut random, mut at) = (Random(seed), 1024);
        let (count, rests) = (random.between(6, 12), random.between(0, 5));
        let next = |index| {
            let sixteenths = random.between(4, 24);
            at += at * if index < count { sixteenths } else { 1 } / 16;
            at
        };
        (0..count + rests).map(next).collect()
    });
    let seems_to_slow_down = vec![
        97_522, 243_805, 258_434, 646_086, 1_259_868, 1_965_395, 2_083_319,
    ];
    for censuses in random_censuses.chain([seems_to_slow_down]) {
        let point = |at: u64| Point {
            at,
            level: 3 * at as i64,
        };
        let line: Vec<_> = censuses.into_iter().map(point).collect();
        let rate = curve::growth(&line).map(|growth| growth.rate);
        assert_eq!(rate, Some(3.0), "{line:?}");
    }
}
