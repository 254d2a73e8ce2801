//! What the samples show at one moment, and the parts of it that need no heap graph.

use std::time::Duration;

use heaplens_analysis::model::outcome::{Ending, FindingData};
use heaplens_analysis::snapshot::SnapshotData;
use heaplens_analysis::trend::attribution::{Attribution, attribute};
use heaplens_analysis::trend::curve;
use heaplens_analysis::trend::history::{COUNTERS, Series, SiteKey, ThreadRole};
use heaplens_analysis::trend::parts::Part;
use heaplens_analysis::usage::Usage;

use super::Options;
use super::look::Sight;
use super::sampler::Sampler;
use super::thread_caches::{self, Explained};
use crate::suppress::Match;
use crate::{Resource, Verdict};

/// With fewer, each must come with a long idle window to count as evidence.
const ENOUGH_RISES: usize = 48;
/// What the C library may take for each new thread: its cache and arena, and its stack.
const NATIVE_PER_THREAD: i64 = 64 << 10;
const MAPPED_PER_THREAD: i64 = 128 << 20;

/// What `malloc` takes for Rust's blocks is known to about this part of their growth.
const ESTIMATE_ERROR: i64 = 1000;

/// What a judgement reads.
#[derive(Clone, Copy)]
pub(super) struct Case<'a> {
    pub sampler: &'a Sampler,
    pub options: &'a Options,
    /// How long the work has run.
    pub worked: Duration,
}

/// The look that a judgement took, and the last of its growing findings again.
pub(super) struct Undescribed {
    pub sight: Sight,
    pub growing: Vec<Part>,
}

#[derive(Default)]
pub(super) struct Judgement {
    /// What the work has lost after its first iteration.
    pub lost: Vec<FindingData>,
    /// The work's growth, whose verdict depends on how the run ends.
    pub growing: Vec<FindingData>,
    /// Caches, what the first iteration lost, and declared caches that outgrew their size.
    pub settled: Vec<FindingData>,
    /// The caches in the heap, until they are described.
    pub caches: Vec<FindingData>,
    pub undescribed: Option<Undescribed>,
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
    /// No look that it rests on is an old one, so a verdict can.
    pub is_final: bool,
    /// Taken for this judgement.
    pub heap: Option<SnapshotData>,
}

impl Judgement {
    /// For a level that is growing or not yet quiet.
    pub fn note_doubt(&mut self, attribution: Attribution) {
        self.is_open |= attribution != Attribution::Unrelated;
        self.wants_idle |= match attribution {
            Attribution::Likely | Attribution::Followed => true,
            Attribution::Follows(growth) => growth.rises < ENOUGH_RISES,
            Attribution::Unclear | Attribution::Unrelated => false,
        };
    }

    /// Other tests' threads are waited for only while nothing speaks against the work.
    pub fn note_doubt_at(&mut self, site: SiteKey, attribution: Attribution) {
        if site.role != ThreadRole::Shared || attribution != Attribution::Unclear {
            self.note_doubt(attribution);
        }
    }

