//! The mappings of the frozen process to which pointers can have been written.

use std::ops::Range;

use crate::os::linux::procfs::maps;

pub(super) struct WritableMapping {
    pub range: Range<u64>,
    pub is_private: bool,
    /// It lies just above an inaccessible page, as a stack does.
    pub is_guarded: bool,
}

#[derive(Default)]
pub(super) struct Layout {
    /// Ascending.
    pub writable: Vec<WritableMapping>,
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

fn is_anonymous(path: &str) -> bool {
    let prefixes = ["[anon", "/dev/zero", "/dev/shm/", "/memfd:", "/SYSV"];
    path.is_empty() || prefixes.iter().any(|it| path.starts_with(it))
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
                layout.writable.push(WritableMapping {
                    is_private: access.ends_with(b"p"),
                    is_guarded: guard_end == range.start,
                    range,
                });
            }
        }
        (!layout.writable.is_empty()).then_some(layout)
    }

    /// Neighbours are joined, since advice or a lock on part of a mapping splits it.
    pub fn around(&self, address: u64) -> Option<Range<u64>> {
        let index = self.writable.partition_point(|it| it.range.end <= address);
        let mut joined = self.writable.get(index)?.range.clone();
        if !joined.contains(&address) {
            return None;
        }
        for below in self.writable[..index].iter().rev() {
            if below.range.end != joined.start {
                break;
            }
            joined.start = below.range.start;
        }
        for above in &self.writable[index + 1..] {
            if above.range.start != joined.end {
                break;
            }
            joined.end = above.range.end;
        }
        Some(joined)
    }
}
