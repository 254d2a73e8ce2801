//! Which holders leak. Three kinds of evidence can show it:
//!
//! | Evidence | From | Shows a leak |
//! |---|---|---|
//! | a site's bytes grow | samples | of any kind, even a rare one |
//! | every round has left survivors | one census | of blocks, under swings of any size |
//! | a length grows, or the number of lasting elements | several censuses | of elements that fill reserved capacity, or that a sweep misses |
//!
//! And the censuses clear a growing site whose holder frees as much, or whose collections have only
//! reserved capacity for elements that are no longer coming.

use std::collections::{BTreeMap, HashMap};

use super::census::{Censuses, HolderUsage};
use super::sites::GrowingSite;
use super::statistics::level_at;

/// Where no sample shows the growth, the holder may swing, and its censuses could agree by chance. So
/// only this share of the gain counts towards how closely they must.
const UNSEEN_GAIN_SHARE: f64 = 0.1;

/// One holder that grows, or sites that no census has placed.
#[derive(Clone, Debug, Default)]
pub struct Leak<'a> {
    pub holder: Option<u32>,
    /// Empty if only the censuses show it.
    pub suspects: Vec<GrowingSite<'a>>,
    pub rate: f64,
    pub block_rate: f64,
    /// Only its length shows it, so only a new census can show that it has stopped.
    pub is_by_length: bool,
}

#[derive(Debug, Default)]
pub struct Assessment<'a> {
    pub leaks: Vec<Leak<'a>>,
    /// Sites whose new blocks only replace older ones.
    pub replacing: Vec<GrowingSite<'a>>,
    /// Some length has been rising, so more censuses may change the answer.
    pub has_rising_length: bool,
    /// Collections that gained capacity or elements, but whose length was not seen to grow.
    pub unproven: Vec<Leak<'a>>,
}

impl Assessment<'_> {
    /// For a check's verdict, which has no time for more censuses. Where those are too few to judge a
    /// length that has risen at each, the growth of its bytes decides.
    pub fn decide_by_samples(&mut self, censuses: &Censuses) {
        let is_rising = |holder| {
            !censuses.can_judge_length(holder)
                && censuses.is_length_rising(holder)
                && censuses.has_just_risen(holder) == Some(true)
        };
        let is_leak =
            |leak: &mut Leak| !leak.suspects.is_empty() && leak.holder.is_some_and(is_rising);
        self.leaks.extend(self.unproven.extract_if(.., is_leak));
    }
}

