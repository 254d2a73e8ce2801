//! The monitor's main thread, which takes the snapshots. All of it runs inside `own_memory`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use heaplens_analysis::model::timeline::{End, Line, SnapshotEvent};
use heaplens_inspect::capture::counters::reported;
use heaplens_recorder::record::alarm::{self, Alarm};

use super::folder::{self, Folder};
use super::log::Log;
use super::recording::Recording;
use super::sampler::Sampler;
use super::triggers::{Trigger, Triggers};
use super::{Monitor, headroom, pace, phases, request};
use crate::{Capture, Error};

/// How often the memory limit and the file of a request are looked at.
const POLL: Duration = Duration::from_millis(200);

pub(super) struct Worker {
    settings: Monitor,
    folder: Folder,
    recording: Arc<Recording>,
    timeline: PathBuf,
    /// Until the run ends.
    sampler: Option<Sampler>,
    triggers: Triggers,
    /// Those of the trend are numbered apart, so that they do not change the others' names.
    snapshots: [u32; 2],
}

impl Worker {
    pub fn new(settings: Monitor) -> Result<Self, Error> {
        reported::set_memory_limit(settings.memory_limit);
        let path = settings
            .folder
            .as_deref()
            .unwrap_or(Path::new(folder::DEFAULT));
        let folder = Folder::create(path, settings.max_disk)?;
        let log = Log::create(&folder, &folder::program_name(), std::process::id(), false)?;
        let (timeline, recording) = (log.path().to_owned(), Arc::new(Recording::new(log)));
        let sampler = Sampler::start(Arc::clone(&recording), folder.clone(), settings.interval)
            .map_err(|cause| {
                Error::other(format!("cannot start the monitor's threads: {cause}"))
            })?;
        Ok(Self {
            triggers: Triggers::new(&settings),
            sampler: Some(sampler),
            snapshots: [0; 2],
            settings,
            folder,
            recording,
            timeline,
        })
    }

    pub fn arm(&self) {
        self.triggers.arm();
    }

    pub fn run(mut self) {
        self.recording.fill_thread_cache();
        let endings = [
            (Alarm::Termination, "signal"),
            (Alarm::Exit, "exit"),
            (Alarm::Stop, "stopped"),
        ];
        let (alarm, cause) = loop {
            self.serve_triggers();
            if let Some(ending) = endings.into_iter().find(|it| it.0.is_raised()) {
                break ending;
            }
            let next = self.triggers.next_timer();
            let left = next.map_or(POLL, |it| it.0.saturating_duration_since(Instant::now()));
            alarm::wait(left.min(POLL));
        };
        // A sample waits for the allocator's locks, and a signal may have come inside `malloc`.
        if let Some(sampler) = self.sampler.take_if(|_| alarm != Alarm::Termination) {
            sampler.finish();
        }
        if self.settings.at_exit && alarm != Alarm::Stop {
            self.snapshot(Trigger::Exit, false);
        }
        let mut state = self.recording.lock();
        for phase in phases::take(state.log.start()) {
            state.append(Line::Phase(&phase));
        }
        let (at, cause) = (state.log.age(), cause.into());
        state.append(Line::End(&End { at, cause }));
        state.has_ended = true;
        drop(state);
        reported::set_memory_limit(None);
        if alarm == Alarm::Termination {
            // The program's thread allocated it, so freeing it would wait for the same locks.
            std::mem::forget(self);
        }
    }

    fn serve_triggers(&mut self) {
        if Alarm::Failure.is_raised() {
            self.recording.lock().may_run_out = true;
            self.snapshot(Trigger::Failure, false);
            self.triggers.failure_served();
        }
        let (counters, may_run_out) = {
            let mut state = self.recording.lock();
            (state.counters.take(), state.may_run_out)
        };
        if let Some(counters) = counters {
            self.triggers.observe(&counters);
        }
        let is_waiting = Alarm::Level.is_raised();
        let has_room = !may_run_out || headroom::can_take_a_sample();
        match has_room.then(|| self.triggers.by_size()).flatten() {
            Some(trigger) => self.snapshot(trigger, false),
            None if is_waiting => self.triggers.release_level(),
            None => self.triggers.arm(),
        }
        if Alarm::Signal.is_raised() {
            Alarm::Signal.answer();
            self.snapshot(Trigger::Signal, false);
        }
        if let Some(references) = request::take(&self.timeline) {
            self.snapshot(Trigger::Request, references);
        }
        let timer = self.triggers.next_timer();
        if let Some((_, trigger)) = timer.filter(|it| it.0 <= Instant::now()) {
            self.snapshot(trigger, false);
        }
    }

    fn snapshot(&mut self, trigger: Trigger, asks_for_references: bool) {
        let count = &mut self.snapshots[usize::from(trigger == Trigger::Trend)];
        let (at, name) = {
            let mut state = self.recording.lock();
            state.is_taking_snapshot = true;
            let name = folder::snapshot_name(&state.log.run().id, *count + 1, trigger.name());
            (state.log.age(), name)
        };
        let references = asks_for_references || self.triggers.wants_references(trigger);
        self.triggers.begin(trigger);
        let (triggers, folder) = (&self.triggers, &self.folder);
        let save = || {
            let capture = Capture::new().label(trigger.label());
            // The thread that waits in the signal's handler may have been inside `malloc`.
            let capture = if Alarm::Termination.is_raised() {
                capture.beside_stopped_threads()
            } else {
                capture
            };
            let taken = headroom::capture_then(capture, references, || {
                if trigger.holds_allocator() {
                    triggers.release_level();
                }
            })?;
            folder.save(&name, &taken.bytes).map(|()| taken.note)
        };
        let (saved, cost) = pace::with_cost(|| self.recording.with_spare_handle(save));
        self.recording.fill_thread_cache();
        let (file, note) = match &saved {
            Ok(note) => (Some(name), note.clone()),
            Err(error) => (None, Some(error.to_string())),
        };
        *count += u32::from(file.is_some());
        self.folder.prune(&self.timeline, file.as_deref());
        let mut state = self.recording.lock();
        let took = state.log.age() - at;
        self.triggers.end(trigger, cost);
        state.is_taking_snapshot = false;
        state.report(saved.map(drop));
        state.append(Line::Snapshot(&SnapshotEvent {
            at,
            took: Some(took),
            trigger: trigger.name().into(),
            file,
            note,
        }));
    }
}
