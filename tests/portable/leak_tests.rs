//! `#[heaplens::test]`. Those that must fail are ignored, and run in a child process.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex};
use std::thread;

use heaplens_tests::outcome;

use crate::{HAS_HEAP_GRAPH, assert_has, ignored_tests, lose};

const NOTICE: &str = "blocks outlive a test, but whether they are lost is not checked";

#[heaplens::test(max_peak = "1 KiB", max_allocations = 1, max_allocated = 1024)]
fn a_test_at_its_limits_passes() {
    black_box(vec![0u8; 1024]);
}

#[heaplens::test(strict)]
fn scoped_threads_leave_nothing() {
    thread::scope(|threads| _ = threads.spawn(|| black_box(vec![0u8; 100]).len()));
}

#[heaplens::test]
fn what_statics_and_thread_locals_hold_passes() {
    static TABLE: LazyLock<Vec<String>> = LazyLock::new(|| vec!["a".repeat(50)]);
    thread_local!(static SCRATCH: Vec<u8> = vec![0; 300]);
    assert_eq!(TABLE[0].len() + SCRATCH.with(Vec::len), 350);
}

#[heaplens::test(repeat = 2000)]
fn a_repeated_test_may_fill_a_cache() {
    static CACHE: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let mut cache = CACHE.lock().unwrap();
    cache.push("entry".to_owned());
    cache.truncate(20);
}

mod planted {
    use super::*;

    #[heaplens::test(max_peak = "1 KiB")]
    #[ignore = "fails on purpose"]
    fn past_its_peak() {
        black_box(vec![0u8; 1025]);
    }

    #[heaplens::test(max_allocations = 1)]
    #[ignore = "fails on purpose"]
    fn past_its_count() {
        black_box([Box::new(1), Box::new(2)]);
    }

    #[heaplens::test(repeat = 2000)]
    #[ignore = "fails on purpose"]
    fn repeated_leak() {
        // A loss in the first run would fail as a plain test does, where that can be seen.
        static HAS_RUN: AtomicBool = AtomicBool::new(false);
        if HAS_RUN.swap(true, Ordering::Relaxed) {
            lose(72);
        }
    }

    #[heaplens::test]
    #[ignore = "fails on purpose"]
    fn loss_here() {
        lose(4321);
    }

    #[heaplens::test]
    #[ignore = "fails on purpose"]
    fn loss_on_a_thread() {
        thread::spawn(|| lose(8765)).join().unwrap();
    }

    #[heaplens::test]
    #[ignore = "runs alone"]
    fn only_prints() {
        println!("kept by the harness");
    }
}

fn output_of(planted: &str) -> String {
    outcome(&mut ignored_tests(&format!("planted::{planted}"))).1
}

#[test]
fn a_test_past_a_limit_fails() {
    let parts = [
        "0 passed; 2 failed",
        "max_peak",
        "1,025 B",
        "max_allocations",
    ];
    assert_has(&output_of("past_its"), &parts);
}

#[test]
fn a_repeated_leak_fails_and_leaves_evidence() {
    let output = output_of("repeated_leak");
    let parts = ["1 failed", "leak: 72 B per iteration", "portable::lose"];
    assert_has(&output, &parts);
    let folder = output
        .lines()
        .find_map(|line| line.strip_prefix("evidence: "));
    let file = std::path::Path::new(folder.expect(&output)).join("after.heaplens");
    assert!(heaplens::Snapshot::load(file).unwrap().bytes() >= 72);
}

#[test]
fn lost_blocks_fail_a_test_or_else_give_one_notice() {
    let output = output_of("loss_");
    if HAS_HEAP_GRAPH {
        let parts = ["2 failed", "4,321 B lost", "8,765 B lost", "portable::lose"];
        assert_has(&output, &parts);
    } else {
        assert_has(&output, &["2 passed; 0 failed"]);
    }
    let notices = output.matches(NOTICE).count();
    assert_eq!(notices, usize::from(!HAS_HEAP_GRAPH), "{output}");
}

#[test]
fn captured_output_gives_no_notice() {
    let output = output_of("only_prints");
    assert_has(&output, &["1 passed"]);
    assert!(!output.contains(NOTICE), "{output}");
}
