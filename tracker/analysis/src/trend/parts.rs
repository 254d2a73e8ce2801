//! The figures of a finding, before a heap graph has named its holder.

use super::census::Censuses;
use super::leaks::Leak;
use super::sites::Suspect;
use crate::model::outcome::FindingData;

/// A finding that has yet to be told its holder.
pub struct Part {
    pub found: FindingData,
    pub holder: Option<u32>,
    /// Its rate is that of elements which go into room that it had beforehand.
    pub is_reserved: bool,
}

impl Part {
    pub fn of(leak: &Leak, censuses: &Censuses) -> Self {
        let mut found = FindingData {
            rate: Some(leak.rate),
            block_rate: Some(leak.block_rate),
            ..found_at(&leak.suspects)
        };
        let look = censuses.latest();
        let holding = look.zip(leak.holder).map(|(look, it)| &look.holders[&it]);
        let mut is_reserved = false;
        if let Some((holder, holding)) = leak
            .holder
            .zip(holding)
            .filter(|_| leak.suspects.is_empty())
        {
            (found.amount, found.blocks) = (holding.young().bytes, holding.young().blocks);
            is_reserved = found.blocks == 0;
            if let Some(length) = holding.length.filter(|_| is_reserved) {
                let gained = censuses.elements_gained(holder);
                (found.amount, found.blocks) = (gained * length.element_bytes, 1);
            }
        }
        Self {
            found,
            holder: leak.holder,
            is_reserved,
        }
    }
}

pub fn found_at(suspects: &[Suspect]) -> FindingData {
    let main = suspects.iter().max_by_key(|it| it.gain().bytes);
    FindingData {
        rate: main.map(|it| it.growth.rate),
        block_rate: main.map(|it| it.block_rate),
        amount: suspects.iter().map(|it| it.gain().bytes as u64).sum(),
        // A buffer that has replaced an older one is no further block, but it is one.
        blocks: (suspects.iter().map(|it| (it.gain().blocks as u64).max(1))).sum(),
        stack: main.map(Suspect::stack),
        other_stacks: suspects
            .iter()
            .map(|it| it.sites.len())
            .sum::<usize>()
            .saturating_sub(1),
        ..FindingData::default()
    }
}

/// Makes `other` a further stack of `found`.
pub fn add(found: &mut FindingData, other: &FindingData) {
    let add = |one: Option<f64>, other: Option<f64>| Some(one? + other.unwrap_or(0.0));
    found.rate = add(found.rate, other.rate);
    found.block_rate = add(found.block_rate, other.block_rate);
    found.amount += other.amount;
    found.blocks += other.blocks;
    found.other_stacks += other.other_stacks + 1;
    found.levelled_off_at = found.levelled_off_at.max(other.levelled_off_at);
}
