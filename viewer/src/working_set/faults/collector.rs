//! Adds up the faults by stack and by target, as their events come.

use std::collections::HashMap;
use std::path::Path;

use framehop::{FrameAddress, Unwinder};
use heaplens_analysis::model::stacks::{Location, StackId};
use heaplens_common::block_log::IN_REGION;

use super::block_log::BlockLog;
use super::space::{Space, Target};
use super::stacks::{Modules, StackTree};
use crate::fault_profile::Faults;
use crate::working_set::events::{Consumer, Event, EventKind, Sample};
use crate::working_set::processor::{UnwindCache, unwind_registers};

const MAX_FRAMES: usize = 512;
/// A function touches its stack within this distance of the stack pointer first, since it must not
/// step over the guard page.
const STACK_REACH: u64 = 4096;

/// Faults at one place of one thread are taken to have the same callers.
#[derive(PartialEq, Eq, Hash)]
struct Place {
    stack_pointer: u64,
    /// As far as the brief sample could be unwound.
    innermost: StackId,
    target: Target,
}

/// The brief sample of a thread's latest fault. The full one may still come.
struct Fault {
    address: u64,
    place: Place,
    faults: Faults,
    stack: Option<StackId>,
}

#[derive(Default)]
struct Thread {
    latest: Option<Fault>,
    /// The address and the stack of a full sample that came before its brief one.
    early: Option<(u64, StackId)>,
    /// The last stack that was seen at each place.
    seen: HashMap<Place, StackId>,
    /// Faults at places where none has been seen yet.
    waiting: HashMap<Place, Faults>,
}

/// What some faults have in common.
#[derive(PartialEq, Eq, Hash)]
pub struct Key {
    pub stack: StackId,
    /// If `stack` is another fault's, the part of it that is known to be theirs.
    pub known: Option<StackId>,
    pub target: Target,
}

#[derive(Default)]
pub struct FaultTally {
    pub faults: HashMap<Key, Faults>,
    /// Those whose full sample was lost, and for which no other fault had a stack.
    pub cut_stacks: u64,
}

pub struct Collector {
    pub log: BlockLog,
    pub modules: Modules,
    pub stacks: StackTree,
    tally: FaultTally,
    spaces: HashMap<u32, Space>,
    /// By the id of the process, and its own.
    threads: HashMap<u32, HashMap<u32, Thread>>,
    cache: Box<UnwindCache>,
}

impl Consumer for Collector {
    fn catch_up(&mut self) {
        self.log.read();
    }

    fn take(
        &mut self,
        Event {
            time,
            process,
            kind,
        }: Event,
    ) {
        while let Some(entry) = self.log.next_before(time) {
            let Some(space) = self.spaces.get_mut(&entry.process) else {
                continue;
            };
            if entry.size == 0 {
                space.free(entry.address);
            } else if entry.size == IN_REGION {
                space.add_heap_region(entry.address);
            } else {
                let stack = entry.return_addresses.iter();
                let stack: Vec<_> = stack
                    .map_while(|&address| space.location(address))
                    .collect();
                space.allocate(entry.address, entry.size, self.stacks.add(&stack));
            }
        }
        match kind {
            EventKind::Map(mapping) => {
                let space = self.spaces.entry(process).or_default();
                space.map(&mapping, &mut self.modules);
            }
            EventKind::Fork { parent } => {
                let space = self.spaces.get(&parent).cloned().unwrap_or_default();
                self.spaces.insert(process, space);
                self.thread(process, process);
            }
            EventKind::Exec => {
                self.end_threads(process);
                self.spaces.insert(process, Space::default());
                self.thread(process, process);
            }
            EventKind::ThreadStart { thread } => _ = self.thread(process, thread),
            EventKind::ThreadExit { thread } => self.end_thread(process, thread),
            EventKind::Fault(sample, faults) => self.add_fault(process, &sample, faults),
            EventKind::Stack(sample) => {
                let (stack, _) = self.unwind(process, &sample);
                let thread = self.thread(process, sample.thread);
                match &mut thread.latest {
                    // A fault can have two full samples.
                    Some(fault)
                        if fault.address == sample.address
                            && fault.stack.is_none_or(|known| known == stack) =>
                    {
                        fault.stack = Some(stack);
                    }
                    _ => thread.early = Some((sample.address, stack)),
                }
            }
        }
    }
}

impl Collector {
    pub fn new(program: &Path, log: BlockLog) -> Self {
        Self {
            log,
            modules: Modules::new(program),
            stacks: StackTree::default(),
            tally: FaultTally::default(),
            spaces: HashMap::new(),
            threads: HashMap::new(),
            cache: Box::default(),
        }
    }

    pub fn finish(&mut self) -> FaultTally {
        for process in self.threads.keys().copied().collect::<Vec<_>>() {
            self.end_threads(process);
        }
        std::mem::take(&mut self.tally)
    }

    fn thread(&mut self, process: u32, id: u32) -> &mut Thread {
        self.threads
            .entry(process)
            .or_default()
            .entry(id)
            .or_default()
    }

    fn end_threads(&mut self, process: u32) {
        for (_, thread) in self.threads.remove(&process).unwrap_or_default() {
            thread.end(&mut self.tally);
        }
    }