    /// The ending of a leak that no further iteration could undo.
    pub fn proven_ending(&self) -> Option<Ending> {
        let has_lost = !self.lost.is_empty();
        let is_past_declared = self.settled.iter().any(|it| it.verdict == Verdict::Leak);
        let lost = has_lost.then_some(Ending::LostBlocks);
        lost.or(is_past_declared.then_some(Ending::PastDeclared))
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

    pub fn blames(&self, resource: Resource) -> bool {
        self.growing.iter().any(|it| it.resource == resource)
    }
}

/// The sites of one declared cache, against its size.
pub(super) fn judge_declared(
    case: Case,
    mut sites: Vec<&Series>,
    limit: u64,
    judgement: &mut Judgement,
) {
    let history = &case.sampler.history;
    sites.retain(|series| {
        let attribution = || attribute(history, &history.levels([*series]).bytes);
        !case.sampler.is_shared(series.site) || attribution() != Attribution::Unrelated
    });
    let levels = history.levels(sites.iter().copied());
    let last = |levels: &[i64]| levels.last().map_or(0, |&level| level.max(0) as u64);
    let (amount, blocks) = (last(&levels.bytes), last(&levels.blocks));
    if amount == 0 {
        return;
    }
    let bytes = history.curve(&levels.bytes);
    let growth = curve::growth(&bytes);
    let plateau = curve::plateau(&bytes).filter(|_| growth.is_none());
    let largest = sites.iter().max_by_key(|series| series.net());
    judgement.settled.push(FindingData {
        verdict: if amount > limit {
            Verdict::Leak
        } else {
            Verdict::Bounded
        },
        rate: growth.map(|growth| growth.rate),
        block_rate: curve::growth(&history.curve(&levels.blocks)).map(|it| it.rate),
        amount,
        blocks,
        levelled_off_at: plateau.map(|plateau| plateau.at),
        declared: Some(limit),
        stack: largest.map(|series| series.site.stack),
        other_stacks: sites.len() - 1,
        ..FindingData::default()
    });
}

pub(super) fn judge_counters(case: Case, judgement: &mut Judgement) {
    let (sampler, history) = (case.sampler, &case.sampler.history);
    let all_threads = sampler.gauges.process.threads.unwrap_or(1);
    let workers = (sampler.has_met_workers || sampler.has_helpers()).then_some(all_threads);
    let gain = |levels: &[i64]| curve::recent_change(&history.curve(levels)).0;
    let heap_gain = sampler.gain().bytes as i64;
    let threads = history.counter(0);
    let new_threads = match attribute(history, &threads) {
        Attribution::Unrelated | Attribution::Unclear => 0,
        _ => gain(&threads),
    };
    for (index, resource) in COUNTERS.into_iter().enumerate() {
        let levels = history.counter(index);
        let per_thread = match resource {
            Resource::Native => NATIVE_PER_THREAD,
            Resource::Mappings => MAPPED_PER_THREAD,
            _ => 0,
        };
        let comes_with_threads = (1..=new_threads * per_thread).contains(&gain(&levels));
        if !sampler.watched.contains(&resource) || comes_with_threads {
            judgement.is_open |= comes_with_threads && sampler.watched.contains(&resource);
            continue;
        }
        // An aligned block leaves a gap before it, which a thread's cache may keep.
        if resource == Resource::Native && (1..heap_gain / ESTIMATE_ERROR).contains(&gain(&levels))
        {
            continue;
        }
        let curve = history.curve(&levels);
        if resource == Resource::Native {
            let level = levels.last().copied().unwrap_or(0);
            let explained = match workers {
                Some(threads) => thread_caches::explain(threads, level, gain(&levels)),
                None if curve::is_rising(&curve) => sampler
                    .first_native_rise
                    .explain(sampler.iteration(), level),
                None => Explained::No,
            };
            if explained != Explained::No {
                judgement.is_open |= explained == Explained::SoFar;
                continue;
            }
        }
        let attribution = attribute(history, &levels);
        if attribution == Attribution::Unrelated {
            judgement.unrelated.push(resource);
        }
        let found = |rate| FindingData {
            resource,
            rate,
            amount: levels.last().map_or(0, |&level| level.max(0) as u64),
            ..FindingData::default()
        };
        match (curve::growth(&curve), attribution) {
            (Some(_), Attribution::Follows(growth)) => {
                judgement.note_doubt(attribution);
                let found = found(Some(growth.rate));
                judgement.growing.push(found);
            }
            // Steps are too few to be sure from the clock, but there is no one else to blame.
            (Some(growth), Attribution::Likely | Attribution::Followed)
                if !sampler.has_rivals() =>
            {
                judgement.is_open = true;
                judgement.growing.push(found(Some(growth.rate)));
            }
            (Some(growth), _) => {
                judgement.note_doubt(attribution);
                judgement.unattributed.push(found(Some(growth.rate)));
            }
            (None, _) => {
                if curve::is_rising(&curve) {
                    judgement.note_doubt(attribution);
                }
                let is_the_works = attribution == Attribution::Followed
                    || attribution == Attribution::Likely && !sampler.has_rivals();
                let plateau = curve::plateau(&curve).filter(|_| is_the_works);
                judgement.settled.extend(plateau.map(|plateau| FindingData {
                    verdict: Verdict::Bounded,
                    amount: plateau.level as u64,
                    levelled_off_at: Some(plateau.at),
                    ..found(None)
                }));
                let is_others = attribution == Attribution::Unrelated && curve::is_rising(&curve);
                judgement
                    .unattributed
                    .extend(Some(found(None)).filter(|it| is_others && it.amount > 0));
            }
        }
    }
}
