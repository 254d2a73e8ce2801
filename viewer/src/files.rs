//! Reads the files that heaplens writes.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow};
use heaplens::__private::{data_of, read_text};
use heaplens_analysis::model::timeline::{self, EXTENSION, SnapshotEvent, Timeline};
use heaplens_analysis::snapshot::SnapshotData;

use crate::output::shown;

/// The runs in a folder.
#[derive(Debug, Default)]
pub struct Runs {
    /// Oldest first.
    pub timelines: Vec<Timeline>,
    /// One for each timeline that could not be read.
    pub unreadable: Vec<Error>,
}

pub fn is_snapshot(path: &Path) -> bool {
    path.extension() == Some("heaplens".as_ref())
}

pub fn is_timeline(path: &Path) -> bool {
    path.extension() == Some(EXTENSION.as_ref())
}

/// The file of a snapshot that a timeline mentions. It is always in the timeline's own folder.
pub fn snapshot_path(timeline: &Timeline, event: &SnapshotEvent) -> Option<PathBuf> {
    let name = Path::new(event.file.as_ref()?).file_name()?;
    Some(timeline.folder.as_ref()?.join(name))
}

/// The context of an error in reading a file.
pub fn cannot_load(path: &Path) -> String {
    format!("cannot load {}", shown(path))
}

pub fn load_snapshot(path: &Path) -> Result<SnapshotData, heaplens::Error> {
    Ok(data_of(&heaplens::Snapshot::load(path)?).clone())
}

pub fn load_text(path: &Path) -> Result<String> {
    read_text(path).with_context(|| cannot_load(path))
}

pub fn load_timeline(path: &Path) -> Result<Timeline> {
    Ok(Timeline {
        folder: path.parent().map(Path::to_owned),
        ..timeline::load(path).with_context(|| cannot_load(path))?
    })
}

/// Reads the timelines in a folder, or one timeline. Fails if none can be read.
pub fn load_runs(path: &Path) -> Result<Runs> {
    let mut runs = Runs::default();
    if !path.is_dir() {
        runs.timelines.push(load_timeline(path)?);
        return Ok(runs);
    }
    for entry in fs::read_dir(path).with_context(|| cannot_load(path))? {
        let file = entry.with_context(|| cannot_load(path))?.path();
        if is_timeline(&file) {
            match load_timeline(&file) {
                Ok(timeline) => runs.timelines.push(timeline),
                Err(error) => runs.unreadable.push(error),
            }
        }
    }
    if runs.timelines.is_empty() {
        let none = anyhow!(
            "it holds no timeline; run a program that has the tracker with HEAPLENS_DIR set to it"
        );
        let none = none.context(cannot_load(path));
        return Err(runs.unreadable.pop().unwrap_or(none));
    }
    runs.timelines
        .sort_by_cached_key(|timeline| (timeline.run.started, timeline.run.id.clone()));
    Ok(runs)
}
