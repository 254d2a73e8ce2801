//! The words that the program has left with the kernel. A reactor may keep no other pointer to what
//! it will wake.

use std::fs;
use std::path::Path;

use heaplens_common::toolchain::kernel::{EPOLL_FILE, EPOLL_TOKEN, IO_URING_FILE};

/// The tokens of each `epoll`. `None` if there is an `io_uring`, whose own cannot be listed.
pub(super) fn read() -> Option<Vec<u64>> {
    let mut words = Vec::new();
    for entry in fs::read_dir("/proc/thread-self/fd").ok()? {
        let entry = entry.ok()?;
        // It fails for a descriptor that has just been closed.
        let target = fs::read_link(entry.path()).unwrap_or_default();
        if target == Path::new(IO_URING_FILE) {
            return None;
        }
        if target == Path::new(EPOLL_FILE) {
            let info = Path::new("/proc/thread-self/fdinfo").join(entry.file_name());
            words.extend(tokens(&fs::read_to_string(info).unwrap_or_default()));
        }
    }
    Some(words)
}

fn tokens(info: &str) -> impl Iterator<Item = u64> {
    info.lines().filter_map(|line| {
        let (_, rest) = line.split_once(EPOLL_TOKEN)?;
        u64::from_str_radix(rest.split_whitespace().next()?, 16).ok()
    })
}
