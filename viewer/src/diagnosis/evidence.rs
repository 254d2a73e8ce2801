//! Says in plain words what a cause rests on.

use heaplens_analysis::figures::span;
use heaplens_analysis::model::counters::Counter::{self, *};
use heaplens_analysis::model::timeline::{Sample, Timeline};

use super::causes::Cause;
use super::course::Shape;
use super::findings::NoCensus;
use super::gauge::{Curve, Curves, Gauge};
use super::phrases::{amount, list};
use super::series::milliseconds;
use super::verdict::{Growth, Kind};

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

    pub fn evidence(&self, growth: Option<&Growth>) -> Vec<String> {
        let mut lines = growth.map_or(Vec::new(), outlook);
        lines.extend(self.cause.curve.map(|it| self.course(it)));
        lines.extend(self.cause.curve.and_then(|it| self.detail(it)));
        let effects: Vec<_> = self
            .cause
            .effects
            .iter()
            .filter(|it| it.course.rise() > 0)
            .map(|it| format!("{} ({})", it.gauge.title(), ends(it)))
            .collect();
        if !effects.is_empty() {
            lines.push(format!("with it rose {}", list(&effects)));
        }
        lines.extend(self.unmoved());
        let interval = self
            .samples
            .last()
            .and_then(|it| it.counters.get(SampleInterval));
        lines.extend(interval.map(|it| {
            let interval = amount("bytes", it as f64);
            format!("the heap is sampled every {interval}, so its figures are estimates, and growth of a few such steps counts as unattributed")
        }));
        lines.extend(growth.and(self.cause.curve).and_then(|it| self.phases(it)));
        lines
    }

    fn course(&self, curve: &Curve) -> String {
        let (course, title) = (&curve.course, curve.gauge.title());
        let show = |level: i64| amount(curve.gauge.unit(), level as f64);
        let time = |milliseconds: u64| span(milliseconds as f64 / 1e3);
        let end = curve.series.0.last().map_or(0, |it| it.at);
        match (self.cause.kind, course.shape) {
            (Kind::Load, _) => format!(
                "{title} reaches {} and falls back by up to {}, and its troughs do not keep rising",
                show(course.highest),
                show(course.swing)
            ),
            (Kind::Cache, Shape::Growing(_)) => {
                format!(
                    "{title} rose {}, but what holds it has stopped gaining",
                    ends(curve)
                )
            }
            (Kind::Cache | Kind::Fragmentation, Shape::LevelsOff) => format!(
                "{title} rose {} in the first {}, and has been level for {} since",
                ends(curve),
                time(course.settled),
                time(end - course.settled)
            ),
            (_, Shape::Growing(growth)) if growth.is_stepped => {
                format!("{title} rose {} in a few steps", ends(curve))
            }
            (_, Shape::Growing(_) | Shape::Unsettled) => {
                let step = course.floor.len().div_ceil(4);
                let troughs = course.floor.iter().rev().step_by(step).rev();
                let troughs = troughs.map(|it| format!("{} at {}", show(it.level), time(it.at)));
                let adjusted = if course.is_load_adjusted {
                    ", less what follows the load,"
                } else {
                    ""
                };
                format!(
                    "the troughs of {title}{adjusted} rise: {}",
                    list(&troughs.collect::<Vec<_>>())
                )
            }
            _ => format!(
                "in all, {title} was {} early in the run, {} at its highest and {} late in it",
                show(course.early.level),
                show(course.highest),
                show(course.late.level)
            ),
        }
    }

    fn detail(&self, curve: &Curve) -> Option<String> {
        Some(match (self.cause.kind, curve.follows_load) {
            (Kind::Load, Some(correlation)) => {
                format!("it follows the rate of requests, with a correlation of {:.2}", correlation)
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
                let rises = kinds.into_iter().filter_map(|(it, name)| Some((self.rise(it)?, name)));
                let (rise, name) = rises.max()?;
                format!("{} of the new handles are {name}", amount("handles", rise as f64))
            }
            (Kind::MappingLeak, _) => {
                let show = |counter| self.rise(counter).map(|it| amount("bytes", it as f64));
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
        let later = &self.samples[self.samples.len() / 20..];
        let mut known = later.iter().filter_map(|it| it.counters.get(counter));
        let first = known.next()?;
        Some(known.next_back()?.saturating_sub(first))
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
        for gauge in others
            .into_iter()
            .filter(|&it| Some(it) != self.cause.curve.map(|it| it.gauge))
        {
            match self.curves.get(gauge) {
                // Its estimate may hide what the allocator's figures show.
                Some(_)
                    if gauge == Gauge::Heap
                        && self.curves.is_sampled
                        && self.cause.kind == Kind::Unattributed => {}
                None => unknown.push(gauge.title().to_owned()),
                Some(it) if matches!(it.course.shape, Shape::Level | Shape::LevelsOff) => {
                    level.push(format!("{} ({})", gauge.title(), self.latest(it)))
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

    /// As the timeline has it, and so as a chart of that shows it.
    fn latest(&self, curve: &Curve) -> String {
        let (gauge, end) = (curve.gauge, curve.series.0.last().map_or(0, |it| it.at));
        let mut known = self
            .samples
            .iter()
            .rev()
            .skip_while(|it| milliseconds(it) > end)
            .filter_map(|it| Some((gauge.read(&it.counters)?, it)));
        let Some((level, sample)) = known.next() else {
            return String::new();
        };
        let show = |level: u64| amount(gauge.unit(), level as f64);
        match sample
            .counters
            .get(SampleInterval)
            .filter(|_| gauge == Gauge::Heap)
        {
            Some(interval) if level < interval => {
                format!("too small to show in samples of {}", show(interval))
            }
            Some(_) => format!("about {}", show(level)),
            None => show(level),
        }
    }

    /// The phase that has the most of the net growth, by name, as phases can recur.
    fn phases(&self, curve: &Curve) -> Option<String> {
        let (phases, points) = (&self.timeline.phases, &curve.series.0);
        let level = |seconds: f64| {
            points[points
                .partition_point(|it| (it.at as f64) < seconds * 1e3)
                .min(points.len() - 1)]
            .level as f64
        };
        let mut rises = std::collections::BTreeMap::<&str, f64>::new();
        for (index, phase) in phases.iter().enumerate() {
            let end = phases
                .get(index + 1)
                .map_or(f64::MAX, |it| it.at.as_secs_f64());
            *rises.entry(&phase.name).or_default() += level(end) - level(phase.at.as_secs_f64());
        }
        let (name, rise) = rises.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        (rise > 0.0).then(|| {
            format!(
                "it rose most in the phase \"{name}\", by {}",
                amount(curve.gauge.unit(), rise)
            )
        })
    }
}

/// For a program that exited with less than half of its highest heap.
pub(super) fn freed_peak(timeline: &Timeline) -> Option<String> {
    let last = &timeline.samples.last()?.counters;
    let (peak, left) = (last.get(HeapPeak)?, last.get(HeapBytes)?);
    // On a sampled heap the counter has only the blocks that were recorded.
    let levels = timeline
        .samples
        .iter()
        .filter_map(|it| it.counters.get(HeapBytes));
    let peak = levels.fold(peak, u64::max);
    let [highest, rest] = [peak, left].map(|it| amount("bytes", it as f64));
    (timeline.end.as_ref()?.cause == "exit" && left < peak / 2).then(|| {
        format!("the Rust heap's peak was {highest}, and {rest} was left when the program exited")
    })
}

pub(super) fn no_looks(cause: &NoCensus) -> String {
    let why = match cause {
        NoCensus::NotAskedFor => {
            "to get them, use `cargo heaplens run`, or set HEAPLENS_SNAPSHOT_TREND=on"
        }
        NoCensus::Sampled => "they need a run without HEAPLENS_SAMPLE",
        NoCensus::NoneInTime => {
            "the folder has no snapshot of the trend from the part of the run that is judged"
        }
        NoCensus::Failed(why) => why,
    };
    format!("there are no types or holders: {why}")
}

/// `from 1 MB to 5 MB`
fn ends(curve: &Curve) -> String {
    let [early, late] = [curve.course.early, curve.course.late]
        .map(|it| amount(curve.gauge.unit(), it.level as f64));
    format!("from {early} to {late}")
}

fn outlook(growth: &Growth) -> Vec<String> {
    let show = |value| match growth.unit {
        "bytes" => amount("bytes", value),
        unit => format!("{} {unit}", amount(unit, value)),
    };
    let per_request = growth
        .per_request
        .map(|it| format!(", or {} per request", show(it)));
    let mut lines = vec![format!(
        "the rate is {} per hour{}",
        show(growth.per_hour),
        per_request.unwrap_or_default()
    )];
    lines.extend(growth.response_time.map(|it| {
        let verb = if it.worsens {
            "worsens"
        } else {
            "does not worsen"
        };
        let (early, late) = (span(it.early_seconds), span(it.late_seconds));
        format!(
            "response time {verb}: {early} in the first third of the run, and {late} in the last"
        )
    }));
    lines.extend(growth.limit.as_ref().map(|it| {
        format!(
            "at this rate, heaplens's own memory included, it reaches {} in {}",
            it.name,
            span(it.seconds_left)
        )
    }));
    lines
}
