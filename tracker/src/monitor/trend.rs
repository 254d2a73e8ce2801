//! When to take the snapshots that a diagnosis compares, within a twentieth of the run's time.
//!
//! Costs are in processor time, since a snapshot that waits on a busy machine takes nothing from the
//! program.

use std::time::{Duration, Instant};

/// No diagnosis is made of a run this short, and none reads the first eighth of a longer one.
const FIRST: Duration = Duration::from_secs(1);
/// Each comes this part later than the one before, so the last is near the end, whenever that is.
const LATER_BY: u32 = 8;
const MIN_GAP: Duration = Duration::from_millis(500);
/// The run is so many times as long as its snapshots take. That leaves a quarter of their 5% for the
/// clone's work, and for the one at the exit.
const RUN_OVER_SNAPSHOTS: u32 = 27;
const RUN_OVER_PEAKS: u32 = 200;
/// Peaks come early, so they may take this long in any run.
const FOR_PEAKS: Duration = Duration::from_millis(100);
/// The first of each kind also reads debug info. That is charged evenly over so long, or over so many
/// times its cost, so that a short run gets further ones too.
const MIN_SPREAD: Duration = Duration::from_secs(20);
const SPREAD_OVER_COST: u32 = 40;
/// About what reading it makes of the first one's cost.
const FIRST_OVER_NEXT: u32 = 3;
/// A run may be too short for a diagnosis until then, which leaves only the exit to go by.
const SHORT_RUN: Duration = Duration::from_secs(6);

pub(super) struct Trend {
    start: Instant,
    next: Instant,
    /// What the first of each kind took, and what the others did; `None` before the first.
    on_first: Duration,
    on_trend: Option<Duration>,
    on_peaks: Option<Duration>,
}

impl Trend {
    pub fn new() -> Self {
        let start = Instant::now();
        Self {
            start,
            next: start + FIRST,
            on_first: Duration::ZERO,
            on_trend: None,
            on_peaks: None,
        }
    }

    pub fn next(&self) -> Instant {
        self.next
    }

    pub fn is_short_run(&self) -> bool {
        self.start.elapsed() < SHORT_RUN
    }

    pub fn has_taken_one(&mut self, cost: Duration) {
        let expected = self.on_trend.map_or(cost / FIRST_OVER_NEXT, |_| cost);
        charge(&mut self.on_trend, &mut self.on_first, cost);
        let spent = self.on_trend.unwrap_or_default() + self.on_peaks.unwrap_or_default();
        let by_age = Instant::now() + (self.start.elapsed() / LATER_BY).max(MIN_GAP);
        self.next = by_age.max(self.start + age_for(spent + expected, self.on_first));
    }

    pub fn has_taken_a_peak(&mut self, cost: Duration) {
        charge(&mut self.on_peaks, &mut self.on_first, cost);
    }

    pub fn allows_a_peak(&self) -> bool {
        self.on_peaks.unwrap_or_default() < (self.start.elapsed() / RUN_OVER_PEAKS).max(FOR_PEAKS)
    }
}

fn charge(spent: &mut Option<Duration>, on_first: &mut Duration, cost: Duration) {
    match spent {
        Some(spent) => *spent += cost,
        None => (*spent, *on_first) = (Some(Duration::ZERO), *on_first + cost),
    }
}

/// How old a run must be to afford `spent`, beside what it is charged for `on_first` by then.
fn age_for(spent: Duration, on_first: Duration) -> Duration {
    let spread = MIN_SPREAD.max(on_first * SPREAD_OVER_COST);
    let share_left = 1.0 / f64::from(RUN_OVER_SNAPSHOTS) - on_first.div_duration_f64(spread);
    spent
        .div_f64(share_left)
        .min((spent + on_first) * RUN_OVER_SNAPSHOTS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn from_twenty_seconds_on_the_first_snapshot_is_paid_for_too() {
        let seconds = |spent, on_first| {
            let [spent, on_first] = [spent, on_first].map(Duration::from_millis);
            age_for(spent, on_first).as_secs_f64().round()
        };
        assert_eq!(seconds(0, 400), 0.0);
        assert_eq!(seconds(100, 400), 6.0);
        assert_eq!(seconds(340, 400), 20.0);
        assert_eq!(seconds(3600, 400), 108.0);
        assert_eq!(seconds(300, 4000), 25.0);
    }
}
