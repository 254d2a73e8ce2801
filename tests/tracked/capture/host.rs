//! A capture leaves the program as it was, and says so when it cannot see all of it.

use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::Barrier;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{fs, io, mem, process, ptr, thread};

use heaplens::Capture;
use heaplens_tests::{Isolation, command, isolated, repetitions, run};

use super::{capture, is_lost, leak, only_block};
use crate::support::beside;

fn all_signals() -> libc::sigset_t {
    // SAFETY: a set is plain data.
    unsafe {
        let mut all = mem::zeroed();
        libc::sigfillset(&mut all);
        all
    }
}

#[test]
fn a_thread_that_blocks_or_awaits_signals_makes_the_capture_incomplete() {
    Isolation::for_each("SIGNALS", &["blocked", "awaited", "awaited unprivileged"]).run(|| {
        static READY: Barrier = Barrier::new(2);
        let waiter = thread::spawn(|| {
            // SAFETY: changes only this thread's mask.
            unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &all_signals(), ptr::null_mut()) };
            let awaits = std::env::var("SIGNALS").unwrap() != "blocked";
            READY.wait();
            if awaits {
                // SAFETY: the set is readable.
                unsafe { libc::sigwaitinfo(&all_signals(), ptr::null_mut()) };
            } else {
                READY.wait();
            }
        });
        READY.wait();
        leak(7001, |_| ());
        if std::env::var("SIGNALS").unwrap().ends_with("unprivileged") {
            // SAFETY: both change only this test's process. Either takes away its right to parts
            // of `/proc/self`, as root or as any other user.
            unsafe {
                libc::syscall(libc::SYS_setuid, 65_534);
                libc::prctl(libc::PR_SET_DUMPABLE, 0usize);
            }
        }
        assert_eq!(is_lost(&capture(), 7001), None);
        assert!(!waiter.is_finished(), "it was given our signal");
    });
}

#[test]
fn the_programs_signal_handlers_are_left_alone() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(_: i32) {
        CALLS.fetch_add(1, SeqCst);
    }
    isolated(|| {
        let handler = count as *const () as usize;
        // SAFETY: the handler only counts.
        let install = |signal| unsafe { libc::signal(signal, handler) };
        let taken = libc::SIGRTMIN() + 10..=libc::SIGRTMAX() - 4;
        leak(7001, |_| ());
        capture();
        taken.clone().for_each(|signal| _ = install(signal));
        assert_eq!(is_lost(&capture(), 7001), Some(true));
        assert_eq!(CALLS.load(SeqCst), 0);
        assert!(taken.map(install).all(|previous| previous == handler));
    });
}

/// A thread that waits for the disk inside `execve` takes no signal until the new program starts.
#[test]
fn a_program_that_starts_during_a_capture_survives_its_signal() {
    const ARGUMENT: usize = 100_000;
    isolated(|| {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("exec-{}", process::id()));
        let text = ("x".repeat(ARGUMENT - 1) + "\0").repeat(16);
        fs::write(&path, &text).unwrap();
        let file = fs::File::open(&path).unwrap();
        file.sync_all().unwrap();
        fs::remove_file(path).unwrap();
        let (file, size) = (file.as_raw_fd(), text.len());
        for _ in 0..repetitions(20, 500) {
            // SAFETY: the mapping holds C strings, and their list ends with null. The child never
            // returns into the harness, and `status` is writable.
            unsafe {
                libc::posix_fadvise(file, 0, 0, libc::POSIX_FADV_DONTNEED);
                let (child, mut status) = (libc::fork(), -1);
                if child == 0 {
                    let (read, private) = (libc::PROT_READ, libc::MAP_PRIVATE);
                    let start = libc::mmap(ptr::null_mut(), size, read, private, file, 0);
                    if libc::madvise(start, size, libc::MADV_RANDOM) == 0 {
                        let mut arguments = vec![c"true".as_ptr()];
                        let offsets = (0..size).step_by(ARGUMENT);
                        arguments.extend(offsets.map(|at| start.cast_const().byte_add(at).cast()));
                        arguments.push(ptr::null());
                        if thread::Builder::new().spawn(capture).is_ok() {
                            libc::execv(c"/bin/true".as_ptr(), arguments.as_ptr());
                        }
                    }
                    libc::_exit(1);
                }
                assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
            }
        }
    });
}

#[test]
fn captures_work_under_strace() {
    let mut strace = command("strace");
    strace.args(["-f", "-o", "/dev/null", "-e", "trace=clone"]);
    strace.arg(std::env::current_exe().unwrap());
    let output = run(strace.arg("handlers_are_left_alone"));
    assert!(output.contains(" 1 passed"), "{output}");
}

/// Makes `clone` fail on the calling thread, if it has any of these flags.
fn refuse_clone(flags: u32) {
    filter(libc::SYS_clone, flags, libc::SECCOMP_RET_ERRNO | 1);
}

