//! Stopping and resuming threads, with the signal of `suspend`.

use std::ops::Range;

use heaplens_common::toolchain::glibc::CONTROL_BLOCK_BYTES;

pub(crate) use super::suspend::RED_ZONE;
use super::suspend::stop::{self, StopOutcome, StopState};
use super::suspend::{Answer, BlockedSignals, CallerRegisters, saved_registers, thread_pointer};
use crate::os::interface::{ReadWords, Region, Thread};
use crate::os::{self};

/// As it is in the function that this is inlined into.
#[inline(always)]
pub(crate) fn caller() -> Option<Thread> {
    Some(Thread {
        registers: CallerRegisters::now().into(),
        id: os::thread_id(),
        thread_pointer: thread_pointer(),
        control_block: control_block(thread_pointer()),
    })
}

fn control_block(pointer: u64) -> Range<u64> {
    match thread_pointer() - os::thread_handle() as u64 {
        0 => pointer..pointer + CONTROL_BLOCK_BYTES,
        size => pointer - size..pointer,
    }
}

/// Empty, since std uses no key here.
pub(crate) fn keys(_: &Thread, _: ReadWords) -> Vec<u64> {
    Vec::new()
}

/// Empty, as on macOS. `GLIBC_TUNABLES=glibc.pthread.stack_cache_size=0` makes that so.
pub(crate) fn remains(_: &[Thread], _: &[Region], _: ReadWords) -> Vec<Range<u64>> {
    Vec::new()
}

pub(crate) struct Stopper {
    inner: Option<stop::Stopper>,
    signals: Option<BlockedSignals>,
    is_complete: bool,
}

impl Stopper {
    /// Allocates.
    pub fn prepare() -> Self {
        Self {
            inner: stop::Stopper::prepare().ok(),
            signals: None,
            is_complete: false,
        }
    }

    /// How many threads are stopped, if that is all the others. A second call finds no new one,
    /// since only a running thread can start another.
    pub fn stop(&mut self) -> Option<usize> {
        let inner = self.inner.as_mut()?;
        if self.signals.is_none() {
            self.signals = Some(BlockedSignals::new());
            let is_refused =
                |thread: &stop::ThreadToStop| matches!(thread.state, StopState::Refused(_));
            self.is_complete =
                inner.stop() == StopOutcome::Complete && !inner.threads.iter().any(is_refused);
        }
        self.is_complete.then(|| self.answers().count())
    }

    pub fn resume(&mut self) {
        self.inner.iter_mut().for_each(stop::Stopper::resume);
        self.signals = None;
    }

    fn answers(&self) -> impl Iterator<Item = Answer> {
        let threads = self.inner.iter().flat_map(|inner| &inner.threads);
        threads.filter_map(|thread| match thread.state {
            StopState::Stopped(answer) => Some(answer),
            _ => None,
        })
    }

    /// The lowest address that matters on a stack, and a part to copy: for each thread its own stack and
    /// its control block, and then the stack that its signal handler is on, and the registers there.
    pub fn places(&self) -> impl Iterator<Item = (u64, Range<u64>)> {
        self.answers().flat_map(|answer| {
            // SAFETY: the thread is stopped, so the context that its handler was given stays in place.
            let context = unsafe { &*(answer.context as *const libc::ucontext_t) };
            let registers = answer.context..answer.context + size_of_val(context) as u64;
            [
                (
                    context.uc_mcontext.sp - RED_ZONE,
                    control_block(answer.thread_pointer),
                ),
                (answer.context, registers),
            ]
        })
    }

    /// As they were while stopped. Allocates.
    pub fn threads(&self, read: ReadWords) -> Vec<Thread> {
        let thread = |answer: Answer| {
            Some(Thread {
                id: answer.thread.into(),
                thread_pointer: answer.thread_pointer,
                control_block: control_block(answer.thread_pointer),
                registers: saved_registers(answer.context, read)?,
            })
        };
        self.answers().filter_map(thread).collect()
    }
}
