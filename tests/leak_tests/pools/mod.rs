//! Blocks that are lost on a pool which another test started.
//!
//! Only Linux says whether a sleeping thread has a timer, and so whether a test has run alone.

mod timed;

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Barrier, LazyLock};
use std::thread;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

use crate::support::{ends, harness, lose, repetitions};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().enable_time().build().unwrap());
/// Its idle worker waits for descriptors.
static REACTOR: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// No frame on the pool's stacks names the caller.
fn lose_anonymously() {
    rayon::scope(|scope| scope.spawn(|_| lose(700)));
    RUNTIME
        .block_on(RUNTIME.spawn(async { lose(900) }))
        .unwrap();
}

fn use_the_pools() {
    rayon::scope(|scope| scope.spawn(|_| drop(vec![0u8; 700])));
    RUNTIME.block_on(RUNTIME.spawn(async {})).unwrap();
}

/// Runs the tests of a submodule, and returns their output.
#[track_caller]
fn run(module: &str, threads: u32, tally: &str, parts: &[&str]) -> String {
    let mut tests = harness();
    tests.arg(format!("--test-threads={threads}"));
    ends(tests.arg(format!("pools::{module}::")), tally, parts)
}

mod in_turn {
    #[test]
    #[ignore = "starts the pools"]
    fn a_starts() {
        super::use_the_pools();
    }

    #[heaplens::test]
    #[ignore = "fails on purpose"]
    fn b_loses() {
        super::lose_anonymously();
    }

    #[heaplens::test]
    #[ignore = "follows the others"]
    fn c_is_innocent() {
        super::use_the_pools();
    }

