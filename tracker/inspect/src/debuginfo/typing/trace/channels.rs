//! The slots of channels that have no message. A consumed slot keeps the bytes of the message that
//! it had, and holds nothing, like a `Vec`'s spare capacity.
//!
//! A channel whose fields are not those that `toolchain` lists keeps all of its slots.

use std::collections::HashSet;
use std::ops::Range;

use heaplens_analysis::model::graph::EdgeKind;
use heaplens_common::toolchain::fields::{channel, tokio_channel};
use heaplens_common::toolchain::types::Known;

use super::Tracer;
use super::pages::Window;
use super::scan::Alignment;
use super::walk_plans::{Member, Plans, Step};
use crate::debuginfo::typing::program::{Kind, Type};

/// How to find the vacant slots. Offsets count from the start of the outermost value.
pub(super) enum Slots {
    /// One slot of an unbounded channel.
    Listed { state_at: u64, slot: Range<u64> },
    /// A ring, in which a slot's stamp is one ahead of its index while it has a message.
    Ring {
        buffer_at: u64,
        len_at: u64,
        stride: u64,
        stamp_at: u64,
    },
    /// The receiver's end of tokio's list of blocks.
    Tokio {
        first_block_at: u64,
        index_at: u64,
        block: TokioBlock,
    },
}

/// Offsets count from the start of the block.
pub(super) struct TokioBlock {
    size: u64,
    start_index_at: u64,
    next_at: u64,
    ready_bits_at: u64,
    values_at: u64,
    stride: u64,
    len: u64,
}

impl Plans<'_, '_> {
    pub fn slots_step(&mut self, member: &Member, of: &Type) -> Option<Step> {
        let slots = match Known::of(&of.name)? {
            Known::ListedSlot => Slots::Listed {
                state_at: member.offset + self.offset_of(of, channel::STATE)?,
                slot: member.offset..member.offset + of.size,
            },
            Known::Ring => {
                let (buffer_at, pointer) = self.field_at(of, channel::SLOTS)?;
                let slot = self.program.target_of(pointer)?;
                Slots::Ring {
                    buffer_at: member.offset + buffer_at,
                    len_at: member.offset + self.offset_of(of, channel::LEN)?,
                    stride: slot.size,
                    stamp_at: self.offset_of(&slot, channel::STAMP)?,
                }
            }
            Known::TokioReceiver => Slots::Tokio {
                first_block_at: member.offset + self.offset_of(of, tokio_channel::FIRST_BLOCK)?,
                index_at: member.offset + self.offset_of(of, tokio_channel::INDEX)?,
                block: self.tokio_block(of)?,
            },
            _ => return None,
        };
        Some(Step::Slots(Box::new(slots)))
    }

    fn tokio_block(&mut self, receiver: &Type) -> Option<TokioBlock> {
        let (_, pointer) = self.field_at(receiver, tokio_channel::FIRST_BLOCK)?;
        let block = self.program.target_of(pointer)?;
        let (values_at, values) = self.field_at(&block, tokio_channel::VALUES)?;
        let values = self.program.type_of(values);
        let Kind::Array { len: len @ 1..=64 } = values.kind else {
            return None;
        };
        Some(TokioBlock {
            size: block.size,
            start_index_at: self.offset_of(&block, tokio_channel::START_INDEX)?,
            next_at: self.offset_of(&block, tokio_channel::NEXT)?,
            ready_bits_at: self.offset_of(&block, tokio_channel::READY_BITS)?,
            values_at,
            stride: values.size / len,
            len,
        })
    }
}

impl Tracer<'_, '_> {
    /// Notes the vacant slots of the value at `base`.
    pub fn find_vacant_slots(&mut self, slots: &Slots, window: &Window, base: u64) {
        let read = |offset: u64| window.read(base + offset, 8);
        match *slots {
            Slots::Listed { state_at, ref slot } if read(state_at) & channel::IS_READ != 0 => {
                self.vacate(base + slot.start, slot.end - slot.start);
            }
            Slots::Listed { .. } => {}
            Slots::Ring {
                buffer_at,
                len_at,
                stride,
                stamp_at,
            } => {
                let (start, len) = (read(buffer_at), read(len_at));
                if self.is_block(start, len.saturating_mul(stride)) {
                    let ring = self.read_block(start, len * stride);
                    for index in 0..len {
                        let slot = start + index * stride;
                        // Each lap adds an even number to the stamp, so its lowest bit is enough.
                        if (ring.read(slot + stamp_at, 8) ^ index) & 1 == 0 {
                            self.vacate(slot, stride);
                        }
                    }
                }
            }
            Slots::Tokio {
                first_block_at,
                index_at,
                ref block,
            } => self.vacate_tokio_blocks(read(first_block_at), read(index_at), block),
        }
    }

    fn vacate_tokio_blocks(&mut self, mut address: u64, next_index: u64, block: &TokioBlock) {
        let mut seen = HashSet::new();
        while self.is_block(address, block.size) && seen.insert(address) {
            let window = self.read_block(address, block.size);
            let read = |offset: u64| window.read(address + offset, 8);
            for slot in 0..block.len {
                let is_ready = read(block.ready_bits_at) >> slot & 1 == 1;
                if !is_ready || read(block.start_index_at).saturating_add(slot) < next_index {
                    let start = address + block.values_at + slot * block.stride;
                    self.vacate(start, block.stride);
                }
            }
            address = read(block.next_at);
        }
    }

    fn is_block(&self, address: u64, size: u64) -> bool {
        let block = self
            .index
            .find(address)
            .map(|index| self.blocks[index as usize]);
        block.is_some_and(|block| (block.address, block.size) == (address, size))
    }

    fn vacate(&mut self, start: u64, len: u64) {
        match self.vacant.last_mut() {
            Some(last) if last.end == start => last.end += len,
            _ => self.vacant.push(start..start + len),
        }
    }

    /// Needs `drop_edges_of_vacant_slots` to have run.
    pub fn is_vacant(&self, address: u64) -> bool {
        let after = self.vacant.partition_point(|slot| slot.start <= address);
        after > 0 && address < self.vacant[after - 1].end
    }

    /// Call it once all blocks are walked: a channel's slots may be met before its header.
    pub fn drop_edges_of_vacant_slots(&mut self) {
        self.vacant.sort_by_key(|range| range.start);
        let holders = self.vacant.iter().map(|slot| self.index.find(slot.start));
        let mut holders: Vec<_> = holders.flatten().collect();
        holders.dedup();
        for holder in holders {
            if self.states[holder as usize].edge_count == 0 {
                continue;
            }
            let block = self.blocks[holder as usize];
            let hits = self.hits(block.address..block.end(), Alignment::Words).0;
            let in_use = hits.iter().filter(|hit| !self.is_vacant(hit.address));
            let held: HashSet<u32> = in_use.map(|hit| hit.block).collect();
            self.retain_edges(holder, |_, edge| {
                edge.kind() != EdgeKind::Maybe || held.contains(&edge.target)
            });
        }
    }
}
