//! The HTTP endpoint leaves the program its descriptors, its ports, its memory and its time.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use heaplens::{Monitor, remote, set_allocator_figures};
use heaplens_tests::http::ask;
use heaplens_tests::isolated;

use crate::endpoint::serving;
use crate::fork::in_forked_child;

fn lowest_free_number() -> RawFd {
    File::open("/dev/null").unwrap().as_raw_fd()
}

fn target_of(number: RawFd) -> Option<std::path::PathBuf> {
    fs::read_link(format!("/proc/self/fd/{number}")).ok()
}

#[track_caller]
fn wait_until(is_done: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed().as_secs() < 100);
        thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn a_number_that_the_program_takes_over_is_left_to_it() {
    isolated(|| {
        let own = TcpListener::bind("127.0.0.1:0").unwrap();
        let number = lowest_free_number();
        serving(Monitor::new(), |server| {
            assert!(target_of(number).is_some());
            // SAFETY: closes the endpoint's socket, which it must survive.
            assert_eq!(unsafe { libc::dup2(own.as_raw_fd(), number) }, number);
            let client = TcpStream::connect(own.local_addr().unwrap()).unwrap();
            let listens = |descriptor| listens_on(descriptor, server);
            wait_until(|| (0..64).any(listens));
            ask(server, "GET /metrics", "").ok();
            own.set_nonblocking(true).unwrap();
            assert_eq!(own.accept().unwrap().1, client.local_addr().unwrap());
        });
        assert_eq!(target_of(number), target_of(own.as_raw_fd()));
    });
}

/// Whether the descriptor is a socket that listens on the port of `address`.
fn listens_on(number: RawFd, address: SocketAddr) -> bool {
    // SAFETY: zeros are a valid address, and each call writes no more than the size it is given.
    unsafe {
        let (mut name, mut listens) = (std::mem::zeroed::<libc::sockaddr_in>(), 0i32);
        libc::getsockname(number, (&raw mut name).cast(), &mut 16);
        let (level, option) = (libc::SOL_SOCKET, libc::SO_ACCEPTCONN);
        libc::getsockopt(number, level, option, (&raw mut listens).cast(), &mut 4);
        listens == 1 && u16::from_be(name.sin_port) == address.port()
    }
}

#[test]
fn an_idle_endpoint_reserves_no_number_and_is_no_standard_stream() {
    isolated(|| {
        // SAFETY: nothing reads the standard input.
        unsafe { libc::close(0) };
        serving(Monitor::new(), |_| {
            for _ in 0..10 {
                thread::sleep(Duration::from_millis(10));
                assert_eq!(target_of(0), None);
                // SAFETY: the number is free, and is freed again.
                assert_eq!(unsafe { [libc::dup2(2, 0), libc::close(0)] }, [0, 0]);
            }
        });
    });
}

#[test]
fn a_forked_child_does_not_keep_the_port() {
    isolated(|| {
        serving(Monitor::new(), |server| {
            let has_port = || (0..64).any(|number| listens_on(number, server));
            assert!(has_port());
            in_forked_child(|| assert!(!has_port()));
            ask(server, "GET /metrics", "").ok();
        });
    });
}

#[test]
fn scrapes_share_slow_readings_and_outlive_a_panic() {
    static READINGS: AtomicU64 = AtomicU64::new(0);
    isolated(|| {
        serving(Monitor::new(), |server| {
            set_allocator_figures(|| std::panic::resume_unwind(Box::new(())));
            assert_eq!(ask(server, "GET /metrics", "").status, 500);
            set_allocator_figures(|| {
                READINGS.fetch_add(1, SeqCst);
                thread::sleep(Duration::from_millis(200));
                None
            });
            let start = Instant::now();
            wait_until(|| ask(server, "GET /metrics", "").status == 200);
            (0..10).for_each(|_| drop(ask(server, "GET /metrics", "").ok()));
            assert!(READINGS.load(SeqCst) <= 1 + start.elapsed().as_secs() / 4);
        });
    });
}

#[test]
fn a_capture_that_keeps_its_turn_holds_up_no_forked_child() {
    static IS_INSIDE: AtomicBool = AtomicBool::new(false);
    static MAY_GO_ON: AtomicBool = AtomicBool::new(false);
    isolated(|| {
        set_allocator_figures(|| {
            if !IS_INSIDE.swap(true, SeqCst) {
                wait_until(|| MAY_GO_ON.load(SeqCst));
            }
            None
        });
        let first = thread::spawn(remote::heap_profile);
        wait_until(|| IS_INSIDE.load(SeqCst));
        let second = thread::spawn(remote::heap_profile);
        in_forked_child(|| drop(remote::heap_profile().unwrap()));
        assert!(!second.is_finished());
        MAY_GO_ON.store(true, SeqCst);
        for capture in [first, second] {
            capture.join().unwrap().unwrap();
        }
    });
}
