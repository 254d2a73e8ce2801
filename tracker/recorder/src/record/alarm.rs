//! How the allocator, a signal handler or `exit` wakes the monitor's thread, and waits for it.
//!
//! Every wait has a timeout, since the waiter may hold a lock that the monitor needs.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::Duration;

use super::local::{Local, Mode, ModeGuard};
use crate::os;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alarm {
    /// The live bytes passed the threshold.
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
const LEVEL_TIMEOUT: Duration = Duration::from_secs(5);
/// The program is likely to abort as soon as this wait ends.
const FAILURE_TIMEOUT: Duration = Duration::from_secs(60);

/// The alarms that the monitor has not yet handled, as bits.
static RAISED: AtomicU32 = AtomicU32::new(0);
/// The id of the process that has a monitor, or 0. A forked child has none, and can be sent a
/// signal before any fork handler has told it so.
static LISTENER: AtomicU32 = AtomicU32::new(0);
static THRESHOLD: AtomicUsize = AtomicUsize::new(usize::MAX);
static FAILURE_STATE: AtomicU32 = AtomicU32::new(DISARMED);
const DISARMED: u32 = 0;
const ARMED: u32 = 1;
const HANDLING: u32 = 2;
static FAILED_BYTES: AtomicUsize = AtomicUsize::new(0);

impl Alarm {
    /// Safe in a signal handler. False if no monitor listens.
    pub fn raise(self) -> bool {
        has_listener() && {
            RAISED.fetch_or(self as u32, SeqCst);
            os::wake::wake(&RAISED);
            true
        }
    }

    /// Does not wait on a thread that was interrupted inside the recorder, and may hold its locks.
    pub fn raise_and_wait(self, timeout: Duration) {
        if self.raise() && ModeGuard::enter_busy().is_some() {
            wait_while(|| self.is_raised(), timeout);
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

fn wait_while(is_pending: impl Fn() -> bool, timeout: Duration) {
    let start = os::coarse_tick();
    let ticks = timeout.as_millis() / os::TICK.as_millis();
    while is_pending()
        && has_listener()
        && u128::from(os::coarse_tick().wrapping_sub(start)) < ticks
    {
        os::sleep_micros(500);
    }
}

/// Whether this process has a monitor.
pub fn has_listener() -> bool {
    LISTENER.load(SeqCst) == std::process::id()
}

pub fn listen(is_listening: bool) {
    set_threshold(None);
    FAILURE_STATE.store(DISARMED, SeqCst);
    RAISED.store(0, SeqCst);
    let listener = std::process::id();
    LISTENER.store(if is_listening { listener } else { 0 }, SeqCst);
}

/// Returns when an alarm is raised, after `timeout`, or for no reason.
pub fn wait(timeout: Duration) {
    os::wake::wait_while_zero(&RAISED, timeout);
}

/// The thread that takes the live bytes past this threshold clears it and raises `Level`.
pub fn set_threshold(bytes: Option<u64>) {
    let threshold = bytes.and_then(|bytes| bytes.try_into().ok());
    THRESHOLD.store(threshold.unwrap_or(usize::MAX), SeqCst);
}

/// Arms or disarms `Failure`. The allocation failure that raises it also disarms it.
pub fn arm_failure(wanted: bool) {
    let (from, to) = if wanted {
        (DISARMED, ARMED)
    } else {
        (ARMED, DISARMED)
    };
    let _ = FAILURE_STATE.compare_exchange(from, to, SeqCst, SeqCst);
}

/// Lets every thread whose allocation failed go on.
pub fn end_failure(is_next_wanted: bool) {
    Alarm::Failure.answer();
    FAILURE_STATE.store(if is_next_wanted { ARMED } else { DISARMED }, SeqCst);
}

/// The size of the allocation that raised `Failure`.
pub fn failed_bytes() -> u64 {
    FAILED_BYTES.load(SeqCst) as u64
}

pub(super) fn check_threshold(live: usize) {
    if live > THRESHOLD.load(SeqCst) && live > THRESHOLD.swap(usize::MAX, SeqCst) {
        Alarm::Level.raise_and_wait(LEVEL_TIMEOUT);
    }
}

/// # Safety
/// `local` is the calling thread's.
#[cold]
pub(super) unsafe fn allocation_failed(local: *mut Local, size: usize) {
    // SAFETY: `local` is this thread's. In these modes the thread holds no lock of the recorder.
    if !unsafe { matches!((*local).mode, Mode::Recording | Mode::Unlisted) } {
        return;
    }
    let claimed = FAILURE_STATE.compare_exchange(ARMED, HANDLING, SeqCst, SeqCst);
    if claimed.is_ok() {
        FAILED_BYTES.store(size, SeqCst);
        Alarm::Failure.raise();
    }
    // Several threads can fail at once, and none may abort while the snapshot is being written.
    wait_while(|| FAILURE_STATE.load(SeqCst) == HANDLING, FAILURE_TIMEOUT);
}
