//! Whether one curve is growing, may yet turn out to be, or has levelled off.
//!
//! The rules read the curve's floor, and hold for any level: bytes, blocks or elements.

pub use super::statistics::Point;
use super::statistics::{floor, level_at, median, peak, span, swing};

/// What this many first iterations allocate is set-up.
pub(super) const WARM_UP: u64 = 4;
/// The first `1 / JUDGED` of a run is not judged. The rest is long enough for a buffer to double
/// three times.
pub const JUDGED: u64 = 8;
/// Growth must gain this many times the deepest fall. A random walk does so once in some thousand
/// runs.
const GAIN_OVER_FALL: i64 = 5;
/// The later part of the run starts a little after half, so that it has one step of a buffer that
/// doubles, and not sometimes two.
const LATER_PART: f64 = 0.55;
/// Growth keeps at least this share of its earlier pace. A straight line keeps all of it, a
/// logarithm 0.38, and a cache of random keys 0.5 when it is four fifths full.
pub const KEPT_PACE: f64 = 0.5;
/// Growth has stopped once it has paused so many times longer than ever before. A buffer that
/// doubles pauses twice as long each time.
pub const OVERDUE: u64 = 3;
/// A pause shorter than `1 / MIN_PAUSE` of the run is too short to tell.
pub const MIN_PAUSE: u64 = 16;
/// Fewer rises are *steps*. One or two of those are no trend, and their pace is only roughly known.
pub const MANY_RISES: usize = 8;
const MIN_STEPS: usize = 3;
/// Beside steps, a rise of less than the largest divided by this is noise.
const MIN_STEP: i64 = 64;
/// Steps must add the level divided by this. A high-water mark rises ever more seldom, by little.
const MIN_STEP_SHARE: i64 = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Growth {
    pub rate: f64,
    /// How often it was seen to rise for good.
    pub rises: usize,
    /// The iteration by which it last did.
    pub last_rise: u64,
    /// It comes in a few steps, as in a buffer that doubles.
    pub is_stepped: bool,
}

/// A lasting rise, somewhere between two samples.
#[derive(Clone, Copy)]
struct Rise {
    after: u64,
    by: u64,
    size: i64,
}

impl Rise {
    fn middle(self) -> f64 {
        (self.after + 1 + self.by) as f64 / 2.0
    }
}

/// `Some` if the curve grows at a pace that lasts, by more than it swings, and has not stopped.
pub fn growth(curve: &[Point]) -> Option<Growth> {
    let floor = floor(curve);
    let all = rises(&floor);
    let recent = since(&all, curve.last()?.at / JUDGED);
    let largest = recent.iter().map(|rise| rise.size).max()?;
    let is_step = |rise: &Rise| rise.size * MIN_STEP >= largest;
    let steps = all.iter().copied().filter(is_step);
    let in_steps =
        growth_by(&steps.collect::<Vec<_>>(), curve, &floor).filter(|growth| growth.is_stepped);
    in_steps.or_else(|| growth_by(&all, curve, &floor))
}

fn growth_by(all: &[Rise], curve: &[Point], floor: &[Point]) -> Option<Growth> {
    let (end, last) = (curve.last()?.at, *all.last()?);
    let judged = since(all, last.by / JUDGED);
    let (earlier, later) = split(judged);

    let is_noise = sum(later) <= GAIN_OVER_FALL * swing(span(curve, end / 4, end));
    if is_overdue(judged, curve, floor) || is_noise || all.len() < MIN_STEPS {
        return None;
    }
    let rises_each_time = judged.iter().rev().zip(floor.windows(2).rev());
    let unbroken = rises_each_time.take_while(|(rise, pair)| rise.by == pair[1].at);
    let is_continuous = unbroken.count() == judged.len();
    let is_stepped = judged.len() < MANY_RISES && !is_continuous;
    // A step lies somewhere in its window, but continuous growth fills the window to its end.
    let when = |rise: Rise| {
        if is_continuous {
            rise.by as f64
        } else {
            rise.middle()
        }
    };
    let rate = match (earlier.last(), later) {
        (Some(&before), _) => {
            let start = all[..all.len() - judged.len()].last();
            // With no earlier rise to measure from, the pace counts from the start of the judged
            // part.
            let first = earlier[0].after.min(last.by / JUDGED) as f64;
            let start = start.map_or(first, |&rise| when(rise));
            let earlier_pace = sum(earlier) as f64 / (when(before) - start);
            let pace = sum(later) as f64 / (when(last) - when(before));
            let is_slight =
                is_stepped && sum(judged) * MIN_STEP_SHARE < peak(floor) - set_up(floor);
            if pace < KEPT_PACE * earlier_pace && !is_straight(later) || is_slight {
                return None;
            }
            if is_stepped {
                // A step adds capacity that is filled only afterwards, so the last one does not
                // count yet. Where each step lies is only roughly known, so all of them count.
                (sum(judged) - last.size) as f64 / (last.middle() - judged[0].middle())
            } else {
                sum(later) as f64 / (last.by - before.by) as f64
            }
        }
        // It began late.
        (None, [first, rest @ ..]) if !is_stepped && rest.len() + 1 >= MIN_STEPS => {
            sum(rest) as f64 / (when(last) - when(*first))
        }
        (None, _) => return None,
    };
    let steady = steady_pace(judged).filter(|_| !is_stepped);
    Some(Growth {
        rate: steady.unwrap_or(rate),
        rises: all.len(),
        last_rise: last.by,
        is_stepped,
    })
}

