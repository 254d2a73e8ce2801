//! Divides the memory among the heaps, the allocator and the mappings.

use heaplens_analysis::model::address_map::{Region, RegionKind};
use heaplens_analysis::model::counters::Counter::*;
use heaplens_analysis::model::counters::Counters;
use heaplens_recorder::record::{self, Levels};
use once_cell::race::OnceBox;

use super::HeapTotals;
use super::reported::{self, AllocatorFigures};
use crate::os::malloc::{self, Backing, Statistics};

/// Signal stacks are smaller than this, and threads' stacks are not.
const MIN_STACK_BYTES: u64 = 20 << 10;

/// What the allocators say of themselves.
pub(super) struct AllocatorState {
    pub backing: Backing,
    pub levels: Levels,
    glibc: Option<Statistics>,
    figures: Option<AllocatorFigures>,
}

impl AllocatorState {
    pub fn now() -> Self {
        // Finding out takes hundreds of allocations, and the answer never changes.
        static BACKING: OnceBox<Backing> = OnceBox::new();
        Self {
            backing: *BACKING.get_or_init(|| Box::new(malloc::backing())),
            levels: record::levels(),
            glibc: malloc::plain_statistics(),
            figures: reported::allocator_figures(),
        }
    }

    pub fn unknown() -> Self {
        Self {
            backing: Backing::Other,
            levels: record::levels(),
            glibc: None,
            figures: None,
        }
    }
}

pub(super) fn add_regions(counters: &mut Counters, regions: &[Region]) {
    use RegionKind as Kind;
    for (kind, mapped, resident) in [
        (Kind::Heap, Some(AllocatorMapped), AllocatorResident),
        (Kind::Stack, Some(StackMapped), StackResident),
        (Kind::Anonymous, Some(AnonymousMapped), AnonymousResident),
        (Kind::Code, Some(CodeMapped), CodeResident),
        (Kind::File, Some(FileMapped), FileResident),
        (Kind::Own, None, Own),
    ] {
        let of_kind = || regions.iter().filter(|region| region.kind == kind);
        if let Some(mapped) = mapped {
            counters.set(mapped, of_kind().map(Region::size).sum::<u64>());
        }
        if regions
            .first()
            .is_some_and(|first| first.resident.is_some())
        {
            let bytes: u64 = of_kind().filter_map(|region| region.resident).sum();
            counters.set(resident, bytes);
        }
    }
    let is_stack = |region: &&Region| {
        region.kind == RegionKind::Stack
            && region.permissions[0] == b'r'
            && region.size() >= MIN_STACK_BYTES
    };
    counters.set(Stacks, regions.iter().filter(is_stack).count() as u64);
}

pub(super) fn add_heap(
    counters: &mut Counters,
    totals: &HeapTotals,
    allocator: &AllocatorState,
    regions: &[Region],
) {
    counters.set(HeapBytes, totals.live.bytes);
    counters.set(HeapBlocks, totals.live.blocks);
    let exact_bytes = totals.is_of_one_moment.then_some(totals.live.bytes);
    let peak = record::raise_peak(exact_bytes.unwrap_or(0));
    counters.set(HeapPeak, peak.max(totals.live.bytes));
    counters.set(AllocatedBytes, totals.allocated.bytes);
    counters.set(Allocations, totals.allocated.blocks);
    let interval = record::sample_interval();
    counters.set(SampleInterval, (interval != 0).then_some(interval));
    counters.set(NamedHeapBytes, totals.named_bytes);

    let own = counters.get(Own).unwrap_or_else(record::own_bytes) + totals.own_chunks;
    counters.set(Own, own);
    counters.set(OwnAllocated, allocator.levels.own_allocated);
    counters.set(ProgramResident, counters.room(Resident, Own));

    if let Some(glibc) = allocator.glibc {
        move_large_blocks(counters, glibc, totals, regions);
    }
    let Some(glibc) = allocator
        .glibc
        .filter(|_| allocator.backing != Backing::Other)
    else {
        return add_other_allocator(counters, totals, allocator);
    };
    let in_use = glibc.in_use.saturating_sub(totals.own_chunks);
    let rest = in_use.saturating_sub(totals.chunks);
    let overhead = totals.chunks.saturating_sub(totals.live.bytes);
    counters.set(AllocatorInUse, in_use);
    counters.set(AllocatorFree, free_in(glibc));
    counters.set(HeapOverhead, overhead);
    // With a layer over `malloc`, the rest may be that layer's headers.
    add_rest(counters, totals, rest, allocator.backing == Backing::Malloc);
}

/// Counts C code's large blocks as the allocator's. The map shows them as anonymous mappings.
fn move_large_blocks(
    counters: &mut Counters,
    glibc: Statistics,
    totals: &HeapTotals,
    regions: &[Region],
) {
    let is_rust_block = |region: &&Region| {
        totals.is_in_malloc && region.name.as_deref() == Some(Region::LARGE_BLOCK)
    };
    let known: u64 = regions.iter().filter(is_rust_block).map(Region::size).sum();
    for (from, to) in [
        (AnonymousMapped, AllocatorMapped),
        (AnonymousResident, AllocatorResident),
    ] {
        if let (Some(outside), Some(inside)) = (counters.get(from), counters.get(to)) {
            let moved = glibc.mapped.saturating_sub(known).min(outside);
            counters.set(from, outside - moved);
            counters.set(to, inside + moved);
        }
    }
}

fn free_in(glibc: Statistics) -> u64 {
    (glibc.arenas + glibc.mapped).saturating_sub(glibc.in_use)
}

/// `rest` is what the allocator has in use besides the listed blocks. It is C code's only if
/// C code uses that allocator directly, and every Rust block is recorded.
fn add_rest(counters: &mut Counters, totals: &HeapTotals, rest: u64, may_be_native: bool) {
    if may_be_native && totals.is_complete {
        counters.set(NativeBytes, rest.saturating_sub(totals.unlisted_chunks));
        counters.set(Unattributed, totals.unlisted_chunks);
    } else {
        counters.set(Unattributed, rest);
    }
}

fn add_other_allocator(counters: &mut Counters, totals: &HeapTotals, allocator: &AllocatorState) {
    let glibc = allocator.glibc.unwrap_or_default();
    counters.set(NativeBytes, allocator.glibc.map(|glibc| glibc.in_use));
    let Some(figures) = allocator.figures else {
        let explained = totals.live.bytes + totals.own_chunks + glibc.arenas + glibc.mapped;
        let resident = counters.get(AllocatorResident).or(counters.get(Resident));
        let rest = resident.map(|bytes| bytes.saturating_sub(explained));
        return counters.set(Unattributed, rest);
    };
    let in_use = figures.in_use.saturating_sub(totals.own_chunks);
    let rest = in_use.saturating_sub(totals.live.bytes);
    counters.set(AllocatorInUse, in_use.saturating_add(glibc.in_use));
    counters.set(AllocatorFree, figures.free.saturating_add(free_in(glibc)));
    // An allocator that has taken the place of `malloc` serves C code too.
    add_rest(counters, totals, rest, allocator.glibc.is_none());
}
