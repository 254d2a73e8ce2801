//! What lies where in the cloned process: its mappings, and what heaplens knows to be in them.

use std::ops::Range;

use rangemap::RangeSet;

use super::ranges::Ranges;
use super::uncopied::Uncopied;
use crate::os::linux::procfs::maps::{self, Mapping};

#[derive(Default)]
pub(super) struct AddressSpace {
    pub layout: Layout,
    #[cfg_attr(target_env = "musl", allow(dead_code))]
    pub program_break: u64,
    /// The live blocks that are not listed, heaplens's own among them. Ascending.
    pub other_blocks: Ranges,
    /// The recorder's, among which are the stacks that heaplens works on.
    pub own_mappings: Ranges,
    /// The whole of each thread's stack and signal stack.
    pub stacks: Ranges,
    pub uncopied: Uncopied,
    /// The other threads were stopped, as far as they could be.
    pub was_paused: bool,
}

pub(super) struct WritableMapping {
    pub range: Range<u64>,
    pub is_private: bool,
    /// It lies just above an inaccessible page, as a stack does, or is itself inaccessible or kept from
    /// a child. No allocator's memory is any of those.
    pub is_guarded: bool,
}

/// The mappings to which pointers can have been written.
#[derive(Default)]
pub(super) struct Layout {
    /// Ascending. With those that have been made inaccessible.
    writable: Vec<WritableMapping>,
    /// The same, with neighbours joined, since `madvise` or `mlock` on part of a mapping splits it.
    joined: RangeSet<u64>,
    /// Private ones that no file backs, and that can now only be read.
    pub read_only: Vec<Range<u64>>,
    /// Shared ones that no file on a disk backs.
    pub shared: Vec<Range<u64>>,
    /// Those that have pages, unlike a guard.
    pub inaccessible: Vec<Range<u64>>,
    /// Reading a device's memory can change the device.
    pub devices: Vec<Range<u64>>,
}

/// Without a suffix such as ` (deleted)`.
fn path(mapping: &Mapping) -> &str {
    let first_word = mapping.name.split(|&byte| byte == b' ').next();
    str::from_utf8(first_word.unwrap_or_default()).unwrap_or("/")
}

pub(super) fn is_device(mapping: &Mapping) -> bool {
    let path = path(mapping);
    path.starts_with("/dev/") && path != "/dev/zero" && !path.starts_with("/dev/shm/")
        || path.starts_with("/sys/")
        || path.contains("[vfio-")
}

pub(super) fn is_anonymous(mapping: &Mapping) -> bool {
    let (path, prefixes) = (
        path(mapping),
        ["[anon", "/dev/zero", "/dev/shm/", "/memfd:", "/SYSV"],
    );
    path.is_empty() || prefixes.iter().any(|prefix| path.starts_with(prefix))
}

impl Layout {
    /// From the text of the clone's `/proc/self/maps`.
    pub fn parse(text: &[u8], uncopied: &Uncopied) -> Option<Self> {
        let mut mappings = maps::parse(text, usize::MAX)?;
        for kept in &uncopied.mappings {
            let at = mappings.partition_point(|other| other.range.end <= kept.range.start);
            if (mappings.get(at)).is_none_or(|next| next.range.start >= kept.range.end) {
                mappings.insert(at, kept.clone());
            }
        }
        let (mut layout, mut guard_end) = (Self::default(), 0);
        for mapping in &mappings {
            let (range, access) = (mapping.range.clone(), &mapping.permissions);
            if is_device(mapping) {
                layout.devices.push(range);
                continue;
            }
            let is_inaccessible = access.starts_with(b"---")
                && (uncopied.reserved.as_ref()).is_some_and(|it| it.gaps(&range).next().is_some());
            layout
                .inaccessible
                .extend(is_inaccessible.then(|| range.clone()));
            match access {
                b"r--p" if is_anonymous(mapping) => layout.read_only.push(range.clone()),
                [_, _, b'-', b's'] if is_anonymous(mapping) => layout.shared.push(range.clone()),
                _ => {}
            }
            if access.starts_with(b"rw") || is_inaccessible {
                layout.joined.insert(range.clone());
                layout.writable.push(WritableMapping {
                    is_private: access.ends_with(b"p"),
                    is_guarded: is_inaccessible
                        || guard_end == range.start
                        || uncopied.mappings.iter().any(|kept| kept.range == range),
                    range,
                });
            }
            if access.starts_with(b"---") {
                guard_end = mapping.range.end;
            }
        }
        (!layout.writable.is_empty()).then_some(layout)
    }

    pub fn private(&self) -> impl Iterator<Item = &WritableMapping> {
        self.writable.iter().filter(|mapping| mapping.is_private)
    }

    /// The writable memory around an address.
    pub fn around(&self, address: u64) -> Option<Range<u64>> {
        self.joined.get(&address).cloned()
    }
}
