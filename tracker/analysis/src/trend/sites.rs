//! Which sites of the heap are growing, alone or together, and which only replace older blocks.

use std::collections::BTreeMap;

use super::census::{Census, Censuses};
use super::curve::{self, Growth, Point};
use super::history::{History, Levels, SiteChanges, ThreadRole};
use crate::model::stacks::StackId;
use crate::usage::{Delta, Usage};

/// How often a pool of sites must rise. Several one-time allocations can line up like two or three
/// steps of one buffer.
const POOLED_RISES: usize = 4;

/// Sites that are growing, as one finding.
#[derive(Clone, Debug)]
pub struct GrowingSite<'a> {
    /// The one that gained most comes first.
    pub sites: Vec<&'a SiteChanges>,
    pub growth: Growth,
    pub block_rate: f64,
    pub levels: Levels,
    /// Of its bytes.
    pub curve: Vec<Point>,
}

impl GrowingSite<'_> {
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
pub fn sample_at(history: &History, divisor: u64) -> usize {
    let samples = history.samples();
    let at = samples.last().map_or(0, |last| last.at) / divisor;
    let later = samples.partition_point(|sample| sample.at <= at);
    later.saturating_sub(1)
}

/// Every site that grows by itself, and pools of sites that grow only together. With a census, the
/// sites of one holder are pooled.
pub fn suspects<'a>(
    history: &History,
    sites: &[&'a SiteChanges],
    census: Option<&Census>,
) -> Vec<GrowingSite<'a>> {
    let half = sample_at(history, 2);
    let (mut suspects, mut rest) = (Vec::new(), Vec::new());
    for &series in sites {
        let may_grow = series.changed_since(half) && series.changes().nth(1).is_some();
        let alone = may_grow.then(|| suspect(history, vec![series])).flatten();
        match alone {
            Some(suspect) => suspects.push(suspect),
            None => rest.push(series),
        }
    }

    let pooled = |mut members: Vec<&'a SiteChanges>| {
        members.sort_by_key(|series| -series.net_since(half).bytes);
        let mut pool = suspect(history, Some(members).filter(|members| members.len() > 1)?)?;
        pool.sites.retain(|series| series.changed_since(half));
        (!pool.sites.is_empty() && pool.growth.rises >= POOLED_RISES).then_some(pool)
    };
    if let Some(census) = census {
        let mut by_holder: BTreeMap<u32, Vec<&SiteChanges>> = BTreeMap::new();
        for series in rest {
            if let Some(&holder) = census.of_stack.get(&series.site.stack) {
                by_holder.entry(holder).or_default().push(series);
            }
        }
        suspects.extend(by_holder.into_values().filter_map(pooled));
        return suspects;
    }
    // The narrower pools keep one site's swings from drowning the others' growth.
    let pools: [fn(&SiteChanges) -> bool; 3] = [
        |series| series.site.role == ThreadRole::Own,
        |_| true,
        |series| series.changes().all(|change| change.blocks.abs() <= 1),
    ];
    let members = |is_member: fn(&SiteChanges) -> bool| {
        let all = rest.iter().copied();
        all.filter(|series| is_member(series)).collect()
    };
    suspects.extend(pools.into_iter().map(members).find_map(pooled));
    suspects
}

fn suspect<'a>(history: &History, sites: Vec<&'a SiteChanges>) -> Option<GrowingSite<'a>> {
    let levels = history.gains(sites.iter().copied());
    let (bytes, blocks) = (history.curve(&levels.bytes), history.curve(&levels.blocks));
    let growth = curve::growth(&bytes)?;
    Some(GrowingSite {
        sites,
        growth,
        block_rate: curve::growth(&blocks).map_or(0.0, |growth| growth.rate),
        levels,
        curve: bytes,
    })
}

/// Whether a site that is not growing may yet turn out to be. Where its blocks are collections, their
/// lengths tell whether they will make room again.
pub fn is_in_doubt(history: &History, censuses: &Censuses, series: &SiteChanges) -> bool {
    let census = censuses.latest();
    let usage =
        census.and_then(|census| census.holders.get(census.of_stack.get(&series.site.stack)?));
    let has_length = usage.is_some_and(|usage| usage.length.is_some());
    let levels = history.levels([series]);
    let is_rising = |levels: &[i64]| curve::is_rising(&history.curve(levels));
    is_rising(&levels.bytes)
        && (!has_length || series.net().blocks > 1 && is_rising(&levels.blocks))
}

