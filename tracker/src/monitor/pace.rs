//! How often to sample.

use std::time::Duration;

const MIN_DURATION: Duration = Duration::from_millis(100);
const MAX_DURATION: Duration = Duration::from_secs(10);
/// Until then sampling may take a fifth of a processor, and afterwards a twentieth.
const YOUTH: Duration = Duration::from_secs(15);

pub struct Pace {
    fixed: Option<Duration>,
    /// Of the last two samples. The first also pays for what is set up once.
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
        let by_age = (age / 200).clamp(MIN_DURATION, MAX_DURATION);
        let by_cost = self.costs[0].min(self.costs[1]) * if age < YOUTH { 5 } else { 20 };
        // A fixed rhythm can beat against the program's own, and make a slow rise out of a fast cycle.
        let jitter = 0.75 + f64::from(age.subsec_micros() % 100) / 200.0;
        self.fixed.unwrap_or(by_age.max(by_cost).mul_f64(jitter))
    }

    pub fn timed<R>(&mut self, sample: impl FnOnce() -> R) -> R {
        let (result, cost) = with_cost(sample);
        self.costs = [self.costs[1], cost];
        result
    }
}

/// Processor time where there is a clock for it, since waiting on a busy machine is no cost.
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
