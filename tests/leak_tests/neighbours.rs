//! Tests that run at the same time.

use std::hint::black_box;
use std::sync::{Barrier, LazyLock, Mutex};
use std::thread;
use std::time::Duration;

use crate::support::{ends, harness, lose, repetitions, wipe_dead_frames};

mod many {
    use super::*;

    /// Exactly `count` blocks, with chances for the others to run in between.
    fn allocate(count: usize) {
        for _ in 0..count {
            let block = black_box(Box::new([0u8; 40]));
            thread::yield_now();
            drop(block);
        }
    }

    macro_rules! exact {
        ($($name:ident = $count:literal),*) => {$(
            #[heaplens::test(max_allocations = $count, max_peak = 40, strict)]
            #[ignore = "one of many"]
            fn $name() {
                allocate($count);
                let usage = heaplens::Scope::current().unwrap().usage();
                assert_eq!((usage.allocations(), usage.allocated_bytes()), ($count, $count * 40));
            }
        )*};
    }

    // Tests start in the order of their names, so these mingle with the others below.
    exact!(
        a1 = 10,
        a2 = 20,
        a3 = 30,
        a4 = 40,
        a5 = 50,
        a6 = 60,
        a7 = 70,
        a8 = 80,
        b1 = 11,
        b2 = 21,
        b3 = 31,
        b4 = 41,
        b5 = 51,
        b6 = 61,
        b7 = 71,
        b8 = 81,
        c1 = 12,
        c2 = 22,
        c3 = 32,
        c4 = 42,
        c5 = 52,
        c6 = 62,
        c7 = 72,
        c8 = 82,
        d1 = 13,
        d2 = 23,
        d3 = 33,
        d4 = 43,
        d5 = 53,
        d6 = 63,
        d7 = 73,
        d8 = 83
    );

    fn make_noise() {
        static KEPT: Mutex<Vec<String>> = Mutex::new(Vec::new());
        for round in 0..50 {
            let text = thread::spawn(move || "noise".repeat(round)).join().unwrap();
            println!("{text}");
            KEPT.lock().unwrap().push(text);
        }
    }

    #[heaplens::test]
    #[ignore = "one of many"]
    fn a_noisy() {
        make_noise();
    }

    #[test]
    #[ignore = "one of many"]
    fn b_noisy_and_leaking_unwatched() {
        lose(40);
        make_noise();
    }

    #[heaplens::test]
    #[ignore = "fails on purpose"]
    fn a_leaking() {
        allocate(20);
        lose(40);
    }

    #[heaplens::test]
    #[ignore = "fails on purpose"]
    fn c_leaking_in_a_thread() {
        thread::spawn(|| lose(24)).join().unwrap();
    }
}

#[test]
fn among_many_tests_only_planted_leaks_fail() {
    for _ in 0..repetitions(3, 300) {
        let mut tests = harness();
        tests.args(["--test-threads=32", "neighbours::many::"]);
        let parts = [
            "a_leaking ... FAILED",
            "leak: 40 B lost",
            "c_leaking_in_a_thread ... FAILED",
            "leak: 24 B lost",
        ];
        ends(&mut tests, "34 passed; 2 failed", &parts);
    }
}

/// Words on other threads' stacks that look like references.
mod stale_words {
    use std::mem::MaybeUninit;

    use super::*;
    use crate::support::{fails, only};

    static STEP: Barrier = Barrier::new(2);

    #[heaplens::test]
    #[ignore = "fails on purpose"]
    fn loses_on_a_stack_that_is_used_again() {
        // glibc's next chunk would start inside a block of 200 bytes, and the new thread's own calls
        // of `malloc` leave pointers to that.
        thread::spawn(|| lose(201)).join().unwrap();
        thread::spawn(|| {
            let unwritten = MaybeUninit::<[u8; 1 << 14]>::uninit();
            STEP.wait();
            loop {
                black_box(&unwritten);
                thread::park();
            }
        });
        STEP.wait();
    }

    #[test]
    fn a_thread_that_has_exited_leaves_none() {
        let test = "neighbours::stale_words::loses_on_a_stack_that_is_used_again";
        fails(&mut only(test), &["leak: 201 B lost"]);
    }

    #[cfg(target_os = "linux")]
    mod pair {
        use std::sync::OnceLock;
        use std::sync::atomic::AtomicUsize;
        use std::sync::atomic::Ordering::SeqCst;

        use super::*;

        static INVERTED_ADDRESS: AtomicUsize = AtomicUsize::new(0);
        static LOSER: OnceLock<std::path::PathBuf> = OnceLock::new();

        #[heaplens::test]
        #[ignore = "fails on purpose"]
        fn loses() {
            STEP.wait();
            let task = std::fs::canonicalize("/proc/thread-self").unwrap();
            LOSER.set(task.join("syscall")).unwrap();
            let lose = || INVERTED_ADDRESS.store(!(vec![0u8; 56].leak().as_ptr() as usize), SeqCst);
            thread::spawn(lose).join().unwrap();
            STEP.wait();
            STEP.wait();
        }

