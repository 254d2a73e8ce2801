//! One figure over time, and how it relates to the load.

use heaplens_analysis::model::counters::{Counter, Counters};
use heaplens_analysis::model::timeline::Sample;
use heaplens_analysis::trend::curve::Point;
use heaplens_analysis::trend::statistics::median;

/// A petabyte. It keeps sums of levels within an `i64`, whatever a damaged file says.
const MAX_LEVEL: i64 = 1 << 50;

pub(super) fn milliseconds(sample: &Sample) -> u64 {
    sample.at.as_millis() as u64
}

/// The counter in the last sample.
pub(super) fn latest(samples: &[Sample], counter: Counter) -> Option<u64> {
    samples.last()?.counters.get(counter)
}

/// The counter in each sample that has it.
pub(super) fn readings(
    samples: &[Sample],
    counter: Counter,
) -> impl DoubleEndedIterator<Item = u64> {
    samples
        .iter()
        .filter_map(move |sample| sample.counters.get(counter))
}

pub(super) fn level(figure: u64) -> i64 {
    figure.min(MAX_LEVEL as u64) as i64
}

/// Ascending, by milliseconds.
#[derive(Clone, Debug, Default)]
pub(super) struct Series(pub Vec<Point>);

impl Series {
    /// Each level is the median of itself and its neighbours. Counters are not read at one instant,
    /// so a difference of two can be far off in a single sample.
    pub fn of(samples: &[Sample], mut figure: impl FnMut(&Counters) -> Option<u64>) -> Self {
        let point = |sample: &Sample| {
            Some(Point {
                at: milliseconds(sample),
                level: level(figure(&sample.counters)?),
            })
        };
        let mut raw: Vec<_> = samples.iter().filter_map(point).collect();
        raw.dedup_by_key(|point| point.at);
        let mut smooth = raw.clone();
        for (point, three) in smooth.iter_mut().skip(1).zip(raw.windows(3)) {
            let (before, after) = (three[0].level, three[2].level);
            point.level = point.level.clamp(before.min(after), before.max(after));
        }
        Self(smooth)
    }

    /// As `of`, for a figure that includes the allocator's free space. Taking a snapshot frees
    /// megabytes of heaplens's own, so a rise is left out while heaplens allocated more than usual.
    pub fn without_own_frees(
        samples: &[Sample],
        figure: impl Fn(&Counters) -> Option<u64>,
    ) -> Self {
        let own = |sample: &Sample| sample.counters.get(Counter::OwnAllocated).map_or(0, level);
        let step = |pair: &[Sample]| (own(&pair[1]) - own(&pair[0])) as f64;
        let usual = median(samples.windows(2).map(step).collect()) as i64;
        let mut all = samples.iter();
        let (mut own_before, mut figure_before) = (samples.first().map_or(0, own), None);
        let (mut credit, mut left_out) = (0, 0i64);
        Self::of(samples, |counters| {
            let own = own(all.next()?);
            credit += (own - std::mem::replace(&mut own_before, own) - 2 * usual).max(0);
            credit = credit.min(MAX_LEVEL);
            let figure = level(figure(counters)?);
            let rise = figure - figure_before.replace(figure).unwrap_or(figure);
            let explained = rise.clamp(0, credit);
            // What a capture frees at its end can show a few samples after it last allocated.
            (credit, left_out) = ((credit - explained) / 2, left_out.saturating_add(explained));
            Some(figure.saturating_sub(left_out).max(0) as u64)
        })
    }

    /// Requests per second around each sample that `self` has; `None` if no load is reported.
    pub fn load(&self, samples: &[Sample]) -> Option<Vec<f64>> {
        latest(samples, Counter::Requests)?;
        let requests = |counters: &Counters| counters.get(Counter::Requests).or(Some(0));
        let Self(totals) = Self::of(samples, requests);
        let reach = (totals.len() / 200).max(1);
        let rate = |point: &Point| {
            let at = totals.partition_point(|total| total.at < point.at);
            let from = totals[at.saturating_sub(reach)];
            let to = totals[(at + reach).min(totals.len() - 1)];
            (to.level - from.level) as f64 * 1e3 / (to.at - from.at).max(1) as f64
        };
        Some(self.0.iter().map(rate).collect())
    }

    /// The part of the level that is not explained by `load`, if much of it is.
    pub fn without(&self, load: &[f64]) -> Option<Self> {
        let times: Vec<_> = self.0.iter().map(|point| point.at as f64).collect();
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
        let changes: Vec<_> = (0..load.len()).map(around).collect();
        let lag = slope(&residuals(&level, &swings), &changes);
        let adjusted = self.0.iter().enumerate().map(|(at, point)| {
            let followed = (per_request * load[at] + lag * changes[at]) as i64;
            let level = point.level - followed.clamp(-MAX_LEVEL, MAX_LEVEL);
            Point { level, ..*point }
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
        self.0.iter().map(|point| point.level as f64).collect()
    }

    /// The points from this time on.
    pub fn since(&self, at: u64) -> &[Point] {
        &self.0[self.0.partition_point(|point| point.at < at)..]
    }
}

pub(super) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

fn covariance(a: &[f64], b: &[f64]) -> f64 {
    let (mean_a, mean_b) = (mean(a), mean(b));
    let products = a.iter().zip(b).map(|(a, b)| (a - mean_a) * (b - mean_b));
    products.sum()
}

/// 0 if either is constant.
pub(super) fn correlation(a: &[f64], b: &[f64]) -> f64 {
    covariance(a, b) / (covariance(a, a) * covariance(b, b)).sqrt().max(1e-6)
}

fn slope(y: &[f64], x: &[f64]) -> f64 {
    covariance(y, x) / covariance(x, x).max(1e-9)
}

/// `y` less its regression on `x`.
fn residuals(y: &[f64], x: &[f64]) -> Vec<f64> {
    let slope = slope(y, x);
    y.iter().zip(x).map(|(y, x)| y - slope * x).collect()
}

/// The slope of the line of least squares, and the standard deviation from it.
pub(super) fn fit(points: &[Point]) -> (f64, f64) {
    let coordinates = |point: &Point| (point.at as f64, point.level as f64);
    let (times, levels): (Vec<_>, Vec<_>) = points.iter().map(coordinates).unzip();
    let errors = residuals(&levels, &times);
    let variance = covariance(&errors, &errors) / points.len() as f64;
    (slope(&levels, &times), variance.sqrt())
}

/// How closely a figure follows the requests since the sample before. Nothing is smoothed, which
/// would flatten cycles that have only a few samples each.
pub(super) fn follows_at_once(
    samples: &[Sample],
    figure: impl Fn(&Counters) -> Option<u64>,
) -> f64 {
    let pair = |pair: &[Sample]| {
        let [before, after] = [0, 1].map(|at| pair[at].counters.get(Counter::Requests));
        let seconds = (pair[1].at - pair[0].at).as_secs_f64().max(1e-3);
        let rate = after?.saturating_sub(before?) as f64 / seconds;
        Some((figure(&pair[1].counters)? as f64, rate))
    };
    let (levels, rates): (Vec<_>, Vec<_>) = samples.windows(2).filter_map(pair).unzip();
    correlation(&levels, &rates)
}
