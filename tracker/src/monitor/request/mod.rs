//! Asking another process's monitor for a snapshot.
//!
//! A signal would kill a process that has no monitor. So the asker finds the timeline among the
//! process's open files and puts an empty file beside it, which the monitor looks for and removes.
//! The answer is a line of the timeline.

use std::fs;
use std::path::{Path, PathBuf};

/// The file that asks the monitor of this timeline for a snapshot.
pub fn request_file(timeline: &Path, references: bool) -> PathBuf {
    timeline.with_extension(if references { "references" } else { "request" })
}

/// Whether a snapshot has been asked for since the last call, and then whether with references.
pub(super) fn take(timeline: &Path) -> Option<bool> {
    let is_asked = |&references: &bool| fs::remove_file(request_file(timeline, references)).is_ok();
    [true, false].into_iter().find(is_asked)
}
