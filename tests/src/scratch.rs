//! Temporary folders.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, process};

/// An empty folder that is removed when dropped.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn create() -> Self {
        static CREATED: AtomicUsize = AtomicUsize::new(0);
        let number = CREATED.fetch_add(1, Ordering::Relaxed);
        let path = target_folder().join(format!("tmp/{}-{number}", process::id()));
        // Under Wine it has no drive yet.
        let path = std::path::absolute(path).unwrap();
        // A crashed test with the same process id may have left one.
        let _ = fs::remove_dir_all(&path);
        fs::create_dir_all(&path).unwrap();
        Self(path)
    }
}

impl Deref for Scratch {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// The folder that cargo builds in. Projects that tests make use it as their target folder.
pub fn target_folder() -> PathBuf {
    profile_folder().parent().unwrap().into()
}

/// In every layout, the output of a build script is somewhere below `<profile>/build`.
pub(crate) fn profile_folder() -> &'static Path {
    let mut folders = Path::new(env!("OUT_DIR")).ancestors();
    let build = folders.find(|folder| folder.ends_with("build"));
    build.and_then(Path::parent).expect("a profile's folder")
}
