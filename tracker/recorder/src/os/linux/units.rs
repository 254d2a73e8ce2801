//! The units of `/proc`, and the one figure that it does not give.

use std::time::Duration;

pub fn page_bytes() -> u64 {
    // SAFETY: only asks for a constant.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

/// The unit of processor times.
pub fn clock_tick_nanos() -> u64 {
    // SAFETY: only asks for a constant.
    1_000_000_000 / unsafe { libc::sysconf(libc::_SC_CLK_TCK) }.max(1) as u64
}

/// The processor time of the calling thread.
pub fn thread_time() -> Duration {
    // SAFETY: a `timespec` is plain integers, and the call only writes it.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time);
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