        /// Until the other test has searched once and waits, or has ended.
        #[heaplens::test]
        #[ignore = "needs its neighbour"]
        fn has_the_address() {
            STEP.wait();
            STEP.wait();
            let address = !INVERTED_ADDRESS.load(SeqCst);
            black_box(&address);
            STEP.wait();
            let sleeping = format!("{} ", libc::SYS_clock_nanosleep);
            while std::fs::read_to_string(LOSER.wait())
                .is_ok_and(|call| !call.starts_with(&sleeping))
            {
                thread::sleep(Duration::from_millis(1));
            }
            black_box(&address);
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_neighbours_are_outlasted() {
        let mut tests = harness();
        tests.args(["--test-threads=2", "neighbours::stale_words::pair::"]);
        ends(&mut tests, "1 passed; 1 failed", &["leak: 56 B lost"]);
    }
}

mod sharing {
    use super::*;

    static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.worker_threads(2).build().unwrap()
    });
    static STEP: Barrier = Barrier::new(3);

    fn on_both_pools(work: impl Fn() + Clone + Send + Sync + 'static) {
        rayon::broadcast(|_| work());
        let task = RUNTIME.spawn(async move {
            work();
            thread::spawn(work).join().unwrap();
        });
        RUNTIME.block_on(task).unwrap();
    }

    #[heaplens::test(max_peak = "500 kB")]
    #[ignore = "needs its neighbours"]
    fn starts_the_pools() {
        on_both_pools(|| drop(black_box(vec![0u8; 100])));
        STEP.wait();
        STEP.wait();
    }

    #[test]
    #[ignore = "needs its neighbours"]
    fn leaks_on_them_unwatched() {
        STEP.wait();
        on_both_pools(|| lose(1_000_000));
        STEP.wait();
    }

    #[heaplens::test]
    #[ignore = "fails on purpose"]
    fn leaks_on_them_in_its_scope() {
        STEP.wait();
        let scope = heaplens::Scope::current().unwrap();
        rayon::broadcast(|_| {
            let _entered = scope.enter();
            lose(1000);
            wipe_dead_frames();
        });
        STEP.wait();
    }
}

#[test]
fn the_test_that_started_a_pool_is_not_blamed_for_others() {
    for _ in 0..repetitions(1, 50) {
        let mut tests = harness();
        tests.args(["--test-threads=3", "neighbours::sharing::"]);
        let parts = ["leaks_on_them_in_its_scope ... FAILED", "2,000 B lost"];
        ends(
            tests.env("RAYON_NUM_THREADS", "2"),
            "2 passed; 1 failed",
            &parts,
        );
    }
}

/// A read with a timeout fails when any signal arrives, whatever the handler's flags.
#[cfg(target_os = "linux")]
mod listening {
    use std::io::{Read, Write};
    use std::os::unix::net::UnixStream;
    use std::sync::OnceLock;

    use super::*;

    static PAIR: LazyLock<(UnixStream, UnixStream)> = LazyLock::new(|| UnixStream::pair().unwrap());
    static LISTENER: OnceLock<std::path::PathBuf> = OnceLock::new();

    #[test]
    #[ignore = "needs its neighbour"]
    fn listens() {
        let mut socket = &PAIR.0;
        socket
            .set_read_timeout(Some(Duration::from_secs(170)))
            .unwrap();
        let task = std::fs::canonicalize("/proc/thread-self").unwrap();
        LISTENER.set(task.join("stat")).unwrap();
        println!("read {} byte", socket.read(&mut [0]).unwrap());
    }

    /// Writes when the calling test's thread ends, which is after it has been judged.
    fn keep_the_listener_waiting() {
        struct Release;
        impl Drop for Release {
            fn drop(&mut self) {
                (&PAIR.1).write_all(&[0]).unwrap();
            }
        }
        thread_local!(static RELEASE: Release = const { Release });
        RELEASE.with(|_| {});
        while !std::fs::read_to_string(LISTENER.wait())
            .unwrap()
            .contains(") S ")
        {
            thread::sleep(Duration::from_millis(1));
        }
    }

    #[heaplens::test]
    #[ignore = "needs its neighbour"]
    fn leaves_held_blocks() {
        static HELD: OnceLock<Vec<String>> = OnceLock::new();
        thread_local!(static LOCAL: String = "local".repeat(3));
        HELD.set(vec!["held".into(); 3]).unwrap();
        LOCAL.with(|text| println!("{text}"));
        keep_the_listener_waiting();
    }

