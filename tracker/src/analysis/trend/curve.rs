//! Whether one curve is still growing, has been quiet for long enough, or has levelled off.

pub(crate) use super::robust::Point;
use super::robust::{drift, floor, median, peak, slope, span, swing, trough};
use crate::model::collect::CollectVec;

/// What these first iterations allocate is set-up, however many steps it takes.
pub(super) const WARM_UP: u64 = 4;
/// So many rises in a row, up to the last sample, are growth whenever they began.
const UNBROKEN_RISES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Growth {
    pub per_iteration: f64,
    /// How often it was seen to rise for good.
    pub rises: usize,
}

/// A lasting rise, somewhere between two samples.
#[derive(Clone, Copy)]
struct Rise {
    after: u64,
    by: u64,
    size: i64,
}

impl Rise {
    fn at(self) -> f64 {
        (self.after + 1 + self.by) as f64 / 2.0
    }
}

/// `Some` if the curve grew in the second half of the run, and gives no sign of having stopped.
pub(crate) fn growth(curve: &[Point]) -> Option<Growth> {
    let end = curve.last()?.iteration;
    // One long tooth of a sawtooth climbs as steadily as a leak, but no higher than the last.
    let margin = swing(span(curve, end / 8, end)) / 8;
    if peak(span(curve, end - end / 4, end)) <= peak(span(curve, end / 8, end / 2)) + margin {
        return None;
    }
    let recent = span(curve, end / 2, end);
    let noise = swing(recent);
    let floor = floor(curve);
    let rises = rises_above(&floor, noise);
    if noise > 0 && troughs_climb(curve, noise) {
        return Some(Growth {
            per_iteration: slope(recent),
            rises: rises_above(&floor, 0).len(),
        })
        .filter(|growth| growth.per_iteration > 0.0);
    }
    // A buffer that is sized for the largest request so far rises ever more seldom, by little.
    let set_up = peak(span(&floor, 0, WARM_UP.min(end / 8)));
    let late = since(&rises, end / 2);
    if late.len() < UNBROKEN_RISES && sum(late) * 5 < peak(&floor) - set_up {
        return None;
    }
    // Many tables that double at about the same time climb steeply, but not all the time.
    let is_old = (peak(&floor) - set_up - sum(late)) * 4 >= sum(late);
    let steady = steady_rate(&floor, &rises).map(|rate| match is_old {
        true => rate.min(1.25 * sum(late) as f64 / (end - end / 2) as f64),
        false => rate,
    });
    let per_iteration = steady.or_else(|| stair_rate(&rises, end))?;
    Some(Growth {
        per_iteration,
        rises: rises.len(),
    })
}

fn rises_above(floor: &[Point], noise: i64) -> Vec<Rise> {
    let rises = floor.windows(2).map(|pair| Rise {
        after: pair[0].iteration,
        by: pair[1].iteration,
        size: pair[1].level - pair[0].level,
    });
    rises.filter(|rise| rise.size > noise).collect_vec()
}

/// The rises that were seen after this iteration.
fn since(rises: &[Rise], iteration: u64) -> &[Rise] {
    &rises[rises.partition_point(|rise| rise.by <= iteration)..]
}

fn sum(rises: &[Rise]) -> i64 {
    rises.iter().map(|rise| rise.size).sum()
}

/// For a noisy curve: whether the troughs of the last four eighths of the run rise in turn, by
/// more than noise and one late step can explain.
fn troughs_climb(curve: &[Point], noise: i64) -> bool {
    let end = curve[curve.len() - 1].iteration;
    let eighth = |at: u64| trough(span(curve, end * at / 8, end * (at + 1) / 8));
    let troughs = [4, 5, 6, 7].map(eighth);
    let climbs = [0, 1, 2].map(|at| troughs[at + 1] - troughs[at]);
    let (total, largest) = (
        troughs[3] - troughs[0],
        climbs[0].max(climbs[1]).max(climbs[2]),
    );
    let earlier_climb = (troughs[0] - eighth(2)) / 2;
    let is_fading = climbs[2] * 5 < climbs[0] * 2 && climbs[0] * 3 < earlier_climb * 2;
    // The size of a full cache wanders as its entries change, but only by a few percent.
    let is_wander = total * 10 < troughs[0] && drift(span(curve, end / 2, end)) < 6.0;
    climbs.iter().all(|&climb| climb > 0)
        && (total - largest) * 2 >= noise
        && climbs[2] * 8 >= largest
        && !is_fading
        && !is_wander
}

