//! A system call of the program's neither fails nor loses count of its time because of a capture.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use std::{io, mem, ptr, thread};

use heaplens_tests::{isolated, repetitions};

use super::{capture, is_lost, leak};

/// Waits for input on a socket, for at most some time. Returns whether it came.
type Wait = fn(&UnixStream, Duration) -> io::Result<bool>;

fn count(result: i32) -> io::Result<bool> {
    match result {
        ..0 => Err(io::Error::last_os_error()),
        _ => Ok(result > 0),
    }
}

fn timespec(time: Duration) -> libc::timespec {
    libc::timespec {
        tv_sec: time.as_secs() as _,
        tv_nsec: time.subsec_nanos().into(),
    }
}

fn input_of(socket: &UnixStream) -> libc::pollfd {
    libc::pollfd {
        fd: socket.as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    }
}

fn read(mut socket: &UnixStream, time: Duration) -> io::Result<bool> {
    socket.set_read_timeout(Some(time))?;
    match socket.read(&mut [0]) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
        result => result.map(|len| len == 1),
    }
}

fn poll(socket: &UnixStream, time: Duration) -> io::Result<bool> {
    // SAFETY: the list has one entry.
    count(unsafe { libc::poll(&mut input_of(socket), 1, time.as_millis() as i32) })
}

fn ppoll(socket: &UnixStream, time: Duration) -> io::Result<bool> {
    // SAFETY: the list has one entry, and there is no mask.
    count(unsafe { libc::ppoll(&mut input_of(socket), 1, &timespec(time), ptr::null()) })
}

fn select(socket: &UnixStream, time: Duration) -> io::Result<bool> {
    let (socket, none) = (socket.as_raw_fd(), ptr::null_mut());
    // SAFETY: zeros are an empty set, which has room for so low a descriptor.
    unsafe {
        let mut set = mem::zeroed();
        libc::FD_SET(socket, &mut set);
        let time = timespec(time);
        count(libc::pselect(
            socket + 1,
            &mut set,
            none,
            none,
            &time,
            ptr::null(),
        ))
    }
}

fn epoll(socket: &UnixStream, time: Duration) -> io::Result<bool> {
    let mut event = libc::epoll_event {
        events: libc::EPOLLIN as u32,
        u64: 0,
    };
    // SAFETY: there is room for one event, and the descriptor is ours until it is closed.
    unsafe {
        let set = libc::epoll_create1(0);
        libc::epoll_ctl(set, libc::EPOLL_CTL_ADD, socket.as_raw_fd(), &mut event);
        let result = count(libc::epoll_wait(
            set,
            &mut event,
            1,
            time.as_millis() as i32,
        ));
        libc::close(set);
        result
    }
}

fn sleep(_: &UnixStream, time: Duration) -> io::Result<bool> {
    // SAFETY: asks for no remainder.
    count(unsafe { libc::nanosleep(&timespec(time), ptr::null_mut()) })
}

fn semaphore(_: &UnixStream, time: Duration) -> io::Result<bool> {
    let end = timespec(std::time::UNIX_EPOCH.elapsed().unwrap() + time);
    // SAFETY: the semaphore is initialised before its use.
    let result = unsafe {
        let mut semaphore = mem::zeroed();
        libc::sem_init(&mut semaphore, 0, 0);
        count(libc::sem_timedwait(&mut semaphore, &end))
    };
    result.or_else(|error| {
        (error.kind() == ErrorKind::TimedOut)
            .then_some(false)
            .ok_or(error)
    })
}

const WAITS_FOR_INPUT: [Wait; 5] = [read, poll, ppoll, select, epoll];

fn all_waits() -> Vec<Wait> {
    [&WAITS_FOR_INPUT[..], &[sleep, semaphore]].concat()
}

