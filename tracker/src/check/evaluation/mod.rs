//! What the samples and the censuses so far show, at one moment of a check.

pub(super) mod censuses;
mod counters;
mod heap;
mod labels;
mod snapshot;
pub(super) mod stuck_tasks;

use std::time::Duration;

use heaplens_analysis::model::outcome::{Ending, FindingData};
use heaplens_analysis::snapshot::SnapshotData;
use heaplens_analysis::trend::attribution::Attribution;
use heaplens_analysis::trend::history::{SiteKey, ThreadRole};
use heaplens_analysis::trend::parts::DraftFinding;
use heaplens_analysis::usage::Usage;

pub(super) use self::heap::Evaluator;
use self::snapshot::WorkSnapshot;
use super::Options;
use super::sampling::Sampler;
use crate::suppress::Match;
use crate::{Resource, Verdict};

/// With fewer rises, each needs a long idle window to count as evidence.
const MIN_RISES: usize = 48;

/// What an evaluation reads.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub sampler: &'a Sampler,
    pub options: &'a Options,
    /// How long the work has run.
    pub worked: Duration,
    /// The check is about to end, so a census is taken whatever it costs.
    pub is_for_verdict: bool,
}

#[derive(Default)]
pub(super) struct Evaluation {
    /// What the work has lost after its first iteration.
    pub lost: Vec<FindingData>,
    /// The work's tasks that can never be woken. Only the last evaluation looks for them.
    pub stuck: Vec<FindingData>,
    /// The work's growth, whose verdict depends on how the run ends. That of the heap comes last.
    pub growing: Vec<FindingData>,
    /// Caches, what the first iteration lost, and declared caches that outgrew their size.
    pub settled: Vec<FindingData>,
    /// The caches in the heap, until they are grouped by holder.
    caches: Vec<FindingData>,
    /// If it took a census: the snapshot, and the heap's part of `growing` with its holders.
    ungrouped: Option<(WorkSnapshot, Vec<DraftFinding>)>,
    pub unattributed: Vec<FindingData>,
    pub suppressed: Vec<(Match, Usage)>,
    /// Counters that grow as fast without the work.
    pub unrelated: Vec<Resource>,
    pub one_time: Usage,
    pub replacing_stacks: u64,
    /// More iterations may change the answer.
    pub is_open: bool,
    /// Longer idle windows may show that some growth is the work's.
    pub wants_idle: bool,
    /// It rests on no outdated census, so a verdict can rest on it.
    pub is_final: bool,
    /// The snapshot of its census, once the findings are grouped by holder.
    pub heap: Option<SnapshotData>,
}

impl Evaluation {
    /// For a level that is growing or has not yet come to rest.
    fn note_doubt(&mut self, attribution: Attribution) {
        self.is_open |= attribution != Attribution::Unrelated;
        self.wants_idle |= match attribution {
            Attribution::Likely | Attribution::Followed => true,
            Attribution::Follows(growth) => growth.rises < MIN_RISES,
            Attribution::Unclear | Attribution::Unrelated => false,
        };
    }

    /// A shared thread's site keeps the check going only if there is a sign that it follows the work.
    fn note_doubt_at(&mut self, site: SiteKey, attribution: Attribution) {
        if site.role != ThreadRole::Shared || attribution != Attribution::Unclear {
            self.note_doubt(attribution);
        }
    }

    /// The ending of a leak that no further iteration could undo.
    pub fn proven_ending(&self) -> Option<Ending> {
        if !self.lost.is_empty() {
            return Some(Ending::LostBlocks);
        }
        let is_past_declared = |found: &FindingData| found.verdict == Verdict::Leak;
        self.settled
            .iter()
            .any(is_past_declared)
            .then_some(Ending::PastDeclared)
    }

    /// Of the memory that is growing.
    pub fn growth(&self) -> Usage {
        let mut sum = Usage::default();
        for found in &self.growing {
            if matches!(found.resource, Resource::Heap | Resource::Native) {
                sum.bytes += found.amount;
                sum.blocks += found.blocks;
            }
        }
        sum
    }

    pub fn is_growing(&self, resource: Resource) -> bool {
        self.growing.iter().any(|found| found.resource == resource)
    }
}

/// The last of some levels, or 0 if that is negative.
fn last_level(levels: &[i64]) -> u64 {
    levels.last().map_or(0, |&level| level.max(0) as u64)
}
