//! The figures of a finding, before a heap graph has named its holder.

use super::census::Censuses;
use super::leaks::Leak;
use super::sites::GrowingSite;
use crate::model::outcome::FindingData;

/// A finding whose holder is known only by number.
pub struct DraftFinding {
    pub found: FindingData,
    pub holder: Option<u32>,
    /// Its elements go into capacity that was reserved beforehand, so no block grows.
    pub is_reserved: bool,
}

impl DraftFinding {
    pub fn of(leak: &Leak, censuses: &Censuses) -> Self {
        let mut found = FindingData {
            rate: Some(leak.rate),
            block_rate: Some(leak.block_rate),
            ..sum_of_suspects(&leak.suspects)
        };
        let mut is_reserved = false;
        if let Some((census, holder)) = censuses.latest().zip(leak.holder)
            && leak.suspects.is_empty()
        {
            let usage = &census.holders[&holder];
            (found.amount, found.blocks) = (usage.young().bytes, usage.young().blocks);
            is_reserved = found.blocks == 0;
            if let Some(length) = usage.length.filter(|_| is_reserved) {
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

/// Adds up the suspects, under the stack that gained most.
pub fn sum_of_suspects(suspects: &[GrowingSite]) -> FindingData {
    let main = suspects.iter().max_by_key(|suspect| suspect.gain().bytes);
    let stacks: usize = suspects.iter().map(|suspect| suspect.sites.len()).sum();
    let gains = || suspects.iter().map(GrowingSite::gain);
    FindingData {
        rate: main.map(|suspect| suspect.growth.rate),
        block_rate: main.map(|suspect| suspect.block_rate),
        amount: gains().map(|gain| gain.bytes as u64).sum(),
        // A buffer that has replaced an older one adds no block, but still is one.
        blocks: gains().map(|gain| (gain.blocks as u64).max(1)).sum(),
        stack: main.map(GrowingSite::stack),
        other_stacks: stacks.saturating_sub(1),
        ..FindingData::default()
    }
}

/// Adds `other` to `found`, as a further stack.
pub fn add(found: &mut FindingData, other: &FindingData) {
    let add = |one: Option<f64>, other: Option<f64>| Some(one? + other.unwrap_or(0.0));
    found.rate = add(found.rate, other.rate);
    found.block_rate = add(found.block_rate, other.block_rate);
    found.amount += other.amount;
    found.blocks += other.blocks;
    found.other_stacks += other.other_stacks + 1;
    found.levelled_off_at = found.levelled_off_at.max(other.levelled_off_at);
}
