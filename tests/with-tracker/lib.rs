//! Gives the tracker to a doctest that names this crate, if only by `use with_tracker as _;`. The rest
//! is set-up that examples hide.
//!
//! Rustdoc links a doctest that declares an allocator as a program of its own, which takes seconds.
//! Those that use this crate are linked once, and each still runs in its own process.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;
use std::{env, fs, process, thread};

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

/// Whether this platform has the heap graph.
pub const HAS_REFERENCES: bool = cfg!(any(
    all(target_arch = "x86_64", any(target_os = "linux", windows)),
    all(
        target_arch = "aarch64",
        any(target_os = "linux", target_os = "macos")
    )
));

/// Set in the child of [`is_the_child`].
const CHILD: &str = "WITH_TRACKER_CHILD";

/// An empty working directory, which is removed when this is dropped.
pub struct ScratchFolder(Option<PathBuf>);

impl ScratchFolder {
    /// A child stays in its parent's.
    pub fn enter() -> Self {
        Self(env::var_os(CHILD).is_none().then(|| {
            let path = env::temp_dir().join(format!("heaplens-example-{}", process::id()));
            // A crashed example with the same process id may have left one.
            let _ = fs::remove_dir_all(&path);
            fs::create_dir(&path).unwrap();
            env::set_current_dir(&path).unwrap();
            path
        }))
    }
}

impl Drop for ScratchFolder {
    fn drop(&mut self) {
        heaplens::Monitor::stop();
        if let Some(path) = &self.0 {
            env::set_current_dir(env::temp_dir()).unwrap();
            fs::remove_dir_all(path).unwrap();
        }
    }
}

/// Waits up to two minutes for a file whose name has this end.
pub fn awaited_file(folder: &str, end: &str) -> Option<PathBuf> {
    (0..12_000).find_map(|_| {
        thread::sleep(Duration::from_millis(10));
        let mut files = fs::read_dir(folder)
            .ok()?
            .flatten()
            .map(|entry| entry.path());
        files.find(|file| file.to_string_lossy().ends_with(end))
    })
}

/// Whether there is an [`awaited_file`].
pub fn gets_file(folder: &str, end: &str) -> bool {
    awaited_file(folder, end).is_some()
}

/// Runs the example again in a child process, and returns false once that has ended.
pub fn is_the_child() -> bool {
    if env::var_os(CHILD).is_some() {
        return true;
    }
    let mut child = process::Command::new(env::current_exe().unwrap());
    assert!(child.env(CHILD, "1").status().unwrap().success());
    false
}

/// The status of the answer to a request for `/metrics` with these headers.
pub fn status_of(endpoint: SocketAddr, headers: &str) -> u16 {
    let mut stream = TcpStream::connect(endpoint).unwrap();
    write!(stream, "GET /metrics HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    let answer = io::read_to_string(stream).unwrap();
    answer.split(' ').nth(1).unwrap().parse().unwrap()
}

/// Polls `future` until it is done.
pub fn block_on(future: impl Future<Output = ()>) {
    let (mut future, mut context) = (pin!(future), Context::from_waker(Waker::noop()));
    while future.as_mut().poll(&mut context).is_pending() {}
}