/// Answers a call of this thread's with `action`, if its first argument has any of these bits.
pub fn filter(call: i64, bits: u32, action: u32) {
    let step = |code: u32, jt, jf, k| libc::sock_filter {
        code: code as u16,
        jt,
        jf,
        k,
    };
    let (load, jump) = (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, libc::BPF_JMP);
    let mut steps = [
        step(load, 0, 0, 0),
        step(jump | libc::BPF_JEQ, 0, 3, call as u32),
        step(load, 0, 0, 16),
        step(jump | libc::BPF_JSET, 0, 1, bits),
        step(libc::BPF_RET, 0, 0, action),
        step(libc::BPF_RET, 0, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let filter = libc::sock_fprog {
        len: steps.len() as u16,
        filter: steps.as_mut_ptr(),
    };
    // SAFETY: the filter is readable.
    unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize);
        let mode = libc::SECCOMP_MODE_FILTER as usize;
        assert_eq!(
            libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const filter),
            0
        );
    }
}

#[test]
fn a_refused_clone_is_replaced_by_a_fork_or_explained() {
    isolated(|| {
        leak(7001, |_| ());
        refuse_clone(libc::CLONE_FILES as u32);
        assert_eq!(is_lost(&capture(), 7001), Some(true));
        refuse_clone(u32::MAX);
        let error = Capture::new().references(true).take().unwrap_err();
        assert!(error.to_string().contains("refused to clone"), "{error}");
    });
}

#[test]
fn a_filter_that_kills_for_ptrace_harms_nothing() {
    isolated(|| {
        leak(7001, |_| ());
        filter(libc::SYS_ptrace, u32::MAX, libc::SECCOMP_RET_KILL_PROCESS);
        for _ in 0..2 {
            assert_eq!(is_lost(&capture(), 7001), Some(true));
        }
        assert!(children().is_empty());
    });
}

/// The ids of this process's children, zombies included.
fn children() -> Vec<i32> {
    let parent = format!("\nPPid:\t{}\n", std::process::id());
    let names = fs::read_dir("/proc").unwrap().flatten();
    let ids = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    ids.filter(|id| {
        fs::read_to_string(format!("/proc/{id}/status"))
            .is_ok_and(|status| status.contains(&parent))
    })
    .collect()
}

fn await_clone() -> i32 {
    loop {
        if let Some(&id) = children().first() {
            return id;
        }
        thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn the_clone_holds_no_file_and_is_invisible_to_wait() {
    isolated(|| {
        let path = std::env::current_exe().unwrap();
        let rounds_within_a_capture = || loop {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let address = listener.local_addr().unwrap();
            let locked = fs::File::open(&path).unwrap();
            locked.try_lock().unwrap();
            let earlier = children();
            let clone = await_clone();
            drop((listener, locked));
            TcpListener::bind(address).unwrap();
            fs::File::open(&path).unwrap().try_lock().unwrap();
            // SAFETY: asks for no status.
            let waited = unsafe { libc::waitpid(-1, ptr::null_mut(), libc::WNOHANG) };
            let error = io::Error::last_os_error().raw_os_error();
            assert_eq!((waited, error), (-1, Some(libc::ECHILD)));
            if !earlier.contains(&clone) && children() == [clone] {
                break;
            }
        };
        let capture_and_rest = |_| {
            capture();
            thread::sleep(Duration::from_millis(20));
        };
        beside(1, capture_and_rest, rounds_within_a_capture);
        assert_eq!(children(), [0; 0]);
    });
}

#[test]
fn a_killed_clone_is_an_error() {
    isolated(|| {
        let kill_clone = |_| {
            for id in children() {
                // SAFETY: signals our own child.
                unsafe { libc::kill(id, libc::SIGKILL) };
            }
        };
        let take = || Capture::new().references(true).take().err();
        let error = beside(1, kill_clone, || {
            std::iter::repeat_with(take).flatten().next()
        });
        assert!(error.unwrap().to_string().contains("was killed"));
        assert_eq!(children(), [0; 0]);
    });
}

#[test]
fn parallel_captures_and_a_forked_childs_take_turns() {
    isolated(|| {
        leak(7001, |_| ());
        let check = |_| {
            let heap = capture();
            let path = || Some(only_block(&heap, 7001).path_to_root()?.to_string());
            assert_eq!(is_lost(&heap, 7001), Some(true), "{:?}", path());
        };
        beside(3, check, || {
            (0..3).for_each(check);
            // SAFETY: the child only captures and exits, and `status` is writable.
            unsafe {
                let (child, mut status) = (libc::fork(), -1);
                if child == 0 {
                    libc::_exit(i32::from(is_lost(&capture(), 7001) != Some(true)));
                }
                assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
            }
        });
    });
}
