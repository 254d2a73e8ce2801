//! Tells what a mapping is for by its shape and its neighbours, since the kernel names few.

use std::sync::Arc;

use heaplens_analysis::model::address_map::{Region, RegionKind};

use crate::os::linux::procfs::maps::Mapping;

/// glibc reserves this much for each piece of a thread's arena, at a multiple of it.
const ARENA_BYTES: u64 = if cfg!(target_pointer_width = "64") {
    64 << 20
} else {
    1 << 20
};
const MAX_GUARD_BYTES: u64 = 64 << 10;
/// A module's segments can be aligned to huge pages.
const MAX_SEGMENT_GAP: u64 = 2 << 20;

/// One region for each mapping.
pub(super) fn classify(mut mappings: &[Mapping]) -> Vec<Region> {
    let name_of = |mapping: &Mapping| {
        (!mapping.name.is_empty()).then(|| Arc::from(String::from_utf8_lossy(&mapping.name)))
    };
    let mut regions = Vec::with_capacity(mappings.len());
    while let [first, ..] = mappings {
        let (kind, count) = leading(mappings);
        // A module's zeroed data has no name of its own.
        let module = || name_of(first).filter(|_| kind == RegionKind::Code);
        regions.extend(mappings[..count].iter().map(|mapping| Region {
            start: mapping.range.start,
            end: mapping.range.end,
            kind,
            permissions: mapping.permissions,
            name: name_of(mapping).or_else(module),
            resident: mapping.resident,
        }));
        mappings = &mappings[count..];
    }
    regions
}

/// The kind of the first mapping, and how many belong with it.
fn leading(mappings: &[Mapping]) -> (RegionKind, usize) {
    let first = &mappings[0];
    let (start, end) = (first.range.start, first.range.end);
    let next = mappings.get(1).filter(|next| next.range.start == end);
    let next_is = |permissions| next.is_some_and(|next| is_anonymous(next, permissions));
    let is_boundary = |address: u64| address.is_multiple_of(ARENA_BYTES);
    match &first.name[..] {
        b"[heap]" => return (RegionKind::Heap, 1),
        b"[stack]" => return (RegionKind::Stack, 1),
        [b'[', b'v', ..] => return (RegionKind::Code, 1),
        _ if has_file(first) => return leading_file(mappings),
        _ => {}
    }
    if is_anonymous(first, b"rw-p") && is_boundary(start) {
        if next_is(b"---p") && is_boundary(mappings[1].range.end) {
            return (RegionKind::Heap, 2);
        }
        if is_boundary(end) && first.is_unreserved {
            return (RegionKind::Heap, 1);
        }
    }
    let is_guard = is_anonymous(first, b"---p") && end - start <= MAX_GUARD_BYTES;
    if is_guard && (next_is(b"rw-p") || next_is(b"rwxp")) {
        (RegionKind::Stack, 2)
    } else if first.has_inner_guard {
        (RegionKind::Stack, 1)
    } else {
        (RegionKind::Anonymous, 1)
    }
}

/// A module is one pass over a file, some of it executable, and then its zeroed data. The same
/// file mapped again is just a file.
fn leading_file(mappings: &[Mapping]) -> (RegionKind, usize) {
    let continues = |(last, next): &(&Mapping, &Mapping)| {
        next.name == last.name
            && next.range.start - last.range.end <= MAX_SEGMENT_GAP
            && (next.offset > last.offset
                || next.offset == last.offset && next.permissions != last.permissions)
    };
    let pairs = mappings.iter().zip(&mappings[1..]);
    let count = 1 + pairs.take_while(continues).count();
    let is_code = |mapping: &Mapping| mapping.permissions[2] == b'x';
    if !mappings[..count].iter().any(is_code) {
        return (RegionKind::File, count);
    }
    let end = mappings[count - 1].range.end;
    let is_data = |next: &Mapping| next.range.start == end && is_anonymous(next, b"rw-p");
    let has_data = mappings.get(count).is_some_and(is_data);
    (RegionKind::Code, count + usize::from(has_data))
}

fn has_file(mapping: &Mapping) -> bool {
    !mapping.name.is_empty() && !mapping.name.starts_with(b"[anon")
}

fn is_anonymous(mapping: &Mapping, permissions: &[u8; 4]) -> bool {
    mapping.permissions == *permissions && !has_file(mapping)
}

/// jemalloc and its like take plain anonymous mappings. `blocks` are ascending addresses of theirs.
pub(super) fn find_other_allocator(regions: &mut [Region], mappings: &[Mapping], blocks: &[u64]) {
    for (region, mapping) in regions.iter_mut().zip(mappings) {
        let first = blocks.get(blocks.partition_point(|&block| block < region.start));
        let has_block = first.is_some_and(|&block| block < region.end);
        if region.kind == RegionKind::Anonymous && (has_block || mapping.is_unreserved) {
            region.kind = RegionKind::Heap;
        }
    }
}