/// The rate of growth that comes in many rises.
fn steady_rate(floor: &[Point], rises: &[Rise]) -> Option<f64> {
    let end = floor.last()?.iteration;
    let (late, recent) = (since(rises, end / 8), since(rises, end / 2));
    let last = recent.last()?;
    let pauses = late.windows(2).map(|pair| pair[1].after - pair[0].by);
    let is_overdue = end - last.by > 3 * pauses.max().unwrap_or(0) + end / 16;
    if is_overdue || late.len() < 4 || is_fading(rises, end) {
        return None;
    }
    let (gain, largest) = (sum(recent), recent.iter().map(|rise| rise.size).max()?);
    let has_rise = |at: &u64| {
        let first = since(recent, end * at / 8).first();
        first.is_some_and(|rise| rise.by <= end * (at + 1) / 8)
    };
    let is_throughout = recent.len() >= 4 && (4..8).filter(has_rise).count() >= 3;
    let keeps_pace = recent.len() >= 2 && (gain - largest) * 4 >= sum(late) - gain;
    let is_joined = |pair: &&[Rise]| pair[0].by == pair[1].after;
    let unbroken = recent.windows(2).rev().take_while(is_joined).count() + 1;
    let is_unbroken = unbroken >= UNBROKEN_RISES && last.by == end;
    if is_unbroken {
        let start = recent[recent.len() - unbroken].after;
        // Unless it has come in bursts all along, it began here.
        if sum(since(late, start)) == sum(late) || unbroken == recent.len() && is_throughout {
            return Some(slope(span(floor, start, end)));
        }
    }
    if !(is_throughout || keeps_pace || is_unbroken) {
        return None;
    }
    // From one rise to another, so that the wait for the next one does not count.
    let counted = if recent.len() >= 4 { recent } else { late };
    Some(sum(&counted[1..]) as f64 / (last.at() - counted[0].at()))
        .map(|rate| rate.min(filled_rate(counted).max(rate / 1.5)))
}

/// How fast the room that each rise added was used up, which brought on the next rise.
fn filled_rate(rises: &[Rise]) -> f64 {
    let last = rises.len() - 1;
    sum(&rises[..last]) as f64 / (rises[last].at() - rises[0].at())
}

/// A cache that fills with random keys gains far less in each quarter of the run than in the one
/// before, and its last few keys can come very late.
fn is_fading(rises: &[Rise], end: u64) -> bool {
    let [after_first, after_second, fourth] = [1, 2, 3].map(|at| sum(since(rises, end * at / 4)));
    let (second, third) = (after_first - after_second, after_second - fourth);
    let is_trickle = after_second * 8 < second && since(rises, end / 2).len() < 8;
    is_trickle || (fourth * 2 < third && third * 2 < second)
}

/// The rate of growth that comes in a few steps, as in a buffer that doubles. Each step then
/// answers to the wait before it, which one late step of a full cache does not.
fn stair_rate(rises: &[Rise], end: u64) -> Option<f64> {
    let largest = since(rises, end / 2).iter().map(|rise| rise.size).max()?;
    let steps = rises
        .iter()
        .copied()
        .filter(|it| it.size * 24 >= largest)
        .collect_vec();
    let [earlier @ .., previous, last] = &steps[..] else {
        return None;
    };
    let before = earlier
        .last()
        .filter(|rise| rise.by > 1 || previous.by <= WARM_UP);
    let waits = [
        previous.at() - before.map_or(0.0, |rise| rise.at()),
        last.at() - previous.at(),
    ];
    let factor = last.size as f64 / previous.size as f64;
    let keeps_pace = (0.7..=3.5).contains(&(factor * waits[0] / waits[1]))
        && (0.7..=4.5).contains(&factor)
        && (before.is_some() || last.at() <= 2.6 * previous.at());
    let next_wait = match before {
        Some(_) => waits[1] * factor.max(1.0),
        None => last.at(),
    };
    let is_overdue = end as f64 > last.by as f64 + 1.3 * next_wait;
    (last.by > end / 2 && keeps_pace && !is_overdue && !is_fading(rises, end))
        .then(|| filled_rate(&[*previous, *last]))
}

/// Whether nothing was gained in the last three quarters of the run. Half would not do, since a
/// buffer that doubles stays level for that long.
pub(crate) fn is_quiet(curve: &[Point]) -> bool {
    let end = curve.last().map_or(0, |point| point.iteration);
    let watched = span(curve, end / 4, end);
    let margin = swing(watched) / 8;
    if swing(watched) == 0 {
        return peak(watched) == trough(watched);
    }
    let recent = span(curve, end / 2, end);
    let gave_all_back = trough(span(curve, end - end / 4, end)) <= 0;
    gave_all_back
        || (trough(recent) <= trough(span(curve, end / 8, end / 4)) + margin
            && peak(recent) <= peak(span(curve, 0, end / 2)) + margin)
}

/// For a curve that has stopped growing: if it grew after set-up and more than once, when it
/// reached its usual level, and its recent peak.
pub(crate) fn plateau(curve: &[Point]) -> Option<Point> {
    let end = curve.last()?.iteration;
    let recent = span(curve, end / 2, end);
    let usual = match swing(recent) {
        0 => peak(recent),
        _ => median(recent.iter().map(|point| point.level as f64).collect_vec()) as i64,
    };
    let rises = curve.windows(2).filter(|it| it[1].level > it[0].level);
    if usual <= peak(span(curve, 0, WARM_UP)) || rises.count() < 2 {
        return None;
    }
    Some(Point {
        iteration: curve.iter().find(|point| point.level >= usual)?.iteration,
        level: peak(recent),
    })
}

/// The slope over the second half of the run.
pub(super) fn recent_slope(curve: &[Point]) -> f64 {
    let end = curve.last().map_or(0, |point| point.iteration);
    slope(span(curve, end / 2, end))
}

/// The change over the second half of the run, and the range that the level kept to in it.
pub(crate) fn recent_change(curve: &[Point]) -> (i64, i64) {
    let end = curve.last().map_or(0, |point| point.iteration);
    match span(curve, end / 2, end) {
        recent @ [first, .., last] => (last.level - first.level, peak(recent) - trough(recent)),
        _ => (0, 0),
    }
}
