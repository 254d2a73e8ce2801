//! The words that the program has left with the kernel. A reactor may keep no other pointer to what
//! it will wake.

use std::fs;
use std::path::Path;

use heaplens_common::toolchain::kernel::{EPOLL_FILE, EPOLL_TOKEN, IO_URING_FILE};

use crate::os::linux::procfs;

/// The tokens of each `epoll`. `None` if there is an `io_uring`, whose own cannot be listed.
pub(super) fn read() -> Option<Vec<u64>> {
    let info = |epoll| procfs::text(format!("/proc/thread-self/fdinfo/{epoll}"));
    let infos: Vec<_> = descriptors(EPOLL_FILE)?.into_iter().map(info).collect();
    let words = infos.iter().flat_map(|info| tokens(info));
    io_uring().is_none().then(|| words.collect())
}

/// The descriptor of one. Its counts do not tell whether it is idle, since a request may have many
/// answers or none, and buffers stay with the kernel.
pub(super) fn io_uring() -> Option<String> {
    descriptors(IO_URING_FILE)?.pop()
}

fn descriptors(kind: &str) -> Option<Vec<String>> {
    let mut all = Vec::new();
    for entry in fs::read_dir("/proc/thread-self/fd").ok()? {
        let entry = entry.ok()?;
        // It fails for a descriptor that has just been closed.
        if fs::read_link(entry.path()).is_ok_and(|target| target == Path::new(kind)) {
            all.push(entry.file_name().display().to_string());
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
