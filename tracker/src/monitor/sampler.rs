//! Samples the counters on a thread of its own, so that a snapshot leaves no gap in the timeline.
//! All of it runs inside `own_memory`.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use heaplens_analysis::model::timeline::Line;
use heaplens_inspect::capture::counters::{self, Reading};
use heaplens_recorder::record::alarm::Alarm;

use super::folder::Folder;
use super::namer::Namer;
use super::pace::Pace;
use super::recording::Recording;
use super::sites::Sites;
use super::{headroom, phases};
use crate::{Counter, Error};

/// How soon the names of sites are written.
const POLL: Duration = Duration::from_millis(200);

/// Its thread ends when it is dropped.
pub(super) struct Sampler {
    finish: Sender<()>,
    thread: JoinHandle<()>,
}

impl Sampler {
    pub fn start(
        recording: Arc<Recording>,
        folder: Folder,
        interval: Option<Duration>,
    ) -> io::Result<Self> {
        let sampling = Sampling {
            namer: Namer::start(Arc::clone(&recording))?,
            recording,
            folder,
            pace: Pace::new(interval),
            sites: Sites::default(),
        };
        let (finish, finished) = mpsc::channel();
        let thread = super::spawn(c"heaplens-sample", None, move || sampling.run(&finished))?;
        Ok(Self { finish, thread })
    }

    /// Waits for a last sample, which shows what the program has freed, and for the names.
    pub fn finish(self) {
        let _ = self.finish.send(());
        let _ = self.thread.join();
    }
}

struct Sampling {
    recording: Arc<Recording>,
    folder: Folder,
    pace: Pace,
    sites: Sites,
    namer: Namer,
}

impl Sampling {
    fn run(mut self, finished: &Receiver<()>) {
        let mut next = Instant::now();
        loop {
            if Instant::now() >= next {
                let began = Instant::now();
                self.sample();
                self.recording.fill_thread_cache();
                next = began + self.pace.interval(self.recording.lock().log.age());
            }
            self.write_names(false);
            let left = next.saturating_duration_since(Instant::now());
            match finished.recv_timeout(left.min(POLL)) {
                Ok(()) => break,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
        self.write_names(true);
        self.sample();
        self.write_names(true);
    }

    fn sample(&mut self) {
        let at = {
            let mut state = self.recording.lock();
            // A snapshot has counted on the room that is left.
            let has_room = || !state.is_taking_snapshot && headroom::can_take_a_sample();
            let is_ending = state.has_ended || Alarm::Termination.is_raised();
            if is_ending || state.may_run_out && !has_room() {
                return;
            }
            for phase in phases::take(state.log.start()) {
                state.append(Line::Phase(&phase));
            }
            state.log.age()
        };
        // The program's threads are asked first, since counting the heap can make them wait.
        let read = || (counters::has_busy_thread(), Reading::now().with_census());
        let (is_busy, taken) = self.pace.timed(|| self.recording.with_spare_handle(read));
        let (mut counters, census) = match taken {
            Ok(taken) => taken,
            Err(cause) => return self.recording.lock().report(Err(Error::capture(cause))),
        };
        counters.set(Counter::Busy, is_busy.map(u64::from));
        let sites = self.sites.choose(census, at, &mut self.namer);

        let mut state = self.recording.lock();
        if state.has_ended {
            return;
        }
        state.may_run_out |= counters.get(Counter::VirtualLimit).is_some();
        state.counters = Some(counters.clone());
        let written = state.log.append_sample(at, counters, sites);
        state.report(written);
        // Thinning reads the whole file, and has to wait while memory is short.
        if state.log.is_full() && headroom::allows(state.log.bytes() * 3) {
            match state.log.thin() {
                Ok(still_named) => self.sites.keep_names(still_named),
                Err(error) => state.report(Err(error)),
            }
            self.folder.prune(state.log.path(), None);
        }
    }

    fn write_names(&mut self, may_wait: bool) {
        for (site, frames) in self.namer.take(may_wait) {
            if self.recording.lock().append(Line::Site(site, &frames)) {
                self.sites.mark_named(site);
            }
        }
    }
}
