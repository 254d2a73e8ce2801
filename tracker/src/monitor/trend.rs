//! Schedules the snapshots that a diagnosis compares, so that they take under 5% of the run's time.
//!
//! Costs are in processor time, since a snapshot that waits on a busy machine takes nothing from the
//! program. One snapshot at a time may come before it is paid for, when the heap has settled at a
//! size that the last one does not explain. The next then waits for longer. Nor does a heap that
//! grows go without one until the last counts as start-up, which would leave its diagnosis no holder.

use std::time::{Duration, Instant};

/// A shorter run is not diagnosed, and the start of a longer one is left out.
const FIRST_AT: Duration = Duration::from_secs(1);
/// The gap to the next is the run's age divided by this, so the last is near the end of any run.
const AGE_PER_GAP: u32 = 8;
const MIN_GAP: Duration = Duration::from_millis(500);
/// The run's time divided by that of its snapshots. It is above 20 to leave a quarter of the 5% for
/// the clone's work and for the snapshot at exit.
const RUN_TIME_PER_SNAPSHOT_TIME: u32 = 27;
const RUN_TIME_PER_PEAK_TIME: u32 = 200;
/// Peaks come early, so their snapshots may take this long however short the run is.
const MIN_PEAK_ALLOWANCE: Duration = Duration::from_millis(100);
/// The first snapshot of each kind also reads debug info. Its cost is spread over this long, or over
/// `AMORTIZATION_PER_COST` times itself, so that a short run gets further snapshots too.
const MIN_AMORTIZATION: Duration = Duration::from_secs(20);
const AMORTIZATION_PER_COST: u32 = 40;
/// Roughly how many times more the first snapshot costs than the second.
const FIRST_COST_FACTOR: u32 = 3;
/// A shorter run may have too few snapshots for a diagnosis, which then relies on the one at exit.
const SHORT_RUN: Duration = Duration::from_secs(6);
/// The heap is level while it stays within its size divided by this. Steady growth that has doubled
/// it adds twice that in a gap.
const LEVEL_PER_SWING: u64 = 32;
/// A smaller heap is not worth an early snapshot.
const MIN_EARLY_BYTES: u64 = 1 << 20;
/// A diagnosis reads no snapshot from the first twentieth of a run. This leaves time to write the next.
const MAX_AGE_RATIO: u32 = 10;

pub(super) struct Trend {
    start: Instant,
    pub next: Instant,
    /// The cost of the first snapshot of the trend, plus that of the first at a peak.
    setup_cost: Duration,
    /// The cost of the later snapshots of each kind. `None` before the first.
    trend_cost: Option<Duration>,
    peak_cost: Option<Duration>,
    /// The live bytes, and since when they have been level.
    level: u64,
    level_since: Instant,
    /// The run's age when the level was last read.
    age: Duration,
    /// The level and the age at the last snapshot. `None` before the first.
    shown: Option<(u64, Duration)>,
    /// The last snapshot was not paid for.
    is_early: bool,
}

impl Default for Trend {
    fn default() -> Self {
        Self {
            start: Instant::now(),
            next: Instant::now() + FIRST_AT,
            setup_cost: Duration::ZERO,
            trend_cost: None,
            peak_cost: None,
            level: 0,
            level_since: Instant::now(),
            age: Duration::ZERO,
            shown: None,
            is_early: false,
        }
    }
}

impl Trend {
    pub fn is_short_run(&self) -> bool {
        self.start.elapsed() < SHORT_RUN
    }

    /// Makes a snapshot due if the heap has settled at over twice what the last one shows, or has
    /// grown since one that is far too old.
    pub fn observe(&mut self, now: Instant, live: u64) {
        if live.abs_diff(self.level) > self.level / LEVEL_PER_SWING {
            (self.level, self.level_since) = (live, now);
        }
        self.age = now - self.start;
        let Some((shown, shown_at)) = self.shown else {
            return;
        };
        let is_level = now - self.level_since >= self.gap(now);
        let has_doubled = live > MIN_EARLY_BYTES.max(2 * shown);
        let is_outdated = self.level > shown && self.age >= shown_at * MAX_AGE_RATIO;
        if now >= self.next {
            self.is_early = false;
        } else if is_outdated || is_level && has_doubled && !self.is_early {
            (self.next, self.is_early) = (now, true);
        }
    }

