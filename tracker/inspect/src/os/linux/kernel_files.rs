//! The text files of `/proc` and `/sys`. These functions allocate, so none may run inside the
//! allocator.

use std::fs;
use std::path::{Path, PathBuf};

/// Empty if it cannot be read. A name in it may be any bytes, or be cut inside a character.
pub fn text(path: impl AsRef<Path>) -> String {
    let bytes = fs::read(path).unwrap_or_default();
    String::from_utf8(bytes)
        .unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into_owned())
}

pub fn number(path: impl AsRef<Path>) -> Option<u64> {
    text(path).trim().parse().ok()
}

/// The name in a line of `stat`, which may hold anything, and the fields from the third on.
pub(crate) fn split_stat(line: &str) -> Option<(&str, &str)> {
    let (before, fields) = line.rsplit_once(") ")?;
    Some((before.split_once('(')?.1, fields))
}

/// A process's control group and those above it, given its `cgroup` file. Version 2 has no
/// controller's name. In a container only the outer folders may exist.
pub(crate) fn cgroup_folders(root: &Path, groups: &str, controller: &str) -> Vec<PathBuf> {
    let group = groups.lines().find_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let is_wanted = controllers.split(',').any(|name| name == controller);
        is_wanted.then(|| Path::new(group.trim_start_matches('/')))
    });
    let folder = |group| root.join(controller).join(group);
    group.map_or(Vec::new(), |it| it.ancestors().map(folder).collect())
}
