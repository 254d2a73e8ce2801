//! Reading this process's memory through the kernel, which gives an error where a load would crash.

use std::fs::File;
use std::os::unix::fs::FileExt;

/// Returns whether all of `buffer` was filled.
pub(crate) fn read(address: u64, buffer: &mut [u8]) -> bool {
    File::open("/proc/self/mem").is_ok_and(|memory| memory.read_exact_at(buffer, address).is_ok())
}

/// How much a copy of the process may take.
pub(crate) fn spare_bytes() -> Option<u64> {
    Some(super::resources::headroom().memory? / 2)
}
