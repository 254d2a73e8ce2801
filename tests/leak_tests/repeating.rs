//! The `repeat` option.

use std::collections::VecDeque;
use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::{fails, lose, must_fail, only};

static LOG: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

#[inline(never)]
fn log() {
    LOG.lock().unwrap().push(vec![0; 64]);
}

#[heaplens::test(repeat, max_peak = "10 kB")]
fn a_cache_passes() {
    static RECENT: Mutex<VecDeque<Vec<u8>>> = Mutex::new(VecDeque::new());
    let mut recent = RECENT.lock().unwrap();
    recent.push_front(vec![0; 64]);
    recent.truncate(50);
}

#[heaplens::test(repeat = 2000, suppress = "repeating::log")]
fn suppressed_growth_passes() {
    log();
}

#[heaplens::test(repeat)]
#[tokio::test]
async fn each_iteration_has_a_runtime() {
    tokio::spawn(async { vec![0u8; 64] }).await.unwrap();
}

must_fail! {
    ["per iteration", "2,000 iterations", "repeating::log", "rerun:"],
    #[heaplens::test(repeat = 2000)]
    fn growth_that_a_static_holds() {
        log();
    }
}

#[test]
fn growth_fails_without_a_graph_too() {
    let mut test = only("repeating::growth_that_a_static_holds::planted");
    fails(test.env("HEAPLENS_REFERENCES", "off"), &["per iteration"]);
}

static RUNS: AtomicUsize = AtomicUsize::new(0);

must_fail! {
    ["leak: 900 B lost"],
    #[heaplens::test(repeat)]
    fn a_loss_in_the_first_iteration() {
        if RUNS.fetch_add(1, Ordering::Relaxed) == 0 {
            lose(900);
        }
    }
}

must_fail! {
    ["leak: 900 B lost, from iteration 2"],
    #[heaplens::test(repeat)]
    fn a_loss_in_the_second_iteration() {
        if RUNS.fetch_add(1, Ordering::Relaxed) == 1 {
            lose(900);
        }
    }
}

must_fail! {
    ["Error: 30"],
    #[heaplens::test(repeat)]
    fn an_error_ends_it() -> Result<(), usize> {
        match RUNS.fetch_add(1, Ordering::Relaxed) {
            0..30 => Ok(()),
            run => Err(run),
        }
    }
}

must_fail! {
    ["over budget: 5,000 B live at the peak"],
    #[heaplens::test(repeat, max_peak = 4999)]
    fn one_iteration_over_its_limit() {
        let is_large = RUNS.fetch_add(1, Ordering::Relaxed) == 30;
        black_box(vec![0u8; if is_large { 5000 } else { 50 }]);
    }
}
