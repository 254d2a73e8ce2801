//! A sampled heap gives unbiased estimates, says so, and refuses what needs every block.

use std::hint::black_box;
use std::thread;

use heaplens::{Capture, Counter, Snapshot, Verdict, measure, snapshot, start_sampling};
use heaplens_tests::{Isolation, Scratch, isolated};

use crate::support::{only_site, passes_through, recorded_size};

allocation_sites!(tiny, near_the_interval, huge, passing, exact);

/// Each estimate here rests on 2,500 samples or more, so 10% is at least five standard deviations.
#[track_caller]
fn assert_near(estimate: u64, truth: usize) {
    let ratio = estimate as f64 / truth as f64;
    assert!((0.9..1.1).contains(&ratio), "{estimate} for {truth}");
}

#[test]
fn estimates_of_small_and_large_blocks_have_no_bias() {
    isolated(|| {
        let mut kept = heaplens::untracked(|| Vec::with_capacity(200_000));
        kept.push(exact(100));
        start_sampling("1 KiB").unwrap();
        // A fixed pattern, which a fixed step between samples would fall in with.
        for step in 0..black_box(100_000) {
            kept.push(tiny(32));
            drop(passing(96));
            if step % 8 == 0 {
                kept.push(near_the_interval(1024));
            }
        }
        kept.push(huge(1 << 20));

        let scratch = Scratch::create();
        snapshot().save(scratch.join("sampled")).unwrap();
        let heap = Snapshot::load(scratch.join("sampled")).unwrap();
        for (function, size, count) in [("tiny", 32, 100_000), ("near_the_interval", 1024, 12_500)]
        {
            assert_near(only_site(&heap, function).bytes(), size * count);
            assert_near(only_site(&heap, function).blocks(), count);
        }
        assert_eq!(only_site(&heap, "huge").bytes(), 1 << 20);
        assert_eq!(only_site(&heap, "exact").bytes(), 100);
        let passed = heap
            .all_sites()
            .find(|site| passes_through(site, "passing"))
            .unwrap();
        assert_eq!(passed.bytes(), 0);
        assert_near(passed.allocated_bytes(), 9_600_000);
        assert_near(passed.allocations(), 100_000);

        let truth = 3_200_000 + 12_800_000 + (1 << 20);
        assert_near(heap.bytes(), truth);
        assert_near(heap.counter(Counter::HeapBytes).unwrap(), truth);
        assert_near(heap.counter(Counter::HeapPeak).unwrap(), truth);
        assert_eq!(heap.types().map(|ty| ty.bytes()).sum::<u64>(), heap.bytes());
        assert_eq!(
            heap.sites().map(|site| site.blocks()).sum::<u64>(),
            heap.blocks()
        );
        assert!(heap.instances().len() < 15_000);
        assert!(
            heap.to_string().contains("all figures are estimates"),
            "{heap}"
        );
        assert!(heap.to_json().contains(r#""estimated":true"#));
    });
}

#[test]
fn blocks_that_grow_or_die_on_other_threads_leave_nothing_behind() {
    isolated(|| {
        start_sampling("256").unwrap();
        let grow = || {
            let mut rows = vec![Vec::<u8>::new(); 5000];
            for size in (100..=500).step_by(100) {
                rows.iter_mut().for_each(|row| row.reserve_exact(size));
            }
            rows
        };
        let before = snapshot();
        let rows = thread::spawn(grow).join().unwrap();
        assert_near(snapshot().diff(&before).bytes() as u64, 5000 * (500 + 24));
        drop(rows);
        assert_eq!(snapshot().diff(&before).bytes(), 0);
    });
}

#[test]
fn a_scope_is_measured_exactly() {
    isolated(|| {
        start_sampling("1 MiB").unwrap();
        drop(tiny(1));
        let (block, usage) = measure(|| thread::spawn(|| tiny(33)).join().unwrap());
        assert_eq!(
            (usage.live_bytes(), recorded_size(block.as_ptr())),
            (33, Some(33))
        );
    });
}

#[test]
fn the_variable_starts_it_and_what_needs_every_block_is_refused() {
    Isolation::for_each("HEAPLENS_SAMPLE", &["512 KiB", "on"]).run(|| {
        assert_eq!(snapshot().gaps().sample_interval(), Some(512 << 10));
        let refusal = Capture::new().references(true).take().unwrap_err();
        assert!(refusal.to_string().contains("sampled"), "{refusal}");
        let report = heaplens::check(|| ());
        assert_eq!(report.verdict(), Verdict::Undecided);
        assert!(report.to_string().contains("sampled"), "{report}");

        start_sampling("524288").unwrap();
        for (text, cause) in [
            ("1 MiB", "already"),
            ("0", "from 1 B"),
            ("2 GiB", "to 1 GiB"),
            ("often", "\"often\""),
        ] {
            let error = start_sampling(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    });
}

#[test]
fn a_wrong_value_of_the_variable_is_named_and_ignored() {
    let mut listing = heaplens_tests::command(std::env::current_exe().unwrap());
    let output = heaplens_tests::run(
        listing
            .args(["--list", "no such test"])
            .env("HEAPLENS_SAMPLE", "5 apples"),
    );
    assert!(
        output.contains("HEAPLENS_SAMPLE is \"5 apples\" and is ignored"),
        "{output}"
    );
}

#[test]
fn a_worker_does_not_join_the_scope_of_a_job_that_it_drops() {
    isolated(|| {
        start_sampling("1 GiB").unwrap();
        let job = std::sync::Mutex::new(None);
        let work = || {
            while job.lock().unwrap().take().is_none() {
                thread::yield_now();
            }
            tiny(77)
        };
        thread::scope(|threads| {
            let (worker, scope) = (threads.spawn(work), heaplens::Scope::new());
            *job.lock().unwrap() = Some(scope.run(|| tiny(1)));
            assert_eq!(recorded_size(worker.join().unwrap().as_ptr()), None);
        });
    });
}
