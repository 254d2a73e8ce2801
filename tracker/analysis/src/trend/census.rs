//! What the heap graph shows of each holder, at the few moments at which it is read.
//!
//! - A **holder** is all blocks at one path to root. Without the heap graph it is those of one
//!   stack.
//! - A **round** is a span of the axis. Rounds 0 and 1 are set-up: all before a check and its first
//!   iteration, or a run's start. Each block's record tells the round in which it was born.
//! - An element is **lasting** if an earlier census found it too. A length that swings hides a slow
//!   leak, but the number of lasting elements does not swing. In a slab, whose length only follows its
//!   peak, the **occupied** slots swing instead.

use std::collections::HashMap;

use super::curve::{self, Growth, JUDGED, Point};
use super::statistics::{level_at, median, span, swing};
use crate::model::graph::{ElementHashes, OCCUPIED, WAYS};
use crate::model::stacks::StackId;
use crate::usage::Usage;

/// What is born in an earlier round is set-up, or older than the check.
pub const FIRST_ROUND_OF_WORK: usize = 2;
const ALL_ROUNDS: usize = usize::MAX;
/// Rounds are joined until each ends `1 / MIN_ROUND` later than the last, which leaves about
/// twelve.
const MIN_ROUND: u64 = 7;
/// Fewer rounds could be alike by chance.
const MIN_ROUNDS: usize = 8;
/// In a leak, each round leaves at least this share of the usual survivors for each iteration.
const EVEN_SHARE: f64 = 0.5;
/// New blocks replace older ones if those make up for this share of them.
const REPLACED_SHARE: f64 = 0.5;
/// Two censuses are compared only if the earlier was at most this far into the run.
const EARLIER_CENSUS: f64 = 0.9;
/// Before `1 / RECENT_CENSUS` of the run, a slow leak may not have left an element yet.
const RECENT_CENSUS: u64 = 4;
/// At how many censuses a length must rise. With fewer, a random walk would often pass.
const MIN_RISES_OF_A_LENGTH: usize = 4;

#[derive(Clone, Debug, Default)]
pub struct HolderUsage {
    /// The holder above it.
    pub parent: Option<u32>,
    /// By round, the bytes of all its blocks. Later rounds that have none may be left out.
    pub bytes: Vec<u64>,
    /// By round, those blocks that only the work can have allocated, and that nothing excuses.
    pub own: Vec<Usage>,
    /// Added up over its collections.
    pub length: Option<Length>,
    /// Of the elements of its collections, or of the words of text.
    pub element_hashes: Option<ElementHashes>,
    /// For each way to recognise them, how many elements are lasting, and where the earlier census was.
    /// [`Censuses::push`] counts them.
    pub lasting: [Option<Point>; WAYS],
    /// How many of its slots are occupied. [`Censuses::push`] counts these too.
    pub occupied: Option<u64>,
    /// Whether anyone but the work may be filling it, or a pattern excuses what it holds.
    pub is_excused: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Length {
    pub elements: u64,
    pub element_bytes: u64,
}

impl HolderUsage {
    /// Its own blocks that were born after set-up.
    pub fn young(&self) -> Usage {
        self.own.iter().skip(FIRST_ROUND_OF_WORK).copied().sum()
    }

    fn count(&self, way: usize) -> Option<u64> {
        match way {
            ..OCCUPIED => self.length.map(|length| length.elements),
            _ => self.occupied,
        }
    }

    fn bytes_until(&self, round: usize) -> u64 {
        self.bytes.iter().take(round.saturating_add(1)).sum()
    }
}

#[derive(Debug, Default)]
pub struct Census {
    /// Where each round ended. The last is the census's own.
    pub rounds: Vec<u64>,
    /// By a number that is the same in every census.
    pub holders: HashMap<u32, HolderUsage>,
    /// The holder that has most of each stack's young bytes.
    pub of_stack: HashMap<StackId, u32>,
}

impl Census {
    pub fn end(&self) -> u64 {
        self.rounds.last().copied().unwrap_or(0)
    }

