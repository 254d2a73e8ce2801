//! The moment of the capture: freeze the recorder, stop the threads, clone, and let all go on.

use std::ops::Range;
use std::time::{Duration, Instant};

use heaplens_analysis::model::heap::Block;
use heaplens_recorder::record::{self, Frozen, HeldReallocs};

use super::threads::OtherThread;
use crate::capture::recorder::{Lengths, RecorderCopy, block};
use crate::capture::{CaptureError, Threads, room};
use crate::os::linux::freeze::child::{Channel, Child, List, Server};
use crate::os::linux::freeze::stop::{Outcome, Refusal, State, Stopper, Target};
use crate::os::linux::freeze::sys::{self, File};
use crate::os::linux::freeze::{BlockedSignals, tasks};
use crate::os::{self, sleep_micros};

const MAX_STOPS: u32 = 5;
/// Each is a little longer than the last: two seconds in all.
const MAX_WAITS_FOR_REALLOC: u32 = 200;

// SAFETY: the numbers differ.
const BLOCKS: List<Block> = unsafe { List::new(0) };
// SAFETY: as above.
const UNLISTED: List<[u64; 2]> = unsafe { List::new(1) };
// SAFETY: as above.
const MAPS: List<u8> = unsafe { List::new(2) };
// SAFETY: as above.
const OTHER_BLOCKS: List<[u64; 2]> = unsafe { List::new(3) };
// SAFETY: as above.
const OWN_MAPPINGS: List<[u64; 2]> = unsafe { List::new(4) };
// SAFETY: as above.
const PROGRAM_BREAK: List<u64> = unsafe { List::new(5) };

pub(super) struct Paused {
    pub child: Child,
    /// Without its blocks until `receive_lists`.
    pub copy: RecorderCopy,
    block_count: usize,
    pub others: Vec<OtherThread>,
    pub incomplete: Vec<String>,
    pub length: Duration,
}

/// What the child sends besides the blocks.
#[derive(Default)]
pub(super) struct Lists {
    pub unlisted: Vec<Range<u64>>,
    /// The unlisted blocks and heaplens's own.
    pub other_blocks: Vec<Range<u64>>,
    pub own_mappings: Vec<Range<u64>>,
    pub program_break: u64,
    pub maps: Vec<u8>,
}

