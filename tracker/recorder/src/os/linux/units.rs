//! The units of `/proc`, and the two figures that it does not give.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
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
    if resident == 0 {
        return Some(0);
    }
    Some((resident * page).saturating_sub(zero_page_bytes(pages).unwrap_or(0)))
}

/// Whether [`resident_bytes`] leaves out the pages that were only read.
pub fn tells_zero_pages() -> bool {
    zero_page_bytes(0..page_bytes()).is_some()
}

/// How much of these pages was only read. All such pages are the kernel's one page of zeros and take no
/// memory, although `mincore` counts them. Linux tells from 6.7 on.
fn zero_page_bytes(pages: Range<u64>) -> Option<u64> {
    /// The kernel's `pm_scan_arg`.
    #[derive(Default)]
    #[repr(C)]
    struct Scan {
        size: u64,
        flags: u64,
        start: u64,
        end: u64,
        walk_end: u64,
        vec: u64,
        vec_len: u64,
        max_pages: u64,
        category_inverted: u64,
        category_mask: u64,
        category_anyof_mask: u64,
        return_mask: u64,
    }
    /// `_IOWR('f', 16, Scan)`
    const PAGEMAP_SCAN: u32 = 0xc060_6610;
    const PAGE_IS_PFNZERO: u64 = 1 << 5;

    let pagemap = File::open("/proc/thread-self/pagemap").ok()?;
    // Each run is a start, an end and its categories.
    let (mut runs, mut start, mut bytes) = ([[0u64; 3]; 128], pages.start, 0);
    while start < pages.end {
        let mut scan = Scan {
            size: size_of::<Scan>() as u64,
            start,
            end: pages.end,
            vec: runs.as_mut_ptr() as u64,
            vec_len: runs.len() as u64,
            category_mask: PAGE_IS_PFNZERO,
            ..Scan::default()
        };
        // SAFETY: the kernel writes only `scan` and at most `vec_len` runs. Without flags it changes
        // no page.
        let count = unsafe { libc::ioctl(pagemap.as_raw_fd(), PAGEMAP_SCAN as _, &raw mut scan) };
        let found = runs.get(..usize::try_from(count).ok()?)?;
        bytes += found.iter().map(|run| run[1] - run[0]).sum::<u64>();
        start = Some(scan.walk_end).filter(|&end| end > start)?;
    }
    Some(bytes)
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
