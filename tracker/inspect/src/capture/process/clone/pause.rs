//! The moment of the capture: freeze the recorder, stop the threads, clone, and let all go on.

use std::time::{Duration, Instant};

use heaplens_analysis::model::heap::Block;
use heaplens_recorder::record::{self, LockedRecorder};

use super::layout::{AddressSpace, Layout};
use super::ranges::Ranges;
use super::threads::OtherThread;
use super::uncopied::Uncopied;
use crate::capture::process::reallocs::{STAYED_INSIDE, freeze_between_reallocs, is_reallocating};
use crate::capture::recorder::{Lengths, RecorderCopy, block};
use crate::capture::{CaptureError, Threads, freeze, memory_needs};
use crate::os;
use crate::os::linux::suspend::child::{Channel, Child, List, Server};
use crate::os::linux::suspend::stop::{StopError, StopOutcome, StopState, Stopper, ThreadToStop};
use crate::os::linux::suspend::sys::{self, File};
use crate::os::linux::suspend::{BlockedSignals, tasks};

const MAX_STOP_ATTEMPTS: u32 = 5;

// SAFETY: the numbers are less than `SLOTS`, and 0 names no other list.
const BLOCKS: List<Block> = unsafe { List::new(0) };
// SAFETY: 1 names no other list.
const MAPS: List<u8> = unsafe { List::new(1) };
// SAFETY: 2 names no other list.
const PROGRAM_BREAK: List<u64> = unsafe { List::new(2) };
// SAFETY: 3 names no other list.
const UNLISTED: List<[u64; 2]> = unsafe { List::new(3) };
// SAFETY: 4 names no other list.
const OTHER_BLOCKS: List<[u64; 2]> = unsafe { List::new(4) };
// SAFETY: 5 names no other list.
const OWN_MAPPINGS: List<[u64; 2]> = unsafe { List::new(5) };

pub(super) struct Paused {
    pub child: Child,
    /// Without its blocks until `receive_lists`.
    pub copy: RecorderCopy,
    block_count: usize,
    pub others: Vec<OtherThread>,
    pub incomplete: Vec<String>,
    pub length: Duration,
    uncopied: Uncopied,
    was_paused: bool,
}

pub(super) fn clone_process(threads: Threads) -> Result<Paused, CaptureError> {
    let refused = |error: std::io::Error| CaptureError::CloneRefused(error.raw_os_error());
    let mut copy = RecorderCopy::default();
    let (mut length, mut stops) = (Duration::ZERO, 0);
    loop {
        let mut incomplete = Vec::new();
        let is_alone = is_only_thread();
        let mut stopper = match threads {
            Threads::Stopped if !is_alone => Stopper::prepare(),
            _ => Err(StopError::NotWanted),
        };
        // It takes time, and only a proof of loss needs it.
        let was_paused = is_alone || stopper.is_ok();
        let mut uncopied = was_paused.then(Uncopied::find).unwrap_or_default();
        let channel = Channel::new().map_err(refused)?;
        let needed = Lengths::without_blocks(&freeze()?);
        copy.reserve(&needed)?;

        let start = Instant::now();
        let mut frozen = freeze_between_reallocs(&mut copy)?;
        // Not before the freeze: a garbage collector may have stopped a thread that holds a lock of
        // the recorder, and be waiting for this thread to answer its signal.
        let signals = BlockedSignals::new();
        let outcome = stopper
            .as_mut()
            .map_or(StopOutcome::Complete, Stopper::stop);
        stops += 1;
        let cloned = (outcome == StopOutcome::Complete || stops == MAX_STOP_ATTEMPTS).then(|| {
            copy.fill_without_blocks(&mut frozen);
            uncopied.copy();
            let send = |server: &Server<'_>| send_lists(server, &frozen, copy.tick);
            let child = Child::spawn(channel, &signals, send);
            (child, frozen.block_count(), is_reallocating(&frozen))
        });
        if let Ok(stopper) = &mut stopper {
            stopper.resume();
        }
        drop(frozen);
        length += start.elapsed();
        drop(signals);

        let Some((child, block_count, was_reallocating)) = cloned else {
            continue;
        };
        if was_reallocating {
            incomplete.push(STAYED_INSIDE.to_owned());
        }
        if outcome != StopOutcome::Complete {
            incomplete.push("not every thread could be stopped".to_owned());
        }
        let others = match stopper {
            Ok(stopper) => stopped_threads(&stopper, &copy, &mut incomplete),
            Err(_) if is_alone => Vec::new(),
            Err(reason) => {
                let caller = u64::from(sys::thread_id());
                incomplete.push(format!("other threads were not stopped: {reason}"));
                running_threads(&copy, |id| id != caller)
            }
        };
        return Ok(Paused {
            child: child.map_err(refused)?,
            copy,
            block_count,
            others,
            incomplete,
            length,
            uncopied,
            was_paused,
        });
    }
}

