//! Copies the recorder's tables into a `HeapState`.

use std::cmp::Reverse;
use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use heaplens_analysis::model::heap::{Block, BlockOwner, Gaps, HeapState, Moment};
use heaplens_analysis::model::heaps::{Heaps, NATIVE};
use heaplens_analysis::model::stacks::StackId;
use heaplens_common::sampling::estimate;
use heaplens_recorder::record::{self, LockedRecorder, Record, STATUS, ThreadRecord};

use super::heaps::{HeapLengths, HeapsCopy, heap_names};
use super::owners::{self, ScopeRow};
use super::stacks::{StackLengths, StacksCopy};
use super::{CaptureError, freeze, memory_needs, reserve_with_margin};
use crate::os;

const _: () = assert!(os::TICK.as_nanos() == Block::AGE_TICK.as_nanos());

/// Flags the owner of a sampled block, until `give_samples_owners` gives it one with `is_sampled`.
const SAMPLED: u32 = 1 << 31;
/// The wait for an unfinished `realloc` starts at 1 ms and doubles, so this allows 127 ms in all.
const MAX_RETRIES: u32 = 7;

/// Fails unless a tracker sees all that Rust allocates.
pub fn require_tracker() -> Result<(), CaptureError> {
    if !record::is_installed() {
        return Err(CaptureError::NotInstalled);
    }
    // This function is not generic, so the standard library's own copy of it runs.
    let in_std = || drop(black_box(Path::new(black_box("probe")).to_path_buf()));
    record::is_tracked(&in_std)
        .then_some(())
        .ok_or(CaptureError::Bypassed)
}

/// Everything that is live now, in the whole process.
pub fn heap_state() -> Result<HeapState, CaptureError> {
    require_tracker()?;
    record::own_memory(|| {
        let mut copy = RecorderCopy::take()?;
        // A block whose `realloc` has given its memory away has no known address until that call
        // returns. The wait is bounded, since the thread may be stopped.
        for retry in 0..MAX_RETRIES {
            if !copy.drop_stale_moves() {
                break;
            }
            drop(copy);
            std::thread::sleep(Duration::from_millis(1 << retry));
            copy = RecorderCopy::take()?;
        }
        let mut state = copy.into_state();
        state.stacks.heaps.shrink_caches(&mut state.blocks);
        Ok(state)
    })
}

/// The stacks with the totals of one scope, and no blocks. `None` if the scope has no totals, or no
/// longer. Call it inside `own_memory`.
pub fn scope_totals(scope: record::ScopePart) -> Result<Option<HeapState>, CaptureError> {
    let copy = StacksCopy::take(Some(scope))?;
    // A scope's table always has a peak.
    if copy.peak_tick.is_none() {
        return Ok(None);
    }
    let stacks = Arc::new(copy.to_stacks(heap_names()?));
    let moment = moment(0, os::coarse_tick());
    Ok(Some(HeapState::without_blocks(
        moment,
        Gaps::default(),
        stacks,
    )))
}

/// Whether none of `blocks` has been freed. One that has was not lost: some thread still had it.
pub fn are_still_live(blocks: &[Block]) -> Result<bool, CaptureError> {
    let now = heap_state()?.blocks;
    Ok(blocks.iter().all(|then| {
        // Of the blocks at one address, the last is the one that is handed out.
        let end = now.partition_point(|block| block.address <= then.address);
        let found = now[..end].last();
        found.is_some_and(|block| block.identity() == then.identity())
    }))
}

/// What the recorder has missed so far.
pub fn gaps() -> Gaps {
    let count = |counter: &AtomicUsize| counter.load(Ordering::Relaxed) as u64;
    Gaps {
        paused: STATUS.is_paused(),
        pauses: count(&STATUS.pauses),
        missed_allocations: count(&STATUS.missed_allocations),
        missed_frees: count(&STATUS.missed_frees),
        sample_interval: record::sample_interval(),
    }
}

/// How long each list of a copy must be. Nothing can be allocated while the recorder is locked, so
/// they are reserved first.
pub(super) struct Lengths {
    blocks: usize,
    moving: usize,
    stacks: StackLengths,
    owners: usize,
    threads: usize,
    scopes: usize,
    heaps: HeapLengths,
}

