//! Says in plain words what a cause rests on.

use heaplens_analysis::figures::{count, span};
use heaplens_analysis::model::counters::Counter::{self, *};
use heaplens_analysis::model::timeline::{Sample, Timeline};

use super::causes::Cause;
use super::curves::{Curve, Curves};
use super::forecast;
use super::gauge::Gauge;
use super::phrases::{Unit, list};
use super::series::{latest, milliseconds, readings};
use super::stats::Shape;
use super::verdict::{Forecast, Kind};

pub(super) struct Case<'a> {
    pub timeline: &'a Timeline,
    pub samples: &'a [Sample],
    pub curves: &'a Curves,
    pub cause: &'a Cause<'a>,
    /// The main finding is of lost blocks.
    pub has_lost: bool,
    pub has_findings: bool,
}

impl Case<'_> {
    pub fn summary(&self) -> String {
        let Some(curve) = self.cause.curve else {
            return "nothing keeps growing".into();
        };
        let title = curve.gauge.title();
        match (self.cause.kind, curve.gauge) {
            (Kind::ThreadLeak, Gauge::ThreadCount) => "threads are started and never end".into(),
            (Kind::ThreadLeak, _) => "the stacks of threads pile up, as when threads end and are neither joined nor detached".into(),
            (Kind::HandleLeak, _) => "handles are opened and never closed".into(),
            (Kind::NativeLeak, _) => "memory from `malloc` keeps growing outside the Rust heap".into(),
            (Kind::MappingLeak, _) => "mappings outside the allocator keep growing".into(),
            (Kind::Fragmentation, _) => "the allocator takes more memory though the program uses no more".into(),
            (Kind::Unattributed, _) => "memory keeps growing, and no allocator's figures say what it is".into(),
            (Kind::Cache, _) => format!("{title} grew and then levelled off"),
            (Kind::Load, _) => format!("{title} rises and falls with the work"),
            (Kind::Undecided, _) if self.has_lost && self.cause.rate == 0.0 => "blocks were lost, but that was seen only once".into(),
            (Kind::Undecided, _) => format!("{title} is still growing, but the run is too short to tell why"),
            _ if self.has_lost => "blocks are lost".into(),
            _ => format!("{title} keeps growing"),
        }
    }

    pub fn evidence(&self, forecast: Option<&Forecast>) -> Vec<String> {
        let Cause { curve, effects, .. } = self.cause;
        let mut lines = forecast.map_or(Vec::new(), forecast_lines);
        lines.extend(curve.map(|curve| self.shape(curve)));
        lines.extend(curve.and_then(|curve| self.detail(curve)));
        let risen = effects.iter().filter(|curve| curve.stats.rise() > 0);
        let describe = |curve: &&Curve| format!("{} ({})", curve.gauge.title(), ends(curve));
        let risen: Vec<_> = risen.map(describe).collect();
        lines.extend((!risen.is_empty()).then(|| format!("with it rose {}", list(&risen))));
        lines.extend(self.unmoved());
        lines.extend(latest(self.samples, SampleInterval).map(|interval| {
            let interval = Unit::Bytes.amount(interval as f64);
            format!("the heap is sampled every {interval}, so its figures are estimates, and growth of a few such steps counts as unattributed")
        }));
        lines.extend(forecast.and(*curve).and_then(|curve| self.phases(curve)));
        lines
    }

    fn shape(&self, curve: &Curve) -> String {
        let (stats, title) = (&curve.stats, curve.gauge.title());
        let show = |level: i64| curve.gauge.unit().amount(level as f64);
        let time = |milliseconds: u64| span(milliseconds as f64 / 1e3);
        let (end, ends) = (curve.end(), ends(curve));
        match (self.cause.kind, stats.shape) {
            (Kind::Load, _) => format!(
                "{title} reaches {} and falls back by up to {}, and its troughs do not keep rising",
                show(stats.highest),
                show(stats.swing)
            ),
            (Kind::Cache, Shape::Growing(_)) => {
                format!("{title} rose {ends}, but what holds it has stopped gaining")
            }
            (Kind::Cache | Kind::Fragmentation, Shape::LevelsOff) => format!(
                "{title} rose {ends} in the first {}, and has been level for {} since",
                time(stats.settled),
                time(end - stats.settled)
            ),
            (_, Shape::Growing(growth)) if growth.is_stepped => {
                format!("{title} rose {ends} in a few steps")
            }
            (_, Shape::Growing(_) | Shape::Unsettled) => {
                let step = stats.floor.len().div_ceil(4);
                let troughs = stats.floor.iter().rev().step_by(step).rev();
                let troughs =
                    troughs.map(|point| format!("{} at {}", show(point.level), time(point.at)));
                let troughs = list(&troughs.collect::<Vec<_>>());
                if stats.is_load_adjusted {
                    format!("the troughs of {title}, less what follows the load, rise: {troughs}")
                } else {
                    format!("the troughs of {title} rise: {troughs}")
                }
            }
            _ => format!(
                "in all, {title} was {} early in the run, {} at its highest and {} late in it",
                show(stats.early.level),
                show(stats.highest),
                show(stats.late.level)
            ),
        }
    }

    fn detail(&self, curve: &Curve) -> Option<String> {
        Some(match (self.cause.kind, curve.follows_load) {
            (Kind::Load, Some(correlation)) => {
                format!("it follows the rate of requests, with a correlation of {correlation:.2}")
            }
            (Kind::Load, None) => "the program reports no load, so that this is the work is an assumption".into(),
            (Kind::Undecided, _) if self.cause.rate > 0.0 => {
                "the load rose along with it and has not fallen yet: watch until it has".into()
            }
            (Kind::Undecided, _) if self.has_lost => "a longer run shows whether it happens again".into(),
            (Kind::Undecided, _) => "the growth is slowing, or began late: watch for longer".into(),
            (Kind::HandleLeak, _) => {
                let kinds = [
                    (FileHandles, "files"),
                    (SocketHandles, "sockets"),
                    (PipeHandles, "pipes"),
                    (EventHandles, "event descriptors"),
                    (OtherHandles, "of other kinds"),
                ];
                let rises = kinds.into_iter().filter_map(|(counter, name)| Some((self.rise(counter)?, name)));
                let (rise, name) = rises.max()?;
                format!("{} of the new handles are {name}", Unit::Handles.amount(rise as f64))
            }
            (Kind::MappingLeak, _) => {
                let show = |counter| self.rise(counter).map(|rise| Unit::Bytes.amount(rise as f64));
                format!(
                    "address space rose by {}, committed memory by {} and private memory by {}",
                    show(Virtual)?,
                    show(Committed)?,
                    show(Private)?
                )
            }
            (Kind::Fragmentation, _) => {
                format!("the allocator's footprint rose with it, {}", ends(self.curves.get(Gauge::Footprint)?))
            }
            (Kind::NativeLeak, _) if !self.has_findings => "`heaplens::track_native!()` records where C and C++ code allocates".into(),
            (Kind::Unattributed, _) if self.timeline.run.watched => {
                "from outside, a heap leak, fragmentation and anonymous mappings look alike: run the program \
                 with the tracker and HEAPLENS_DIR"
                    .into()
            }
            (Kind::Unattributed, _) => "it may be fragmentation, C code's memory, or blocks that were not recorded; \
                 for an allocator other than glibc's, `heaplens::set_allocator_figures` tells the first apart"
                .into(),
            _ => return None,
        })
    }

    fn rise(&self, counter: Counter) -> Option<u64> {
        let change = forecast::change(&self.samples[self.samples.len() / 20..], counter)?;
        Some(change.max(0.0) as u64)
    }

    /// What rules the other kinds out, and what could not be seen.
    fn unmoved(&self) -> Vec<String> {
        let others = [
            Gauge::Heap,
            Gauge::Native,
            Gauge::Free,
            Gauge::AnonymousSpace,
            Gauge::FileSpace,
            Gauge::ThreadCount,
            Gauge::HandleCount,
        ];
        let (mut level, mut unknown) = (Vec::new(), Vec::new());
        let main = self.cause.curve.map(|curve| curve.gauge);
        // The estimate of a sampled heap may hide what the allocator's figures show.
        let is_heap_vague = self.curves.is_sampled && self.cause.kind == Kind::Unattributed;
        for gauge in others.into_iter().filter(|&gauge| Some(gauge) != main) {
            match self.curves.get(gauge) {
                Some(_) if gauge == Gauge::Heap && is_heap_vague => {}
                None => unknown.push(gauge.title().to_owned()),
                Some(curve) if matches!(curve.stats.shape, Shape::Level | Shape::LevelsOff) => {
                    level.push(format!("{} ({})", gauge.title(), self.final_level(curve)))
                }
                Some(_) => {}
            }
        }
        let lists = [("not growing", level), ("not known", unknown)];
        let filled = lists.into_iter().filter(|(_, items)| !items.is_empty());
        filled
            .map(|(title, items)| format!("{title}: {}", list(&items)))
            .collect()
    }

    /// The last reading, not smoothed, so that it agrees with a chart of the timeline.
    fn final_level(&self, curve: &Curve) -> String {
        let (gauge, end) = (curve.gauge, curve.end());
        let judged = self
            .samples
            .partition_point(|sample| milliseconds(sample) <= end);
        let mut judged = self.samples[..judged].iter().rev();
        let known = judged.find_map(|sample| Some((gauge.read(&sample.counters)?, sample)));
        let Some((level, sample)) = known else {
            return String::new();
        };
        let show = |level: u64| gauge.unit().amount(level as f64);
        let interval = sample.counters.get(SampleInterval);
        match interval.filter(|_| gauge == Gauge::Heap) {
            Some(interval) if level < interval => {
                format!("too small to show in samples of {}", show(interval))
            }
            Some(_) => format!("about {}", show(level)),
            None => show(level),
        }
    }

    /// Names the phase with the most net growth. Phases of one name are added up.
    fn phases(&self, curve: &Curve) -> Option<String> {
        let (phases, points) = (&self.timeline.phases, &curve.series.0);
        let level = |seconds: f64| {
            let next = points.partition_point(|point| (point.at as f64) < seconds * 1e3);
            points[next.min(points.len() - 1)].level as f64
        };
        let mut rises = std::collections::BTreeMap::<&str, f64>::new();
        for (index, phase) in phases.iter().enumerate() {
            let next = phases.get(index + 1);
            let end = next.map_or(f64::MAX, |next| next.at.as_secs_f64());
            *rises.entry(&phase.name).or_default() += level(end) - level(phase.at.as_secs_f64());
        }
        let (name, rise) = rises.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let amount = curve.gauge.unit().amount(rise);
        (rise > 0.0).then(|| format!("it rose most in the phase \"{name}\", by {amount}"))
    }
}

