//! Which sites of the heap are growing, alone or together, and which only replace older blocks.

use super::curve::{self, Growth, Point};
use super::history::{History, Levels, Series};
use crate::analysis::usage::Delta;
use crate::model::collect::CollectVec;
use crate::model::sort::Sort;
use crate::model::stacks::StackId;

/// Several one-time allocations can line up like two or three steps of one buffer.
const POOLED_RISES: usize = 4;

/// Sites that are growing, as one finding.
#[derive(Clone, Debug)]
pub(crate) struct Suspect<'a> {
    /// The one that gained most comes first.
    pub sites: Vec<&'a Series>,
    pub growth: Growth,
    pub blocks_per_iteration: f64,
    pub levels: Levels,
}

impl Suspect<'_> {
    pub fn stack(&self) -> StackId {
        self.sites[0].site.stack
    }

    pub fn gain(&self) -> Delta {
        Delta {
            bytes: self.levels.bytes.last().copied().unwrap_or(0),
            blocks: self.levels.blocks.last().copied().unwrap_or(0),
        }
    }
}

/// The last sample at or before `iterations / divisor`.
pub(crate) fn sample_at(history: &History, divisor: u64) -> usize {
    let samples = history.samples();
    let iteration = samples.last().map_or(0, |last| last.iteration) / divisor;
    let later = samples.partition_point(|sample| sample.iteration <= iteration);
    later.saturating_sub(1)
}

/// Every site that grows by itself, and the rest if they grow together.
pub(crate) fn suspects<'a>(history: &History, sites: &[&'a Series]) -> Vec<Suspect<'a>> {
    let half = sample_at(history, 2);
    let all = history.gains(sites.iter().copied());
    let all_grow = curve::growth(&history.curve(&all.bytes)).is_some();
    let block_range = curve::recent_change(&history.curve(&all.blocks)).1;
    // In a full cache that several stacks feed, one's share drifts up as the others' drifts down.
    let is_drift = |suspect: &Suspect| {
        let (gain, range) = curve::recent_change(&history.curve(&suspect.levels.blocks));
        let is_minor = Some(&(suspect.gain().bytes * 8)) < all.bytes.last();
        let is_within_chance = is_minor && block_range < 8 && range > 0 && gain < 8;
        !all_grow && (range > 2 * block_range + 1 || is_within_chance)
    };

    let (mut suspects, mut rest) = (Vec::new(), Vec::new());
    for &series in sites {
        let may_grow = series.changed_since(half) && series.changes().nth(1).is_some();
        let alone = may_grow.then(|| suspect(history, vec![series])).flatten();
        match alone.filter(|suspect| !is_drift(suspect)) {
            Some(suspect) => suspects.push(suspect),
            None => rest.push(series),
        }
    }

    // The narrower pools keep one site's swings from drowning the others' growth.
    let pools: [fn(&Series) -> bool; 4] = [
        |series| !series.site.elsewhere,
        |_| true,
        |series| series.changes().all(|change| change.bytes >= 0),
        |series| series.changes().all(|change| change.blocks.abs() <= 1),
    ];
    let pooled = pools.into_iter().find_map(|is_member| {
        let mut members = rest
            .iter()
            .copied()
            .filter(|it| is_member(it))
            .collect_vec();
        members.order_by_key(|series| -series.net_since(half).bytes);
        let mut pool = suspect(history, members)?;
        pool.sites.retain(|series| series.changed_since(half));
        let is_spread = pool.sites.len() > 1 || rest.len() > 1;
        (is_spread && pool.growth.rises >= POOLED_RISES && !is_drift(&pool)).then_some(pool)
    });
    suspects.extend(pooled);
    suspects
}

fn suspect<'a>(history: &History, sites: Vec<&'a Series>) -> Option<Suspect<'a>> {
    let levels = history.gains(sites.iter().copied());
    let (bytes, blocks) = (history.curve(&levels.bytes), history.curve(&levels.blocks));
    let in_bytes = curve::growth(&bytes).filter(|_| !only_resizes(&bytes, &blocks));
    let growth =
        in_bytes.or_else(|| drowned_growth(&bytes, &blocks).filter(|_| sites.len() == 1))?;
    Some(Suspect {
        sites,
        growth,
        blocks_per_iteration: curve::growth(&blocks).map_or(0.0, |it| it.per_iteration),
        levels,
    })
}

/// Small blocks that pile up among large ones that come and go show only in the count.
fn drowned_growth(bytes: &[Point], blocks: &[Point]) -> Option<Growth> {
    let (gain, count) = (curve::recent_change(blocks).0, blocks.last()?.level);
    if gain < 100 || gain * 3 < count {
        return None;
    }
    let growth = curve::growth(blocks)?;
    Some(Growth {
        per_iteration: curve::recent_slope(bytes).max(growth.per_iteration),
        ..growth
    })
}

/// Whether a fixed number of entries became slightly larger, as keys do when a counter in them
/// gains a digit.
fn only_resizes(bytes: &[Point], blocks: &[Point]) -> bool {
    let last = |curve: &[Point]| curve.last().map_or(0, |point| point.level);
    last(blocks) >= 32
        && curve::recent_change(blocks).1 == 0
        && curve::recent_change(bytes).0 * 5 < last(bytes)
}

