//! The samples of one check. Sites are stored as changes, so those that stay level cost nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use super::curve::{Point, WARM_UP};
use crate::model::outcome::Resource;
use crate::model::stacks::StackId;
use crate::usage::{Delta, Usage};

/// The resources that have one level for the whole process, and no owner.
pub const COUNTERS: [Resource; 4] = [
    Resource::Threads,
    Resource::Handles,
    Resource::Native,
    Resource::Mappings,
];

pub use crate::model::heap::ThreadRole;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteKey {
    pub role: ThreadRole,
    pub stack: StackId,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    /// The same as in the sample before, if the window between them was idle.
    pub at: u64,
    pub time: Duration,
    /// The levels of `COUNTERS`.
    pub counters: [i64; 4],
}

#[derive(Clone, Copy, Debug)]
struct Change {
    sample: usize,
    site: SiteKey,
    by: Delta,
}

#[derive(Debug, Default)]
pub struct History {
    samples: Vec<Sample>,
    changes: Vec<Change>,
    /// Ascending by site.
    latest: Vec<(SiteKey, Usage)>,
}

impl History {
    /// `sites` is ascending, and may leave out those that hold nothing.
    pub fn push(&mut self, sample: Sample, sites: &[(SiteKey, Usage)]) {
        if !self.samples.is_empty() && self.latest != sites {
            let (mut old, mut new) = (self.latest.iter().peekable(), sites.iter().peekable());
            while let Some(&&(site, _)) = old.peek().into_iter().chain(new.peek()).min() {
                let [before, now] = [&mut old, &mut new]
                    .map(|list| list.next_if(|(key, _)| *key == site))
                    .map(|entry| entry.map_or(Usage::default(), |&(_, usage)| usage));
                if before != now {
                    let (sample, by) = (self.samples.len(), now.minus(before));
                    self.changes.push(Change { sample, site, by });
                }
            }
        }
        self.latest.clear();
        self.latest.extend_from_slice(sites);
        self.samples.push(sample);
    }

    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    /// Whether no site has changed since set-up.
    pub fn is_still(&self) -> bool {
        let last = self.changes.last();
        last.is_none_or(|change| self.samples[change.sample].at <= WARM_UP)
    }

    /// The sites that gained bytes in the last window.
    pub fn latest_rises(&self) -> impl Iterator<Item = SiteKey> {
        let latest = self.changes.iter().rev();
        let latest = latest.take_while(|change| change.sample + 1 == self.samples.len());
        latest
            .filter(|change| change.by.bytes > 0)
            .map(|change| change.site)
    }

    /// Every site that has changed, ascending.
    pub fn series(&self) -> Vec<SiteChanges> {
        let mut by_site: BTreeMap<SiteKey, Vec<_>> = BTreeMap::new();
        for change in &self.changes {
            let changes = by_site.entry(change.site).or_default();
            changes.push((change.sample, change.by));
        }
        let in_latest = |site| self.latest.binary_search_by_key(&site, |&(key, _)| key);
        let series = by_site.into_iter().map(|(site, changes)| SiteChanges {
            site,
            is_occupied: in_latest(site).is_ok(),
            changes,
        });
        series.collect()
    }

    /// The level of `COUNTERS[index]` in each sample.
    pub fn counter(&self, index: usize) -> Vec<i64> {
        let level = |sample: &Sample| sample.counters[index];
        let gain = |sample| level(sample) - level(&self.samples[0]);
        self.samples.iter().map(gain).collect()
    }

    /// What some sites hold together in each sample.
    pub fn levels<'a>(&self, sites: impl IntoIterator<Item = &'a SiteChanges>) -> Levels {
        self.add_up(sites, |level| level)
    }

    /// The same, but a site that has less than at the start counts as unchanged.
    pub fn gains<'a>(&self, sites: impl IntoIterator<Item = &'a SiteChanges>) -> Levels {
        self.add_up(sites, |level| level.max(0))
    }

    fn add_up<'a>(
        &self,
        sites: impl IntoIterator<Item = &'a SiteChanges>,
        counted: fn(i64) -> i64,
    ) -> Levels {
        let mut bytes = vec![0; self.samples.len()];
        let mut blocks = bytes.clone();
        for series in sites {
            let mut level = Delta::ZERO;
            for &(sample, by) in &series.changes {
                bytes[sample] += counted(level.bytes + by.bytes) - counted(level.bytes);
                blocks[sample] += counted(level.blocks + by.blocks) - counted(level.blocks);
                level += by;
            }
        }
        for sample in 1..bytes.len() {
            bytes[sample] += bytes[sample - 1];
            blocks[sample] += blocks[sample - 1];
        }
        Levels { bytes, blocks }
    }

    /// From a level for each sample, one point for each iteration count: the last, which has had
    /// the most time to settle.
    pub fn curve(&self, levels: &[i64]) -> Vec<Point> {
        let mut curve: Vec<Point> = Vec::with_capacity(levels.len());
        for (&Sample { at, .. }, &level) in self.samples.iter().zip(levels) {
            curve.pop_if(|last| last.at == at);
            curve.push(Point { at, level });
        }
        curve
    }
}

/// The changes of one site.
#[derive(Clone, Debug)]
pub struct SiteChanges {
    pub site: SiteKey,
    /// It has blocks in the latest sample.
    pub is_occupied: bool,
    /// By sample, ascending and not empty.
    changes: Vec<(usize, Delta)>,
}

impl SiteChanges {
    /// The change from the start to the last sample.
    pub fn net(&self) -> Delta {
        self.net_since(0)
    }

    /// The change from this sample to the last.
    pub fn net_since(&self, sample: usize) -> Delta {
        let later = self.changes.iter().filter(|change| change.0 > sample);
        later.map(|change| change.1).sum()
    }

    pub fn changed_since(&self, sample: usize) -> bool {
        self.changes.last().is_some_and(|change| change.0 > sample)
    }

    pub fn changes(&self) -> impl Iterator<Item = Delta> {
        self.changes.iter().map(|change| change.1)
    }
}

/// A level for each sample, counted from the first.
#[derive(Clone, Debug, Default)]
pub struct Levels {
    pub bytes: Vec<i64>,
    pub blocks: Vec<i64>,
}
