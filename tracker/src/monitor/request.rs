//! How another process asks the monitor for a snapshot.
//!
//! A signal would kill a process that has no monitor. So the other process finds the timeline among
//! this one's open files and puts an empty file beside it, which the monitor looks for and removes.
//! The answer is a line of the timeline.

use std::fs;
use std::path::{Path, PathBuf};

/// The file that asks the monitor of this timeline for a snapshot.
pub fn request_file(timeline: &Path, references: bool) -> PathBuf {
    timeline.with_extension(if references { "references" } else { "request" })
}

/// `None` unless a snapshot has been asked for since the last call. The value is whether it is to
/// have references.
pub(super) fn take(timeline: &Path) -> Option<bool> {
    let is_asked = |&references: &bool| fs::remove_file(request_file(timeline, references)).is_ok();
    [true, false].into_iter().find(is_asked)
}
