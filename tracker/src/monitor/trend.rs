//! When to take the snapshots that a diagnosis compares, within a twentieth of the run's time.

use std::time::{Duration, Instant};

/// No diagnosis is made of a run this short, and none reads the first eighth of a longer one.
const FIRST: Duration = Duration::from_secs(1);
/// Each comes this part later than the one before, so the last is near the end, whenever that is.
const LATER_BY: u32 = 8;
const SHORTEST_GAP: Duration = Duration::from_millis(500);
/// The run goes on for so many times what a snapshot took: 3% for the trend and 1.5% for peaks.
const RUN_OVER_TREND: u32 = 33;
const RUN_OVER_PEAKS: u32 = 67;
/// Peaks come early, so they may take this long in any run.
const FOR_PEAKS: Duration = Duration::from_millis(250);

/// The first snapshot of each kind also reads debug info, which says nothing of the next.
pub(super) struct Trend {
    start: Instant,
    next: Instant,
    has_begun: bool,
    spent_on_peaks: Option<Duration>,
}

impl Trend {
    pub fn new() -> Self {
        let start = Instant::now();
        Self {
            start,
            next: start + FIRST,
            has_begun: false,
            spent_on_peaks: None,
        }
    }

    pub fn next(&self) -> Instant {
        self.next
    }

    pub fn has_taken_one(&mut self, took: Duration) {
        let counts = std::mem::replace(&mut self.has_begun, true);
        let by_cost = took * if counts { RUN_OVER_TREND } else { 0 };
        let by_age = (self.start.elapsed() / LATER_BY).max(SHORTEST_GAP);
        self.next = Instant::now() + by_age.max(by_cost);
    }

    pub fn has_taken_a_peak(&mut self, took: Duration) {
        self.spent_on_peaks = Some(self.spent_on_peaks.map_or(Duration::ZERO, |it| it + took));
    }

    pub fn allows_a_peak(&self) -> bool {
        self.spent_on_peaks.unwrap_or_default()
            < (self.start.elapsed() / RUN_OVER_PEAKS).max(FOR_PEAKS)
    }
}
