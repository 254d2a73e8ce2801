//! The moment of the capture: freeze the recorder, stop the threads, copy, and let all go on.
//!
//! Nothing may allocate meanwhile. So each list is reserved first, and all starts again if one has
//! filled up.

use std::ops::Range;
use std::time::{Duration, Instant};

use heaplens_analysis::model::address_map::RegionKind;
use heaplens_analysis::model::heap::Block;
use heaplens_recorder::record::{self, LockedRecorder, OwnPages};

use crate::capture::process::ranges::Ranges;
use crate::capture::process::reallocs::{STAYED_INSIDE, freeze_between_reallocs, is_reallocating};
use crate::capture::recorder::{Lengths, RecorderCopy, block};
use crate::capture::{CaptureError, freeze};
use crate::os::interface::{Chunk, Region, STACK_POINTER, Thread};
use crate::os::sleep_micros;
use crate::os::system::heap::Heap;
use crate::os::system::modules::Modules;
use crate::os::system::threads::{RED_ZONE, Stopper};
use crate::os::system::{memory, regions};

/// A thread that is starting or ending cannot always be stopped.
const MAX_STOP_ATTEMPTS: u32 = 5;
/// A block of heaplens's own of this size is not worth copying. Those of the known heap are smaller.
const MIN_SKIPPED_BYTES: u64 = 16 << 10;
/// How many of each thing but blocks there is room for at first.
const FIRST_ROOM: usize = 4096;

pub(super) struct Paused {
    pub copy: RecorderCopy,
    pub memory: OwnPages,
    pub lists: Lists,
    pub unlisted_blocks: Ranges,
    pub stopper: Stopper,
    pub incomplete: Vec<String>,
    pub length: Duration,
}

/// A part of the process that is in the copy.
pub(super) struct Piece {
    pub range: Range<u64>,
    /// Where it is in the copy. `None` if it could not be read.
    pub offset: Option<usize>,
}

pub(super) struct Lists {
    blocks: Vec<Block>,
    /// The live blocks that are not listed, and whether each is heaplens's own. Ascending.
    pub other_blocks: Vec<(Range<u64>, bool)>,
    /// Those that may have pointers written to them. Ascending, with like neighbours joined.
    pub regions: Vec<Region>,
    /// From before the threads were stopped, and from after.
    pub chunks: Vec<Chunk>,
    /// What is not copied: heaplens's own memory, and the dead parts of stacks.
    pub holes: Ranges,
    /// Ascending.
    pub pieces: Vec<Piece>,
}

fn push<T>(list: &mut Vec<T>, item: T) {
    if !is_full(list) {
        list.push(item);
    }
}

fn is_full<T>(list: &Vec<T>) -> bool {
    list.len() == list.capacity()
}