pub fn assess<'a>(censuses: &Censuses, suspects: Vec<GrowingSite<'a>>) -> Assessment<'a> {
    let mut assessment = Assessment::default();
    let mut by_holder: BTreeMap<u32, Vec<GrowingSite>> = BTreeMap::new();
    let census = censuses.latest();
    for suspect in suspects {
        match census.and_then(|census| census.of_stack.get(&suspect.stack())) {
            Some(&holder) => by_holder.entry(holder).or_default().push(suspect),
            None => assessment.leaks.push(of_sites(None, vec![suspect])),
        }
    }
    let Some(census) = census else {
        return assessment;
    };
    let mut members: HashMap<u32, Vec<&HolderUsage>> = HashMap::new();
    for (&number, usage) in &census.holders {
        by_holder.entry(number).or_default();
        members
            .entry(usage.parent.unwrap_or(number))
            .or_default()
            .push(usage);
    }

    let mut containers = Vec::new();
    for (holder, suspects) in by_holder {
        let usage = &census.holders[&holder];
        let is_capacity =
            |suspect: &GrowingSite| is_only_capacity(censuses, holder, usage, suspect);
        let (capacity, blocks): (Vec<_>, Vec<_>) = suspects.into_iter().partition(is_capacity);
        let of_blocks = if !blocks.is_empty() {
            Some(of_sites(Some(holder), blocks))
        } else {
            censuses.survival(holder).map(|(bytes, blocks)| Leak {
                holder: Some(holder),
                rate: bytes,
                block_rate: blocks,
                ..Leak::default()
            })
        };
        match of_blocks {
            Some(leak) if is_exchange(censuses, holder, &leak) => {
                assessment.replacing.extend(leak.suspects);
            }
            Some(leak) => assessment.leaks.push(leak),
            None if usage.is_excused && capacity.is_empty() => {}
            None => {
                let leak = of_length(censuses, holder, usage, capacity);
                assessment.has_rising_length |=
                    censuses.may_gain_lasting(holder) || censuses.is_filling(holder);
                // If the elements have blocks of their own, the samples of those are better
                // evidence.
                let members = members.get(&holder).map_or(&[][..], Vec::as_slice);
                if !usage.is_excused && censuses.gains_blocks(holder, members) {
                    containers.push(leak);
                    continue;
                }
                let is_rising = censuses.is_length_rising(holder);
                assessment.has_rising_length |= is_rising;
                match leak {
                    Some(leak) if leak.is_by_length => assessment.leaks.push(leak),
                    Some(leak) if is_rising || !leak.suspects.is_empty() => {
                        assessment.unproven.push(leak);
                    }
                    _ => {}
                }
            }
        }
    }
    // A collection's own growth goes with that of its elements' blocks.
    let parent = |leak: &Leak| census.holders[&leak.holder?].parent;
    let parents: Vec<_> = assessment.leaks.iter().filter_map(parent).collect();
    for mut leak in containers.into_iter().flatten() {
        if !leak.suspects.is_empty() && leak.holder.is_some_and(|holder| parents.contains(&holder))
        {
            leak.is_by_length = false;
            assessment.leaks.push(leak);
        }
    }
    assessment
}

/// Whether the holder gives up as much as its stacks gain.
fn is_exchange(censuses: &Censuses, holder: u32, leak: &Leak) -> bool {
    let gain = |from: u64, to: u64| {
        if leak.suspects.is_empty() {
            return UNSEEN_GAIN_SHARE * leak.rate * (to - from) as f64;
        }
        let curves = leak.suspects.iter().map(|suspect| &suspect.curve);
        let gains = curves.map(|curve| level_at(curve, to) - level_at(curve, from));
        gains.sum::<i64>() as f64
    };
    censuses.is_replacing(holder, leak.rate)
        || leak.block_rate > 0.0 && censuses.is_level(holder, gain)
}

/// Whether a site's growth is only collections reserving capacity now and then. Their lengths are
/// then better evidence than their bytes.
fn is_only_capacity(
    censuses: &Censuses,
    holder: u32,
    usage: &HolderUsage,
    suspect: &GrowingSite,
) -> bool {
    let since = censuses.earlier().map_or(0, |census| census.end());
    usage.length.is_some()
        && suspect.block_rate == 0.0
        && (suspect.growth.is_stepped
            || suspect.growth.last_rise <= since
            || censuses.length_growth(holder).is_some())
}

fn of_sites(holder: Option<u32>, suspects: Vec<GrowingSite>) -> Leak {
    Leak {
        holder,
        rate: suspects.iter().map(|suspect| suspect.growth.rate).sum(),
        block_rate: suspects
            .iter()
            .map(|suspect| suspect.block_rate)
            .fold(0.0, |sum, rate| sum + rate),
        suspects,
        is_by_length: false,
    }
}

/// `capacity` are the sites of the holder's collections. `None` if it has no length.
fn of_length<'a>(
    censuses: &Censuses,
    holder: u32,
    usage: &HolderUsage,
    capacity: Vec<GrowingSite<'a>>,
) -> Option<Leak<'a>> {
    let element_bytes = usage.length?.element_bytes as f64;
    let mut leak = of_sites(Some(holder), capacity);
    if let Some(growth) = censuses.length_growth(holder) {
        leak.rate = growth.rate * element_bytes;
        leak.is_by_length = true;
    }
    Some(leak)
}
