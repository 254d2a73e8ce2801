//! How many values each block has in use, and what shrinking it to those would save.

use heaplens_analysis::model::waste::{Cause, WasteKind, WasteSearch};

use super::{Found, reach};
use crate::debuginfo::typing::site_type::Shape;
use crate::debuginfo::typing::trace::contents::{Contents, ContentsId};
use crate::debuginfo::typing::trace::queue::Visit;
use crate::debuginfo::typing::trace::walk::Walk;
use crate::debuginfo::typing::trace::{Tracer, flag};

#[derive(Clone, Copy)]
pub(super) struct Fill {
    pub contents: ContentsId,
    pub len: u64,
    /// False in a deque whose head has moved.
    pub is_at_start: bool,
    /// The pointer that says so cannot be stale.
    is_trusted: bool,
}

/// It counts only once it is known not to lie in a channel's vacant slot.
pub(super) struct UnprovenFill {
    /// Where the pointer is, unless that is on a stack.
    address: Option<u64>,
    block: u32,
    fill: Fill,
}

impl Tracer<'_, '_> {
    /// For a collection or a slice at `address` that fits its block.
    pub fn note_length(&mut self, visit: Visit, address: u64, is_trusted: bool, walk: &Walk) {
        let Some(extent) = visit.extent else { return };
        let fill = Fill {
            contents: visit.contents,
            len: extent.len,
            is_at_start: extent.first == 0,
            is_trusted,
        };
        if walk.may_be_unused {
            self.notes.unproven.push(UnprovenFill {
                address: (!walk.is_local).then_some(address),
                block: visit.block,
                fill,
            });
        } else {
            self.keep_fill(visit.block, fill);
        }
    }

    /// A block of one value is full, whatever points to it.
    pub fn note_visit(&mut self, visit: Visit, contents: &Contents) {
        if self.plans.waste == WasteSearch::All && contents.shape == Shape::One {
            self.notes.fills[visit.block as usize] = Some(Fill {
                contents: visit.contents,
                len: 1,
                is_at_start: true,
                is_trusted: true,
            });
        }
    }

    /// A variable that was moved from has an old length. Of two in doubt, the longer promises less.
    fn keep_fill(&mut self, block: u32, fill: Fill) {
        let known = &mut self.notes.fills[block as usize];
        if known.is_none_or(|known| (known.is_trusted, known.len) < (fill.is_trusted, fill.len)) {
            *known = Some(fill);
        }
    }

    /// Leaves only the fills that nothing contradicts.
    pub(super) fn settle_fills(&mut self) {
        for unproven in std::mem::take(&mut self.notes.unproven) {
            match unproven.address {
                Some(address) if self.is_vacant(address) => continue,
                Some(_) => self.notes.explain(unproven.block),
                None => {}
            }
            self.keep_fill(unproven.block, unproven.fill);
        }
        for (block, state) in self.states.iter().enumerate() {
            let Some(fill) = self.notes.fills[block] else {
                continue;
            };
            let contents = self.plans.contents(fill.contents);
            let size = self.blocks[block].size;
            let used = fill.len.saturating_mul(contents.stride);
            // A table's length is the one thing about it that its size does not confirm.
            let is_too_long = used > size;
            let is_too_short = match self.notes.reach.get(&(block as u32)) {
                Some(&reach) if contents.shape == Shape::Table || !fill.is_at_start => {
                    reach == reach::UNKNOWN
                }
                Some(&reach) => reach > used.saturating_add(contents.header),
                None => false,
            };
            if is_too_long
                || is_too_short && contents.shape != Shape::One
                || state.has(flag::BACKING)
                || state.block_type.is_certain()
                    && state.block_type.name_index() != Some(contents.name as usize)
                || !fill.is_trusted && self.notes.has_unknown_holder(block as u32)
            {
                self.notes.fills[block] = None;
            }
        }
    }

    /// The entries of a hash table, and the buckets that it has after `shrink_to_fit`.
    pub(super) fn table_slots(&self, block: u32) -> Option<(u64, u64)> {
        let fill = self.notes.fills[block as usize]?;
        let contents = Some(self.plans.contents(fill.contents))
            .filter(|contents| contents.shape == Shape::Table)?;
        let (_, needed) = table_fit(contents, self.blocks[block as usize].size, fill.len);
        Some((fill.len, contents.table_layout(needed)?.0))
    }

    pub(super) fn add_unused_capacity(&self, found: &mut Found) {
        let mut causes = vec![None; self.plans.contents.len()];
        for (block, fill) in self.notes.fills.iter().enumerate() {
            let Some(fill) = fill else { continue };
            let (contents, size) = (self.plans.contents(fill.contents), self.blocks[block].size);
            let (capacity, needed) = match contents.shape {
                Shape::Table => table_fit(contents, size, fill.len),
                Shape::Many | Shape::Text if contents.header == 0 => {
                    (size / contents.stride, fill.len * contents.stride)
                }
                _ => continue,
            };
            if needed < size {
                let cause = *causes[fill.contents.index()].get_or_insert_with(|| {
                    found.causes.intern(&Cause {
                        size: contents.stride + u64::from(contents.shape == Shape::Table),
                        ..Cause::of(WasteKind::UnusedCapacity)
                    })
                });
                found.add(block as u32, cause, size - needed, [fill.len, capacity]);
            }
        }
    }
}

/// The capacity of a table of `size` bytes, and its size after `shrink_to_fit`.
///
/// <https://docs.rs/crate/hashbrown/0.16.1/source/src/raw/mod.rs>, `capacity_to_buckets`
fn table_fit(contents: &Contents, size: u64, len: u64) -> (u64, u64) {
    let Some((buckets, control)) = contents.table_layout(size) else {
        return (len, size);
    };
    let capacity = |buckets: u64| buckets - (buckets / 8).max(1);
    let (group, stride) = (size - control - buckets, contents.stride);
    // A table's entries fill at least one group.
    let is_enough = |&buckets: &u64| capacity(buckets) >= len && buckets * stride.max(1) >= group;
    let smaller = (2..buckets.ilog2()).map(|bits| 1 << bits).find(is_enough);
    let needed = match smaller {
        _ if len == 0 => 0,
        Some(buckets) => (buckets * stride).next_multiple_of(group) + buckets + group,
        None => size,
    };
    (capacity(buckets), needed)
}
