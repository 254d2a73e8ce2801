//! How fast a leak is, and which limit it will reach first.

use heaplens_analysis::model::counters::Counter::{self, *};
use heaplens_analysis::model::counters::Counters;
use heaplens_analysis::model::timeline::Sample;

use super::curves::Curves;
use super::gauge::Gauge;
use super::phrases::Unit;
use super::series::readings;
use super::verdict::{self, Forecast, Limit};

/// The size of heaplens's record of a block. Measuring its resident memory would overstate the
/// rate, since reading debug info adds far more than that in a short run.
const BYTES_PER_RECORD: f64 = 32.0;

/// `rate` is for each millisecond.
pub(super) fn of(gauge: Gauge, rate: f64, curves: &Curves, samples: &[Sample]) -> Forecast {
    let per_second = rate * 1e3;
    // The rate was measured after the first third.
    let later = &samples[samples.len() / 3..];
    let requests = per_second_of(later, Requests).filter(|&rate| rate > 0.0);
    Forecast {
        unit: gauge.unit(),
        per_hour: per_second * 3600.0,
        per_request: requests.map(|requests| per_second / requests),
        response_time: response_time(samples),
        limit: first_limit(gauge, per_second, curves, later),
    }
}

/// From the first sample that has the counter to the last.
pub(super) fn change(samples: &[Sample], counter: Counter) -> Option<f64> {
    let mut known = readings(samples, counter);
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
        let requests = change(part, TimedRequests).filter(|&count| count > 0.0)?;
        Some(change(part, ResponseTime)? / requests / 1e9)
    };
    let (early, late) = (mean(0)?, mean(2)?);
    Some(verdict::ResponseTime {
        early_seconds: early,
        late_seconds: late,
        worsens: late > early * 1.2,
    })
}

/// `rate` is for each second.
fn first_limit(gauge: Gauge, rate: f64, curves: &Curves, later: &[Sample]) -> Option<Limit> {
    use Gauge::*;
    let per_second = |gauge| curves.rate(gauge) * 1e3;
    let only = |applies: bool, rate: f64| if applies { rate } else { 0.0 };
    let is_heap = matches!(gauge, Heap | NamedHeaps | Native | Free | Unexplained);
    let records = per_second(Blocks) * BYTES_PER_RECORD;
    let overhead = per_second_of(later, HeapOverhead).filter(|_| records > 0.0);
    // Snapshots leave pages resident too, so for a heap its own rate is more exact.
    let of_heap = is_heap.then_some(rate + overhead.unwrap_or(0.0).max(0.0));
    let memory = records + of_heap.unwrap_or(per_second(Touched));
    let space = only(gauge.unit() == Unit::Bytes, rate).max(per_second(StackSpace)) + records;
    let regions = per_second_of(later, Mappings).unwrap_or(0.0);
    let regions = only(!is_heap && gauge != HandleCount, regions);
    let [threads, handles] = [ThreadCount, HandleCount].map(|count| only(gauge == count, rate));

    // Each limit, the room that is left under it, and how fast that is used up.
    let limits = |now: &Counters| {
        let in_group = now.room(CgroupLimit, CgroupWorkingSet);
        let declared = now.room(DeclaredLimit, now.declared_usage());
        let free = now.get(SystemAvailable);
        let unmapped = now.room(VirtualLimit, Virtual);
        let mappings = now.room(MappingLimit, Mappings);
        let spare_threads = now.room(ThreadLimit, Threads);
        let spare_handles = now.room(HandleLimit, Handles);
        [
            ("the control group's memory limit", in_group, memory),
            ("the declared memory limit", declared, memory),
            ("the end of the machine's available memory", free, memory),
            ("the limit on address space", unmapped, space),
            ("the limit on mappings", mappings, regions),
            ("the limit on threads", spare_threads, threads),
            ("the limit on handles", spare_handles, handles),
        ]
    };
    // A limit is met at a peak, so the least room in any recent sample counts.
    let recent = later[later.len() / 2..].iter();
    let all = recent.flat_map(|sample| limits(&sample.counters));
    let reached = all.filter_map(|(name, room, rate)| {
        let seconds_left = room? as f64 / rate;
        (rate > 0.0).then_some(Limit { name, seconds_left })
    });
    reached.min_by(|a, b| a.seconds_left.total_cmp(&b.seconds_left))
}
