//! The shape of one curve: whether it grows, by the rules of a leak check, or has levelled off.

use heaplens_analysis::trend::curve::{self, Growth, JUDGED, Point};
use heaplens_analysis::trend::statistics::{floor, level_at, peak, span, swing};

use super::series::Series;
use super::troughs::{self, lowest, lows};

/// Only the lowest point in each of this many windows is judged, which leaves out brief peaks.
pub(super) const WINDOWS: u64 = 48;
/// The first `1 / START_UP` of a run is not judged.
pub(super) const START_UP: u64 = 20;
/// In a run of days, a cache may be full long before that part is over.
const MAX_START_UP: u64 = 60_000;
pub(super) const MIN_SAMPLES: usize = 12;
/// How many points must be left after start-up.
const MIN_POINTS: usize = 8;
/// A curve has filled, as a cache does, if it rose by this many times the smallest meaningful rise
const FILLED_OVER_MIN: f64 = 8.0;
/// ... and by at least its final level divided by this.
const LEVEL_OVER_FILLED: i64 = 10;
/// A curve is still rising if the last eighth of the run added this many deepest falls, since the
/// last wave of a cycle may be the highest,
const LATEST_OVER_FALL: i64 = 2;
/// ... and more than the whole rise divided by this.
const RISE_OVER_LATEST: i64 = 100;
/// On a sampled heap, a rise within this many standard errors is noise.
pub(super) const ERRORS_IN_A_RISE: f64 = 4.0;
/// The same for a fall.
const ERRORS_IN_A_SWING: f64 = 6.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shape {
    Level,
    /// It rose and then stopped.
    LevelsOff,
    /// It still rises, but ever more slowly, or only since just before the end.
    Unsettled,
    Growing(Growth),
}

#[derive(Clone, Debug)]
pub(super) struct Stats {
    pub shape: Shape,
    /// The part of the level that is never given back, after start-up.
    pub floor: Vec<Point>,
    /// The level just after start-up, and the lowest near the end.
    pub early: Point,
    pub late: Point,
    /// When it first came within a twentieth of its rise from `late`.
    pub settled: u64,
    pub highest: i64,
    /// The deepest fall unless chance explains it, and how many falls were at least a third as deep.
    pub swing: i64,
    pub falls: usize,
    /// It was seen to grow only after subtracting what follows the reported load.
    pub is_load_adjusted: bool,
}

impl Stats {
    /// `min_rise` is the smallest rise that means anything, and `error` the standard error of a
    /// level. `None` for too few points.
    pub fn of(series: &Series, load: Option<&[f64]>, min_rise: f64, error: f64) -> Option<Self> {
        let min_fill = (min_rise * FILLED_OVER_MIN).max(error * ERRORS_IN_A_RISE);
        let min_rise = min_rise.max(error * ERRORS_IN_A_RISE);
        let (first, end) = (series.0.first()?.at, series.0.last()?.at);
        let start_up = (end - first) / START_UP;
        let warm = first + start_up;
        let points = series.since(warm);
        if points.len() < MIN_POINTS {
            return None;
        }
        let deepest = swing(points);
        let adjusted = load
            .filter(|_| deepest as f64 > min_rise)
            .and_then(|load| series.without(load));
        let grows = |points: &[Point]| {
            let steady = curve::growth(&lows(points, WINDOWS));
            // A buffer that doubles makes a step in each second half of its life.
            let growth = steady
                .filter(|growth| growth.last_rise > end / 2)
                .or_else(|| troughs::growth(points));
            // Growth in steps gains more than its rate suggests.
            let gain = |points: &[Point]| level_at(points, end) - level_at(points, end / 3);
            growth.filter(|growth| {
                is_enough(growth.rate, end, min_rise)
                    || growth.is_stepped && gain(&floor(points)) as f64 >= min_rise
            })
        };
        let by_load = adjusted
            .as_ref()
            .and_then(|series| grows(series.since(warm)));
        let judged = adjusted.filter(|_| by_load.is_some());
        let curve = lows(judged.as_ref().unwrap_or(series).since(warm), WINDOWS);

        let start = series.since(first + start_up.min(MAX_START_UP));
        let early = Point {
            at: start[0].at,
            ..lowest(start)?
        };
        let (floor, latest) = (floor(&curve), end - end / JUDGED);
        let late = lowest(series.since(end - (end - first) / troughs::WINDOWS))?;
        let rise = late.level - early.level;
        let is_real_swing = deepest as f64 > error * ERRORS_IN_A_SWING;
        let has_filled =
            rise as f64 >= min_fill && rise >= (late.level / LEVEL_OVER_FILLED).max(deepest / 2);
        let latest_rise = floor.last()?.level - level_at(&floor, latest);
        let noise = LATEST_OVER_FALL * swing(span(points, end / 4, end));
        let is_rising =
            latest_rise as f64 >= min_rise && latest_rise > noise.max(rise / RISE_OVER_LATEST);
        let is_settled = |point: &&Point| point.level >= late.level - rise / 20;
        Some(Self {
            shape: match by_load.or_else(|| grows(points)) {
                Some(growth) => Shape::Growing(growth),
                None if is_rising => Shape::Unsettled,
                None if has_filled => Shape::LevelsOff,
                None => Shape::Level,
            },
            floor,
            early,
            late,
            settled: start.iter().find(is_settled).unwrap_or(&late).at,
            highest: peak(points),
            swing: if is_real_swing { deepest } else { 0 },
            falls: troughs::turns(points).0.len(),
            is_load_adjusted: judged.is_some(),
        })
    }

    pub fn rise(&self) -> i64 {
        self.late.level - self.early.level
    }

    pub fn growth(&self) -> Option<Growth> {
        match self.shape {
            Shape::Growing(growth) => Some(growth),
            _ => None,
        }
    }
}

/// Whether growth at this rate gains `min_rise` over the last two thirds of a run.
pub(super) fn is_enough(rate: f64, end: u64, min_rise: f64) -> bool {
    rate * (end - end / 3) as f64 >= min_rise
}
