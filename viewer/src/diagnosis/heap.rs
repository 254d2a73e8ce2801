//! Which holders of a run's heap grow. It puts the timeline's sites and the looks before the rules
//! that judge a check, with milliseconds in place of iterations.

use std::collections::{BTreeMap, HashMap};

use heaplens_analysis::model::counters::Counter;
use heaplens_analysis::model::outcome::{FindingData, Verdict};
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::model::timeline::{LISTED_SITES, Sample};
use heaplens_analysis::trend::census::Censuses;
use heaplens_analysis::trend::curve::{self, MANY_RISES};
use heaplens_analysis::trend::history::{self, History, Series, SiteKey, ThreadRole};
use heaplens_analysis::trend::leaks::{self, Leak};
use heaplens_analysis::trend::parts::Part;
use heaplens_analysis::trend::sites::{self, Suspect};
use heaplens_analysis::usage::Usage;

use super::course::{ERRORS_IN_A_RISE, START_UP, WINDOWS, is_enough};
use super::gauge::{Curves, Gauge, sampling_error};
use super::series::{level, milliseconds};

/// Of those that a timeline lists, so many of the largest are followed.
const MAX_SITES: usize = 256;
/// A look before this part of the run is over cannot tell that growth went on.
const RECENT_LOOK: f64 = 0.75;
/// A length that comes with this part more blocks in the second half is watched by the samples too.
const MULTIPLYING: i64 = 8;
/// Listed sites that have this share of their holder's growth give its rate more exactly than a look.
const LISTED_SHARE: f64 = 0.8;
/// A site with less than this part of the largest gain is not listed beside it.
const MINOR_GAIN: u64 = 50;

#[derive(Default)]
pub(super) struct HeapGrowth {
    pub leaks: Vec<Part>,
    /// Collections that are still gaining elements, but ever more slowly, or seen too seldom.
    pub in_doubt: Vec<Part>,
    /// All sites that have gained since start-up, which explain a heap that levels off.
    pub gains: Vec<Part>,
    /// The looks or the freeing of older blocks have cleared a site whose bytes grow.
    pub has_cleared_some: bool,
}

pub(super) fn judge(samples: &[Sample], curves: &Curves, censuses: &Censuses) -> HeapGrowth {
    let (history, end) = (history(samples), samples.last().map_or(0, milliseconds));
    let (series, look) = (history.series(), censuses.latest());
    let all: Vec<_> = series.iter().collect();
    let interval = samples
        .last()
        .and_then(|it| it.counters.get(Counter::SampleInterval));
    let mut suspects = sites::suspects(&history, &all, look);
    suspects.retain(|it| {
        let error = sampling_error(
            interval.unwrap_or(0),
            it.gain().bytes as f64,
            it.gain().blocks as f64,
        );
        // A few small steps may be chance. Many that are counted exactly are not.
        interval.is_none() && it.growth.rises >= MANY_RISES
            || is_enough(
                it.growth.rate,
                end,
                Gauge::Heap.least().max(error * ERRORS_IN_A_RISE),
            )
    });
    let count = suspects.len();
    if censuses.earlier().is_none() {
        suspects.retain(|it| !curves.has_stopped_filling(it.growth));
        let donors = sites::donors(&history, &all);
        sites::split_off_replacements(&history, &mut suspects, &donors, |_, _| None);
        if is_total_level(&suspects, curves, end) {
            suspects.clear();
        }
    }
    let assessment = leaks::assess(censuses, suspects);

    let holder_of = |it: &Series| look?.of_stack.get(&it.site.stack).copied();
    let is_recent = look.is_some_and(|it| it.end() as f64 >= end as f64 * RECENT_LOOK);
    let (mut growth, mut convicted) = (HeapGrowth::default(), 0);
    for leak in assessment.leaks.iter().chain(&assessment.unproven) {
        let own: Vec<_> = series
            .iter()
            .filter(|it| holder_of(it) == leak.holder)
            .collect();
        let levels = history.levels(own.iter().copied());
        let (bytes, blocks) = (history.curve(&levels.bytes), history.curve(&levels.blocks));
        let multiplies =
            curve::recent_change(&blocks).0 * MULTIPLYING > blocks.last().map_or(0, |it| it.level);
        let has_stopped = !own.is_empty() && curve::has_stopped(&bytes);
        let mut part = Part::of(leak, censuses);
        if leak.block_rate > 0.0 {
            // A site's level also has what other holders keep of its blocks.
            part.found.amount = part.found.amount.min((leak.rate * end as f64) as u64);
            part.found.blocks = part
                .found
                .blocks
                .min((leak.block_rate * end as f64).ceil() as u64);
        }
        // The timeline lists only some of the holder's stacks, and a look has them all.
        let survival = leak.holder.and_then(|it| censuses.survival(it));
        if let Some((rate, block_rate)) =
            survival.filter(|it| leak.block_rate > 0.0 && it.0 * LISTED_SHARE > leak.rate)
        {
            (part.found.rate, part.found.block_rate) = (Some(rate), Some(block_rate));
            (part.found.amount, part.found.blocks) =
                ((rate * end as f64) as u64, (block_rate * end as f64) as u64);
        }
        part.found.verdict = if has_stopped && multiplies && leak.suspects.is_empty() {
            Verdict::Bounded
        } else {
            verdict(leak, censuses, is_recent, has_stopped)
        };
        match part.found.verdict {
            Verdict::Leak => {
                convicted += leak.suspects.len();
                growth.leaks.push(part);
            }
            Verdict::Undecided => growth.in_doubt.push(part),
            _ => {}
        }
    }
    growth.has_cleared_some = convicted < count;

    let start = sites::sample_at(&history, START_UP);
    let gain = |it: &Series| it.net_since(start).bytes.max(0) as u64;
    let least = (series.iter().map(gain).max().unwrap_or(0) / MINOR_GAIN).max(1);
    let part = |it: &Series| Part {
        found: FindingData {
            amount: it.net().bytes.max(0) as u64,
            blocks: it.net().blocks.max(0) as u64,
            stack: Some(it.site.stack),
            ..FindingData::default()
        },
        holder: holder_of(it),
        is_reserved: false,
    };
    growth.gains = series
        .iter()
        .filter(|it| gain(it) >= least)
        .map(part)
        .collect();
    growth
}

