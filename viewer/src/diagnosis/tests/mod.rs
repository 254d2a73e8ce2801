//! Simulated runs, from seconds to days.

mod causes;
mod endings;
mod reports;
mod shapes;
mod simulation;

use std::f64::consts::TAU;
use std::time::{Duration, UNIX_EPOCH};

use heaplens_analysis::model::counters::Counter::{self, *};
use heaplens_analysis::model::counters::{Counters, OtherProcess};
use heaplens_analysis::model::timeline::{End, Phase, Run, Sample, SiteLevel, Timeline};

use super::verdict::{Diagnosis, Kind};

const DAY: f64 = 86_400.0;
const MB: f64 = 1e6;

/// From -1 to 1, and the same for the same arguments.
fn noise(seed: u64, index: u64) -> f64 {
    let mut bits = (seed << 32 | index)
        .wrapping_add(1)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    ((bits ^ bits >> 29) >> 11) as f64 / (1u64 << 52) as f64 - 1.0
}

fn empty_timeline() -> Timeline {
    Timeline::new(Run {
        id: "shop-1".into(),
        program: "shop".into(),
        process_id: 7,
        started: UNIX_EPOCH,
        watched: false,
    })
}

/// A healthy process, but for the figures that `at` gives for each time.
fn simulate(
    seconds: f64,
    samples: u64,
    mut at: impl FnMut(f64) -> Vec<(Counter, f64)>,
) -> Timeline {
    let mut timeline = empty_timeline();
    for index in 0..=samples {
        let time = seconds * index as f64 / samples as f64;
        let mut counters = Counters::default();
        let healthy = [
            (HeapBytes, 20.0 * MB),
            (NativeBytes, MB),
            (Threads, 8.0),
            (Handles, 20.0),
        ];
        for (counter, value) in healthy.into_iter().chain(at(time)) {
            counters.set(counter, value as u64);
        }
        timeline.samples.push(Sample {
            at: Duration::from_secs_f64(time),
            counters,
            ..Sample::default()
        });
    }
    timeline
}

fn diagnose(timelines: &[Timeline]) -> Vec<Diagnosis> {
    super::diagnose_with(timelines, &|_, _| {
        Err(super::findings::NoCensus::NotAskedFor)
    })
}

fn main_of(timeline: Timeline) -> Diagnosis {
    diagnose(&[timeline]).remove(0)
}

fn kinds(timelines: &[Timeline]) -> Vec<Kind> {
    diagnose(timelines).iter().map(|found| found.kind).collect()
}
