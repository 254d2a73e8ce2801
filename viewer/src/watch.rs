//! Records the timeline of another process, from outside.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use heaplens::__private::{DEFAULT_MAX_DISK, Folder, Log, Pace, check_period};
use heaplens_analysis::model::timeline::{End, Line};
use heaplens_inspect::capture::counters::{self, ObservedProcess};

/// Logs the counters that the system gives of any process.
pub struct Watcher {
    target: ObservedProcess,
    folder: Folder,
    log: Log,
    pace: Pace,
}

impl Watcher {
    /// Without an interval it adapts as a monitor's does.
    pub fn start(process_id: u32, folder: &Path, interval: Option<Duration>) -> Result<Self> {
        let interval = interval.map(check_period).transpose()?;
        let target =
            open(process_id).with_context(|| format!("cannot watch process {process_id}"))?;
        let folder = Folder::create(folder, DEFAULT_MAX_DISK)?;
        let program = target.name().unwrap_or_else(|| "process".into());
        Ok(Self {
            log: Log::create(&folder, &program, process_id, true)?,
            pace: Pace::new(interval),
            target,
            folder,
        })
    }

    /// Appends a sample. Returns false, and ends the timeline, once the process has exited.
    pub fn sample(&mut self) -> Result<bool> {
        let at = self.log.age();
        let Ok(counters) = self.pace.timed(|| counters::of_untracked(&self.target)) else {
            let cause = "exit".into();
            self.log.append(Line::End(&End { at, cause }))?;
            return Ok(false);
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

    /// The timeline's file.
    pub fn path(&self) -> &Path {
        self.log.path()
    }
}

fn open(process_id: u32) -> Result<ObservedProcess> {
    let target = ObservedProcess::open(process_id).map_err(|error| match error.kind() {
        ErrorKind::NotFound => anyhow!("there is no such process"),
        _ => error.into(),
    })?;
    let counters = target.counters().ok();
    counters.context("it has exited, or is a thread of the kernel")?;
    Ok(target)
}
