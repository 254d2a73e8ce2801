//! A copy of the file system in which only a crate's root differs.
//!
//! Stable rustc takes added code only in the root's own text, and finds modules and included files by
//! their paths from there. So each folder above the root is made anew, and all else in it is a link.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result};

use crate::output::shown;

/// It is removed when this is dropped.
pub struct Mirror {
    /// Stands for `top`.
    folder: PathBuf,
    /// `/`, or a drive.
    top: PathBuf,
    /// As rustc is given it. A relative path stays so, since the program shows it in panics.
    root: PathBuf,
    current_folder: PathBuf,
}

impl Mirror {
    pub fn create(folder: PathBuf, root: &Path, code: &str) -> Result<Self> {
        let current_folder = env::current_dir()?;
        let real_root = current_folder.join(root);
        let mut mirror = Self {
            top: real_root.ancestors().last().unwrap_or(root).to_owned(),
            folder,
            root: root.to_owned(),
            current_folder,
        };
        if root.is_absolute() {
            mirror.root = mirror.of(root);
        } else {
            mirror.current_folder = mirror.of(&mirror.current_folder);
        }
        let cannot = || format!("cannot copy {} with a line added", shown(root));
        mirror.fill(&real_root, code).with_context(cannot)?;
        Ok(mirror)
    }

    fn of(&self, real: &Path) -> PathBuf {
        self.folder
            .join(real.strip_prefix(&self.top).unwrap_or(real))
    }

    fn fill(&self, root: &Path, code: &str) -> io::Result<()> {
        // A build that was killed has left it. This removes links and follows none.
        let _ = fs::remove_dir_all(&self.folder);
        // All folders are made before any link, so that nothing is written through one.
        let copy = self.of(root);
        fs::create_dir_all(copy.parent().unwrap_or(&self.folder))?;
        let source = [&fs::read(root)?, "\n".as_bytes(), code.as_bytes()].concat();
        fs::write(copy, source)?;
        for folder in root.ancestors().skip(1) {
            // A folder that can be entered but not listed stays empty.
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                match link(&entry.path(), &self.of(&entry.path())) {
                    Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                    result => result?,
                }
            }
        }
        Ok(())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn current_folder(&self) -> &Path {
        &self.current_folder
    }

    /// The options that make rustc name the real paths, or what the user's `FROM=TO` makes of those.
    pub fn remapping<'a>(&self, users: impl Iterator<Item = &'a str>) -> Vec<OsString> {
        let users = users.filter_map(|mapping| mapping.rsplit_once('='));
        let users = users.map(|(from, to)| (Path::new(from), Path::new(to)));
        let own = [(&*self.top, &*self.top)].into_iter();
        // The last that matches wins.
        let mappings = own.chain(users.filter(|(from, _)| from.is_absolute()));
        let option = |(from, to): (&Path, &Path)| {
            let mut option = OsString::from("--remap-path-prefix=");
            option.extend([self.of(from).as_os_str(), "=".as_ref(), to.as_os_str()]);
            option
        };
        mappings.map(option).collect()
    }

    /// For a list of dependencies in make's format.
    pub fn with_real_paths(&self, list: &str) -> String {
        let [mirrored, real] = [&self.folder, &self.top].map(|folder| folder.join(""));
        let escaped = |path: PathBuf| path.to_string_lossy().replace(' ', r"\ ");
        list.replace(&escaped(mirrored), &escaped(real))
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

#[cfg(unix)]
fn link(original: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(original, link)
}

#[cfg(windows)]
fn link(original: &Path, link: &Path) -> io::Result<()> {
    const PRIVILEGE_NOT_HELD: i32 = 1314;
    let result = if original.is_dir() {
        std::os::windows::fs::symlink_dir(original, link)
    } else {
        std::os::windows::fs::symlink_file(original, link)
    };
    result.map_err(|error| match error.raw_os_error() {
        Some(PRIVILEGE_NOT_HELD) => {
            io::Error::other("symbolic links need Windows's Developer Mode")
        }
        _ => error,
    })
}
