//! How long a check goes on. These are pure functions of its progress.

use std::time::Duration;

use heaplens_analysis::model::outcome::Ending;

use super::error::CheckError;
use super::{MIN_ITERATIONS, Options};

/// Fast work runs this long before it passes, for a leak that is rare or starts late. With the
/// check's own measuring, that is about a second.
const MIN_TIME: Duration = Duration::from_millis(300);
/// Slower work runs this often, unless that takes longer than `DEFAULT_TIME`.
const DEFAULT_MIN_ITERATIONS: u64 = 1_000;

/// What still grows after this long is a leak. That is time for short-lived entries to expire.
const DEFAULT_TIME: Duration = Duration::from_secs(10);
/// Slow work goes on until it has run so often that a cache of some thousand entries is full, or
/// for this long.
const ENOUGH_ITERATIONS: u64 = 20_000;
const MAX_TIME: Duration = Duration::from_secs(50);

/// A cache may grow by this much. Each is about what an unoptimised census reads in two seconds, or
/// what several failing tests can hold at once.
const MAX_GROWTH: Growth = Growth {
    bytes: 512 << 20,
    blocks: 400_000,
    elements: 1_500_000,
};

/// Once growth has reached that, the check rests to let entries expire. Each rest doubles.
const FIRST_REST: Duration = Duration::from_millis(250);

/// How much the work's growth amounts to.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Growth {
    pub bytes: u64,
    pub blocks: u64,
    /// Of the collection that has gained most.
    pub elements: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Progress {
    pub iterations: u64,
    /// How long the work has run since its first iteration.
    pub worked: Duration,
    /// The time since then and that of a last census, less what was spent idling to tell whose growth
    /// it is.
    pub elapsed: Duration,
    /// How long the thread has waited for a processor.
    pub queued: Duration,
    /// The part of that which is known to have held up the work.
    pub queued_in_work: Duration,
    pub growth: Growth,
}

impl Progress {
    /// A busy machine must change no verdict, so it gets more time: up to twice as much.
    fn has_taken(&self, time: Duration, limit: Duration) -> bool {
        time >= limit.saturating_add(self.queued.min(limit))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Budget {
    pub min_iterations: u64,
    /// These two are the user's.
    max_iterations: Option<u64>,
    max_time: Option<Duration>,
}

impl Budget {
    /// A default gives way to what the user asked for.
    pub fn of(options: &Options) -> Result<Self, CheckError> {
        let max = options.max_iterations.unwrap_or(u64::MAX);
        let min = options
            .min_iterations
            .unwrap_or(DEFAULT_MIN_ITERATIONS.min(max));
        if max < MIN_ITERATIONS {
            return Err(CheckError::TooFewIterations(max));
        }
        if min > max {
            return Err(CheckError::MinAboveMax { min, max });
        }
        Ok(Self {
            min_iterations: min.max(MIN_ITERATIONS),
            max_iterations: options.max_iterations,
            max_time: options.max_time,
        })
    }

    pub fn max_iterations(&self) -> u64 {
        self.max_iterations.unwrap_or(u64::MAX)
    }

    /// The limit for each kind of waiting: for helpers, for a backlog, and in idle windows.
    pub fn max_wait(&self) -> Duration {
        self.max_time.unwrap_or(DEFAULT_TIME)
    }

    /// Whether a check in which nothing is in doubt may pass. However busy the machine is, fast work
    /// gets as far as on an idle one.
    pub fn is_enough(&self, progress: &Progress) -> bool {
        let is_slow = progress.worked >= self.max_wait() && progress.iterations >= MIN_ITERATIONS;
        is_slow
            || progress.iterations >= self.min_iterations
                && progress.has_taken(progress.worked, MIN_TIME)
                && progress.worked >= MIN_TIME + progress.queued_in_work
    }

    /// Whether the run so far will be within the first eighth of the whole, which no rule reads.
    pub fn is_early(&self, progress: &Progress) -> bool {
        progress.worked < MIN_TIME / 8 && progress.iterations < self.max_iterations() / 8
    }

    fn is_out_of_time(&self, progress: &Progress) -> bool {
        let wanted = self
            .max_iterations
            .unwrap_or(ENOUGH_ITERATIONS.max(self.min_iterations));
        progress.iterations >= MIN_ITERATIONS
            && match self.max_time {
                Some(time) => progress.has_taken(progress.worked, time),
                None if progress.iterations >= wanted => {
                    progress.has_taken(progress.elapsed, DEFAULT_TIME)
                }
                None => progress.has_taken(progress.elapsed, MAX_TIME),
            }
    }

    /// The limit that has been reached.
    pub fn limit(&self, progress: &Progress) -> Option<Ending> {
        let has_grown = progress.growth.bytes >= MAX_GROWTH.bytes
            || progress.growth.blocks >= MAX_GROWTH.blocks
            || progress.growth.elements >= MAX_GROWTH.elements;
        let is_asked_for_more = self.max_iterations.is_some()
            || self.min_iterations > DEFAULT_MIN_ITERATIONS.max(progress.iterations);
        if progress.iterations >= self.max_iterations() {
            Some(Ending::Iterations)
        } else if has_grown && !is_asked_for_more && progress.iterations >= MIN_ITERATIONS {
            Some(Ending::Growth)
        } else {
            self.is_out_of_time(progress).then_some(Ending::Time)
        }
    }

    /// Why the check may end, after so many rests. `is_open` if something is in doubt.
    pub fn ending(&self, progress: &Progress, rests: u32, is_open: bool) -> Option<Ending> {
        // After a rest the check ends: at full pace, the work would use up again what has expired.
        self.limit(progress).or(if is_open {
            (rests > 0).then_some(Ending::Growth)
        } else {
            (rests > 0 || self.is_enough(progress)).then_some(Ending::Settled)
        })
    }

    /// How long to wait for entries to expire, after so many rests. `None` if time is up.
    pub fn rest(&self, progress: &Progress, rests: u32) -> Option<Duration> {
        let limit = self.max_wait().min(DEFAULT_TIME);
        let left = limit.saturating_sub(progress.elapsed);
        let wanted = FIRST_REST.saturating_mul(1 << rests.min(16));
        (left >= FIRST_REST || rests == 0).then(|| wanted.min(left.max(FIRST_REST)))
    }

    /// Whether time ran out before there were enough iterations to call growth a leak.
    pub fn is_cut_short(&self, iterations: u64) -> bool {
        /// Below this, set-up that takes a while looks like growth.
        const MIN_FOR_A_LEAK: u64 = 100;
        match (self.max_iterations, self.max_time) {
            (Some(max), _) => iterations < max,
            (None, Some(_)) => iterations < ENOUGH_ITERATIONS,
            (None, None) => iterations < MIN_FOR_A_LEAK,
        }
    }
}
