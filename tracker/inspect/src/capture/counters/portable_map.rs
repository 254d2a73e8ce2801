//! The address map without `/proc`. It is only shown: the system's heaps cannot be told from other
//! mappings well enough for a counter, whose growth would be taken for a leak.

use heaplens_analysis::model::address_map::{Region, ResidentBlock};
use heaplens_analysis::model::heap::Block;

use super::{HeapTotals, ObservedProcess};

pub(super) struct AddressMap {
    pub count: u64,
}

impl AddressMap {
    pub fn read(_: &ObservedProcess) -> Option<Self> {
        None
    }

    pub fn regions(self, _: Option<&HeapTotals>) -> Vec<Region> {
        Vec::new()
    }
}

pub(super) fn large_blocks(_: &[Block]) -> Vec<ResidentBlock> {
    Vec::new()
}

#[cfg(any(
    all(windows, target_arch = "x86_64"),
    all(target_os = "macos", target_arch = "aarch64")
))]
pub(super) fn regions_now(totals: &HeapTotals) -> Vec<Region> {
    use heaplens_analysis::model::address_map::RegionKind;

    use crate::os::system::regions;

    let mut map = rangemap::RangeMap::new();
    regions::for_each(&mut |region| {
        let (range, blocks) = (region.range, &totals.sample_addresses);
        let first_block = blocks.get(blocks.partition_point(|&block| block < range.start));
        let has_block = first_block.is_some_and(|block| range.contains(block));
        let has_file = matches!(region.kind, RegionKind::Code | RegionKind::File);
        let kind = match region.kind {
            RegionKind::Anonymous if has_block => RegionKind::Heap,
            kind => kind,
        };
        let name = has_file.then(|| regions::file_at(range.start)).flatten();
        map.insert(range, (kind, region.permissions, name));
    });
    for own in heaplens_recorder::record::own_mappings().filter(|own| !own.is_empty()) {
        let end = (own.end as u64).next_multiple_of(regions::page_bytes());
        map.insert(own.start as u64..end, (RegionKind::Own, *b"rw-p", None));
    }
    let regions = map
        .into_iter()
        .map(|(range, (kind, permissions, name))| Region {
            start: range.start,
            end: range.end,
            kind,
            permissions,
            name: name.map(Into::into),
            resident: None,
        });
    regions.collect()
}
