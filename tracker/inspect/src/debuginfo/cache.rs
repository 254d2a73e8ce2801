//! Parsed debug info that threads take turns to use and extend.
//!
//! The lock is std's, which is one futex word. A contended `parking_lot` lock goes through a global
//! table that the program shares: we would allocate it on the program's behalf, and a bucket of it
//! can be locked for good by a `fork`, or by a debugger that has stopped one of the program's
//! threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

/// How many threads hold a cache or wait for one.
static USERS: AtomicUsize = AtomicUsize::new(0);

/// Whether reading debug info now could wait for another thread.
pub fn is_in_use() -> bool {
    USERS.load(Ordering::SeqCst) != 0
}

struct User;

impl Drop for User {
    fn drop(&mut self) {
        USERS.fetch_sub(1, Ordering::SeqCst);
    }
}

pub(super) struct Cache<T>(Mutex<Option<T>>);

impl<T: Default> Cache<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// Call inside `own_memory`, since what `work` adds to the value is never freed.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        USERS.fetch_add(1, Ordering::SeqCst);
        let _user = User;
        let guard = if heaplens_recorder::record::is_forked_child() {
            // The thread that holds the lock may not exist on this side of the fork.
            self.0.try_lock().ok()
        } else {
            Some(self.0.lock().unwrap_or_else(PoisonError::into_inner))
        };
        match guard {
            Some(mut guard) => work(guard.get_or_insert_with(T::default)),
            None => work(&mut T::default()),
        }
    }
}