#[test]
fn a_waiting_call_still_gets_its_input() {
    isolated(|| {
        leak(7001, |_| ());
        let start = |wait: Wait| {
            let (ours, theirs) = UnixStream::pair().unwrap();
            let waiter = thread::spawn(move || wait(&theirs, Duration::from_secs(600)));
            (ours, waiter)
        };
        let waiters = WAITS_FOR_INPUT.map(start);
        for _ in 0..10 {
            assert_eq!(is_lost(&capture(), 7001), Some(true));
        }
        for (at, (mut socket, waiter)) in waiters.into_iter().enumerate() {
            let _ = socket.write_all(b"x");
            assert!(waiter.join().unwrap().unwrap(), "wait {at}");
        }
    });
}

/// A timeout that started again at each capture would never end.
#[test]
fn a_timeout_ends_between_captures_and_never_early() {
    isolated(|| {
        let first = Instant::now();
        capture();
        let time = Duration::from_secs(first.elapsed().as_secs() + 1);
        let start = |wait: Wait| {
            thread::spawn(move || {
                let (_ours, theirs) = UnixStream::pair().unwrap();
                let start = Instant::now();
                (wait(&theirs, time), start.elapsed())
            })
        };
        let waiters: Vec<_> = all_waits().into_iter().map(start).collect();
        while waiters.iter().any(|waiter| !waiter.is_finished()) {
            capture();
        }
        for (at, waiter) in waiters.into_iter().enumerate() {
            let (result, waited) = waiter.join().unwrap();
            assert!(!result.unwrap() && waited >= time, "wait {at}: {waited:?}");
        }
    });
}

/// One waiter has had most of its time at the capture, and the other starts after it.
#[test]
#[cfg(target_arch = "x86_64")]
fn the_time_before_a_capture_counts() {
    isolated(|| {
        capture();
        let start = |wait: Wait, seconds| {
            let (ours, theirs) = UnixStream::pair().unwrap();
            thread::spawn(move || (wait(&theirs, Duration::from_secs(seconds)).unwrap(), ours))
        };
        let early = [read, poll, epoll, sleep].map(|wait| start(wait, 5));
        thread::sleep(Duration::from_secs(4));
        capture();
        start(sleep, 3).join().unwrap();
        assert_eq!(early.map(|waiter| waiter.is_finished()), [true; 4]);
    });
}

/// Each thread goes from one kind of call to the next, so that captures meet them at every point.
#[test]
fn short_calls_in_a_row_never_fail() {
    static IS_OVER: AtomicBool = AtomicBool::new(false);
    isolated(|| {
        let start = |busy_micros: u64| {
            thread::spawn(move || {
                let (_ours, theirs) = UnixStream::pair().unwrap();
                let waits = all_waits().into_iter().enumerate().cycle();
                for (at, wait) in waits.take_while(|_| !IS_OVER.load(SeqCst)) {
                    let result = wait(&theirs, Duration::from_millis(1));
                    assert!(matches!(result, Ok(false)), "wait {at}: {result:?}");
                    let start = Instant::now();
                    while start.elapsed() < Duration::from_micros(busy_micros) {}
                }
            })
        };
        let threads = [0, 0, 20, 500].map(start);
        for _ in 0..repetitions(100, 5_000) {
            capture();
        }
        IS_OVER.store(true, SeqCst);
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
    });
}