/// The sites that have been losing blocks throughout the second half of the run.
pub(crate) fn donors<'a>(history: &History, sites: &[&'a Series]) -> Vec<&'a Series> {
    let half = sample_at(history, 2);
    let is_shrinking = |series: &&Series| {
        series.net_since(half).blocks < 0 && {
            let blocks = history.curve(&history.levels([*series]).blocks);
            let (change, range) = curve::recent_change(&blocks);
            let samples = blocks.windows(2).rev().take(16);
            let falls = samples.clone().filter(|it| it[1].level < it[0].level);
            let rises = samples.filter(|it| it[1].level > it[0].level);
            -change * 4 >= range * 3 && falls.count() >= 2 * rises.count()
        }
    };
    sites.iter().copied().filter(is_shrinking).collect_vec()
}

/// Splits off the suspects that only take the place of what related donors free, and lowers the
/// others' rates by as much. `is_related` knows more than sizes tell, or else gives `None`.
pub(crate) fn split_off_replacements<'a>(
    history: &History,
    suspects: &mut Vec<Suspect<'a>>,
    donors: &[&'a Series],
    is_related: impl Fn(StackId, StackId) -> Option<bool>,
) -> Vec<Suspect<'a>> {
    let half = sample_at(history, 2);
    let mut groups: Vec<(Vec<Suspect>, Vec<usize>)> = Vec::new();
    for suspect in suspects.drain(..) {
        let related = (0..donors.len()).filter(|&at| {
            let donor = donors[at];
            let similar = || have_similar_blocks(suspect.gain(), donor.net_since(half));
            suspect.blocks_per_iteration > 0.0
                && is_related(suspect.stack(), donor.site.stack).unwrap_or_else(similar)
        });
        let mut related = related.collect_vec();
        let shares = |group: &mut (_, Vec<usize>)| group.1.iter().any(|at| related.contains(at));
        let joined = groups.extract_if(.., shares).collect_vec();
        let mut members = vec![suspect];
        for (others, their_donors) in joined {
            members.extend(others);
            related.extend(their_donors);
        }
        related.order();
        related.dedup();
        groups.push((members, related));
    }

    let mut replacements = Vec::new();
    for (mut members, related) in groups {
        let related = related.iter().map(|&at| donors[at]).collect_vec();
        match net_share(history, &members, &related) {
            Some(share) => {
                for member in &mut members {
                    member.growth.per_iteration *= share;
                    member.blocks_per_iteration *= share;
                }
                suspects.append(&mut members);
            }
            None => replacements.append(&mut members),
        }
    }
    replacements
}

fn have_similar_blocks(one: Delta, other: Delta) -> bool {
    let [one, other] = [one, other].map(|it| it.bytes as f64 / it.blocks as f64);
    one < other * 1.5 && other < one * 1.5
}

/// How much of the suspects' growth the donors do not make up for; `None` if none is left.
fn net_share(history: &History, suspects: &[Suspect], donors: &[&Series]) -> Option<f64> {
    if donors.is_empty() {
        return Some(1.0);
    }
    let mut net = history.levels(donors.iter().copied());
    for suspect in suspects {
        for sample in 0..net.bytes.len() {
            net.bytes[sample] += suspect.levels.bytes[sample];
            net.blocks[sample] += suspect.levels.blocks[sample];
        }
    }
    let gross: f64 = suspects.iter().map(|it| it.growth.per_iteration).sum();
    let share = curve::growth(&history.curve(&net.bytes))?.per_iteration / gross;
    // New entries may be somewhat larger than the ones that they replace.
    let gains_blocks = curve::growth(&history.curve(&net.blocks)).is_some();
    (gains_blocks || share >= 0.5).then_some(share.min(1.0))
}

/// What became of the sites that are not growing.
#[derive(Debug, Default)]
pub(crate) struct Remainder<'a> {
    /// With where each levelled off.
    pub caches: Vec<(&'a Series, Point)>,
    /// Sites that levelled off by taking the place of blocks older than the check.
    pub replacing: usize,
    pub one_time_blocks: u64,
}

pub(crate) fn remainder<'a>(history: &History, sites: &[&'a Series]) -> Remainder<'a> {
    let mut remainder = Remainder::default();
    let (mut cached, mut freed) = (Delta::ZERO, Delta::ZERO);
    for &series in sites {
        let net = series.net();
        let may_be_cache = series.changes().nth(1).is_some();
        let curve = || history.curve(&history.levels([series]).bytes);
        match may_be_cache.then(|| curve::plateau(&curve())).flatten() {
            Some(plateau) => {
                remainder.caches.push((series, plateau));
                cached += net;
            }
            None if net.blocks < 0 => freed += net,
            None => remainder.one_time_blocks += net.blocks as u64,
        }
    }
    let is_exchange = -freed.blocks * 10 >= cached.blocks * 9
        && -freed.bytes * 3 >= cached.bytes * 2
        && freed.blocks < -1;
    if is_exchange {
        remainder.replacing = std::mem::take(&mut remainder.caches).len();
    }
    remainder
}
