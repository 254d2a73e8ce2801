//! Decides when a snapshot is due.

use std::time::{Duration, Instant};

use heaplens_analysis::figures::size;
use heaplens_analysis::model::counters::Counter::*;
use heaplens_analysis::model::counters::Counters;
use heaplens_inspect::capture::counters;
use heaplens_recorder::record;
use heaplens_recorder::record::alarm::{self, Alarm};

use super::Monitor;
use super::trend::Trend;

const MIN_PEAK_BYTES: u64 = 1 << 20;
/// The least time between snapshots for a level that swings about its threshold, or for allocations
/// that keep failing.
const COOLDOWN: Duration = Duration::from_secs(60);
/// A program may cope with a few failures before the one that ends it.
const MAX_FAILURES_BEFORE_COOLDOWN: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trigger {
    Timer,
    Signal,
    Size,
    Limit,
    Peak,
    Exit,
    Failure,
    Request,
    Trend,
}

impl Trigger {
    pub fn name(self) -> &'static str {
        [
            "timer", "signal", "size", "limit", "peak", "exit", "failure", "request", "trend",
        ][self as usize]
    }

    pub fn label(self) -> String {
        match self {
            Self::Failure => format!("failure to allocate {}", size(alarm::failed_bytes())),
            _ => self.name().into(),
        }
    }

    /// Whether an allocating thread may be waiting for the heap to be copied.
    pub fn blocks_allocator(self) -> bool {
        matches!(self, Self::Size | Self::Limit | Self::Peak)
    }
}

/// Fires once, and again only after `COOLDOWN` and a fall to 90% of the threshold.
#[derive(Default)]
struct Latch(Option<Instant>);

impl Latch {
    fn fires(&mut self, level: u64, threshold: u64) -> bool {
        self.0
            .take_if(|fired| level < threshold / 10 * 9 && fired.elapsed() >= COOLDOWN);
        let fires = self.is_ready() && level > threshold;
        if fires {
            self.0 = Some(Instant::now());
        }
        fires
    }

    fn is_ready(&self) -> bool {
        self.0.is_none()
    }
}

#[derive(Default)]
pub(super) struct Triggers {
    pub settings: Monitor,
    next_timer: Option<Instant>,
    trend: Option<Trend>,
    next_peak: Option<u64>,
    above: Latch,
    near_limit: Latch,
    /// The live bytes at which to check the limit without waiting for the next poll. `None`
    /// while there is no limit.
    limit_threshold: Option<u64>,
    failures: u32,
    last_failure: Option<Instant>,
}

impl Triggers {
    pub fn new(settings: &Monitor) -> Self {
        let mut triggers = Self {
            settings: settings.clone(),
            trend: settings.trend.then(Trend::default),
            next_peak: settings.at_peak.then_some(MIN_PEAK_BYTES),
            ..Self::default()
        };
        triggers.restart_timer();
        triggers.observe(&counters::limits());
        triggers
    }

    pub fn observe_heap(&mut self) {
        if let Some(trend) = &mut self.trend {
            trend.observe(Instant::now(), record::levels().live);
        }
    }

    /// The next snapshot that goes by the clock.
    pub fn next_timer(&self) -> Option<(Instant, Trigger)> {
        let timer = self.next_timer.map(|due| (due, Trigger::Timer));
        let trend = self
            .trend
            .as_ref()
            .map(|trend| (trend.next, Trigger::Trend));
        timer.into_iter().chain(trend).min_by_key(|&(due, _)| due)
    }

    pub fn wants_references(&self, trigger: Trigger) -> bool {
        let is_diagnosed = self.trend.as_ref().is_some_and(|trend| {
            trigger == Trigger::Trend || trigger == Trigger::Exit && trend.is_short_run()
        });
        self.settings.references || is_diagnosed
    }

    /// Suspends the peak trigger during a snapshot of the trend, which no allocating thread should
    /// have to wait for.
    pub fn begin(&self, trigger: Trigger) {
        if trigger == Trigger::Trend {
            self.set_threshold(None);
        }
    }