    fn bytes_until(&self, round: usize) -> u64 {
        let holders = self.holders.values();
        holders.map(|usage| usage.bytes_until(round)).sum()
    }
}

/// The censuses of one check or run, oldest first.
#[derive(Debug, Default)]
pub struct Censuses(Vec<Census>);

impl Censuses {
    /// A census takes the place of one at the same iteration.
    pub fn push(&mut self, mut census: Census) {
        self.0.pop_if(|last| last.end() == census.end());
        let earlier = self.index_well_before(census.end());
        for (holder, usage) in &mut census.holders {
            let Some(ElementHashes { ways: hashes, .. }) = &mut usage.element_hashes else {
                continue;
            };
            hashes.iter_mut().for_each(|hashes| hashes.sort_unstable());
            for [_, first_fields] in hashes.as_chunks_mut().0 {
                // A field that repeats, such as a kind or a count, recognises no element.
                if !first_fields.is_sorted_by(|one, next| one < next) {
                    first_fields.clear();
                }
            }
            usage.occupied = Some(hashes[OCCUPIED].len() as u64);
            let is_text = usage.length.is_some_and(|length| length.element_bytes == 1);
            usage.lasting = std::array::from_fn(|way| {
                let earlier = &self.0[earlier?];
                let old = &earlier.holders.get(holder)?.element_hashes.as_ref()?.ways[way];
                let level = count_common(old, &hashes[way]) * if is_text { 8 } else { 1 };
                let at = earlier.end();
                (way % 2 == 0 || !old.is_empty() && !hashes[way].is_empty())
                    .then_some(Point { at, level })
            });
        }
        // No later census is compared with these.
        for old in &mut self.0[..earlier.unwrap_or(0)] {
            old.holders
                .values_mut()
                .for_each(|usage| usage.element_hashes = None);
        }
        self.0.push(census);
    }

    pub fn latest(&self) -> Option<&Census> {
        self.0.last()
    }

    /// The latest census that is well before the latest of all.
    pub fn earlier(&self) -> Option<&Census> {
        Some(&self.0[self.index_well_before(self.latest()?.end())?])
    }

    fn index_well_before(&self, end: u64) -> Option<usize> {
        let most = end as f64 * EARLIER_CENSUS;
        (self.0.iter()).rposition(|census| census.end() as f64 <= most)
    }

    /// Whether a rising length cannot be judged at this iteration without a census there.
    pub fn are_too_few(&self, at: u64) -> bool {
        self.0.len() <= MIN_RISES_OF_A_LENGTH + 1
            || self.latest().is_some_and(|census| census.end() * 2 <= at)
    }

    /// A census in which a holder was not found tells nothing: its blocks may have had another path.
    fn lengths(&self, holder: u32) -> Vec<Point> {
        self.counts(holder, 0)
    }

    /// Of the elements that one way recognises.
    fn counts(&self, holder: u32, way: usize) -> Vec<Point> {
        let point = |census: &Census| {
            Some(Point {
                at: census.end(),
                level: census.holders.get(&holder)?.count(way)? as i64,
            })
        };
        self.0.iter().filter_map(point).collect()
    }

    /// In elements.
    pub fn length_growth(&self, holder: u32) -> Option<Growth> {
        growth_of_length(&self.best_curve(holder).1)
    }

    /// As of the latest census: the length, or the occupied slots if those are what is judged.
    pub fn elements(&self, holder: u32) -> Option<u64> {
        let (way, _) = self.best_curve(holder);
        self.latest()?.holders.get(&holder)?.count(way)
    }

    /// The number of lasting elements if that grows under swings that still go on, and else of all. With the
    /// way by which they are counted.
    fn best_curve(&self, holder: u32) -> (usize, Vec<Point>) {
        let (earlier, lengths) = (self.earlier().map(Census::end), self.lengths(holder));
        let usage = self.latest().and_then(|census| census.holders.get(&holder));
        let hashes = usage.and_then(|usage| usage.element_hashes.as_ref());
        let has_free_list = hashes.is_some_and(|hashes| hashes.has_free_list);
        // Any other table whose slots never become more is bounded, however they fill.
        let is_slab =
            has_free_list || matches!(lengths[..], [first, .., last] if last.level > first.level);
        let is_evidence = |(way, curve): &(usize, Vec<Point>)| {
            curve.last().map(|point| point.at) == earlier
                && growth_of_length(curve).is_some()
                && self.has_fallen(holder, *way)
                && (*way < OCCUPIED || is_slab)
        };
        if let Some(lasting) = self.lasting(holder).find(is_evidence) {
            return lasting;
        }
        // Where vacant slots are used again, the length follows their peak, and rises only now and then.
        let end = self.latest().map_or(0, Census::end);
        let judged = span(&lengths, end / JUDGED, end);
        let is_peak = is_slab
            && (has_free_list || self.has_fallen(holder, OCCUPIED))
            && !self.has_fallen(holder, 0)
            && !judged.is_sorted_by(|one, next| one.level < next.level);
        if is_peak {
            (OCCUPIED, self.counts(holder, OCCUPIED))
        } else {
            (0, lengths)
        }
    }

    /// In the part of the run that is judged.
    fn has_fallen(&self, holder: u32, way: usize) -> bool {
        let end = self.latest().map_or(0, Census::end);
        swing(span(&self.counts(holder, way), end / JUDGED, end)) > 0
    }

