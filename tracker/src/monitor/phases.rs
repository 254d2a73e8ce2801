//! The phases that the program has marked and the monitor has not written yet.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use heaplens_analysis::model::timeline::Phase;
use heaplens_recorder::record::{self, alarm};

const MAX_PENDING: usize = 64;
const MAX_NAME_BYTES: usize = 200;

/// std's mutex, since the program's threads take it inside `own_memory`. parking_lot could then grow
/// the table that it shares with the program, and the old table would look lost.
static PENDING: Mutex<VecDeque<(Instant, String)>> = Mutex::new(VecDeque::new());

pub(super) fn mark(name: &str) {
    // In a forked child without a monitor nobody reads phases, and the lock may be held for ever.
    if record::is_forked_child() && !alarm::has_listener() {
        return;
    }
    let name = name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned();
    let mut pending = PENDING.lock().unwrap_or_else(PoisonError::into_inner);
    if pending.len() == MAX_PENDING {
        pending.pop_front();
    }
    pending.push_back((Instant::now(), name));
}

/// Takes them, with their times counted from `start`. Of those marked earlier, only the last is kept.
pub(super) fn take(start: Instant) -> Vec<Phase> {
    let pending = std::mem::take(&mut *PENDING.lock().unwrap_or_else(PoisonError::into_inner));
    let earlier = pending.partition_point(|&(time, _)| time < start);
    let phases = pending.into_iter().skip(earlier.saturating_sub(1));
    let phases = phases.map(|(time, name)| Phase {
        at: time.saturating_duration_since(start),
        name,
    });
    phases.collect()
}
