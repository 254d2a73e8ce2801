//! glibc counts the free blocks in each thread's cache as in use. So threads that free blocks of
//! many sizes, as heaplens does between samples, look like C code that keeps them.

use std::cell::Cell;

use heaplens_inspect::capture;
use heaplens_inspect::os::malloc::thread_cache_bytes;

use crate::snapshot::references_available;

/// What the C library and Rust's own runtime have from `malloc` in any program.
const BASE_BYTES: i64 = 16 << 10;
const BASE_BYTES_PER_THREAD: i64 = 2 << 10;

/// Whether a counter's growth has a harmless cause.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::check) enum Explained {
    Yes,
    /// Most of the growth is explained, but more iterations may show a leak beside it.
    SoFar,
    No,
}

/// Whether caches explain a rise of `level` bytes, `recent` of them in the second half of the run.
pub(in crate::check) fn explain(threads: u64, level: i64, recent: i64) -> Explained {
    let threads = threads as i64;
    if level < BASE_BYTES {
        return Explained::Yes;
    }
    if level > threads * thread_cache_bytes() as i64 {
        return Explained::No;
    }
    match bytes_of_c_code().map(|bytes| bytes as i64) {
        Some(bytes) if bytes < BASE_BYTES + threads * BASE_BYTES_PER_THREAD => Explained::Yes,
        Some(bytes) if bytes > recent => Explained::No,
        _ if recent > 0 => Explained::SoFar,
        _ => Explained::Yes,
    }
}

/// It clones the process, which `HEAPLENS_REFERENCES=off` forbids.
fn bytes_of_c_code() -> Option<u64> {
    references_available().ok()?;
    capture::bytes_of_c_code()
}

#[derive(Clone, Copy)]
struct Reading {
    iteration: u64,
    level: i64,
    /// What C code really has.
    bytes: u64,
}

/// When the level was first seen to rise, in work that has no threads of its own.
#[derive(Default)]
pub(in crate::check) struct FirstRise(Cell<Option<Reading>>);

impl FirstRise {
    /// Whether the one thread's cache explains the rise since then. Unlike [`explain`], it leaves a
    /// leak of a few kilobytes to be seen.
    pub fn explain(&self, iteration: u64, level: i64) -> Explained {
        if level <= thread_cache_bytes() as i64
            && let Some(bytes) = bytes_of_c_code()
        {
            return self.compare(Reading {
                iteration,
                level,
                bytes,
            });
        }
        Explained::No
    }

    fn compare(&self, now: Reading) -> Explained {
        let first = self.0.get().unwrap_or(now);
        self.0.set(Some(first));
        let gain_of_c_code = now.bytes as i64 - first.bytes as i64;
        match (now.level - first.level, gain_of_c_code) {
            (1.., ..=0) => Explained::Yes,
            // C code has gained nothing since, and so small a level is no leak without proof.
            (_, ..=0) if now.iteration > first.iteration && now.level < BASE_BYTES => {
                Explained::SoFar
            }
            (rise @ 1.., gain) if 2 * gain < rise => Explained::SoFar,
            _ => Explained::No,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rise_is_the_caches_unless_c_code_has_gained_as_much() {
        let first = FirstRise::default();
        let at = |iteration, level, bytes| {
            first.compare(Reading {
                iteration,
                level,
                bytes,
            })
        };
        assert!(at(10, 300, 2_000) == Explained::No);
        assert!(at(10, 300, 2_000) == Explained::No);
        assert!(at(20, 300, 2_000) == Explained::SoFar);
        assert!(at(30, 1_900, 2_000) == Explained::Yes);
        assert!(at(30, 1_900, 2_096) == Explained::SoFar);
        assert!(at(30, 1_900, 3_536) == Explained::No);
    }
}
