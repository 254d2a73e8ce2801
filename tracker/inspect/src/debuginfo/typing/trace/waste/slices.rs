//! The buffers behind `Bytes` and `BytesMut`, and how much of each some slice still covers.
//!
//! A slice has an address, a length and a word `data`. It is believed only if `data` shows that it
//! keeps the block at that address alive, in one of these ways:
//!
//! | `data` | The slice is |
//! |---|---|
//! | the address of a *header*, which has the buffer's address and size | one of several |
//! | the buffer's address, perhaps with the lowest bit set | the only `Bytes` |
//! | the slice's offset in the buffer, shifted left, with the lowest bit set | the only `BytesMut` |

use std::ops::Range;

use heaplens_analysis::model::types::BlockType;
use heaplens_analysis::model::waste::{Cause, WasteKind};
use heaplens_common::toolchain::fields::bytes;
use heaplens_common::toolchain::types::BYTES_BUFFER;

use super::Found;
use crate::debuginfo::typing::program::Type;
use crate::debuginfo::typing::trace::pages::Window;
use crate::debuginfo::typing::trace::walk::Walk;
use crate::debuginfo::typing::trace::walk_plans::{Member, Plans};
use crate::debuginfo::typing::trace::{Tracer, flag};

/// Their offsets.
pub(in super::super) struct SliceFields {
    address: u64,
    len: u64,
    data: u64,
    is_mut: bool,
}

pub(super) struct Slice {
    buffer: u32,
    /// What each slice of the buffer points to: its header, or else itself.
    keeper: u32,
    range: Range<u64>,
    is_mut: bool,
    /// Where it is, if the walk took it for words that only look like pointers.
    unproven_at: Option<u64>,
}

impl Plans<'_, '_> {
    pub(super) fn slice_fields(
        &mut self,
        member: &Member,
        of: &Type,
        is_mut: bool,
    ) -> Option<SliceFields> {
        let mut offset_of = |field| Some(member.offset + self.offset_of(of, field)?);
        Some(SliceFields {
            address: offset_of(bytes::ADDRESS)?,
            len: offset_of(bytes::LEN)?,
            data: offset_of(bytes::DATA)?,
            is_mut,
        })
    }

    pub(super) fn shared_buffer_field(&mut self, member: &Member, of: &Type) -> Option<u64> {
        Some(member.offset + self.offset_of(of, bytes::SHARED_ADDRESS)?)
    }
}

impl Tracer<'_, '_> {
    pub(super) fn note_slice(&mut self, at: &SliceFields, window: &Window, base: u64, walk: &Walk) {
        let (start, data) = (
            window.read(base + at.address, 8),
            window.read(base + at.data, 8),
        );
        let range = start..start.saturating_add(window.read(base + at.len, 8));
        // An empty slice at the end of a buffer may have the address of the next block.
        for address in [start, start.wrapping_sub(1)] {
            if let Some(buffer) = self.index.find(address)
                && let Some(keeper) = self.keeper_of(buffer, &range, data, at.is_mut)
            {
                return self.notes.slices.push(Slice {
                    buffer,
                    keeper,
                    range,
                    is_mut: at.is_mut,
                    unproven_at: (walk.may_be_unused && !walk.is_local).then_some(base + at.data),
                });
            }
        }
    }

    fn keeper_of(
        &mut self,
        index: u32,
        range: &Range<u64>,
        data: u64,
        is_mut: bool,
    ) -> Option<u32> {
        let buffer = self.blocks[index as usize];
        if range.start < buffer.address || range.end > buffer.end() {
            return None;
        }
        let is_only = if is_mut {
            data & 1 == 1 && data >> bytes::OFFSET_SHIFT == range.start - buffer.address
        } else {
            data | 1 == buffer.address | 1
        };
        if is_only {
            return Some(index);
        }
        let keeper = self.index.find(data)?;
        let header = self.blocks[keeper as usize];
        if header.address != data || header.size > bytes::MAX_HEADER_BYTES {
            return None;
        }
        let words = self.pages.window(header.address, header.size).words;
        (words.contains(&buffer.address) && words.contains(&buffer.size)).then_some(keeper)
    }

    /// The header has the buffer as a `Vec`, whose length means nothing.
    pub(super) fn note_shared_buffer(&mut self, address: u64) {
        let is_start = |&block: &u32| self.blocks[block as usize].address == address;
        let buffer = self.index.find(address).filter(is_start);
        self.notes.sliced.extend(buffer);
    }

    /// Leaves `sliced` ascending, and only slices that are still there.
    pub(super) fn type_sliced_buffers(&mut self) {
        let mut slices = std::mem::take(&mut self.notes.slices);
        slices.retain(|slice| {
            // A stale slice does not know that its buffer has become a `Vec`.
            let is_taken = slice.keeper == slice.buffer
                && self.states[slice.buffer as usize].owning_pointers > 0;
            !is_taken && !slice.unproven_at.is_some_and(|at| self.is_vacant(at))
        });
        let mut sliced = std::mem::take(&mut self.notes.sliced);
        sliced.extend(slices.iter().map(|slice| slice.buffer));
        sliced.sort_unstable();
        sliced.dedup();
        sliced.retain(|&block| !self.has(block, flag::BACKING));
        if !sliced.is_empty() {
            let block_type = BlockType::new(self.plans.names.intern(BYTES_BUFFER), true);
            for &block in &sliced {
                self.states[block as usize].block_type = block_type;
            }
            (self.lengths).retain(|length| sliced.binary_search(&length.block).is_err());
        }
        (self.notes.slices, self.notes.sliced) = (slices, sliced);
    }

    /// Returns the buffers that have just one range in use, with that range.
    pub(super) fn add_unused_buffers(&mut self, found: &mut Found) -> Vec<(u32, Range<u64>)> {
        let mut slices = std::mem::take(&mut self.notes.slices);
        for slice in slices.iter().filter(|slice| slice.unproven_at.is_some()) {
            self.notes.explain(slice.keeper);
            // Both its address and its `data` point into the buffer.
            if slice.keeper == slice.buffer && !slice.is_mut {
                self.notes.explain(slice.keeper);
            }
        }
        slices.sort_unstable_by_key(|slice| (slice.buffer, slice.range.start));
        let (mut causes, mut sole) = ([None; 2], Vec::new());
        for slices in slices.chunk_by(|one, other| one.buffer == other.buffer) {
            let (first, size) = (&slices[0], self.blocks[slices[0].buffer as usize].size);
            if self.has(first.buffer, flag::BACKING) || self.notes.has_unknown_holder(first.keeper)
            {
                continue;
            }
            let (mut used, mut end, mut is_mut) = (0, 0, false);
            for slice in slices {
                used += slice.range.end.saturating_sub(slice.range.start.max(end));
                (end, is_mut) = (end.max(slice.range.end), is_mut || slice.is_mut);
            }
            if used < size {
                let cause = *causes[usize::from(is_mut)].get_or_insert_with(|| {
                    found.causes.intern(&Cause {
                        subject: if is_mut { "BytesMut" } else { "Bytes" }.into(),
                        ..Cause::of(WasteKind::UnusedBuffer)
                    })
                });
                found.add(first.buffer, cause, size - used, [used, size]);
            }
            if used == first.range.end - first.range.start {
                sole.push((first.buffer, first.range.clone()));
            }
        }
        sole
    }
}