    /// Whether some collection of the work's could hide a leak beneath its swings.
    pub fn has_swinging_length(&self) -> bool {
        let mut holders = self.latest().into_iter().flat_map(|census| &census.holders);
        holders.any(|(&holder, usage)| {
            usage.element_hashes.is_some()
                && !usage.is_excused
                && (self.has_fallen(holder, 0) || self.has_fallen(holder, OCCUPIED))
        })
    }

    /// A curve for each way in which the latest census has counted them. Each point is at the census from
    /// which they have lasted. Where all did, no sweep has come between, and there is no point.
    fn lasting(&self, holder: u32) -> impl Iterator<Item = (usize, Vec<Point>)> {
        (0..WAYS).filter_map(move |way| {
            let count = |census: &Census| census.holders.get(&holder)?.lasting[way];
            count(self.latest()?)?;
            let (all, mut points) = (self.counts(holder, way), Vec::<Point>::new());
            for point in self.0.iter().filter_map(count) {
                points.pop_if(|last| last.at == point.at);
                points.extend((point.level < level_at(&all, point.at)).then_some(point));
            }
            Some((way, points))
        })
    }

    /// Whether the elements change in number, and more censuses may show that ever more of them last.
    pub fn may_gain_lasting(&self, holder: u32) -> bool {
        let [then, now] =
            [self.earlier(), self.latest()].map(|census| census?.holders.get(&holder));
        let has_changed =
            |way| then.and_then(|it| it.count(way)) != now.and_then(|it| it.count(way));
        let end = self.latest().map_or(0, Census::end);
        let is_recent = |point: &Point| point.at >= end / RECENT_CENSUS;
        let mut curves = self.lasting(holder).filter(|&(way, _)| has_changed(way));
        curves.any(|(_, curve)| match &curve[..] {
            [] => false,
            [.., before, last] if is_recent(before) => last.level > before.level,
            [.., last] => last.level > 0 || !is_recent(last),
        })
    }

    /// Whether its vacant slots are being used up, after which its length would rise.
    pub fn is_filling(&self, holder: u32) -> bool {
        is_rising(&self.counts(holder, OCCUPIED))
    }

    /// `None` if too few censuses have found it to tell, and else whether the latest saw it longer.
    pub fn has_just_risen(&self, holder: u32) -> Option<bool> {
        let [before, now] = *self.lengths(holder).last_chunk()?;
        Some(now.level > before.level)
    }

    /// Whether so many censuses have found it that its length would have been seen to grow.
    pub fn can_judge_length(&self, holder: u32) -> bool {
        self.lengths(holder).len() > MIN_RISES_OF_A_LENGTH + 1
    }

    pub fn is_length_rising(&self, holder: u32) -> bool {
        is_rising(&self.lengths(holder))
    }

    pub fn elements_gained(&self, holder: u32) -> u64 {
        match self.best_curve(holder).1[..] {
            [first, .., last] => (last.level - first.level).max(0) as u64,
            _ => 0,
        }
    }

    /// Whether most elements that a holder has gained own blocks, which are those of `members`. Elements
    /// that have come since the last that were counted do not count.
    pub fn gains_blocks(&self, holder: u32, members: &[&HolderUsage]) -> bool {
        let until = self
            .best_curve(holder)
            .1
            .last()
            .map_or(u64::MAX, |last| last.at);
        let rounds = self.latest().map_or(0, |census| {
            census.rounds.partition_point(|&end| end <= until)
        });
        let young = (members.iter())
            .flat_map(|usage| usage.own.iter().take(rounds).skip(FIRST_ROUND_OF_WORK));
        young.map(|round| round.blocks).sum::<u64>() * 2 > self.elements_gained(holder)
    }

    /// How many elements the collections of one holder will have gained by this iteration, at the
    /// most. Those whose blocks multiply are counted as blocks, and text as bytes.
    pub fn elements_by(&self, at: u64) -> u64 {
        let (Some(then), Some(now)) = (self.earlier(), self.latest()) else {
            return 0;
        };
        let gained = |(number, after): (&u32, &HolderUsage)| {
            let before = then.holders.get(number)?;
            let length =
                (after.length).filter(|length| length.element_bytes > 1 && !after.is_excused)?;
            let gained = length.elements.checked_sub(before.length?.elements)?;
            (after.young().blocks <= before.young().blocks).then_some(gained)
        };
        let most = now.holders.iter().filter_map(gained).max().unwrap_or(0);
        (most as f64 / (now.end() - then.end()) as f64 * at as f64) as u64
    }

