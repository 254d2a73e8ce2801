//! Synthetic runs, sampled and judged on the real schedule.

use std::time::Duration;

use super::attribution::{Attribution, attribute};
use super::curve;
use super::history::{History, Sample, Site};
use super::schedule::{Pace, Schedule};
use super::sites;
use crate::analysis::usage::Usage;
use crate::model::stacks::StackId;

const BUDGET: u64 = 20_000;

/// SplitMix64, so that a failure names its seed.
struct Random(u64);

impl Random {
    fn between(&mut self, least: u64, most: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        least + (mixed ^ (mixed >> 31)) % (most - least + 1)
    }
}

/// What each stack holds after some iterations, which only ever increase.
type Program = Box<dyn FnMut(u64) -> Vec<Usage>>;

fn blocks(blocks: u64, size: u64) -> Usage {
    let bytes = blocks * size;
    Usage { bytes, blocks }
}

fn buffer(len: u64, size: u64) -> Usage {
    blocks(len.min(1), len.next_power_of_two() * size)
}

/// The rate of the leak, if there is one, and when the run ended.
fn judge(mut program: Program) -> (Option<f64>, u64) {
    let (mut history, mut schedule) = (History::default(), Schedule::new(1000, BUDGET));
    let mut iteration = 0;
    loop {
        let site = |stack| Site {
            elsewhere: false,
            stack: StackId(stack),
        };
        let sample = Sample {
            iteration,
            ..Sample::default()
        };
        history.push(
            sample,
            &Vec::from_iter((1..).map(site).zip(program(iteration))),
        );
        if schedule.is_judgement_due(iteration) && iteration >= 1000 || iteration == BUDGET {
            let series = history.series();
            let mut all = Vec::from_iter(&series);
            let (mut suspects, donors) = (
                sites::suspects(&history, &all),
                sites::donors(&history, &all),
            );
            let replacing =
                sites::split_off_replacements(&history, &mut suspects, &donors, |_, _| None);
            all.retain(|it| !replacing.iter().any(|other| other.stack() == it.site.stack));
            let is_quiet = |it: &&_| curve::is_quiet(&history.curve(&history.levels([*it]).bytes));
            if iteration == BUDGET || suspects.is_empty() && all.iter().all(is_quiet) {
                let rates = suspects.iter().map(|it| it.growth.per_iteration);
                return (rates.reduce(|sum, rate| sum + rate), iteration);
            }
        }
        let pace = if history.is_still() {
            Pace::Still
        } else {
            Pace::Usual
        };
        iteration = schedule.next_sample(iteration, pace);
    }
}

const SHAPES: u64 = 20;

/// A program, and the rate of its leak.
fn shape(seed: u64) -> (&'static str, Program, Option<f64>) {
    let mut random = Random(seed);
    let size = random.between(8, 2000);
    let full = random.between(20, BUDGET / 2);
    let late = random.between(BUDGET * 6 / 10, BUDGET - 1);
    let period = random.between(10, 6000);
    let sparse = random.between(20, 300);
    let stacks = random.between(3, 60);
    let one = |level: Box<dyn Fn(u64) -> Usage>| -> Program { Box::new(move |at| vec![level(at)]) };
    macro_rules! one {
        ($at:ident => $level:expr) => {
            one(Box::new(move |$at| $level))
        };
    }
    let rate = size as f64;
    match seed % SHAPES {
        0 if !seed.is_multiple_of(2 * SHAPES) => {
            let (mut done, mut largest) = (0, 0);
            let program = move |at| {
                let requests = (done..at).map(|_| random.between(1, size * 50));
                (done, largest) = (at, requests.fold(largest, u64::max));
                vec![blocks(at.min(1), largest)]
            };
            ("high-water mark", Box::new(program), None)
        }
        0 => ("set-up", one!(at => blocks(at.min(1) * 50, size)), None),
        1 => ("cache", one!(at => blocks(at.min(full), size)), None),
        2 => (
            "doubling cache",
            one!(at => buffer(at.min(full), size)),
            None,
        ),
        3 => ("sawtooth", one!(at => blocks(at % period, size)), None),
        4 => {
            let step = random.between(1, full);
            let level = move |at: u64| at.min(full) + if at > late { step } else { 0 };
            ("late step", one!(at => blocks(level(at), size)), None)
        }
        5 => {
            let level = move |at: u64| at.min(full.min(4000)) * if at > late { 2 } else { 1 };
            let beside = move |at: u64| blocks(at.min(BUDGET / 2), size);
            let program = move |at| vec![buffer(level(at), size), beside(at)];
            ("late doubling", Box::new(program), None)
        }
        6 => {
            let keys = (full / 6) as f64;
            let seen = move |at: u64| (keys * (1.0 - (-(at as f64) / keys).exp())).round() as u64;
            ("random keys", one!(at => blocks(seen(at), size)), None)
        }
        7 => {
            let program = move |at| vec![blocks(50_000 - at, size), blocks(at, size)];
            ("replacement", Box::new(program), None)
        }
        8 | 9 => {
            let stacks = if seed % SHAPES == 8 { 1 } else { stacks };
            ("mixed cache", queue(random, full, stacks), None)
        }
        10 => ("linear", one!(at => blocks(at, size)), Some(rate)),
        11 => {
            let start = random.between(0, 100);
            ("doubling", one!(at => buffer(at + start, size)), Some(rate))
        }
        12 => (
            "every 100th",
            one!(at => blocks(at / 100, size)),
            Some(rate / 100.0),
        ),
        13 => {
            let (mut done, mut count) = (0, 0);
            let program = move |at| {
                count += (done..at)
                    .filter(|_| random.between(1, sparse / 3) == 1)
                    .count();
                done = at;
                vec![blocks(count as u64, size)]
            };
            (
                "at random",
                Box::new(program),
                Some(rate / (sparse / 3) as f64),
            )
        }
        14 => {
            let period = period / 3 + 2;
            (
                "under a sawtooth",
                one!(at => blocks(at % period + at, size)),
                Some(rate),
            )
        }
        15 => {
            let level = move |at: u64| at.min(full) * 10 + at;
            (
                "under a cache",
                one!(at => blocks(level(at), size)),
                Some(rate),
            )
        }
        16 => {
            let held = move |at: u64, stack: u64| at.saturating_sub(stack * 50).min(50);
            let program = move |at| Vec::from_iter((0..400).map(|it| blocks(held(at, it), size)));
            ("spread", Box::new(program), Some(rate))
        }
        17 => {
            let holder = |at: u64| u64::from(at.next_power_of_two().trailing_zeros());
            let held = move |at, stack| buffer(at * u64::from(holder(at) % stacks == stack), size);
            let program = move |at| Vec::from_iter((0..stacks).map(|stack| held(at, stack)));
            ("moving", Box::new(program), Some(rate))
        }
        18 => {
            let program = move |at| vec![blocks(50_000 - at, size * 4), blocks(at, size)];
            ("beside a shrinking site", Box::new(program), Some(rate))
        }
        _ => {
            let program = move |at| {
                vec![
                    blocks(at % period, 5000),
                    buffer(at / sparse * sparse, size),
                ]
            };
            ("doubling beside a sawtooth", Box::new(program), Some(rate))
        }
    }
}