/// The sites that have been losing blocks throughout the second half of the run.
pub fn shrinking_sites<'a>(history: &History, sites: &[&'a SiteChanges]) -> Vec<&'a SiteChanges> {
    let half = sample_at(history, 2);
    let is_shrinking = |series: &&SiteChanges| {
        series.net_since(half).blocks < 0 && {
            let blocks = history.curve(&history.levels([*series]).blocks);
            let (change, range) = curve::recent_change(&blocks);
            let samples = blocks.windows(2).rev().take(16);
            let falls = samples.clone().filter(|pair| pair[1].level < pair[0].level);
            let rises = samples.filter(|pair| pair[1].level > pair[0].level);
            -change * 4 >= range * 3 && falls.count() >= 2 * rises.count()
        }
    };
    sites.iter().copied().filter(is_shrinking).collect()
}

/// For use without the heap graph. Splits off the suspects that only replace what related
/// `shrinking` sites free, and lowers the rates of the others by as much. Where `is_related` gives
/// `None`, sites are related if their blocks are of similar size.
pub fn split_off_replacements<'a>(
    history: &History,
    suspects: &mut Vec<GrowingSite<'a>>,
    shrinking: &[&'a SiteChanges],
    is_related: impl Fn(StackId, StackId) -> Option<bool>,
) -> Vec<GrowingSite<'a>> {
    let half = sample_at(history, 2);
    let mut groups: Vec<(Vec<GrowingSite>, Vec<usize>)> = Vec::new();
    for suspect in suspects.drain(..) {
        let related = (0..shrinking.len()).filter(|&at| {
            let other = shrinking[at];
            let similar = || have_similar_blocks(suspect.gain(), other.net_since(half));
            suspect.block_rate > 0.0
                && is_related(suspect.stack(), other.site.stack).unwrap_or_else(similar)
        });
        let mut related: Vec<_> = related.collect();
        let shares = |group: &mut (_, Vec<usize>)| group.1.iter().any(|at| related.contains(at));
        let joined: Vec<_> = groups.extract_if(.., shares).collect();
        let mut members = vec![suspect];
        for (others, theirs) in joined {
            members.extend(others);
            related.extend(theirs);
        }
        related.sort();
        related.dedup();
        groups.push((members, related));
    }

    let mut replacements = Vec::new();
    for (mut members, related) in groups {
        let related: Vec<_> = related.iter().map(|&at| shrinking[at]).collect();
        match net_share(history, &members, &related) {
            Some(share) => {
                for member in &mut members {
                    member.growth.rate *= share;
                    member.block_rate *= share;
                }
                suspects.append(&mut members);
            }
            None => replacements.append(&mut members),
        }
    }
    replacements
}

fn have_similar_blocks(one: Delta, other: Delta) -> bool {
    let [one, other] = [one, other].map(|gain| gain.bytes as f64 / gain.blocks as f64);
    one < other * 1.5 && other < one * 1.5
}

/// The share of the suspects' growth that the shrinking sites do not make up for, if any is left.
fn net_share(
    history: &History,
    suspects: &[GrowingSite],
    shrinking: &[&SiteChanges],
) -> Option<f64> {
    if shrinking.is_empty() {
        return Some(1.0);
    }
    let mut net = history.levels(shrinking.iter().copied());
    for suspect in suspects {
        for sample in 0..net.bytes.len() {
            net.bytes[sample] += suspect.levels.bytes[sample];
            net.blocks[sample] += suspect.levels.blocks[sample];
        }
    }
    let gross: f64 = suspects.iter().map(|suspect| suspect.growth.rate).sum();
    let share = curve::growth(&history.curve(&net.bytes))?.rate / gross;
    // New entries may be somewhat larger than the ones that they replace.
    let gains_blocks = curve::growth(&history.curve(&net.blocks)).is_some();
    (gains_blocks || share >= 0.5).then_some(share.min(1.0))
}

/// What became of the sites that are not growing.
#[derive(Debug, Default)]
pub struct Remainder<'a> {
    /// With where each levelled off.
    pub caches: Vec<(&'a SiteChanges, Point)>,
    /// Sites that levelled off by taking the place of blocks older than the check.
    pub replacing: usize,
    pub one_time: Usage,
}

pub fn remainder<'a>(history: &History, sites: &[&'a SiteChanges]) -> Remainder<'a> {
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
            None => {
                remainder.one_time += Usage {
                    bytes: net.bytes.max(0) as u64,
                    blocks: net.blocks as u64,
                }
            }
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
