//! The counters of one run of one process over time, and their file.

#![allow(missing_docs)] // Public only through `__private`.

mod read;
#[cfg(test)]
mod tests;
mod write;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

#[cfg(any(test, fuzzing))]
pub use self::read::decode;
pub use self::read::load;
pub use self::write::Line;
use super::counters::{Counters, OtherProcess};

/// Of a timeline's file.
pub const EXTENSION: &str = "timeline";
/// A sample lists so many of the largest sites, and as many of those that grew most, since a slow
/// leak is small for long.
pub const LISTED_SITES: usize = 10;
/// Raised only when a reader that skips what it does not know would be misled.
const VERSION: u64 = 1;
const FORMAT: &str = "heaplens-timeline";

/// Every `at` counts from `Run::started`, and each list ascends by it.
#[derive(Clone, Debug, PartialEq)]
pub struct Timeline {
    pub run: Run,
    pub samples: Vec<Sample>,
    /// By `SiteLevel::site`: the program's own frame first, then its callers. A site is absent if
    /// there was no room to name it.
    pub sites: BTreeMap<u32, Vec<SiteFrame>>,
    pub phases: Vec<Phase>,
    pub snapshots: Vec<SnapshotEvent>,
    /// Absent while the process runs, and if it was killed or crashed.
    pub end: Option<End>,
    /// Where its snapshots are, if it was read from a folder.
    pub folder: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// `PROGRAM-20260131T235959Z-PID`, with which the names of all its files start.
    pub id: String,
    pub program: String,
    pub process_id: u32,
    pub started: SystemTime,
    /// Sampled from outside, so nothing is known of its heap.
    pub watched: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    pub at: Duration,
    pub counters: Counters,
    /// The largest sites and those that grew most, largest first.
    pub sites: Vec<SiteLevel>,
    /// Empty in most samples of a short interval.
    pub others: Vec<OtherProcess>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SiteLevel {
    pub site: u32,
    pub bytes: u64,
    pub blocks: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SiteFrame {
    /// Or the module and offset, where there is no name.
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// Lasts until the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Phase {
    pub at: Duration,
    pub name: String,
}

/// A snapshot that the monitor took, or could not take.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SnapshotEvent {
    pub at: Duration,
    /// Until its file was written.
    pub took: Option<Duration>,
    /// `timer`, `signal`, `size`, `limit`, `peak`, `exit`, `failure`, `request` or `trend`.
    pub trigger: String,
    /// Its name in the timeline's folder. It may have been removed since, to make room.
    pub file: Option<String>,
    /// What was left out, or why there is no file.
    pub note: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct End {
    pub at: Duration,
    /// `exit`, `signal` or `stopped`.
    pub cause: String,
}

impl Timeline {
    pub fn new(run: Run) -> Self {
        Self {
            run,
            samples: Vec::new(),
            sites: BTreeMap::new(),
            phases: Vec::new(),
            snapshots: Vec::new(),
            end: None,
            folder: None,
        }
    }

    /// Keeps about half: samples evenly spread in time, and the later events.
    pub fn thin(&mut self) {
        let (count, last) = (self.samples.len(), self.samples.last().map(|it| it.at));
        let step = last.unwrap_or_default().as_millis() / (count as u128 / 2).max(1) + 1;
        let (mut previous, mut others) = (None, Vec::new());
        self.samples.retain_mut(|sample| {
            let slot = Some(sample.at.as_millis() / step);
            let is_kept = std::mem::replace(&mut previous, slot) != slot || Some(sample.at) == last;
            if !sample.others.is_empty() {
                others = std::mem::take(&mut sample.others);
            }
            if is_kept {
                sample.others = std::mem::take(&mut others);
            }
            is_kept
        });
        let levels = self.samples.iter().flat_map(|it| &it.sites);
        let in_use = std::collections::HashSet::<u32>::from_iter(levels.map(|it| it.site));
        self.sites.retain(|site, _| in_use.contains(site));
        let most = count.max(16);
        self.phases.drain(..self.phases.len().saturating_sub(most));
        self.snapshots
            .drain(..self.snapshots.len().saturating_sub(most));
    }
}
