//! The words that the program has left with the kernel. A reactor may keep no other pointer to what
//! it will wake.

use std::fs;
use std::path::Path;

use heaplens_common::toolchain::kernel::{EPOLL_FILE, EPOLL_TOKEN, IO_URING_FILE, io_uring};

use crate::os::linux::procfs;

/// The tokens of each `epoll`. `None` if there is an `io_uring`, whose own cannot be listed.
pub(super) fn read() -> Option<Vec<u64>> {
    let epolls = descriptions(EPOLL_FILE)?;
    let has_no_ring = descriptions(IO_URING_FILE)?.is_empty();
    has_no_ring.then(|| epolls.iter().flat_map(|info| tokens(info)).collect())
}

/// For each `io_uring`, how many requests it has finished. `None` if one has any under way.
pub(super) fn idle_rings() -> Option<Vec<u64>> {
    let finished = |info: &String| {
        let [submitted, taken] = io_uring::COUNTS.map(|key| procfs::entry(info, key));
        // A request that answers again and again can make the counts agree.
        submitted.filter(|_| submitted == taken && !info.contains(io_uring::WAITING_REQUEST))
    };
    let rings = descriptions(IO_URING_FILE).unwrap_or_default();
    rings.iter().map(finished).collect()
}

/// What `fdinfo` says of each descriptor of one kind.
fn descriptions(kind: &str) -> Option<Vec<String>> {
    let mut all = Vec::new();
    for entry in fs::read_dir("/proc/thread-self/fd").ok()? {
        let entry = entry.ok()?;
        // It fails for a descriptor that has just been closed.
        if fs::read_link(entry.path()).is_ok_and(|target| target == Path::new(kind)) {
            let folder = Path::new("/proc/thread-self/fdinfo");
            all.push(procfs::text(folder.join(entry.file_name())));
        }
    }
    Some(all)
}

fn tokens(info: &str) -> impl Iterator<Item = u64> {
    info.lines().filter_map(|line| {
        let (_, rest) = line.split_once(EPOLL_TOKEN)?;
        u64::from_str_radix(rest.split_whitespace().next()?, 16).ok()
    })
}