/// Neither `/proc` nor the code around it can name a call that has begun an instant before the signal.
#[test]
#[cfg(target_arch = "x86_64")]
fn raw_calls_in_quick_succession_never_fail() {
    static IS_OVER: AtomicBool = AtomicBool::new(false);
    fn alternate(micros: u64) -> io::Result<()> {
        let time = || timespec(Duration::from_micros(micros));
        while !IS_OVER.load(SeqCst) {
            // SAFETY: each is given a time, and no list, mask or place for a remainder.
            unsafe {
                count(libc::syscall(libc::SYS_nanosleep, &time(), 0) as i32)?;
                count(libc::syscall(libc::SYS_ppoll, 0, 0, &mut time(), 0, 0) as i32)?;
            }
        }
        Ok(())
    }
    isolated(|| {
        if !can_trace() {
            return;
        }
        // As in a container, a filter that refuses other calls changes nothing.
        super::host::filter(libc::SYS_reboot, u32::MAX, libc::SECCOMP_RET_ERRNO | 1);
        let start = |number: u64| thread::spawn(move || alternate(number * 40));
        let threads: Vec<_> = (1..=16).map(start).collect();
        for _ in 0..repetitions(60, 600) {
            capture();
        }
        IS_OVER.store(true, SeqCst);
        for thread in threads {
            thread.join().unwrap().unwrap();
        }
    });
}

#[cfg(target_arch = "x86_64")]
fn can_trace() -> bool {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    read("/proc/self/status").contains("TracerPid:\t0")
        && read("/proc/sys/kernel/yama/ptrace_scope").trim() < "2"
        && !heaplens_tests::is_emulated()
}

/// The kernel drops a signal that is ignored, unless the thread that it is for blocks it or is traced.
#[test]
fn a_signal_that_is_ignored_interrupts_no_call() {
    isolated(|| {
        let start = |()| {
            let (ours, theirs) = UnixStream::pair().unwrap();
            // No timeout: a call that has one waits in `ppoll` after the first capture.
            (ours, thread::spawn(move || epoll(&theirs, Duration::MAX)))
        };
        let waiters = [(); 8].map(start);
        let script = format!(
            "while kill -WINCH {0} && kill -CONT {0}; do :; done",
            std::process::id()
        );
        let mut sender = std::process::Command::new("sh");
        let mut sender = sender.args(["-c", &script]).spawn().unwrap();
        for _ in 0..repetitions(20, 600) {
            capture();
        }
        sender.kill().unwrap();
        sender.wait().unwrap();
        for (mut socket, waiter) in waiters {
            let _ = socket.write_all(b"x");
            assert!(waiter.join().unwrap().unwrap());
        }
    });
}

/// Ours then arrives as the program's handler returns, at a call that has rightly failed.
#[test]
#[cfg(target_arch = "x86_64")]
fn a_handler_that_blocks_all_signals_still_ends_a_wait() {
    use std::os::unix::thread::JoinHandleExt;
    extern "C" fn nothing(_: i32) {}
    isolated(|| {
        if !can_trace() {
            return;
        }
        let (tell, told) = std::sync::mpsc::channel();
        // SAFETY: zeros are an empty set, and the handler does nothing.
        let waiter = thread::spawn(move || unsafe {
            let (mut action, none, mut own): (libc::sigaction, _, _) = mem::zeroed();
            action.sa_sigaction = nothing as *const () as usize;
            libc::sigfillset(&mut action.sa_mask);
            libc::sigaction(libc::SIGUSR1, &action, ptr::null_mut());
            libc::sigaddset(&mut own, libc::SIGUSR1);
            libc::pthread_sigmask(libc::SIG_BLOCK, &own, ptr::null_mut());
            while tell.send(()).is_ok() {
                libc::sigsuspend(&none);
            }
        });
        let (waiter, told) = (waiter.as_pthread_t(), std::sync::Mutex::new(told));
        let wake = |_| {
            told.lock()
                .unwrap()
                .recv_timeout(Duration::from_secs(30))
                .unwrap();
            thread::sleep(Duration::from_micros(200));
            // SAFETY: the thread is never joined.
            unsafe { libc::pthread_kill(waiter as _, libc::SIGUSR1) };
        };
        crate::support::beside(1, wake, || {
            (0..repetitions(60, 1_000)).for_each(|_| drop(capture()))
        });
    });
}

