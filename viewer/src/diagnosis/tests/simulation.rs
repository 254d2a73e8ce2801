//! The shapes as runs of 20 seconds to an hour, which get the real diagnosis.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use heaplens_analysis::model::counters::Counter;
use heaplens_analysis::model::timeline::{
    LISTED_SITES, Sample, SiteLevel, SnapshotEvent, Timeline,
};
use heaplens_analysis::trend::census::Censuses;
use heaplens_analysis::trend::history::SiteKey;
use heaplens_analysis::trend::parts::DraftFinding;
use heaplens_analysis::usage::Usage;
use heaplens_simulation::heap::Heap;
use heaplens_simulation::shapes::{self, Reach, Work};
use heaplens_simulation::{Random, assert_rarely_wrong};

use crate::diagnosis::findings::{CensusSource, NoCensus};
use crate::diagnosis::verdict::{Finding, Kind};
use crate::diagnosis::{censuses, diagnose_with};

const MAX_WRONG: f64 = 0.02;
/// The shapes whose leak is a table that doubles, from empty.
const DOUBLING: [u64; 3] = [4, 7, 8];

struct MadeUpCensuses(Rc<Censuses>);

impl CensusSource for MadeUpCensuses {
    fn censuses(&self) -> &Censuses {
        &self.0
    }

    fn lost(&self) -> Vec<Finding> {
        Vec::new()
    }

    fn describe(&self, parts: Vec<DraftFinding>) -> Vec<Finding> {
        let finding = |DraftFinding { found, .. }| Finding { found, table: None };
        parts.into_iter().map(finding).collect()
    }

    fn problem(&self) -> Option<String> {
        None
    }

    fn compared(&self) -> (PathBuf, Option<PathBuf>) {
        Default::default()
    }
}

/// A timeline with the snapshots of a monitor that finds each to take 5 to 150 ms.
fn planned(end: u64, random: &mut Random) -> Timeline {
    let mut timeline = super::empty_timeline();
    timeline.folder = Some(PathBuf::new());
    let (mut at, took) = (1000, random.spread(5, 150));
    while at < end {
        timeline.snapshots.push(SnapshotEvent {
            at: Duration::from_millis(at),
            took: None,
            trigger: "trend".into(),
            file: Some("census".into()),
            note: None,
        });
        at += took + (at / 8).max(500).max(took * 33);
    }
    timeline
}

fn sample(heap: &Heap, earlier: &[SiteLevel]) -> (Sample, Vec<SiteLevel>) {
    let level = |(site, usage): (SiteKey, Usage)| SiteLevel {
        site: site.stack.0,
        bytes: usage.bytes,
        blocks: usage.blocks,
    };
    let all: Vec<_> = heap.sites().into_iter().map(level).collect();
    let before = |site: &SiteLevel| {
        earlier
            .iter()
            .find(|old| old.site == site.site)
            .map_or(0, |old| old.bytes)
    };
    let mut sites = all.clone();
    if sites.len() > 2 * LISTED_SITES {
        sites.sort_by_key(|site| Reverse(site.bytes));
        sites[LISTED_SITES..]
            .sort_by_cached_key(|site| Reverse(site.bytes.saturating_sub(before(site))));
        sites.truncate(2 * LISTED_SITES);
    }
    sites.sort_by_key(|site| Reverse(site.bytes));
    let mut sample = Sample {
        at: heap.now,
        sites,
        ..Sample::default()
    };
    sample.counters.set(Counter::HeapBytes, heap.total.bytes);
    (sample, all)
}

fn run(
    mut heap: Heap,
    mut work: Work,
    iterations: u64,
    has_censuses: bool,
    mut random: Random,
) -> Kind {
    let end = random.spread(20_000, 3_600_000);
    let mut timeline = planned(end, &mut random);
    let chosen: Vec<_> = censuses::choose(&timeline, end)
        .into_iter()
        .map(|(at, _)| at)
        .collect();
    let mut rounds = censuses::rounds(chosen.iter().copied(), end)
        .into_iter()
        .peekable();
    let (mut censuses, mut next_sample, mut earlier) = (Censuses::default(), 0, Vec::new());
    for iteration in 1..=iterations {
        let now = end * iteration / iterations;
        while let Some(round) = rounds.next_if(|&end| end < now) {
            heap.rounds.push(round);
            if chosen.contains(&round) {
                censuses.push(heap.census());
            }
        }
        while next_sample < now {
            heap.now = Duration::from_millis(next_sample);
            let (sample, all) = sample(&heap, &earlier);
            timeline.samples.push(sample);
            if next_sample < end / 3 {
                earlier = all;
            }
            next_sample += end * random.between(75, 125) / 20_000;
        }
        heap.now = Duration::from_millis(now);
        work(&mut heap, iteration);
    }
    let censuses = Rc::new(censuses);
    let read = |_: &Timeline, _| {
        if has_censuses {
            Ok(Box::new(MadeUpCensuses(Rc::clone(&censuses))) as Box<dyn CensusSource>)
        } else {
            Err(NoCensus::NotAskedFor)
        }
    };
    diagnose_with(&[timeline], &read)[0].kind
}

/// As for a check, a cache is full within the first quarter of the run, and a leak has begun by half.
fn reach(random: &mut Random) -> Reach {
    let least = random.spread(1_000, 20_000);
    Reach {
        min: least,
        max: least / 2,
    }
}

fn try_leak(seed: u64, kind: u64, has_censuses: bool) -> Option<String> {
    let (mut random, mut heap) = (Random(seed), Heap::default());
    let reach = reach(&mut random);
    let (name, work, rate) = shapes::leaky(kind, random.fork(), reach, &mut heap);
    // A few steps count from 16 KiB on.
    let iterations = if DOUBLING.contains(&kind) {
        reach.min.max((64e3 / rate) as u64)
    } else {
        reach.min
    };
    let kind = run(heap, work, iterations, has_censuses, random);
    (kind != Kind::HeapLeak).then(|| format!("{seed} {name}: {kind:?}"))
}

fn try_healthy(seed: u64, has_censuses: bool) -> Option<String> {
    let (mut random, mut heap) = (Random(!seed), Heap::default());
    let reach = reach(&mut random);
    let (name, work) = shapes::healthy(seed % shapes::HEALTHY, random.fork(), reach, &mut heap);
    let kind = run(heap, work, reach.min, has_censuses, random);
    kind.is_leak().then(|| format!("{seed} {name}: {kind:?}"))
}

#[test]
fn few_leaks_are_missed() {
    assert_rarely_wrong("runs missed", MAX_WRONG, |seed| {
        try_leak(seed, seed % shapes::LEAKY, true)
    });
}

#[test]
fn few_healthy_runs_are_called_leaks() {
    assert_rarely_wrong("runs with a false alarm", MAX_WRONG, |seed| {
        try_healthy(seed, true)
    });
}

#[test]
fn without_references_few_tables_that_double_are_missed() {
    assert_rarely_wrong("tables missed", MAX_WRONG, |seed| {
        try_leak(seed, DOUBLING[seed as usize % DOUBLING.len()], false)
    });
}

#[test]
fn without_references_few_healthy_runs_are_called_leaks() {
    assert_rarely_wrong("false alarms without references", MAX_WRONG, |seed| {
        try_healthy(seed, false)
    });
}
