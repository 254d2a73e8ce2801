//! Waking one thread from inside the allocator or a signal handler.

use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// May return early. Waits for a second at most.
#[cfg(target_os = "linux")]
pub(crate) fn wait_while_zero(word: &AtomicU32, timeout: Duration) {
    let _ = super::linux::futex::wait(word, 0, timeout.min(Duration::from_secs(1)));
}

#[cfg(target_os = "linux")]
pub(crate) fn wake(word: &AtomicU32) {
    super::linux::futex::wake_one(word);
}

/// Without a futex the waiter polls.
#[cfg(not(target_os = "linux"))]
pub(crate) fn wait_while_zero(word: &AtomicU32, timeout: Duration) {
    if word.load(std::sync::atomic::Ordering::SeqCst) == 0 {
        std::thread::sleep(timeout.min(Duration::from_millis(20)));
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn wake(_word: &AtomicU32) {}
