//! Turns the address map into regions, each of one kind: heap, stack, code, heaplens's own.

mod guards;
mod kinds;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use heaplens_analysis::model::address_map::{Region, RegionKind, ResidentBlock};
use heaplens_analysis::model::heap::Block;
use heaplens_recorder::record;

use super::{HeapTotals, ObservedProcess};
use crate::os;
use crate::os::linux::procfs::maps::{self, Mapping};
use crate::os::linux::resident::resident_bytes;
use crate::os::linux::units;

/// `smaps` has 25 lines for each mapping. Past this many, resident sizes cost too much.
const MAX_SMAPS_COUNT: usize = 8192;

pub(super) struct AddressMap {
    mappings: Vec<Mapping>,
    /// What captures share with their clones. It may be unmapped soon after the map is read.
    channels: Vec<Range<u64>>,
    /// As the kernel counts them.
    pub count: u64,
}

impl AddressMap {
    pub fn read(process: &ObservedProcess) -> Option<Self> {
        let path = |name| process.folder.join(name);
        let listed = maps::read(&path("smaps"), MAX_SMAPS_COUNT)
            .or_else(|| maps::read(&path("maps"), usize::MAX))?;
        let (count, mut mappings) = (listed.len() as u64, Vec::with_capacity(listed.len()));
        for mapping in listed {
            let split = || guards::split(&mapping, &File::open(path("pagemap")).ok()?);
            match mapping.has_inner_guard.then(split).flatten() {
                Some(stacks) => mappings.extend(stacks),
                None => mappings.push(mapping),
            }
        }
        let channels = mappings
            .iter()
            .filter(|mapping| is_channel(mapping, process));
        Some(Self {
            channels: channels.map(|channel| channel.range.clone()).collect(),
            mappings,
            count,
        })
    }

    /// `totals` are given for this process, whose blocks and own mappings are then told apart.
    pub fn regions(self, totals: Option<&HeapTotals>) -> Vec<Region> {
        let mut regions = kinds::classify(&self.mappings);
        let Some(totals) = totals else {
            kinds::find_other_allocator(&mut regions, &self.mappings, &[]);
            return regions;
        };
        let own = own_ranges().chain(self.channels.iter().cloned());
        let mut cuts: Vec<_> = own.map(|range| (range, RegionKind::Own)).collect();
        if totals.is_in_malloc {
            let blocks = totals.large_blocks.iter();
            cuts.extend(blocks.map(|block| (block.clone(), RegionKind::Heap)));
        } else {
            kinds::find_other_allocator(&mut regions, &self.mappings, &totals.sample_addresses);
        }
        drop(self);
        let page = units::page_bytes();
        for (range, _) in &mut cuts {
            *range = range.start / page * page..range.end.next_multiple_of(page);
        }
        cuts.sort_by_key(|(range, _)| range.start);
        let mut pieces = Vec::new();
        for region in regions {
            let first = cuts.partition_point(|(range, _)| range.end <= region.start);
            let (end, is_arena) = (region.end, region.kind == RegionKind::Heap);
            let inside = cuts[first..].iter().take_while(|(cut, _)| cut.start < end);
            // A large block in an arena has no mapping of its own.
            let inside = inside.filter(|(_, kind)| !is_arena || *kind == RegionKind::Own);
            split(region, inside, &mut pieces);
        }
        pieces
    }
}

/// Measures the large ones among `blocks`, but for those that have been unmapped since.
pub(super) fn large_blocks(mut blocks: &[Block]) -> Vec<ResidentBlock> {
    let mut measured = Vec::new();
    // This loop runs unoptimised over every block, so it makes no call for most.
    while let [block, later @ ..] = blocks {
        if block.size >= ResidentBlock::MIN_BYTES {
            measured.extend(measure(block));
        }
        blocks = later;
    }
    measured.dedup_by_key(|block| block.address);
    measured
}

fn measure(block: &Block) -> Option<ResidentBlock> {
    let page = units::page_bytes();
    let pages = block.address / page * page..block.end().next_multiple_of(page);
    Some(ResidentBlock {
        address: block.address,
        resident: resident_bytes(pages)?.min(block.size),
    })
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn is_channel(mapping: &Mapping, process: &ObservedProcess) -> bool {
    use std::os::unix::fs::FileExt;

    use crate::os::linux::suspend::child::Channel;

    let Range { start, end } = mapping.range;
    let first_word = || {
        let (memory, mut word) = (File::open(process.folder.join("mem")).ok()?, [0; 8]);
        memory.read_exact_at(&mut word, start).ok()?;
        Some(u64::from_ne_bytes(word))
    };
    mapping.name.starts_with(b"/dev/zero") && Channel::recognises(end - start, first_word)
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn is_channel(_: &Mapping, _: &ObservedProcess) -> bool {
    false
}

/// The recorder's tables, and the files that are mapped for their debug info.
fn own_ranges() -> impl Iterator<Item = Range<u64>> {
    let libraries = record::all_modules().filter_map(|module| module.retained_file.clone());
    let all = record::own_mappings()
        .chain(libraries)
        .chain(os::file::mapped_executable());
    all.map(|range| range.start as u64..range.end as u64)
}

/// The kernel merges neighbours that are alike, so ours and the program's can be one region.
fn split<'a>(
    mut rest: Region,
    cuts: impl Iterator<Item = &'a (Range<u64>, RegionKind)>,
    regions: &mut Vec<Region>,
) {
    for (cut, kind) in cuts {
        take_front(&mut rest, cut.start, regions);
        if let Some(piece) = take_front(&mut rest, cut.end, regions) {
            piece.kind = *kind;
            if *kind == RegionKind::Heap {
                piece.name = Some(Arc::from(Region::LARGE_BLOCK));
            }
        }
    }
    take_front(&mut rest, u64::MAX, regions);
}

/// Moves what `rest` has below `end` to `regions`, if that is anything.
fn take_front<'a>(
    rest: &mut Region,
    end: u64,
    regions: &'a mut Vec<Region>,
) -> Option<&'a mut Region> {
    let end = Some(end.min(rest.end)).filter(|&end| end > rest.start)?;
    let resident = rest.resident.map(|all| {
        if end == rest.end {
            all
        } else {
            resident_bytes(rest.start..end).map_or(0, |front| front.min(all))
        }
    });
    regions.push(Region {
        end,
        resident,
        ..rest.clone()
    });
    rest.start = end;
    rest.resident = rest.resident.zip(resident).map(|(all, front)| all - front);
    regions.last_mut()
}
