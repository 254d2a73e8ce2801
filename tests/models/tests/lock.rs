//! The lock of each shard, and of the recorder's other tables.

#![cfg(target_os = "linux")]

extern crate loom_std as std;

#[allow(dead_code, unused_imports)]
#[path = "../../../tracker/recorder/src/record/intrinsics.rs"]
mod intrinsics;
#[allow(dead_code)]
#[path = "../../../tracker/recorder/src/record/lock.rs"]
mod lock;

/// A queue only delays threads, which loom does anyway.
#[path = "../../../tracker/recorder/src/os/queue_other.rs"]
mod queue;

mod os {
    pub(crate) use crate::queue::Queue;

    pub fn sleep_micros(_: u32) {
        std::thread::yield_now();
    }
}

use std::cell::UnsafeCell;
use std::model::{Racer, outcomes, race};

use lock::{Lock, RawLock};

/// Each thread appends its digit to a number. The results are the orders in which they did.
fn orders_of(threads: u32) -> Vec<u32> {
    static NUMBER: Lock<u32> = Lock::new(0);
    fn append(digit: u32) {
        let mut number = NUMBER.lock();
        let before = *number;
        // Gives loom a place to switch.
        intrinsics::load_acquire(&std::sync::atomic::AtomicUsize::new(0));
        *number = before * 10 + digit;
    }
    let orders = outcomes(move || {
        let others = (2..=threads).map(|digit| Box::new(move || append(digit)) as Racer);
        race(others, || append(1));
        *NUMBER.lock()
    });
    orders.into_iter().collect()
}

#[test]
fn the_next_holder_sees_what_the_last_wrote() {
    assert_eq!(orders_of(2), [12, 21]);
}

#[test]
fn two_waiters_each_get_a_turn() {
    assert_eq!(orders_of(3), [123, 132, 213, 231, 312, 321]);
}

/// What a thread that gets the lock by `attempt` counts, beside one that waits for it.
fn counts_of(attempt: fn(&RawLock) -> bool) -> Vec<Option<u32>> {
    struct Shard(RawLock, UnsafeCell<u32>);
    // SAFETY: loom checks that the lock guards the cell.
    unsafe impl Sync for Shard {}
    static SHARD: Shard = Shard(RawLock::new(), UnsafeCell::new(0));
    /// # Safety
    /// The caller holds the lock.
    unsafe fn count_and_release() -> u32 {
        // SAFETY: the lock is held, and it guards the cell.
        unsafe {
            *SHARD.1.get() += 1;
            let count = *SHARD.1.get();
            SHARD.0.release();
            count
        }
    }
    let counts = outcomes(move || {
        let waiter = || {
            SHARD.0.acquire();
            // SAFETY: this thread has just acquired the lock.
            unsafe { count_and_release() };
        };
        let trier = move || {
            let is_acquired = attempt(&SHARD.0);
            // SAFETY: this thread has just acquired the lock.
            is_acquired.then(|| unsafe { count_and_release() })
        };
        race([Box::new(waiter) as Racer], trier)
    });
    counts.into_iter().collect()
}

#[test]
fn trying_is_as_good_as_waiting_when_it_succeeds() {
    assert_eq!(counts_of(RawLock::try_acquire), [Some(1), Some(2)]);
}

#[test]
fn a_single_attempt_that_fails_leaves_the_lock_to_its_holder() {
    assert_eq!(
        counts_of(RawLock::acquire_if_free),
        [None, Some(1), Some(2)]
    );
}

#[test]
fn a_thread_that_holds_it_gives_up_and_leaves_it_held() {
    static LOCK: Lock<()> = Lock::new(());
    let answers = outcomes(|| {
        race([], || {
            let guard = LOCK.lock();
            let while_held = [LOCK.becomes_free(), LOCK.becomes_free()];
            drop(guard);
            (while_held, [LOCK.becomes_free(), LOCK.becomes_free()])
        })
    });
    assert_eq!(answers, [([false; 2], [true; 2])].into());
}
