//! The counters of one run of one process over time, and their file.

mod millis;
mod read;
#[cfg(test)]
mod tests;
mod write;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[cfg(any(test, fuzzing))]
pub use self::read::decode;
pub use self::read::load;
pub use self::write::Line;
use super::counters::{Counters, OtherProcess};

/// The extension of a timeline's file name.
pub const EXTENSION: &str = "timeline";
/// A sample lists this many of the largest sites, and as many of those that grew most, since a slow
/// leak stays small for a long time.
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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// `PROGRAM-20260131T235959Z-PID`, with which the names of all its files start.
    #[serde(rename = "run")]
    pub id: String,
    pub program: String,
    #[serde(rename = "pid")]
    pub process_id: u32,
    #[serde(rename = "started_unix_ms", with = "millis::unix")]
    pub started: SystemTime,
    /// Sampled from outside, so nothing is known of its heap.
    #[serde(default)]
    pub watched: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename = "sample")]
pub struct Sample {
    #[serde(rename = "ms", with = "millis")]
    pub at: Duration,
    pub counters: Counters,
    /// The largest sites and those that grew most, largest first.
    #[serde(default)]
    pub sites: Vec<SiteLevel>,
    /// Empty in most samples of a short interval.
    #[serde(default)]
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

/// A file has such a struct as a list of its fields.
macro_rules! serialize_as_tuple {
    ($type:ident: $($field:ident),*) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                ($(&self.$field),*).serialize(serializer)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                Deserialize::deserialize(input).map(|($($field),*)| Self { $($field),* })
            }
        }
    };
}
serialize_as_tuple!(SiteLevel: site, bytes, blocks);
serialize_as_tuple!(SiteFrame: function, file, line);

/// An entry of `Timeline::sites`.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename = "site")]
struct Site<Frames> {
    site: u32,
    frames: Frames,
}

/// Lasts until the next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename = "phase")]
pub struct Phase {
    #[serde(rename = "ms", with = "millis")]
    pub at: Duration,
    pub name: String,
}

/// A snapshot that the monitor took, or could not take.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename = "snapshot")]
pub struct SnapshotEvent {
    #[serde(rename = "ms", with = "millis")]
    pub at: Duration,
    /// `timer`, `signal`, `size`, `limit`, `peak`, `exit`, `failure`, `request` or `trend`.
    pub trigger: String,
    /// Its name in the timeline's folder. It may have been removed since, to make room.
    pub file: Option<String>,
    /// What was left out, or why there is no file.
    pub note: Option<String>,
    /// Until its file was written.
    #[serde(rename = "took_ms", default, serialize_with = "millis::serialize")]
    #[serde(deserialize_with = "millis::optional")]
    pub took: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename = "end")]
pub struct End {
    #[serde(rename = "ms", with = "millis")]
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
        let count = self.samples.len();
        let last = self.samples.last().map(|sample| sample.at);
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
        let levels = self.samples.iter().flat_map(|sample| &sample.sites);
        let in_use: HashSet<_> = levels.map(|level| level.site).collect();
        self.sites.retain(|site, _| in_use.contains(site));
        let max_events = count.max(16);
        self.phases
            .drain(..self.phases.len().saturating_sub(max_events));
        self.snapshots
            .drain(..self.snapshots.len().saturating_sub(max_events));
    }
}
