//! Lists the numbered entries of a folder of `/proc`.
//!
//! `opendir` takes its buffer straight from `malloc`, so a capture on another thread would search
//! whatever that held before as C code's memory, and find stale pointers that hide a leak.

use std::ffi::CStr;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::{io, iter};

/// Where the length and the name of a `linux_dirent64` are.
const LENGTH_AT: usize = 16;
const NAME_AT: usize = 19;

pub(crate) fn numbers_in(folder: impl AsRef<Path>) -> io::Result<Vec<u32>> {
    let (folder, mut buffer, mut numbers) = (File::open(folder)?, vec![0u8; 16 << 10], Vec::new());
    loop {
        let (start, len) = (buffer.as_mut_ptr(), buffer.len());
        // SAFETY: the kernel writes at most `len` bytes at `start`, which is the buffer.
        let filled = unsafe { libc::syscall(libc::SYS_getdents64, folder.as_raw_fd(), start, len) };
        match usize::try_from(filled) {
            Ok(0) => return Ok(numbers),
            Ok(filled) => numbers.extend(numbered_entries(&buffer[..filled])),
            Err(_) => return Err(io::Error::last_os_error()),
        }
    }
}

/// The names that are numbers, among the records that `getdents64` gave. Does not allocate.
pub(crate) fn numbered_entries(mut records: &[u8]) -> impl Iterator<Item = u32> {
    let names = iter::from_fn(move || {
        let length = u16::from_ne_bytes(*records.get(LENGTH_AT..)?.first_chunk()?);
        let record = records.split_off(..usize::from(length))?;
        CStr::from_bytes_until_nul(record.get(NAME_AT..)?).ok()
    });
    names.filter_map(|name| name.to_str().ok()?.parse().ok())
}
