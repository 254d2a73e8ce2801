//! Notices when the threads that pile up keep running, as tickers do. A thousand of those would
//! leave the check, and the rest of the machine, no processor to finish on.

use std::time::{Duration, Instant};

use heaplens_inspect::os::resources;

/// So many new threads are watched, and they stand for the rest.
const WATCHED: usize = 32;
pub(super) const WATCHING: Duration = Duration::from_millis(100);
/// Of one processor, while the work itself is idle.
const MAX_LOAD: f64 = 0.25;

/// The running descendants.
#[derive(Default)]
pub(super) struct Crowd {
    /// How many there were after set-up.
    usual: Option<usize>,
    added: usize,
    added_when_watched: usize,
    newest: Vec<u64>,
}

impl Crowd {
    /// Takes their ids, oldest first.
    pub fn update(&mut self, descendants: &[u64]) {
        let usual = *self.usual.get_or_insert(descendants.len());
        self.added = descendants.len().saturating_sub(usual);
        self.newest.clear();
        self.newest.extend(descendants.iter().rev().take(WATCHED));
    }

    /// Starts to watch them, each time that their number has doubled.
    pub fn watch(&mut self) -> Option<Watch> {
        if self.added < WATCHED.max(2 * self.added_when_watched) {
            return None;
        }
        self.added_when_watched = self.added;
        let times = self
            .newest
            .iter()
            .map(|&id| (id, resources::time_running(id)));
        Some(Watch {
            times: times.collect::<Vec<_>>(),
            since: Instant::now(),
            threads: self.added,
        })
    }
}

pub(super) struct Watch {
    times: Vec<(u64, Duration)>,
    since: Instant,
    threads: usize,
}

impl Watch {
    pub fn is_load_high(&self) -> bool {
        let since = |&(id, before): &(u64, _)| resources::time_running(id).saturating_sub(before);
        let each = self.times.iter().map(since).sum::<Duration>() / WATCHED as u32;
        each.div_duration_f64(self.since.elapsed()) * self.threads as f64 > MAX_LOAD
    }
}
