//! The monitor's main thread, which takes the snapshots. All of it runs inside `own_memory`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use heaplens_analysis::model::timeline::{End, Line, SnapshotEvent};
use heaplens_inspect::capture::counters::reported;
use heaplens_recorder::record::alarm::{self, Alarm};

use super::folder::{self, Folder};
use super::log::Log;
use super::sampler::Sampler;
use super::shared::Shared;
use super::triggers::{Trigger, Triggers};
use super::{Monitor, pace, request};
use crate::error::{Cause, Error};
use crate::snapshot::{Capture, budget};

/// How often the memory limit and the request files are checked.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// Short, since a thread of the program may be waiting for the monitor's snapshot.
const CAPTURE_LOCK_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Worker {
    folder: Folder,
    shared: Arc<Shared>,
    timeline: PathBuf,
    /// `None` once the run has ended.
    sampler: Option<Sampler>,
    pub triggers: Triggers,
    /// Snapshots of the trend are counted separately, so that they do not change the others' names.
    snapshot_counts: [u32; 2],
}

impl Worker {
    pub fn new(settings: Monitor) -> Result<Self, Error> {
        reported::set_memory_limit(settings.memory_limit);
        let path = settings.folder.as_deref();
        let folder = Folder::create(path.unwrap_or(Path::new("heaplens")), settings.max_disk)?;
        let log = Log::create(&folder, &folder::program_name(), std::process::id(), false)?;
        let (timeline, shared) = (log.path().to_owned(), Arc::new(Shared::new(log)));
        let sampler = Sampler::start(Arc::clone(&shared), folder.clone(), settings.interval)
            .map_err(Cause::SpawnSampler)?;
        Ok(Self {
            triggers: Triggers::new(&settings),
            sampler: Some(sampler),
            snapshot_counts: [0; 2],
            folder,
            shared,
            timeline,
        })
    }

    pub fn run(mut self) {
        self.shared.fill_thread_cache();
        let endings = [
            (Alarm::Termination, "signal"),
            (Alarm::Exit, "exit"),
            (Alarm::Stop, "stopped"),
        ];
        let (alarm, cause) = loop {
            self.serve_triggers();
            if let Some(ending) = endings.into_iter().find(|(alarm, _)| alarm.is_raised()) {
                break ending;
            }
            let next = self.triggers.next_timer();
            let left = next.map_or(POLL_INTERVAL, |(due, _)| {
                due.saturating_duration_since(Instant::now())
            });
            alarm::wait(left.min(POLL_INTERVAL));
        };
        // A sample waits for the allocator's locks, and the signal may have interrupted `malloc`.
        if let Some(sampler) = self.sampler.take_if(|_| alarm != Alarm::Termination) {
            sampler.finish();
        }
        if self.triggers.settings.at_exit && alarm != Alarm::Stop {
            self.snapshot(Trigger::Exit, false);
        }
        let mut state = self.shared.lock();
        state.append_pending_phases();
        let (at, cause) = (state.log.age(), cause.into());
        state.append(Line::End(&End { at, cause }));
        state.has_ended = true;
        drop(state);
        reported::set_memory_limit(None);
        if alarm == Alarm::Termination {
            // The interrupted thread may hold the lock of the arena that this was allocated in.
            std::mem::forget(self);
        }
    }

    fn serve_triggers(&mut self) {
        if Alarm::Failure.is_raised() {
            self.shared.lock().may_run_out = true;
            self.snapshot(Trigger::Failure, false);
            self.triggers.end_failure();
        }
        let (counters, may_run_out) = {
            let mut state = self.shared.lock();
            (state.counters.take(), state.may_run_out)
        };
        if let Some(counters) = counters {
            self.triggers.observe(&counters);
        }
        let is_waiting = Alarm::Level.is_raised();
        let has_room = !may_run_out || budget::allows_sample();
        match has_room.then(|| self.triggers.due_by_size()).flatten() {
            Some(trigger) => self.snapshot(trigger, false),
            None if is_waiting => self.triggers.release_allocator(),
            None => self.triggers.arm(),
        }
        if Alarm::Signal.is_raised() {
            Alarm::Signal.answer();
            self.snapshot(Trigger::Signal, false);
        }
        if let Some(references) = request::take(&self.timeline) {
            self.snapshot(Trigger::Request, references);
        }
        self.triggers.observe_heap();
        let timer = self.triggers.next_timer();
        if let Some((_, trigger)) = timer.filter(|&(due, _)| due <= Instant::now()) {
            self.snapshot(trigger, false);
        }
    }

    fn snapshot(&mut self, trigger: Trigger, asks_for_references: bool) {
        let count = &mut self.snapshot_counts[usize::from(trigger == Trigger::Trend)];
        let (at, name) = {
            let mut state = self.shared.lock();
            state.is_taking_snapshot = true;
            let name = folder::snapshot_name(&state.log.run.id, *count + 1, trigger.name());
            (state.log.age(), name)
        };
        let references = asks_for_references || self.triggers.wants_references(trigger);
        self.triggers.begin(trigger);
        let (triggers, folder) = (&self.triggers, &self.folder);
        let save = || {
            let mut capture = Capture::new().label(trigger.label());
            // The thread that waits in the signal's handler may have been inside `malloc`.
            if Alarm::Termination.is_raised() {
                capture = capture.without_allocator_figures();
            }
            let encoded = budget::snapshot(capture, references, CAPTURE_LOCK_TIMEOUT, || {
                if trigger.blocks_allocator() {
                    triggers.release_allocator();
                }
            })?;
            folder.save(&name, &encoded.bytes).map(|()| encoded.note)
        };
        let (saved, cost) = pace::with_cost(|| self.shared.with_spare_descriptor(save));
        self.shared.fill_thread_cache();
        let (file, note) = match &saved {
            Ok(note) => (Some(name), note.clone()),
            Err(error) => (None, Some(error.to_string())),
        };
        *count += u32::from(file.is_some());
        self.folder.prune(&self.timeline, file.as_deref());
        let mut state = self.shared.lock();
        let took = state.log.age() - at;
        self.triggers.end(trigger, cost);
        state.is_taking_snapshot = false;
        if let Err(error) = saved {
            state.report(error);
        }
        state.append(Line::Snapshot(&SnapshotEvent {
            at,
            took: Some(took),
            trigger: trigger.name().into(),
            file,
            note,
        }));
    }
}
