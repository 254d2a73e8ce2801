//! Calls that `/proc` does not name. They are made through `syscall(2)`, so that the code around
//! them does not give their numbers away either, as with musl.

use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;
use std::{fs, io, thread};

use heaplens_tests::{isolated, run};

use super::{capture, is_lost, leak};

static LONG: [u64; 2] = [600, 0];
const LONG_MILLIS: usize = 600_000;

/// A thread that makes one call.
struct Sleeper {
    number: i64,
    id: i32,
    result: Arc<OnceLock<io::Result<i64>>>,
}

impl Sleeper {
    /// # Safety
    /// The call may be made with these arguments, for as long as the process lives.
    unsafe fn start(number: i64, arguments: &[usize]) -> Self {
        let [a, b, c, d, e, f] =
            std::array::from_fn(|at| arguments.get(at).map_or(0, |word| *word));
        let (result, (tell, told)) = (Arc::new(OnceLock::new()), mpsc::channel());
        let theirs = result.clone();
        // SAFETY: the arguments stay valid for this call while the process lives, so each retry is
        // sound too. `gettid` has no precondition.
        thread::spawn(move || unsafe {
            tell.send(libc::syscall(libc::SYS_gettid) as i32).unwrap();
            theirs.set(loop {
                match libc::syscall(number, a, b, c, d, e, f) {
                    // A wait on a futex may end for nothing at any time.
                    0 if number == libc::SYS_futex => {}
                    -1 => break Err(io::Error::last_os_error()),
                    count => break Ok(count),
                }
            })
        });
        let id = told.recv().unwrap();
        let sleeper = Self { number, id, result };
        sleeper.await_call(number);
        sleeper
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(format!("/proc/self/task/{}/{file}", self.id)).unwrap_or_default()
    }

    fn await_call(&self, number: i64) {
        self.await_that(|| self.read("syscall").starts_with(&format!("{number} ")));
    }

    fn await_that(&self, is_so: impl Fn() -> bool) {
        while !is_so() && self.result.get().is_none() {
            thread::sleep(Duration::from_millis(1));
        }
    }

    #[track_caller]
    fn assert_sleeps_on(&self) {
        self.await_that(|| self.read("stat").contains(") S "));
        let result = self.result.get();
        assert!(result.is_none(), "call {}: {result:?}", self.number);
    }

    #[track_caller]
    fn assert_returns_one(&self) {
        let result = self.result.wait();
        assert!(matches!(result, Ok(1)), "call {}: {result:?}", self.number);
    }
}

fn lasting<T>(value: T) -> usize {
    Box::into_raw(Box::new(value)) as usize
}

fn long() -> usize {
    &raw const LONG as usize
}

fn input_of(socket: &UnixStream) -> usize {
    lasting(libc::pollfd {
        fd: socket.as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    })
}

fn futexes() -> Vec<Sleeper> {
    let (plain, with_set) = (libc::FUTEX_WAIT as usize, libc::FUTEX_WAIT_BITSET as usize);
    let never = lasting([1u64 << 32, 0]);
    // SAFETY: each address is that of a lasting value of the right type.
    unsafe {
        vec![
            Sleeper::start(libc::SYS_futex, &[lasting(0u32), plain, 0, long()]),
            Sleeper::start(libc::SYS_futex, &[lasting(0u32), with_set, 0, never, 0, 1]),
        ]
    }
}

fn sleeps() -> Vec<Sleeper> {
    let (clock, left) = (libc::CLOCK_MONOTONIC as usize, || lasting([0u64; 2]));
    // SAFETY: each address is that of a lasting `timespec`.
    unsafe {
        vec![
            Sleeper::start(libc::SYS_nanosleep, &[long()]),
            Sleeper::start(libc::SYS_nanosleep, &[long(), left()]),
            Sleeper::start(libc::SYS_clock_nanosleep, &[0, 0, long()]),
            Sleeper::start(libc::SYS_clock_nanosleep, &[clock, 0, long(), left()]),
        ]
    }
}

fn polls(socket: &UnixStream) -> Vec<Sleeper> {
    // SAFETY: each list is lasting and has one entry.
    unsafe {
        vec![
            #[cfg(target_arch = "x86_64")]
            Sleeper::start(libc::SYS_poll, &[input_of(socket), 1, LONG_MILLIS]),
            #[cfg(target_arch = "x86_64")]
            Sleeper::start(libc::SYS_poll, &[input_of(socket), 1, usize::MAX]),
            Sleeper::start(libc::SYS_ppoll, &[input_of(socket), 1, 0]),
        ]
    }
}

