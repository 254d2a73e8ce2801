//! Lost is lost, whatever the curve.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::{mem, thread};

use heaplens::Resource::Heap;
use heaplens::{Verdict, check};
use heaplens_tests::isolated;

use super::*;

/// Loses 500 bytes in the iterations that `is_lost` picks.
fn losing(is_lost: fn(usize) -> bool) -> Report {
    check(counting(|call| {
        let entry = block(500);
        if is_lost(call) {
            mem::forget(entry);
        }
    }))
}

#[track_caller]
fn assert_lost(report: &Report) {
    assert_verdict(report, Verdict::Leak);
    let lost: Vec<_> = report.findings().map(|finding| finding.is_lost()).collect();
    assert_eq!(lost, [Some(true)], "{report}");
}

#[test]
fn any_loss_after_the_first_iteration_is_a_leak() {
    isolated(|| {
        let cases: [fn(usize) -> bool; 5] = [
            |call| call <= 100,
            |call| call == 2,
            |call| call == 777,
            |call| call > 5_000,
            |call| call % 6_000 == 0,
        ];
        for is_lost in cases {
            assert_lost(&losing(is_lost));
        }
    });
}

#[test]
fn a_loss_in_the_first_iteration_alone_is_listed_as_lost() {
    isolated(|| {
        let report = losing(|call| call == 1);
        assert_verdict(&report, Verdict::Clean);
        let listed: Vec<_> = report
            .findings()
            .map(|finding| (finding.is_lost(), finding.amount()))
            .collect();
        assert_eq!(listed, [(Some(true), 500)], "{report}");
        let text = report.to_string();
        assert!(
            text.contains("lost once: 500 B") && !text.contains("cache"),
            "{text}"
        );
    });
}

#[test]
fn a_cache_that_loses_what_it_evicts_leaks() {
    isolated(|| {
        let mut recent = VecDeque::new();
        let report = check(|| {
            recent.push_back(block(64));
            if recent.len() > 4_000 {
                mem::forget(recent.pop_front());
            }
        });
        assert_verdict(&report, Verdict::Leak);
        assert_eq!(leaks(&report, Heap)[0].is_lost(), Some(true), "{report}");
    });
}

#[test]
fn a_knot_is_one_leak_whichever_of_its_blocks_lies_lowest() {
    #[derive(Default)]
    struct Node {
        left: RefCell<Option<Rc<Node>>>,
        right: RefCell<Option<Rc<Node>>>,
        parent: RefCell<Option<Rc<Node>>>,
    }
    isolated(|| {
        let report = check(counting(|call| {
            // The order of the addresses changes with the order of the calls.
            let mut nodes: [Option<Rc<Node>>; 3] = Default::default();
            for at in [0, 1, 2].map(|turn| (turn + call / 50) % 3) {
                match at {
                    0 => nodes[0] = Some(Rc::default()),
                    1 => nodes[1] = Some(Rc::default()),
                    _ => nodes[2] = Some(Rc::default()),
                }
            }
            let [parent, children @ ..] = nodes.map(Option::unwrap);
            for (link, child) in [&parent.left, &parent.right].into_iter().zip(children) {
                child.parent.replace(Some(parent.clone()));
                link.replace(Some(child));
            }
        }));
        assert_lost(&report);
        let bytes = 3 * (size_of::<Node>() + 2 * size_of::<usize>());
        assert_leaks(&report, Heap, bytes as f64);
    });
}

#[test]
fn the_rate_of_a_loss_is_that_of_the_iterations_and_not_of_the_short_first_rounds() {
    isolated(|| {
        let report = check(counting(|call| {
            mem::forget(block(if call <= 40 { 200 } else { 100 }));
        }));
        assert_leaks(&report, Heap, 100.0);
    });
}

#[test]
fn a_loss_in_a_dependency_shows_its_line_there() {
    isolated(|| {
        let report = check(|| mem::forget(bytes::BytesMut::zeroed(100)));
        assert_lost(&report);
        let text = report.to_string();
        let line = text
            .lines()
            .find(|line| line.trim_start().starts_with("in   "));
        assert!(
            line.is_some_and(|line| line.contains("src/bytes_mut.rs:")),
            "{text}"
        );
    });
}

#[test]
fn a_pool_that_another_test_started_is_covered() {
    isolated(|| {
        // Tests are children of the first thread, so here this thread stands in for one that has
        // started the pool, and the check runs where the pool is no descendant.
        rayon::join(|| (), || ());
        let on_pool = |job: fn()| {
            let work = move || rayon::scope(|scope| scope.spawn(|_| job()));
            thread::spawn(move || check(work)).join().unwrap()
        };
        assert_leaks(&on_pool(|| mem::forget(block(900))), Heap, 900.0);
        on_pool(|| drop(block(900))).assert_no_leak();
    });
}

