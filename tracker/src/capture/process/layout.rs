//! The writable mappings of the frozen process.

use std::ops::Range;

pub(super) struct Mapping {
    pub range: Range<u64>,
    /// Not shared, and not a device's.
    pub is_private: bool,
    /// It lies just above an inaccessible page, as a stack does.
    pub is_guarded: bool,
}

/// Ascending.
#[derive(Default)]
pub(super) struct Layout(pub Vec<Mapping>);

impl Layout {
    /// From the text of `/proc/self/maps`.
    pub fn parse(maps: &[u8]) -> Option<Self> {
        let (mut mappings, mut guard_end) = (Vec::new(), 0);
        for line in String::from_utf8_lossy(maps).lines() {
            let mut fields = line.split_ascii_whitespace();
            let (start, end) = fields.next()?.split_once('-')?;
            let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
            let access = fields.next()?;
            if access.starts_with("---") {
                guard_end = range.end;
            } else if access.starts_with("rw") {
                let is_device = |path: &str| path.starts_with("/dev/") && path != "/dev/zero";
                mappings.push(Mapping {
                    is_private: access.ends_with('p') && !fields.nth(3).is_some_and(is_device),
                    is_guarded: guard_end == range.start,
                    range,
                });
            }
        }
        (!mappings.is_empty()).then_some(Self(mappings))
    }

    /// Neighbours are joined, since advice or a lock on part of a mapping splits it.
    pub fn around(&self, address: u64) -> Option<Range<u64>> {
        let index = self.0.partition_point(|it| it.range.end <= address);
        let mut joined = self.0.get(index)?.range.clone();
        if !joined.contains(&address) {
            return None;
        }
        for below in self.0[..index].iter().rev() {
            if below.range.end != joined.start {
                break;
            }
            joined.start = below.range.start;
        }
        for above in &self.0[index + 1..] {
            if above.range.start != joined.end {
                break;
            }
            joined.end = above.range.end;
        }
        Some(joined)
    }
}
