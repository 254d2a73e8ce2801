//! Proving that blocks are lost, for checks and leak tests alike. Call it inside `own_memory`.
//!
//! A capture that lets the other threads run is cheap and disturbs nobody, and it proves that a block
//! is held. It misses their registers, though, so proof of a loss usually takes a second capture with
//! all threads stopped.

use std::thread;
use std::time::Duration;

use heaplens_analysis::snapshot::SnapshotData;
use heaplens_inspect::capture;

use crate::Error;

/// Before each further capture. A thread that is starting or ending cannot always be stopped.
pub(crate) const RETRY_DELAYS: [Duration; 3] = [
    Duration::from_millis(10),
    Duration::from_millis(100),
    Duration::from_millis(500),
];

/// What one capture shows of the blocks that the caller asks about.
pub(crate) struct Search<T> {
    pub process: SnapshotData,
    /// Those that no root reaches, as ascending indices into `process`.
    pub unreachable: Vec<u32>,
    /// Other threads were running, and stopping them could change the result.
    pub needs_stop: bool,
    /// What else the caller has read from the capture.
    pub details: T,
}

impl<T> Search<T> {
    /// Repeats the search with all threads stopped if it needs that, and again after each of `delays`
    /// while it is in doubt. Returns the last one, and whether its unreachable blocks are certainly
    /// lost.
    pub fn prove(
        mut self,
        delays: &[Duration],
        mut with_threads_stopped: impl FnMut() -> Result<Self, Error>,
    ) -> Result<(Self, bool), Error> {
        let mut delays = delays.iter();
        loop {
            if !self.needs_stop {
                let is_proven = self.is_proven()?;
                match delays.next() {
                    Some(&delay) if !is_proven => thread::sleep(delay),
                    _ => return Ok((self, is_proven)),
                }
            }
            // Two graphs of a large heap may not fit at once.
            drop(self);
            self = with_threads_stopped()?;
        }
    }

    /// A block that has been freed since the capture had a holder which the capture missed.
    fn is_proven(&self) -> Result<bool, Error> {
        let all = &self.process.state().blocks;
        let blocks: Vec<_> = self
            .unreachable
            .iter()
            .map(|&at| all[at as usize])
            .collect();
        Ok(blocks.is_empty()
            || self.process.proves_loss()
                && capture::are_still_live(&blocks).map_err(Error::capture)?)
    }

    /// Why [`prove`](Self::prove) found no proof, for a message.
    pub fn doubts(&self) -> String {
        match &self.process.doubts()[..] {
            [] => "another thread keeps freeing blocks that seem lost".to_owned(),
            doubts => doubts.join("; "),
        }
    }
}
