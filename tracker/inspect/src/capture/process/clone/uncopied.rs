//! The program's anonymous mappings that a clone does not show: those that are inaccessible, and those
//! that `madvise` keeps from a child. They are read from the program as it runs.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use heaplens_analysis::model::image::SearchError;

use super::extra_roots::touched_pages;
use super::layout::is_anonymous;
use super::ranges::{Ranges, within, without};
use crate::capture::process::MAX_SEARCHED_BYTES;
use crate::os::linux::procfs::maps::{self, Mapping};

const BYTES_PER_READ: u64 = 64 << 10;

/// `holes` are heaplens's own mappings.
pub(super) fn for_each_word(holes: &Ranges, visit: &mut dyn FnMut(u64)) -> Result<(), SearchError> {
    let folder = Path::new("/proc/thread-self");
    let mut mappings = maps::read(&folder.join("smaps"), usize::MAX).unwrap_or_default();
    mappings.retain(|mapping| {
        let is_used = mapping.resident > Some(0) || mapping.has_swapped_pages;
        is_used && is_anonymous(&String::from_utf8_lossy(&mapping.name))
    });
    let is_hidden =
        |mapping: &&Mapping| mapping.permissions[0] != b'r' || mapping.is_kept_from_child;
    let hidden = mappings.iter().filter(is_hidden);
    let hidden = without(hidden.map(|it| it.range.clone()).collect(), holes.clone());
    let memory = File::open(folder.join("mem"));
    let mut buffer = vec![0; BYTES_PER_READ as usize];
    for range in within(touched_pages(folder, hidden), MAX_SEARCHED_BYTES)? {
        for address in range.clone().step_by(BYTES_PER_READ as usize) {
            let bytes = &mut buffer[..BYTES_PER_READ.min(range.end - address) as usize];
            if !(memory.as_ref()).is_ok_and(|file| file.read_exact_at(bytes, address).is_ok()) {
                return Err(SearchError::Unreadable { address });
            }
            let words = bytes.as_chunks().0.iter();
            words.for_each(|word| visit(u64::from_ne_bytes(*word)));
        }
    }
    // Nothing tells which of its pages are swapped out, and reading the others would allocate them.
    let is_lacking = |it: &&Mapping| it.permissions[3] == b's' && it.has_swapped_pages;
    match mappings.iter().find(is_lacking) {
        Some(Mapping { range, .. }) => Err(SearchError::Unreadable {
            address: range.start,
        }),
        None => Ok(()),
    }
}
