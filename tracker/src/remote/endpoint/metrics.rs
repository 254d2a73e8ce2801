//! Serves `/metrics`. Reading the counters takes the allocator's locks, so clients share readings.

use std::panic::catch_unwind;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use heaplens_analysis::export::out_of_memory;
use heaplens_analysis::snapshot::OutOfMemory;
use heaplens_recorder::record::own_memory;

use super::connection::Answer;
use super::response::Response;
use crate::remote;

/// The pause after a reading, as a multiple of the time that it took.
const COOLDOWN_FACTOR: u32 = 20;
/// A client that would wait longer than this for a new reading gets the last one.
const MAX_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Metrics {
    /// `None` if the function given to `set_allocator_figures` has panicked.
    last: Option<Result<String, OutOfMemory>>,
    next_reading: Instant,
    waiting: Vec<Sender<Response>>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            last: None,
            next_reading: Instant::now(),
            waiting: Vec::new(),
        }
    }
}

impl Metrics {
    pub fn request(&mut self) -> Answer {
        if self.next_reading > Instant::now() + MAX_WAIT {
            return Answer::Now(self.response());
        }
        let (sender, response) = mpsc::channel();
        self.waiting.push(sender);
        Answer::AfterMetrics(response)
    }

    /// Never sleeps. Returns whether it answered any.
    pub fn answer_waiting(&mut self) -> bool {
        let start = Instant::now();
        if self.waiting.is_empty() || start < self.next_reading {
            return false;
        }
        self.last = catch_unwind(|| own_memory(remote::try_metrics)).ok();
        self.next_reading = Instant::now() + start.elapsed() * COOLDOWN_FACTOR;
        for client in std::mem::take(&mut self.waiting) {
            let _ = client.send(self.response());
        }
        true
    }

    fn response(&self) -> Response {
        match &self.last {
            Some(Ok(text)) => Response::metrics(text.clone()),
            Some(Err(_)) => Response::text(503, out_of_memory::CAUSE),
            None => Response::text(500, "reading the counters failed"),
        }
    }
}
