//! `check` tells a leak from a cache, with the heap graph or without.

use std::collections::VecDeque;
use std::hint::black_box;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use heaplens::{Check, Report, Verdict};

use crate::{HAS_HEAP_GRAPH, lose, own_functions};

/// Only the iterations end it, so that an emulator's speed does not decide.
fn check(work: impl FnMut()) -> Report {
    let check = Check::new().max_iterations(2000);
    check.max_time(Duration::from_secs(600)).run(work)
}

#[track_caller]
fn assert_loses(report: &Report, bytes: f64) {
    assert_eq!(report.verdict(), Verdict::Leak, "{report}");
    let finding = report.findings().next().unwrap();
    assert_eq!(finding.per_iteration().round(), bytes, "{report}");
    assert_eq!(own_functions(finding.frames())[0], "lose", "{report}");
    assert_eq!(
        finding.is_lost(),
        HAS_HEAP_GRAPH.then_some(true),
        "{report}"
    );
}

#[test]
fn work_that_frees_its_blocks_is_clean() {
    let report = check(|| println!("{}", black_box(vec![0u8; 100]).len()));
    assert_eq!(report.verdict(), Verdict::Clean, "{report}");
}

#[test]
fn a_cache_is_bounded() {
    let mut cache = VecDeque::new();
    let report = check(|| {
        cache.push_front(black_box(vec![0u8; 100]));
        cache.truncate(200);
    });
    assert_eq!(report.verdict(), Verdict::Bounded, "{report}");
}

#[test]
fn lost_blocks_are_a_leak() {
    assert_loses(&check(|| lose(48)), 48.0);
}

#[test]
fn held_blocks_that_pile_up_are_a_leak_with_their_holder() {
    let mut history = Vec::with_capacity(4000);
    let report = check(|| history.push(black_box(Box::new([0u64; 8]))));
    assert_eq!(report.verdict(), Verdict::Leak, "{report}");
    let finding = report.findings().next().unwrap();
    assert_eq!(finding.per_iteration().round(), 64.0, "{report}");
    assert_eq!(finding.is_lost(), HAS_HEAP_GRAPH.then_some(false));
    assert_eq!(finding.path_to_root().is_some(), HAS_HEAP_GRAPH, "{report}");
}

#[test]
fn a_worker_that_started_earlier_is_covered() {
    let ((requests, received), (done, replies)) = (mpsc::sync_channel(1), mpsc::sync_channel(1));
    let serve = move || {
        for bytes in received {
            lose(bytes);
            done.send(()).unwrap();
        }
    };
    let worker = thread::Builder::new().name("worker".into());
    let worker = worker.spawn(serve).unwrap();
    let report = check(|| {
        requests.send(80).unwrap();
        replies.recv().unwrap();
    });
    assert_loses(&report, 80.0);
    drop(requests);
    worker.join().unwrap();
}
