//! Whether a test that runs alone is the cause of all that other threads do meanwhile.
//!
//! It is if each of them was asleep when it began, and no timer or other process has woken one since.
//! A thread that wakes by itself can hand an earlier test's job to any other, so it puts all in doubt.
//! Threads go by the kernel's ids here. Call everything inside `own_memory`.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use heaplens_inspect::capture::own_threads;
use heaplens_inspect::os;
use heaplens_inspect::os::resources::{
    Timer, is_busy_or_sleeping, is_thread_runnable, time_queued, times_scheduled, wake_sources,
};
use heaplens_recorder::record;

use crate::leak_test::{Global, lock};
use crate::wait::{Activity, Wait, WaitEnd};

/// How long a test that runs alone waits for a shared thread to finish a job, before and after it.
const MAX_WAIT: Duration = Duration::from_millis(500);

/// What could wake the other threads, as of the start of a test.
pub(super) struct Wakeups {
    /// How many tests had been started; `None` if another was running.
    started_tests: Option<u64>,
    timers: Vec<PendingTimer>,
    /// Another process can wake a thread.
    pub may_be_external: bool,
}

/// A thread that will wake by itself.
struct PendingTimer {
    thread: u64,
    times_scheduled: Option<u64>,
    earliest: Instant,
}

/// What earlier tests have seen.
#[derive(Default)]
struct History {
    /// The threads that were waited for in vain.
    always_busy: Vec<u64>,
    /// How often each thread had been scheduled, and a lower bound for when it fell asleep.
    sleeps: HashMap<u64, (u64, Instant)>,
    /// A lower bound for when those were read.
    read_after: Option<Instant>,
}

static HISTORY: Global<History> = LazyLock::new(Default::default);

impl Wakeups {
    const UNKNOWN: Self = Self {
        started_tests: None,
        timers: Vec::new(),
        may_be_external: true,
    };

    /// Waits for the jobs of other threads first.
    pub fn once_idle() -> Self {
        let mut wakeups = Self::UNKNOWN;
        // A job that passes from thread to thread can slip through one wait for jobs.
        Wait::at_most(MAX_WAIT).block(|| {
            let unfinished = wait_for_jobs();
            let threads = record::concurrent_threads();
            let active;
            (wakeups, active) = if threads.has_other_tests {
                (Self::UNKNOWN, Vec::new())
            } else {
                Self::read(threads.tests, &mut lock(&HISTORY))
            };
            Activity::busy_if(active.iter().any(|thread| !unfinished.contains(thread)))
        });
        wakeups
    }

    /// Also returns the threads that did not sleep throughout, such as one that is exiting.
    fn read(started_tests: u64, history: &mut History) -> (Self, Vec<u64>) {
        let (threads, now) = (threads_of_program(), Instant::now());
        let last_read = history.read_after.replace(now);
        let last_sleeps = std::mem::take(&mut history.sleeps);
        let mut wakeups = Self {
            started_tests: Some(started_tests),
            timers: Vec::new(),
            may_be_external: false,
        };
        let mut active = Vec::new();
        // All threads are read twice, which shows whether they were all asleep at one moment.
        let first_pass = threads
            .iter()
            .map(|&thread| (thread, times_scheduled(thread), wake_sources(thread)));
        for (thread, count, mut wait) in first_pass.collect::<Vec<_>>() {
            let asleep_after = match last_sleeps.get(&thread) {
                Some(&(last_count, since)) if Some(last_count) == count => Some(since),
                _ => count.and(last_read).or_else(before_first_allocation),
            };
            if is_thread_runnable(thread) || times_scheduled(thread) != count {
                active.push(thread);
                wait = None;
            } else if let Some(sleep) = count.zip(asleep_after) {
                history.sleeps.insert(thread, sleep);
            }

            // A time that no clock can reach is no timer.
            let end = |timer: &Timer| match *timer {
                Timer::EndsIn(left) => now.checked_add(left),
                Timer::Lasts(all) => asleep_after.map_or(Some(now), |start| start.checked_add(all)),
            };
            wakeups.may_be_external |= wait.as_ref().is_none_or(|wait| wait.may_be_external);
            let times_scheduled = wait.as_ref().and(count);
            let earliest = wait.map_or(Some(now), |wait| wait.timers.iter().filter_map(end).min());
            if let Some(earliest) = earliest {
                wakeups.timers.push(PendingTimer {
                    thread,
                    times_scheduled,
                    earliest,
                });
            }
        }
        if !threads.is_empty() {
            let current = threads_of_program().into_iter();
            active.extend(current.filter(|thread| !threads.contains(thread)));
        }
        (wakeups, active)
    }

    /// Whether a thread may have run since that the test has not woken or started.
    pub fn may_have_happened(&self) -> bool {
        let may_have_fired = |timer: &PendingTimer| {
            timer.earliest <= Instant::now()
                && (timer.times_scheduled.is_none()
                    || times_scheduled(timer.thread) != timer.times_scheduled)
        };
        self.started_tests != Some(record::concurrent_threads().tests)
            || self.timers.iter().any(may_have_fired)
    }
}

/// No thread of the program's was spawned before this time.
fn before_first_allocation() -> Option<Instant> {
    let (now, first) = (Instant::now(), &record::STATUS.first_tick);
    let ticks = os::coarse_tick().wrapping_sub(first.load(Ordering::Relaxed));
    // The clock is coarse, and a tick is rounded down.
    now.checked_sub(os::TICK * ticks.saturating_add(2))
}

/// Without the monitor's threads, which have timers but hand out no jobs.
fn threads_of_program() -> Vec<u64> {
    let mut threads = os::resources::other_threads();
    threads.retain(|&thread| !own_threads::contains(thread));
    threads
}

/// Keeps one test from being blamed for a job that another has left. It waits only while no other
/// test runs, and returns the threads that are still at a job.
pub(super) fn wait_for_jobs() -> Vec<u64> {
    let has_other_tests = || record::concurrent_threads().has_other_tests;
    if has_other_tests() {
        return Vec::new();
    }
    let mut unfinished = lock(&HISTORY).always_busy.clone();
    unfinished.retain(|&thread| is_busy_or_sleeping(thread));
    let threads = threads_of_program().into_iter();
    let threads = threads.filter(|thread| !unfinished.contains(thread));
    let mut threads: Vec<_> = threads
        .map(|thread| (thread, time_queued(thread)))
        .collect();
    let (mut wait, mut busy) = (Wait::at_most(MAX_WAIT), 0);
    // One thread may wake another, so all must be idle at once.
    while let WaitEnd::TimedOut = wait.block(|| {
        match threads
            .iter()
            .position(|&(thread, _)| is_busy_or_sleeping(thread))
        {
            Some(at) if !has_other_tests() => busy = at,
            _ => return Activity::Idle,
        }
        let (thread, queued_before) = threads[busy];
        Activity::Busy {
            queued: time_queued(thread).saturating_sub(queued_before),
        }
    }) {
        unfinished.push(threads.swap_remove(busy).0);
    }
    lock(&HISTORY).always_busy.clone_from(&unfinished);
    unfinished
}
