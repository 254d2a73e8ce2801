//! Finds each thread's stack, thread-locals and control block in the image.

use std::mem::offset_of;
use std::ops::Range;

use heaplens_analysis::model::heap::HeapState;
use heaplens_analysis::model::image::{RootAreas, StoppedThread};
use heaplens_common::toolchain::glibc;
use heaplens_recorder::record::own_stack::CALLER_BYTES;

use super::image::Image;
use crate::capture::process::MAX_COROUTINE_STACK_BYTES;
use crate::os;
use crate::os::interface::{Registers, STACK_POINTER};
use crate::os::linux::modules::Modules;
use crate::os::linux::suspend::child::PAGE_BYTES;
use crate::os::linux::suspend::{
    Answer, CallerRegisters, RED_ZONE, saved_registers, sys, thread_pointer,
};

const IS_MUSL: bool = cfg!(target_env = "musl");
/// Covers the part of the C library's record of a thread that can point to the program's data.
const CONTROL_BLOCK_BYTES: u64 = if IS_MUSL {
    200
} else {
    glibc::CONTROL_BLOCK_BYTES
};

pub(super) enum OtherThread {
    Stopped {
        answer: Answer,
        /// It has used the allocator, so its start function has been given its argument.
        has_started: bool,
    },
    Running {
        id: u32,
        /// Its `pthread_t`.
        handle: u64,
        /// Known if it waits in a system call.
        stack_pointer: Option<u64>,
    },
}

pub(super) struct ThreadRootFinder<'a> {
    pub image: &'a Image,
    pub modules: &'a Modules,
    pub heap: &'a HeapState,
}

/// How far the thread pointer lies above the control block, in every thread.
fn thread_pointer_offset() -> u64 {
    thread_pointer().wrapping_sub(os::thread_handle() as u64)
}

/// Both C libraries note in a control block, as address and size, the mapping that holds the
/// thread's stack and, near its end, the block itself. `writable` is the memory around the block.
fn stack_mapping(words: &[u64], address: u64, writable: Option<Range<u64>>) -> Option<Range<u64>> {
    let mut candidates = words.windows(2).filter_map(|pair| {
        let range = pair[0]..pair[0].checked_add(pair[1])?;
        let has_stack = range.start > 4096 && range.start.saturating_add(4096) < address;
        let is_near_end = address < range.end && range.end - address < 16 << 20;
        (has_stack && is_near_end && (4096..1 << 40).contains(&pair[1])).then_some(range)
    });
    // The thread's id and the pointer beside it add up to such a range too. Only a stack that the
    // program supplied can be unaligned, and that has no guard page.
    let is_aligned = |range: &Range<u64>| (range.start | range.end) & 4095 == 0;
    candidates.clone().find(is_aligned).or_else(|| {
        let writable = writable?;
        candidates.find(|range| writable.start <= range.start && range.end <= writable.end)
    })
}

/// The whole of a thread's own stack, and of its signal stack.
type Stacks = [Range<u64>; 2];

