//! Finds and reads what runs and tests have left.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use heaplens_analysis::model::counters::Counter;
use heaplens_analysis::model::timeline::{SnapshotEvent, Timeline};
use heaplens_analysis::snapshot::SnapshotData;

use crate::diagnosis::diagnose;
use crate::fault_profile::{self, FaultProfile};
use crate::files::{self, is_snapshot, is_timeline, load_timeline};
use crate::output::{self, shown};
use crate::progress::Progress;
use crate::views::peak_and_churn;

/// The message of a failed test, in the folder of its evidence.
pub const FAILURE_FILE: &str = "failure.txt";

#[derive(Default)]
pub struct Inputs {
    /// In the order of the command line, and by path within a folder.
    pub snapshots: Vec<Loaded>,
    /// Oldest first.
    pub timelines: Vec<Timeline>,
    pub failures: Vec<Failure>,
    pub faults: Vec<FaultProfile>,
}

pub struct Loaded {
    pub path: PathBuf,
    pub snapshot: SnapshotData,
}

/// A failed leak test.
pub struct Failure {
    /// Its snapshots are those in this folder.
    pub folder: PathBuf,
    /// As the harness calls it, or else the file and line that asked for the verdict.
    pub name: String,
    /// `package/target`
    pub place: String,
    /// What the test printed.
    pub message: String,
}

impl Inputs {
    /// Reads the named files, and what heaplens wrote in and below the named folders.
    pub fn load(paths: &[PathBuf]) -> Result<Self> {
        let mut files = Vec::new();
        for path in paths {
            if !path.is_dir() {
                files.push(path.clone());
                continue;
            }
            let found = files_below(path)?;
            ensure!(
                !found.is_empty(),
                "{} holds no files of heaplens",
                shown(path)
            );
            files.extend(found);
        }
        let mut seen = HashSet::new();
        files.retain(|file| seen.insert(fs::canonicalize(file).unwrap_or_else(|_| file.clone())));

        let progress = Progress::new("Reading", files.len());
        let mut inputs = Self::default();
        for file in files {
            progress.step(shown(&file), || inputs.add(file))?;
        }
        inputs
            .timelines
            .sort_by_key(|timeline| timeline.run.started);
        Ok(inputs)
    }

    fn add(&mut self, path: PathBuf) -> Result<()> {
        if path.ends_with(FAILURE_FILE) {
            self.failures.push(Failure::load(&path)?);
        } else if path.ends_with(fault_profile::FILE) {
            self.faults.push(FaultProfile::load(&path)?);
        } else if is_timeline(&path) {
            self.timelines.push(load_timeline(&path)?);
        } else {
            let snapshot = files::load_snapshot(&path)?;
            self.snapshots.push(Loaded { path, snapshot });
        }
        Ok(())
    }
}

impl Failure {
    fn load(file: &Path) -> Result<Self> {
        let folder = file.parent().unwrap_or(file).to_owned();
        let whole = std::path::absolute(&folder).unwrap_or_else(|_| folder.clone());
        let mut names = whole.iter().rev().map(|name| name.to_string_lossy());
        let [name, target, package] = [(); 3].map(|()| names.next().unwrap_or_default());
        let mut failure = Self {
            name: name.to_string(),
            place: format!("{package}/{target}"),
            message: files::load_text(file)?,
            folder,
        };
        // A test's folder is its path with dots. Any other, and one that was shortened, has a `-`.
        if !name.contains('-') {
            failure.name = name.replace('.', "::");
        }
        let rerun = file.with_file_name("rerun.txt");
        if rerun.exists() {
            let (message, command) = (failure.message.trim_end(), files::load_text(&rerun)?);
            failure.message = format!("{message}\nrerun:    {command}");
        }
        Ok(failure)
    }
}

pub fn snapshot(path: &Path) -> Result<SnapshotData> {
    Ok(Progress::new("Reading", 1).step(shown(path), || files::load_snapshot(path))?)
}