/// Leaves the addresses of freed blocks of each size where the caller's next frame will be.
#[inline(never)]
fn leave_dangling_words() {
    let blocks: [_; 64] = std::array::from_fn(|at| block(8 + 16 * at));
    black_box(&blocks.each_ref().map(|block| block.as_ptr() as usize));
}

/// Most of its frame is never written.
#[inline(never)]
fn check_from_a_large_frame(work: impl FnMut()) -> Report {
    if black_box(false) {
        let unused = [0usize; 1_024];
        black_box(&unused);
    }
    black_box(check(work))
}

#[test]
fn a_pointer_to_what_an_earlier_iteration_freed_hides_no_loss() {
    isolated(|| {
        let mut dangling = std::ptr::null();
        let report = check(counting(|call| {
            let reply = block(200);
            match call {
                3 => dangling = reply.as_ptr(),
                500 => mem::forget(reply),
                _ => {}
            }
        }));
        black_box(dangling);
        assert_lost(&report);
    });
}

#[test]
fn words_that_are_older_than_a_check_hide_no_loss() {
    isolated(|| {
        let mut total = 0;
        let work = counting(|call| {
            for size in (8..1_032).step_by(16).filter(|_| call == 5) {
                for _ in 0..12 {
                    total += size as u64;
                    mem::forget(block(size));
                }
            }
        });
        leave_dangling_words();
        let report = check_from_a_large_frame(work);
        assert_lost(&report);
        assert_eq!(leaks(&report, Heap)[0].amount(), total, "{report}");
        assert!(!report.to_string().contains("one-time"), "{report}");
    });
}

#[test]
fn a_moved_variable_and_spare_capacity_from_before_a_check_hide_no_loss() {
    isolated(|| {
        let (reply, mut replies) = (block(500), vec![]);
        replies.extend((0..3_000).map(|_| block(500)));
        replies.clear();
        drop(reply);
        assert_lost(&losing(|call| call == 5));
        black_box(&replies);
    });
}

/// Only a slice leads to the slots, and they get the same sizes as they had before.
#[test]
fn a_temporary_that_is_filled_again_during_a_check_holds_its_blocks() {
    fn refill(slots: &mut [Option<Vec<u8>>]) {
        slots.iter_mut().rev().for_each(|slot| *slot = None);
        slots.iter_mut().for_each(|slot| *slot = Some(block(700)));
    }
    fn check_refills(slots: &mut [Option<Vec<u8>>]) {
        refill(slots);
        slots.iter_mut().rev().for_each(|slot| *slot = None);
        assert_verdict(&check(|| refill(slots)), Verdict::Clean);
    }
    isolated(|| check_refills(&mut [None, None, None]));
}

#[test]
fn a_loss_on_the_short_lived_threads_of_c_code_is_a_leak() {
    fn on_a_thread<const IS_LOST: bool>() {
        extern "C" fn work<const IS_LOST: bool>(nothing: *mut libc::c_void) -> *mut libc::c_void {
            let block = block(90);
            if IS_LOST {
                std::mem::forget(block);
            }
            nothing
        }
        // SAFETY: the function has the signature of a start routine, and the thread is joined once.
        unsafe {
            let (mut thread, null) = (std::mem::zeroed(), std::ptr::null_mut());
            let started =
                libc::pthread_create(&raw mut thread, std::ptr::null(), work::<IS_LOST>, null);
            assert_eq!(started, 0);
            libc::pthread_join(thread, std::ptr::null_mut());
        }
    }
    isolated(|| {
        check(on_a_thread::<false>).assert_no_leak();
        assert_lost(&check(on_a_thread::<true>));
    });
}

#[test]
fn blocks_that_have_no_holder_are_no_cache_even_if_no_loss_can_be_proven() {
    isolated(|| {
        let Some(_ring) = crate::support::io_uring() else {
            return;
        };
        let report = short().run(counting(|call| {
            if call <= 100 {
                std::mem::forget(block(7_000));
            }
        }));
        assert_verdict(&report, Verdict::Undecided);
        let text = report.to_string();
        assert!(
            text.contains("is an io_uring") && text.contains("checks/lost.rs"),
            "{text}"
        );

        let mut cache = Vec::new();
        let caching = short().run(|| cache.extend((cache.len() < 100).then(|| block(7_000))));
        assert_verdict(&caching, Verdict::Bounded);
    });
}

#[test]
fn a_busy_worker_that_cannot_be_stopped_still_holds_its_cache() {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    isolated(|| {
        std::thread::spawn(|| {
            // SAFETY: zeros are a valid set.
            unsafe {
                let mut all = std::mem::zeroed();
                libc::sigfillset(&mut all);
                libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
            }
            let mut cache = Vec::new();
            loop {
                cache.extend((cache.len() < CALLS.load(SeqCst).min(100)).then(|| block(700)));
                black_box(&cache);
            }
        });
        short()
            .run(|| _ = CALLS.fetch_add(1, SeqCst))
            .assert_no_leak();
    });
}
