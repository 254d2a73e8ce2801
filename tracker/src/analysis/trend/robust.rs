//! Statistics of a curve that a few stray points do not move.

/// A level after some iterations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Point {
    pub iteration: u64,
    pub level: i64,
}

/// The points that span these iterations: from the last one at or before `from`, up to `to`.
pub(super) fn span(curve: &[Point], from: u64, to: u64) -> &[Point] {
    let start = curve.partition_point(|point| point.iteration <= from);
    let end = curve.partition_point(|point| point.iteration <= to);
    &curve[start.saturating_sub(1)..end]
}

pub(super) fn trough(points: &[Point]) -> i64 {
    points.iter().map(|point| point.level).min().unwrap_or(0)
}

pub(super) fn peak(points: &[Point]) -> i64 {
    points.iter().map(|point| point.level).max().unwrap_or(0)
}

/// The deepest fall from a peak to any later point.
pub(super) fn swing(points: &[Point]) -> i64 {
    let (mut peak, mut deepest) = (i64::MIN, 0);
    for point in points {
        peak = peak.max(point.level);
        deepest = deepest.max(peak - point.level);
    }
    deepest
}

/// At each point, the part of the level that is never given back.
pub(super) fn floor(curve: &[Point]) -> Vec<Point> {
    let mut floor = curve.to_vec();
    let mut lowest = i64::MAX;
    for point in floor.iter_mut().rev() {
        lowest = lowest.min(point.level);
        point.level = lowest;
    }
    floor
}

pub(super) fn median(mut values: Vec<f64>) -> f64 {
    match values.len() {
        0 => 0.0,
        count => *values.select_nth_unstable_by(count / 2, f64::total_cmp).1,
    }
}

/// The Theil-Sen slope. Pairs less than a third of the span apart are left out: where growth
/// comes in steps, most of them are level.
pub(super) fn slope(points: &[Point]) -> f64 {
    let [first, .., last] = points else {
        return 0.0;
    };
    let least = ((last.iteration - first.iteration) / 3).max(1);
    let mut slopes = Vec::new();
    for (at, from) in points.iter().enumerate() {
        for to in &points[at..] {
            let apart = to.iteration - from.iteration;
            if apart >= least {
                slopes.push((to.level - from.level) as f64 / apart as f64);
            }
        }
    }
    median(slopes)
}

/// The mean change between neighbouring points, in standard errors. A random walk stays below 5.
pub(super) fn drift(points: &[Point]) -> f64 {
    let changes = points
        .windows(2)
        .map(|pair| (pair[1].level - pair[0].level) as f64);
    let count = changes.len() as f64;
    let mean = changes.clone().sum::<f64>() / count;
    let variance = changes.map(|change| (change - mean).powi(2)).sum::<f64>() / (count - 1.0);
    mean / (variance / count).sqrt()
}
