//! The course of one figure over a run: whether it grows, by the rules that a check goes by, and
//! else whether it has levelled off.

use heaplens_analysis::trend::curve::{self, Growth, JUDGED, Point};
use heaplens_analysis::trend::robust::{floor, level_at, peak, span, swing};

use super::series::Series;
use super::troughs::{self, lowest, lows};

/// A curve is the lowest point of each of so many windows, which leaves out brief peaks.
pub(super) const WINDOWS: u64 = 48;
/// This part of a run is its start-up, but in a run of days a cache may be full within the first hour.
pub const START_UP: u64 = 20;
const MAX_START_UP: u64 = 60_000;
pub(super) const MIN_SAMPLES: usize = 12;
/// So many must be left after start-up.
const MIN_POINTS: usize = 8;
/// A level has filled if it rose by so many times the least that means anything, and by this part.
const FILLED_OVER_MIN: f64 = 8.0;
const LEVEL_OVER_FILLED: i64 = 10;
/// It is still rising if the last eighth of the run added this part of its rise, and so many times
/// the deepest fall: the last wave of a cycle may be the highest.
const LATEST_OVER_FALL: i64 = 2;
const RISE_OVER_LATEST: i64 = 100;
/// Of a sampled figure, so many standard errors are no rise, and so many no swing.
pub(super) const ERRORS_IN_A_RISE: f64 = 4.0;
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
pub(super) struct Course {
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
    /// What follows the reported load was taken out before it was seen to grow.
    pub is_load_adjusted: bool,
}

impl Course {
    /// `least` is the smallest rise that means anything, and `error` the standard error of a
    /// level. `None` for too few points.
    pub fn of(series: &Series, load: Option<&[f64]>, least: f64, error: f64) -> Option<Self> {
        let least_fill = (least * FILLED_OVER_MIN).max(error * ERRORS_IN_A_RISE);
        let least = least.max(error * ERRORS_IN_A_RISE);
        let (first, end) = (series.0.first()?.at, series.0.last()?.at);
        let start_up = (end - first) / START_UP;
        let points = series.since(first + start_up);
        if points.len() < MIN_POINTS {
            return None;
        }
        let deepest = swing(points);
        let adjusted = load
            .filter(|_| deepest as f64 > least)
            .and_then(|it| series.without(it));
        let grows = |points: &[Point]| {
            let steady = curve::growth(&lows(points, WINDOWS));
            // A buffer that doubles makes a step in each second half of its life.
            let growth = steady
                .filter(|it| it.last_rise > end / 2)
                .or_else(|| troughs::growth(points));
            // Steps are ahead of their rate.
            let gain = |points: &[Point]| level_at(points, end) - level_at(points, end / 3);
            growth.filter(|it| {
                is_enough(it.rate, end, least)
                    || it.is_stepped && gain(&floor(points)) as f64 >= least
            })
        };
        let by_load = adjusted
            .as_ref()
            .and_then(|it| grows(it.since(first + start_up)));
        let judged = adjusted.filter(|_| by_load.is_some());
        let curve = lows(
            judged.as_ref().unwrap_or(series).since(first + start_up),
            WINDOWS,
        );

        let start = series.since(first + start_up.min(MAX_START_UP));
        let early = Point {
            at: start[0].at,
            ..lowest(start)?
        };
        let (floor, latest) = (floor(&curve), end - end / JUDGED);
        let late = lowest(series.since(end - (end - first) / troughs::WINDOWS))?;
        let rise = late.level - early.level;
        let has_filled =
            rise as f64 >= least_fill && rise >= (late.level / LEVEL_OVER_FILLED).max(deepest / 2);
        let latest_rise = floor.last()?.level - level_at(&floor, latest);
        let is_rising = latest_rise as f64 >= least
            && latest_rise
                > (LATEST_OVER_FALL * swing(span(points, end / 4, end)))
                    .max(rise / RISE_OVER_LATEST);
        let is_settled = |it: &&Point| it.level >= late.level - rise / 20;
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
            swing: if deepest as f64 > error * ERRORS_IN_A_SWING {
                deepest
            } else {
                0
            },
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

    /// For each millisecond, or 0 if it does not grow.
    pub fn rate(&self) -> f64 {
        self.growth().map_or(0.0, |it| it.rate)
    }
}

/// Whether growth at this rate gains `least` over the last two thirds of a run.
pub(super) fn is_enough(rate: f64, end: u64, least: f64) -> bool {
    rate * (end - end / 3) as f64 >= least
}
