//! Holds every lock across `fork`, so that the child inherits no table in the middle of a change.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering;

use super::local::{Mode, local};
use super::sampling::Countdown;
use super::{LockedRecorder, STATUS, native, reallocs};
use crate::os;

struct HeldAcrossFork(UnsafeCell<Option<LockedRecorder>>);

// SAFETY: touched only by the thread that holds every lock, between its own two fork handlers.
unsafe impl Sync for HeldAcrossFork {}

static HELD_ACROSS_FORK: HeldAcrossFork = HeldAcrossFork(UnsafeCell::new(None));

pub(super) fn register_handlers() {
    os::around_fork(before_fork, after_fork_in_parent, after_fork_in_child);
}

extern "C" fn before_fork() {
    native::before_fork();
    #[cfg(target_os = "linux")]
    os::linux::objects::before_fork();
    if let Some(locked) = LockedRecorder::new() {
        // SAFETY: this thread now holds every lock, and `local()` is its own state.
        unsafe {
            *HELD_ACROSS_FORK.0.get() = Some(locked);
            (*local()).mode = Mode::Forking;
        }
    }
}

fn after_fork() -> Option<LockedRecorder> {
    #[cfg(target_os = "linux")]
    os::linux::objects::after_fork();
    // SAFETY: a thread is `Forking` exactly while it holds every lock.
    unsafe {
        if (*local()).mode != Mode::Forking {
            return None;
        }
        (*local()).mode = Mode::Busy;
        (*HELD_ACROSS_FORK.0.get()).take()
    }
}

extern "C" fn after_fork_in_parent() {
    after_fork();
    native::after_fork(false);
}

extern "C" fn after_fork_in_child() {
    STATUS.forks.fetch_add(1, Ordering::Relaxed);
    native::after_fork(true);
    reallocs::release();
    // SAFETY: only this thread uses its `Local`.
    let thread = unsafe {
        // A new seed, or else forked workers would all sample the same allocations.
        (*local()).countdown = Countdown::NEW;
        (*local()).identity.thread
    };
    if let Some(mut locked) = after_fork() {
        locked.forget_moves();
        locked.owners.keep_only(thread);
    }
}