/// For a program that exited with less than half of its highest heap.
pub(super) fn freed_peak(timeline: &Timeline) -> Option<String> {
    let last = &timeline.samples.last()?.counters;
    let (peak, left) = (last.get(HeapPeak)?, last.get(HeapBytes)?);
    // On a sampled heap the counter has only the blocks that were recorded.
    let peak = readings(&timeline.samples, HeapBytes).fold(peak, u64::max);
    let [highest, rest] = [peak, left].map(|bytes| Unit::Bytes.amount(bytes as f64));
    (timeline.end.as_ref()?.cause == "exit" && left < peak / 2).then(|| {
        format!("the Rust heap's peak was {highest}, and {rest} was left when the program exited")
    })
}

/// `from 1 MB to 5 MB`
fn ends(curve: &Curve) -> String {
    let [early, late] = [curve.stats.early, curve.stats.late]
        .map(|point| curve.gauge.unit().amount(point.level as f64));
    format!("from {early} to {late}")
}

fn forecast_lines(forecast: &Forecast) -> Vec<String> {
    let show = |value| match forecast.unit {
        Unit::Bytes => Unit::Bytes.amount(value),
        unit => format!("{} {}", unit.amount(value), unit.name()),
    };
    let mut lines = vec![format!("the rate is {} per hour", show(forecast.per_hour))];
    if let Some(rate) = forecast.per_request {
        let is_rare = forecast.unit != Unit::Bytes && rate > 0.0 && rate <= 0.5;
        lines[0] += &if is_rare {
            format!(
                ", or one in {} requests",
                count(rate.recip().round() as u64)
            )
        } else {
            format!(", or {} per request", show(rate))
        };
    }
    if let Some(time) = forecast.response_time {
        let verb = if time.worsens {
            "worsens"
        } else {
            "does not worsen"
        };
        let (early, late) = (span(time.early_seconds), span(time.late_seconds));
        lines.push(format!(
            "response time {verb}: {early} in the first third of the run, and {late} in the last"
        ));
    }
    if let Some(limit) = &forecast.limit {
        let (name, time) = (limit.name, span(limit.seconds_left));
        lines.push(format!(
            "at this rate, heaplens's own memory included, it reaches {name} in {time}"
        ));
    }
    lines
}
