//! The phases that the program has marked and the monitor has not written yet.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use heaplens_analysis::model::timeline::Phase;
use heaplens_recorder::record::{self, alarm};

const MAX_PENDING: usize = 64;
const MAX_NAME_BYTES: usize = 200;

static PENDING: Mutex<VecDeque<(Instant, String)>> = Mutex::new(VecDeque::new());

pub(super) fn mark(name: &str) {
    // The lock may have been held at the fork, and nobody would read the phase.
    if record::is_forked_child() && !alarm::is_heard() {
        return;
    }
    let name = name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned();
    let mut pending = PENDING.lock().unwrap_or_else(PoisonError::into_inner);
    if pending.len() == MAX_PENDING {
        pending.pop_front();
    }
    pending.push_back((Instant::now(), name));
}

/// With their times from `start`. Of those before it, only the one that still lasts.
pub(super) fn take(start: Instant) -> Vec<Phase> {
    let pending = std::mem::take(&mut *PENDING.lock().unwrap_or_else(PoisonError::into_inner));
    let over = pending.partition_point(|it| it.0 < start).saturating_sub(1);
    let phases = pending.into_iter().skip(over).map(|(time, name)| Phase {
        at: time.saturating_duration_since(start),
        name,
    });
    phases.collect()
}
