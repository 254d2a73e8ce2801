//! Blocks that are lost on a pool which another test started.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Barrier, LazyLock};
use std::thread;
use std::time::Duration;

use heaplens_tests::{Scratch, outcome};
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

/// Runs the tests of a module below, and returns their output.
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

/// Each `a_` leaves a job on a timer of its kind, which `b_is_innocent` outlasts while it uses the pools.
mod timed {
    use super::*;

    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    static HAS_LOST: AtomicBool = AtomicBool::new(false);
    const PERIOD: Duration = Duration::from_millis(30);

    /// However late the next test begins, the first loss is during it.
    fn is_due() -> bool {
        HAS_BEGUN.load(Ordering::Relaxed)
    }

    fn job() {
        lose(5000);
        HAS_LOST.store(true, Ordering::Relaxed);
    }

    fn schedule_on(runtime: &Runtime) {
        runtime.spawn(async {
            while !is_due() {
                tokio::time::sleep(PERIOD).await;
            }
            job();
        });
    }

    /// The thread that has the timer does not stay. The loss is on a pool that the next test starts.
    fn schedule_with(mut wait: impl FnMut() + Send + 'static) {
        thread::spawn(move || {
            while !is_due() {
                wait();
            }
            rayon::spawn(job);
        });
    }

    #[heaplens::test]
    #[ignore = "leaves a job"]
    fn a_runtime() {
        schedule_on(&RUNTIME);
    }

    #[test]
    #[ignore = "leaves a job"]
    fn a_runtime_with_a_reactor() {
        use_the_pools();
        schedule_on(&REACTOR);
    }

    #[test]
    #[ignore = "leaves a job"]
    fn a_deadline() {
        schedule_with(|| thread::park_timeout(PERIOD));
    }

    #[test]
    #[ignore = "leaves a job"]
    fn a_timeout() {
        let (lock, never) = (parking_lot::Mutex::new(()), parking_lot::Condvar::new());
        schedule_with(move || _ = never.wait_for(&mut lock.lock(), PERIOD));
    }

    #[test]
    #[ignore = "leaves a job"]
    fn a_sleep() {
        schedule_with(|| thread::sleep(PERIOD));
    }

    #[test]
    #[ignore = "leaves a job"]
    fn a_socket() {
        let ends = UnixStream::pair().unwrap();
        ends.0.set_read_timeout(Some(PERIOD)).unwrap();
        schedule_with(move || {
            let (near, _far) = &ends;
            (&mut &*near).read(&mut [0]).unwrap_err();
        });
    }

    #[test]
    #[ignore = "leaves a job"]
    #[allow(unsafe_code)]
    fn a_poll() {
        // SAFETY: the list is empty.
        schedule_with(|| _ = unsafe { libc::poll(std::ptr::null_mut(), 0, 30) });
    }

    /// As the reactor of smol and async-std waits.
    #[test]
    #[ignore = "leaves a job"]
    #[allow(unsafe_code)]
    fn a_descriptor() {
        // SAFETY: the structures are plain integers, and each outlives the calls that get it.
        unsafe {
            let timer = libc::timerfd_create(libc::CLOCK_MONOTONIC, 0);
            let (set, mut event) = (
                libc::epoll_create1(0),
                std::mem::zeroed::<libc::epoll_event>(),
            );
            event.events = libc::EPOLLIN as u32;
            libc::epoll_ctl(set, libc::EPOLL_CTL_ADD, timer, &mut event);
            schedule_with(move || {
                let mut time: libc::itimerspec = std::mem::zeroed();
                time.it_value.tv_nsec = PERIOD.subsec_nanos().into();
                libc::timerfd_settime(timer, 0, &time, std::ptr::null_mut());
                libc::epoll_wait(set, &mut event, 1, -1);
            });
        }
    }

    #[heaplens::test]
    #[ignore = "follows another"]
    fn b_is_innocent() {
        use_the_pools();
        HAS_BEGUN.store(true, Ordering::Relaxed);
        while !HAS_LOST.load(Ordering::Relaxed) {
            thread::sleep(Duration::from_millis(1));
        }
    }

    #[heaplens::test]
    #[ignore = "fails on purpose"]
    fn c_loses() {
        lose_anonymously();
    }

