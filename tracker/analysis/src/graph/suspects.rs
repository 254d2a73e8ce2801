//! The few holders that account for most of a heap, or of its growth.
//!
//! A snapshot is treated as growth from nothing. From each root the search goes down while single
//! blocks pass on most of the weight, and stops where it spreads out: that holder is a suspect.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use super::holders::{Holder, Holders, TOP, UNREACHABLE};
use super::paths::{self, HeldBlocks};
use super::retention::Retention;
use super::{NONE, View};
use crate::usage::{Delta, Usage};

const MAX_SUSPECTS: usize = 5;
/// A suspect has at least the total weight divided by this.
const SUSPECT_DIVISOR: u64 = 20;
/// A suspect's path goes on into a field that has at least its weight divided by this.
const FIELD_DIVISOR: u64 = 10;

#[derive(Clone, Debug)]
pub struct Suspect {
    /// Its own blocks, and those whose best path passes through them.
    pub held: Usage,
    /// The part of `held` that nothing else holds too.
    pub retained_bytes: u64,
    /// The change in `held`, in a diff.
    pub growth: Option<Delta>,
    /// The type in which the bytes pile up.
    pub collection: Arc<str>,
    /// Through the collection, to where most of the bytes are.
    pub path: HeldBlocks,
}

/// The holders of one snapshot, and the listed blocks of each.
#[derive(Clone, Copy)]
pub struct WeightedHolders<'a> {
    pub holders: &'a Holders,
    pub usage: &'a [Usage],
    pub view: View<'a>,
    /// `Moment::run`.
    pub run: u64,
}

/// How one holder changed.
#[derive(Clone, Default)]
struct Change {
    members: u64,
    direct_members: u64,
    own_bytes: u64,
    /// The bytes gained at and below it. Losses are left out, so that they hide nothing.
    weight: u64,
    /// This and `before` also count the blocks below it.
    after: Usage,
    before: Usage,
    /// Heaviest first.
    children: Vec<u32>,
}

/// Largest first.
pub fn find(
    retention: &Retention,
    after: WeightedHolders,
    before: Option<WeightedHolders>,
) -> Vec<Suspect> {
    let (view, changes) = (after.view, changes(after, before));
    let growth = |holder: u32| {
        let change = &changes[holder as usize];
        change.after.minus(change.before)
    };
    let mut chosen = spreading_holders(after.holders, &changes);
    chosen.retain(|&holder| growth(holder).bytes > 0);
    chosen.sort_by_key(|&holder| Reverse(growth(holder)));
    chosen.truncate(MAX_SUSPECTS);

    let retained = retained_bytes(view, retention, after.holders, &chosen);
    let suspect = |(&holder, retained_bytes): (&u32, u64)| {
        let chain = heaviest_chain(&changes, holder);
        let example = |holder: u32| after.holders.all[holder as usize].example;
        let last = *chain.last()?;
        let path = paths::to_root(view, example(last))?;
        Some(Suspect {
            held: changes[holder as usize].after,
            retained_bytes,
            growth: before.map(|_| growth(holder)),
            collection: view.name(example(collection(&changes, &chain))).into(),
            path: HeldBlocks {
                path: path.into(),
                usage: after.usage[last as usize],
            },
        })
    };
    chosen.iter().zip(retained).filter_map(suspect).collect()
}

fn changes(after: WeightedHolders, before: Option<WeightedHolders>) -> Vec<Change> {
    let holders = &after.holders.all;
    let mut changes: Vec<_> = holders
        .iter()
        .zip(after.usage)
        .map(|(holder, &usage)| Change {
            members: holder.members,
            direct_members: holder.direct_members,
            own_bytes: usage.bytes,
            after: usage,
            ..Change::default()
        })
        .collect();
    if let Some(before) = before {
        subtract(&mut changes, after, before);
    }
    for index in (1..holders.len()).rev() {
        let change = &mut changes[index];
        change.weight += change.own_bytes;
        let (weight, after, before) = (change.weight, change.after, change.before);
        let parent = &mut changes[holders[index].parent as usize];
        parent.weight += weight;
        parent.after += after;
        parent.before += before;
        parent.children.extend((weight > 0).then_some(index as u32));
    }
    for index in 0..changes.len() {
        let mut children = std::mem::take(&mut changes[index].children);
        children.sort_by_key(|&child| (Reverse(changes[child as usize].weight), child));
        changes[index].children = children;
    }
    changes
}

impl Change {
    /// Removes `members` blocks that `holder` had before, of which `usage` were listed.
    fn remove(&mut self, holder: &Holder, members: u64, usage: Usage) {
        let direct_members = (holder.direct_members * members).div_ceil(holder.members.max(1));
        self.members = self.members.saturating_sub(members);
        self.direct_members = self.direct_members.saturating_sub(direct_members);
        self.own_bytes = self.own_bytes.saturating_sub(usage.bytes);
    }
}