impl Lengths {
    pub fn without_blocks(recorder: &LockedRecorder) -> Self {
        let mut moving = 0;
        recorder.for_each_moving_block(|_, _| moving += 1);
        Self {
            blocks: moving,
            moving,
            stacks: StackLengths::of(recorder, None),
            owners: recorder.owners().len(),
            threads: recorder.threads().len(),
            scopes: recorder.scopes().len(),
            heaps: HeapLengths::of(recorder),
        }
    }

    /// A generous estimate of what is allocated after the copy, for the state and its counters.
    fn bytes_of_state(&self) -> u64 {
        let nested = match self.heaps.marks() {
            0 => 0,
            marks => self.blocks + marks,
        };
        let named = self.threads + self.scopes;
        let stacks = self.stacks.nodes as u64 * 64 + self.stacks.rows as u64 * 256;
        nested as u64 * 56 + stacks + self.owners as u64 * 64 + named as u64 * 400
    }
}

#[derive(Default)]
pub(super) struct RecorderCopy {
    /// Ascending by address.
    pub blocks: Vec<Block>,
    moving: Vec<Block>,
    stacks: StacksCopy,
    owners: Vec<BlockOwner>,
    pub threads: Vec<ThreadRecord>,
    scopes: Vec<ScopeRow>,
    heaps: HeapsCopy,
    epoch: u32,
    pub tick: u32,
    gaps: Gaps,
}

impl RecorderCopy {
    pub fn has_capacity(&self, needed: &Lengths) -> bool {
        self.blocks.capacity() >= needed.blocks
            && self.moving.capacity() >= needed.moving
            && self.stacks.has_capacity(needed.stacks)
            && self.owners.capacity() >= needed.owners
            && self.threads.capacity() >= needed.threads
            && self.scopes.capacity() >= needed.scopes
            && self.heaps.has_capacity(needed.heaps)
    }

    pub fn reserve(&mut self, needed: &Lengths) -> Result<(), CaptureError> {
        /// Even an empty list gets a margin, since any thread can add to it.
        fn reserve<T>(list: &mut Vec<T>, len: usize) -> Result<(), CaptureError> {
            *list = Vec::new();
            reserve_with_margin(list, len.max(1))
        }
        reserve(&mut self.blocks, needed.blocks)?;
        reserve(&mut self.moving, needed.moving)?;
        self.stacks.reserve(needed.stacks)?;
        reserve(&mut self.owners, needed.owners)?;
        reserve(&mut self.threads, needed.threads)?;
        reserve(&mut self.scopes, needed.scopes)?;
        self.heaps.reserve(needed.heaps)?;
        memory_needs::require(|| needed.bytes_of_state())
    }

    /// Copies the whole recorder at one moment.
    fn take() -> Result<Self, CaptureError> {
        let mut copy = Self::default();
        loop {
            let mut recorder = freeze()?;
            let mut needed = Lengths::without_blocks(&recorder);
            needed.blocks += recorder.block_count();
            if copy.has_capacity(&needed) {
                copy.fill_without_blocks(&mut recorder);
                recorder.list_blocks(&mut copy.blocks, |blocks, address, record| {
                    add_block(blocks, address, record, copy.tick)
                });
                return Ok(copy);
            }
            drop(recorder);
            copy.reserve(&needed)?;
            // Page faults under the recorder's locks would hold up every thread that allocates.
            os::populate(&mut copy.blocks.spare_capacity_mut()[..needed.blocks]);
        }
    }

    /// Drops each block in `realloc` whose old memory is already part of a newer block, and
    /// returns whether there was one.
    fn drop_stale_moves(&mut self) -> bool {
        let end = |block: &Block| block.address + block.size.max(1);
        let mut moving = std::mem::take(&mut self.moving);
        // Newest first: the block that took the memory may be in `realloc` too.
        moving.sort_by_key(|block| (Reverse(block.epoch), block.age_ticks));
        for old in &moving {
            let starts_below = |block: &Block| block.address < end(old);
            let nearest = self.blocks[..self.blocks.partition_point(starts_below)].last();
            let mut others = nearest.into_iter().chain(&self.moving);
            if !others.any(|block| starts_below(block) && old.address < end(block)) {
                self.moving.push(*old);
            }
        }
        self.moving.len() < moving.len()
    }

