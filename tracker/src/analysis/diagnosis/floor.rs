//! The floor under a level.
//!
//! Peaks follow the work, so it is the troughs that count: the low point of each cycle where the
//! level moves in a few long ones, and else of each twelfth of the run. A leak is a floor under
//! those troughs that is still rising at the end, about as fast as before.

use super::series::{Point, correlation, deepest_fall, lowest};
use super::trend::Shape;

const WINDOWS: usize = 12;

#[derive(Clone)]
pub(super) struct Floor {
    pub troughs: Vec<Point>,
    /// How far a trough has lain below an earlier one.
    pub noise: f64,
    /// The smallest rise between troughs that is not chance.
    least: f64,
    pub falls: usize,
    /// It falls too, and its troughs are as crooked as those of a level that drifts at random.
    may_wander: bool,
    /// The smallest difference between two quarters' rises that is not chance.
    least_change: f64,
    /// With long cycles: the mean rise from peak to peak.
    peak_rise: Option<f64>,
}

impl Floor {
    pub fn under(points: &[Point], least: f64) -> Self {
        let swing = deepest_fall(points);
        let (peaks, valleys) = turns(points, (swing / 3.0).max(least));
        let (start, end) = (points[0].seconds, points[points.len() - 1].seconds);
        let window = (end - start) / WINDOWS as f64;
        // Noise turns too, but it crosses its whole range in a few steps.
        let steps = points
            .windows(2)
            .map(|it| (it[1].value - it[0].value).abs());
        let jitter = steps.sum::<f64>() / points.len() as f64;
        let is_cyclic = swing > jitter * 5.5 && is_regular(&peaks, &valleys);
        let long_cycles = with_ends(valleys, points, window, swing / 3.0).filter(|_| is_cyclic);
        let cycles = long_cycles.is_some();
        let mut troughs = long_cycles.unwrap_or_else(|| {
            let index = |it: &Point| (((it.seconds - start) / window) as usize).min(WINDOWS - 1);
            let windows = points.chunk_by(|a, b| index(a) == index(b));
            windows.filter_map(lowest).collect()
        });
        // A rise within the swings has to show in nearly every trough.
        let is_chance = concordance(&troughs) < 0.7;
        let rise = troughs[troughs.len() - 1].value - troughs[troughs.len() / 3].value;
        let may_wander = !cycles && swing > rise / 8.0 && !is_straight(&troughs);
        let noise = deepest_fall(&troughs);
        let mut floor = points[points.len() - 1].value;
        for trough in troughs.iter_mut().rev() {
            floor = floor.min(trough.value);
            trough.value = floor;
        }
        let by_swing = match (cycles, is_chance) {
            (_, true) => swing,
            (true, _) => swing / 20.0,
            _ => 0.0,
        };
        let peak_rise = match peaks[..] {
            [first, .., last] if cycles => {
                Some((last.value - first.value) / (peaks.len() - 1) as f64)
            }
            _ => None,
        };
        Self {
            troughs,
            noise,
            least: least.max(noise * 2.0).max(by_swing),
            falls: peaks.len(),
            may_wander,
            least_change: swing / if cycles { 20.0 } else { 2.0 },
            peak_rise,
        }
    }

    /// The rise from trough to trough over the last quarter of the troughs, the one before, and so on.
    fn quarter(&self, back: usize) -> Option<f64> {
        let (last, step) = (self.troughs.len() - 1, (self.troughs.len() / 4).max(1));
        let from = last.checked_sub((back + 1) * step)?;
        Some((self.troughs[from + step].value - self.troughs[from].value) / step as f64)
    }

    pub fn shape(&self) -> Shape {
        let steps = Vec::from_iter(self.troughs.windows(2).map(|it| it[1].value - it[0].value));
        let later = &steps[steps.len() / 3..];
        let rise: f64 = later.iter().sum();
        let last = self.quarter(0).unwrap_or(0.0);
        let mean = steps.iter().sum::<f64>() / steps.len() as f64;
        if rise < self.least || last * (later.len() as f64) < self.least / 3.0 || last < mean / 50.0
        {
            return Shape::Level;
        }
        let is_step = |step: &&f64| **step > last / 5.0;
        let rising_steps = later.iter().filter(is_step).count();
        let Some(before) = self.quarter(1).or(self.peak_rise) else {
            return Shape::Unsettled;
        };
        let has_stopped =
            steps.len() >= 6 && !steps[steps.len() - 2..].iter().any(|it| is_step(&it));
        if has_stopped && (rising_steps < 3 || last < before * 0.9) {
            return Shape::Level;
        }
        let slowed_by = (before - last) * (self.troughs.len() / 4).max(1) as f64;
        let is_slowing = steps.len() > 1
            && last < before * 0.6
            && slowed_by > self.least_change
            && self.quarter(2).is_none_or(|it| before < it * 0.9);
        if is_slowing && last < mean / 10.0 {
            return Shape::Level;
        }
        let is_spread = match self.peak_rise {
            Some(_) => before > last / 4.0,
            None => rising_steps >= 3,
        };
        match is_spread && !is_slowing && !self.may_wander {
            true => Shape::Rising,
            false => Shape::Unsettled,
        }
    }