/// The snapshot that `path` stands for. In a folder that is the one that the latest run's diagnosis
/// rests on, since the one at the exit lacks what `main` has dropped; else that run's largest; else
/// the newest.
pub fn snapshot_in(path: &Path) -> Result<PathBuf> {
    choose_snapshot(path, |timeline| {
        let largest = largest_snapshot(&timeline);
        let diagnosed = diagnose(&[timeline]).swap_remove(0).compared;
        diagnosed.map(|(after, _)| after).or(largest)
    })
}

/// The same, but of a run the last, whose peak and churn cover the most of it.
pub fn newest_snapshot_in(path: &Path) -> Result<PathBuf> {
    choose_snapshot(path, |timeline| {
        if let Some(note) = peak_and_churn::unsaved_part(&timeline) {
            output::warning(note);
        }
        last_snapshot(&timeline)
    })
}

fn choose_snapshot(path: &Path, of_run: fn(Timeline) -> Option<PathBuf>) -> Result<PathBuf> {
    if !path.is_dir() {
        return Ok(path.to_owned());
    }
    let mut files = files_below(path)?;
    files.sort_by_cached_key(|file| fs::metadata(file).and_then(|file| file.modified()).ok());
    // A damaged timeline only makes the choice poorer.
    let timelines = files.iter().filter(|file| is_timeline(file));
    let timelines = timelines.filter_map(|file| load_timeline(file).ok());
    let latest = timelines.max_by_key(|timeline| timeline.run.started);
    let chosen =
        (latest.and_then(of_run)).or_else(|| files.into_iter().rfind(|file| is_snapshot(file)));
    let chosen = chosen.with_context(|| format!("{} holds no snapshot", shown(path)))?;
    output::status("Showing", shown(&chosen));
    Ok(chosen)
}

pub fn last_snapshot(timeline: &Timeline) -> Option<PathBuf> {
    let events = timeline.snapshots.iter();
    let mut files = events.filter_map(|event| files::snapshot_path(timeline, event));
    files.rfind(|file| file.exists())
}

/// The snapshot of a run that was taken when the heap was largest.
fn largest_snapshot(timeline: &Timeline) -> Option<PathBuf> {
    let with_level = |event: &SnapshotEvent| {
        let file = files::snapshot_path(timeline, event)?;
        let next = timeline
            .samples
            .partition_point(|sample| sample.at < event.at);
        let sample = timeline.samples.get(next).or(timeline.samples.last())?;
        let level = sample.counters.get(match &*event.trigger {
            "peak" => Counter::HeapPeak,
            _ => Counter::HeapBytes,
        })?;
        file.exists().then_some((file, level))
    };
    let levels = timeline.snapshots.iter().filter_map(with_level);
    Some(levels.max_by_key(|&(_, level)| level)?.0)
}

pub fn require_references(snapshot: &SnapshotData, path: &Path) -> Result<()> {
    let how = "take it with `Capture::new().references(true)`, `snapshot --references` or \
               HEAPLENS_SNAPSHOT_REFERENCES=on";
    ensure!(
        snapshot.has_references(),
        "{} has no references: {how}",
        shown(path)
    );
    Ok(())
}

/// The files of heaplens in and below `folder`, by path. Links to folders are not followed.
fn files_below(folder: &Path) -> Result<Vec<PathBuf>> {
    let (mut files, mut folders) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = folders.pop() {
        let cannot_read = || format!("cannot read {}", shown(&folder));
        for entry in fs::read_dir(&folder).with_context(cannot_read)? {
            let entry = entry.with_context(cannot_read)?;
            let path = entry.path();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(path);
            } else if path.ends_with(FAILURE_FILE)
                || path.ends_with(fault_profile::FILE)
                || is_snapshot(&path)
                || is_timeline(&path)
            {
                files.push(path);
            }
        }
    }
    files.sort();
    Ok(files)
}
