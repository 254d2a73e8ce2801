//! What the monitor's threads share: the timeline, and what each must know of the others.

use std::io::ErrorKind;
use std::sync::{Mutex, MutexGuard, PoisonError};

use heaplens_analysis::model::counters::{Counter, Counters};
use heaplens_analysis::model::timeline::Line;
use heaplens_inspect::capture::counters::limits;
use heaplens_recorder::record::alarm::Alarm;

use super::log::Log;
use super::phases;
use crate::Error;
use crate::render::notice;

/// std's mutex, since it is taken when memory has run out, and parking_lot allocates to wait.
pub(super) struct Shared(Mutex<State>);

pub(super) struct State {
    pub log: Log,
    /// Those of the latest sample, until the triggers have seen them.
    pub counters: Option<Counters>,
    /// Whether allocations can fail here. One of ours would abort a program that copes with its own.
    pub may_run_out: bool,
    pub is_taking_snapshot: bool,
    pub has_ended: bool,
    spares_in_use: u32,
    /// The [`Error::io_error_kind`] of the last error that was printed.
    last_reported: Option<Option<ErrorKind>>,
}

impl Shared {
    pub fn new(log: Log) -> Self {
        Self(Mutex::new(State {
            log,
            counters: None,
            may_run_out: limits().get(Counter::VirtualLimit).is_some(),
            is_taking_snapshot: false,
            has_ended: false,
            spares_in_use: 0,
            last_reported: None,
        }))
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// glibc counts the free blocks in a thread's cache as in use, so the caches of our threads
    /// would look like a leak in C code as they fill. Each thread therefore fills its own when it
    /// starts and after each piece of work, which reading the statistics does.
    pub fn fill_thread_cache(&self) {
        // A thread that `SIGINT` or `SIGTERM` has interrupted may hold a lock of `malloc`'s.
        if !self.lock().may_run_out && !Alarm::Termination.is_raised() {
            heaplens_inspect::os::malloc::statistics();
        }
    }

    /// Frees a descriptor for `work`, which runs without the lock.
    pub fn with_spare_descriptor<R>(&self, work: impl FnOnce() -> R) -> R {
        let mut state = self.lock();
        state.spares_in_use += 1;
        state.log.file.close_spare();
        drop(state);
        let result = work();
        let mut state = self.lock();
        state.spares_in_use -= 1;
        // Reopening earlier would take the descriptor that the other thread counts on.
        if state.spares_in_use == 0 {
            state.log.file.open_spares();
        }
        result
    }
}

impl State {
    /// Returns whether the line was written.
    pub fn append(&mut self, line: Line) -> bool {
        let written = self.log.append(line);
        written.map_err(|error| self.report(error)).is_ok()
    }

    pub fn append_pending_phases(&mut self) {
        for phase in phases::take(self.log.start) {
            self.append(Line::Phase(&phase));
        }
    }

    /// Prints the error unless the last was of the same kind: a full disk fails every write for hours.
    pub fn report(&mut self, error: Error) {
        let kind = error.io_error_kind();
        if self.last_reported.replace(kind) != Some(kind) {
            notice(error);
        }
    }
}