    fn end_thread(&mut self, process: u32, id: u32) {
        let Some(threads) = self.threads.get_mut(&process) else {
            return;
        };
        if let Some(thread) = threads.remove(&id) {
            thread.end(&mut self.tally);
        }
        if threads.is_empty() {
            self.threads.remove(&process);
            self.spaces.remove(&process);
        }
    }

    fn add_fault(&mut self, process: u32, sample: &Sample, faults: Faults) {
        let (innermost, stack_pointer) = self.unwind(process, sample);
        let near_stack =
            stack_pointer.saturating_sub(STACK_REACH)..stack_pointer.saturating_add(STACK_REACH);
        let space = self.spaces.entry(process).or_default();
        let target = space.target(sample.address, &near_stack);
        let thread = self
            .threads
            .entry(process)
            .or_default()
            .entry(sample.thread)
            .or_default();
        thread.settle(&mut self.tally);
        let early = thread
            .early
            .take()
            .filter(|&(address, _)| address == sample.address);
        thread.latest = Some(Fault {
            address: sample.address,
            place: Place {
                stack_pointer,
                innermost,
                target,
            },
            faults,
            stack: early.map(|(_, stack)| stack),
        });
    }

    /// The stack, which ends in a gap if the sample does not reach its start, and the stack pointer.
    fn unwind(&mut self, process: u32, sample: &Sample) -> (StackId, u64) {
        let Some((instruction, top, registers)) = unwind_registers(&sample.registers) else {
            return (StackId::EMPTY, 0);
        };
        let space = &*self.spaces.entry(process).or_default();
        let mut read = |address: u64| {
            let offset = usize::try_from(address.wrapping_sub(top)).map_err(drop)?;
            let word = sample.stack.get(offset..).and_then(<[u8]>::first_chunk);
            word.map(|&word| u64::from_ne_bytes(word)).ok_or(())
        };
        let mut frames =
            (space.unwinder).iter_frames(instruction, registers, &mut self.cache, &mut read);
        let mut locations = Vec::new();
        while locations.last() != Some(&Location::Gap) {
            let return_address = match frames.next() {
                Ok(None) => break,
                _ if locations.len() == MAX_FRAMES => None,
                // Names are looked up just before a return address.
                Ok(Some(FrameAddress::InstructionPointer(address))) => address.checked_add(1),
                Ok(Some(call)) => Some(call.address()),
                Err(_) => None,
            };
            let location = return_address.and_then(|address| space.location(address));
            locations.push(location.unwrap_or(Location::Gap));
        }
        match locations[..] {
            // During `exec` the registers are still those of the old program.
            [Location::Gap] => locations.clear(),
            // The loader's entry point has no unwind table to say that the stack ends there.
            [.., last, Location::Gap] if self.modules.is_start(last) => _ = locations.pop(),
            _ => {}
        }
        (self.stacks.add(&locations), top)
    }
}

impl Thread {
    /// Counts the latest fault.
    fn settle(&mut self, tally: &mut FaultTally) {
        let Some(Fault {
            place,
            faults,
            stack,
            ..
        }) = self.latest.take()
        else {
            return;
        };
        if let Some(stack) = stack {
            if let Some(earlier) = self.waiting.remove(&place) {
                tally.add(stack, Some(place.innermost), &place, earlier);
            }
            tally.add(stack, None, &place, faults);
            self.seen.insert(place, stack);
        } else if let Some(&stack) = self.seen.get(&place) {
            tally.add(stack, Some(place.innermost), &place, faults);
        } else {
            *self.waiting.entry(place).or_default() += faults;
        }
    }

    fn end(mut self, tally: &mut FaultTally) {
        self.settle(tally);
        for (place, faults) in self.waiting {
            tally.cut_stacks += faults.sum();
            tally.add(place.innermost, None, &place, faults);
        }
    }
}

impl FaultTally {
    fn add(&mut self, stack: StackId, known: Option<StackId>, place: &Place, faults: Faults) {
        let target = place.target.clone();
        *self
            .faults
            .entry(Key {
                stack,
                known,
                target,
            })
            .or_default() += faults;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fault_profile::TargetKind;

    #[test]
    fn a_lost_stack_is_taken_only_from_the_same_place_and_marked() {
        let (mut thread, mut tally) = (Thread::default(), FaultTally::default());
        let target = Target::of(TargetKind::Heap);
        for (stack_pointer, stack) in [(8, None), (8, Some(5)), (8, None), (16, None), (8, Some(6))]
        {
            thread.settle(&mut tally);
            thread.latest = Some(Fault {
                address: 0,
                place: Place {
                    stack_pointer,
                    innermost: StackId(1),
                    target: target.clone(),
                },
                faults: Faults { minor: 1, major: 0 },
                stack: stack.map(StackId),
            });
        }
        thread.end(&mut tally);
        let on = |stack, known: Option<u32>| {
            let (stack, known, target) = (StackId(stack), known.map(StackId), target.clone());
            tally.faults[&Key {
                stack,
                known,
                target,
            }]
                .minor
        };
        assert_eq!([on(5, None), on(5, Some(1)), on(6, None)], [1, 2, 1]);
        assert_eq!([on(1, None), tally.cut_stacks], [1, 1]);
    }
}
