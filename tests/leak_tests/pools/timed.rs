//! Jobs that an earlier test left on a timer.
//!
//! Each `a_` test leaves a job on one kind of timer, which `b_is_innocent` outlasts while it uses the pools.

use heaplens_tests::outcome;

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

#[cfg(target_os = "linux")]
#[test]
#[ignore = "leaves a job"]
fn a_socket() {
    use std::io::Read;

    let ends = std::os::unix::net::UnixStream::pair().unwrap();
    ends.0.set_read_timeout(Some(PERIOD)).unwrap();
    schedule_with(move || {
        let (near, _far) = &ends;
        (&mut &*near).read(&mut [0]).unwrap_err();
    });
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "leaves a job"]
#[allow(unsafe_code)]
fn a_poll() {
    // SAFETY: the list is empty.
    schedule_with(|| _ = unsafe { libc::poll(std::ptr::null_mut(), 0, 30) });
}

/// As the reactor of smol and async-std waits.
#[cfg(target_os = "linux")]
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

#[test]
fn a_job_that_an_earlier_test_put_on_a_timer_fails_no_later_one() {
    let printed = ["no test has failed for it\nleak: 5,000 B lost"];
    for first in [
        "a_runtime",
        "a_runtime_with_a_reactor",
        "a_deadline",
        "a_timeout",
        "a_sleep",
        #[cfg(target_os = "linux")]
        "a_socket",
        #[cfg(target_os = "linux")]
        "a_poll",
        #[cfg(target_os = "linux")]
        "a_descriptor",
    ] {
        for _ in 0..repetitions(1, 30) {
            let mut tests = in_order("timed", &[first, "b_is_innocent"]);
            ends(&mut tests, "2 passed; 0 failed", &printed);
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_timer_that_is_over_or_not_yet_due_excuses_no_test() {
    let failed = ["c_loses ... FAILED", "700 B lost", "900 B lost"];
    for _ in 0..repetitions(1, 30) {
        let mut tests = in_order("timed", &["a_deadline", "b_is_innocent", "c_loses"]);
        ends(&mut tests, "2 passed; 1 failed", &failed);
        let mut tests = in_order("timed", &["a_distant", "c_loses"]);
        let folder = heaplens_tests::Scratch::create();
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
    let has_parts = parts.iter().all(|part| output.contains(part));
    assert!(!has_passed && has_parts, "{output}");

    let (has_passed, output) = outcome(&mut in_order("timed", &["a_suppressed", "b_is_innocent"]));
    assert!(has_passed && !output.contains("B lost"), "{output}");
}
