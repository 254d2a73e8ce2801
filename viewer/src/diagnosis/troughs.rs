//! Finds growth beneath a level that keeps rising and falling.
//!
//! A **trough** is the lowest point of one cycle or, unless the level moves in a few long cycles,
//! of one twelfth of the run. Peaks follow the work, so it is rising troughs that show a leak. The
//! **swing** is the deepest fall, and the **scatter** is how far troughs lie from their trend line.

use heaplens_analysis::trend::curve::{Growth, JUDGED, KEPT_PACE, Point};
use heaplens_analysis::trend::statistics::swing;

use super::series::fit;

pub const WINDOWS: u64 = 12;
/// Troughs must rise by this many times their scatter. Noise does so once in 10,000 runs.
const RISE_OVER_SCATTER: f64 = 6.0;
/// The scatter must be this much smaller than the swing. That of a random drift is not.
const SWING_OVER_SCATTER: f64 = 10.0;
/// Troughs follow the work a little too, so they must rise by the swing divided by this.
const SWING_OVER_RISE: f64 = 20.0;
/// A peak or trough must be followed by a move of the swing divided by this.
const SWING_OVER_TURN: i64 = 3;
/// Noise has peaks and troughs too, but crosses its whole range in fewer samples than this.
const SAMPLES_IN_A_SWING: f64 = 5.5;
/// Cycles are regular if the longest is at most so many times the shortest.
const MAX_PERIOD_RATIO: f64 = 1.4;

/// `Some` if the troughs lie on a rising line, and each half of them keeps its pace. If there are
/// only two troughs, the peaks must keep it.
pub fn growth(curve: &[Point]) -> Option<Growth> {
    let (end, depth) = (curve.last()?.at, swing(curve) as f64);
    let judged = &curve[curve.partition_point(|point| point.at < end / JUDGED)..];
    let troughs = of_cycles(curve).unwrap_or_else(|| lows(judged, WINDOWS));
    let [first, .., last] = troughs[..] else {
        return None;
    };
    let (rate, scatter) = fit(&troughs);
    let rise = rate * (last.at - first.at) as f64;
    let peaks = turns(curve).0;
    let checks = match troughs.len() {
        // Any two lie on a line.
        2 => [&peaks[..]; 2],
        count => [&troughs[..=count / 2], &troughs[(count - 1) / 2..]],
    };
    let is_growth = rise > (RISE_OVER_SCATTER * scatter).max(depth / SWING_OVER_RISE)
        && scatter * SWING_OVER_SCATTER < depth
        && checks
            .iter()
            .all(|points| fit(points).0 >= KEPT_PACE * rate);
    is_growth.then_some(Growth {
        rate,
        rises: troughs.len() - 1,
        last_rise: last.at,
        is_stepped: false,
    })
}

/// The lowest point of each of so many equal windows.
pub fn lows(curve: &[Point], windows: u64) -> Vec<Point> {
    let ([first, .., last] | [first @ last]) = curve else {
        return Vec::new();
    };
    let window = |point: &Point| (point.at - first.at) * windows / (last.at - first.at + 1);
    let parts = curve.chunk_by(|one, other| window(one) == window(other));
    parts.filter_map(lowest).collect()
}

pub fn lowest(points: &[Point]) -> Option<Point> {
    points.iter().copied().min_by_key(|point| point.level)
}

/// The troughs of a few regular cycles that span the run and are each longer than a window.
fn of_cycles(curve: &[Point]) -> Option<Vec<Point>> {
    let (depth, (peaks, mut troughs)) = (swing(curve), turns(curve));
    let step = |pair: &[Point]| pair[1].level.abs_diff(pair[0].level) as f64;
    let jitter = curve.windows(2).map(step).sum::<f64>() / curve.len() as f64;
    let pairs = peaks.windows(2).chain(troughs.windows(2));
    let periods = pairs.map(|pair| pair[1].at - pair[0].at);
    let (shortest, longest) = (periods.clone().min()?, periods.max()?);
    let ([first, .., last], [start, .., end]) = (&troughs[..], curve) else {
        return None;
    };
    let (first, last) = (*first, *last);
    let period = (last.at - first.at) / (troughs.len() as u64 - 1);
    let (before, after) = (first.at - start.at, end.at - last.at);
    if depth as f64 <= jitter * SAMPLES_IN_A_SWING
        || longest as f64 > shortest as f64 * MAX_PERIOD_RATIO
        || period <= (end.at - start.at) / WINDOWS
        || before.max(after) as f64 > period as f64 * MAX_PERIOD_RATIO
    {
        return None;
    }
    // The run may begin or end in a trough. A low point there counts if it is a whole cycle from
    // the next trough, and about as low.
    let until = |at: u64| curve.partition_point(|point| point.at < at);
    let at_end = |points: &[Point], length: u64, beside: Point| {
        let low = lowest(points).filter(|_| length > period - period / SWING_OVER_RISE as u64);
        low.filter(|low| low.level < beside.level + depth / SWING_OVER_TURN)
    };
    let head = &curve[..until(first.at.saturating_sub(period / 2))];
    troughs.splice(..0, at_end(head, before, first));
    troughs.extend(at_end(&curve[until(last.at + period / 2)..], after, last));
    Some(troughs)
}

/// The peaks that a deep fall follows, and the troughs between such a fall and such a rise.
pub fn turns(curve: &[Point]) -> (Vec<Point>, Vec<Point>) {
    let depth = (swing(curve) / SWING_OVER_TURN).max(1);
    let (mut peaks, mut troughs, mut is_falling) = (Vec::new(), Vec::new(), false);
    let Some(&(mut extreme)) = curve.first() else {
        return (peaks, troughs);
    };
    for &point in curve {
        let onward = (point.level - extreme.level) * if is_falling { -1 } else { 1 };
        if onward <= -depth {
            if is_falling { &mut troughs } else { &mut peaks }.push(extreme);
            (extreme, is_falling) = (point, !is_falling);
        } else if onward > 0 {
            extreme = point;
        }
    }
    (peaks, troughs)
}
