//! The writable mappings of the frozen process.

use std::ops::Range;

pub(super) struct Mapping {
    pub range: Range<u64>,
}

/// Ascending. Neighbours are joined, since advice or a lock on part of a mapping splits it.
pub(super) struct Layout(pub Vec<Mapping>);

impl Layout {
    /// From the text of `/proc/self/maps`.
    pub fn parse(maps: &[u8]) -> Option<Self> {
        let mut mappings = Vec::<Mapping>::new();
        for line in String::from_utf8_lossy(maps).lines() {
            let mut fields = line.split_ascii_whitespace();
            let (start, end) = fields.next()?.split_once('-')?;
            let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
            if !fields.next()?.starts_with("rw") {
                continue;
            }
            match mappings.last_mut() {
                Some(last) if last.range.end == range.start => last.range.end = range.end,
                _ => mappings.push(Mapping { range }),
            }
        }
        (!mappings.is_empty()).then_some(Self(mappings))
    }

    pub fn around(&self, address: u64) -> Option<Range<u64>> {
        let index = self.0.partition_point(|it| it.range.end <= address);
        let range = self.0.get(index)?.range.clone();
        range.contains(&address).then_some(range)
    }
}
