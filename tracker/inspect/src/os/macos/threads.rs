//! Stopping and resuming threads, and what each is doing. A thread does not notice a suspension.

#![allow(deprecated, reason = "only the newest macOS has `thread_suspend2`")]

use std::ops::Range;

use heaplens_recorder::os::macos::threads::{Thread as Port, Threads};
use mach2::kern_return::KERN_SUCCESS;
use mach2::port::mach_port_t;
use mach2::thread_act::{thread_get_state, thread_resume, thread_suspend};
use mach2::thread_status::{ARM_NEON_STATE64, ARM_THREAD_STATE64};

use crate::os::interface::{Activity, ReadWords, Region, Registers, STACK_POINTER, Thread};
use crate::os::registers::CallerRegisters;
use crate::os::thread_id;

/// How far below the stack pointer a function may keep values.
pub(crate) const RED_ZONE: u64 = 128;

/// The thread pointer leads to the values of the system's 256 keys and the program's 512.
const KEYS: u64 = 768;
/// Only a thread that was running can have started another, so few listings find a new one.
const MAX_LISTINGS: usize = 16;
/// The rest of an address can be its signature.
const ADDRESS_BITS: u64 = (1 << 47) - 1;

fn describe(id: u64, thread_pointer: u64, registers: Registers) -> Thread {
    Thread {
        id,
        thread_pointer,
        control_block: thread_pointer..thread_pointer + KEYS * 8,
        registers,
    }
}

/// As it is in the function that this is inlined into.
#[inline(always)]
pub(crate) fn caller() -> Option<Thread> {
    let CallerRegisters(words) = CallerRegisters::now();
    let registers = Registers {
        instruction_pointer: words[32],
        general: words[..32].to_vec(),
        vector: words[33..].to_vec(),
    };
    let identity = Threads::now()?.find(thread_id())?.identity()?;
    Some(describe(
        identity.thread_id,
        identity.thread_handle,
        registers,
    ))
}

/// Empty, since std uses no key here.
pub(crate) fn keys(_: &Thread, _: ReadWords) -> Vec<u64> {
    Vec::new()
}

/// Empty: a thread's stack is unmapped when it is joined or, if it is detached, when it exits.
pub(crate) fn remains(_: &[Thread], _: &[Region], _: ReadWords) -> Vec<Range<u64>> {
    Vec::new()
}

struct Stopped {
    port: mach_port_t,
    id: u64,
    thread_pointer: u64,
    /// `arm_thread_state64_t`: x0 to x30, the stack pointer, the instruction and the flags.
    general: [u64; 34],
    /// `arm_neon_state64_t`: 32 registers, their status and padding.
    vector: [u64; 66],
}

impl Stopped {
    /// Waits until the thread's suspension has taken effect.
    fn read(port: &Port) -> Option<Self> {
        let state = |flavor, words: &mut [u64]| {
            let (to, mut count) = (words.as_mut_ptr().cast(), words.len() as u32 * 2);
            // SAFETY: the call writes at most `count` halves of words.
            (unsafe { thread_get_state(port.0, flavor, to, &raw mut count) } == KERN_SUCCESS)
                .then_some(())
        };
        let (mut general, mut vector) = ([0; 34], [0; 66]);
        state(ARM_THREAD_STATE64, &mut general)?;
        state(ARM_NEON_STATE64, &mut vector)?;
        let identity = port.identity()?;
        Some(Self {
            port: port.0,
            id: identity.thread_id,
            thread_pointer: identity.thread_handle,
            general,
            vector,
        })
    }
}

pub(crate) struct Stopper {
    /// Neither grows beyond its capacity. The listings keep the ports valid.
    threads: Vec<Stopped>,
    listings: Vec<Threads>,
    is_stopping: bool,
}

impl Stopper {
    /// Allocates.
    pub fn prepare() -> Self {
        let count = Threads::now().map_or(0, |threads| threads.all().len());
        Self {
            threads: Vec::with_capacity(count + count / 4 + 16),
            listings: Vec::with_capacity(MAX_LISTINGS),
            is_stopping: false,
        }
    }

    /// How many threads are stopped, if that is all the others. Call it again to stop any new ones.
    /// Neither it nor the caller may allocate until `resume`.
    pub fn stop(&mut self) -> Option<usize> {
        self.is_stopping = true;
        let caller = thread_id();
        while self.listings.len() < MAX_LISTINGS {
            let (known, mut is_any_missed) = (self.threads.len(), false);
            let listing = Threads::now()?;
            for port in listing.all() {
                let is_known = self.threads.iter().any(|thread| thread.port == port.0);
                let is_other = || {
                    port.identity()
                        .is_some_and(|identity| identity.thread_id != caller)
                };
                if is_known || !is_other() {
                    continue;
                }
                let has_room = self.threads.len() < self.threads.capacity();
                // SAFETY: the port is another thread's, and nothing allocates until that is resumed.
                if has_room && unsafe { thread_suspend(port.0) } == KERN_SUCCESS {
                    if let Some(thread) = Stopped::read(port) {
                        self.threads.push(thread);
                        continue;
                    }
                    // SAFETY: it undoes our own suspension.
                    unsafe { thread_resume(port.0) };
                }
                // Unless it has exited.
                is_any_missed |= is_other();
            }
            self.listings.push(listing);
            if is_any_missed || self.threads.len() == known {
                return (!is_any_missed).then_some(known);
            }
        }
        None
    }

    pub fn resume(&mut self) {
        if std::mem::take(&mut self.is_stopping) {
            for thread in &self.threads {
                // SAFETY: it undoes our own suspension, and a listing keeps the port valid.
                unsafe { thread_resume(thread.port) };
            }
        }
    }

    /// For each thread, the lowest address that matters on its stack, and its control block.
    pub fn places(&self) -> impl Iterator<Item = (u64, Range<u64>)> {
        self.threads.iter().map(|thread| {
            let (pointer, keys) = (thread.general[STACK_POINTER], thread.thread_pointer);
            // A thread that the kernel has just made has no control block yet.
            let len = if keys == 0 { 0 } else { KEYS * 8 };
            (pointer.saturating_sub(RED_ZONE), keys..keys + len)
        })
    }

    /// As they were while stopped. Allocates.
    pub fn threads(&self, _: ReadWords) -> Vec<Thread> {
        let thread = |thread: &Stopped| {
            let registers = Registers {
                instruction_pointer: thread.general[32] & ADDRESS_BITS,
                general: thread.general[..32].to_vec(),
                vector: thread.vector[..64].to_vec(),
            };
            describe(thread.id, thread.thread_pointer, registers)
        };
        self.threads.iter().map(thread).collect()
    }
}

impl Drop for Stopper {
    fn drop(&mut self) {
        self.resume();
    }
}

/// The ids of the other threads.
pub(crate) fn others() -> Vec<u64> {
    let threads = Threads::now();
    let identities = threads
        .iter()
        .flat_map(Threads::all)
        .filter_map(Port::identity);
    let ids = identities.map(|identity| identity.thread_id);
    ids.filter(|&id| id != thread_id()).collect()
}

/// `None` if it has exited. A sleep cannot be told from a wait for work.
pub(crate) fn activity(id: u64) -> Option<Activity> {
    Some(match Threads::now()?.find(id)?.state()?.pth_run_state {
        libc::TH_STATE_WAITING => Activity::Idle,
        libc::TH_STATE_RUNNING => Activity::Running,
        _ => Activity::InCall,
    })
}
