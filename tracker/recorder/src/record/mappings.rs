//! The list of the recorder's mappings, so that a capture can tell them from the program's. One
//! that is not listed is searched as the program's, where a saved register can hide a leak.
//!
//! Each allocating thread has about a dozen mappings. The list is a series of hash tables with
//! bounded probing, so adding and removing take no lock, and no longer with 10,000 threads than
//! with ten.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crate::os;

/// A start and a length. It is unused if the start is 0.
type Mapping = [AtomicUsize; 2];

const PROBES: usize = 16;
const FIRST_ENTRIES: usize = 1 << 12;

static FIRST: [Mapping; FIRST_ENTRIES] =
    [const { [const { AtomicUsize::new(0) }; 2] }; FIRST_ENTRIES];
/// The addresses of the later tables, each 0 until it is needed. They are never unmapped.
static LATER: [AtomicUsize; 6] = [const { AtomicUsize::new(0) }; 6];

/// Each table is four times as large as the one before.
fn later_entries(index: usize) -> usize {
    FIRST_ENTRIES << (2 * index + 2)
}

fn later_tables() -> impl Iterator<Item = &'static [Mapping]> {
    (0..LATER.len()).map_while(|index| {
        let start = LATER[index].load(Acquire) as *const Mapping;
        // SAFETY: a published table has this many entries, which began as zeros, and it stays
        // mapped.
        (!start.is_null())
            .then(|| unsafe { std::slice::from_raw_parts(start, later_entries(index)) })
    })
}

fn tables() -> impl Iterator<Item = &'static [Mapping]> {
    std::iter::once(&FIRST[..]).chain(later_tables())
}

/// Changes one of the entries where `start` may be from `old` to `new`.
fn replace(start: usize, old: usize, new: usize) -> Option<&'static Mapping> {
    let hash = ((start as u64 >> 12).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize;
    let is_replaced =
        |[key, _]: &&Mapping| key.compare_exchange(old, new, Relaxed, Relaxed).is_ok();
    tables().find_map(|table| {
        let probed = &table[hash % (table.len() - PROBES)..][..PROBES];
        probed.iter().find(is_replaced)
    })
}

/// Makes sure that there are more than `known` later tables.
fn grow(known: usize) -> Option<()> {
    let slot = LATER.get(known)?;
    let bytes = later_entries(known) * size_of::<Mapping>();
    let pages = std::ptr::NonNull::new(os::map_pages(bytes))?.as_ptr();
    let published = slot.compare_exchange(0, pages as usize, AcqRel, Acquire);
    if published.is_err() {
        // SAFETY: mapped above, and never published.
        unsafe { os::unmap_pages(pages, bytes) };
    }
    Some(())
}

/// Fails if the list cannot grow.
pub(super) fn add(start: usize, bytes: usize) -> Option<()> {
    loop {
        let known = later_tables().count();
        if let Some([_, length]) = replace(start, 0, start) {
            length.store(bytes, Relaxed);
            return Some(());
        }
        grow(known)?;
    }
}

/// Call it before unmapping, while no other mapping can have this start.
pub(super) fn remove(start: usize) {
    replace(start, start, 0);
}

/// How much the list has mapped for itself.
pub(super) fn table_bytes() -> usize {
    later_tables().map(size_of_val).sum()
}

/// Exact while the recorder is locked.
pub fn own_mappings() -> impl Iterator<Item = Range<usize>> {
    let listed = tables().flatten().filter_map(|[start, length]| {
        let start = start.load(Relaxed);
        (start != 0).then(|| start..start + length.load(Relaxed))
    });
    let of_tables = later_tables().map(<[Mapping]>::as_ptr_range);
    listed.chain(of_tables.map(|table| table.start as usize..table.end as usize))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mappings_of_ten_thousand_threads_are_all_listed() {
        // Odd and empty, so they are no real ones and hide nothing from another test.
        let starts = || (0..120_000).map(|page| page * 4096 + 1);
        let listed = || own_mappings().filter(|range| range.start % 2 == 1).count();
        starts().for_each(|start| add(start, 0).unwrap());
        assert_eq!(listed(), starts().len());
        starts().for_each(remove);
        assert_eq!(listed(), 0);
    }
}
