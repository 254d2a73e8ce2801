//! A program that forgot the allocator line is told what to add.

use std::panic;

#[track_caller]
fn assert_gives_the_line(message: &str) {
    assert!(message.contains("#[global_allocator]"), "{message}");
    assert!(
        message.contains("heaplens::Tracker = heaplens::Tracker::system();"),
        "{message}"
    );
}

#[test]
fn snapshot_panics_with_the_line_to_add() {
    let payload = panic::catch_unwind(heaplens::snapshot).expect_err("there is no tracker");
    assert_gives_the_line(payload.downcast_ref::<String>().unwrap());
}

#[test]
fn capture_fails_with_the_line_to_add() {
    assert_gives_the_line(&heaplens::Capture::new().take().unwrap_err().to_string());
}

#[test]
fn a_tracker_that_is_used_but_not_global_does_not_count() {
    use std::alloc::{GlobalAlloc, Layout};
    heaplens_tests::isolated(|| {
        let (tracker, layout) = (heaplens::Tracker::system(), Layout::new::<u64>());
        // SAFETY: the size is not zero, and the block is freed with its layout.
        unsafe { tracker.dealloc(tracker.alloc(layout), layout) };
        assert_gives_the_line(&heaplens::Capture::new().take().unwrap_err().to_string());
    });
}

#[test]
fn untracked_still_runs_its_closure() {
    assert_eq!(heaplens::untracked(|| vec![1, 2]), [1, 2]);
}

#[heaplens::test]
#[ignore = "fails on purpose"]
fn leak_test() {}

#[heaplens::test]
#[ignore = "fails on purpose"]
#[should_panic]
fn leak_test_that_panics() {
    panic!("expected");
}

#[test]
fn a_leak_test_fails_with_the_line_to_add() {
    for test in ["no_tracker::leak_test", "no_tracker::leak_test_that_panics"] {
        let mut harness = heaplens_tests::command(std::env::current_exe().unwrap());
        let (has_passed, output) =
            heaplens_tests::outcome(harness.args(["--ignored", "--exact", test]));
        assert!(!has_passed, "{output}");
        assert_gives_the_line(&output);
    }
}

#[test]
fn a_check_fails_with_the_line_to_add() {
    let passes = || heaplens::check(|| ()).assert_no_leak();
    let payload = panic::catch_unwind(passes).expect_err("there is no tracker");
    assert_gives_the_line(payload.downcast_ref::<String>().unwrap());
}
