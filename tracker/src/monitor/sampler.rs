//! Samples the counters on a thread of its own, so that a snapshot leaves no gap in the timeline.
//! All of it runs inside `own_memory`.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use heaplens_analysis::model::timeline::Line;
use heaplens_inspect::capture::counters::{self, SystemCounters};
use heaplens_recorder::record::alarm::Alarm;

use super::folder::Folder;
use super::pace::Pace;
use super::shared::Shared;
use super::sites::Sites;
use super::symbolizer::Symbolizer;
use crate::snapshot::budget;
use crate::tracking::spawn_untracked;
use crate::{Counter, Error};

/// How soon symbolized sites are written.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Its thread ends when it is dropped.
pub(super) struct Sampler {
    finish: Sender<()>,
    thread: JoinHandle<()>,
}

impl Sampler {
    pub fn start(
        shared: Arc<Shared>,
        folder: Folder,
        interval: Option<Duration>,
    ) -> io::Result<Self> {
        let sampler = SamplerThread {
            symbolizer: Symbolizer::start(Arc::clone(&shared))?,
            shared,
            folder,
            pace: Pace::new(interval),
            sites: Sites::default(),
        };
        let (finish, finished) = mpsc::channel();
        let thread = spawn_untracked(c"heaplens-sample", None, move || sampler.run(&finished))?;
        Ok(Self { finish, thread })
    }

    /// Waits for a last sample, which shows what the program has freed, and for its sites' frames.
    pub fn finish(self) {
        let _ = self.finish.send(());
        let _ = self.thread.join();
    }
}

struct SamplerThread {
    shared: Arc<Shared>,
    folder: Folder,
    pace: Pace,
    sites: Sites,
    symbolizer: Symbolizer,
}

impl SamplerThread {
    fn run(mut self, finished: &Receiver<()>) {
        let mut next = Instant::now();
        loop {
            if Instant::now() >= next {
                let began = Instant::now();
                self.sample();
                self.shared.fill_thread_cache();
                next = began + self.pace.interval(self.shared.lock().log.age());
            }
            self.write_symbolized(false);
            let left = next.saturating_duration_since(Instant::now());
            match finished.recv_timeout(left.min(POLL_INTERVAL)) {
                Ok(()) => break,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
        self.write_symbolized(true);
        self.sample();
        self.write_symbolized(true);
    }

    fn sample(&mut self) {
        let at = {
            let mut state = self.shared.lock();
            // A snapshot in progress counts on the memory that is left.
            let has_room = || !state.is_taking_snapshot && budget::allows_sample();
            let is_ending = state.has_ended || Alarm::Termination.is_raised();
            if is_ending || state.may_run_out && !has_room() {
                return;
            }
            state.append_pending_phases();
            state.log.age()
        };
        // Whether a thread is busy is read first, since counting the heap can make it wait.
        let read = || {
            (
                counters::has_busy_thread(),
                SystemCounters::now().with_sites(),
            )
        };
        let (is_busy, taken) = self.pace.timed(|| self.shared.with_spare_descriptor(read));
        let (mut counters, live) = match taken {
            Ok(taken) => taken,
            Err(cause) => return self.shared.lock().report(Error::capture(cause)),
        };
        counters.set(Counter::Busy, is_busy.map(u64::from));
        let sites = self.sites.choose(live, at, &mut self.symbolizer);

        let mut state = self.shared.lock();
        if state.has_ended {
            return;
        }
        state.may_run_out |= counters.get(Counter::VirtualLimit).is_some();
        state.counters = Some(counters.clone());
        if let Err(error) = state.log.append_sample(at, counters, sites) {
            state.report(error);
        }
        // Thinning reads the whole file, and has to wait while memory is short.
        if state.log.is_full() && budget::allows(state.log.bytes * 3) {
            match state.log.thin() {
                Ok(kept) => self.sites.symbolized = kept,
                Err(error) => state.report(error),
            }
            self.folder.prune(state.log.path(), None);
        }
    }

    fn write_symbolized(&mut self, may_wait: bool) {
        for (site, frames) in self.symbolizer.take_results(may_wait) {
            if self.shared.lock().append(Line::Site(site, &frames)) {
                self.sites.symbolized.insert(site);
            }
        }
    }
}