pub(super) fn clone_process(threads: Threads) -> Result<Paused, CaptureError> {
    let refused = |error: std::io::Error| CaptureError::CloneRefused(error.raw_os_error());
    let mut copy = RecorderCopy::default();
    let (mut length, mut stops) = (Duration::ZERO, 0);
    loop {
        let mut incomplete = Vec::new();
        let is_alone = is_only_thread();
        let mut stopper = match threads {
            _ if is_alone => Err(""),
            Threads::Stopped => Stopper::prepare(),
            Threads::Running => Err("the capture was asked to send no signal"),
        };
        let channel = Channel::new().map_err(refused)?;
        let needed = Lengths::without_blocks(&freeze()?);
        copy.make_room(&needed)?;

        let start = Instant::now();
        let mut frozen = freeze_between_reallocs(&mut copy)?;
        // Only now: a garbage collector may have stopped a lock's holder, and need our answer.
        let signals = BlockedSignals::new();
        let outcome = stopper.as_mut().map_or(Outcome::Settled, Stopper::stop);
        stops += 1;
        let cloned = (outcome == Outcome::Settled || stops == MAX_STOPS).then(|| {
            copy.fill_without_blocks(&mut frozen);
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
            incomplete.push("a thread stayed inside realloc".to_owned());
        }
        if outcome != Outcome::Settled {
            incomplete.push("not every thread could be stopped".to_owned());
        }
        let others = match stopper {
            Ok(stopper) => stopped_threads(&stopper, &copy, &mut incomplete),
            Err(_) if is_alone => Vec::new(),
            Err(reason) => {
                incomplete.push(format!("other threads were not stopped: {reason}"));
                running_threads(&copy)
            }
        };
        return Ok(Paused {
            child: child.map_err(refused)?,
            copy,
            block_count,
            others,
            incomplete,
            length,
        });
    }
}

fn is_only_thread() -> bool {
    let mut count = 0;
    tasks::for_each(|_| count += 1) == Some(true) && count == 1
}

fn freeze() -> Result<Frozen, CaptureError> {
    Frozen::new().ok_or(CaptureError::InsideRecorder)
}

fn is_reallocating(frozen: &Frozen) -> bool {
    let mut is_any = false;
    frozen.for_each_moving_block(|_, record| is_any |= !record.is_own());
    is_any
}

/// Inside `realloc`, a block's contents are at an address that the recorder does not know yet.
fn freeze_between_reallocs(copy: &mut RecorderCopy) -> Result<Frozen, CaptureError> {
    let _held = HeldReallocs::hold();
    let mut waits = 0;
    loop {
        let frozen = freeze()?;
        let needed = Lengths::without_blocks(&frozen);
        if !copy.has_room(&needed) {
            drop(frozen);
            copy.make_room(&needed)?;
        } else if waits < MAX_WAITS_FOR_REALLOC && is_reallocating(&frozen) {
            drop(frozen);
            waits += 1;
            sleep_micros(waits * 100);
        } else {
            return Ok(frozen);
        }
    }
}

/// Runs in the child, where the recorder stays frozen while the program goes on.
fn send_lists(server: &Server<'_>, frozen: &Frozen, now: u32) {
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
    record::own_mappings().for_each(|it| mappings.send([it.start as u64, it.end as u64]));
    server.sender(&PROGRAM_BREAK).send(sys::program_break());
    let (mut maps, mut buffer) = (server.sender(&MAPS), [0; 1024]);
    if let Some(file) = File::open(c"/proc/self/maps") {
        while let Some(text @ [_, ..]) = file.read(&mut buffer) {
            text.iter().for_each(|&byte| maps.send(byte));
        }
    }
}

impl Paused {
    pub fn receive_lists(&mut self) -> Result<Lists, CaptureError> {
        let (mut lists, blocks) = (Lists::default(), &mut self.copy.blocks);
        if blocks.try_reserve_exact(self.block_count + 64).is_err() {
            return Err(CaptureError::OutOfMemory);
        }
        // The other lists, and the copy of the blocks that marks are fitted into.
        room::require(|| self.block_count as u64 * 64)?;
        self.child.receive_lists(|piece| {
            let ranges = |list| piece.of(list).iter().map(|it: &[u64; 2]| it[0]..it[1]);
            blocks.extend_from_slice(piece.of(&BLOCKS));
            lists.unlisted.extend(ranges(&UNLISTED));
            lists.other_blocks.extend(ranges(&OTHER_BLOCKS));
            lists.own_mappings.extend(ranges(&OWN_MAPPINGS));
            if let [address] = *piece.of(&PROGRAM_BREAK) {
                lists.program_break = address;
            }
            lists.maps.extend_from_slice(piece.of(&MAPS));
        });
        blocks.reverse();
        lists.unlisted.reverse();
        lists.other_blocks.reverse();
        if self.child.has_failed() {
            Err(CaptureError::CloneLost)
        } else {
            Ok(lists)
        }
    }
}

fn stopped_threads(
    stopper: &Stopper,
    copy: &RecorderCopy,
    incomplete: &mut Vec<String>,
) -> Vec<OtherThread> {
    // The id of a thread that has exited may be a new one's by now.
    let running = copy.threads.iter().filter(|it| !it.exited);
    let mut known: Vec<_> = running.map(|it| it.os_id).collect();
    known.sort_unstable();
    let mut threads = Vec::new();
    for &Target { id, state, .. } in &stopper.threads {
        match state {
            State::Stopped(answer) => threads.push(OtherThread::Stopped {
                answer,
                has_started: known.binary_search(&id.into()).is_ok(),
            }),
            State::Refused(refusal) => {
                let name = os::thread_name(id.into()).unwrap_or_default();
                let reason = match refusal {
                    Refusal::BlocksSignal => "it blocks or waits for signals",
                    Refusal::KernelWorker => "it works for io_uring",
                    Refusal::UnnamedCall => {
                        "it sleeps in a system call that /proc does not name, and that a signal could make fail"
                    }
                    Refusal::NoAnswer => "it did not answer the signal in time",
                };
                incomplete.push(format!("thread {id} {name:?} was not stopped: {reason}"));
            }
            State::Unexamined | State::New | State::Signalled | State::Ignored => {}
        }
    }
    threads
}

fn running_threads(copy: &RecorderCopy) -> Vec<OtherThread> {
    let caller = u64::from(sys::thread_id());
    let others = copy.threads.iter().filter(|it| it.os_id != caller);
    let running = others.filter(|it| !it.exited);
    running
        .map(|it| OtherThread::Running {
            id: it.os_id as u32,
            handle: it.handle as u64,
            stack_pointer: tasks::waiting(it.os_id as u32).map(|it| it.stack_pointer),
        })
        .collect()
}