/// Takes away the right to `/proc/self/task/*/syscall`, as root or as any other user.
fn drop_privileges() {
    // SAFETY: both change only this test's process.
    unsafe {
        libc::syscall(libc::SYS_setuid, 65_534);
        libc::prctl(libc::PR_SET_DUMPABLE, 0usize);
    }
}

/// The kernel goes on with such a call under another number.
#[test]
fn a_call_that_was_stopped_and_continued_goes_on() {
    isolated(|| {
        leak(7001, |_| ());
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        let (others, polls) = ([futexes(), sleeps()], polls(&theirs));
        let all = || others.iter().flatten().chain(&polls);
        let script = "kill -STOP $0
            while grep -qv ') T ' /proc/$0/task/*/stat; do sleep 0.01; done
            kill -CONT $0";
        run(Command::new("sh").args(["-c", script, &std::process::id().to_string()]));
        let continued = all().filter(|sleeper| sleeper.number != libc::SYS_ppoll);
        continued.for_each(|sleeper| sleeper.await_call(libc::SYS_restart_syscall));

        assert_eq!(is_lost(&capture(), 7001), Some(true));
        all().for_each(Sleeper::assert_sleeps_on);
        ours.write_all(b"x").unwrap();
        polls.iter().for_each(Sleeper::assert_returns_one);
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_usual_waits_go_on_after_setuid() {
    isolated(|| {
        leak(7001, |_| ());
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        let mut event = libc::epoll_event {
            events: libc::EPOLLIN as u32,
            u64: 0,
        };
        // SAFETY: each call has a set of its own, lasting room for one event, and a lasting mask.
        let mut epoll = |number, timeout, mask, mask_bytes| unsafe {
            let set = libc::epoll_create1(0);
            libc::epoll_ctl(set, libc::EPOLL_CTL_ADD, theirs.as_raw_fd(), &mut event);
            let arguments = [set as usize, lasting(event), 1, timeout, mask, mask_bytes];
            Sleeper::start(number, &arguments)
        };
        let mask = lasting(1u64 << (libc::SIGUSR1 - 1));
        let epolls = [
            // What `epoll_wait` is not given must not pass for a mask.
            (epoll(libc::SYS_epoll_wait, LONG_MILLIS, mask, 8), 0),
            (epoll(libc::SYS_epoll_pwait, usize::MAX, 0, 0), 0),
            (epoll(libc::SYS_epoll_pwait, LONG_MILLIS, mask, 8), 0x200),
            (epoll(libc::SYS_epoll_pwait2, long(), mask, 8), 0x200),
        ];
        let others = [futexes(), sleeps()];
        drop_privileges();

        for _ in 0..2 {
            assert_eq!(is_lost(&capture(), 7001), Some(true));
            others.iter().flatten().for_each(Sleeper::assert_sleeps_on);
            for (sleeper, blocked) in &epolls {
                sleeper.assert_sleeps_on();
                let status = sleeper.read("status");
                assert!(
                    status.contains(&format!("SigBlk:\t{blocked:016x}")),
                    "{status}"
                );
            }
        }
        ours.write_all(b"x").unwrap();
        epolls.iter().for_each(|epoll| epoll.0.assert_returns_one());
    });
}

/// Whether it is told from `select` depends on how the kernel was built.
#[test]
fn a_poll_goes_on_after_setuid() {
    isolated(|| {
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        let polls = polls(&theirs);
        drop_privileges();
        capture();
        polls.iter().for_each(Sleeper::assert_sleeps_on);
        ours.write_all(b"x").unwrap();
        polls.iter().for_each(Sleeper::assert_returns_one);
    });
}

#[test]
fn a_call_that_could_not_be_made_again_is_left_alone_and_the_snapshot_says_so() {
    isolated(|| {
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        let time = Duration::from_millis(LONG_MILLIS as u64);
        theirs.set_read_timeout(Some(time)).unwrap();
        let arguments = [theirs.as_raw_fd() as usize, lasting(0u8), 1];
        // SAFETY: there is lasting room for one byte.
        let reader = unsafe { Sleeper::start(libc::SYS_read, &arguments) };
        // Only now: all of the reader's stack counts, so it must not be the one that has leaked.
        leak(7001, |_| ());
        drop_privileges();

        let heap = capture();
        reader.assert_sleeps_on();
        assert_eq!(is_lost(&heap, 7001), None);
        let text = heap.to_string().replace(char::is_whitespace, "");
        assert!(text.contains("asignalcouldmakefail"), "{heap}");
        ours.write_all(b"x").unwrap();
        reader.assert_returns_one();
    });
}