/// Whether the total stayed level in the second half of the run while these sites grew. The sites
/// that gave way may be too small to be listed.
fn is_total_level(suspects: &[Suspect], curves: &Curves, end: u64) -> bool {
    let gain = suspects.iter().map(|it| it.growth.rate).sum::<f64>() * (end / 2) as f64;
    let is_level = |gauge| {
        let total = curves.get(gauge);
        total.map(|it| (curve::recent_change(&it.series.0).1 as f64) < gain / 2.0)
    };
    // Sites also have the blocks of named heaps and of C code.
    is_level(Gauge::Heap) == Some(true)
        && [Gauge::NamedHeaps, Gauge::Native]
            .map(is_level)
            .iter()
            .all(|&it| it != Some(false))
}

/// A check takes a last look for its verdict, and more while it is in doubt. A run has only those
/// that it got, so the samples speak where they are too few or too old. `has_stopped` is what those
/// say of the holder's bytes.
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
    let is_of_blocks = leak.block_rate > 0.0
        || leak
            .suspects
            .iter()
            .any(|it: &Suspect| !it.growth.is_stepped);
    match (is_of_blocks, is_by_samples) {
        (true, true) => Verdict::Leak,
        (true, false) if has_stopped => Verdict::Bounded,
        (true, false) => if_recent,
        (false, true) if leak.is_by_length => Verdict::Leak,
        (false, false) if leak.is_by_length => if_recent,
        _ if censuses.has_just_risen(holder) == Some(false) => Verdict::Bounded,
        (false, true) if !censuses.can_judge_length(holder) => Verdict::Leak,
        (false, true) => Verdict::Undecided,
        // A length that swings has risen at the last few looks as often as not.
        (false, false) => Verdict::Bounded,
    }
}

/// The least that each site holds in each window. One that a sample does not list has no more than
/// the largest sites that it does.
fn history(samples: &[Sample]) -> History {
    let mut highest: HashMap<u32, u64> = HashMap::new();
    for listed in samples.iter().flat_map(|it| &it.sites) {
        let bytes = highest.entry(listed.site).or_default();
        *bytes = listed.bytes.max(*bytes);
    }
    let mut followed: Vec<_> = highest
        .into_iter()
        .map(|(site, bytes)| (bytes, site))
        .collect();
    followed.sort_unstable_by(|one, other| other.cmp(one));
    let followed = followed.into_iter().take(MAX_SITES);
    let mut levels: BTreeMap<_, _> = followed.map(|it| (it.1, Usage::default())).collect();

    let (mut history, end) = (History::default(), samples.last().map_or(0, milliseconds));
    history.push(history::Sample::default(), &[]);
    let window = |it: &Sample| milliseconds(it) * WINDOWS / (end + 1);
    for part in samples.chunk_by(|one, other| window(one) == window(other)) {
        let mut lows = vec![
            Usage {
                bytes: u64::MAX,
                blocks: 0
            };
            levels.len()
        ];
        for sample in part {
            let most = sample.sites.get(LISTED_SITES - 1).map_or(0, |it| it.bytes);
            for usage in levels.values_mut().filter(|it| it.bytes > most) {
                *usage = Usage {
                    bytes: most,
                    blocks: usage.blocks.min(most),
                };
            }
            for listed in &sample.sites {
                let [bytes, blocks] = [listed.bytes, listed.blocks].map(|it| level(it) as u64);
                levels
                    .entry(listed.site)
                    .and_modify(|it| *it = Usage { bytes, blocks });
            }
            for (low, &usage) in lows.iter_mut().zip(levels.values()) {
                *low = usage.min(*low);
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
        history.push(
            sample,
            &levels.keys().map(site).zip(lows).collect::<Vec<_>>(),
        );
    }
    history
}