    pub fn fill_without_blocks(&mut self, recorder: &mut LockedRecorder) {
        self.epoch = recorder.next_epoch();
        self.tick = os::coarse_tick();
        self.gaps = gaps();
        recorder.for_each_moving_block(|address, record| {
            add_block(&mut self.moving, address, record, self.tick)
        });
        self.stacks.fill(recorder, None);
        self.owners.extend(recorder.owners().map(owners::owner));
        self.scopes.extend(
            recorder
                .scopes()
                .iter()
                .map(|scope| ScopeRow::of(scope, recorder)),
        );
        self.threads.extend_from_slice(recorder.threads());
        self.heaps.fill(recorder, self.tick);
    }

    fn give_samples_owners(&mut self) {
        let count = self.owners.len();
        self.owners.extend_from_within(..);
        for owner in &mut self.owners[count..] {
            owner.is_sampled = true;
        }
        let blocks = self.blocks.iter_mut().chain(&mut self.moving);
        for block in blocks.filter(|block| block.owner >= SAMPLED) {
            block.owner = block.owner - SAMPLED + count as u32;
        }
    }

    /// Adds the unsampled blocks that the native samples represent to their heap's totals.
    fn add_unsampled_native(&self, heaps: &mut Heaps) {
        for block in &self.blocks {
            if self.owners[block.owner as usize].is_sampled && heaps.id_of(block.stack) == NATIVE {
                let (bytes, blocks) =
                    estimate(block.size, self.gaps.sample_interval, block.address);
                // The native heap has the lowest id, so it comes first.
                let native = &mut heaps.list[0];
                native.used_bytes += bytes - block.size;
                native.used_blocks += blocks - 1;
            }
        }
    }

    /// The cached blocks of named heaps keep their whole size: see `Heaps::parents`.
    pub fn into_state(mut self) -> HeapState {
        self.drop_stale_moves();
        if self.gaps.sample_interval != 0 {
            self.give_samples_owners();
        }
        let mut heaps = std::mem::take(&mut self.heaps).into_heaps(&mut self.blocks);
        for block in std::mem::take(&mut self.moving) {
            let is_below = |other: &Block| other.address < block.address;
            let index = self.blocks.partition_point(is_below);
            self.blocks.insert(index, block);
        }
        if self.gaps.sample_interval != 0 && heaps.tracks_native() {
            self.add_unsampled_native(&mut heaps);
        }
        let (threads, scopes) =
            owners::in_use(&self.blocks, &mut self.owners, &self.threads, &self.scopes);
        HeapState {
            moment: moment(self.epoch, self.tick),
            label: None,
            process: None,
            gaps: self.gaps,
            blocks: self.blocks,
            owners: self.owners,
            threads,
            scopes,
            stacks: Arc::new(self.stacks.to_stacks(heaps)),
        }
    }
}

#[inline(always)]
fn add_block(blocks: &mut Vec<Block>, address: usize, record: Record, now: u32) {
    if record.is_listed() {
        let mut block = block(address, record, now);
        block.owner |= if record.is_sample() { SAMPLED } else { 0 };
        blocks.push(block);
    }
}

#[inline(always)]
pub(super) fn block(address: usize, record: Record, now: u32) -> Block {
    Block {
        address: address as u64,
        size: record.size,
        stack: StackId(record.stack),
        owner: record.owner_index() as u32,
        epoch: record.epoch,
        age_ticks: now.wrapping_sub(record.tick),
    }
}

fn moment(epoch: u32, tick: u32) -> Moment {
    Moment {
        run: run_id(),
        process_id: std::process::id(),
        epoch,
        time: SystemTime::now(),
        uptime: os::TICK * tick.wrapping_sub(STATUS.first_tick.load(Ordering::Relaxed)),
    }
}

/// Random, and different in a forked child, whose ids go their own way.
fn run_id() -> u64 {
    static SEED: AtomicUsize = AtomicUsize::new(0);
    let random = RandomState::new().hash_one(SystemTime::now()) as usize | 1;
    let seed = SEED.compare_exchange(0, random, Ordering::Relaxed, Ordering::Relaxed);
    let forks = STATUS.forks.load(Ordering::Relaxed) as u64;
    seed.err().unwrap_or(random) as u64 ^ u64::from(std::process::id()) << 32 ^ forks << 1
}