/// Removes what the earlier snapshot had. A block that both have is not growth, whichever path leads
/// to it now. Freed blocks are subtracted from the matching holder: the one that the earlier
/// holder's only block moved to, or else the one of the same name under a matching parent.
fn subtract(changes: &mut [Change], after: WeightedHolders, before: WeightedHolders) {
    let earlier = &before.holders.all;
    let mut freed: Vec<_> = (earlier.iter().zip(before.usage))
        .map(|(holder, &usage)| (holder.members, usage))
        .collect();
    let mut moved_to = vec![None; earlier.len()];
    for ((from, to), (members, usage)) in common_blocks(after, before) {
        let (holder, change) = (&earlier[from as usize], &mut changes[to as usize]);
        change.before += usage;
        change.remove(holder, members, usage);
        let (rest, rest_usage) = &mut freed[from as usize];
        *rest -= members;
        rest_usage.bytes -= usage.bytes;
        rest_usage.blocks -= usage.blocks;
        moved_to[from as usize] = holder.only_block().map(|_| to);
    }
    let named = (0..).zip(&after.holders.all).skip(1);
    let by_name: HashMap<_, u32> = named
        .map(|(index, holder)| ((holder.parent, &*holder.name), index))
        .collect();
    // For each earlier holder, its match or else that of its nearest ancestor that has one.
    let mut matches = vec![(TOP, true)];
    for (at, holder) in earlier.iter().enumerate().skip(1) {
        let (parent, is_parent_matched) = matches[holder.parent as usize];
        let same_name = by_name.get(&(parent, &*holder.name)).copied();
        let found = moved_to[at].or(same_name.filter(|_| is_parent_matched));
        matches.push((found.unwrap_or(parent), found.is_some()));
        let (members, usage) = freed[at];
        let change = &mut changes[found.unwrap_or(parent) as usize];
        change.before += usage;
        if found.is_some() {
            change.remove(holder, members, usage);
        }
    }
}

/// The blocks that both snapshots have, by their earlier and their later holder: how many, and what
/// the earlier listed of them.
fn common_blocks(
    after: WeightedHolders,
    before: WeightedHolders,
) -> HashMap<(u32, u32), (u64, Usage)> {
    let mut common = HashMap::new();
    if after.run != before.run {
        return common;
    }
    let (later, mut at) = (after.view.blocks, 0);
    for (index, block) in (0..).zip(before.view.blocks) {
        while at < later.len() && later[at].address < block.address {
            at += 1;
        }
        if at < later.len() && later[at].identity() == block.identity() {
            let from = before.holders.of_block[index as usize];
            let to = after.holders.of_block[at];
            let (members, usage): &mut (u64, Usage) = common.entry((from, to)).or_default();
            *members += 1;
            if before.view.is_listed(index) {
                *usage += Usage::of_block(block.size);
            }
        }
    }
    common
}

/// The holders at which the weight spreads out. None is below another, and each has blocks.
fn spreading_holders(holders: &Holders, changes: &[Change]) -> Vec<u32> {
    let weight = |holder: u32| changes[holder as usize].weight;
    let min_weight = weight(TOP) / SUSPECT_DIVISOR;
    let (mut pending, mut found) = (vec![TOP], Vec::new());
    while let Some(index) = pending.pop() {
        let children = changes[index as usize].children.iter().copied();
        let heavy = children.filter(|&child| weight(child) >= min_weight && child != UNREACHABLE);
        let is_single = |child: &u32| holders.all[*child as usize].direct_members == 1;
        let passed_on: u64 = heavy.clone().filter(is_single).map(weight).sum();
        let holder = &holders.all[index as usize];
        let is_link = holder.members == 1 && passed_on > weight(index) - weight(index) / 3;
        if holder.example == NONE || is_link {
            pending.extend(heavy);
        } else {
            found.push(index);
        }
    }
    found
}

fn heaviest_chain(changes: &[Change], suspect: u32) -> Vec<u32> {
    let min_weight = changes[suspect as usize].weight / FIELD_DIVISOR;
    let heaviest_child = |holder: &u32| {
        let child = changes[*holder as usize].children.first().copied();
        child.filter(|&child| changes[child as usize].weight >= min_weight)
    };
    std::iter::successors(Some(suspect), heaviest_child).collect()
}

/// The holder of the chain where blocks multiply most; if they do not, the one that is largest
/// itself.
fn collection(changes: &[Change], chain: &[u32]) -> u32 {
    let rank = |&at: &usize| {
        let change = &changes[chain[at] as usize];
        let held = chain
            .get(at + 1)
            .map_or(0, |&next| changes[next as usize].direct_members);
        let factor = held.max(change.members) / change.direct_members.max(1);
        (factor.max(1), change.own_bytes)
    };
    chain[(0..chain.len()).max_by_key(rank).unwrap_or(0)]
}

/// For each suspect, the listed blocks at or below it that its own blocks dominate.
fn retained_bytes(
    view: View,
    retention: &Retention,
    holders: &Holders,
    suspects: &[u32],
) -> Vec<u64> {
    const NO_SUSPECT: u8 = u8::MAX;
    let mut suspect_above = vec![NO_SUSPECT; holders.all.len()];
    for (index, holder) in holders.all.iter().enumerate() {
        let own = suspects.iter().position(|&suspect| suspect == index as u32);
        suspect_above[index] = own.map_or(suspect_above[holder.parent as usize], |at| at as u8);
    }
    let mut retained = vec![0; suspects.len()];
    let mut retainer = vec![NO_SUSPECT; view.blocks.len()];
    // A block's dominator is on its best path, so it comes earlier here.
    for &block in &view.best_paths.order {
        let holder = holders.of_block[block as usize];
        let suspect = suspect_above[holder as usize];
        let dominator = retention.dominators.of_node[block as usize] as usize;
        if suspect != NO_SUSPECT
            && (suspects[suspect as usize] == holder || retainer.get(dominator) == Some(&suspect))
        {
            retainer[block as usize] = suspect;
            if view.is_listed(block) {
                retained[suspect as usize] += view.blocks[block as usize].size;
            }
        }
    }
    retained
}
