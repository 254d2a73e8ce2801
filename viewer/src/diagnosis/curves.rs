//! The curve of each gauge over a run.

use std::ops::Range;

use heaplens_analysis::model::counters::Counter::*;
use heaplens_analysis::model::counters::Counters;
use heaplens_analysis::model::timeline::{Sample, SnapshotEvent};
use heaplens_analysis::trend::curve::{Growth, JUDGED};
use heaplens_analysis::trend::statistics::level_at;
use itertools::Itertools;
use strum::IntoEnumIterator;

use super::gauge::Gauge;
use super::series::{Series, follows_at_once, latest, mean, milliseconds, readings};
use super::stats::{MIN_SAMPLES, Shape, Stats};

/// What glibc's cache of one thread can hold, from version 2.43 on. Before that it is under half.
const MAX_THREAD_CACHE: f64 = 544.0 * 1024.0;
/// With this share of their limit in use, handles have run out: the monitor needs a few itself.
const NEAR_HANDLE_LIMIT: f64 = 0.95;

pub(super) struct Curve {
    pub gauge: Gauge,
    pub series: Series,
    pub stats: Stats,
    /// Requests per second at each point.
    pub load: Option<Vec<f64>>,
    /// The correlation of the level with that.
    pub follows_load: Option<f64>,
}

impl Curve {
    /// `None` if too few samples have the gauge.
    fn new(gauge: Gauge, samples: &[Sample]) -> Option<Self> {
        let read = |counters: &Counters| gauge.read(counters);
        let has = |counter| latest(samples, counter).is_some();
        let series = match gauge {
            // It is then the bytes in use, which leave ours out already.
            Gauge::Unexplained if has(SampleInterval) && has(AllocatorInUse) => {
                Series::of(samples, read)
            }
            Gauge::Free | Gauge::Footprint | Gauge::Unexplained => {
                Series::without_own_frees(samples, read)
            }
            _ => Series::of(samples, read),
        };
        // A counter that went missing, as `NativeBytes` does at a pause, says nothing of the end.
        if series.0.last()?.at < milliseconds(&samples[samples.len() / 2]) {
            return None;
        }
        let load = series.load(samples);
        let errors = samples.iter().map(|sample| gauge.error(&sample.counters));
        let error = mean(&errors.collect::<Vec<_>>());
        let mut stats = Stats::of(&series, load.as_deref(), gauge.min_rise(), error)?;
        if gauge == Gauge::Native && may_be_thread_caches(&stats, samples) {
            stats.shape = Shape::Level;
        }
        let follows = |load| series.follows(load).max(follows_at_once(samples, read));
        Some(Self {
            follows_load: load.as_deref().map(follows),
            gauge,
            series,
            stats,
            load,
        })
    }

    /// The time of its last point.
    pub fn end(&self) -> u64 {
        self.series.0.last().map_or(0, |point| point.at)
    }
}

/// glibc counts the free blocks in each thread's cache as in use. The caches fill irregularly, so a
/// rise that they could hold counts only if it shows in most windows.
fn may_be_thread_caches(stats: &Stats, samples: &[Sample]) -> bool {
    let threads = readings(samples, Threads).max().unwrap_or(1);
    let is_steady = |growth: Growth| !growth.is_stepped && growth.rises > stats.floor.len() * 2 / 3;
    !stats.growth().is_some_and(is_steady)
        && stats.rise() as f64 <= threads as f64 * MAX_THREAD_CACHE
}

/// Handles that have run out stop growing, and can no longer be counted.
fn until_handles_ran_out(samples: &[Sample]) -> &[Sample] {
    let count = |sample: &Sample| sample.counters.get(Handles);
    let is_near = |sample: &Sample| {
        let figures = count(sample).zip(sample.counters.get(HandleLimit));
        figures.is_some_and(|(count, limit)| count as f64 >= limit as f64 * NEAR_HANDLE_LIMIT)
    };
    let has_run_out = |sample| is_near(sample) || count(sample).is_none();
    // Counting needs a descriptor, so the last count may be well below the limit.
    let last_known = samples.iter().rposition(|sample| count(sample).is_some());
    match samples.iter().position(is_near).or(last_known) {
        Some(end) if end >= MIN_SAMPLES && samples[end + 1..].iter().all(has_run_out) => {
            &samples[..=end]
        }
        _ => samples,
    }
}

