//! Waiting for other threads to finish their work. They give no signal, so the wait polls.

use std::time::{Duration, Instant};

use heaplens_inspect::os;

pub(crate) const POLL_INTERVAL: Duration = Duration::from_micros(100);
/// An exiting thread can block on a lock for a moment, so only this many polls in a row count.
const MIN_BLOCKED_POLLS: u32 = 30;

/// What one poll finds the threads doing.
pub(crate) enum Activity {
    Idle,
    /// None is running, but one may be about to.
    Blocked,
    /// One is busy. The time limit is extended by `queued`, which it spent waiting for a processor.
    Busy {
        queued: Duration,
    },
}

impl Activity {
    pub fn busy_if(is_busy: bool) -> Self {
        let queued = Duration::ZERO;
        if is_busy {
            Self::Busy { queued }
        } else {
            Self::Idle
        }
    }
}

pub(crate) enum WaitEnd {
    Idle,
    TimedOut,
}

pub(crate) struct Wait {
    max_time: Duration,
    /// The first poll that did not find the threads idle.
    start: Option<Instant>,
    blocked_polls: u32,
}

impl Wait {
    pub fn at_most(max_time: Duration) -> Self {
        Self {
            max_time,
            start: None,
            blocked_polls: 0,
        }
    }

    /// `None` if the caller should poll again after [`POLL_INTERVAL`].
    pub fn poll(&mut self, activity: Activity) -> Option<WaitEnd> {
        let (blocked_polls, queued) = match activity {
            Activity::Idle => return Some(WaitEnd::Idle),
            Activity::Blocked => (self.blocked_polls + 1, Duration::ZERO),
            Activity::Busy { queued } => (0, queued),
        };
        self.blocked_polls = blocked_polls;
        if blocked_polls == MIN_BLOCKED_POLLS {
            return Some(WaitEnd::Idle);
        }
        let waited = self.start.get_or_insert_with(Instant::now).elapsed();
        (waited > self.max_time + queued).then_some(WaitEnd::TimedOut)
    }

    /// Polls and sleeps until the wait ends.
    pub fn block(&mut self, mut observe: impl FnMut() -> Activity) -> WaitEnd {
        loop {
            match self.poll(observe()) {
                Some(end) => return end,
                None => os::sleep_micros(POLL_INTERVAL.as_micros() as _),
            }
        }
    }
}
