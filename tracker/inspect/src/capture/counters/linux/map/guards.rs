//! Stacks whose guards are no regions of their own, which the kernel merges into one region.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::Mapping;
use crate::os::linux::units;

/// In an entry of `pagemap`, the top byte's bits for a page that is in memory, and for a guard.
const PRESENT: u8 = 1 << 7;
const GUARD: u8 = 1 << 2;

/// One mapping for each guard and what lies above it. `None` if `pagemap` cannot be read.
pub(super) fn split(merged: &Mapping, pagemap: &File) -> Option<Vec<Mapping>> {
    let (page, region) = (units::page_bytes(), &merged.region);
    let mut entries = vec![0; (region.size() / page) as usize * 8];
    pagemap
        .read_exact_at(&mut entries, region.start / page * 8)
        .ok()?;
    let (mut stacks, mut stack) = (Vec::new(), merged.clone());
    let (mut rest, mut address) = (&entries[..], region.start);
    let (mut is_after_guard, mut resident) = (true, 0);
    while let [_, _, _, _, _, _, _, flags, later @ ..] = rest {
        if flags & GUARD != 0 && !is_after_guard {
            let mut lower = stack.clone();
            (lower.region.end, lower.region.resident) = (address, Some(resident));
            stacks.push(lower);
            (stack.region.start, resident) = (address, 0);
        }
        is_after_guard = flags & GUARD != 0;
        resident += if flags & PRESENT != 0 { page } else { 0 };
        (rest, address) = (later, address + page);
    }
    stack.region.resident = Some(resident);
    stacks.push(stack);
    Some(stacks)
}
