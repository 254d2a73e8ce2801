//! The code of the program in the process of one traced thread.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use heaplens_inspect::os::linux::units::page_bytes;
use nix::unistd::Pid;
use procfs_core::FromRead;
use procfs_core::process::Status;

use super::program::Program;

/// In an entry of `pagemap`.
const IS_PRESENT: u64 = 1 << 63;

fn path(thread: Pid, name: &str) -> PathBuf {
    format!("/proc/{thread}/{name}").into()
}

#[derive(Clone, Copy)]
pub struct Tracee {
    thread: Pid,
    /// An address in the process minus this is the address in the file.
    pub bias: u64,
}

impl Tracee {
    /// `None` if the thread runs another program.
    pub fn of(thread: Pid, program: &Program) -> io::Result<Option<Self>> {
        let vector = fs::read(path(thread, "auxv"))?;
        if !program.is_at(&path(thread, "exe")) {
            return Ok(None);
        }
        let mut pairs = vector.as_chunks::<8>().0.as_chunks::<2>().0.iter();
        let entry = pairs.find(|[key, _]| u64::from_ne_bytes(*key) == libc::AT_ENTRY);
        Ok(entry.map(|&[_, entry]| Self {
            thread,
            bias: u64::from_ne_bytes(entry).wrapping_sub(program.entry),
        }))
    }

    pub fn addresses(self, in_file: &Range<u64>) -> Range<u64> {
        in_file.start.wrapping_add(self.bias)..in_file.end.wrapping_add(self.bias)
    }

    pub fn write(self, in_file: u64, bytes: &[u8]) -> io::Result<()> {
        let memory = File::options().write(true).open(path(self.thread, "mem"))?;
        memory.write_all_at(bytes, in_file.wrapping_add(self.bias))
    }

    /// Changes the `len` bytes from `in_file` on.
    pub fn edit(self, in_file: u64, len: usize, edit: impl FnOnce(&mut [u8])) -> io::Result<()> {
        let (memory, mut bytes) = (File::open(path(self.thread, "mem"))?, vec![0; len]);
        memory.read_exact_at(&mut bytes, in_file.wrapping_add(self.bias))?;
        edit(&mut bytes);
        self.write(in_file, &bytes)
    }

    /// The pages of code that are mapped now: those that were run, and those around them.
    pub fn resident_pages(self, program: &Program) -> io::Result<u64> {
        let pages = program.pages();
        let first = pages.start + self.bias / page_bytes();
        let mut entries = vec![0; (pages.end - pages.start) as usize * 8];
        File::open(path(self.thread, "pagemap"))?.read_exact_at(&mut entries, first * 8)?;
        let entries = entries.as_chunks().0.iter();
        Ok(entries
            .filter(|&&entry| u64::from_ne_bytes(entry) & IS_PRESENT != 0)
            .count() as u64)
    }
}

pub fn is_in_process(thread: Pid, process: Pid) -> bool {
    path(process, &format!("task/{thread}")).exists()
}

/// Whether the thread has hit a breakpoint, and has yet to report it.
pub fn has_pending_trap(thread: Pid) -> bool {
    let status = Status::from_file(path(thread, "status"));
    status.is_ok_and(|status| (status.sigpnd & !status.sigblk) & (1 << (libc::SIGTRAP - 1)) != 0)
}

/// Whether the thread has been killed. Nothing else takes it out of a stop that it has reported.
pub fn is_gone(thread: Pid) -> bool {
    nix::sys::ptrace::getregs(thread).is_err()
}
