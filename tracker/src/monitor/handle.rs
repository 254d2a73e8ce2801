//! The open file of a timeline, in a process whose descriptors are not ours to rely on.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::Path;

pub(super) struct Handle {
    /// Present until it is dropped.
    file: Option<File>,
    /// One is closed while we read `/proc`, so that a program which has used up its descriptors can
    /// still be watched. The program may take that number meanwhile, so there is another.
    spares: [Option<File>; 2],
    identity: Option<(u64, u64)>,
}

impl Handle {
    /// For appending. Creates the file if someone has removed it.
    pub fn open(path: &Path) -> io::Result<Self> {
        let opened = OpenOptions::new().append(true).create(true).open(path)?;
        // A copy is never one of the standard streams, whose number is free if they were closed.
        let file = opened.try_clone().unwrap_or(opened);
        // Tells other runs that tidy the folder to leave it. On Windows it would keep readers out.
        #[cfg(unix)]
        let _ = file.try_lock();
        Ok(Self {
            identity: identity(&file),
            spares: [(); 2].map(|()| file.try_clone().ok()),
            file: Some(file),
        })
    }

    /// `None` if the program has closed it, as a daemon closes all that it inherits. The number may
    /// be one of the program's files by now.
    pub fn file(&self) -> Option<&File> {
        self.file
            .as_ref()
            .filter(|it| identity(it) == self.identity)
    }

    pub fn close_spare(&mut self) {
        let spare = self.spares.iter_mut().find_map(Option::take);
        if let Some(programs) = spare.filter(|it| identity(it) != self.identity) {
            std::mem::forget(programs);
        }
    }

    pub fn open_spare(&mut self) {
        for at in 0..self.spares.len() {
            if self.spares[at].is_none() {
                self.spares[at] = self.file().and_then(|it| it.try_clone().ok());
            }
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        (0..self.spares.len()).for_each(|_| self.close_spare());
        std::mem::forget(self.file.take_if(|it| identity(it) != self.identity));
    }
}

fn identity(#[allow(unused_variables)] file: &File) -> Option<(u64, u64)> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        file.metadata().ok().map(|it| (it.dev(), it.ino()))
    }
    #[cfg(not(unix))]
    None
}
