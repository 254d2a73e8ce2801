//! Reads the lengths that a census has chosen to watch, as often as that is cheap.

use std::time::{Duration, Instant};

use heaplens_analysis::trend::length_watch::{LengthWatch, MAX_ADDRESSES, WORK_OVER_READING};
use heaplens_inspect::os::words::read_words;

#[derive(Default)]
pub(in crate::check) struct LengthReader {
    /// When the latest reading ended.
    latest: Option<Instant>,
    /// The shorter of the last two readings, since one may have waited for a processor.
    cost: Duration,
    latest_cost: Duration,
}

impl LengthReader {
    /// Returns the time that it took.
    pub fn read_if_due(&mut self, watch: &mut LengthWatch, iteration: u64) -> Duration {
        let count = watch.addresses().len();
        let is_early = |latest: Instant| latest.elapsed() < self.cost * WORK_OVER_READING;
        if count == 0 || self.latest.is_some_and(is_early) {
            return Duration::ZERO;
        }
        let (start, words) = (Instant::now(), &mut [0; MAX_ADDRESSES][..count]);
        if read_words(watch.addresses(), words) {
            watch.add_reading(iteration, words);
        }
        let cost = start.elapsed();
        (self.cost, self.latest_cost) = (cost.min(self.latest_cost), cost);
        self.latest = Some(start + cost);
        cost
    }
}
