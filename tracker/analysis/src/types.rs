//! Live memory added up by type, and its change between two snapshots.

use std::cmp::Reverse;
use std::sync::Arc;

use super::diff::{Pair, Side};
use super::kinds::{Kinds, Share};
use super::usage::{Delta, StackUsage, Tally, Usage};

/// The blocks of one kind.
#[derive(Debug)]
pub struct TypeUsage {
    pub kind: u32,
    /// For an unknown type, its sizes and site.
    pub name: Arc<str>,
    /// What matches it in another snapshot.
    key: Arc<str>,
    pub is_known: bool,
    pub guessed_blocks: u64,
    pub tally: Tally,
}

/// Largest first.
pub fn by_type<'a>(kinds: &Kinds, shares: impl Iterator<Item = &'a Share>) -> Vec<TypeUsage> {
    let with_kind = |share: &'a Share| (kinds.of(share.block_type, share.stack), share);
    let mut shares: Vec<(u32, &Share)> = shares.map(with_kind).collect();
    shares.sort_by_key(|(kind, share)| (*kind, share.stack));
    let groups = shares.chunk_by(|one, other| one.0 == other.0);
    let mut types: Vec<_> = groups.map(|group| add_up(kinds, group)).collect();
    types.sort_by_key(|usage| Reverse(usage.tally.total));
    types
}

/// `group` is of one kind, ascending by stack.
fn add_up(kinds: &Kinds, group: &[(u32, &Share)]) -> TypeUsage {
    let (kind, mut tally) = (group[0].0, Tally::default());
    let (mut smallest, mut largest, mut guessed_blocks) = (u64::MAX, 0, 0);
    for (_, share) in group {
        (smallest, largest) = (smallest.min(share.smallest), largest.max(share.largest));
        if kinds.is_type(kind) && !share.block_type.is_certain() {
            guessed_blocks += share.usage.blocks;
        }
        tally.total += share.usage;
        match tally.sites.last_mut() {
            Some(site) if site.stack == share.stack => site.live += share.usage,
            _ => tally.sites.push(StackUsage {
                stack: share.stack,
                live: share.usage,
            }),
        }
    }
    tally.sites.sort_by_key(|site| Reverse(site.live));
    TypeUsage {
        kind,
        name: kinds.sized_name(kind, smallest, largest),
        key: kinds.name(kind),
        is_known: kinds.is_type(kind),
        guessed_blocks,
        tally,
    }
}

/// A type that takes a different amount than it did.
#[derive(Debug, Default)]
pub struct TypeDelta {
    pub name: Arc<str>,
    pub is_known: bool,
    pub has_guesses: bool,
    /// May leave out stacks that did not change.
    pub tallies: Pair<Tally>,
}

impl TypeDelta {
    pub fn delta(&self) -> Delta {
        let totals: Pair<Usage> = self.tallies.map(|tally| tally.total);
        totals.after.minus(totals.before)
    }
}

/// Largest growth first.
pub fn changes(types: Pair<&[TypeUsage]>) -> Vec<TypeDelta> {
    let of_side = |side| types.get(side).iter().map(move |usage| (side, usage));
    let mut usages: Vec<_> = of_side(Side::Before).chain(of_side(Side::After)).collect();
    usages.sort_by_key(|&(_, usage)| &*usage.key);
    let mut changes = Vec::new();
    for of_one_type in usages.chunk_by(|(_, one), (_, other)| one.key == other.key) {
        let mut change = TypeDelta::default();
        for &(side, usage) in of_one_type {
            (change.name, change.is_known) = (Arc::clone(&usage.name), usage.is_known);
            change.has_guesses |= usage.guessed_blocks > 0;
            let tally = change.tallies.get_mut(side);
            tally.total += usage.tally.total;
            tally.sites.extend(&usage.tally.sites);
        }
        if change.delta() != Delta::ZERO {
            changes.push(change);
        }
    }
    changes.sort_by_key(|change| Reverse(change.delta()));
    changes
}
