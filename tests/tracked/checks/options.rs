//! Each option of `Check`, passing and failing.

use std::time::{Duration, Instant};
use std::{fs, mem, thread};

use heaplens::Resource::Heap;
use heaplens::Verdict;
use heaplens_tests::{Scratch, isolated};

use super::*;

allocation_sites!(cache_page, known_leak, new_leak);

/// Keeps up to `len` blocks of 100 bytes.
fn cache(len: usize) -> impl FnMut() {
    let mut pages = Vec::with_capacity(len);
    move || {
        if pages.len() < len {
            pages.push(cache_page(100));
        }
    }
}

#[track_caller]
fn assert_says(report: &Report, verdict: Verdict, words: &str) {
    assert_verdict(report, verdict);
    assert!(report.to_string().contains(words), "{report}");
}

#[test]
fn max_iterations_decides_what_is_too_large_for_a_cache() {
    without_graph(|| {
        let report = Check::new().max_iterations(2_000).run(cache(3_000));
        assert_says(&report, Verdict::Leak, "raise `Check::max_iterations`");
        assert_eq!(report.iterations(), 2_000);
        assert_verdict(
            &Check::new().max_iterations(6_000).run(cache(3_000)),
            Verdict::Bounded,
        );
    });
}

#[test]
fn the_fewest_iterations_are_enough_for_a_plain_leak() {
    without_graph(|| {
        for count in [4, 5, 10, 30] {
            let brief = Check::new().max_iterations(count);
            assert_leaks(&brief.run(|| mem::forget(new_leak(100))), Heap, 100.0);
            assert_verdict(&brief.run(cache(1)), Verdict::Clean);
        }
    });
}

#[test]
fn min_iterations_reaches_a_leak_that_starts_late() {
    without_graph(|| {
        // Slow enough for a check to pass after 1,000 iterations.
        let late = || {
            counting(|call| {
                thread::sleep(Duration::from_micros(600));
                mem::forget(new_leak(if call > 2_500 { 100 } else { 0 }));
            })
        };
        assert_verdict(&short().run(late()), Verdict::Clean);
        assert_leaks(&short().min_iterations(3_000).run(late()), Heap, 100.0);
    });
}

#[test]
fn running_out_of_time_is_undecided_only_while_something_grows() {
    without_graph(|| {
        let hurried = Check::new().max_time(Duration::from_millis(200));
        let slowly = |mut work: Box<dyn FnMut()>| {
            move || {
                thread::sleep(Duration::from_millis(2));
                work();
            }
        };
        let report = hurried.run(slowly(Box::new(cache(1))));
        assert_verdict(&report, Verdict::Clean);
        // Waiting for a processor can double the time.
        assert!(report.iterations() <= 200);
        let report = hurried.run(slowly(Box::new(cache(1_000))));
        assert_says(&report, Verdict::Undecided, "raise `Check::max_time`");
        assert!(std::panic::catch_unwind(|| report.assert_no_leak()).is_err());
    });
}

#[test]
fn time_spent_waiting_for_a_processor_is_made_up_for() {
    without_graph(|| {
        // SAFETY: a set is plain data, and threads that start later inherit it.
        unsafe {
            let mut one: libc::cpu_set_t = std::mem::zeroed();
            libc::CPU_SET(libc::sched_getcpu() as usize, &mut one);
            assert_eq!(libc::sched_setaffinity(0, size_of_val(&one), &one), 0);
        }
        let spin = |_| {
            let start = Instant::now();
            while start.elapsed() < Duration::from_millis(1) {}
        };
        let (budget, mut worked) = (Duration::from_millis(400), Duration::ZERO);
        let hurried = Check::new().max_time(budget);
        let mut grow = cache(10_000);
        let work = || {
            let start = Instant::now();
            (0..3).for_each(spin);
            grow();
            worked += start.elapsed();
        };
        // On a thread of its own, so that the spinners are not its descendants.
        let run = || thread::scope(|scope| scope.spawn(|| hurried.run(work)).join().unwrap());
        assert_verdict(&crate::support::beside(3, spin, run), Verdict::Undecided);
        assert!(worked > budget * 5 / 4, "{worked:?}");
    });
}

