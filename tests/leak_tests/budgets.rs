//! Limits hold exactly, at the limit and one past it.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crate::support::{fails, must_fail, only, passes, repetitions};

/// Three allocations of 3,000 bytes in all, with a peak of 2,024.
#[inline(never)]
fn work() {
    let kept = black_box(vec![0u8; 1024]);
    drop(black_box(vec![0u8; 1000]));
    drop(black_box(vec![0u8; 976]));
    drop(kept);
}

const PEAK: u64 = 2024;

#[heaplens::test(max_peak = PEAK, max_allocations = 3, max_allocated = " 3 KB")]
fn limits_that_are_met_exactly() {
    work();
}

must_fail! {
    ["over budget: 2,024 B live at the peak; `max_peak` is 2,023 B", "budgets::work"],
    #[heaplens::test(max_peak = PEAK - 1)]
    fn peak() {
        work();
    }
}

must_fail! {
    ["over budget: 3 blocks allocated; `max_allocations` is 2 blocks", "budgets::work"],
    #[heaplens::test(max_allocations = 2)]
    fn allocations() {
        work();
    }
}

must_fail! {
    ["over budget: 3,000 B allocated in all; `max_allocated` is 2,999 B", "rerun:"],
    #[heaplens::test(max_allocated = "2_999")]
    fn bytes() {
        work();
    }
}

must_fail! {
    ["`max_peak` is 1,048,576 B (1.05 MB)"],
    #[heaplens::test(max_peak = "1 MiB")]
    fn a_spawned_thread() {
        thread::scope(|threads| {
            threads.spawn(|| drop(black_box(vec![0u8; 1 << 20])));
        });
    }
}

#[test]
fn limits_hold_without_a_graph() {
    let test = |name| {
        let mut test = only(name);
        test.env("HEAPLENS_REFERENCES", "off");
        test
    };
    passes(&mut test("budgets::limits_that_are_met_exactly"), &[]);
    fails(&mut test("budgets::peak::planted"), &["over budget"]);
}

#[test]
fn the_plain_function_gives_the_same_figures() {
    let ((), usage) = heaplens::measure(work);
    let figures = (
        usage.peak_bytes(),
        usage.allocations(),
        usage.allocated_bytes(),
    );
    assert_eq!(figures, (PEAK, 3, 3000));
}

#[heaplens::test(max_allocations = 0)]
fn nothing_is_allocated() {
    thread::yield_now();
}

/// The harness's main thread allocates while the test starts, later or sooner with the load.
#[test]
fn the_harness_never_counts() {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_done = AtomicBool::new(false);
    thread::scope(|threads| {
        let _stop = StopOnDrop(&is_done);
        for _ in 0..thread::available_parallelism().unwrap().get() {
            threads.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    std::hint::spin_loop();
                }
            });
        }
        for _ in 0..repetitions(20, 2000) {
            passes(&mut only("budgets::nothing_is_allocated"), &[]);
        }
    });
}
