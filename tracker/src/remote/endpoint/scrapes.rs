//! Answers to `/metrics`. A reading takes the allocator's locks, so scrapes share readings.

use std::panic::catch_unwind;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use heaplens_analysis::export::refusal;
use heaplens_recorder::record::own_memory;

use super::connection::Answer;
use super::response::Response;
use crate::{Error, remote};

/// The rest after a reading, as a multiple of its cost.
const REST: u32 = 20;
/// For a new reading. A scrape that would wait longer gets the last one.
const MAX_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Scrapes {
    /// `None` after a panic in the program's hook for the allocator's figures.
    last: Option<Result<String, Error>>,
    rests_until: Instant,
    waiting: Vec<Sender<Response>>,
}

impl Scrapes {
    pub fn new() -> Self {
        Self {
            last: None,
            rests_until: Instant::now(),
            waiting: Vec::new(),
        }
    }

    pub fn ask(&mut self) -> Answer {
        if self.rests_until > Instant::now() + MAX_WAIT {
            return Answer::Now(self.response());
        }
        let (sender, response) = mpsc::channel();
        self.waiting.push(sender);
        Answer::Soon(response)
    }

    /// Never sleeps. Returns whether it answered any.
    pub fn answer_waiting(&mut self) -> bool {
        let start = Instant::now();
        if self.waiting.is_empty() || start < self.rests_until {
            return false;
        }
        self.last = catch_unwind(|| Ok(own_memory(remote::try_metrics)?)).ok();
        self.rests_until = Instant::now() + start.elapsed() * REST;
        for client in std::mem::take(&mut self.waiting) {
            let _ = client.send(self.response());
        }
        true
    }

    fn response(&self) -> Response {
        match &self.last {
            Some(Ok(text)) => Response::metrics(text.clone()),
            Some(Err(_)) => Response::text(503, refusal::CAUSE),
            None => Response::text(500, "reading the counters failed"),
        }
    }
}
