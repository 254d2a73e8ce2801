//! Chooses the interval between samples, from the age of the run and the cost of a sample.

use std::time::Duration;

const MIN_INTERVAL: Duration = Duration::from_millis(100);
const MAX_INTERVAL: Duration = Duration::from_secs(10);
/// For this long sampling may take 20% of a processor, and afterwards 5%.
const START_UP: Duration = Duration::from_secs(15);

pub struct Pace {
    fixed: Option<Duration>,
    /// The costs of the last two samples. The lower counts, since the first includes set-up.
    costs: [Duration; 2],
}

impl Pace {
    pub fn new(fixed: Option<Duration>) -> Self {
        Self {
            fixed,
            costs: Default::default(),
        }
    }

    /// Short at first, so that a run of seconds can be diagnosed too.
    pub fn interval(&self, age: Duration) -> Duration {
        let by_age = (age / 200).clamp(MIN_INTERVAL, MAX_INTERVAL);
        let by_cost = self.costs[0].min(self.costs[1]) * if age < START_UP { 5 } else { 20 };
        // With a fixed interval, aliasing can make a fast cycle of the program's look like a slow rise.
        let jitter = 0.75 + f64::from(age.subsec_micros() % 100) / 200.0;
        self.fixed.unwrap_or(by_age.max(by_cost).mul_f64(jitter))
    }

    pub fn timed<R>(&mut self, sample: impl FnOnce() -> R) -> R {
        let (result, cost) = with_cost(sample);
        self.costs = [self.costs[1], cost];
        result
    }
}

/// Also returns the processor time of `work`, since waiting on a busy machine costs the program
/// nothing. Outside Linux it is the elapsed time.
pub(super) fn with_cost<R>(work: impl FnOnce() -> R) -> (R, Duration) {
    #[cfg(target_os = "linux")]
    let clock = heaplens_inspect::os::linux::units::thread_time;
    #[cfg(not(target_os = "linux"))]
    let clock = {
        let start = std::time::Instant::now();
        move || start.elapsed()
    };
    let began = clock();
    let result = work();
    (result, clock().saturating_sub(began))
}