    pub fn is_rising(&self) -> bool {
        self.shape() == Shape::Rising
    }

    /// Rising over so many troughs that the load of each is unlikely to be the cause.
    pub fn is_long_rise(&self) -> bool {
        self.troughs.len() >= 6 && self.is_rising()
    }

    pub fn per_second(&self) -> f64 {
        let last = self.troughs.len() - 1;
        let (from, to) = (self.troughs[last / 3], self.troughs[last]);
        (to.value - from.value) / (to.seconds - from.seconds).max(1e-3)
    }
}

/// The troughs of a few cycles that span the run and are each longer than `window`, with those at
/// its two ends, which no turn marks.
fn with_ends(
    mut troughs: Vec<Point>,
    points: &[Point],
    window: f64,
    depth: f64,
) -> Option<Vec<Point>> {
    let [first, .., last] = troughs[..] else {
        return None;
    };
    let period = (last.seconds - first.seconds) / (troughs.len() - 1) as f64;
    let before = (first.seconds - points[0].seconds) / period;
    let after = (points[points.len() - 1].seconds - last.seconds) / period;
    if period <= window || before.max(after) >= 1.5 {
        return None;
    }
    let until = |seconds: f64| points.partition_point(|it| it.seconds < seconds);
    // An end that the level has not come down to is no trough.
    let low = |points, beside: Point| lowest(points).filter(|it| it.value < beside.value + depth);
    if before > 0.95 {
        troughs.splice(
            ..0,
            low(&points[..until(first.seconds - period / 2.0)], first),
        );
    }
    if after > 0.95 {
        troughs.extend(low(&points[until(last.seconds + period / 2.0)..], last));
    }
    Some(troughs)
}

/// Whether peaks and troughs recur at about one period.
fn is_regular(peaks: &[Point], troughs: &[Point]) -> bool {
    let pairs = peaks.windows(2).chain(troughs.windows(2));
    let gaps = || pairs.clone().map(|it| it[1].seconds - it[0].seconds);
    gaps().fold(0.0, f64::max) <= gaps().fold(f64::MAX, f64::min) * 1.4
}

/// All along, or very nearly so after a first third in which caches may have filled.
fn is_straight(troughs: &[Point]) -> bool {
    let fit = |points: &[Point]| {
        let (times, values): (Vec<_>, Vec<_>) =
            points.iter().map(|it| (it.seconds, it.value)).unzip();
        correlation(&times, &values)
    };
    fit(troughs) > 0.96 || fit(&troughs[troughs.len() / 3..]) > 0.975
}

/// Kendall's tau: 1 if every point is above all earlier ones, and near 0 for noise.
fn concordance(points: &[Point]) -> f64 {
    let (mut agreement, mut pairs) = (0.0, 0.0f64);
    for (at, earlier) in points.iter().enumerate() {
        for later in points[at..].iter().filter(|it| it.value != earlier.value) {
            agreement += (later.value - earlier.value).signum();
            pairs += 1.0;
        }
    }
    agreement / pairs.max(1.0)
}

/// The peaks that a fall of `depth` follows, and the troughs between such a fall and such a rise.
fn turns(points: &[Point], depth: f64) -> (Vec<Point>, Vec<Point>) {
    let (mut peaks, mut troughs) = (Vec::new(), Vec::new());
    let (mut extreme, mut is_falling) = (points[0], false);
    for &point in points {
        let onward = (point.value - extreme.value) * if is_falling { -1.0 } else { 1.0 };
        if onward <= -depth {
            if is_falling { &mut troughs } else { &mut peaks }.push(extreme);
            (extreme, is_falling) = (point, !is_falling);
        } else if onward > 0.0 {
            extreme = point;
        }
    }
    (peaks, troughs)
}
