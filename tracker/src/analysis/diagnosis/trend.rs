//! Whether a figure keeps rising, levels off or swings.

use super::floor::Floor;
use super::series::{Point, Series, deepest_fall, lowest};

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
    /// The deepest fall unless chance explains it, and how many falls were at least a third as deep.
    pub swing: f64,
    pub falls: usize,
    /// What follows the reported load was taken out before the troughs were compared.
    pub is_load_adjusted: bool,
}

impl Trend {
    /// `least` is the smallest rise that means anything, and `error` the standard error of a
    /// value. `None` for too few points.
    pub fn of(series: &Series, load: Option<&[f64]>, least: f64, error: f64) -> Option<Self> {
        let (least_fill, least) = ((least * 8.0).max(error * 4.0), least.max(error * 4.0));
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
        let is_plain_clearer = match judged.shape() {
            Shape::Rising => false,
            Shape::Unsettled => plain.is_rising(),
            _ => plain.is_long_rise(),
        };
        let is_load_adjusted = adjusted.is_some() && !is_plain_clearer;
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
        let has_filled = rise
            >= least_fill
                .max(late.value / 10.0)
                .max(plain.noise * 2.0)
                .max(swing / 2.0);
        let doubles = swing < rise / 10.0 && is_doubling(points, span);
        let shape = match judged.shape() {
            Shape::Level if has_filled && doubles => Shape::Doubling,
            Shape::Level if has_filled => Shape::LevelsOff,
            Shape::Unsettled if doubles => Shape::Doubling,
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
            swing: if swing > error * 6.0 { swing } else { 0.0 },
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