/// A queue of `len` entries of random sizes from random stacks, some of them rare.
fn queue(mut random: Random, len: u64, stacks: u64) -> Program {
    let (mut entries, mut held) = (Vec::new(), vec![Usage::default(); stacks as usize]);
    Box::new(move |at| {
        while (entries.len() as u64) < at {
            let most = random.between(0, stacks - 1);
            let (stack, size) = (random.between(0, most) as usize, random.between(1, 500));
            held[stack] += blocks(1, size);
            entries.push((stack, size));
            if let Some(oldest) = entries.len().checked_sub(len as usize + 1) {
                let (stack, size) = entries[oldest];
                held[stack].bytes -= size;
                held[stack].blocks -= 1;
            }
        }
        held.clone()
    })
}

/// Adds blocks in flight to the first stack: up to a fiftieth of what it has gained after 1,000
/// iterations, and at least a few bytes.
fn with_noise(seed: u64, mut program: Program) -> Program {
    let mut twin = shape(seed).1;
    let start = twin(0)[0].bytes;
    let most = twin(1000)[0].bytes.abs_diff(start) / 50 + 8;
    let mut random = Random(!seed);
    Box::new(move |at| {
        let mut held = program(at);
        held[0] += blocks(random.between(0, 1), random.between(0, most));
        held
    })
}

#[test]
fn synthetic_curves_give_no_false_leak_and_miss_none() {
    let count = std::env::var("CURVES").map_or(200, |text| text.parse().unwrap());
    let mut wrong = Vec::new();
    for seed in 0..count {
        let (name, program, expected) = shape(seed);
        let is_noisy = !(seed / SHAPES).is_multiple_of(4);
        let program = if is_noisy {
            with_noise(seed, program)
        } else {
            program
        };
        let slack = if name.contains("doubling") || name == "moving" {
            2.2
        } else {
            1.35
        };
        let (found, iterations) = judge(program);
        let is_right = match (found, expected) {
            (Some(found), Some(rate)) => (rate / slack..rate * slack).contains(&found),
            _ => found == expected,
        };
        if !is_right {
            wrong.push(format!(
                "{seed} {name} (noisy: {is_noisy}): {found:?} after {iterations}, not {expected:?}"
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_run_ends_as_soon_as_it_has_been_quiet_for_long_enough() {
    let ends_after = |full: u64| judge(Box::new(move |at| vec![blocks(at.min(full), 64)])).1;
    assert_eq!(ends_after(1), 1000);
    assert!((2000..3000).contains(&ends_after(500)));
}

/// Runs and idles in turn. The work adds `each` every `every` iterations, and a neighbour one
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
            iteration,
            time: Duration::from_micros(micros),
            counters: [theirs + each * (iteration / every) as i64, 0, 0, 0],
        };
        history.push(sample, &[]);
    };
    sample(0, 0);
    while iteration < BUDGET {
        let length = schedule.next_sample(iteration, Pace::Usual) - iteration;
        let time = 200 + length * 10;
        (iteration, micros) = (iteration + length, micros + time);
        sample(iteration, micros);
        micros += (time as f64 * (1.0 + 4.0 * schedule.fraction())) as u64;
        sample(iteration, micros);
    }
    attribute(&history, &history.counter(0))
}

#[test]
fn a_neighbours_growth_is_never_blamed_on_the_work() {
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
        assert!(
            (growth.per_iteration / rate - 1.0).abs() < 0.1,
            "{growth:?}"
        );
    }
}