pub(super) fn copy_process(modules: &Modules, caller: &Thread) -> Result<Paused, CaptureError> {
    let mut copy = RecorderCopy::default();
    let (mut length, mut room, mut stops) = (Duration::ZERO, FIRST_ROOM, 0);
    let max_bytes = memory::spare_bytes().unwrap_or(u64::MAX);
    loop {
        let frozen = freeze()?;
        let (needed, block_count) = (Lengths::without_blocks(&frozen), frozen.block_count());
        drop(frozen);
        copy.reserve(&needed)?;
        let mut lists = Lists::reserve(block_count, room)?;
        let mut stopper = Stopper::prepare();

        let start = Instant::now();
        let mut frozen = freeze_between_reallocs(&mut copy)?;
        // Not before the freeze: a thread that holds a lock of the recorder may need the heap's.
        let heap = Heap::lock();
        heap.for_each_chunk(&mut |chunk| push(&mut lists.chunks, chunk));
        let stopped = stopper.stop();
        copy.fill_without_blocks(&mut frozen);
        lists.add_blocks(&frozen, copy.tick);
        lists.choose_pieces(modules, caller, &stopper);
        let memory = lists.copy_pieces(max_bytes);
        // The kernel can start a worker by itself.
        let is_complete = stopped.is_some() && stopper.stop() == stopped;
        stopper.resume();
        heap.for_each_chunk(&mut |chunk| push(&mut lists.chunks, chunk));
        heap.unlock();
        let was_reallocating = is_reallocating(&frozen);
        drop(frozen);
        length += start.elapsed();

        if lists.is_any_full() {
            room *= 8;
            continue;
        }
        let memory = memory.ok_or(CaptureError::OutOfMemory)?;
        stops += 1;
        if !is_complete && stops < MAX_STOP_ATTEMPTS {
            drop(memory);
            sleep_micros(stops * 1000);
            continue;
        }
        let doubts = [
            (was_reallocating, STAYED_INSIDE),
            (!is_complete, "not every thread could be stopped"),
            (
                lists.has_missed_a_region(),
                "part of the program's memory could not be read",
            ),
        ];
        let doubts = doubts.into_iter().filter(|&(applies, _)| applies);
        let unlisted = lists.other_blocks.iter().filter(|(_, is_own)| !is_own);
        copy.blocks = std::mem::take(&mut lists.blocks);
        return Ok(Paused {
            unlisted_blocks: unlisted.map(|(range, _)| range.clone()).collect(),
            incomplete: doubts.map(|(_, doubt)| doubt.to_owned()).collect(),
            copy,
            memory,
            lists,
            stopper,
            length,
        });
    }
}

impl Lists {
    fn reserve(block_count: usize, room: usize) -> Result<Self, CaptureError> {
        fn list<T>(capacity: usize) -> Result<Vec<T>, CaptureError> {
            let mut list = Vec::new();
            (list.try_reserve_exact(capacity)).map_err(|_| CaptureError::OutOfMemory)?;
            Ok(list)
        }
        let blocks = block_count + block_count / 8 + room;
        Ok(Self {
            blocks: list(blocks)?,
            other_blocks: list(blocks)?,
            regions: list(room)?,
            chunks: list(2 * (blocks + room))?,
            holes: list(room)?,
            pieces: list(2 * room)?,
        })
    }

    fn is_any_full(&self) -> bool {
        is_full(&self.blocks)
            || is_full(&self.other_blocks)
            || is_full(&self.regions)
            || is_full(&self.chunks)
            || is_full(&self.holes)
            || is_full(&self.pieces)
    }

    /// A library that has been unloaded since it was listed is no loss.
    fn has_missed_a_region(&self) -> bool {
        let mut missed = self.pieces.iter().filter(|piece| piece.offset.is_none());
        missed.any(|Piece { range, .. }| {
            let overlaps = |it: &Region| it.range.start < range.end && range.start < it.range.end;
            self.regions.iter().any(overlaps)
        })
    }

    fn add_blocks(&mut self, frozen: &LockedRecorder, now: u32) {
        frozen.for_each_block(|address, record| {
            if record.is_listed() {
                return push(&mut self.blocks, block(address, record, now));
            }
            let range = address as u64..address as u64 + record.size;
            if record.is_own() && record.size >= MIN_SKIPPED_BYTES {
                push(&mut self.holes, range.clone());
            }
            push(&mut self.other_blocks, (range, record.is_own()));
        });
        // The recorder visits the highest address first.
        self.blocks.reverse();
        self.other_blocks.reverse();
    }

