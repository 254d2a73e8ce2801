//! Keeps the monitor and the endpoint from capturing at once, when each would count on the same
//! free memory.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// The id of the process that holds the lock, or 0. Unlike a mutex, it is free in a forked child,
/// where the thread that held it does not exist.
static HELD_IN: AtomicU32 = AtomicU32::new(0);

pub(crate) struct CaptureLock(());

impl CaptureLock {
    /// `None` if another capture is still under way after `timeout`.
    pub fn acquire(timeout: Duration) -> Option<Self> {
        let (start, process) = (Instant::now(), std::process::id());
        while HELD_IN.swap(process, SeqCst) == process {
            if start.elapsed() >= timeout {
                return None;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Some(Self(()))
    }
}

impl Drop for CaptureLock {
    fn drop(&mut self) {
        HELD_IN.store(0, SeqCst);
    }
}