    pub fn end(&mut self, trigger: Trigger, cost: Duration) {
        match (trigger, &mut self.trend) {
            (Trigger::Timer, _) => self.restart_timer(),
            (Trigger::Trend, Some(trend)) => trend.record_snapshot(cost),
            (Trigger::Peak, Some(trend)) => trend.record_peak(cost),
            _ => {}
        }
    }

    fn wanted_peak(&self) -> Option<u64> {
        let is_allowed = self.trend.as_ref().is_none_or(Trend::allows_peak);
        self.next_peak.filter(|_| is_allowed)
    }

    fn set_threshold(&self, peak: Option<u64>) {
        let above = self.settings.above.filter(|_| self.above.is_ready());
        let limit = self.limit_threshold.filter(|_| self.near_limit.is_ready());
        alarm::set_threshold([above, peak, limit].into_iter().flatten().min());
    }

    fn restart_timer(&mut self) {
        let period = self.settings.every;
        self.next_timer = period.and_then(|period| Instant::now().checked_add(period));
    }

    /// Tells the allocator what to wake us for.
    pub fn arm(&self) {
        self.set_threshold(self.wanted_peak());
        let has_cooled = |time: Instant| time.elapsed() >= COOLDOWN;
        let is_ready = self.failures < MAX_FAILURES_BEFORE_COOLDOWN
            || self.last_failure.is_some_and(has_cooled);
        alarm::arm_failure(self.settings.on_failure && is_ready);
    }

    /// Lets a waiting thread go on. The next threshold is set first, or the thread could race past it.
    pub fn release_allocator(&self) {
        self.arm();
        Alarm::Level.answer();
    }

    pub fn end_failure(&mut self) {
        self.failures = self.failures.saturating_add(1);
        self.last_failure = Some(Instant::now());
        alarm::end_failure(self.failures < MAX_FAILURES_BEFORE_COOLDOWN);
    }

    /// Takes note of the limits, which can change at any time. Returns the usage and the threshold
    /// of the one that is closest to firing.
    pub fn observe(&mut self, counters: &Counters) -> Option<(u64, u64)> {
        let share = self.settings.share?;
        let with_threshold = |(usage, limit)| {
            let threshold = counters.get(limit)? as f64 * share;
            Some((counters.get(usage)?, threshold as u64))
        };
        let limits = [
            (CgroupWorkingSet, CgroupLimit),
            (counters.declared_usage(), DeclaredLimit),
        ];
        let nearest = limits
            .into_iter()
            .filter_map(with_threshold)
            .min_by_key(|(used, threshold)| threshold.saturating_sub(*used));
        // Half, since the records of small blocks can take as much as the blocks.
        let step =
            nearest.map(|(used, threshold)| (threshold.saturating_sub(used) / 2).max(256 << 10));
        self.limit_threshold = step.map(|step| record::levels().live + step);
        nearest
    }

    /// The most important of the triggers that are due. One snapshot serves them all.
    pub fn due_by_size(&mut self) -> Option<Trigger> {
        let live = record::levels().live;
        let is_peak = self.wanted_peak().is_some_and(|peak| live > peak);
        if is_peak {
            self.next_peak = Some(live + live / 4);
        }
        let is_above = (self.settings.above).is_some_and(|size| self.above.fires(live, size));
        let usage = self
            .limit_threshold
            .and_then(|_| self.observe(&counters::limits()));
        let is_near = usage.is_some_and(|(used, threshold)| self.near_limit.fires(used, threshold));
        (is_near.then_some(Trigger::Limit))
            .or(is_above.then_some(Trigger::Size))
            .or(is_peak.then_some(Trigger::Peak))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_share_is_of_the_control_groups_limit_without_its_idle_files() {
        let mut triggers = Triggers::new(&Monitor::new().snapshot_at_limit(Some(0.8)));
        let mut counters = Counters::default();
        counters.set(CgroupUsage, 990);
        counters.set(CgroupWorkingSet, 700);
        assert_eq!(triggers.observe(&counters), None);
        counters.set(CgroupLimit, 1000);
        assert_eq!(triggers.observe(&counters), Some((700, 800)));
    }

    #[test]
    fn a_level_that_swings_about_its_threshold_fires_once() {
        let mut latch = Latch::default();
        let fired = [90, 101, 50, 101].map(|level| latch.fires(level, 100));
        assert_eq!(fired, [false, true, false, false]);
    }
}
