//! Finds and reads what runs and tests have left.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use heaplens::__private::read_text;
use heaplens::{Counter, Snapshot};
use heaplens_analysis::model::timeline::SnapshotEvent;
use heaplens_analysis::model::timeline::Timeline;

use crate::exit::Result;
use crate::output::{self, shown};
use crate::progress::Progress;

/// The message of a failed test, in the folder of its evidence.
pub const FAILURE_FILE: &str = "failure.txt";

#[derive(Default)]
pub struct Inputs {
    /// In the order of the command line, and by path within a folder.
    pub snapshots: Vec<Loaded>,
    /// Oldest first.
    pub timelines: Vec<Timeline>,
    pub failures: Vec<Failure>,
}

pub struct Loaded {
    pub path: PathBuf,
    pub snapshot: Snapshot,
}

/// A failed leak test.
pub struct Failure {
    /// Its snapshots are those in this folder.
    pub folder: PathBuf,
    /// `package/target/test`
    pub name: String,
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
            if found.is_empty() {
                return Err(format!("{} holds no files of heaplens", shown(path)).into());
            }
            files.extend(found);
        }
        let mut seen = HashSet::new();
        files.retain(|file| seen.insert(fs::canonicalize(file).unwrap_or_else(|_| file.clone())));

        let progress = Progress::new("Reading", files.len());
        let mut inputs = Self::default();
        for file in files {
            progress.step(shown(&file), || inputs.add(file))?;
        }
        inputs.timelines.sort_by_key(|it| it.run.started);
        Ok(inputs)
    }

    fn add(&mut self, path: PathBuf) -> Result<()> {
        if path.ends_with(FAILURE_FILE) {
            self.failures.push(Failure::load(&path)?);
        } else if path
            .extension()
            .is_some_and(|it| it == heaplens_analysis::model::timeline::EXTENSION)
        {
            self.timelines.push(crate::runs::load_timeline(&path)?);
        } else {
            let snapshot = Snapshot::load(&path)?;
            self.snapshots.push(Loaded { path, snapshot });
        }
        Ok(())
    }
}

impl Failure {
    fn load(file: &Path) -> Result<Self> {
        let message =
            read_text(file).map_err(|cause| format!("cannot load {}: {cause}", shown(file)))?;
        let folder = file.parent().unwrap_or(file).to_owned();
        let whole = std::path::absolute(&folder).unwrap_or_else(|_| folder.clone());
        let mut names: Vec<_> = whole
            .iter()
            .rev()
            .take(3)
            .map(|it| it.to_string_lossy())
            .collect();
        names.reverse();
        Ok(Self {
            name: names.join("/"),
            folder,
            message,
        })
    }
}

pub fn snapshot(path: &Path) -> Result<Snapshot> {
    Ok(Progress::new("Reading", 1).step(shown(path), || Snapshot::load(path))?)
}

/// A file itself. Of a folder, the snapshot that the diagnosis of its latest run rests on, since the
/// one at the exit lacks what `main` has dropped; or else that run's largest, or the newest.
pub fn snapshot_in(path: &Path) -> Result<PathBuf> {
    if !path.is_dir() {
        return Ok(path.to_owned());
    }
    let mut files = files_below(path)?;
    files.sort_by_cached_key(|it| fs::metadata(it).and_then(|it| it.modified()).ok());
    let with_extension = |wanted: &'static str| {
        files
            .iter()
            .filter(move |it| it.extension().is_some_and(|it| it == wanted))
    };
    // A damaged timeline only makes the choice poorer.
    let timelines = with_extension(heaplens_analysis::model::timeline::EXTENSION)
        .filter_map(|it| crate::runs::load_timeline(it).ok());
    let of_run = timelines
        .max_by_key(|it| it.run.started)
        .and_then(|timeline| {
            let largest = largest_snapshot(&timeline);
            let diagnosed = crate::diagnosis::diagnose(&[timeline])
                .swap_remove(0)
                .compared;
            diagnosed.map(|it| it.0).or(largest)
        });
    let chosen = of_run.or_else(|| with_extension("heaplens").next_back().cloned());
    let chosen = chosen.ok_or_else(|| format!("{} holds no snapshot", shown(path)))?;
    output::status("Showing", shown(&chosen));
    Ok(chosen)
}

/// The one of a run's files that was taken at the highest heap.
pub fn largest_snapshot(timeline: &Timeline) -> Option<PathBuf> {
    let with_level = |event: &SnapshotEvent| {
        let file = timeline
            .folder
            .as_ref()?
            .join(Path::new(event.file.as_ref()?).file_name()?);
        let next = timeline.samples.partition_point(|it| it.at < event.at);
        let sample = timeline.samples.get(next).or(timeline.samples.last())?;
        let level = sample.counters.get(match &*event.trigger {
            "peak" => Counter::HeapPeak,
            _ => Counter::HeapBytes,
        })?;
        file.exists().then_some((file, level))
    };
    timeline
        .snapshots
        .iter()
        .filter_map(with_level)
        .max_by_key(|it| it.1)
        .map(|it| it.0)
}

pub fn require_references(heap: &Snapshot, path: &Path) -> Result<()> {
    let how = "take it with `Capture::new().references(true)`, `snapshot --references` or \
               HEAPLENS_SNAPSHOT_REFERENCES=on";
    if heap.has_references() {
        Ok(())
    } else {
        Err(format!("{} has no references: {how}", shown(path)).into())
    }
}

/// The files of heaplens in and below `folder`, by path. Links to folders are not followed.
fn files_below(folder: &Path) -> Result<Vec<PathBuf>> {
    let (mut files, mut folders) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = folders.pop() {
        let unreadable = |cause| format!("cannot read {}: {cause}", shown(&folder));
        for entry in fs::read_dir(&folder).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let path = entry.path();
            if entry.file_type().is_ok_and(|it| it.is_dir()) {
                folders.push(path);
            } else if path.ends_with(FAILURE_FILE)
                || path.extension().is_some_and(|it| {
                    it == "heaplens" || it == heaplens_analysis::model::timeline::EXTENSION
                })
            {
                files.push(path);
            }
        }
    }
    files.sort();
    Ok(files)
}
