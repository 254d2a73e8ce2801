//! How a run's work ended, which decides what part of it is judged, and what its growth means.

use heaplens_analysis::model::counters::{Counter, Counters};
use heaplens_analysis::model::timeline::{Sample, Timeline};
use heaplens_analysis::trend::curve::{JUDGED, MIN_PAUSE, OVERDUE};
use heaplens_analysis::trend::statistics::swing;

use super::curves::between_snapshots;
use super::gauge::Gauge;
use super::series::{Series, level, milliseconds, readings};

/// Teardown is looked for in the last `1 / TEARDOWN` of a run.
const TEARDOWN: usize = 5;
/// A program that is busy in this share of the samples never waits. Sampling can hold it up.
const ALWAYS_BUSY: f64 = 0.9;
/// A job such as a parser keeps a good part of what it allocates. A leak keeps only a little.
const ALLOCATED_OVER_BUILT: i64 = 10;
/// Work has stopped if it has slowed by this factor. Timers keep a little going.
const WORK_OVER_IDLE: f64 = 10.0;

fn bytes_in_use(counters: &Counters) -> Option<u64> {
    Gauge::Heap.read(counters).or(Gauge::Touched.read(counters))
}

fn memory(sample: &Sample) -> i64 {
    level(bytes_in_use(&sample.counters).unwrap_or(0))
}

/// Cuts off the end, where a program frees even what it would otherwise have held for ever.
pub(super) fn before_teardown(timeline: &Timeline) -> &[Sample] {
    let all = &timeline.samples[..];
    let (Some(_), [running @ .., _]) = (&timeline.end, all) else {
        return all;
    };
    let earliest = running.len() - running.len() / TEARDOWN;
    let highest = (earliest..running.len()).max_by_key(|&at| memory(&all[at]));
    let Some(highest) = highest.filter(|&at| has_freed(timeline, &all[..=at], memory)) else {
        return running;
    };
    // A fall no deeper than the earlier ones is part of the work.
    let curve = Series::of(&all[..=highest], bytes_in_use);
    let fall = swing(curve.since(milliseconds(&all[highest]) / JUDGED));
    let least = memory(&all[highest]) - fall;
    let last = (highest..running.len()).rfind(|&at| memory(&all[at]) >= least);
    &all[..=last.unwrap_or(highest)]
}

/// Whether most of what a figure gained in the `judged` samples was gone when the program exited.
fn has_freed(timeline: &Timeline, judged: &[Sample], figure: impl Fn(&Sample) -> i64) -> bool {
    let (Some(last), Some(at_exit)) = (judged.last(), timeline.samples.last()) else {
        return false;
    };
    let early = figure(&judged[judged.len() / JUDGED as usize]);
    figure(last) > early && figure(at_exit) < early + (figure(last) - early) / 2
}

/// A program that works through its input as fast as it can, ends by itself and frees what it built.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Job {
    /// What it kept is the result of its work: it went on to use that, or allocated little else.
    Finished,
    /// It kept a little of all that it did until the end, as a loop that leaks would.
    Open,
}

/// `None` if the program took its work from outside, as one does that reports requests, has sockets
/// or waits. That work could have gone on, so what it frees at the end does not clear it.
pub(super) fn job(timeline: &Timeline, judged: &[Sample], gauge: Gauge) -> Option<Job> {
    let figure = |sample: &Sample| level(gauge.read(&sample.counters).unwrap_or(0));
    let last = &judged.last()?.counters;
    let serves = last.sum(&[Counter::Requests, Counter::SocketHandles])
        > judged[0].counters.get(Counter::SocketHandles);
    // A thread that sets off a snapshot of the peak waits for it, and so seems idle.
    let undisturbed = between_snapshots(judged, &timeline.snapshots);
    let has_exited = timeline.end.as_ref().is_some_and(|end| end.cause == "exit");
    if serves
        || !has_exited
        || busy_share(undisturbed.as_deref().unwrap_or(judged))? < ALWAYS_BUSY
        || !has_freed(timeline, judged, figure)
    {
        return None;
    }
    let curve = Series::of(judged, |counters| gauge.read(counters)).0;
    let (mut record, mut longest) = (*curve.first()?, 0);
    for &point in &curve {
        if point.level > record.level {
            longest = longest.max(point.at - std::mem::replace(&mut record, point).at);
        }
    }
    // Teardown counts as a pause: only a structure that is in use takes time to free.
    let pause = milliseconds(timeline.samples.last()?) - record.at;
    // A table that only doubles keeps half of what it allocates, leak or not.
    let blocks = |sample: &Sample| sample.counters.get(Counter::HeapBlocks).unwrap_or(0);
    let multiplies = blocks(judged.last()?) / 2 > blocks(&judged[judged.len() / JUDGED as usize]);
    let allocated = last.get(Counter::AllocatedBytes).filter(|_| multiplies);
    let kept_much =
        allocated.is_some_and(|bytes| level(bytes) <= record.level * ALLOCATED_OVER_BUILT);
    let is_done = kept_much || pause > OVERDUE * longest;
    Some(if is_done { Job::Finished } else { Job::Open })
}

fn busy_share(samples: &[Sample]) -> Option<f64> {
    let (first, last) = (samples.first()?, samples.last()?);
    if last.counters.get(Counter::Busy).is_some() {
        let busy = readings(samples, Counter::Busy).filter(|&is_busy| is_busy == 1);
        return Some(busy.count() as f64 / samples.len() as f64);
    }
    let times = [Counter::UserTime, Counter::SystemTime];
    let time = |sample: &Sample| sample.counters.sum(&times);
    Some(time(last)?.saturating_sub(time(first)?) as f64 / (last.at - first.at).as_nanos() as f64)
}

/// The samples until the work stopped, if it did well before their end. It is measured in requests
/// if the program reports them, and else in allocations.
pub(super) fn while_working(samples: &[Sample]) -> Option<&[Sample]> {
    let (first, last) = (samples.first()?, samples.last()?);
    let requests = last.counters.get(Counter::Requests);
    let counter = requests.map_or(Counter::Allocations, |_| Counter::Requests);
    let done = |sample: &Sample| sample.counters.get(counter).unwrap_or(0) as f64;
    let pace = |from: &Sample, to: &Sample| {
        (done(to) - done(from)) / (to.at - from.at).as_secs_f64().max(1e-3)
    };
    let lead = |sample: &Sample| done(sample) - pace(first, last) * sample.at.as_secs_f64();
    let at = (0..samples.len()).max_by(|&a, &b| lead(&samples[a]).total_cmp(&lead(&samples[b])))?;
    let has_stopped = pace(&samples[at], last) * WORK_OVER_IDLE < pace(first, &samples[at])
        && last.at - samples[at].at > last.at / MIN_PAUSE as u32;
    has_stopped.then(|| &samples[..=at])
}