    /// The bytes and blocks that each iteration adds for good, if every round has left its share.
    ///
    /// A cache that evicts has only young blocks, one that is full only old ones, and a queue that
    /// drifts has a few rounds' and none of others'. Swings in the level do not matter.
    pub fn survival(&self, holder: u32) -> Option<(f64, f64)> {
        let census = self.latest()?;
        let own = &census.holders.get(&holder)?.own;
        let first = census
            .rounds
            .partition_point(|&end| end < census.end() / JUDGED);
        let first = first.max(FIRST_ROUND_OF_WORK - 1);
        let (mut byte_rates, mut block_rates) = (Vec::new(), Vec::new());
        let (mut sum, mut start) = (Usage::default(), *census.rounds.get(first)?);
        for (round, &end) in census.rounds.iter().enumerate().skip(first + 1) {
            sum += own.get(round).copied().unwrap_or_default();
            if end > start + start / MIN_ROUND {
                let iterations = (end - start) as f64;
                byte_rates.push(sum.bytes as f64 / iterations);
                block_rates.push(sum.blocks as f64 / iterations);
                (sum, start) = (Usage::default(), end);
            }
        }
        // Only the older half counts: the younger rounds also have blocks that are still in use.
        let usual = |rates: &[f64]| median(rates[..rates.len() / 2].to_vec());
        let blocks = usual(&block_rates);
        let is_even = block_rates.iter().all(|&rate| rate > blocks * EVEN_SHARE);
        (is_even && block_rates.len() >= MIN_ROUNDS).then(|| (usual(&byte_rates), blocks))
    }

    /// Whether the holder and the heap have both kept their level since half-way, though a leak would
    /// have added `gain` between two iterations: as in a cache whose entries come from changing stacks,
    /// or a sample of all that the work has made.
    pub fn is_level(&self, holder: u32, gain: impl Fn(u64, u64) -> f64) -> bool {
        let (Some(then), Some(now)) = (self.earlier(), self.latest()) else {
            return false;
        };
        let start = then.end().min(now.end() / 2);
        let half = self.0.partition_point(|census| census.end() < start);
        let recent = &self.0[half..];
        let bound = REPLACED_SHARE * gain(recent[0].end(), now.end());
        let own = recent.iter().map(|census| census.holders.get(&holder));
        let own = own.map(|usage| usage.map_or(0, |usage| usage.bytes_until(ALL_ROUNDS)));
        let range = own.clone().max().unwrap_or(0) - own.min().unwrap_or(0);
        // The total must agree, or the blocks have only moved to another holder.
        let total_gain = now
            .bytes_until(ALL_ROUNDS)
            .saturating_sub(recent[0].bytes_until(ALL_ROUNDS));
        (range.max(total_gain) as f64) < bound
    }

    /// Whether a holder that gains so many bytes of new blocks in each iteration frees old ones to
    /// match, as a cache does that was full before the check.
    pub fn is_replacing(&self, holder: u32, rate: f64) -> bool {
        let (Some(then), Some(now)) = (self.earlier(), self.latest()) else {
            return false;
        };
        let (Some(before), Some(after)) = (then.holders.get(&holder), now.holders.get(&holder))
        else {
            return false;
        };
        let old = then.rounds.partition_point(|&end| end <= then.end() / 2) - 1;
        let needed = REPLACED_SHARE * rate * (now.end() - then.end()) as f64;
        let is_enough = |from: u64, to: u64| from.saturating_sub(to) as f64 >= needed;
        is_enough(before.bytes_until(old), after.bytes_until(old))
            && !is_enough(after.bytes_until(ALL_ROUNDS), before.bytes_until(ALL_ROUNDS))
            // The total must agree, or the blocks have only moved to another holder.
            && is_enough(then.bytes_until(old), now.bytes_until(old))
    }
}

/// In the second half of the run.
fn is_rising(lengths: &[Point]) -> bool {
    let end = lengths.last().map_or(0, |point| point.at);
    let half = lengths.partition_point(|point| point.at <= end / 2);
    match &lengths[half.saturating_sub(1)..] {
        recent @ [first, .., last] => {
            last.level > first.level && recent.is_sorted_by_key(|point| point.level)
        }
        _ => false,
    }
}

fn growth_of_length(curve: &[Point]) -> Option<Growth> {
    curve::growth(curve).filter(|growth| growth.rises >= MIN_RISES_OF_A_LENGTH)
}

/// How many values two ascending lists share. A value that both repeat counts that often.
fn count_common(one: &[u64], other: &[u64]) -> i64 {
    let (mut a, mut b, mut count) = (0, 0, 0);
    while a < one.len() && b < other.len() {
        let (left, right) = (one[a], other[b]);
        count += i64::from(left == right);
        a += usize::from(left <= right);
        b += usize::from(right <= left);
    }
    count
}
