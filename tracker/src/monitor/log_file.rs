//! The open file of a timeline. The program may close any descriptor, or use them all up.

use std::fs::File;
use std::io;
use std::path::Path;

use heaplens_inspect::os::socket::Descriptor;

const SPARES: usize = 2;

pub(super) struct LogFile {
    file: Descriptor<File>,
    /// Copies of `file`. One is closed while we read `/proc`, so that a program which has used up its
    /// descriptors can still be watched. The program may take that number meanwhile, so there are two.
    spares: Vec<Descriptor<File>>,
}

impl LogFile {
    /// Opens it for appending, and creates it if someone has removed it.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().append(true).create(true).open(path)?;
        // Tells other runs that prune the folder to leave it. On Windows it would keep readers out.
        #[cfg(unix)]
        let _ = file.try_lock();
        let mut opened = Self {
            file: Descriptor::new(file),
            spares: Vec::with_capacity(SPARES),
        };
        opened.open_spares();
        Ok(opened)
    }

    /// `None` if the program has closed it.
    pub fn get(&self) -> Option<&File> {
        self.file.get()
    }

    pub fn close_spare(&mut self) {
        self.spares.pop();
    }

    pub fn open_spares(&mut self) {
        while self.spares.len() < SPARES
            && let Some(Ok(copy)) = self.get().map(File::try_clone)
        {
            self.spares.push(Descriptor::new(copy));
        }
    }
}
