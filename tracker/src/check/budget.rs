//! How many iterations and how much time a check may take.

use std::time::Duration;

use super::Options;
use crate::os::resources;

const MIN_ITERATIONS: u64 = 1_000;
const MAX_ITERATIONS: u64 = 20_000;
const MAX_TIME: Duration = Duration::from_secs(10);
/// No trend shows in fewer, so these run whatever time they take.
pub(super) const FEWEST_ITERATIONS: u64 = 4;

#[derive(Clone, Copy)]
pub(super) struct Budget {
    pub least: u64,
    pub most: u64,
    pub time: Duration,
    /// Before any extension.
    asked_time: Duration,
    queued_before: Duration,
}

impl Budget {
    /// A default gives way to what the user asked for.
    pub fn of(options: &Options) -> Result<Self, String> {
        let (least, most) = (options.min_iterations, options.max_iterations);
        let most = most.unwrap_or(MAX_ITERATIONS.max(least.unwrap_or(0)));
        let least = least.unwrap_or(MIN_ITERATIONS.min(most));
        if most < FEWEST_ITERATIONS {
            return Err(format!(
                "a trend takes at least {FEWEST_ITERATIONS} iterations, and only {most} are allowed"
            ));
        }
        if least > most {
            return Err(format!(
                "`min_iterations` is {least}, which is more than `max_iterations`, {most}"
            ));
        }
        let time = options.max_time.unwrap_or(MAX_TIME);
        Ok(Self {
            least: least.max(FEWEST_ITERATIONS),
            most,
            time,
            asked_time: time,
            queued_before: resources::time_queued(),
        })
    }

    /// Makes up for the time that the thread has waited for a processor, so that a busy machine
    /// changes no verdict. At most it doubles the time. Returns whether much is left after `spent`.
    pub fn extend(&mut self, spent: Duration) -> bool {
        let queued = resources::time_queued().saturating_sub(self.queued_before);
        self.time = self.asked_time.saturating_add(queued.min(self.asked_time));
        self.time.saturating_sub(spent) > self.asked_time / 16
    }
}
