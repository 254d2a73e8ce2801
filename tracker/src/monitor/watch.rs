//! The timeline of another process, from outside.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use heaplens_analysis::model::timeline::{End, Line};
use heaplens_inspect::capture::counters::{self, Target};

use super::folder::Folder;
use super::log::Log;
use super::pace::Pace;
use super::{Monitor, variables};
use crate::Error;

/// Logs the counters that the system gives of any process.
pub struct Watch {
    target: Target,
    folder: Folder,
    log: Log,
    pace: Pace,
}

impl Watch {
    /// Without an interval it adapts as a monitor's does.
    pub fn start(
        process_id: u32,
        folder: &Path,
        interval: Option<Duration>,
    ) -> Result<Self, Error> {
        let settings = Monitor {
            interval,
            ..Monitor::new()
        };
        variables::check(&settings).map_err(Error::other)?;
        let refused =
            |cause: &str| Error::other(format!("cannot watch process {process_id}: {cause}"));
        let target = Target::open(process_id).map_err(|error| match error.kind() {
            ErrorKind::NotFound => refused("there is no such process"),
            _ => refused(&error.to_string()),
        })?;
        target
            .counters()
            .map_err(|_| refused("it has exited, or is a thread of the kernel"))?;
        let folder = Folder::create(folder, settings.max_disk)?;
        let program = target.name().unwrap_or_else(|| "process".into());
        Ok(Self {
            log: Log::create(&folder, &program, process_id, true)?,
            pace: Pace::new(interval),
            target,
            folder,
        })
    }

    /// Appends a sample. Returns false, and ends the timeline, once the process has exited.
    pub fn sample(&mut self) -> Result<bool, Error> {
        let at = self.log.age();
        let Ok(counters) = self.pace.timed(|| counters::of_untracked(&self.target)) else {
            let cause = "exit".into();
            return self
                .log
                .append(Line::End(&End { at, cause }))
                .map(|()| false);
        };
        self.log.append_sample(at, counters, Vec::new())?;
        if self.log.is_full() {
            self.log.thin()?;
            self.folder.prune(self.log.path(), None);
        }
        Ok(true)
    }

    /// How long to sleep before the next sample.
    pub fn pause(&self) -> Duration {
        self.pace.interval(self.log.age())
    }

    /// Of the timeline.
    pub fn path(&self) -> &Path {
        self.log.path()
    }
}