/// Leaves out the samples that overlap a snapshot, which maps memory, opens files and allocates.
/// `None` if there are none such, or too few others.
pub(super) fn between_snapshots(
    samples: &[Sample],
    events: &[SnapshotEvent],
) -> Option<Vec<Sample>> {
    let count_until = |at| samples.partition_point(|sample| sample.at <= at);
    let mut is_clear = vec![true; samples.len()];
    for event in events {
        let first = count_until(event.at).saturating_sub(1);
        let end = event
            .took
            .map_or(first, |took| count_until(event.at + took));
        is_clear[first..end].fill(false);
    }
    let count = is_clear.iter().filter(|&&is_clear| is_clear).count();
    let clear = samples
        .iter()
        .zip(is_clear)
        .filter(|&(_, is_clear)| is_clear);
    let clear = clear.map(|(sample, _)| Sample {
        at: sample.at,
        counters: sample.counters.clone(),
        ..Sample::default()
    });
    (MIN_SAMPLES..samples.len())
        .contains(&count)
        .then(|| clear.collect())
}

/// The curves of the gauges that a run has.
pub(super) struct Curves {
    all: Vec<Curve>,
    /// The share of the Rust heap's growth that may show as C code's, since the allocator's
    /// rounding of sizes is estimated for glibc and unknown for others.
    pub rounding: f64,
    pub is_sampled: bool,
    /// When the first snapshot of each trigger began and ended. It makes heaplens's code resident,
    /// which counts as the program's.
    first_snapshots: Vec<Range<u64>>,
}

impl Curves {
    pub fn of(samples: &[Sample], snapshots: &[SnapshotEvent]) -> Self {
        let undisturbed = between_snapshots(samples, snapshots);
        let undisturbed = undisturbed.as_deref().unwrap_or(samples);
        let samples_for = |gauge| match gauge {
            // A snapshot does not disturb these.
            Gauge::Heap | Gauge::NamedHeaps | Gauge::Blocks | Gauge::ThreadCount => samples,
            Gauge::HandleCount => until_handles_ran_out(undisturbed),
            _ => undisturbed,
        };
        let curve = |gauge| Curve::new(gauge, samples_for(gauge));
        let is_glibc = readings(samples, HeapOverhead).next().is_some();
        let first_snapshots = snapshots.iter().unique_by(|event| &event.trigger);
        let first_snapshots = first_snapshots.map(|event| {
            let end = event.at + event.took.unwrap_or_default();
            event.at.as_millis() as u64..end.as_millis() as u64
        });
        Self {
            first_snapshots: first_snapshots.collect(),
            all: Gauge::iter().filter_map(curve).collect(),
            is_sampled: latest(samples, SampleInterval).is_some(),
            rounding: if is_glibc { 0.1 } else { 0.3 },
        }
    }

    pub fn get(&self, gauge: Gauge) -> Option<&Curve> {
        self.all.iter().find(|curve| curve.gauge == gauge)
    }

    pub fn shaped(&self, gauge: Gauge, shape: Shape) -> Option<&Curve> {
        self.get(gauge).filter(|curve| curve.stats.shape == shape)
    }

    pub fn growing(&self, gauge: Gauge) -> Option<&Curve> {
        let curve = self.get(gauge)?;
        (!self.has_stopped_filling(curve.stats.growth()?)).then_some(curve)
    }

    /// Between two doublings, a growing `Vec` shows only in the pages that it touches. Whether
    /// resident memory rose that way before the last step of this growth, and no longer does.
    pub fn has_stopped_filling(&self, growth: Growth) -> bool {
        let Some(touched) = self.get(Gauge::Touched).filter(|_| growth.is_stepped) else {
            return false;
        };
        let floor = &touched.stats.floor;
        let pace = |from: u64, to: u64| {
            (level_at(floor, to) - level_at(floor, from)) as f64 / (to - from).max(1) as f64
        };
        let (step, end) = (growth.last_rise, floor.last().map_or(0, |point| point.at));
        let (from, to) = (step * 6 / 10, step * 9 / 10);
        let earlier = self.first_snapshots.iter().filter(|span| span.start < to);
        let settled = earlier.map(|span| span.end).max().unwrap_or(0);
        let Some(undisturbed) = floor.iter().find(|point| (settled..to).contains(&point.at)) else {
            return false;
        };
        let before = pace(from.max(undisturbed.at), to);
        before >= growth.rate / 2.0 && pace(end - end / JUDGED, end) < before / 4.0
    }

    /// For each millisecond, or 0 if it does not grow.
    pub fn rate(&self, gauge: Gauge) -> f64 {
        let growth = self.get(gauge).and_then(|curve| curve.stats.growth());
        growth.map_or(0.0, |growth| growth.rate)
    }
}
