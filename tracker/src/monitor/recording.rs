//! The timeline that the monitor's threads share.

use std::sync::{Mutex, MutexGuard, PoisonError};

use heaplens_analysis::model::counters::{Counter, Counters};
use heaplens_analysis::model::timeline::Line;
use heaplens_inspect::capture::counters::limits;
use heaplens_recorder::record::alarm::Alarm;

use super::log::Log;
use super::say;
use crate::Error;

pub(super) struct Recording(Mutex<State>);

pub(super) struct State {
    pub log: Log,
    /// Those of the latest sample, until the triggers have seen them.
    pub counters: Option<Counters>,
    /// Allocations can fail here, and one of ours would abort a program that copes with its own.
    pub may_run_out: bool,
    pub is_taking_snapshot: bool,
    pub has_ended: bool,
    spares_in_use: u32,
    last_complaint: Option<String>,
}

impl Recording {
    pub fn new(log: Log) -> Self {
        Self(Mutex::new(State {
            log,
            counters: None,
            may_run_out: limits().get(Counter::VirtualLimit).is_some(),
            is_taking_snapshot: false,
            has_ended: false,
            spares_in_use: 0,
            last_complaint: None,
        }))
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// glibc counts the free blocks in a thread's cache as in use, so the caches of our threads would
    /// pass for C code's growth as they fill. Each thread fills its own at once and after each piece of work.
    pub fn fill_thread_cache(&self) {
        // A thread that a fatal signal has interrupted may hold a lock of `malloc`'s.
        if !self.lock().may_run_out && !Alarm::Termination.is_raised() {
            heaplens_inspect::os::malloc::statistics();
        }
    }

    /// Frees a descriptor for the work, which runs without the lock.
    pub fn with_spare_handle<R>(&self, work: impl FnOnce() -> R) -> R {
        let mut state = self.lock();
        state.spares_in_use += 1;
        state.log.handle().close_spare();
        drop(state);
        let result = work();
        let mut state = self.lock();
        state.spares_in_use -= 1;
        // It would take the descriptor that the other thread is counting on.
        if state.spares_in_use == 0 {
            state.log.handle().open_spare();
        }
        result
    }
}

impl State {
    /// Returns whether the line was written.
    pub fn append(&mut self, line: Line) -> bool {
        let written = self.log.append(line);
        let is_written = written.is_ok();
        self.report(written);
        is_written
    }

    /// A full disk fails every write for hours, which is worth one line.
    pub fn report(&mut self, result: Result<(), Error>) {
        let Err(error) = result else { return };
        let cause = error
            .io_error_kind()
            .map_or("memory".into(), |it| it.to_string());
        if self.last_complaint.replace(cause.clone()) != Some(cause) {
            say(error);
        }
    }
}