    fn gap(&self, now: Instant) -> Duration {
        ((now - self.start) / AGE_PER_GAP).max(MIN_GAP)
    }

    pub fn record_snapshot(&mut self, cost: Duration) {
        self.shown = Some((self.level, self.age));
        let next_cost = self.trend_cost.map_or(cost / FIRST_COST_FACTOR, |_| cost);
        charge(&mut self.trend_cost, &mut self.setup_cost, cost);
        let spent = self.trend_cost.unwrap_or_default() + self.peak_cost.unwrap_or_default();
        let by_age = Instant::now() + self.gap(Instant::now());
        self.next = by_age.max(self.start + age_to_afford(spent + next_cost, self.setup_cost));
    }

    pub fn record_peak(&mut self, cost: Duration) {
        charge(&mut self.peak_cost, &mut self.setup_cost, cost);
    }

    pub fn allows_peak(&self) -> bool {
        let allowance = (self.start.elapsed() / RUN_TIME_PER_PEAK_TIME).max(MIN_PEAK_ALLOWANCE);
        self.peak_cost.unwrap_or_default() < allowance
    }
}

fn charge(spent: &mut Option<Duration>, setup_cost: &mut Duration, cost: Duration) {
    match spent {
        Some(spent) => *spent += cost,
        None => (*spent, *setup_cost) = (Some(Duration::ZERO), *setup_cost + cost),
    }
}

/// How old a run must be to afford `spent`, and the part of `setup_cost` that is due by then.
fn age_to_afford(spent: Duration, setup_cost: Duration) -> Duration {
    let period = MIN_AMORTIZATION.max(setup_cost * AMORTIZATION_PER_COST);
    let share = 1.0 / f64::from(RUN_TIME_PER_SNAPSHOT_TIME) - setup_cost.div_duration_f64(period);
    let with_setup_paid = (spent + setup_cost) * RUN_TIME_PER_SNAPSHOT_TIME;
    spent.div_f64(share).min(with_setup_paid)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tenths of a second at which snapshots of 2 s each are taken in the first 40 s.
    fn snapshots(live_at: impl Fn(u64) -> u64) -> Vec<u64> {
        let mut trend = Trend::default();
        trend.next = trend.start + FIRST_AT;
        let is_taken = |&tenths: &u64| {
            let now = trend.start + Duration::from_millis(tenths * 100 + 50);
            trend.observe(now, live_at(tenths));
            let is_due = now >= trend.next;
            if is_due {
                trend.record_snapshot(Duration::from_secs(2));
            }
            is_due
        };
        (0..400).filter(is_taken).collect()
    }

    #[test]
    fn a_heap_that_settles_at_a_far_larger_size_gets_one_early_snapshot() {
        let burst = |tenths| if tenths < 30 { 400_000 } else { 50_000_000 };
        assert_eq!(snapshots(burst), [10, 35]);
        assert_eq!(
            snapshots(|tenths| 1 << (20 + 2 * (tenths / 30))),
            [10, 35, 355]
        );
        assert_eq!(snapshots(|_| 50_000_000), [10]);
    }

    #[test]
    fn a_heap_that_grows_gets_a_snapshot_after_its_start_up_whatever_that_costs() {
        assert_eq!(snapshots(|tenths| 5_000_000 + tenths * 100_000), [10, 105]);
    }

    #[test]
    fn from_twenty_seconds_on_the_first_snapshot_is_paid_for_too() {
        let seconds = |spent, setup_cost| {
            let [spent, setup_cost] = [spent, setup_cost].map(Duration::from_millis);
            age_to_afford(spent, setup_cost).as_secs_f64().round()
        };
        assert_eq!(seconds(0, 400), 0.0);
        assert_eq!(seconds(100, 400), 6.0);
        assert_eq!(seconds(340, 400), 20.0);
        assert_eq!(seconds(3600, 400), 108.0);
        assert_eq!(seconds(300, 4000), 25.0);
    }
}
