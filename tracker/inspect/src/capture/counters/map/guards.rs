//! Separates the stacks that the kernel has merged, because their guards are no mappings.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::os::linux::procfs::maps::Mapping;
use crate::os::linux::resident::PRESENT;
use crate::os::linux::units;

/// In an entry of `pagemap`, the top byte's bit for a guard.
const GUARD: u8 = 1 << 2;

/// One mapping for each guard and what lies above it. `None` if `pagemap` cannot be read.
pub(super) fn split(merged: &Mapping, pagemap: &File) -> Option<Vec<Mapping>> {
    let (page, Range { start, end }) = (units::page_bytes(), merged.range.clone());
    let mut entries = vec![0; ((end - start) / page) as usize * 8];
    pagemap.read_exact_at(&mut entries, start / page * 8).ok()?;
    let (mut stacks, mut stack) = (Vec::new(), merged.clone());
    let (mut rest, mut address) = (&entries[..], start);
    let (mut is_after_guard, mut resident) = (true, 0);
    while let [_, _, _, _, _, _, _, flags, later @ ..] = rest {
        if flags & GUARD != 0 && !is_after_guard {
            let mut lower = stack.clone();
            (lower.range.end, lower.resident) = (address, Some(resident));
            stacks.push(lower);
            (stack.range.start, resident) = (address, 0);
        }
        is_after_guard = flags & GUARD != 0;
        resident += if flags & PRESENT != 0 { page } else { 0 };
        (rest, address) = (later, address + page);
    }
    stack.resident = Some(resident);
    stacks.push(stack);
    Some(stacks)
}
