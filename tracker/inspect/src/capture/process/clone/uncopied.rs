//! What a clone does not tell of the program's mappings. It lacks those that `madvise` keeps from a child,
//! so they are copied while the threads are stopped.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use heaplens_analysis::model::image::SearchError;
use rangemap::RangeSet;

use super::layout::{is_anonymous, is_device};
use super::ranges::within;
use crate::os::linux::procfs::maps::{self, Mapping};

/// Copying more would hold the program up for too long.
const MAX_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub(super) struct Uncopied {
    pub mappings: Vec<Mapping>,
    /// Each of those with its bytes, unless they are too large. Ascending.
    pub parts: Vec<(Range<u64>, Vec<u8>)>,
    /// The inaccessible mappings that have no pages: guards and reserved address space. `None` if unknown.
    pub reserved: Option<RangeSet<u64>>,
    /// Why some memory cannot be searched.
    pub error: Option<SearchError>,
    memory: Option<File>,
}

impl Uncopied {
    /// Call it before the threads are stopped.
    pub fn find() -> Self {
        let folder = Path::new("/proc/thread-self");
        let Some(mut mappings) = maps::read(&folder.join("smaps"), usize::MAX) else {
            return Self::default();
        };
        let is_private = |it: &Mapping| it.permissions.ends_with(b"p");
        let is_reserved = |it: &&Mapping| {
            it.permissions.starts_with(b"---") && it.resident <= Some(0) && !it.has_swapped_pages
        };
        let reserved = mappings.iter().filter(is_reserved);
        let reserved = Some(reserved.map(|it| it.range.clone()).collect());
        mappings.retain(|it| !is_device(it) && (is_private(it) || is_anonymous(it)));
        // Nothing tells which of its pages those are, and reading the others would allocate them.
        let swapped = mappings
            .iter()
            .find(|it| !is_private(it) && it.has_swapped_pages);
        let mut error = swapped.map(|it| SearchError::Unreadable {
            address: it.range.start,
        });
        mappings.retain(|it| it.is_kept_from_child && !is_reserved(&it));
        let ranges = mappings.iter().map(|it| it.range.clone()).collect();
        let ranges = within(ranges, MAX_BYTES).map_err(|cause| error = Some(cause));
        let with_room =
            |range: Range<u64>| (range.clone(), vec![0; (range.end - range.start) as usize]);
        Self {
            memory: mappings
                .first()
                .and_then(|_| File::open(folder.join("mem")).ok()),
            mappings,
            parts: ranges.into_iter().flatten().map(with_room).collect(),
            reserved,
            error,
        }
    }

    /// Does not allocate.
    pub fn copy(&mut self) {
        let memory = self.memory.take();
        for (Range { start, .. }, bytes) in &mut self.parts {
            if memory
                .as_ref()
                .is_none_or(|file| file.read_exact_at(bytes, *start).is_err())
            {
                self.error = Some(SearchError::Unreadable { address: *start });
            }
        }
    }

    /// The copied bytes from `address` on, or else how far it is to the next.
    pub fn bytes_at(&self, address: u64) -> Result<&[u8], u64> {
        let next = self
            .parts
            .partition_point(|(range, _)| range.end <= address);
        let (range, bytes) = self.parts.get(next).ok_or(u64::MAX)?;
        match address.checked_sub(range.start) {
            Some(offset) => Ok(&bytes[offset as usize..]),
            None => Err(range.start - address),
        }
    }
}
