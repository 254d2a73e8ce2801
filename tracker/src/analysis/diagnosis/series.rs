//! One figure over time.

use crate::model::counters::{Counter, Counters};
use crate::model::timeline::Sample;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Point {
    pub seconds: f64,
    pub value: f64,
}

/// Ascending by time.
#[derive(Clone, Debug, Default)]
pub(super) struct Series(pub Vec<Point>);

impl Series {
    /// Each value is the median of itself and its neighbours. Counters are not read at one instant,
    /// so a difference of two can be far off in a single sample.
    pub fn of(samples: &[Sample], mut figure: impl FnMut(&Counters) -> Option<u64>) -> Self {
        let point = |sample: &Sample| {
            Some(Point {
                seconds: sample.at.as_secs_f64(),
                value: figure(&sample.counters)? as f64,
            })
        };
        let raw = Vec::from_iter(samples.iter().filter_map(point));
        let mut smooth = raw.clone();
        for (point, three) in smooth.iter_mut().skip(1).zip(raw.windows(3)) {
            let (low, high) = (
                three[0].value.min(three[2].value),
                three[0].value.max(three[2].value),
            );
            point.value = point.value.clamp(low, high);
        }
        Self(smooth)
    }

    /// As `of`, for a figure that includes the allocator's free space. A capture frees megabytes of
    /// our own, so a rise while we allocated more than usual is left out.
    pub fn without_our_leavings(
        samples: &[Sample],
        figure: impl Fn(&Counters) -> Option<u64>,
    ) -> Self {
        let rise = |figure: &dyn Fn(&Counters) -> Option<u64>, pair: &[Sample]| {
            let ends = figure(&pair[0].counters).zip(figure(&pair[1].counters));
            ends.map_or(0.0, |(before, after)| after.saturating_sub(before) as f64)
        };
        let ours = Vec::from_iter(
            samples
                .windows(2)
                .map(|it| rise(&|it| it.get(Counter::OwnAllocated), it)),
        );
        let mut usual = ours.clone();
        usual.sort_by(f64::total_cmp);
        let usual = usual.get(usual.len() / 2).copied().unwrap_or(0.0);
        // What a capture frees at its end can show a few samples after it last allocated.
        let (mut credit, mut left) = (0.0f64, vec![0.0]);
        for (pair, ours) in samples.windows(2).zip(ours) {
            credit = credit / 2.0 + (ours - usual * 2.0).max(0.0);
            let explained = rise(&figure, pair).min(credit);
            credit -= explained;
            left.push(left[left.len() - 1] + explained);
        }
        let mut left = left.into_iter();
        Self::of(samples, |it| {
            let left = left.next()? as u64;
            Some(figure(it)?.saturating_sub(left))
        })
    }

    /// Requests per second around each sample that `self` has; `None` if no load is reported.
    pub fn load(&self, samples: &[Sample]) -> Option<Vec<f64>> {
        samples.last()?.counters.get(Counter::Requests)?;
        let totals = Self::of(samples, |it| it.get(Counter::Requests).or(Some(0))).0;
        let reach = (totals.len() / 200).max(1);
        let rate = |point: &Point| {
            let at = totals.partition_point(|it| it.seconds < point.seconds);
            let (from, to) = (
                totals[at.saturating_sub(reach)],
                totals[(at + reach).min(totals.len() - 1)],
            );
            (to.value - from.value) / (to.seconds - from.seconds).max(1e-3)
        };
        Some(self.0.iter().map(rate).collect())
    }

    /// The part of the level that is not explained by `load`, if much of it is.
    pub fn without(&self, load: &[f64]) -> Option<Self> {
        let times = Vec::from_iter(self.0.iter().map(|it| it.seconds));
        // A load that only rises cannot be told from time itself.
        if correlation(load, &times).abs() > 0.9 {
            return None;
        }
        let (level, swings) = (residuals(&self.values(), &times), residuals(load, &times));
        if correlation(&level, &swings) < 0.9 {
            return None;
        }
        let per_request = slope(&level, &swings);
        // Memory lags behind the load, which shows as a part that follows the load's own change.
        let around = |at: usize| load[(at + 2).min(load.len() - 1)] - load[at.saturating_sub(2)];
        let changes = Vec::from_iter((0..load.len()).map(around));
        let lag = slope(&residuals(&level, &swings), &changes);
        let adjusted = self.0.iter().enumerate().map(|(at, point)| Point {
            value: point.value - per_request * load[at] - lag * changes[at],
            ..*point
        });
        Some(Self(adjusted.collect()))
    }

    /// From -1 to 1: how closely the level follows `load`, at once or a little later.
    pub fn follows(&self, load: &[f64]) -> f64 {
        let (values, count) = (self.values(), load.len());
        let lags = (0..=8).map(|step| step * count / 100);
        let each = lags.map(|lag| correlation(&values[lag..], &load[..count - lag]));
        each.fold(-1.0, f64::max)
    }

    pub fn values(&self) -> Vec<f64> {
        self.0.iter().map(|it| it.value).collect()
    }

    /// The points from this time on.
    pub fn since(&self, seconds: f64) -> &[Point] {
        &self.0[self.0.partition_point(|it| it.seconds < seconds)..]
    }
}

pub(super) fn lowest(points: &[Point]) -> Option<Point> {
    points
        .iter()
        .copied()
        .min_by(|a, b| a.value.total_cmp(&b.value))
}

/// The deepest fall from a peak to any later point.
pub(super) fn deepest_fall(points: &[Point]) -> f64 {
    let (mut peak, mut deepest) = (f64::MIN, 0.0f64);
    for point in points {
        peak = peak.max(point.value);
        deepest = deepest.max(peak - point.value);
    }
    deepest
}

pub(super) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

fn covariance(a: &[f64], b: &[f64]) -> f64 {
    let (mean_a, mean_b) = (mean(a), mean(b));
    a.iter()
        .zip(b)
        .map(|(a, b)| (a - mean_a) * (b - mean_b))
        .sum()
}

/// 0 if either is constant.
pub(super) fn correlation(a: &[f64], b: &[f64]) -> f64 {
    covariance(a, b) / (covariance(a, a) * covariance(b, b)).sqrt().max(1e-6)
}

fn slope(y: &[f64], x: &[f64]) -> f64 {
    covariance(y, x) / covariance(x, x).max(1e-9)
}

/// What is left of `y` beside its straight line over `x`.
fn residuals(y: &[f64], x: &[f64]) -> Vec<f64> {
    let slope = slope(y, x);
    y.iter().zip(x).map(|(y, x)| y - slope * x).collect()
}

/// How closely a figure follows the requests since the sample before. Nothing is smoothed, which
/// would flatten cycles that have only a few samples each.
pub(super) fn follows_at_once(
    samples: &[Sample],
    figure: impl Fn(&Counters) -> Option<u64>,
) -> f64 {
    let pair = |it: &[Sample]| {
        let [before, after] = [0, 1].map(|at| it[at].counters.get(Counter::Requests));
        let seconds = (it[1].at - it[0].at).as_secs_f64().max(1e-3);
        Some((
            figure(&it[1].counters)? as f64,
            after?.saturating_sub(before?) as f64 / seconds,
        ))
    };
    let (levels, rates): (Vec<_>, Vec<_>) = samples.windows(2).filter_map(pair).unzip();
    correlation(&levels, &rates)
}