impl ThreadRootFinder<'_> {
    pub fn add_caller(&self, registers: Registers, areas: &mut RootAreas) -> Stacks {
        let handle = os::thread_handle() as u64;
        let (mut thread, own_stack) = self.thread(sys::thread_id(), handle);
        self.exclude_start_argument(&mut thread);
        let stacks = [own_stack, sys::signal_stack()];
        self.add_stacks(&mut thread, registers, stacks.clone());
        if self.modules.lacks_programs_block(&thread.thread_locals) {
            let library = sys::c_library();
            let reason =
                format!("heaplens cannot find the thread-locals of this C library ({library})");
            areas.incomplete.push(reason);
        }
        thread.is_caller = true;
        thread.values_of_later_keys = os::keys::own_values();
        areas.threads.push(thread);
        stacks
    }

    pub fn add_other(&self, other: &OtherThread, areas: &mut RootAreas) -> Stacks {
        match *other {
            OtherThread::Stopped {
                answer,
                has_started,
            } => self.add_stopped(answer, has_started, areas),
            OtherThread::Running {
                id,
                handle,
                stack_pointer,
            } => {
                // Without a stack pointer the stale part of a stack could hide a leak. So it is left
                // out, unless no later capture could stop the thread either.
                let (mut thread, own_stack) = self.thread(id, handle);
                self.exclude_start_argument(&mut thread);
                let stack_pointer = stack_pointer.map(|pointer| {
                    let caller = self.caller_of_own_stack(pointer);
                    caller.map_or(pointer, |registers| registers.general[STACK_POINTER])
                });
                if let Some(pointer) = stack_pointer.filter(|pointer| own_stack.contains(pointer)) {
                    thread.stacks.push(pointer..own_stack.end);
                } else if self.image.address_space.was_paused {
                    thread.stacks.push(self.mapped_part(&own_stack));
                }
                areas.threads.push(thread);
                [own_stack, 0..0]
            }
        }
    }

    fn add_stopped(&self, answer: Answer, has_started: bool, areas: &mut RootAreas) -> Stacks {
        let handle = answer.thread_pointer.wrapping_sub(thread_pointer_offset());
        let (mut thread, own_stack) = self.thread(answer.thread, handle);
        if has_started {
            self.exclude_start_argument(&mut thread);
        }
        let read = |address, count| self.image.words(address, count);
        let signal_stack_at = answer.context + offset_of!(libc::ucontext_t, uc_stack) as u64;
        let mut stacks = [own_stack, 0..0];
        match (
            saved_registers(answer.context, &read),
            &read(signal_stack_at, 3)[..],
        ) {
            (Some(registers), &[start, _, size]) => {
                stacks[1] = start..start + size;
                self.add_stacks(&mut thread, registers, stacks.clone());
            }
            _ => {
                let reason = format!("the stack of thread {} is unreadable", answer.thread);
                areas.incomplete.push(reason);
            }
        }
        areas.threads.push(thread);
        stacks
    }

    fn around(&self, address: u64) -> Option<Range<u64>> {
        self.image.address_space.layout.around(address)
    }

    /// The thread without its registers and stacks, and the whole of the stack that it was given.
    fn thread(&self, id: u32, handle: u64) -> (StoppedThread, Range<u64>) {
        let offset = thread_pointer_offset();
        // On x86_64 the thread pointer is the start of the control block, on aarch64 its end.
        let size = if offset == 0 {
            CONTROL_BLOCK_BYTES
        } else {
            offset
        };
        let mut control_block = handle..handle.saturating_add(size);
        let thread_locals = self.thread_locals(handle.wrapping_add(offset));
        let words = self.image.words(handle, size as usize / 8);
        let mapping = stack_mapping(&words, handle, self.around(handle));
        let own_stack = match mapping {
            None if id == sys::process_id() => {
                let top = sys::first_stack_top();
                self.around(top).map_or(top, |range| range.start)..top
            }
            None => self.around(handle).map_or(handle, |range| range.start)..handle,
            Some(mapping) => {
                // musl keeps the values of keys at the end of the mapping.
                if IS_MUSL {
                    control_block.end = mapping.end;
                }
                let starts = thread_locals.iter().map(|(_, range)| range.start);
                let above = starts.filter(|start| mapping.contains(start));
                mapping.start..above.fold(handle, u64::min)
            }
        };
        let thread = StoppedThread {
            os_id: id.into(),
            name: os::thread_name(id.into()),
            thread_locals,
            control_block,
            ..StoppedThread::default()
        };
        (thread, own_stack)
    }

    fn thread_locals(&self, thread_pointer: u64) -> Vec<(usize, Range<u64>)> {
        let read = |address, count| self.image.words(address, count);
        let mut blocks = self.modules.thread_locals(thread_pointer, &read);
        blocks.retain(|(_, block)| self.around(block.start).is_some());
        blocks
    }

    /// glibc's control block keeps the argument of the thread's start function, just after that
    /// function's address. It is usually freed at once, and would seem to hold the block that next
    /// gets its address.
    fn exclude_start_argument(&self, thread: &mut StoppedThread) {
        if IS_MUSL {
            return;
        }
        let Range { start, end } = thread.control_block;
        let words = self.image.words(start, (end - start) as usize / 8);
        let code = || self.modules.list.iter().flat_map(|module| &module.code);
        for (index, word) in words.iter().enumerate() {
            if *word != 0 && code().any(|range| range.contains(word)) {
                thread.stale_words.push(start + index as u64 * 8 + 8);
            }
        }
    }

    fn add_stacks(
        &self,
        thread: &mut StoppedThread,
        registers: Registers,
        [own_stack, signal_stack]: Stacks,
    ) {
        let registers = self
            .caller_of_own_stack(registers.general[STACK_POINTER])
            .unwrap_or(registers);
        let pointer = registers.general[STACK_POINTER];
        let from_pointer =
            |stack: Range<u64>| pointer.saturating_sub(RED_ZONE).max(stack.start) & !7..stack.end;
        // For a thread on another stack: it is unknown how much of its own is in use.
        let whole = || self.mapped_part(&own_stack);
        thread.stacks = if signal_stack.contains(&pointer) {
            vec![from_pointer(signal_stack), whole()]
        } else if own_stack.contains(&pointer) {
            vec![from_pointer(own_stack.clone())]
        } else {
            vec![from_pointer(self.coroutine_stack(pointer)), whole()]
        };
        thread.instruction_pointer = registers.instruction_pointer;
        thread.registers = registers.general;
        thread.other_registers = registers.vector;
    }

    fn mapped_part(&self, stack: &Range<u64>) -> Range<u64> {
        let mapped = self.around(stack.end - 1);
        let start = mapped.map_or(stack.end, |range| range.start.max(stack.start));
        // A guard need not be a mapping of its own.
        let mut pages = (start..stack.end).step_by(PAGE_BYTES);
        let readable = pages.find(|&page| self.image.word(page).is_some());
        readable.unwrap_or(start)..stack.end
    }

    /// If `pointer` is in a stack of heaplens's, the registers with which the thread left its own.
    fn caller_of_own_stack(&self, pointer: u64) -> Option<Registers> {
        let mut own_mappings = self.image.address_space.own_mappings.iter();
        let stack = own_mappings.find(|range| range.contains(&pointer))?;
        let words = (self.image).words(stack.end - CALLER_BYTES as u64, CallerRegisters::WORDS);
        let caller = Registers::from(CallerRegisters(words.try_into().ok()?));
        let outer =
            Some(caller.general[STACK_POINTER]).filter(|pointer| !stack.contains(pointer))?;
        Some(self.caller_of_own_stack(outer).unwrap_or(caller))
    }

    /// A coroutine's stack, which is a block or lies between blocks.
    fn coroutine_stack(&self, pointer: u64) -> Range<u64> {
        let blocks = &self.heap.blocks;
        let index = blocks.partition_point(|block| block.address + block.size <= pointer);
        let mapping = self.around(pointer).unwrap_or(pointer..pointer);
        match blocks.get(index) {
            Some(block) if block.address <= pointer => block.address..block.address + block.size,
            next => {
                let end = next.map_or(mapping.end, |block| block.address.min(mapping.end));
                mapping.start..end.min(pointer + MAX_COROUTINE_STACK_BYTES)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::stack_mapping;

    #[test]
    fn a_thread_id_is_not_taken_for_the_address_of_a_stack() {
        let (start, size, block) = (0x55_0200_0000, 0x20_1000, 0x55_0220_0100);
        let writable = || Some(start + 4096..start + size);
        let find = |words: &[u64]| stack_mapping(words, block, writable());
        let id_and_list = [20_000, block + 0xe0, 0];
        assert_eq!(find(&id_and_list), None);
        let mapped = [&id_and_list[..], &[start, size]].concat();
        assert_eq!(find(&mapped), Some(start..start + size));
        let supplied = [&id_and_list[..], &[start + 5000, size - 5008]].concat();
        assert_eq!(find(&supplied), Some(start + 5000..start + size - 8));
    }
}
