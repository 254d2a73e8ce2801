//! Where threads wait their turn for a lock, asleep in the kernel.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use super::linux::futex;

/// 0 if free; else the process id shifted left by one, plus `HAS_SLEEPERS`. The id lets a forked
/// child ignore a turn that a thread of its parent had.
pub struct Queue(AtomicU32);

const HAS_SLEEPERS: u32 = 1;

/// The thread that has the turn may be stopped, as by a debugger.
const MAX_SLEEP: Duration = Duration::from_secs(1);

/// Dropping it wakes the next thread.
pub struct Turn<'a>(&'a AtomicU32);

impl Queue {
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    /// `None` if the turn has not come for a long time, or the sleep was interrupted.
    pub fn wait(&self) -> Option<Turn<'_>> {
        let ours = std::process::id() << 1;
        let mut taken = ours;
        loop {
            let now = self.0.load(Ordering::Relaxed);
            let is_free = now & !HAS_SLEEPERS != ours;
            let new = if is_free { taken } else { ours | HAS_SLEEPERS };
            let exchange =
                (self.0).compare_exchange(now, new, Ordering::Acquire, Ordering::Relaxed);
            match exchange {
                Err(_) => {}
                Ok(_) if is_free => return Some(Turn(&self.0)),
                Ok(_) => match futex::wait(&self.0, new, MAX_SLEEP) {
                    // Other threads may still be asleep, so `HAS_SLEEPERS` stays set.
                    Ok(()) | Err(libc::EAGAIN) => taken = new,
                    Err(_) => return None,
                },
            }
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if self.0.swap(0, Ordering::Release) & HAS_SLEEPERS != 0 {
            futex::wake_one(self.0);
        }
    }
}
