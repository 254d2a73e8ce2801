//! Adds up the recorded heap for the counters, from a snapshot or from the live table.

use std::ops::Range;
use std::sync::Arc;

use heaplens_analysis::model::heap::{Gaps, HeapState};
use heaplens_analysis::model::heaps::{GLOBAL, Heaps, NATIVE};
use heaplens_analysis::model::stacks::{StackId, Stacks};
use heaplens_analysis::usage::{StackUsage, Usage};
use heaplens_recorder::record;

use super::attribution::AllocatorState;
use crate::capture::stacks::StacksCopy;
use crate::capture::{CaptureError, gaps, heap_names};
use crate::os::malloc::{self, Backing};

/// From this size `malloc` may give a block a mapping of its own.
const MIN_LARGE_BYTES: u64 = 128 << 10;
/// Nothing can allocate during a walk. What does not fit only makes the address map less exact.
const MAX_ADDRESSES: usize = 4096;

#[derive(Default)]
pub(super) struct HeapTotals {
    pub live: Usage,
    pub allocated: Usage,
    pub named_bytes: Option<u64>,
    /// What `malloc` takes for the live blocks, for heaplens's own, and for those of `untracked`.
    pub chunks: u64,
    pub own_chunks: u64,
    pub unlisted_chunks: u64,
    /// Every block of the program is recorded.
    pub is_complete: bool,
    /// Counted at one moment. A walk beside running threads can meet a block twice as it moves.
    pub is_of_one_moment: bool,
    /// Whether the blocks come from `malloc`, and not from mappings of another allocator.
    pub is_in_malloc: bool,
    pub large_blocks: Vec<Range<u64>>,
    /// The address of a block in each megabyte that has one.
    pub sample_addresses: Vec<u64>,
}

/// The live blocks by stack.
pub struct LiveSites {
    stacks: StacksCopy,
    heaps: Heaps,
    /// Ascending by stack, without stacks that hold nothing.
    pub sites: Vec<StackUsage>,
}

impl LiveSites {
    pub fn into_stacks(self) -> Arc<Stacks> {
        Arc::new(self.stacks.to_stacks(self.heaps))
    }
}

impl HeapTotals {
    fn new(allocator: &AllocatorState, gaps: Gaps) -> Self {
        Self {
            is_complete: gaps == Gaps::default(),
            is_in_malloc: allocator.backing != Backing::Other,
            large_blocks: Vec::with_capacity(MAX_ADDRESSES),
            sample_addresses: Vec::with_capacity(MAX_ADDRESSES),
            ..Self::default()
        }
    }

    pub(super) fn of_snapshot(heap: &HeapState, allocator: &AllocatorState) -> Self {
        // A snapshot does not have the allocator's blocks if marks have split them, or if the heap
        // is sampled. The live table does.
        if (!heap.stacks.heaps.list.is_empty() || heap.gaps.sample_interval != 0)
            && let Ok((totals, _)) = Self::of_live_table(allocator)
        {
            return totals;
        }
        let mut totals = Self::new(allocator, heap.gaps);
        totals.own_chunks = allocator.levels.own_chunks;
        totals.unlisted_chunks = allocator.levels.unlisted_chunks;
        totals.is_of_one_moment = true;
        totals.live.blocks = heap.blocks.len() as u64;
        // This loop runs unoptimised over every block, so it makes no call for most.
        let (mut rest, mut megabyte) = (&heap.blocks[..], 0);
        while let [block, later @ ..] = rest {
            totals.live.bytes += block.size;
            totals.chunks += malloc::usual_chunk(block.size);
            if block.size >= MIN_LARGE_BYTES || block.address >> 20 != megabyte {
                megabyte = block.address >> 20;
                totals.note_address(block.address, block.size);
            }
            rest = later;
        }
        for site in &heap.stacks.totals {
            totals.allocated.bytes = totals.allocated.bytes.wrapping_add(site.bytes);
            totals.allocated.blocks += site.blocks;
        }
        totals
    }

    pub(super) fn of_live_table(
        allocator: &AllocatorState,
    ) -> Result<(Self, LiveSites), CaptureError> {
        let mut totals = Self::new(allocator, gaps());
        let stacks = StacksCopy::take(None)?;
        let heaps = heap_names()?;
        let mut heap_of = vec![GLOBAL; stacks.node_count()];
        for tag in &heaps.tags {
            if let Some(heap) = heap_of.get_mut(tag.stack.index()) {
                *heap = tag.heap;
            }
        }
        let (heap_of, mut named_bytes) = (&heap_of[..], 0);
        let mut held = vec![Usage::default(); stacks.node_count()];
        let (by_stack, stack_count) = (&mut held[..], stacks.node_count());
        let mut megabyte = 0;
        let walked = record::for_each_block_rolling(|address, record| {
            let stack = record.stack as usize;
            let (bytes, blocks) = record.estimate(address);
            if stack < stack_count {
                by_stack[stack].bytes += bytes;
                by_stack[stack].blocks += blocks;
                // Native blocks are left out: all that is in use and not Rust's counts as C code's.
                match heap_of[stack] {
                    GLOBAL => {}
                    NATIVE => return,
                    _ => return named_bytes += record.size,
                }
            }
            // Not from its header: C code may have freed the block, and its page be gone.
            let chunk = malloc::usual_chunk(record.size);
            if record.is_listed() {
                totals.live.bytes += bytes;
                totals.live.blocks += blocks;
                totals.chunks += bytes + (chunk - record.size) * blocks;
            } else if record.is_own() {
                totals.own_chunks += chunk;
            } else {
                totals.unlisted_chunks += chunk;
            }
            if address != 0 && (record.size >= MIN_LARGE_BYTES || address >> 20 != megabyte) {
                megabyte = address >> 20;
                totals.note_address(address as u64, record.size);
            }
        });
        walked.ok_or(CaptureError::InsideRecorder)?;
        // What this function allocated came after the allocator gave its figures.
        let since = (record::levels().own_chunks).saturating_sub(allocator.levels.own_chunks);
        totals.own_chunks = totals.own_chunks.saturating_sub(since);
        totals.sample_addresses.sort_unstable();
        totals.named_bytes = heaps.has_caches().then_some(named_bytes);

        let mut sites = Vec::new();
        stacks.for_each_row(|row| {
            let (stack, live) = (StackId(row.stack), held[row.stack as usize]);
            if heap_of[stack.index()] == GLOBAL {
                totals.allocated.bytes = totals.allocated.bytes.wrapping_add(row.bytes);
                totals.allocated.blocks += row.blocks;
            }
            if live.blocks != 0 {
                sites.push(StackUsage { stack, live });
            }
        });
        let by_stack = LiveSites {
            stacks,
            heaps,
            sites,
        };
        Ok((totals, by_stack))
    }

    /// Never allocates.
    fn note_address(&mut self, address: u64, size: u64) {
        if self.sample_addresses.len() < MAX_ADDRESSES {
            self.sample_addresses.push(address);
        }
        if size >= MIN_LARGE_BYTES && self.large_blocks.len() < MAX_ADDRESSES {
            self.large_blocks.push(address..address + size);
        }
    }
}