#[test]
fn a_declared_cache_may_grow_to_its_size_and_no_further() {
    with_and_without_graph(|has_graph| {
        let report = short().cache("cache_page", "1 MB").run(cache(10_000));
        assert_says(&report, Verdict::Bounded, "within its declared 1.00 MB");
        let report = short().cache("cache_page", "100 kB").run(cache(10_000));
        assert_says(&report, Verdict::Leak, "past its declared 100 kB");
        assert!(report.iterations() < 2_000, "{report}");
        assert_leaks(
            &short().cache("another", "1 MB").run(cache(10_000)),
            Heap,
            100.0,
        );
        if has_graph {
            let report = short()
                .cache("cache_page", "1 MB")
                .run(|| mem::forget(cache_page(100)));
            assert_says(&report, Verdict::Leak, "per iteration lost");
        }
    });
}

#[test]
fn suppressions_cover_only_what_they_match_and_are_counted() {
    without_graph(|| {
        let scratch = Scratch::create();
        let file = scratch.join("known.supp");
        fs::write(
            &file,
            "\u{feff}# upstream\r\n\r\n  leak:known_*\r\nleak:gone\r\n",
        )
        .unwrap();
        let known = || mem::forget(known_leak(10));
        for check in [
            short().suppressions(&file),
            short().suppress("known_*").suppress("leak:gone"),
        ] {
            let report = check.run(known);
            assert_says(
                &report,
                Verdict::Clean,
                "suppressed: leak:known_* (40.0 kB in 4,000 blocks)",
            );
            assert_says(&report, Verdict::Clean, "unused suppressions: leak:gone");
            assert_leaks(
                &check.run(|| (known(), mem::forget(new_leak(7)))),
                Heap,
                7.0,
            );
        }
    });
}

#[test]
fn a_wrong_option_is_named_and_runs_nothing() {
    isolated(|| {
        for (check, words) in [
            (Check::new().cache("pages", "lots"), "invalid size \"lots\""),
            (Check::new().suppress(" "), "the pattern is empty"),
            (
                Check::new().suppressions("/missing.supp"),
                "cannot read the suppressions",
            ),
            (Check::new().max_iterations(3), "at least 4 iterations"),
            (short().min_iterations(5_000), "more than `max_iterations`"),
        ] {
            assert_says(&check.run(|| unreachable!()), Verdict::Undecided, words);
        }
    });
}

#[test]
fn a_check_that_cannot_see_says_so() {
    isolated(|| {
        let hidden = heaplens::untracked(|| heaplens::check(|| ()));
        assert_says(&hidden, Verdict::Undecided, "untracked");
        let pausing = heaplens::check(|| (heaplens::pause(), heaplens::resume()));
        assert_says(&pausing, Verdict::Undecided, "paused");
        heaplens::pause();
        let paused = heaplens::check(|| ());
        heaplens::resume();
        assert_says(&paused, Verdict::Undecided, "paused");
        assert_verdict(&heaplens::check(|| ()), Verdict::Clean);
    });
}

#[test]
fn async_work_is_checked_with_the_tasks_that_it_spawns() {
    without_graph(|| {
        let builders = [
            tokio::runtime::Builder::new_current_thread,
            tokio::runtime::Builder::new_multi_thread,
        ];
        for builder in builders {
            let runtime = builder().worker_threads(2).build().unwrap();
            let detached = async || drop(tokio::spawn(async { block(100) }));
            runtime
                .block_on(short().run_async(detached))
                .assert_no_leak();
            let leaky = async || tokio::spawn(async { mem::forget(new_leak(90)) }).await;
            assert_leaks(&runtime.block_on(short().run_async(leaky)), Heap, 90.0);
        }
    });
}

#[test]
fn an_async_check_can_be_a_task_that_moves_between_threads() {
    without_graph(|| {
        let mut kept = Vec::with_capacity(4_000);
        let mut future = Box::pin(short().run_async(async move || kept.push(new_leak(90))));
        let mut poll = move || {
            let mut context = std::task::Context::from_waker(std::task::Waker::noop());
            (0..500)
                .map(|_| future.as_mut().poll(&mut context))
                .find(|poll| poll.is_ready())
        };
        let report = loop {
            let polled = thread::scope(|scope| scope.spawn(&mut poll).join().unwrap());
            if let Some(std::task::Poll::Ready(report)) = polled {
                break report;
            }
        };
        assert_leaks(&report, Heap, 90.0);
    });
}
