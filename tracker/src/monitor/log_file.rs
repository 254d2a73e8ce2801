//! The open file of a timeline. The program may close any descriptor, or use them all up.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::Path;

pub(super) struct LogFile {
    /// `None` only while it is dropped.
    file: Option<File>,
    /// Copies of `file`. One is closed while we read `/proc`, so that a program which has used up its
    /// descriptors can still be watched. The program may take that number meanwhile, so there are two.
    spares: [Option<File>; 2],
    identity: Option<(u64, u64)>,
}

impl LogFile {
    /// Opens it for appending, and creates it if someone has removed it.
    pub fn open(path: &Path) -> io::Result<Self> {
        let opened = OpenOptions::new().append(true).create(true).open(path)?;
        // If the standard streams were closed, `opened` may have one of their numbers. A copy never has.
        let file = opened.try_clone().unwrap_or(opened);
        // Tells other runs that prune the folder to leave it. On Windows it would keep readers out.
        #[cfg(unix)]
        let _ = file.try_lock();
        Ok(Self {
            identity: identity(&file),
            spares: std::array::from_fn(|_| file.try_clone().ok()),
            file: Some(file),
        })
    }

    /// `None` if the program has closed it, as a daemon closes all that it inherits. The number may
    /// belong to one of the program's files by now.
    pub fn get(&self) -> Option<&File> {
        (self.file.as_ref()).filter(|file| identity(file) == self.identity)
    }

    pub fn close_spare(&mut self) {
        let spare = self.spares.iter_mut().find_map(Option::take);
        self.close_if_ours(spare);
    }

    pub fn open_spares(&mut self) {
        for at in 0..self.spares.len() {
            if self.spares[at].is_none() {
                self.spares[at] = self.get().and_then(|file| file.try_clone().ok());
            }
        }
    }

    fn close_if_ours(&self, file: Option<File>) {
        std::mem::forget(file.filter(|file| identity(file) != self.identity));
    }
}

impl Drop for LogFile {
    fn drop(&mut self) {
        (0..self.spares.len()).for_each(|_| self.close_spare());
        let file = self.file.take();
        self.close_if_ours(file);
    }
}

/// The device and the inode.
fn identity(#[allow(unused_variables)] file: &File) -> Option<(u64, u64)> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let metadata = file.metadata().ok()?;
        Some((metadata.dev(), metadata.ino()))
    }
    #[cfg(not(unix))]
    None
}
