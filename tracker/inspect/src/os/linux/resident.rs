//! How much of a range of our address space is in memory.
//!
//! Every page that was only read is the kernel's one page of zeros. Those take no memory, although
//! `mincore` counts them.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use super::units::page_bytes;

const PAGES_PER_READ: usize = 4096;
const PAGEMAP: &str = "/proc/thread-self/pagemap";
/// In an entry of `pagemap`, the top byte's bit for a page that is in memory.
pub(crate) const PRESENT: u8 = 1 << 7;
/// Its bit for a page that is mapped nowhere else.
const EXCLUSIVE: u8 = 1;

/// Of these whole pages. `None` if some are not mapped, or `/proc` is closed to us.
pub(crate) fn resident_bytes(pages: Range<u64>) -> Option<u64> {
    let mapped = mapped_bytes(pages.clone())?;
    if mapped == 0 {
        return Some(0);
    }
    let pagemap = File::open(PAGEMAP).ok()?;
    let zeros = scan_zero_pages(&pagemap, pages.clone());
    Some(mapped.saturating_sub(zeros.or_else(|| find_zero_pages(&pagemap, pages))?))
}

/// Counts the pages that were only read, too.
fn mapped_bytes(pages: Range<u64>) -> Option<u64> {
    let (page, mut flags, mut resident) = (page_bytes(), [0u8; PAGES_PER_READ], 0);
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

/// The bytes that were only read, as Linux tells from 6.7 on.
fn scan_zero_pages(pagemap: &File, pages: Range<u64>) -> Option<u64> {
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

/// The same for an older kernel, which only says that a page is mapped elsewhere too. So are those
/// that a forked child shares, which their contents tell apart.
fn find_zero_pages(pagemap: &File, pages: Range<u64>) -> Option<u64> {
    let (page, memory) = (page_bytes(), File::open("/proc/thread-self/mem").ok()?);
    // Not on the stack, where the program's addresses would stay behind.
    let (mut contents, zeros) = (vec![0; page as usize], vec![0u8; page as usize]);
    let mut bytes = 0;
    for start in pages.clone().step_by(PAGES_PER_READ * page as usize) {
        let mut entries = vec![0; PAGES_PER_READ.min(((pages.end - start) / page) as usize) * 8];
        pagemap.read_exact_at(&mut entries, start / page * 8).ok()?;
        let (mut rest, mut address) = (&entries[..], start);
        while let [_, _, _, _, _, _, _, flags, later @ ..] = rest {
            if flags & (PRESENT | EXCLUSIVE) == PRESENT {
                memory.read_exact_at(&mut contents, address).ok()?;
                bytes += if contents == zeros { page } else { 0 };
            }
            (rest, address) = (later, address + page);
        }
    }
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;
    use std::io::{Read, pipe};

    use super::*;

    #[test]
    fn pages_that_were_only_read_are_found_without_the_scan_also_beside_a_forked_child() {
        let page = page_bytes() as usize;
        let (access, kind) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
        );
        // SAFETY: a new mapping, which is never unmapped and which only this slice refers to.
        let block = unsafe {
            let start = libc::mmap(std::ptr::null_mut(), 30 * page, access, kind, -1, 0);
            assert_ne!(start, libc::MAP_FAILED);
            libc::madvise(start, 30 * page, libc::MADV_NOHUGEPAGE);
            std::slice::from_raw_parts_mut(start.cast::<u8>(), 30 * page)
        };
        (0..7).for_each(|at| block[at * 2 * page + 100] = 1);
        (0..11).for_each(|at| assert_eq!(black_box(&block)[(at * 2 + 1) * page], 0));
        let pages = block.as_ptr() as u64..block.as_ptr_range().end as u64;
        let check = || {
            let found = find_zero_pages(&File::open(PAGEMAP).unwrap(), pages.clone());
            assert_eq!(found, Some(11 * page as u64));
            assert_eq!(resident_bytes(pages.clone()), Some(7 * page as u64));
        };
        check();

        let (mut reader, writer) = pipe().unwrap();
        // SAFETY: the child only closes a pipe, reads another and exits.
        let child = unsafe { libc::fork() };
        if child == 0 {
            drop(writer);
            // SAFETY: ends the child without running the harness's code.
            unsafe { libc::_exit(reader.read(&mut [0]).is_err().into()) };
        }
        check();
        drop(writer);
        // SAFETY: it writes only the status.
        assert_eq!(unsafe { libc::waitpid(child, &mut 0, 0) }, child);
    }
}
