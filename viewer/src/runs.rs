//! Reads the timelines of recorded runs.

use std::fs;
use std::path::Path;

use anyhow::{Context, Error, Result, anyhow};
use heaplens_analysis::model::timeline::{self, EXTENSION, Timeline};

use crate::output::shown;

/// The runs in a folder.
#[derive(Debug, Default)]
pub struct Runs {
    /// Oldest first.
    pub timelines: Vec<Timeline>,
    /// One for each timeline that could not be read.
    pub unreadable: Vec<Error>,
}

pub fn load_timeline(path: &Path) -> Result<Timeline> {
    Ok(Timeline {
        folder: path.parent().map(Path::to_owned),
        ..timeline::load(path).with_context(|| format!("cannot load {}", shown(path)))?
    })
}

/// Reads the timelines in a folder, or one timeline. Fails if none can be read.
pub fn load_runs(path: &Path) -> Result<Runs> {
    let cannot_load = || format!("cannot load {}", shown(path));
    let mut runs = Runs::default();
    if !path.is_dir() {
        runs.timelines.push(load_timeline(path)?);
        return Ok(runs);
    }
    for entry in fs::read_dir(path).with_context(cannot_load)? {
        let file = entry.with_context(cannot_load)?.path();
        if file.extension() == Some(EXTENSION.as_ref()) {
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
        return Err(runs.unreadable.pop().unwrap_or(none.context(cannot_load())));
    }
    runs.timelines
        .sort_by_cached_key(|timeline| (timeline.run.started, timeline.run.id.clone()));
    Ok(runs)
}