    #[heaplens::test]
    #[ignore = "fails on purpose"]
    fn d_loses_at_the_same_stacks() {
        super::lose_anonymously();
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_test_that_ran_alone_answers_for_them() {
    for _ in 0..repetitions(1, 100) {
        let failed = [
            "b_loses ... FAILED",
            "same_stacks ... FAILED",
            "700 B lost",
            "900 B lost",
        ];
        let output = run("in_turn", 1, "2 passed; 2 failed", &failed);
        assert!(!output.contains("no test has failed for it"));
    }
}

#[cfg(not(target_os = "linux"))]
#[test]
fn what_a_test_may_have_lost_there_is_printed_and_fails_it_when_it_is_run_alone() {
    let printed = ["no test has failed for it", "pools::in_turn::b_loses"];
    run("in_turn", 1, "4 passed; 0 failed", &printed);
    let failed = ["700 B lost", "900 B lost"];
    ends(
        &mut in_order("in_turn", &["b_loses"]),
        "0 passed; 1 failed",
        &failed,
    );
}

mod together {
    use super::*;

    static STEP: Barrier = Barrier::new(3);

    #[heaplens::test]
    #[ignore = "needs its neighbours"]
    fn starts() {
        use_the_pools();
        STEP.wait();
        STEP.wait();
    }

    #[heaplens::test]
    #[ignore = "fails on purpose"]
    fn loses_in_its_own_closure() {
        STEP.wait();
        rayon::scope(|scope| scope.spawn(|_| lose(500)));
        STEP.wait();
    }

    #[heaplens::test]
    #[ignore = "needs its neighbours"]
    fn loses_anonymously() {
        STEP.wait();
        lose_anonymously();
        STEP.wait();
    }
}

#[test]
fn beside_others_only_a_stack_that_names_a_test_fails_it_and_the_rest_is_printed() {
    for _ in 0..repetitions(1, 100) {
        let parts = [
            "loses_in_its_own_closure ... FAILED",
            "leak: 500 B lost",
            "no test has failed for it\nleak: 900 B lost",
            "were running: pools::together::loses_anonymously, \
             pools::together::loses_in_its_own_closure, pools::together::starts\n",
        ];
        let output = run("together", 3, "2 passed; 1 failed", &parts);
        assert!(!output.contains("failed for it\nleak: 500 B"));
    }
}

mod background {
    use super::*;

    static HAS_LOST: AtomicBool = AtomicBool::new(false);

    fn start_a_ticker() {
        thread::spawn(|| {
            loop {
                lose(40);
                HAS_LOST.store(true, Ordering::Relaxed);
                thread::sleep(Duration::from_millis(2));
            }
        });
    }

    fn wait_for_two_losses() {
        for _ in 0..2 {
            HAS_LOST.store(false, Ordering::Relaxed);
            while !HAS_LOST.load(Ordering::Relaxed) {
                thread::sleep(Duration::from_millis(1));
            }
        }
    }

    #[test]
    #[ignore = "leaves a thread running"]
    fn a_starts() {
        start_a_ticker();
        wait_for_two_losses();
    }

    #[heaplens::test]
    #[ignore = "follows the other"]
    fn b_is_innocent() {
        wait_for_two_losses();
    }
}

#[test]
fn a_thread_that_loses_blocks_by_itself_fails_no_test() {
    for _ in 0..repetitions(1, 100) {
        run(
            "background",
            1,
            "2 passed; 0 failed",
            &["no test has failed for it"],
        );
    }
}

mod late {
    use super::*;

    fn lose_after(millis: u64) {
        rayon::spawn(move || {
            thread::sleep(Duration::from_millis(millis));
            lose(5000);
            HAS_LOST.store(true, Ordering::Relaxed);
        });
    }

    static HAS_LOST: AtomicBool = AtomicBool::new(false);

    #[test]
    #[ignore = "leaves a job running"]
    fn a_gives_a_long_job() {
        lose_after(1500);
    }

    #[heaplens::test]
    #[ignore = "follows the other"]
    fn b_is_innocent() {
        while !HAS_LOST.load(Ordering::Relaxed) {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

#[test]
fn a_job_that_an_earlier_test_left_fails_no_later_one() {
    let printed = ["no test has failed for it\nleak: 5,000 B lost"];
    run("late", 1, "2 passed; 0 failed", &printed);
}

/// Runs these tests of a submodule, one at a time.
fn in_order(module: &str, names: &[&str]) -> Command {
    let mut tests = harness();
    tests.args(["--test-threads=1", "--exact"]);
    tests.args(names.iter().map(|name| format!("pools::{module}::{name}")));
    tests
}

#[cfg(target_os = "linux")]
mod twice {
    use std::io::Read;
    use std::process::Stdio;
    use std::sync::atomic::AtomicUsize;

    use super::*;

    #[test]
    #[ignore = "loses unwatched"]
    fn a_plain() {
        // As a runtime that handles signals does.
        let _entered = REACTOR.enter();
        std::mem::forget(tokio::net::UnixStream::pair().unwrap());
        lose_anonymously();
    }

    #[heaplens::test]
    #[ignore = "fails on purpose"]
    fn b_loses() {
        lose_anonymously();
    }

    static LOSSES: AtomicUsize = AtomicUsize::new(0);

    fn wait_for_two_losses() {
        let before = LOSSES.load(Ordering::Relaxed);
        while LOSSES.load(Ordering::Relaxed) < before + 2 {
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// The other process ends when this one closes the pipe.
    #[allow(clippy::zombie_processes)]
    fn listen() {
        let mut talker = Command::new("sh");
        talker.args(["-c", "while echo; do sleep 0.05; done"]);
        let talker = talker.stdout(Stdio::piped()).stderr(Stdio::null());
        let mut pipe = talker.spawn().unwrap().stdout.unwrap();
        thread::spawn(move || {
            while pipe.read_exact(&mut [0]).is_ok() {
                lose(40);
                LOSSES.fetch_add(1, Ordering::Relaxed);
            }
        });
    }

    #[test]
    #[ignore = "leaves a thread running"]
    fn a_listens() {
        listen();
        wait_for_two_losses();
    }

    #[heaplens::test]
    #[ignore = "follows another"]
    fn b_is_innocent() {
        wait_for_two_losses();
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_plain_tests_loss_at_the_same_stack_excuses_no_test() {
    let failed = ["b_loses ... FAILED", "700 B lost", "900 B lost"];
    for _ in 0..repetitions(1, 100) {
        let mut tests = in_order("twice", &["a_plain", "b_loses"]);
        let output = ends(&mut tests, "1 passed; 1 failed", &failed);
        assert!(!output.contains("no test has failed for it"));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_thread_that_loses_blocks_for_another_process_fails_no_test() {
    let mut tests = in_order("twice", &["a_listens", "b_is_innocent"]);
    let printed = ["no test has failed for it"];
    ends(&mut tests, "2 passed; 0 failed", &printed);
}

/// The kernel keeps only `pools::cut_at::` of these tests' names.
#[cfg(target_os = "linux")]
mod cut_at {
    use super::*;

    fn helper() {
        rayon::scope(|scope| scope.spawn(|_| lose(700)));
    }

    #[test]
    #[ignore = "starts the pools"]
    fn a_starts() {
        use_the_pools();
    }

    #[heaplens::test]
    #[ignore = "fails on purpose"]
    fn b_loses() {
        helper();
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_function_that_starts_like_a_tests_name_excuses_no_test() {
    let mut tests = in_order("cut_at", &["a_starts", "b_loses"]);
    ends(&mut tests, "1 passed; 1 failed", &["700 B lost"]);
}
