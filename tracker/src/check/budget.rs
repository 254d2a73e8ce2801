//! How long a check goes on. These are pure functions of its progress.

use std::time::Duration;

use heaplens_analysis::model::outcome::Ending;

use super::Options;

/// No trend shows in fewer, so these run whatever time they take.
pub(super) const MIN_ITERATIONS: u64 = 4;

/// Fast work runs this long before it passes, for a leak that is rare or starts late. With the
/// check's own measuring, that is about a second.
const MIN_TIME: Duration = Duration::from_millis(300);
/// Slower work runs this often, unless that takes longer than `USUAL_TIME`.
const DEFAULT_MIN_ITERATIONS: u64 = 1_000;

/// What still grows after this long is a leak. Entries that expire sooner are seen to.
const USUAL_TIME: Duration = Duration::from_secs(10);
/// Slow work goes on until it has run so often that a cache of some thousand entries is full, or
/// for this long.
const ENOUGH_ITERATIONS: u64 = 20_000;
const MAX_TIME: Duration = Duration::from_secs(50);

/// A cache may grow by this much. Each is about what an unoptimised look reads in two seconds, or
/// what several failing tests can hold at once.
const MAX_GROWTH: Growth = Growth {
    bytes: 512 << 20,
    blocks: 400_000,
    elements: 1_500_000,
};

/// Once growth has reached that, the check rests, for so long and then for twice as long each time.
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
    /// The time since then and that of a last look, less what was spent idling to tell whose growth
    /// it is.
    pub elapsed: Duration,
    /// How long the thread has waited for a processor.
    pub queued: Duration,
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
    pub least: u64,
    /// These two are the user's.
    most: Option<u64>,
    time: Option<Duration>,
}

impl Budget {
    /// A default gives way to what the user asked for.
    pub fn of(options: &Options) -> Result<Self, String> {
        let most = options.max_iterations.unwrap_or(u64::MAX);
        let least = options
            .min_iterations
            .unwrap_or(DEFAULT_MIN_ITERATIONS.min(most));
        if most < MIN_ITERATIONS {
            return Err(format!(
                "a trend takes at least {MIN_ITERATIONS} iterations, and only {most} are allowed"
            ));
        }
        if least > most {
            return Err(format!(
                "`min_iterations` is {least}, which is more than `max_iterations`, {most}"
            ));
        }
        Ok(Self {
            least: least.max(MIN_ITERATIONS),
            most: options.max_iterations,
            time: options.max_time,
        })
    }

    pub fn most(&self) -> u64 {
        self.most.unwrap_or(u64::MAX)
    }

    /// What waiting for others may take, of each kind.
    pub fn patience(&self) -> Duration {
        self.time.unwrap_or(USUAL_TIME)
    }

    /// Whether a check in which nothing is in doubt may pass.
    pub fn is_enough(&self, progress: &Progress) -> bool {
        let is_slow = progress.worked >= self.patience() && progress.iterations >= MIN_ITERATIONS;
        is_slow
            || progress.iterations >= self.least && progress.has_taken(progress.worked, MIN_TIME)
    }

    /// Whether the run so far will be within the first eighth of the whole, which no rule reads.
    pub fn is_early(&self, progress: &Progress) -> bool {
        progress.worked < MIN_TIME / 8 && progress.iterations < self.most() / 8
    }

    pub fn is_out_of_time(&self, progress: &Progress) -> bool {
        let wanted = self.most.unwrap_or(ENOUGH_ITERATIONS.max(self.least));
        progress.iterations >= MIN_ITERATIONS
            && match self.time {
                Some(time) => progress.has_taken(progress.worked, time),
                None if progress.iterations >= wanted => {
                    progress.has_taken(progress.elapsed, USUAL_TIME)
                }
                None => progress.has_taken(progress.elapsed, MAX_TIME),
            }
    }

    /// The limit that has been reached.
    pub fn limit(&self, progress: &Progress) -> Option<Ending> {
        let Growth {
            bytes,
            blocks,
            elements,
        } = progress.growth;
        let has_grown = bytes >= MAX_GROWTH.bytes
            || blocks >= MAX_GROWTH.blocks
            || elements >= MAX_GROWTH.elements;
        let is_asked_for_more =
            self.most.is_some() || self.least > DEFAULT_MIN_ITERATIONS.max(progress.iterations);
        if progress.iterations >= self.most() {
            Some(Ending::Iterations)
        } else if has_grown && !is_asked_for_more && progress.iterations >= MIN_ITERATIONS {
            Some(Ending::Growth)
        } else {
            self.is_out_of_time(progress).then_some(Ending::Time)
        }
    }

    /// Why the check may end, after so many rests. `is_open` if something is in doubt.
    pub fn ending(&self, progress: &Progress, rests: u32, is_open: bool) -> Option<Ending> {
        // What entries gave back during a rest would be used up again at full pace.
        self.limit(progress).or(if is_open {
            (rests > 0).then_some(Ending::Growth)
        } else {
            (rests > 0 || self.is_enough(progress)).then_some(Ending::Settled)
        })
    }

    /// How long to wait for entries to expire, after so many rests. `None` if time is up.
    pub fn rest(&self, progress: &Progress, rests: u32) -> Option<Duration> {
        let left = self
            .patience()
            .min(USUAL_TIME)
            .saturating_sub(progress.elapsed);
        let wanted = FIRST_REST.saturating_mul(1 << rests.min(16));
        (left >= FIRST_REST || rests == 0).then(|| wanted.min(left.max(FIRST_REST)))
    }

    /// Whether time ran out before what the user's options, or the defaults, take to be enough.
    pub fn is_cut_short(&self, iterations: u64) -> bool {
        /// Below this, set-up that takes a while looks like growth.
        const MIN_FOR_A_LEAK: u64 = 100;
        match (self.most, self.time) {
            (Some(most), _) => iterations < most,
            (None, Some(_)) => iterations < ENOUGH_ITERATIONS,
            (None, None) => iterations < MIN_FOR_A_LEAK,
        }
    }
}