/// Whether the next rise is overdue. If the level swings, its floor creeps up until the very end.
/// So the pause counts from when the floor came within one swing of its final level, and growth is
/// given the time to gain two swings.
fn is_overdue(rises: &[Rise], curve: &[Point], floor: &[Point]) -> bool {
    let (Some(first), Some(last), Some(end)) = (rises.first(), rises.last(), floor.last()) else {
        return true;
    };
    let noise = swing(span(curve, end.at / 4, end.at));
    let reached = floor[floor.partition_point(|point| point.level < end.level - noise)];
    let until = reached.at.min(last.by);
    let before = &rises[..rises.partition_point(|rise| rise.by <= until)];
    let pauses = before.windows(2).map(|pair| pair[1].after - pair[0].by);
    let pace = sum(rises) as f64 / (last.by - first.after) as f64;
    let usual = OVERDUE * pauses.max().unwrap_or(0) + end.at / MIN_PAUSE;
    (end.at - until) as f64 > usual as f64 + 2.0 * noise as f64 / pace
}

/// Whether the level has stopped rising, or never did. Large swings leave that open.
pub fn has_stopped(curve: &[Point]) -> bool {
    let (floor, end) = (floor(curve), curve.last().map_or(0, |point| point.at));
    is_overdue(since(&rises(&floor), end / JUDGED), curve, &floor)
}

/// The rises after the first iteration.
fn rises(floor: &[Point]) -> Vec<Rise> {
    let rises = floor.windows(2).map(|pair| Rise {
        after: pair[0].at,
        by: pair[1].at,
        size: pair[1].level - pair[0].level,
    });
    rises.filter(|rise| rise.size > 0 && rise.by > 1).collect()
}

fn set_up(floor: &[Point]) -> i64 {
    level_at(floor, WARM_UP)
}

/// The rises that were seen after this iteration.
fn since(rises: &[Rise], at: u64) -> &[Rise] {
    &rises[rises.partition_point(|rise| rise.by <= at)..]
}

/// The rises before the `LATER_PART` of the way to the last of them, and those in it.
fn split(rises: &[Rise]) -> (&[Rise], &[Rise]) {
    let end = rises.last().map_or(0, |rise| rise.by);
    let later = since(rises, (end as f64 * LATER_PART) as u64);
    rises.split_at(rises.len() - later.len())
}

fn sum(rises: &[Rise]) -> i64 {
    rises.iter().map(|rise| rise.size).sum()
}

/// The rate between the first rise and the last, which leaves out the waits before and after.
fn pace(rises: &[Rise]) -> Option<f64> {
    match rises {
        [first, .., last] if rises.len() >= MIN_STEPS => {
            Some(sum(&rises[1..]) as f64 / (last.by - first.by) as f64)
        }
        _ => None,
    }
}

/// Whether each rise is in the window after that of the one before.
fn is_unbroken(rises: &[Rise]) -> bool {
    rises.windows(2).all(|pair| pair[0].by == pair[1].after)
}

/// The recent rate, if there are enough rises to tell.
fn steady_pace(judged: &[Rise]) -> Option<f64> {
    let (earlier, later) = split(judged);
    // Many tables that double at about the same time climb steeply, but not all the time.
    let with_previous = &judged[earlier.len().saturating_sub(1)..];
    let is_steady = is_unbroken(with_previous);
    pace(if is_steady { later } else { judged })
}

/// A leak beside a cache that has filled is slower than before, but no longer slowing down.
fn is_straight(later: &[Rise]) -> bool {
    /// A cache of random keys that fails `KEPT_PACE` loses more than this within the later part.
    const STRAIGHT: f64 = 0.9;
    let (first, second) = later.split_at(later.len() / 2);
    let paces = pace(first).zip(pace(second));
    let is_even =
        |(first, second): (f64, f64)| (STRAIGHT..1.0 / STRAIGHT).contains(&(second / first));
    later.len() >= MANY_RISES && is_unbroken(later) && paces.is_some_and(is_even)
}

/// Whether more iterations could show growth: the floor has recently risen by more than it swings.
pub fn is_rising(curve: &[Point]) -> bool {
    let Some(last) = curve.last() else {
        return false;
    };
    let floor = floor(curve);
    let is_stepped = since(&rises(&floor), last.at / JUDGED).len() < MANY_RISES;
    // A buffer that doubles stays level for half of the run.
    let start = last.at / if is_stepped { 4 } else { 2 };
    let noise = swing(span(curve, last.at / JUDGED, last.at));
    last.level - level_at(&floor, start.max(1)) > noise
}

/// For a curve that has stopped growing: when it reached its usual level, and its recent peak.
/// `None` unless it rose after set-up, and more than once.
pub fn plateau(curve: &[Point]) -> Option<Point> {
    let end = curve.last()?.at;
    let recent = span(curve, end / 2, end);
    let usual = match swing(recent) {
        0 => peak(recent),
        _ => median(recent.iter().map(|point| point.level as f64).collect()) as i64,
    };
    let rises = curve
        .windows(2)
        .filter(|pair| pair[1].level > pair[0].level);
    if usual <= peak(span(curve, 0, WARM_UP)) || rises.count() < 2 {
        return None;
    }
    Some(Point {
        at: curve.iter().find(|point| point.level >= usual)?.at,
        level: peak(recent),
    })
}

/// The change over the second half of the run, and the range that the level kept to in it.
pub fn recent_change(curve: &[Point]) -> (i64, i64) {
    let end = curve.last().map_or(0, |point| point.at);
    let lowest = |points: &[Point]| points.iter().map(|point| point.level).min().unwrap_or(0);
    match span(curve, end / 2, end) {
        recent @ [first, .., last] => (last.level - first.level, peak(recent) - lowest(recent)),
        _ => (0, 0),
    }
}
