//! Which holders of a run's heap grow. The timeline's sites and the censuses are judged by the
//! rules of a leak check, with milliseconds in place of iterations.

use std::collections::BTreeMap;

use heaplens_analysis::model::counters::Counter;
use heaplens_analysis::model::outcome::{FindingData, Verdict};
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::model::timeline::{LISTED_SITES, Sample};
use heaplens_analysis::trend::census::Censuses;
use heaplens_analysis::trend::curve::{self, MANY_RISES};
use heaplens_analysis::trend::history::{self, History, SiteChanges, SiteKey, ThreadRole};
use heaplens_analysis::trend::leaks::{self, Leak};
use heaplens_analysis::trend::parts::DraftFinding;
use heaplens_analysis::trend::sites::{self, GrowingSite};
use heaplens_analysis::usage::{Delta, Usage};
use itertools::Itertools;

use super::curves::Curves;
use super::gauge::{Gauge, sampling_error};
use super::series::{latest, level, milliseconds};
use super::stats::{ERRORS_IN_A_RISE, START_UP, WINDOWS, is_enough};

/// Only this many of the largest sites are followed.
const MAX_SITES: usize = 256;
/// A census before this share of the run cannot show that growth went on.
const RECENT_CENSUS: f64 = 0.75;
/// A holder's blocks multiply if the second half of the run added their number divided by this.
const MULTIPLYING: i64 = 8;
/// If the listed sites have this share of their holder's growth, their rate is more exact than that
/// of a census.
const LISTED_SHARE: f64 = 0.8;
/// A site is not listed if it gained less than the largest gain divided by this.
const MINOR_GAIN: u64 = 50;

#[derive(Default)]
pub(super) struct HeapGrowth {
    pub leaks: Vec<DraftFinding>,
    /// Collections that are still gaining elements, but ever more slowly, or seen too seldom.
    pub in_doubt: Vec<DraftFinding>,
    /// All sites that have gained since start-up, which explain a heap that levels off.
    pub gains: Vec<DraftFinding>,
    /// The censuses, or the freeing of older blocks, have cleared a site whose bytes grow.
    pub has_cleared_some: bool,
}

pub(super) fn judge(samples: &[Sample], curves: &Curves, censuses: &Censuses) -> HeapGrowth {
    let (history, end) = (history(samples), samples.last().map_or(0, milliseconds));
    let (series, census) = (history.series(), censuses.latest());
    let all: Vec<_> = series.iter().collect();
    let interval = latest(samples, Counter::SampleInterval);
    let mut suspects = sites::suspects(&history, &all, census);
    suspects.retain(|suspect| {
        let (Delta { bytes, blocks }, growth) = (suspect.gain(), suspect.growth);
        let error = sampling_error(interval.unwrap_or(0), bytes as f64, blocks as f64);
        let min_rise = Gauge::Heap.min_rise().max(error * ERRORS_IN_A_RISE);
        // A few small steps may be chance. Many that are counted exactly are not.
        interval.is_none() && growth.rises >= MANY_RISES || is_enough(growth.rate, end, min_rise)
    });
    let count = suspects.len();
    if censuses.earlier().is_none() {
        suspects.retain(|suspect| !curves.has_stopped_filling(suspect.growth));
        let shrinking = sites::shrinking_sites(&history, &all);
        sites::split_off_replacements(&history, &mut suspects, &shrinking, |_, _| None);
        if is_total_level(&suspects, curves, end) {
            suspects.clear();
        }
    }
    let assessment = leaks::assess(censuses, suspects);

    let holder_of = |site: &SiteChanges| census?.of_stack.get(&site.site.stack).copied();
    let is_recent = census.is_some_and(|census| census.end() as f64 >= end as f64 * RECENT_CENSUS);
    let (mut growth, mut leaking) = (HeapGrowth::default(), 0);
    for leak in assessment.leaks.iter().chain(&assessment.unproven) {
        let is_own = |site: &&SiteChanges| holder_of(site) == leak.holder;
        let own: Vec<_> = series.iter().filter(is_own).collect();
        let levels = history.levels(own.iter().copied());
        let (bytes, blocks) = (history.curve(&levels.bytes), history.curve(&levels.blocks));
        let multiplies = curve::recent_change(&blocks).0 * MULTIPLYING
            > blocks.last().map_or(0, |point| point.level);
        let has_stopped = !own.is_empty() && curve::has_stopped(&bytes);
        let mut part = DraftFinding::of(leak, censuses);
        if leak.block_rate > 0.0 {
            correct_figures(&mut part.found, leak, censuses, end as f64);
        }
        part.found.verdict = if has_stopped && multiplies && leak.suspects.is_empty() {
            Verdict::Bounded
        } else {
            verdict(leak, censuses, is_recent, has_stopped)
        };
        match part.found.verdict {
            Verdict::Leak => {
                leaking += leak.suspects.len();
                growth.leaks.push(part);
            }
            Verdict::Undecided => growth.in_doubt.push(part),
            _ => {}
        }
    }
    growth.has_cleared_some = leaking < count;

    let start = sites::sample_at(&history, START_UP);
    let gain = |site: &SiteChanges| site.net_since(start).bytes.max(0) as u64;
    let min_gain = (series.iter().map(gain).max().unwrap_or(0) / MINOR_GAIN).max(1);
    let part = |site: &SiteChanges| DraftFinding {
        found: FindingData {
            amount: site.net().bytes.max(0) as u64,
            blocks: site.net().blocks.max(0) as u64,
            stack: Some(site.site.stack),
            ..FindingData::default()
        },
        holder: holder_of(site),
        is_reserved: false,
    };
    let gainers = series.iter().filter(|site| gain(site) >= min_gain);
    growth.gains = gainers.map(part).collect();
    growth
}

