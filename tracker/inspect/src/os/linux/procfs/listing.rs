//! Lists the numbered entries of a folder of `/proc`.
//!
//! `opendir` takes its buffer straight from `malloc`, so a capture on another thread would search
//! whatever that held before as C code's memory, and find stale pointers that hide a leak.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

/// Where the length and the name of a `linux_dirent64` are.
const LENGTH_AT: usize = 16;
const NAME_AT: usize = 19;

pub(crate) fn numbers_in(folder: impl AsRef<Path>) -> io::Result<Vec<u32>> {
    let (folder, mut buffer, mut numbers) = (File::open(folder)?, vec![0u8; 16 << 10], Vec::new());
    loop {
        let (start, len) = (buffer.as_mut_ptr(), buffer.len());
        // SAFETY: the kernel writes at most `len` bytes at `start`, which is the buffer.
        let filled = unsafe { libc::syscall(libc::SYS_getdents64, folder.as_raw_fd(), start, len) };
        let mut rest = match usize::try_from(filled) {
            Ok(0) => return Ok(numbers),
            Ok(filled) => &buffer[..filled],
            Err(_) => return Err(io::Error::last_os_error()),
        };
        while !rest.is_empty() {
            let length = u16::from_ne_bytes([rest[LENGTH_AT], rest[LENGTH_AT + 1]]);
            let name = std::ffi::CStr::from_bytes_until_nul(&rest[NAME_AT..]).ok();
            numbers.extend(name.and_then(|name| name.to_str().ok()?.parse::<u32>().ok()));
            rest = &rest[length.into()..];
        }
    }
}
