//! Finds where a timeline lacks samples, as when its process was stopped or its machine slept.

use serde::Serialize;

/// A gap is this many times as long as the usual interval around it. That interval is not one
/// figure: it grows with the age of a run, and old samples are thinned.
const FACTOR: f64 = 5.0;
/// How many intervals on each side say what is usual.
const NEIGHBOURS: usize = 8;
/// The longest are kept.
const MAX_GAPS: usize = 500;

/// In seconds from the start of the run.
#[derive(Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Gap {
    from: f64,
    to: f64,
}

/// Between 0 and `end`, in the order of time. `samples` are their times, ascending.
pub fn gaps(samples: &[f64], end: f64) -> Vec<Gap> {
    let intervals: Vec<_> = samples.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let mut found = Vec::new();
    // Stretch `next` ends at that sample, or at `end`.
    for next in 0..=samples.len() {
        let previous = next.checked_sub(1);
        let from = previous.map_or(0.0, |previous| samples[previous]);
        let to = samples.get(next).copied().unwrap_or(end);
        let before = intervals[..previous.unwrap_or(0)].iter().rev();
        let sides = [median(before), median(intervals.iter().skip(next))];
        let usual = sides.into_iter().flatten().reduce(f64::max);
        if usual.is_some_and(|usual| to - from > FACTOR * usual) {
            found.push(Gap { from, to });
        }
    }
    found.sort_by(|one, other| (other.to - other.from).total_cmp(&(one.to - one.from)));
    found.truncate(MAX_GAPS);
    found.sort_by(|one, other| one.from.total_cmp(&other.from));
    found
}

/// Of the first few.
fn median<'a>(intervals: impl Iterator<Item = &'a f64>) -> Option<f64> {
    let mut near: Vec<_> = intervals.take(NEIGHBOURS).copied().collect();
    near.sort_by(f64::total_cmp);
    near.get(near.len().saturating_sub(1) / 2).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_is_found_at_the_start_in_the_middle_and_at_the_end() {
        let samples: Vec<_> = (20..30).chain(60..70).map(f64::from).collect();
        let expected = [(0.0, 20.0), (29.0, 60.0), (69.0, 90.0)];
        assert_eq!(
            gaps(&samples, 90.0),
            expected.map(|(from, to)| Gap { from, to })
        );
    }

    #[test]
    fn a_change_of_pace_is_no_gap() {
        let samples = (0..200).step_by(10).chain(200..220).map(f64::from);
        assert_eq!(gaps(&samples.collect::<Vec<_>>(), 0.0), []);
        assert_eq!(gaps(&[], 5.0), []);
        assert_eq!(gaps(&[1.0], 5.0), []);
    }
}
