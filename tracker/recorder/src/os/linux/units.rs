//! The units of `/proc`, and the two figures that it does not give.

use std::ops::Range;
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

/// How much of these whole pages of our address space is in memory.
pub fn resident_bytes(pages: Range<u64>) -> Option<u64> {
    let (page, mut flags, mut resident) = (page_bytes(), [0u8; 4096], 0);
    for start in pages.clone().step_by(flags.len() * page as usize) {
        let count = flags.len().min(((pages.end - start) / page) as usize);
        // SAFETY: the kernel writes one flag for each page, and reads none of the pages.
        if unsafe { libc::mincore(start as *mut _, count * page as usize, flags.as_mut_ptr()) } != 0
        {
            return None;
        }
        let mut at = 0;
        // An iterator would make several calls for each page in a dev build.
        while at < count {
            resident += (flags[at] & 1) as u64;
            at += 1;
        }
    }
    Some(resident * page)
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