    #[test]
    #[ignore = "leaves jobs"]
    fn a_distant() {
        const HOUR: Duration = Duration::from_secs(3600);
        use_the_pools();
        for runtime in [&RUNTIME, &REACTOR] {
            runtime.spawn(async { tokio::time::sleep(HOUR).await });
        }
        thread::spawn(|| thread::park_timeout(HOUR));
        thread::spawn(|| thread::sleep(HOUR));
        // Its timer is soon due, but it gives no one a job.
        let monitor = heaplens::Monitor::new().interval(Duration::from_millis(10));
        monitor
            .dir(std::env::var("FOLDER").unwrap())
            .start()
            .unwrap();
    }

    #[heaplens::test]
    #[ignore = "fails on purpose"]
    fn a_named() {
        RUNTIME.spawn(async {
            while !is_due() {
                tokio::time::sleep(PERIOD).await;
            }
            job();
        });
    }

    #[heaplens::test(suppress = "timed::job")]
    #[ignore = "leaves a job"]
    fn a_suppressed() {
        RUNTIME.spawn(async {
            while !is_due() {
                tokio::time::sleep(PERIOD).await;
            }
            job();
        });
    }
}

/// Runs these tests of a module above, one at a time.
fn in_order(module: &str, names: &[&str]) -> Command {
    let mut tests = harness();
    tests.args(["--test-threads=1", "--exact"]);
    tests.args(names.iter().map(|it| format!("pools::{module}::{it}")));
    tests
}

#[test]
fn a_job_that_an_earlier_test_put_on_a_timer_fails_no_later_one() {
    let printed = ["no test has failed for it\nleak: 5,000 B lost"];
    for first in [
        "a_runtime",
        "a_runtime_with_a_reactor",
        "a_deadline",
        "a_timeout",
        "a_sleep",
        "a_socket",
        "a_poll",
        "a_descriptor",
    ] {
        for _ in 0..repetitions(1, 30) {
            let mut tests = in_order("timed", &[first, "b_is_innocent"]);
            ends(&mut tests, "2 passed; 0 failed", &printed);
        }
    }
}

#[test]
fn a_timer_that_is_over_or_not_yet_due_excuses_no_test() {
    let failed = ["c_loses ... FAILED", "700 B lost", "900 B lost"];
    for _ in 0..repetitions(1, 30) {
        let mut tests = in_order("timed", &["a_deadline", "b_is_innocent", "c_loses"]);
        ends(&mut tests, "2 passed; 1 failed", &failed);
        let mut tests = in_order("timed", &["a_distant", "c_loses"]);
        let folder = Scratch::create();
        tests.env("FOLDER", folder.join("monitor"));
        ends(&mut tests, "1 passed; 1 failed", &failed);
    }
}

#[test]
fn a_late_job_fails_the_test_that_its_stack_names() {
    let (has_passed, output) = outcome(&mut in_order("timed", &["a_named", "b_is_innocent"]));
    let parts = [
        "2 passed; 0 failed",
        "test pools::timed::a_named has failed",
        "leak: 5,000 B lost",
    ];
    let has_parts = parts.iter().all(|it| output.contains(it));
    assert!(!has_passed && has_parts, "{output}");

    let (has_passed, output) = outcome(&mut in_order("timed", &["a_suppressed", "b_is_innocent"]));
    assert!(has_passed && !output.contains("B lost"), "{output}");
}

mod twice {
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

#[test]
fn a_plain_tests_loss_at_the_same_stack_excuses_no_test() {
    let failed = ["b_loses ... FAILED", "700 B lost", "900 B lost"];
    for _ in 0..repetitions(1, 100) {
        let mut tests = in_order("twice", &["a_plain", "b_loses"]);
        let output = ends(&mut tests, "1 passed; 1 failed", &failed);
        assert!(!output.contains("no test has failed for it"));
    }
}

#[test]
fn a_thread_that_loses_blocks_for_another_process_fails_no_test() {
    let mut tests = in_order("twice", &["a_listens", "b_is_innocent"]);
    let printed = ["no test has failed for it"];
    ends(&mut tests, "2 passed; 0 failed", &printed);
}

/// The kernel keeps only `pools::cut_at::` of these tests' names.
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

#[test]
fn a_function_that_starts_like_a_tests_name_excuses_no_test() {
    let mut tests = in_order("cut_at", &["a_starts", "b_loses"]);
    ends(&mut tests, "1 passed; 1 failed", &["700 B lost"]);
}