#[test]
fn a_signal_of_the_programs_still_interrupts_a_call() {
    extern "C" fn nothing(_: i32) {}
    isolated(|| {
        // SAFETY: the handler does nothing.
        unsafe { libc::signal(libc::SIGUSR1, nothing as *const () as usize) };
        let (_ours, theirs) = UnixStream::pair().unwrap();
        let waiter = thread::spawn(move || poll(&theirs, Duration::from_secs(600)));
        for _ in 0..3 {
            capture();
        }
        assert!(!waiter.is_finished());
        while !waiter.is_finished() {
            let thread = std::os::unix::thread::JoinHandleExt::as_pthread_t(&waiter);
            // SAFETY: the thread has not been joined.
            unsafe { libc::pthread_kill(thread as _, libc::SIGUSR1) };
            thread::sleep(Duration::from_millis(10));
        }
        let error = waiter.join().unwrap().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Interrupted);
    });
}

/// The kernel goes on with such a call under another number.
#[test]
#[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
fn a_call_that_was_stopped_and_continued_goes_on() {
    isolated(|| {
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        let waiter = thread::spawn(move || poll(&theirs, Duration::from_secs(600)));
        let script = format!(
            "sleep 0.1; kill -STOP {0}; sleep 0.1; kill -CONT {0}",
            std::process::id()
        );
        heaplens_tests::run(std::process::Command::new("sh").args(["-c", &script]));
        capture();
        let _ = ours.write_all(b"x");
        assert!(waiter.join().unwrap().unwrap());
    });
}

#[test]
fn a_sleep_that_a_signal_ends_says_how_much_was_left() {
    extern "C" fn nothing(_: i32) {}
    isolated(|| {
        // SAFETY: the handler does nothing.
        unsafe { libc::signal(libc::SIGUSR1, nothing as *const () as usize) };
        let sleeper = thread::spawn(|| {
            let (whole, mut left) = (timespec(Duration::from_secs(600)), timespec(Duration::ZERO));
            let start = Instant::now();
            // SAFETY: both are valid.
            unsafe { libc::nanosleep(&whole, &mut left) };
            start.elapsed() + Duration::new(left.tv_sec as u64, left.tv_nsec as u32)
        });
        thread::sleep(Duration::from_millis(100));
        capture();
        thread::sleep(Duration::from_secs(3));
        let thread = std::os::unix::thread::JoinHandleExt::as_pthread_t(&sleeper);
        // SAFETY: the thread has not been joined.
        unsafe { libc::pthread_kill(thread as _, libc::SIGUSR1) };
        let sum = sleeper.join().unwrap();
        assert!((599..602).contains(&sum.as_secs()), "{sum:?}");
    });
}

/// The harness's main thread only waits, so the kernel gives it every signal of the process's.
#[test]
fn the_main_thread_still_gets_the_signals_of_the_process() {
    use std::sync::atomic::AtomicUsize;
    static COUNTS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
    extern "C" fn note(_: i32) {
        // SAFETY: neither has a precondition.
        let is_main = unsafe { libc::syscall(libc::SYS_gettid) == i64::from(libc::getpid()) };
        COUNTS[usize::from(is_main)].fetch_add(1, SeqCst);
    }
    isolated(|| {
        // SAFETY: the handler only counts.
        unsafe { libc::signal(libc::SIGUSR1, note as *const () as usize) };
        for _ in 0..8 {
            thread::spawn(thread::park);
        }
        capture();
        let mut sender = std::process::Command::new("sh");
        let script = format!(
            "for _ in $(seq 300); do kill -USR1 {}; sleep 0.01; done",
            std::process::id()
        );
        let mut sender = sender.args(["-c", &script]).spawn().unwrap();
        while sender.try_wait().unwrap().is_none() {
            capture();
        }
        // Any thread that returns from the kernel may take one that the main thread has yet to.
        let [elsewhere, on_main] = COUNTS.each_ref().map(|count| count.load(SeqCst));
        assert!(
            elsewhere * 20 < on_main,
            "{elsewhere} elsewhere, {on_main} on the main thread"
        );
    });
}
