//! The list of the recorder's mappings, so that a capture can tell them from the program's. One that
//! is not listed is searched as the program's, where a saved register can hide a leak.
//!
//! A thread that allocates has a dozen. Each has a few places in each of a series of hash tables, so
//! listing and unlisting it take no lock, and as long among 10,000 threads as among ten.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crate::os;

/// A start and a length. It is unused if the start is 0.
type Entry = [AtomicUsize; 2];

const PLACES: usize = 16;
const FIRST_ENTRIES: usize = 1 << 12;

static FIRST: [Entry; FIRST_ENTRIES] =
    [const { [const { AtomicUsize::new(0) }; 2] }; FIRST_ENTRIES];
/// The addresses of the later tables, each 0 until it is needed. They are never unmapped.
static LATER: [AtomicUsize; 6] = [const { AtomicUsize::new(0) }; 6];

/// Each table is four times as large as the one before.
fn later_entries(index: usize) -> usize {
    FIRST_ENTRIES << (2 * index + 2)
}

fn later_tables() -> impl Iterator<Item = &'static [Entry]> {
    (0..LATER.len()).map_while(|index| {
        let start = LATER[index].load(Acquire) as *const Entry;
        // SAFETY: a published table has so many entries, which began as zeros, and it stays mapped.
        (!start.is_null())
            .then(|| unsafe { std::slice::from_raw_parts(start, later_entries(index)) })
    })
}

fn tables() -> impl Iterator<Item = &'static [Entry]> {
    std::iter::once(&FIRST[..]).chain(later_tables())
}

/// Changes one of the entries where `start` may be from `old` to `new`.
fn replace(start: usize, old: usize, new: usize) -> Option<&'static Entry> {
    let hash = ((start as u64 >> 12).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize;
    tables().find_map(|table| {
        let places = &table[hash % (table.len() - PLACES)..][..PLACES];
        places
            .iter()
            .find(|[it, _]| it.compare_exchange(old, new, Relaxed, Relaxed).is_ok())
    })
}

/// Makes sure that there are more than `known` later tables.
fn grow(known: usize) -> Option<()> {
    let (slot, bytes) = (LATER.get(known)?, later_entries(known) * size_of::<Entry>());
    let pages = std::ptr::NonNull::new(os::map_pages(bytes))?.as_ptr();
    if slot
        .compare_exchange(0, pages as usize, AcqRel, Acquire)
        .is_err()
    {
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

/// Exact while the recorder is frozen.
#[allow(dead_code)] // Where references can be captured.
pub fn own_mappings() -> impl Iterator<Item = Range<usize>> {
    let listed = tables().flatten().filter_map(|[start, length]| {
        let start = start.load(Relaxed);
        (start != 0).then(|| start..start + length.load(Relaxed))
    });
    let of_tables = later_tables().map(<[Entry]>::as_ptr_range);
    listed.chain(of_tables.map(|it| it.start as usize..it.end as usize))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mappings_of_ten_thousand_threads_are_all_listed() {
        // Odd and empty, so they are no real ones and hide nothing from another test.
        let starts = || (0..120_000).map(|page| page * 4096 + 1);
        let listed = || own_mappings().filter(|it| it.start % 2 == 1).count();
        starts().for_each(|it| add(it, 0).unwrap());
        assert_eq!(listed(), starts().len());
        starts().for_each(remove);
        assert_eq!(listed(), 0);
    }
}
