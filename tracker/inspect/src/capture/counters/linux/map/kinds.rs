//! Tells what a mapping is for by its shape and its neighbours, since the kernel names few.

use heaplens_analysis::model::address_map::{Region, RegionKind};

use super::Mapping;

/// glibc reserves this much for each piece of a thread's arena, at a multiple of it.
const ARENA_BYTES: u64 = if cfg!(target_pointer_width = "64") {
    64 << 20
} else {
    1 << 20
};
const MAX_GUARD: u64 = 64 << 10;

pub(super) fn classify(mappings: &mut [Mapping]) {
    let mut rest = mappings;
    while !rest.is_empty() {
        let (kind, count) = leading(rest);
        let (alike, later) = rest.split_at_mut(count);
        let module = alike[0]
            .region
            .name
            .clone()
            .filter(|_| kind == RegionKind::Code);
        for Mapping { region, .. } in alike {
            region.kind = kind;
            region.name = region.name.take().or_else(|| module.clone());
        }
        rest = later;
    }
}

/// The kind of the first mapping, and how many belong with it.
fn leading(mappings: &[Mapping]) -> (RegionKind, usize) {
    let first = &mappings[0].region;
    let next = mappings
        .get(1)
        .map(|it| &it.region)
        .filter(|it| it.start == first.end);
    let is_boundary = |address: u64| address.is_multiple_of(ARENA_BYTES);
    match first.name.as_deref() {
        Some("[heap]") => return (RegionKind::Heap, 1),
        Some("[stack]") => return (RegionKind::Stack, 1),
        Some(name) if name.starts_with("[v") => return (RegionKind::Code, 1),
        Some(name) if !name.starts_with("[anon") => return leading_file(mappings),
        _ => {}
    }
    if is_anonymous(first, b"rw-p") && is_boundary(first.start) {
        if next.is_some_and(|it| is_anonymous(it, b"---p") && is_boundary(it.end)) {
            return (RegionKind::Heap, 2);
        }
        if is_boundary(first.end) && mappings[0].is_unreserved {
            return (RegionKind::Heap, 1);
        }
    }
    let is_guard = is_anonymous(first, b"---p") && first.size() <= MAX_GUARD;
    if is_guard && next.is_some_and(|it| is_anonymous(it, b"rw-p") || is_anonymous(it, b"rwxp")) {
        (RegionKind::Stack, 2)
    } else if mappings[0].has_inner_guard {
        (RegionKind::Stack, 1)
    } else {
        (RegionKind::Anonymous, 1)
    }
}

/// A module is one pass over a file, some of it executable, and then its zeroed data. The same
/// file mapped again is just a file.
fn leading_file(mappings: &[Mapping]) -> (RegionKind, usize) {
    let continues = |pair: &&[Mapping]| {
        let (last, next) = (&pair[0], &pair[1]);
        next.region.name == last.region.name
            && next.region.start - last.region.end <= 2 << 20
            && (next.offset > last.offset
                || next.offset == last.offset && next.region.permissions != last.region.permissions)
    };
    let count = 1 + mappings.windows(2).take_while(continues).count();
    if !mappings[..count]
        .iter()
        .any(|it| it.region.permissions[2] == b'x')
    {
        return (RegionKind::File, count);
    }
    let last = &mappings[count - 1].region;
    let data = mappings.get(count).map(|it| &it.region);
    let has_data = data.is_some_and(|it| it.start == last.end && is_anonymous(it, b"rw-p"));
    (RegionKind::Code, count + usize::from(has_data))
}

fn is_anonymous(region: &Region, permissions: &[u8; 4]) -> bool {
    region.permissions == *permissions
        && region
            .name
            .as_deref()
            .is_none_or(|it| it.starts_with("[anon"))
}

/// jemalloc and its like take plain anonymous mappings. `blocks` are ascending addresses of theirs.
pub(super) fn find_other_allocator(mappings: &mut [Mapping], blocks: &[u64]) {
    for mapping in mappings {
        let region = &mut mapping.region;
        let first = blocks.get(blocks.partition_point(|&it| it < region.start));
        let has_block = first.is_some_and(|&it| it < region.end);
        if region.kind == RegionKind::Anonymous && (has_block || mapping.is_unreserved) {
            region.kind = RegionKind::Heap;
        }
    }
}
