//! Work that is done once per process.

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

/// A value that threads take turns to use and extend.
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
