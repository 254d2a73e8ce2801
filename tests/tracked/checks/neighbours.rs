//! Checks beside other tests, which share the process and its pools.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;
use std::{mem, thread};

use heaplens::{Resource, Verdict, check};
use heaplens_tests::repetitions;

use super::counters::{lose_a_descriptor, lose_a_thread, malloc};
use super::*;

/// Runs `test` while a sibling thread, as another test would, calls `neighbour` every so often.
fn beside<R: Send>(
    pause: Duration,
    mut neighbour: impl FnMut() + Send,
    test: impl FnOnce() -> R + Send,
) -> R {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                neighbour();
                thread::sleep(pause);
            }
        });
        let result = scope.spawn(test).join();
        is_done.store(true, Ordering::Relaxed);
        result.unwrap()
    })
}

type Job = Box<dyn FnOnce() + Send>;

/// A pool of one worker, which descends from the calling thread.
fn start_pool() -> mpsc::Sender<Job> {
    let (pool, jobs) = mpsc::channel::<Job>();
    thread::spawn(|| jobs.into_iter().for_each(|job| job()));
    pool
}

fn run_on(pool: &mpsc::Sender<Job>, job: impl FnOnce() + Send + 'static) {
    let (done, result) = mpsc::sync_channel(1);
    pool.send(Box::new(move || {
        job();
        done.send(()).unwrap();
    }))
    .unwrap();
    result.recv().unwrap();
}

#[test]
fn a_neighbours_descriptors_threads_and_malloc_memory_fail_nothing() {
    Isolation::times(repetitions(2, 100)).run(|| {
        let leak_all = || {
            lose_a_descriptor();
            lose_a_thread();
            malloc(10_000);
            mem::forget(block(100));
        };
        let work = || thread::sleep(Duration::from_micros(100));
        let report = beside(Duration::from_millis(15), leak_all, || check(work));
        assert_verdict(&report, Verdict::Clean);
        let listed: Vec<_> = report
            .unattributed()
            .map(|finding| finding.resource())
            .collect();
        assert!(listed.contains(&Resource::Handles), "{report}");
        assert!(listed.contains(&Resource::Threads), "{report}");
    });
}

#[test]
fn a_leak_of_descriptors_is_found_beside_a_neighbours_smaller_one() {
    without_graph(|| {
        let test = || Check::new().max_iterations(2_000).run(lose_a_descriptor);
        let report = beside(Duration::from_millis(20), lose_a_descriptor, test);
        assert_leaks(&report, Resource::Handles, 1.0);
    });
}

#[test]
fn the_test_that_started_a_pool_is_not_blamed_for_anothers_leak_on_it() {
    Isolation::times(repetitions(2, 100)).run(|| {
        let (share, shared) = mpsc::channel();
        let mut pool = None;
        let lose_on_pool = move || {
            let pool = pool.get_or_insert_with(|| shared.recv().unwrap());
            run_on(pool, || mem::forget(block(500)));
        };
        let report = beside(Duration::from_micros(300), lose_on_pool, move || {
            let pool = start_pool();
            share.send(pool.clone()).unwrap();
            check(|| run_on(&pool, || drop(block(100))))
        });
        report.assert_no_leak();
        assert!(
            report
                .unattributed()
                .any(|finding| finding.resource() == Resource::Heap),
            "{report}"
        );
    });
}

#[test]
fn a_leak_on_a_shared_pool_is_blamed_when_it_follows_the_iterations() {
    without_graph(|| {
        static LOG: std::sync::Mutex<Vec<u64>> = std::sync::Mutex::new(Vec::new());
        let reports = beside(
            Duration::from_millis(1),
            || drop(block(10)),
            || {
                let pool = start_pool();
                let steady = short().run(|| run_on(&pool, || mem::forget(block(80))));
                [
                    steady,
                    long().run(|| run_on(&pool, || LOG.lock().unwrap().push(0))),
                ]
            },
        );
        assert_leaks(&reports[0], Resource::Heap, 80.0);
        assert_leaks(&reports[1], Resource::Heap, 8.0);
    });
}

#[test]
fn parallel_checks_have_their_own_verdicts() {
    without_graph(|| {
        thread::scope(|scope| {
            for size in [0, 0, 0, 50, 60, 70] {
                scope.spawn(move || {
                    let report = short().run(|| mem::forget(block(size)));
                    match size {
                        0 => assert_verdict(&report, Verdict::Clean),
                        _ => assert_leaks(&report, Resource::Heap, size as f64),
                    }
                });
            }
        });
    });
}