fn is_only_thread() -> bool {
    let mut count = 0;
    tasks::for_each(|_| count += 1) == Some(true) && count == 1
}

/// Runs in the child, where the recorder stays frozen while the program goes on.
fn send_lists(server: &Server<'_>, frozen: &LockedRecorder, now: u32) {
    let (mut blocks, mut unlisted) = (server.sender(&BLOCKS), server.sender(&UNLISTED));
    let mut others = server.sender(&OTHER_BLOCKS);
    frozen.for_each_block(|address, record| {
        if record.is_listed() {
            return blocks.send(block(address, record, now));
        }
        let range = [address as u64, address as u64 + record.size];
        others.send(range);
        if !record.is_own() {
            unlisted.send(range);
        }
    });
    let mut mappings = server.sender(&OWN_MAPPINGS);
    record::own_mappings().for_each(|range| mappings.send([range.start as u64, range.end as u64]));
    server.sender(&PROGRAM_BREAK).send(sys::program_break());
    let (mut maps, mut buffer) = (server.sender(&MAPS), [0; 1024]);
    if let Some(file) = File::open(c"/proc/self/maps") {
        while let Some(text @ [_, ..]) = file.read(&mut buffer) {
            text.iter().for_each(|&byte| maps.send(byte));
        }
    }
}

impl Paused {
    /// Fills in the blocks, and returns the address space and the unlisted blocks.
    pub fn receive_lists(&mut self) -> Result<(AddressSpace, Ranges), CaptureError> {
        let (mut space, mut unlisted, mut maps) = (AddressSpace::default(), Vec::new(), Vec::new());
        let blocks = &mut self.copy.blocks;
        if blocks.try_reserve_exact(self.block_count + 64).is_err() {
            return Err(CaptureError::OutOfMemory);
        }
        // For the other lists, and for the copy of the blocks that marks are fitted into.
        memory_needs::require(|| self.block_count as u64 * 64)?;
        self.child.receive_lists(|piece| {
            let ranges =
                |list: &List<[u64; 2]>| piece.of(list).iter().map(|&[start, end]| start..end);
            blocks.extend_from_slice(piece.of(&BLOCKS));
            unlisted.extend(ranges(&UNLISTED));
            space.other_blocks.extend(ranges(&OTHER_BLOCKS));
            space.own_mappings.extend(ranges(&OWN_MAPPINGS));
            if let [address] = *piece.of(&PROGRAM_BREAK) {
                space.program_break = address;
            }
            maps.extend_from_slice(piece.of(&MAPS));
        });
        if self.child.has_failed() {
            return Err(CaptureError::CloneLost);
        }
        // The recorder visits the highest address first.
        blocks.reverse();
        unlisted.reverse();
        space.other_blocks.reverse();
        space.layout = Layout::parse(&maps, &self.uncopied)
            .ok_or(CaptureError::NotAvailable("/proc/self/maps cannot be read"))?;
        space.uncopied = std::mem::take(&mut self.uncopied);
        space.was_paused = self.was_paused;
        Ok((space, unlisted))
    }
}

fn stopped_threads(
    stopper: &Stopper,
    copy: &RecorderCopy,
    incomplete: &mut Vec<String>,
) -> Vec<OtherThread> {
    // The id of a thread that has exited may be a new one's by now.
    let running = copy.threads.iter().filter(|thread| !thread.exited);
    let mut known: Vec<_> = running.map(|thread| thread.os_id).collect();
    known.sort_unstable();
    let mut threads = Vec::new();
    for &ThreadToStop { id, state, .. } in &stopper.threads {
        match state {
            StopState::Stopped(answer) => threads.push(OtherThread::Stopped {
                answer,
                has_started: known.binary_search(&id.into()).is_ok(),
            }),
            StopState::Refused(reason) => {
                let name = os::thread_name(id.into()).unwrap_or_default();
                incomplete.push(format!("thread {id} {name:?} was not stopped: {reason}"));
                threads.extend(running_threads(copy, |other| other == u64::from(id)));
            }
            StopState::Unexamined | StopState::New | StopState::Signalled | StopState::Ignored => {}
        }
    }
    threads
}

fn running_threads(copy: &RecorderCopy, is_wanted: impl Fn(u64) -> bool) -> Vec<OtherThread> {
    let others = copy.threads.iter().filter(|thread| is_wanted(thread.os_id));
    let running = others.filter(|thread| !thread.exited);
    running
        .map(|thread| OtherThread::Running {
            id: thread.os_id as u32,
            handle: thread.handle as u64,
            stack_pointer: tasks::waiting(thread.os_id as u32).map(|call| call.stack_pointer),
        })
        .collect()
}
