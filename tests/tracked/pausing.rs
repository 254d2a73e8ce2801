//! Pausing, hiding, and blocks that cross those borders.

use std::{panic, thread};

use heaplens::{is_paused, pause, resume, snapshot, untracked};
use heaplens_tests::isolated;

use crate::inner::over_each_allocator;
use crate::support::{
    assert_unchanged_since, beside, change_since, churn, only_site, recorded_size,
};

allocation_sites!(early_site, hidden_site, visible_site);

#[test]
fn nothing_is_recorded_on_any_thread_while_paused() {
    isolated(|| {
        assert!(!is_paused());
        pause();
        assert!(is_paused());
        let here = hidden_site(100);
        let elsewhere = thread::spawn(|| hidden_site(200)).join().unwrap();
        resume();
        assert!(!is_paused());
        let later = visible_site(300);

        let sizes = [&here, &elsewhere, &later].map(|block| recorded_size(block.as_ptr()));
        assert_eq!(sizes, [None, None, Some(300)]);
    });
}

#[test]
fn a_report_says_that_tracking_was_paused() {
    isolated(|| {
        let says_so = || {
            snapshot()
                .to_string()
                .lines()
                .any(|line| line.contains(" paused"))
        };
        assert!(!says_so());
        pause();
        assert!(says_so());
        resume();
        assert!(says_so());
    });
}

#[test]
fn recorded_blocks_are_followed_while_paused() {
    over_each_allocator(|| {
        let before = snapshot();
        let (mut grown, mut shrunk, freed) = (early_site(100), visible_site(9000), early_site(50));
        pause();
        grown.reserve_exact(200_000);
        shrunk.shrink_to(30);
        drop(freed);
        resume();

        assert_eq!(change_since(&before), (200_030, 2));
        assert_eq!(only_site(&snapshot(), "early_site").bytes(), 200_000);
        assert_eq!(only_site(&snapshot(), "visible_site").bytes(), 30);
        drop((grown, shrunk));
        assert_unchanged_since(&before);
    });
}

#[test]
fn unrecorded_blocks_can_be_grown_shrunk_and_freed_after_resuming() {
    over_each_allocator(|| {
        let before = snapshot();
        pause();
        let (mut grown, mut shrunk, freed) = (hidden_site(100), hidden_site(9000), hidden_site(50));
        grown.reserve_exact(150);
        resume();

        drop(freed);
        assert_unchanged_since(&before);
        grown.reserve_exact(200_000);
        shrunk.shrink_to(30);
        assert_eq!(change_since(&before), (200_030, 2));
        drop((grown, shrunk));
        assert_unchanged_since(&before);
    });
}

#[test]
fn pausing_while_threads_allocate_leaves_no_stale_record() {
    isolated(|| {
        let before = snapshot();
        beside(4, churn, || {
            for _ in 0..500 {
                pause();
                thread::yield_now();
                resume();
                thread::yield_now();
            }
        });
        assert_unchanged_since(&before);
    });
}

#[test]
fn untracked_hides_only_its_closure_on_its_thread() {
    isolated(|| {
        let (inner, outer, elsewhere) = untracked(|| {
            let inner = untracked(|| hidden_site(100));
            (
                inner,
                hidden_site(200),
                thread::spawn(|| visible_site(300)).join().unwrap(),
            )
        });
        let later = visible_site(400);
        let sizes = [&inner, &outer, &elsewhere, &later].map(|block| recorded_size(block.as_ptr()));
        assert_eq!(sizes, [None, None, Some(300), Some(400)]);
    });
}

#[test]
fn untracked_still_follows_recorded_blocks() {
    isolated(|| {
        let before = snapshot();
        let (mut grown, freed) = (early_site(100), visible_site(50));
        untracked(|| {
            grown.reserve_exact(200_000);
            drop(freed);
        });
        assert_eq!(change_since(&before), (200_000, 1));
        assert_eq!(only_site(&snapshot(), "early_site").bytes(), 200_000);
    });
}

#[test]
fn tracking_returns_when_an_untracked_closure_panics() {
    isolated(|| {
        assert!(panic::catch_unwind(|| untracked(|| panic::resume_unwind(Box::new(())))).is_err());
        assert_eq!(recorded_size(visible_site(100).as_ptr()), Some(100));
    });
}
