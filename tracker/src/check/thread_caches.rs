//! glibc counts the free blocks in each thread's cache as in use. So workers that free blocks of
//! many sizes look like C code that keeps them.

use crate::capture;

/// Seven blocks of each size up to 1,040 bytes.
const MOST_PER_THREAD: i64 = 256 << 10;
/// What the C library and Rust's own runtime have from `malloc` in any program.
const USUAL: i64 = 16 << 10;
const USUAL_PER_THREAD: i64 = 2 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Explained {
    Yes,
    /// C code has memory that may be growing, but most of the growth is the caches'.
    SoFar,
    No,
}

/// Whether caches explain a rise of `level` bytes, `recent` of them in the second half of the run.
pub(super) fn explain(threads: u64, level: i64, recent: i64) -> Explained {
    let threads = threads as i64;
    if level < USUAL {
        return Explained::Yes;
    }
    if level > threads * MOST_PER_THREAD {
        return Explained::No;
    }
    match capture::bytes_of_c_code().map(|bytes| bytes as i64) {
        Some(bytes) if bytes < USUAL + threads * USUAL_PER_THREAD => Explained::Yes,
        Some(bytes) if bytes > recent => Explained::No,
        _ if recent > 0 => Explained::SoFar,
        _ => Explained::Yes,
    }
}
