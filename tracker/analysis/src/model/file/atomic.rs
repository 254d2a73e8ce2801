//! Writes a file so that a reader finds the old contents or the new, never a part.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

pub fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    let target = match &existing {
        // A rename would replace a device or a pipe instead of writing to it.
        Some(metadata) if !metadata.is_file() => return fs::write(path, contents),
        // Replace what a symbolic link points to, not the link.
        Some(_) => fs::canonicalize(path)?,
        None => path.to_owned(),
    };
    let (temporary, mut file) = create_beside(&target)?;
    if let Some(metadata) = existing {
        // Some file systems have no permissions to keep.
        let _ = file.set_permissions(metadata.permissions());
    }
    let written = file.write_all(contents).and_then(|()| file.sync_all());
    drop(file);
    written
        .and_then(|()| fs::rename(&temporary, &target))
        .inspect_err(|_| drop(fs::remove_file(&temporary)))
}

fn create_beside(target: &Path) -> io::Result<(PathBuf, File)> {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    loop {
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        let path = target.with_file_name(format!(".heaplens-{}-{number}.tmp", std::process::id()));
        match File::create_new(&path) {
            // Left by a killed process that had our id.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            result => return Ok((path, result?)),
        }
    }
}