/// Corrects what the timeline's sites say about a holder whose blocks multiply.
fn correct_figures(found: &mut FindingData, leak: &Leak, censuses: &Censuses, end: f64) {
    match leak.holder.and_then(|holder| censuses.survival(holder)) {
        // The timeline lists only some of the holder's stacks, and a census has them all.
        Some((rate, block_rate)) if rate * LISTED_SHARE > leak.rate => {
            (found.rate, found.block_rate) = (Some(rate), Some(block_rate));
            (found.amount, found.blocks) = ((rate * end) as u64, (block_rate * end) as u64);
        }
        // A site's level also has what other holders keep of its blocks.
        _ => {
            found.amount = found.amount.min((leak.rate * end) as u64);
            found.blocks = found.blocks.min((leak.block_rate * end).ceil() as u64);
        }
    }
}

/// Whether the total stayed level in the second half of the run while these sites grew. The sites
/// that shrank in exchange may be too small to be listed.
fn is_total_level(suspects: &[GrowingSite], curves: &Curves, end: u64) -> bool {
    let rate: f64 = suspects.iter().map(|suspect| suspect.growth.rate).sum();
    let gain = rate * (end / 2) as f64;
    let is_level = |gauge| {
        let total = curves.get(gauge);
        total.map(|total| (curve::recent_change(&total.series.0).1 as f64) < gain / 2.0)
    };
    // Sites also have the blocks of named heaps and of C code.
    let others = [Gauge::NamedHeaps, Gauge::Native].map(is_level);
    is_level(Gauge::Heap) == Some(true) && !others.contains(&Some(false))
}

/// A leak check takes more censuses while it is in doubt. A run cannot, so the samples decide where
/// its censuses are too few or too old. `has_stopped` is what they say of the holder's bytes.
fn verdict(leak: &Leak, censuses: &Censuses, is_recent: bool, has_stopped: bool) -> Verdict {
    let if_recent = if is_recent {
        Verdict::Leak
    } else {
        Verdict::Undecided
    };
    let Some(holder) = leak.holder else {
        return Verdict::Leak;
    };
    let is_by_samples = !leak.suspects.is_empty();
    let is_steady = |suspect: &GrowingSite| !suspect.growth.is_stepped;
    let is_of_blocks = leak.block_rate > 0.0 || leak.suspects.iter().any(is_steady);
    match (is_of_blocks, is_by_samples) {
        (true, true) => Verdict::Leak,
        (true, false) if has_stopped => Verdict::Bounded,
        (true, false) => if_recent,
        (false, true) if leak.is_by_length => Verdict::Leak,
        (false, false) if leak.is_by_length => if_recent,
        _ if censuses.has_just_risen(holder) == Some(false) => Verdict::Bounded,
        (false, true) if !censuses.can_judge_length(holder) => Verdict::Leak,
        (false, true) => Verdict::Undecided,
        // A length that swings has risen at the last few censuses as often as not.
        (false, false) => Verdict::Bounded,
    }
}

/// The least that each site holds in each window. A sample lists its largest sites first, so a site
/// that it leaves out has no more than the last of those.
fn history(samples: &[Sample]) -> History {
    let listed = samples.iter().flat_map(|sample| &sample.sites);
    let bytes = listed.map(|listed| (listed.site, listed.bytes));
    let highest = bytes.into_grouping_map().max().into_iter();
    let followed = highest.k_largest_by_key(MAX_SITES, |&(site, bytes)| (bytes, site));
    let mut levels: BTreeMap<_, _> = followed.map(|(site, _)| (site, Usage::default())).collect();

    let (mut history, end) = (History::default(), samples.last().map_or(0, milliseconds));
    history.push(history::Sample::default(), &[]);
    let window = |sample: &Sample| milliseconds(sample) * WINDOWS / (end + 1);
    for part in samples.chunk_by(|one, other| window(one) == window(other)) {
        let mut lows: Vec<Option<Usage>> = vec![None; levels.len()];
        for sample in part {
            let bound = sample
                .sites
                .get(LISTED_SITES - 1)
                .map_or(0, |listed| listed.bytes);
            for usage in levels.values_mut().filter(|usage| usage.bytes > bound) {
                (usage.bytes, usage.blocks) = (bound, usage.blocks.min(bound));
            }
            for listed in &sample.sites {
                let [bytes, blocks] =
                    [listed.bytes, listed.blocks].map(|figure| level(figure) as u64);
                if let Some(usage) = levels.get_mut(&listed.site) {
                    *usage = Usage { bytes, blocks };
                }
            }
            for (low, &usage) in lows.iter_mut().zip(levels.values()) {
                *low = Some(low.map_or(usage, |low| low.min(usage)));
            }
        }
        let site = |&stack: &u32| SiteKey {
            role: ThreadRole::Own,
            stack: StackId(stack),
        };
        let sample = history::Sample {
            at: milliseconds(&part[0]).max(1),
            ..Default::default()
        };
        let lows = levels.keys().map(site).zip(lows.into_iter().flatten());
        history.push(sample, &lows.collect::<Vec<_>>());
    }
    history
}
