//! The lock that allows one capture at a time. A mutex would stay locked in a forked child.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use super::sys;

/// The holder's process id above its thread id, or 0. A forked child sees that the holder is not
/// one of its threads.
static HOLDER: AtomicU64 = AtomicU64::new(0);
static RELEASES: AtomicU32 = AtomicU32::new(0);

/// Reentrant: the thread that holds it can acquire it again.
pub struct CaptureLock {
    is_outermost: bool,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl CaptureLock {
    pub fn acquire() -> Self {
        let me = u64::from(sys::process_id()) << 32 | u64::from(sys::thread_id());
        loop {
            let releases = RELEASES.load(Ordering::SeqCst);
            let holder = HOLDER.load(Ordering::SeqCst);
            if holder != me && holder >> 32 == me >> 32 {
                sys::wait(&RELEASES, releases, Duration::from_secs(1));
            } else if HOLDER
                .compare_exchange(holder, me, Ordering::SeqCst, Ordering::SeqCst)
                .is_ok()
            {
                return Self {
                    is_outermost: holder != me,
                    _stays_on_its_thread: PhantomData,
                };
            }
        }
    }
}

impl Drop for CaptureLock {
    fn drop(&mut self) {
        if self.is_outermost {
            HOLDER.store(0, Ordering::SeqCst);
            RELEASES.fetch_add(1, Ordering::SeqCst);
            sys::wake_all(&RELEASES);
        }
    }
}
