//! Threads that a test spawns.

use std::cell::RefCell;
use std::hint::black_box;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use crate::support::{ends, harness, lose, must_fail, only, passes, repetitions, wipe_dead_frames};

#[heaplens::test(strict)]
fn made_on_one_thread_and_freed_on_another() {
    let made_here = vec![0u8; 100];
    let thread = thread::spawn(move || {
        drop(made_here);
        vec![0u8; 200]
    });
    drop(thread.join().unwrap());
}

/// Loses 617 B on a thread that std knows nothing of, and waits for its end.
#[allow(unsafe_code)]
fn lose_on_a_thread_of_the_system() {
    #[cfg(unix)]
    // SAFETY: the function has the signature of a start routine, and the thread is joined once.
    unsafe {
        extern "C" fn work(nothing: *mut libc::c_void) -> *mut libc::c_void {
            lose(617);
            nothing
        }
        let (mut thread, null) = (std::mem::zeroed(), std::ptr::null_mut());
        assert_eq!(
            libc::pthread_create(&raw mut thread, std::ptr::null(), work, null),
            0
        );
        libc::pthread_join(thread, std::ptr::null_mut());
    }
    #[cfg(windows)]
    // SAFETY: the function has the signature of a start routine, and the handle is never closed.
    unsafe {
        use std::ptr::{null, null_mut};
        use windows_sys::Win32::System::Threading::{CreateThread, INFINITE, WaitForSingleObject};
        extern "system" fn work(_: *mut std::ffi::c_void) -> u32 {
            lose(617);
            0
        }
        let thread = CreateThread(null(), 0, Some(work), null(), 0, null_mut());
        assert_eq!(WaitForSingleObject(thread, INFINITE), 0);
    }
}

must_fail! {
    ["leak: 617 B lost"],
    #[heaplens::test]
    fn a_leak_in_a_joined_thread_of_c_code() {
        lose_on_a_thread_of_the_system();
    }
}

must_fail! {
    ["leak: 616 B lost"],
    #[heaplens::test]
    fn a_leak_in_a_joined_thread() {
        let grandchild = || thread::spawn(|| lose(616)).join().unwrap();
        thread::spawn(grandchild).join().unwrap();
    }
}

must_fail! {
    ["leak: 616 B lost"],
    #[heaplens::test]
    fn a_leak_in_a_thread_that_stays_when_the_test_is_alone() {
        let (done, is_done) = mpsc::channel();
        thread::spawn(move || {
            lose(616);
            wipe_dead_frames();
            done.send(()).unwrap();
            loop {
                thread::park();
            }
        });
        is_done.recv().unwrap();
    }
}

#[heaplens::test]
#[ignore = "leaves a thread running"]
fn held_by_a_thread_that_stays() {
    let held = vec![String::from("held"); 3];
    thread::spawn(move || {
        let own = vec![0u8; 100];
        loop {
            thread::park();
            black_box((&held, &own));
        }
    });
}

#[test]
fn what_a_running_thread_holds_is_not_lost() {
    passes(&mut only("threads::held_by_a_thread_that_stays"), &[]);
}

struct SlowToDrop(Vec<u8>, Duration);

impl Drop for SlowToDrop {
    fn drop(&mut self) {
        thread::sleep(self.1);
        black_box(&self.0);
    }
}

/// The threads end before, during and after each step of judging the test.
#[heaplens::test]
#[ignore = "leaves threads running"]
fn finishing_threads() {
    thread_local!(static LAST: RefCell<Option<SlowToDrop>> = const { RefCell::new(None) });
    for step in 0..24 {
        let wait = Duration::from_micros(step * step * step * 60);
        let value = SlowToDrop(vec![0; 100], wait);
        match step % 2 {
            0 => thread::spawn(move || drop(value)),
            _ => thread::spawn(move || LAST.set(Some(value))),
        };
    }
}

#[test]
fn a_finishing_thread_is_no_false_alarm() {
    for _ in 0..repetitions(2, 100) {
        passes(&mut only("threads::finishing_threads"), &[]);
    }
}

/// `thread::scope` returns before its threads have exited.
mod with_a_neighbour {
    use std::sync::Barrier;

    use super::*;

    static BOTH_RUN: Barrier = Barrier::new(2);

    #[heaplens::test]
    #[ignore = "fails on purpose"]
    fn leaks_in_a_scoped_thread() {
        BOTH_RUN.wait();
        thread::scope(|threads| {
            threads.spawn(|| lose(616));
        });
    }

    #[heaplens::test]
    #[ignore = "needs its neighbour"]
    fn waits() {
        BOTH_RUN.wait();
    }
}

#[test]
fn a_leak_in_a_scoped_thread_fails_the_test_that_spawned_it() {
    for _ in 0..repetitions(1, 50) {
        let mut tests = harness();
        tests.args(["--test-threads=2", "threads::with_a_neighbour::"]);
        let parts = ["leaks_in_a_scoped_thread ... FAILED", "616 B lost"];
        ends(&mut tests, "1 passed; 1 failed", &parts);
    }
}
