//! Statistics of a curve that single outliers do not upset.

/// A level, at a place on the axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    pub at: u64,
    pub level: i64,
}

/// The points that span this part of the axis: from the last one at or before `from`, up to `to`.
pub fn span(curve: &[Point], from: u64, to: u64) -> &[Point] {
    let start = curve.partition_point(|point| point.at <= from);
    let end = curve.partition_point(|point| point.at <= to);
    &curve[start.saturating_sub(1)..end]
}

/// The level of the last point at or before `at`, or else of the first.
pub fn level_at(curve: &[Point], at: u64) -> i64 {
    let after = curve.partition_point(|point| point.at <= at);
    curve
        .get(after.saturating_sub(1))
        .map_or(0, |point| point.level)
}

pub fn peak(points: &[Point]) -> i64 {
    points.iter().map(|point| point.level).max().unwrap_or(0)
}

/// The deepest fall from a peak to any later point.
pub fn swing(points: &[Point]) -> i64 {
    let (mut peak, mut deepest) = (i64::MIN, 0);
    for point in points {
        peak = peak.max(point.level);
        deepest = deepest.max(peak - point.level);
    }
    deepest
}

/// At each point, the part of the level that is never given back.
pub fn floor(curve: &[Point]) -> Vec<Point> {
    let mut floor = curve.to_vec();
    let mut lowest = i64::MAX;
    for point in floor.iter_mut().rev() {
        lowest = lowest.min(point.level);
        point.level = lowest;
    }
    floor
}

pub fn median(mut values: Vec<f64>) -> f64 {
    match values.len() {
        0 => 0.0,
        count => *values.select_nth_unstable_by(count / 2, f64::total_cmp).1,
    }
}
