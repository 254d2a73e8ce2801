//! Whether a test that runs alone is the cause of all that other threads do meanwhile.
//!
//! It is if each of them was asleep when it began, and no timer or other process has woken one since.
//! One that wakes by itself can hand an earlier test's job to any other, so it puts all in doubt.
//! Everything here allocates, so call it inside `own_memory`.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use heaplens_inspect::capture::own_threads;
use heaplens_inspect::os;
use heaplens_inspect::os::resources::{Timer, is_at_a_job, time_queued, turns, wait_of};
use heaplens_recorder::record;

/// How long a test that runs alone waits for a shared thread to finish a job, before and after it.
/// Time that the thread spends waiting for a processor comes on top.
const MAX_WAIT: Duration = Duration::from_millis(500);

/// The other threads as they were when a test began.
pub(super) struct Sleepers {
    /// How many tests had been started; `None` if another was running.
    tests: Option<u64>,
    /// Those that will wake by themselves.
    alarms: Vec<Alarm>,
    /// Another process can wake one.
    pub hears_outside: bool,
}

struct Alarm {
    os_id: u64,
    turns: Option<u64>,
    /// It does not wake by itself before this.
    earliest: Instant,
}

/// What earlier tests have seen, by the kernel's ids of threads.
#[derive(Default)]
struct History {
    /// Those that were waited for in vain.
    always_busy: Vec<u64>,
    /// The turns that each had had, and a time before the last of them.
    turns: HashMap<u64, (u64, Instant)>,
    /// A time before those were read.
    read_after: Option<Instant>,
}

fn with_history<R>(work: impl FnOnce(&mut History) -> R) -> R {
    static HISTORY: Mutex<Option<History>> = Mutex::new(None);
    let mut history = HISTORY.lock().unwrap_or_else(PoisonError::into_inner);
    work(history.get_or_insert_default())
}

impl Sleepers {
    const UNKNOWN: Self = Self {
        tests: None,
        alarms: Vec::new(),
        hears_outside: true,
    };

    /// Waits for their jobs first.
    pub fn now() -> Self {
        let mut deadline = None;
        loop {
            let unfinished = wait_for_jobs();
            let concurrent_threads = record::concurrent_threads();
            if concurrent_threads.has_other_tests {
                return Self::UNKNOWN;
            }
            let (sleepers, stirring) = with_history(|it| Self::read(concurrent_threads.tests, it));
            // A job that passes from thread to thread can slip through the wait.
            let is_late = Instant::now() > *deadline.get_or_insert(Instant::now() + MAX_WAIT);
            if is_late || stirring.iter().all(|it| unfinished.contains(it)) {
                return sleepers;
            }
            os::sleep_micros(100);
        }
    }

    /// Also returns the threads that did not sleep throughout, such as one that is exiting.
    fn read(tests: u64, history: &mut History) -> (Self, Vec<u64>) {
        let (threads, now) = (programs_threads(), Instant::now());
        let last_time = history.read_after.replace(now);
        let last_turns = std::mem::take(&mut history.turns);
        let waits = threads.iter().map(|&it| (it, turns(it), wait_of(it)));
        let mut sleepers = Self {
            tests: Some(tests),
            alarms: Vec::new(),
            hears_outside: false,
        };
        let mut stirring = Vec::new();
        // Only between two readings of all were all asleep at once.
        for (os_id, count, wait) in waits.collect::<Vec<_>>() {
            let has_stirred = os::is_thread_runnable(os_id) || turns(os_id) != count;
            stirring.extend(has_stirred.then_some(os_id));
            let unchanged = last_turns.get(&os_id).filter(|it| Some(it.0) == count);
            let began_after = unchanged.map(|it| it.1).or(count.and(last_time));
            let began_after = began_after.or_else(first_allocation);
            let seen = count.zip(began_after).filter(|_| !has_stirred);
            history.turns.extend(seen.map(|it| (os_id, it)));

            // A time that no clock can reach is no timer.
            let end = |timer: &Timer| match *timer {
                Timer::EndsIn(left) => now.checked_add(left),
                Timer::Lasts(all) => began_after.map_or(Some(now), |it| it.checked_add(all)),
            };
            let wait = wait.filter(|_| !has_stirred);
            sleepers.hears_outside |= wait.as_ref().is_none_or(|it| it.hears_outside);
            let turns = wait.as_ref().and(count);
            let earliest = wait.map_or(Some(now), |it| it.timers.iter().filter_map(end).min());
            sleepers.alarms.extend(earliest.map(|earliest| Alarm {
                os_id,
                turns,
                earliest,
            }));
        }
        if !threads.is_empty() {
            let newcomers = programs_threads().into_iter();
            stirring.extend(newcomers.filter(|it| !threads.contains(it)));
        }
        (sleepers, stirring)
    }

    /// Whether a thread may have run since that the test has not woken or started.
    pub fn may_have_woken(&self) -> bool {
        let has_run = |it: &Alarm| it.turns.is_none() || turns(it.os_id) != it.turns;
        let has_rung = |it: &Alarm| it.earliest <= Instant::now() && has_run(it);
        self.tests != Some(record::concurrent_threads().tests) || self.alarms.iter().any(has_rung)
    }
}

/// A time before that, and so before any thread of the program's was spawned.
fn first_allocation() -> Option<Instant> {
    let (now, first) = (Instant::now(), &record::STATUS.first_tick);
    let ticks = os::coarse_tick().wrapping_sub(first.load(Ordering::Relaxed));
    // The clock is coarse, and a tick is rounded down.
    now.checked_sub(os::TICK * ticks.saturating_add(2))
}

/// The monitor's threads have timers too, and give no one a job.
fn programs_threads() -> Vec<u64> {
    let mut threads = os::resources::other_threads();
    threads.retain(|&it| !own_threads::contains(it));
    threads
}

/// Waits while no other test runs, or else one would answer for a job that another has left. Returns
/// the threads that are still at a job.
pub(super) fn wait_for_jobs() -> Vec<u64> {
    if record::concurrent_threads().has_other_tests {
        return Vec::new();
    }
    let mut unfinished = with_history(|history| history.always_busy.clone());
    unfinished.retain(|&it| is_at_a_job(it));
    let threads = programs_threads().into_iter();
    let threads = threads.filter(|it| !unfinished.contains(it));
    let mut threads: Vec<_> = threads.map(|it| (it, time_queued(it))).collect();
    let start = Instant::now();
    // One thread may wake another, so all must be idle at once.
    while let Some(at) = threads.iter().position(|it| is_at_a_job(it.0))
        && !record::concurrent_threads().has_other_tests
    {
        let (thread, queued) = threads[at];
        if start.elapsed() > MAX_WAIT + time_queued(thread).saturating_sub(queued) {
            unfinished.push(threads.swap_remove(at).0);
        }
        os::sleep_micros(100);
    }
    with_history(|history| history.always_busy.clone_from(&unfinished));
    unfinished
}
