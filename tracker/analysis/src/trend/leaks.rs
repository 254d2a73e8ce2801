//! Which holders leak. Three kinds of evidence can show it:
//!
//! | Evidence | From | Shows a leak |
//! |---|---|---|
//! | a site's bytes grow | samples | of any kind, even a rare one |
//! | every round has left survivors | one look | of blocks, under swings of any size |
//! | a length grows | several looks | of elements, into room that was there already |
//!
//! And the looks clear a growing site whose holder frees as much, or whose collections have only
//! made room for elements that are no longer coming.

use std::collections::{BTreeMap, HashMap};

use super::census::{Censuses, HolderUsage};
use super::sites::Suspect;

/// One holder that grows, or sites that no look has placed.
#[derive(Clone, Debug, Default)]
pub struct Leak<'a> {
    pub holder: Option<u32>,
    /// Empty if only the looks show it.
    pub suspects: Vec<Suspect<'a>>,
    pub rate: f64,
    pub block_rate: f64,
    /// Only its length shows it, so only a new look can show that it has stopped.
    pub is_by_length: bool,
}

#[derive(Debug, Default)]
pub struct Assessment<'a> {
    pub leaks: Vec<Leak<'a>>,
    pub replacing: Vec<Suspect<'a>>,
    /// Some length has been rising, so more looks may change the answer.
    pub has_rising_length: bool,
    /// Collections that made room or gained elements, but whose length was not seen to grow.
    pub unproven: Vec<Leak<'a>>,
}

pub fn assess<'a>(censuses: &Censuses, suspects: Vec<Suspect<'a>>) -> Assessment<'a> {
    let mut assessment = Assessment::default();
    let mut by_holder: BTreeMap<u32, Vec<Suspect>> = BTreeMap::new();
    let look = censuses.latest();
    for suspect in suspects {
        match look.and_then(|look| look.of_stack.get(&suspect.stack())) {
            Some(&holder) => by_holder.entry(holder).or_default().push(suspect),
            None => assessment.leaks.push(of_sites(None, vec![suspect])),
        }
    }
    let Some(look) = look else {
        return assessment;
    };
    let mut members: HashMap<u32, u64> = HashMap::new();
    for (&number, holding) in &look.holders {
        by_holder.entry(number).or_default();
        *members.entry(holding.parent.unwrap_or(number)).or_default() += holding.young().blocks;
    }

    let mut companions = Vec::new();
    for (holder, suspects) in by_holder {
        let holding = &look.holders[&holder];
        let is_room = |it: &Suspect| is_only_room(censuses, holder, holding, it);
        let (room, blocks): (Vec<_>, Vec<_>) = suspects.into_iter().partition(is_room);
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
            None if holding.is_excused && room.is_empty() => {}
            None => {
                let leak = of_length(censuses, holder, holding, room);
                // Where elements have blocks, those are watched far more closely than a length is.
                let gained = censuses.elements_gained(holder);
                if !holding.is_excused && members.get(&holder).is_some_and(|&it| it * 2 > gained) {
                    companions.push(leak);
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
    let parents = assessment
        .leaks
        .iter()
        .filter_map(|it| look.holders[&it.holder?].parent);
    let parents: Vec<_> = parents.collect();
    let companions = companions
        .into_iter()
        .flatten()
        .filter(|it| !it.suspects.is_empty());
    let companions = companions.filter(|it| it.holder.is_some_and(|it| parents.contains(&it)));
    assessment.leaks.extend(companions.map(|it| Leak {
        is_by_length: false,
        ..it
    }));
    assessment
}

/// Whether the holder gives up as much as its stacks gain.
fn is_exchange(censuses: &Censuses, holder: u32, leak: &Leak) -> bool {
    let curves: Vec<_> = leak.suspects.iter().map(|it| &it.curve[..]).collect();
    censuses.is_replacing(holder, leak.rate)
        || leak.block_rate > 0.0 && censuses.is_level(holder, &curves)
}

/// Whether a site's growth is that of collections which make room now and then. Their lengths then
/// tell better than their bytes do.
fn is_only_room(
    censuses: &Censuses,
    holder: u32,
    holding: &HolderUsage,
    suspect: &Suspect,
) -> bool {
    let since = censuses.earlier().map_or(0, |look| look.end());
    holding.length.is_some()
        && suspect.block_rate == 0.0
        && (suspect.growth.is_stepped
            || suspect.growth.last_rise <= since
            || censuses.length_growth(holder).is_some())
}

fn of_sites(holder: Option<u32>, suspects: Vec<Suspect>) -> Leak {
    Leak {
        holder,
        rate: suspects.iter().map(|it| it.growth.rate).sum(),
        block_rate: suspects.iter().map(|it| it.block_rate).sum(),
        suspects,
        is_by_length: false,
    }
}

/// `room` are the sites of the holder's collections. `None` if it has no length.
fn of_length<'a>(
    censuses: &Censuses,
    holder: u32,
    holding: &HolderUsage,
    room: Vec<Suspect<'a>>,
) -> Option<Leak<'a>> {
    let element_bytes = holding.length?.element_bytes as f64;
    let mut leak = of_sites(Some(holder), room);
    if let Some(growth) = censuses.length_growth(holder) {
        leak.rate = growth.rate * element_bytes;
        leak.is_by_length = true;
    }
    Some(leak)
}