    #[heaplens::test]
    #[ignore = "fails on purpose"]
    fn loses_a_block() {
        lose(100);
        keep_the_listener_waiting();
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_neighbours_timed_read_goes_on() {
    for (test, tally) in [
        ("leaves_held_blocks", "2 passed; 0 failed"),
        ("loses_a_block", "1 passed; 1 failed"),
    ] {
        let mut tests = harness();
        tests.args(["--test-threads=2", "--show-output", "--exact"]);
        tests.args(["listens", test].map(|name| format!("neighbours::listening::{name}")));
        ends(&mut tests, tally, &["read 1 byte"]);
    }
}

mod finished {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;

    static ADDRESS: AtomicUsize = AtomicUsize::new(0);
    static STEP: Barrier = Barrier::new(2);

    #[heaplens::test]
    #[ignore = "one of a pair"]
    fn loses() {
        ADDRESS.store(black_box(vec![0u8; 77]).leak().as_ptr() as usize, SeqCst);
        STEP.wait();
        STEP.wait();
    }

    #[heaplens::test]
    fn body() {}

    /// As a failed test does, whose capture has met every address and whose backtrace takes time.
    #[test]
    #[ignore = "one of a pair"]
    fn lingers() {
        body();
        STEP.wait();
        let stale = [ADDRESS.swap(0, SeqCst)];
        black_box(&stale);
        STEP.wait();
        thread::sleep(Duration::from_secs(5));
    }
}

#[test]
fn the_stack_of_a_test_whose_body_has_returned_holds_nothing() {
    let pair = [
        "neighbours::finished::loses",
        "neighbours::finished::lingers",
    ];
    let mut tests = harness();
    tests.args(["--test-threads=2", "--exact"]).args(pair);
    ends(&mut tests, "1 passed; 1 failed", &["leak: 77 B lost"]);
}

/// The second starts when the first has passed.
mod outlasted {
    use super::*;

    static STEP: Barrier = Barrier::new(2);
    static WORKER: Mutex<Option<thread::JoinHandle<()>>> = Mutex::new(None);

    #[heaplens::test]
    #[ignore = "fails on purpose"]
    fn first_hands_over_two_blocks() {
        let (lost, freed) = (vec![0u8; 430].leak().as_ptr() as usize, vec![0u8; 50]);
        let (sender, receiver) = std::sync::mpsc::channel();
        let work = move || {
            let blocks: (usize, Vec<u8>) = receiver.recv().unwrap();
            drop(receiver);
            STEP.wait();
            STEP.wait();
            black_box(blocks);
        };
        *WORKER.lock().unwrap() = Some(thread::spawn(work));
        sender.send((lost, freed)).unwrap();
        STEP.wait();
    }

    #[test]
    #[ignore = "needs its neighbour"]
    fn second_ends_the_worker() {
        STEP.wait();
        WORKER.lock().unwrap().take().unwrap().join().unwrap();
    }
}

/// The worker is older than the leak test, and is still at that test's job when it ends.
mod outlasted_on_a_pool {
    use std::sync::mpsc::{Sender, channel};

    use super::*;

    type Job = fn();

    static STEP: Barrier = Barrier::new(2);
    static JOBS: Mutex<Option<Sender<Job>>> = Mutex::new(None);
    static WORKER: Mutex<Option<thread::JoinHandle<()>>> = Mutex::new(None);

    #[test]
    #[ignore = "needs its neighbours"]
    fn a_starts_the_worker() {
        let (sender, jobs) = channel::<Job>();
        *JOBS.lock().unwrap() = Some(sender);
        *WORKER.lock().unwrap() = Some(thread::spawn(|| jobs.into_iter().for_each(|job| job())));
    }

    #[heaplens::test]
    #[ignore = "fails on purpose"]
    fn b_leaves_a_job() {
        let job = || {
            let block = black_box(vec![0u8; 431]);
            STEP.wait();
            STEP.wait();
            std::mem::forget(black_box(block));
        };
        JOBS.lock().unwrap().as_ref().unwrap().send(job).unwrap();
        STEP.wait();
    }

    #[test]
    #[ignore = "needs its neighbours"]
    fn c_ends_the_worker() {
        STEP.wait();
        JOBS.lock().unwrap().take();
        WORKER.lock().unwrap().take().unwrap().join().unwrap();
    }
}

#[test]
fn a_block_that_a_pool_still_held_for_the_test_is_judged_again_at_the_end() {
    let mut tests = harness();
    tests.args(["--test-threads=1", "neighbours::outlasted_on_a_pool::"]);
    let parts = ["b_leaves_a_job has failed after all", "leak: 431 B lost"];
    ends(&mut tests, "3 passed; 0 failed", &parts);
}

#[test]
fn a_block_that_only_a_stack_held_is_judged_again_at_the_end() {
    let mut tests = harness();
    tests.args(["--test-threads=1", "neighbours::outlasted::"]);
    let parts = [
        "first_hands_over_two_blocks has failed after all",
        "only another thread's stack had",
        "leak: 430 B lost",
    ];
    ends(&mut tests, "2 passed; 0 failed", &parts);
}
