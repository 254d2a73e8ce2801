//! What lies where in the cloned process: its mappings, and what heaplens knows to be in them.

use std::ops::Range;

use rangemap::RangeSet;

use super::ranges::Ranges;
use crate::os::linux::procfs::maps;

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
    /// What `kernel_words::idle_rings` gave just before the clone was made.
    pub idle_rings: Option<Vec<u64>>,
}

pub(super) struct WritableMapping {
    pub range: Range<u64>,
    pub is_private: bool,
    /// It lies just above an inaccessible page, as a stack does.
    pub is_guarded: bool,
}

/// The mappings to which pointers can have been written.
#[derive(Default)]
pub(super) struct Layout {
    /// Ascending.
    writable: Vec<WritableMapping>,
    /// The same, with neighbours joined, since `madvise` or `mlock` on part of a mapping splits it.
    joined: RangeSet<u64>,
    /// Private ones that no file backs, and that can now only be read.
    pub read_only: Vec<Range<u64>>,
    /// Shared ones that no file on a disk backs.
    pub shared: Vec<Range<u64>>,
    /// Reading a device's memory can change the device.
    pub devices: Vec<Range<u64>>,
}

fn is_device(path: &str) -> bool {
    path.starts_with("/dev/") && path != "/dev/zero" && !path.starts_with("/dev/shm/")
        || path.starts_with("/sys/")
        || path.contains("[vfio-")
}

pub(super) fn is_anonymous(path: &str) -> bool {
    let prefixes = ["[anon", "/dev/zero", "/dev/shm/", "/memfd:", "/SYSV"];
    path.is_empty() || prefixes.iter().any(|prefix| path.starts_with(prefix))
}

impl Layout {
    /// From the text of `/proc/self/maps`.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (mut layout, mut guard_end) = (Self::default(), 0);
        for mapping in maps::parse(text, usize::MAX)? {
            let (range, access) = (mapping.range, &mapping.permissions);
            let name = String::from_utf8_lossy(&mapping.name);
            // Without a suffix such as ` (deleted)`.
            let path = name.split(' ').next().unwrap_or_default();
            if access.starts_with(b"---") {
                guard_end = range.end;
            } else if is_device(path) {
                layout.devices.push(range.clone());
            } else if is_anonymous(path) {
                match access {
                    b"r--p" => layout.read_only.push(range.clone()),
                    b"r--s" | b"rw-s" => layout.shared.push(range.clone()),
                    _ => {}
                }
            }
            if access.starts_with(b"rw") && !is_device(path) {
                layout.joined.insert(range.clone());
                layout.writable.push(WritableMapping {
                    is_private: access.ends_with(b"p"),
                    is_guarded: guard_end == range.start,
                    range,
                });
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
