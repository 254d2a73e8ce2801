//! Statistics of a curve.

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

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

fn covariance(a: &[f64], b: &[f64]) -> f64 {
    let (mean_a, mean_b) = (mean(a), mean(b));
    let products = a.iter().zip(b).map(|(a, b)| (a - mean_a) * (b - mean_b));
    products.sum()
}

/// 0 if either is constant.
pub fn correlation(a: &[f64], b: &[f64]) -> f64 {
    covariance(a, b) / (covariance(a, a) * covariance(b, b)).sqrt().max(1e-6)
}

pub fn slope(y: &[f64], x: &[f64]) -> f64 {
    covariance(y, x) / covariance(x, x).max(1e-9)
}

/// `y` less its regression on `x`.
pub fn residuals(y: &[f64], x: &[f64]) -> Vec<f64> {
    let slope = slope(y, x);
    y.iter().zip(x).map(|(y, x)| y - slope * x).collect()
}

/// The slope of the line of least squares, and the standard deviation from it.
pub fn fit(points: &[Point]) -> (f64, f64) {
    let coordinates = |point: &Point| (point.at as f64, point.level as f64);
    let (times, levels): (Vec<_>, Vec<_>) = points.iter().map(coordinates).unzip();
    let errors = residuals(&levels, &times);
    let variance = covariance(&errors, &errors) / points.len() as f64;
    (slope(&levels, &times), variance.sqrt())
}
