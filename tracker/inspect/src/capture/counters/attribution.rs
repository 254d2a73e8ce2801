//! Divides the memory among the heaps, the allocator and the mappings.

use std::sync::atomic::{AtomicU8, Ordering};

use heaplens_analysis::model::address_map::{Region, RegionKind};
use heaplens_analysis::model::counters::Counter::*;
use heaplens_analysis::model::counters::Counters;
use heaplens_recorder::record::{self, Levels};

use super::HeapTotals;
use super::reported::{self, AllocatorFigures};
use crate::os::malloc::{self, Backing, Statistics};

/// A signal stack is smaller than this, and no thread's.
const MIN_STACK: u64 = 20 << 10;

/// What the allocators say of themselves.
pub(super) struct AllocatorState {
    pub backing: Backing,
    pub levels: Levels,
    glibc: Option<Statistics>,
    figures: Option<AllocatorFigures>,
}

impl AllocatorState {
    pub fn now() -> Self {
        Self {
            backing: backing(),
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

/// Finding out takes hundreds of allocations, and the answer never changes.
fn backing() -> Backing {
    const ALL: [Backing; 3] = [Backing::Malloc, Backing::WithinMalloc, Backing::Other];
    static KNOWN: AtomicU8 = AtomicU8::new(u8::MAX);
    let known = KNOWN.load(Ordering::Relaxed);
    let known = ALL.into_iter().find(|&it| it as u8 == known);
    known.unwrap_or_else(|| {
        let found = malloc::backing();
        KNOWN.store(found as u8, Ordering::Relaxed);
        found
    })
}

pub(super) fn add_regions(counters: &mut Counters, regions: &[Region]) {
    for (kind, mapped, resident) in [
        (RegionKind::Heap, Some(AllocatorMapped), AllocatorResident),
        (RegionKind::Stack, Some(StackMapped), StackResident),
        (
            RegionKind::Anonymous,
            Some(AnonymousMapped),
            AnonymousResident,
        ),
        (RegionKind::Code, Some(CodeMapped), CodeResident),
        (RegionKind::File, Some(FileMapped), FileResident),
        (RegionKind::Own, None, Own),
    ] {
        let of_kind = || regions.iter().filter(|it| it.kind == kind);
        if let Some(mapped) = mapped {
            counters.set(mapped, of_kind().map(Region::size).sum::<u64>());
        }
        if regions
            .first()
            .is_some_and(|first| first.resident.is_some())
        {
            counters.set(
                resident,
                of_kind().filter_map(|it| it.resident).sum::<u64>(),
            );
        }
    }
    let is_stack = |it: &&Region| {
        it.kind == RegionKind::Stack && it.permissions[0] == b'r' && it.size() >= MIN_STACK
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
    let peak = record::raise_peak(if totals.is_of_one_moment {
        totals.live.bytes
    } else {
        0
    });
    counters.set(HeapPeak, peak.max(totals.live.bytes));
    counters.set(AllocatedBytes, totals.allocated.bytes);
    counters.set(Allocations, totals.allocated.blocks);
    counters.set(
        SampleInterval,
        Some(record::sample_interval()).filter(|&it| it != 0),
    );
    counters.set(NamedHeapBytes, totals.named_bytes);

    let own = counters.get(Own).unwrap_or_else(record::own_bytes) + totals.own_chunks;
    counters.set(Own, own);
    counters.set(OwnAllocated, allocator.levels.own_allocated);
    counters.set(ProgramResident, counters.room(Resident, Own));

    if let Some(glibc) = allocator.glibc {
        move_large_blocks(counters, glibc, totals, regions);
    }
    match (allocator.backing, allocator.glibc) {
        (Backing::Malloc | Backing::WithinMalloc, Some(glibc)) => add_malloc(
            counters,
            glibc,
            totals,
            allocator.backing == Backing::Malloc,
        ),
        _ => add_other_allocator(counters, totals, allocator),
    }
}

/// `malloc`'s large blocks look like any anonymous mapping, unless they are Rust's.
fn move_large_blocks(
    counters: &mut Counters,
    glibc: Statistics,
    totals: &HeapTotals,
    regions: &[Region],
) {
    let is_rust_block =
        |it: &&Region| totals.is_in_malloc && it.name.as_deref() == Some(Region::LARGE_BLOCK);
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

fn add_malloc(counters: &mut Counters, glibc: Statistics, totals: &HeapTotals, has_no_layer: bool) {
    let in_use = glibc.in_use.saturating_sub(totals.own_chunks);
    let rest = in_use.saturating_sub(totals.chunks);
    counters.set(AllocatorInUse, in_use);
    counters.set(AllocatorFree, free_in(glibc));
    counters.set(
        HeapOverhead,
        totals.chunks.saturating_sub(totals.live.bytes),
    );
    // Otherwise the rest may be unrecorded Rust blocks, or the headers of a layer over `malloc`.
    if has_no_layer && totals.is_complete {
        counters.set(NativeBytes, rest.saturating_sub(totals.unlisted_chunks));
        counters.set(Unattributed, totals.unlisted_chunks);
    } else {
        counters.set(Unattributed, rest);
    }
}

fn add_other_allocator(counters: &mut Counters, totals: &HeapTotals, allocator: &AllocatorState) {
    let glibc = allocator.glibc.unwrap_or_default();
    counters.set(NativeBytes, allocator.glibc.map(|it| it.in_use));
    let Some(figures) = allocator.figures else {
        let explained = totals.live.bytes + totals.own_chunks + glibc.arenas + glibc.mapped;
        let resident = counters.get(AllocatorResident).or(counters.get(Resident));
        counters.set(
            Unattributed,
            resident.map(|it| it.saturating_sub(explained)),
        );
        return;
    };
    let in_use = figures.in_use.saturating_sub(totals.own_chunks);
    let rest = in_use.saturating_sub(totals.live.bytes);
    counters.set(AllocatorInUse, in_use.saturating_add(glibc.in_use));
    counters.set(AllocatorFree, figures.free.saturating_add(free_in(glibc)));
    // An allocator that has taken the place of `malloc` serves C code too.
    if allocator.glibc.is_none() && totals.is_complete {
        counters.set(NativeBytes, rest.saturating_sub(totals.unlisted_chunks));
        counters.set(Unattributed, totals.unlisted_chunks);
    } else {
        counters.set(Unattributed, rest);
    }
}
