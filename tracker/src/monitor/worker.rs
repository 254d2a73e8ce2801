//! The monitor's thread. All of it runs inside `own_memory`.

use std::path::Path;
use std::time::{Duration, Instant};

use super::folder::{self, Folder};
use super::log::Log;
use super::namer::Namer;
use super::pace::Pace;
use super::sites::Sites;
use super::triggers::{Trigger, Triggers};
use super::{Monitor, headroom, phases, request, say};
use crate::capture::counters::{Reading, reported};
use crate::model::timeline::{End, Line, SnapshotEvent};
use crate::record::alarm::{self, Alarm};
use crate::{Capture, Counter, Error};

/// How often the memory limit and the file of a request are looked at.
const POLL: Duration = Duration::from_millis(200);

pub(super) struct Worker {
    settings: Monitor,
    folder: Folder,
    log: Log,
    pace: Pace,
    sites: Sites,
    namer: Namer,
    triggers: Triggers,
    snapshots: u32,
    /// Allocations can fail here, and one of ours would abort a program that copes with its own.
    may_run_out: bool,
    last_complaint: Option<String>,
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
        Ok(Self {
            pace: Pace::new(settings.interval),
            sites: Sites::default(),
            namer: Namer::start().map_err(|cause| {
                Error::other(format!("cannot start the monitor's threads: {cause}"))
            })?,
            triggers: Triggers::new(&settings),
            snapshots: 0,
            may_run_out: false,
            last_complaint: None,
            settings,
            folder,
            log,
        })
    }

    pub fn arm(&self) {
        self.triggers.arm();
    }

    pub fn run(mut self) {
        let mut next_sample = Instant::now();
        let cause = loop {
            if Instant::now() >= next_sample {
                let began = Instant::now();
                self.sample();
                next_sample = began + self.pace.interval(self.log.age());
            }
            self.serve_triggers();
            let endings = [
                (Alarm::Termination, "signal"),
                (Alarm::Exit, "exit"),
                (Alarm::Stop, "stopped"),
            ];
            if let Some((alarm, cause)) = endings.into_iter().find(|it| it.0.is_raised()) {
                if self.settings.at_exit && alarm != Alarm::Stop {
                    self.snapshot(Trigger::Exit);
                }
                break cause.into();
            }
            self.write_names(false);
            let next = next_sample.min(self.triggers.next_timer().unwrap_or(next_sample));
            alarm::wait(next.saturating_duration_since(Instant::now()).min(POLL));
        };
        self.write_names(true);
        self.write_phases();
        let at = self.log.age();
        self.append(Line::End(&End { at, cause }));
        reported::set_memory_limit(None);
    }

    fn serve_triggers(&mut self) {
        if Alarm::Failure.is_raised() {
            self.may_run_out = true;
            self.snapshot(Trigger::Failure);
            self.triggers.failure_served();
        }
        let is_waiting = Alarm::Level.is_raised();
        let due = self.has_working_room().then(|| self.triggers.by_size());
        match due.flatten() {
            Some(trigger) => self.snapshot(trigger),
            None if is_waiting => self.triggers.release_level(),
            None => self.triggers.arm(),
        }
        if Alarm::Signal.is_raised() {
            Alarm::Signal.answer();
            self.snapshot(Trigger::Signal);
        }
        if let Some(references) = request::take(self.log.path()) {
            let usual = self.settings.references;
            self.settings.references |= references;
            self.snapshot(Trigger::Request);
            self.settings.references = usual;
        }
        if self
            .triggers
            .next_timer()
            .is_some_and(|it| it <= Instant::now())
        {
            self.snapshot(Trigger::Timer);
            self.triggers.restart_timer();
        }
    }

    fn has_working_room(&self) -> bool {
        !self.may_run_out || headroom::can_take_a_sample()
    }

    fn sample(&mut self) {
        if !self.has_working_room() {
            return;
        }
        self.write_phases();
        let at = self.log.age();
        let log = &mut self.log;
        let taken = self
            .pace
            .timed(|| log.with_spare_handle(|| Reading::now().with_census()));
        match taken {
            Ok((counters, census)) => {
                self.may_run_out |= counters.get(Counter::VirtualLimit).is_some();
                self.triggers.observe(&counters);
                let sites = self.sites.choose(census, at, &mut self.namer);
                let written = self.log.append_sample(at, counters, sites);
                self.report(written);
            }
            Err(cause) => self.report(Err(Error::capture(cause))),
        }
        // Thinning reads the whole file, and has to wait while memory is short.
        if self.log.is_full() && headroom::allows(self.log.bytes() * 3) {
            match self.log.thin() {
                Ok(still_named) => self.sites.keep_names(still_named),
                Err(error) => self.report(Err(error)),
            }
            self.folder.prune(self.log.path(), None);
        }
    }

    fn write_names(&mut self, may_wait: bool) {
        for (site, frames) in self.namer.take(may_wait) {
            if self.append(Line::Site(site, &frames)) {
                self.sites.mark_named(site);
            }
        }
    }

    fn write_phases(&mut self) {
        for phase in phases::take(self.log.start()) {
            self.append(Line::Phase(&phase));
        }
    }

    fn snapshot(&mut self, trigger: Trigger) {
        let at = self.log.age();
        let name = folder::snapshot_name(&self.log.run().id, self.snapshots + 1, trigger.name());
        let (triggers, folder, references) =
            (&self.triggers, &self.folder, self.settings.references);
        let saved = self.log.with_spare_handle(|| {
            let capture = Capture::new().label(trigger.label()).on_own_thread(true);
            // The thread that waits in the signal's handler may have been inside `malloc`.
            let capture = match Alarm::Termination.is_raised() {
                true => capture.beside_stopped_threads(),
                false => capture,
            };
            let taken = headroom::capture_then(capture, references, || {
                if trigger.holds_allocator() {
                    triggers.release_level();
                }
            })?;
            folder.save(&name, &taken.bytes).map(|()| taken.note)
        });
        let (file, note) = match &saved {
            Ok(note) => (Some(name), note.clone()),
            Err(error) => (None, Some(error.to_string())),
        };
        self.snapshots += u32::from(file.is_some());
        self.folder.prune(self.log.path(), file.as_deref());
        self.report(saved.map(drop));
        let trigger = trigger.name().into();
        self.append(Line::Snapshot(&SnapshotEvent {
            at,
            trigger,
            file,
            note,
        }));
    }

    fn append(&mut self, line: Line) -> bool {
        let written = self.log.append(line);
        let is_written = written.is_ok();
        self.report(written);
        is_written
    }

    /// A full disk fails every write for hours, which is worth one line.
    fn report(&mut self, result: Result<(), Error>) {
        let Err(error) = result else { return };
        let cause = error
            .io_error_kind()
            .map_or("memory".into(), |it| it.to_string());
        if self.last_complaint.replace(cause.clone()) != Some(cause) {
            say(error);
        }
    }
}
