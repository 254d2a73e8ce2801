//! Where the memory is, and how the address space changed.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::sync::Arc;

use crate::model::address_map::{Region, RegionKind};
use crate::model::counters::Counter::{self, *};
use crate::model::counters::Counters;
use crate::model::heap::HeapState;
use crate::model::stacks::StackId;

/// One of the places that memory can be in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryPart {
    /// Its key in JSON.
    pub name: &'static str,
    pub title: &'static str,
    /// For the heaps and the slack, as the allocator counts them; for the other parts, resident.
    pub bytes: Option<u64>,
    /// Address space, for the parts that are regions.
    pub mapped: Option<u64>,
    /// Its bytes are counted in another part too, so a sum or a stacked chart leaves it out.
    pub overlaps: bool,
}

/// The same parts in the same order, whatever is known.
pub fn parts(counters: &Counters) -> [MemoryPart; 10] {
    let part = |name, title, bytes: &[Counter], mapped: &[Counter]| MemoryPart {
        name,
        title,
        bytes: counters.sum(bytes),
        mapped: counters.sum(mapped),
        overlaps: bytes == [NamedHeapBytes],
    };
    [
        part("rust_heap", "Rust heap", &[HeapBytes], &[]),
        part("named_heaps", "named heaps", &[NamedHeapBytes], &[]),
        part("native_heap", "native heap", &[NativeBytes], &[]),
        part(
            "allocator_slack",
            "allocator slack",
            &[AllocatorFree, HeapOverhead],
            &[],
        ),
        part("unattributed", "unattributed", &[Unattributed], &[]),
        part(
            "thread_stacks",
            "thread stacks",
            &[StackResident],
            &[StackMapped],
        ),
        part(
            "other_mappings",
            "other mappings",
            &[AnonymousResident],
            &[AnonymousMapped],
        ),
        part("code", "code", &[CodeResident], &[CodeMapped]),
        part("files", "files", &[FileResident], &[FileMapped]),
        part("heaplens", "heaplens itself", &[Own], &[]),
    ]
}

/// The regions of one kind and one module or file, or the change in them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegionGroup {
    pub kind: RegionKind,
    pub name: Option<Arc<str>>,
    pub regions: i64,
    pub mapped: i64,
    pub resident: Option<i64>,
}

/// Most resident first.
pub fn groups(regions: &[Region]) -> Vec<RegionGroup> {
    group_changes(&[], regions)
}

/// The groups that changed, largest change first. Addresses play no part, so the two maps may be
/// of different runs.
pub fn group_changes(before: &[Region], after: &[Region]) -> Vec<RegionGroup> {
    let mut groups = BTreeMap::new();
    for (regions, sign) in [(before, -1i64), (after, 1)] {
        let signed = |bytes: u64| sign * bytes.min(i64::MAX as u64) as i64;
        for region in regions {
            let key = (region.kind, &region.name);
            let group = groups.entry(key).or_insert_with(|| RegionGroup {
                kind: region.kind,
                name: region.name.clone(),
                regions: 0,
                mapped: 0,
                resident: Some(0),
            });
            group.regions += sign;
            group.mapped = group.mapped.saturating_add(signed(region.size()));
            let both = group.resident.zip(region.resident.map(signed));
            group.resident = both.map(|(sum, bytes)| sum.saturating_add(bytes));
        }
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.retain(|group| {
        group.regions != 0 || group.mapped != 0 || group.resident.unwrap_or(0) != 0
    });
    groups.sort_by_key(|group| {
        let resident = group.resident.unwrap_or(0).unsigned_abs();
        std::cmp::Reverse((resident, group.mapped.unsigned_abs()))
    });
    groups
}

/// Some large blocks, and how much of them is in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Residence {
    pub blocks: u64,
    pub bytes: u64,
    pub resident_bytes: u64,
}

impl AddAssign for Residence {
    fn add_assign(&mut self, other: Self) {
        self.blocks += other.blocks;
        self.bytes += other.bytes;
        self.resident_bytes += other.resident_bytes;
    }
}

/// The measured blocks of each site that has some. They are not scaled up if the heap is sampled.
pub fn residence_by_site(heap: &HeapState) -> BTreeMap<StackId, Residence> {
    let mut sites = BTreeMap::<_, Residence>::new();
    for measured in heap
        .process
        .iter()
        .flat_map(|process| &process.large_blocks)
    {
        let found = heap
            .blocks
            .binary_search_by_key(&measured.address, |block| block.address);
        if let Ok(block) = found.map(|index| &heap.blocks[index]) {
            *sites.entry(block.stack).or_default() += Residence {
                blocks: 1,
                bytes: block.size,
                resident_bytes: measured.resident.min(block.size),
            };
        }
    }
    sites
}
