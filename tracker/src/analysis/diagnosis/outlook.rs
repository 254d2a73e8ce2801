//! What a leak costs and where it ends.

use std::collections::HashMap;

use super::gauge::{Curve, Curves, Gauge};
use crate::model::counters::Counter::{self, *};
use crate::model::counters::Counters;
use crate::model::diagnosis::{self, GrowingSite, Growth, Limit};
use crate::model::timeline::{Sample, Timeline};

const MOST_SITES: usize = 5;

pub(super) fn growth(curve: &Curve, curves: &Curves, samples: &[Sample]) -> Growth {
    let per_second = curve.trend.per_second;
    // The part of the run that the rate is of.
    let later = &samples[samples.len() / 3..];
    let requests = per_second_of(later, Requests).filter(|&it| it > 0.0);
    Growth {
        unit: curve.gauge.unit(),
        per_hour: per_second * 3600.0,
        per_request: requests.map(|it| per_second / it),
        response_time: response_time(samples),
        limit: first_limit(curve, curves, later),
    }
}

fn change(samples: &[Sample], counter: Counter) -> Option<f64> {
    let mut known = samples.iter().filter_map(|it| it.counters.get(counter));
    let first = known.next()?;
    Some(known.next_back()? as f64 - first as f64)
}

fn per_second_of(samples: &[Sample], counter: Counter) -> Option<f64> {
    let span = samples.last()?.at - samples.first()?.at;
    Some(change(samples, counter)? / span.as_secs_f64().max(1e-3))
}

/// It worsens if each third of the run is slower than the one before, and the last by a fifth.
fn response_time(samples: &[Sample]) -> Option<diagnosis::ResponseTime> {
    let mean = |third: usize| {
        let part = &samples[samples.len() * third / 3..samples.len() * (third + 1) / 3];
        let requests = change(part, TimedRequests).filter(|&it| it > 0.0)?;
        Some(change(part, ResponseTime)? / requests / 1e9)
    };
    let (early, middle, late) = (mean(0)?, mean(1)?, mean(2)?);
    Some(diagnosis::ResponseTime {
        early_seconds: early,
        late_seconds: late,
        worsens: early < middle && middle < late && late > early * 1.2,
    })
}

fn first_limit(curve: &Curve, curves: &Curves, later: &[Sample]) -> Option<Limit> {
    let (gauge, rate) = (curve.gauge, curve.trend.per_second);
    // A limit is met at a peak, not in a trough.
    let recent = &later[later.len() / 2..];
    let limit = |name, room: &dyn Fn(&Counters) -> Option<u64>, per_second: f64| {
        let room = recent.iter().filter_map(|it| room(&it.counters)).min()?;
        (per_second > 0.0).then(|| Limit {
            name,
            seconds_left: room as f64 / per_second,
        })
    };
    let only = |applies: bool, rate: f64| if applies { rate } else { 0.0 };
    let is_heap = matches!(
        gauge,
        Gauge::Heap | Gauge::NamedHeaps | Gauge::Native | Gauge::Free | Gauge::Unexplained
    );
    let is_mapped = !is_heap && gauge != Gauge::HandleCount;
    let ours = curves.per_second(Gauge::Ours);
    let memory = curves.per_second(Gauge::Touched).max(only(is_heap, rate)) + ours;
    let space =
        only(gauge.unit() == "bytes", rate).max(curves.per_second(Gauge::StackSpace)) + ours;
    let regions = only(is_mapped, per_second_of(later, Mappings).unwrap_or(0.0));
    let limits = [
        limit(
            "the control group's memory limit",
            &|it| it.room(CgroupLimit, CgroupWorkingSet),
            memory,
        ),
        limit(
            "the declared memory limit",
            &|it| it.room(DeclaredLimit, it.declared_usage()),
            memory,
        ),
        limit(
            "the end of the machine's available memory",
            &|it| it.get(SystemAvailable),
            memory,
        ),
        limit(
            "the limit on address space",
            &|it| it.room(VirtualLimit, Virtual),
            space,
        ),
        limit(
            "the limit on mappings",
            &|it| it.room(MappingLimit, Mappings),
            regions,
        ),
        limit(
            "the limit on threads",
            &|it| it.room(ThreadLimit, Threads),
            only(gauge == Gauge::ThreadCount, rate),
        ),
        limit(
            "the limit on handles",
            &|it| it.room(HandleLimit, Handles),
            only(gauge == Gauge::HandleCount, rate),
        ),
    ];
    let known = limits.into_iter().flatten();
    known.min_by(|a, b| a.seconds_left.total_cmp(&b.seconds_left))
}

/// The sites whose lowest level in the last third of the run is above their lowest from `seconds` on.
pub(super) fn growing_sites(
    timeline: &Timeline,
    samples: &[Sample],
    seconds: f64,
) -> Vec<GrowingSite> {
    let samples = &samples[samples.partition_point(|it| it.at.as_secs_f64() < seconds)..];
    let last_third = &samples[samples.len() * 2 / 3..];
    let (early, late) = (
        lowest_levels(samples, 1),
        lowest_levels(last_third, last_third.len()),
    );
    let mut sites = Vec::new();
    for level in samples.last().iter().flat_map(|it| &it.sites) {
        let low = |levels: &HashMap<u32, u64>| levels.get(&level.site).copied().unwrap_or(0);
        if low(&late) > low(&early) {
            sites.push(GrowingSite {
                // Without what it holds only for the moment.
                grew_bytes: (level.bytes - low(&early))
                    .min((low(&late) - low(&early)).saturating_mul(3) / 2),
                bytes: level.bytes,
                frames: timeline.sites.get(&level.site).cloned().unwrap_or_default(),
            });
        }
    }
    sites.sort_by_key(|it| std::cmp::Reverse(it.grew_bytes));
    let largest = sites.first().map_or(0, |it| it.grew_bytes);
    sites.retain(|it| it.grew_bytes >= largest / 50);
    sites.truncate(MOST_SITES);
    sites
}

/// Of the sites that at least `fewest` samples list. One that is not listed is small or empty.
fn lowest_levels(samples: &[Sample], fewest: usize) -> HashMap<u32, u64> {
    let mut levels = HashMap::<u32, (u64, usize)>::new();
    for level in samples.iter().flat_map(|it| &it.sites) {
        let (lowest, count) = levels.entry(level.site).or_insert((u64::MAX, 0));
        (*lowest, *count) = (level.bytes.min(*lowest), *count + 1);
    }
    let always = levels
        .into_iter()
        .filter(|(_, (_, count))| *count >= fewest);
    always.map(|(site, (lowest, _))| (site, lowest)).collect()
}
