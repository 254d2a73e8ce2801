//! Stops every other thread of the process.

use std::time::Duration;

use super::activity::Activity;
use super::arch::Observer;
use super::delivery::Delivery;
use super::signal::{self, Answer, Signal, Waiters};
use super::tasks::{self, Status};
use super::{restart, sys};
use crate::os::sleep_micros;

/// Time is counted in polls, so that a suspended process does not run out of it.
const POLL_MICROS: u32 = 1000;
/// For a thread that the program has told to block the signal, or whose call has no name.
const MAX_POLLS_IF_BLOCKING: u32 = 10;
/// For a thread that sleeps within the C library with all signals blocked.
const MAX_POLLS_IF_ASLEEP: u32 = 100;
/// For a thread that only needs a processor or a disk.
const MAX_POLLS: u32 = 2000;

/// Why a thread was not stopped.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("it blocks or waits for signals")]
    BlocksSignal,
    #[error("it works for io_uring")]
    KernelWorker,
    #[error(
        "it sleeps in a system call that /proc does not name, and that a signal could make fail"
    )]
    UnknownCall,
    #[error("it did not answer the signal in time")]
    NoAnswer,
}

/// Why no thread was stopped.
#[derive(Debug, thiserror::Error)]
pub(crate) enum StopError {
    #[error("the capture was asked to send no signal")]
    NotWanted,
    #[error("the program uses every real-time signal")]
    NoFreeSignal,
    #[error("the threads cannot be listed in /proc/self/task")]
    NoListing,
}

#[derive(Clone, Copy)]
pub enum StopState {
    /// It started after `prepare`, so whether it may be sent the signal is not yet known.
    Unexamined,
    /// It may be sent the signal.
    New,
    Signalled,
    Stopped(Answer),
    Refused(Refusal),
    /// The caller, a thread that has exited, or an emulator's own.
    Ignored,
}

#[derive(Clone, Copy, PartialEq)]
pub enum StopOutcome {
    /// Every thread is stopped, refused or ignored.
    Complete,
    /// A thread could not answer, perhaps because it needs a lock that a stopped one holds.
    WorthRetrying,
    /// There may be threads that we do not know of.
    Unlisted,
}

pub struct ThreadToStop {
    pub id: u32,
    pub state: StopState,
    delivery: Delivery,
    is_to_trace: bool,
}

impl ThreadToStop {
    fn new(id: u32, state: StopState) -> Self {
        Self {
            id,
            state,
            delivery: Delivery::default(),
            is_to_trace: false,
        }
    }

    fn is_awaited(&self) -> bool {
        matches!(self.state, StopState::Signalled)
    }

    fn signal(&mut self, signal: Signal, is_emulated: bool) {
        self.state = match self.delivery.attempt(self.id, signal, is_emulated) {
            Ok(()) if signal::exists(self.id) => StopState::Signalled,
            Ok(()) => StopState::Ignored,
            Err(refusal) => StopState::Refused(refusal),
        };
    }
}

pub(crate) struct Stopper {
    signal: Signal,
    is_emulated: bool,
    /// The main thread, if it is to be released first. The kernel gives it the process's signals
    /// unless it blocks them, as a stopped thread does, and programs count on that.
    released_first: Option<u32>,
    observer: Observer,
    /// Ascending by id. Never grows beyond its capacity.
    pub threads: Vec<ThreadToStop>,
    /// Dropping it releases the threads.
    waiters: Option<Waiters>,
}

/// The C library blocks the signals that it reserves only briefly, as when a thread starts or
/// exits, and does not let the program block them. Our handler blocks them too. An emulator's
/// masks do not show the difference.
fn is_blocking_briefly(status: &Status, is_emulated: bool) -> bool {
    const FIRST_RESERVED_SIGNAL: u32 = 32;
    is_emulated || status.blocked_signals >> (FIRST_RESERVED_SIGNAL - 1) & 1 != 0
}

