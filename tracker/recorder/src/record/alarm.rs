//! How the allocator, a signal handler or `exit` wakes the monitor's thread, and waits for it.
//!
//! Every wait has an end, since the waiter may hold a lock that the monitor needs.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::Duration;

use super::local::{Local, Mode, ModeGuard};
use crate::os;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alarm {
    /// The live bytes passed the mark.
    Level = 1,
    /// The allocator returned null.
    Failure = 2,
    Signal = 4,
    /// A signal is about to end the process.
    Termination = 8,
    Exit = 16,
    Stop = 32,
}

/// Long enough for a snapshot that is being written to finish first.
const LEVEL_PATIENCE: Duration = Duration::from_secs(5);
/// The program is likely to abort as soon as this wait ends.
const FAILURE_PATIENCE: Duration = Duration::from_secs(60);

/// The alarms that have not been answered.
static RAISED: AtomicU32 = AtomicU32::new(0);
/// The id of the process that has a monitor, or 0. A forked child has none, and can be sent a
/// signal before any fork handler has told it so.
static LISTENER: AtomicU32 = AtomicU32::new(0);
static MARK: AtomicUsize = AtomicUsize::new(usize::MAX);
static FAILURES: AtomicU32 = AtomicU32::new(IGNORED);
const IGNORED: u32 = 0;
const WANTED: u32 = 1;
const BEING_SERVED: u32 = 2;
static FAILED_BYTES: AtomicUsize = AtomicUsize::new(0);

impl Alarm {
    /// Safe in a signal handler. False if no monitor listens.
    pub fn raise(self) -> bool {
        is_heard() && {
            RAISED.fetch_or(self as u32, SeqCst);
            os::wake::wake(&RAISED);
            true
        }
    }

    /// Does not wait on a thread that was interrupted inside the recorder, and may hold its locks.
    pub fn raise_and_wait(self, patience: Duration) {
        if self.raise() && ModeGuard::enter_busy().is_some() {
            wait_while(|| self.is_raised(), patience);
        }
    }

    pub fn is_raised(self) -> bool {
        RAISED.load(SeqCst) & self as u32 != 0
    }

    /// Lets its waiters go on.
    pub fn answer(self) {
        RAISED.fetch_and(!(self as u32), SeqCst);
    }
}

fn wait_while(is_pending: impl Fn() -> bool, patience: Duration) {
    let (start, ticks) = (
        os::coarse_tick(),
        patience.as_millis() / os::TICK.as_millis(),
    );
    while is_pending() && is_heard() && u128::from(os::coarse_tick().wrapping_sub(start)) < ticks {
        os::sleep_micros(500);
    }
}

/// Whether this process has a monitor.
pub fn is_heard() -> bool {
    LISTENER.load(SeqCst) == std::process::id()
}

pub fn listen(is_listening: bool) {
    set_mark(None);
    FAILURES.store(IGNORED, SeqCst);
    RAISED.store(0, SeqCst);
    let listener = std::process::id();
    LISTENER.store(if is_listening { listener } else { 0 }, SeqCst);
}

/// Returns when an alarm is raised, after `timeout`, or for no reason.
pub fn wait(timeout: Duration) {
    os::wake::wait_while_zero(&RAISED, timeout);
}

/// The thread that takes the live bytes past the mark raises `Level` and removes the mark.
pub fn set_mark(bytes: Option<u64>) {
    let mark = bytes.and_then(|it| it.try_into().ok());
    MARK.store(mark.unwrap_or(usize::MAX), SeqCst);
}

/// The next failure raises `Failure` and withdraws the wish.
pub fn want_failure(wanted: bool) {
    let (from, to) = if wanted {
        (IGNORED, WANTED)
    } else {
        (WANTED, IGNORED)
    };
    let _ = FAILURES.compare_exchange(from, to, SeqCst, SeqCst);
}

/// Lets every thread whose allocation failed go on.
pub fn end_failure(is_next_wanted: bool) {
    Alarm::Failure.answer();
    FAILURES.store(if is_next_wanted { WANTED } else { IGNORED }, SeqCst);
}

/// The size of the allocation that raised `Failure`.
pub fn failed_bytes() -> u64 {
    FAILED_BYTES.load(SeqCst) as u64
}

pub(super) fn level_reached(live: usize) {
    if live > MARK.load(SeqCst) && live > MARK.swap(usize::MAX, SeqCst) {
        Alarm::Level.raise_and_wait(LEVEL_PATIENCE);
    }
}

/// # Safety
/// `local` is the calling thread's.
#[cold]
pub(super) unsafe fn allocation_failed(local: *mut Local, size: usize) {
    // SAFETY: the caller's promise. In these modes the thread holds no lock of the recorder.
    if !unsafe { matches!((*local).mode, Mode::Recording | Mode::Unlisted) } {
        return;
    }
    if FAILURES
        .compare_exchange(WANTED, BEING_SERVED, SeqCst, SeqCst)
        .is_ok()
    {
        FAILED_BYTES.store(size, SeqCst);
        Alarm::Failure.raise();
    }
    // Threads run out together, and a second must not abort while the snapshot is written.
    wait_while(|| FAILURES.load(SeqCst) == BEING_SERVED, FAILURE_PATIENCE);
}