    fn choose_pieces(&mut self, modules: &Modules, caller: &Thread, stopper: &Stopper) {
        regions::for_each(&mut |region| self.add_region(region));
        for mapping in record::own_mappings() {
            push(&mut self.holes, mapping.start as u64..mapping.end as u64);
        }
        let lowest = caller.registers.general[STACK_POINTER] - RED_ZONE;
        for (lowest, control_block) in stopper
            .places()
            .chain([(lowest, caller.control_block.clone())])
        {
            let stack =
                region_at(&self.regions, lowest).filter(|region| region.kind == RegionKind::Stack);
            if let Some(stack) = stack {
                push(&mut self.holes, stack.range.start..lowest & !7);
            }
            add_piece(&mut self.pieces, control_block);
        }
        self.holes.sort_unstable_by_key(|hole| hole.start);
        let mut holes = &self.holes[..];
        for region in &self.regions {
            for_each_touched(region.range.clone(), &mut |mut part| {
                while let [hole, later @ ..] = holes
                    && hole.start < part.end
                {
                    add_piece(&mut self.pieces, part.start..hole.start);
                    part.start = part.start.max(hole.end);
                    if hole.end > part.end {
                        break;
                    }
                    holes = later;
                }
                add_piece(&mut self.pieces, part);
            });
        }
        for statics in modules.list.iter().flat_map(|module| &module.data) {
            add_piece(&mut self.pieces, statics.clone());
        }
        if !is_full(&self.pieces) {
            self.pieces.sort_unstable_by_key(|piece| piece.range.start);
            self.pieces.dedup_by(|next, last| {
                let overlaps = next.range.start < last.range.end;
                if overlaps {
                    last.range.end = last.range.end.max(next.range.end);
                }
                overlaps
            });
        }
    }

    fn add_region(&mut self, region: Region) {
        let may_have_pointers = !matches!(region.kind, RegionKind::Code | RegionKind::File)
            || matches!(region.permissions, [_, b'w', _, b'p']);
        if !may_have_pointers || region.permissions[0] != b'r' {
            return;
        }
        match self.regions.last_mut() {
            Some(last) if last.range.end == region.range.start && last.kind == region.kind => {
                last.range.end = region.range.end;
            }
            _ => push(&mut self.regions, region),
        }
    }

    /// `None` if there is no memory for the copy.
    fn copy_pieces(&mut self, max_bytes: u64) -> Option<OwnPages> {
        let len = |piece: &Piece| piece.range.end - piece.range.start;
        let bytes =
            Some(self.pieces.iter().map(len).sum::<u64>()).filter(|&bytes| bytes <= max_bytes)?;
        let (mut copy, mut offset) = (OwnPages::new(bytes as usize)?, 0);
        for piece in &mut self.pieces {
            let end = offset + len(piece) as usize;
            let is_read = memory::read(piece.range.start, &mut copy[offset..end]);
            (piece.offset, offset) = (is_read.then_some(offset), end);
        }
        Some(copy)
    }
}

fn add_piece(pieces: &mut Vec<Piece>, range: Range<u64>) {
    if !range.is_empty() {
        let offset = None;
        push(pieces, Piece { range, offset });
    }
}

pub(super) fn region_at(regions: &[Region], address: u64) -> Option<&Region> {
    let found = regions.get(regions.partition_point(|region| region.range.end <= address));
    found.filter(|region| region.range.start <= address)
}

/// Visits the parts of a region that may not be all zeros, ascending.
fn for_each_touched(range: Range<u64>, visit: &mut dyn FnMut(Range<u64>)) {
    const PAGES_PER_CALL: u64 = 256;
    let page = regions::page_bytes();
    let (mut flags, mut run_start) = ([0; PAGES_PER_CALL as usize], range.start);
    for start in range.clone().step_by((PAGES_PER_CALL * page) as usize) {
        let flags = &mut flags[..((range.end - start) / page).min(PAGES_PER_CALL) as usize];
        if !regions::find_touched(start, flags) {
            continue;
        }
        // This loop runs unoptimised over gigabytes, so it makes no call for most pages.
        let (mut rest, mut address) = (&*flags, start);
        while let [flag, later @ ..] = rest {
            if *flag == 0 {
                if run_start < address {
                    visit(run_start..address);
                }
                run_start = address + page;
            }
            (rest, address) = (later, address + page);
        }
    }
    visit(run_start..range.end);
}