impl Stopper {
    /// Finds the threads that must not be sent the signal, while all still run. Allocates.
    pub fn prepare() -> Result<Self, StopError> {
        let signal = Signal::claim().ok_or(StopError::NoFreeSignal)?;
        let mut ids = Vec::new();
        let caller = sys::thread_id();
        if tasks::for_each(|id| ids.push(id)).is_none() || !signal::exists(caller) {
            return Err(StopError::NoListing);
        }
        let mut threads = Vec::with_capacity(ids.len() * 2 + 256);
        threads.push(ThreadToStop::new(caller, StopState::Ignored));
        let is_emulated = tasks::is_emulated();
        // qemu starts one thread for itself before the program runs.
        if is_emulated {
            threads.extend(
                ids.get(1)
                    .map(|&id| ThreadToStop::new(id, StopState::Ignored)),
            );
        }
        ids.retain(|&id| threads.iter().all(|thread| thread.id != id));
        for polls in 0.. {
            ids.retain(|&id| {
                let state = first_state(id, signal, polls, is_emulated);
                threads.extend(state.map(|state| ThreadToStop::new(id, state)));
                state.is_none()
            });
            if ids.is_empty() {
                break;
            }
            sleep_micros(POLL_MICROS);
        }
        threads.sort_unstable_by_key(|thread| thread.id);
        Ok(Self {
            signal,
            is_emulated,
            released_first: signal.program_has_handlers().then(sys::process_id),
            observer: Observer::new(signal, is_emulated),
            threads,
            waiters: None,
        })
    }

    /// Does not allocate, and neither may the caller until `resume`. The caller blocks its signals.
    pub fn stop(&mut self) -> StopOutcome {
        self.waiters = Some(Waiters::open());
        let mut polls = 0;
        // Only a running thread can start another, so this ends with a listing that adds none.
        for _ in 0..MAX_POLLS {
            let (signal, is_emulated) = (self.signal, self.is_emulated);
            let must_not_signal = |thread: &ThreadToStop| {
                matches!(thread.state, StopState::Unexamined)
                    && could_reach_program(thread.id, signal, is_emulated)
            };
            if self.threads.iter().any(must_not_signal) {
                return StopOutcome::WorthRetrying;
            }
            // The process's signals are for the main thread, and would go to others once it is stopped.
            if !self.stop_new(false, &mut polls) || !self.stop_new(true, &mut polls) {
                return StopOutcome::WorthRetrying;
            }
            let (known, mut has_room) = (self.threads.len(), true);
            let is_whole = tasks::for_each(|id| has_room &= entry(&mut self.threads, id).is_some());
            match is_whole {
                Some(true) if has_room && self.threads.len() == known => {
                    return StopOutcome::Complete;
                }
                Some(_) if has_room => {}
                _ => break,
            }
        }
        StopOutcome::Unlisted
    }

    /// Stops the main thread, or all others, unless that has been tried. Returns as `await_answers` does.
    fn stop_new(&mut self, is_main: bool, polls: &mut u32) -> bool {
        let main = sys::process_id();
        let is_due = |thread: &ThreadToStop| {
            (thread.id == main) == is_main
                && matches!(thread.state, StopState::Unexamined | StopState::New)
        };
        // A signal that is ignored, but is for a traced thread, can interrupt any other that still runs.
        let is_refused = |thread: &ThreadToStop| matches!(thread.state, StopState::Refused(_));
        let is_last = is_main && !self.threads.iter().any(is_refused);
        for thread in &mut self.threads {
            let gets_no_signal = || !is_main && tasks::is_childless(thread.id);
            thread.is_to_trace = is_due(thread) && (is_last || gets_no_signal());
        }
        // The kernel's search for a thread that has stopped begins with the one attached last.
        let traced = self
            .threads
            .iter()
            .rev()
            .filter(|thread| thread.is_to_trace);
        (self.observer).attach(traced.map(|thread| thread.id), self.signal);
        for thread in self.threads.iter_mut().filter(|thread| is_due(thread)) {
            thread.signal(self.signal, self.is_emulated);
        }
        let are_willing = self.await_answers(polls);
        self.observer.detach();
        are_willing
    }

    /// Returns false if a thread turns out not to take the signal. The others are still waited
    /// for, since a call is restarted only for one that has answered.
    fn await_answers(&mut self, polls: &mut u32) -> bool {
        let Some(waiters) = &mut self.waiters else {
            return true;
        };
        let blockers = |threads: &[ThreadToStop]| {
            use Refusal::{BlocksSignal, UnknownCall};
            let blocks = |state| matches!(state, StopState::Refused(BlocksSignal | UnknownCall));
            threads.iter().filter(|thread| blocks(thread.state)).count()
        };
        let (known_blockers, mut first_awaited) = (blockers(&self.threads), 0);
        loop {
            waiters.for_each_new(|answer| {
                if let Some(thread) = entry(&mut self.threads, answer.thread) {
                    thread.state = StopState::Stopped(answer);
                }
            });
            let rest = &self.threads[first_awaited..];
            match rest.iter().position(ThreadToStop::is_awaited) {
                Some(at) => first_awaited += at,
                // A thread that has just answered also sleeps with all signals blocked.
                None if waiters.wait_for_new(Duration::ZERO) => continue,
                None => return blockers(&self.threads) <= known_blockers,
            }
            if waiters.wait_for_new(Duration::from_micros(POLL_MICROS.into())) {
                continue;
            }
            *polls += 1;
            for thread in self.threads.iter_mut().filter(|thread| thread.is_awaited()) {
                let status = tasks::status(thread.id);
                if status.as_ref().is_some_and(|status| status.has_exited) {
                    thread.state = StopState::Ignored;
                } else if *polls >= MAX_POLLS {
                    thread.state = StopState::Refused(Refusal::NoAnswer);
                } else if let Some(status) = status
                    && self.signal.is_in(status.blocked_signals)
                {
                    if *polls >= MAX_POLLS_IF_BLOCKING
                        && (status.is_asleep || !is_blocking_briefly(&status, self.is_emulated))
                    {
                        thread.state = StopState::Refused(Refusal::BlocksSignal);
                    }
                } else {
                    thread.signal(self.signal, self.is_emulated);
                }
            }
        }
    }

