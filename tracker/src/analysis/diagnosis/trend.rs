//! Whether a figure keeps rising.
//!
//! Peaks follow the work, so it is the troughs that count: the low point of each cycle where the
//! level moves in a few long ones, and else of each twelfth of the run. A leak is a floor under
//! those troughs that is still rising at the end, about as fast as before.

use super::series::{Point, Series, deepest_fall, lowest};

const WINDOWS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Level,
    /// It rose and then stopped.
    LevelsOff,
    /// It still rises, but ever more slowly, or only since just before the end.
    Unsettled,
    /// It doubled not long ago and not for the first time, as a growing `Vec` or map does.
    Doubling,
    Rising,
}

#[derive(Clone, Debug)]
pub(super) struct Trend {
    pub shape: Shape,
    /// Each lowered to the lowest after it.
    pub troughs: Vec<Point>,
    /// Of the troughs, over the later two thirds.
    pub per_second: f64,
    /// The level just after start-up, and the last trough's.
    pub early: Point,
    pub late: Point,
    /// When it first came within a twentieth of its rise from the last trough.
    pub settled_seconds: f64,
    pub highest: f64,
    /// The deepest fall, and how many falls were at least a third as deep.
    pub swing: f64,
    pub falls: usize,
    /// What follows the reported load was taken out before the troughs were compared.
    pub is_load_adjusted: bool,
}

impl Trend {
    /// `least` is the smallest rise that means anything. `None` for too few points.
    pub fn of(series: &Series, load: Option<&[f64]>, least: f64) -> Option<Self> {
        let [first, .., last] = series.0[..] else {
            return None;
        };
        let span = last.seconds - first.seconds;
        let warm = first.seconds + span / 20.0;
        let points = series.since(warm);
        if points.len() < 8 || span <= 0.0 {
            return None;
        }
        let swing = deepest_fall(points);
        let adjusted = load
            .filter(|_| swing > least)
            .and_then(|it| series.without(it));
        let mut judged = Floor::under(adjusted.as_ref().unwrap_or(series).since(warm), least);
        let mut plain = Floor::under(points, least);
        // What is left of a large swing by an imperfect fit can hide what its troughs show.
        let is_load_adjusted = adjusted.is_some() && (judged.is_rising() || !plain.is_long_rise());
        if !is_load_adjusted {
            judged = plain.clone();
        }

        // In a run of days a cache may be full within the first hour.
        let start = series.since(first.seconds + (span / 20.0).min(60.0));
        let (early, late) = (lowest(start)?, *plain.troughs.last()?);
        let early = Point {
            seconds: start[0].seconds,
            ..early
        };
        let rise = late.value - early.value;
        let has_filled = rise >= (least * 8.0).max(late.value / 10.0).max(plain.noise * 2.0);
        let shape = match judged.shape() {
            Shape::Level if has_filled && is_doubling(points, span) => Shape::Doubling,
            Shape::Level if has_filled => Shape::LevelsOff,
            Shape::Unsettled if is_doubling(points, span) => Shape::Doubling,
            shape => shape,
        };
        let is_settled = |it: &&Point| it.value >= late.value - rise / 20.0;
        Some(Self {
            shape,
            per_second: match shape {
                Shape::Doubling => rise / span,
                _ => judged.per_second(),
            },
            early,
            late,
            settled_seconds: start.iter().find(is_settled).unwrap_or(&late).seconds,
            highest: points.iter().map(|it| it.value).fold(0.0, f64::max),
            swing,
            falls: plain.falls,
            troughs: std::mem::take(
                &mut if is_load_adjusted {
                    &mut judged
                } else {
                    &mut plain
                }
                .troughs,
            ),
            is_load_adjusted,
        })
    }
}

#[derive(Clone)]
struct Floor {
    troughs: Vec<Point>,
    /// How far a trough has lain below an earlier one.
    noise: f64,
    /// The smallest rise between troughs that is not chance.
    least: f64,
    falls: usize,
    /// With long cycles: how much higher the last peak was than the one before.
    peak_rise: Option<f64>,
}

impl Floor {
    fn under(points: &[Point], least: f64) -> Self {
        let swing = deepest_fall(points);
        let (peaks, valleys) = turns(points, (swing / 3.0).max(least));
        let (start, end) = (points[0].seconds, points[points.len() - 1].seconds);
        let window = (end - start) / WINDOWS as f64;
        let cycles = match valleys[..] {
            [first, .., last] if valleys.len() < WINDOWS => {
                let period = (last.seconds - first.seconds) / (valleys.len() - 1) as f64;
                let gaps = [first.seconds - start, end - last.seconds];
                period > window && gaps.iter().all(|&gap| gap < period * 1.4)
            }
            _ => false,
        };
        let mut troughs = match cycles {
            true => valleys,
            false => {
                let index =
                    |it: &Point| (((it.seconds - start) / window) as usize).min(WINDOWS - 1);
                points
                    .chunk_by(|a, b| index(a) == index(b))
                    .filter_map(lowest)
                    .collect()
            }
        };
        let noise = deepest_fall(&troughs);
        let mut floor = points[points.len() - 1].value;
        for trough in troughs.iter_mut().rev() {
            floor = floor.min(trough.value);
            trough.value = floor;
        }
        let last_peaks = peaks.last_chunk().filter(|_| cycles);
        Self {
            troughs,
            noise,
            least: least
                .max(noise * 2.0)
                .max(if cycles { swing / 20.0 } else { 0.0 }),
            falls: peaks.len(),
            peak_rise: last_peaks.map(|[a, b]| b.value - a.value),
        }
    }

    /// The rise per second over the last quarter of the troughs, the one before, and so on.
    fn quarter(&self, back: usize) -> Option<f64> {
        let (last, step) = (self.troughs.len() - 1, (self.troughs.len() / 4).max(1));
        let from = last.checked_sub((back + 1) * step)?;
        Some((self.troughs[from + step].value - self.troughs[from].value) / step as f64)
    }

    fn shape(&self) -> Shape {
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
        let is_slowing = last < before * 0.6 && self.quarter(2).is_none_or(|it| before < it * 0.9);
        if is_slowing && last < mean / 10.0 {
            return Shape::Level;
        }
        let is_spread = match self.peak_rise {
            Some(_) => before > last / 4.0,
            None => rising_steps >= 3,
        };
        match is_spread && !is_slowing {
            true => Shape::Rising,
            false => Shape::Unsettled,
        }
    }

    fn is_rising(&self) -> bool {
        self.shape() == Shape::Rising
    }

    /// Rising over so many troughs that the load of each is unlikely to be the cause.
    fn is_long_rise(&self) -> bool {
        self.troughs.len() >= 6 && self.is_rising()
    }

    fn per_second(&self) -> f64 {
        let last = self.troughs.len() - 1;
        let (from, to) = (self.troughs[last / 3], self.troughs[last]);
        (to.value - from.value) / (to.seconds - from.seconds).max(1e-3)
    }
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

/// Whether the level's last jump was about twice the one before, and too recent for the next,
/// which is as far off again, to have come.
fn is_doubling(points: &[Point], span: f64) -> bool {
    let (first, last) = (points[0], points[points.len() - 1]);
    let jumps = points
        .windows(2)
        .map(|it| (it[1].seconds, it[1].value - it[0].value));
    let jumps = Vec::from_iter(jumps.filter(|it| it.1 > (last.value - first.value) / 8.0));
    jumps
        .last_chunk()
        .is_some_and(|[(_, before), (seconds, latest)]| {
            (1.7..2.3).contains(&(latest / before)) && last.seconds - seconds < span * 0.55
        })
}
