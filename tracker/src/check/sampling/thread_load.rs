//! Notices when the threads that pile up keep running, as tickers do. A thousand of those would
//! leave the check, and the rest of the machine, no processor to finish on.

use std::time::{Duration, Instant};

use heaplens_inspect::os::resources::time_running;

/// The newest threads are measured, and stand for the rest.
const MEASURED_THREADS: usize = 32;
pub(in crate::check) const MEASURING_TIME: Duration = Duration::from_millis(100);
/// Of one processor, while the work itself is idle.
const MAX_LOAD: f64 = 0.25;

/// How many running descendants the work has added.
#[derive(Default)]
pub(in crate::check) struct AddedThreads {
    count_after_set_up: Option<usize>,
    when_last_measured: usize,
}

impl AddedThreads {
    /// Starts a measurement each time that their number has doubled. `descendants` are oldest first.
    pub fn measure_if_due(&mut self, descendants: &[u64]) -> Option<LoadMeasurement> {
        let at_first = *self.count_after_set_up.get_or_insert(descendants.len());
        let added = descendants.len().saturating_sub(at_first);
        if added < MEASURED_THREADS.max(2 * self.when_last_measured) {
            return None;
        }
        self.when_last_measured = added;
        let newest = descendants.iter().rev().take(MEASURED_THREADS);
        Some(LoadMeasurement {
            times: newest.map(|&id| (id, time_running(id))).collect(),
            start: Instant::now(),
            added,
        })
    }
}

pub(in crate::check) struct LoadMeasurement {
    /// Each thread's processor time at the start.
    times: Vec<(u64, Duration)>,
    start: Instant,
    added: usize,
}

impl LoadMeasurement {
    pub fn is_high(&self) -> bool {
        let used = |&(id, before): &(u64, _)| time_running(id).saturating_sub(before);
        let each = self.times.iter().map(used).sum::<Duration>() / MEASURED_THREADS as u32;
        each.div_duration_f64(self.start.elapsed()) * self.added as f64 > MAX_LOAD
    }
}
