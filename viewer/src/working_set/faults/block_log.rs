//! Reads the [log of large blocks](heaplens_common::block_log) while the program writes it.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::process;

use heaplens_common::block_log::{HEADER_WORDS, MAX_FRAMES};
use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::memfd::{MFdFlags, memfd_create};

pub struct Entry {
    time: u64,
    pub process: u32,
    pub address: u64,
    /// 0 if the block was freed, or `IN_REGION`.
    pub size: u64,
    /// Innermost first.
    pub return_addresses: Vec<u64>,
}

/// The file has no name, so nothing is left of it however this process ends.
pub struct BlockLog {
    file: File,
    /// Ours in `/proc`.
    folder: File,
    read_bytes: i64,
    /// The start of an entry that is still being written.
    partial: Vec<u8>,
    entries: VecDeque<Entry>,
}

impl BlockLog {
    pub fn create() -> io::Result<Self> {
        Ok(Self {
            file: memfd_create("heaplens-blocks", MFdFlags::MFD_CLOEXEC)?.into(),
            folder: File::open("/proc/self")?,
            read_bytes: 0,
            partial: Vec::new(),
            entries: VecDeque::new(),
        })
    }

    /// A child may outlive us, and another process get our id. The way through a descriptor of our
    /// own folder then leads nowhere, and not to one of that process's files.
    pub fn path(&self) -> String {
        let [folder, file] = [&self.folder, &self.file].map(File::as_raw_fd);
        format!("/proc/{}/fd/{folder}/fd/{file}", process::id())
    }

    /// Whether a tracker has written to it.
    pub fn is_used(&self) -> bool {
        self.read_bytes > 0
    }

    /// Reads what is new, and gives its memory back.
    pub fn read(&mut self) {
        let Ok(count @ 1..) = self.file.read_to_end(&mut self.partial) else {
            return;
        };
        self.read_bytes += count as i64;
        let hole = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        // If this fails, the log only takes more memory.
        let _ = fallocate(&self.file, hole, 0, self.read_bytes);

        let words = self.partial.as_chunks().0.iter();
        let words: Vec<_> = words.map(|&word| u64::from_ne_bytes(word)).collect();
        let mut rest = &words[..];
        while let Some((header, after)) = rest.split_first_chunk::<HEADER_WORDS>()
            && let &[time, process, address, size, frames] = header
            && let Some((stack, after)) = after.split_at_checked(MAX_FRAMES.min(frames as usize))
        {
            self.entries.push_back(Entry {
                time,
                process: process as u32,
                address,
                size,
                return_addresses: stack.to_vec(),
            });
            rest = after;
        }
        self.partial
            .drain(..size_of_val(&words[..]) - size_of_val(rest));
        // A thread can be held up between reading the clock and writing.
        self.entries
            .make_contiguous()
            .sort_by_key(|entry| entry.time);
    }

    pub fn next_before(&mut self, time: u64) -> Option<Entry> {
        self.entries.pop_front_if(|entry| entry.time <= time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn its_path_leads_to_no_file_that_gets_its_descriptor_later() {
        let log = BlockLog::create().unwrap();
        let path = log.path();
        assert!(File::open(&path).is_ok());
        drop(log);
        let _others = [(); 16].map(|()| File::open("/dev/null").unwrap());
        assert!(File::open(&path).is_err());
    }
}