    pub fn resume(&mut self) {
        let Some(waiters) = self.waiters.take() else {
            return;
        };
        for thread in &mut self.threads {
            thread.delivery.cancel_timer();
        }
        let resumption = |answer: Answer| {
            restart::resumption(answer, &entry(&mut self.threads, answer.thread)?.delivery)
        };
        let is_in_handler =
            |id| tasks::status(id).is_some_and(|status| self.signal.is_in(status.blocked_signals));
        waiters.release(resumption, self.released_first, || {
            for _ in (0..MAX_POLLS).take_while(|_| self.released_first.is_some_and(is_in_handler)) {
                sleep_micros(POLL_MICROS / 20);
            }
        });
        let has_no_signal = |thread: &ThreadToStop| {
            matches!(thread.state, StopState::Stopped(_) | StopState::Ignored)
        };
        if !self.threads.iter().all(has_no_signal) {
            self.signal.withdraw();
        }
    }
}

/// Whether the program's own code could receive the signal, from `sigwait` or a `signalfd`.
fn could_reach_program(thread: u32, signal: Signal, is_emulated: bool) -> bool {
    tasks::status(thread).is_some_and(|status| {
        signal.is_in(status.blocked_signals) && !is_blocking_briefly(&status, is_emulated)
            || status.is_asleep && tasks::awaits_signals(thread) == Some(true)
    })
}

/// `None` if the thread blocks the signal but may soon take it, or if that is not yet known.
fn first_state(thread: u32, signal: Signal, polls: u32, is_emulated: bool) -> Option<StopState> {
    let Some(status) = tasks::status(thread) else {
        return Some(StopState::New);
    };
    let max_polls = match (is_blocking_briefly(&status, is_emulated), status.is_asleep) {
        (false, _) => MAX_POLLS_IF_BLOCKING,
        (true, true) => MAX_POLLS_IF_ASLEEP,
        (true, false) => MAX_POLLS,
    };
    if status.has_exited {
        Some(StopState::Ignored)
    } else if status.is_kernel_worker {
        Some(StopState::Refused(Refusal::KernelWorker))
    } else if signal.is_in(status.blocked_signals) {
        (polls >= max_polls).then_some(StopState::Refused(Refusal::BlocksSignal))
    } else if status.is_asleep {
        let unnamed =
            |max_polls| (polls >= max_polls).then_some(StopState::Refused(Refusal::UnknownCall));
        let takes_signal = || signal.is_in(tasks::awaited_signals(thread));
        match Activity::of(thread) {
            Activity::InCall(call) if !call.awaits_signals() => Some(StopState::New),
            _ if tasks::awaits_signals(thread) == Some(true) && takes_signal() => {
                Some(StopState::Refused(Refusal::BlocksSignal))
            }
            Activity::InUnknownCall if !is_emulated => unnamed(MAX_POLLS_IF_BLOCKING),
            Activity::FallingAsleep if !is_emulated => unnamed(MAX_POLLS),
            // It may have been on its way into `sigwait`.
            Activity::Running | Activity::FallingAsleep if polls < MAX_POLLS_IF_ASLEEP => None,
            _ => Some(StopState::New),
        }
    } else {
        Some(StopState::New)
    }
}

/// Finds a thread, or adds it as `Unexamined`. `None` if adding it would allocate.
fn entry(threads: &mut Vec<ThreadToStop>, id: u32) -> Option<&mut ThreadToStop> {
    let index = match threads.binary_search_by_key(&id, |thread| thread.id) {
        Ok(index) => index,
        Err(_) if threads.len() == threads.capacity() => return None,
        Err(index) => {
            threads.insert(index, ThreadToStop::new(id, StopState::Unexamined));
            index
        }
    };
    Some(&mut threads[index])
}
