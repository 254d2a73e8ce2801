//! The runs in a folder: their timelines, and what they are diagnosed as.

#![allow(missing_docs)] // Public only through `__private`.

pub(crate) mod looks;
#[cfg(test)]
mod simulation;

use std::path::Path;
use std::{fs, io};

use heaplens_analysis::diagnosis::verdict::Diagnosis;
use heaplens_analysis::diagnosis::{self};
use heaplens_analysis::model::timeline::{self, EXTENSION, Timeline};
use heaplens_recorder::record::own_memory;

use crate::Error;

/// What a folder holds.
#[derive(Debug, Default)]
pub struct Runs {
    /// Oldest first.
    pub timelines: Vec<Timeline>,
    /// One for each timeline that could not be read.
    pub unreadable: Vec<Error>,
}

pub fn load_timeline(path: &Path) -> Result<Timeline, Error> {
    let loaded = own_memory(|| timeline::load(path));
    Ok(Timeline {
        folder: path.parent().map(Path::to_owned),
        ..loaded.map_err(|cause| Error::load(path, cause.into()))?
    })
}

/// Never empty, and the main one comes first. Reads the snapshots that lie beside the timelines.
pub fn diagnose(timelines: &[Timeline]) -> Vec<Diagnosis> {
    own_memory(|| diagnosis::diagnose(timelines, &looks::read))
}

/// Reads the timelines in a folder, or one timeline. Fails if there is none that can be read.
pub fn load_runs(path: &Path) -> Result<Runs, Error> {
    let failed = |cause: io::Error| Error::load(path, cause.into());
    let mut runs = Runs::default();
    if !fs::metadata(path).map_err(failed)?.is_dir() {
        runs.timelines.push(load_timeline(path)?);
        return Ok(runs);
    }
    for entry in fs::read_dir(path).map_err(failed)? {
        let file = entry.map_err(failed)?.path();
        if file.extension().is_some_and(|it| it == EXTENSION) {
            match load_timeline(&file) {
                Ok(timeline) => runs.timelines.push(timeline),
                Err(error) => runs.unreadable.push(error),
            }
        }
    }
    if runs.timelines.is_empty() {
        let none = io::Error::new(
            io::ErrorKind::NotFound,
            "it holds no timeline; run a program that has the tracker with HEAPLENS_DIR set to it",
        );
        return Err(runs.unreadable.pop().unwrap_or_else(|| failed(none)));
    }
    runs.timelines
        .sort_by(|a, b| (a.run.started, &a.run.id).cmp(&(b.run.started, &b.run.id)));
    Ok(runs)
}
