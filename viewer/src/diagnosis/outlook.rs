//! What a leak costs and where it ends.

use heaplens_analysis::model::counters::Counter::{self, *};
use heaplens_analysis::model::counters::Counters;
use heaplens_analysis::model::timeline::Sample;

use super::gauge::{Curve, Curves, Gauge};
use super::verdict::{self, Growth, Limit};

/// What heaplens keeps for each block. Its own resident memory tells less, as reading debug info
/// raises that by far more in a short run.
const BYTES_PER_RECORD: f64 = 32.0;

/// `rate` is for each millisecond.
pub(super) fn growth(curve: &Curve, rate: f64, curves: &Curves, samples: &[Sample]) -> Growth {
    let per_second = rate * 1e3;
    // The part of the run that the rate is of.
    let later = &samples[samples.len() / 3..];
    let requests = per_second_of(later, Requests).filter(|&it| it > 0.0);
    Growth {
        unit: curve.gauge.unit(),
        per_hour: per_second * 3600.0,
        per_request: requests.map(|it| per_second / it),
        response_time: response_time(samples),
        limit: first_limit(curve.gauge, per_second, curves, later),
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

/// It worsens if the last third of the run is slower than the first by a fifth.
fn response_time(samples: &[Sample]) -> Option<verdict::ResponseTime> {
    let mean = |third: usize| {
        let part = &samples[samples.len() * third / 3..samples.len() * (third + 1) / 3];
        let requests = change(part, TimedRequests).filter(|&it| it > 0.0)?;
        Some(change(part, ResponseTime)? / requests / 1e9)
    };
    let (early, late) = (mean(0)?, mean(2)?);
    Some(verdict::ResponseTime {
        early_seconds: early,
        late_seconds: late,
        worsens: late > early * 1.2,
    })
}

fn first_limit(gauge: Gauge, rate: f64, curves: &Curves, later: &[Sample]) -> Option<Limit> {
    let per_second = |gauge| curves.rate(gauge) * 1e3;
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
    let ours = per_second(Gauge::Blocks) * BYTES_PER_RECORD;
    // Snapshots leave pages resident too, so a heap goes by its own rate.
    let overhead = per_second_of(later, HeapOverhead)
        .filter(|_| ours > 0.0)
        .unwrap_or(0.0);
    let memory = ours
        + if is_heap {
            rate + overhead.max(0.0)
        } else {
            per_second(Gauge::Touched)
        };
    let space = only(gauge.unit() == "bytes", rate).max(per_second(Gauge::StackSpace)) + ours;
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
