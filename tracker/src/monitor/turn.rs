//! Captures take turns, since two at once would each count on the same headroom.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// The id of the process in which the turn is taken, or 0. Its holder does not exist in a forked
/// child, where it is therefore free.
static TAKEN_IN: AtomicU32 = AtomicU32::new(0);

pub(crate) struct Turn(());

impl Turn {
    /// `None` if another capture is still under way after `patience`.
    pub fn take(patience: Duration) -> Option<Self> {
        let (start, process) = (Instant::now(), std::process::id());
        while TAKEN_IN.swap(process, SeqCst) == process {
            if start.elapsed() >= patience {
                return None;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Some(Self(()))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        TAKEN_IN.store(0, SeqCst);
    }
}
