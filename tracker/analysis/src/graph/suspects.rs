//! The few holders that account for most of a heap, or of its growth.
//!
//! A snapshot is treated as growth from nothing. From each root the search goes down while single
//! blocks pass on most of the weight, and stops where it spreads out: that holder is a suspect.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use super::holders::{Holder, Holders, TOP, UNREACHABLE};
use super::paths::{self, Path};
use super::retention::Retention;
use super::{NONE, View};
use crate::usage::{Delta, Usage};

const MAX_SUSPECTS: usize = 5;
/// A suspect has at least one part in this many of the whole weight.
const MIN_SHARE: u64 = 20;
/// A suspect's path goes on into a field that has one part in this many of its weight.
const MIN_FIELD_SHARE: u64 = 10;

#[derive(Clone, Debug)]
pub struct Suspect {
    /// Its own blocks, and those whose route passes through them.
    pub held: Usage,
    /// The part of `held` that nothing else holds too.
    pub retained_bytes: u64,
    /// The change in `held`, in a diff.
    pub growth: Option<Delta>,
    /// The type in which the bytes pile up.
    pub collection: Arc<str>,
    /// Through the collection, to where most of the bytes are.
    pub path: Path,
}

/// The holders of one snapshot, and the listed blocks of each.
#[derive(Clone, Copy)]
pub struct Weighed<'a> {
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
    /// At and below it, as `before` is.
    after: Usage,
    before: Usage,
    /// Heaviest first.
    children: Vec<u32>,
}

/// Largest first.
pub fn find(
    view: View,
    retention: &Retention,
    after: Weighed,
    before: Option<Weighed>,
) -> Vec<Suspect> {
    let changes = changes(after, before);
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
        let chain = heavy_chain(&changes, holder);
        let example = |holder: u32| after.holders.all[holder as usize].example;
        let last = *chain.last()?;
        Some(Suspect {
            held: changes[holder as usize].after,
            retained_bytes,
            growth: before.map(|_| growth(holder)),
            collection: view.name(example(collection(&changes, &chain))).into(),
            path: paths::spell(view, example(last), after.usage[last as usize], false)?,
        })
    };
    chosen.iter().zip(retained).filter_map(suspect).collect()
}

fn changes(after: Weighed, before: Option<Weighed>) -> Vec<Change> {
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
        let Change {
            weight,
            after,
            before,
            ..
        } = *change;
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
    /// Takes off blocks that `holder` had before, `members` in all and `usage` of them listed.
    fn take_off(&mut self, holder: &Holder, members: u64, usage: Usage) {
        let direct_members = (holder.direct_members * members).div_ceil(holder.members.max(1));
        self.members = self.members.saturating_sub(members);
        self.direct_members = self.direct_members.saturating_sub(direct_members);
        self.own_bytes = self.own_bytes.saturating_sub(usage.bytes);
    }
}

/// A block that both snapshots have is no growth, whichever path leads to it now. The others go by
/// their holders, which match if they have one block in common and no other, or else if they have
/// one name and their parents match.
fn subtract(changes: &mut [Change], after: Weighed, before: Weighed) {
    let earlier = &before.holders.all;
    let mut gone: Vec<_> = (earlier.iter().zip(before.usage))
        .map(|(holder, &usage)| (holder.members, usage))
        .collect();
    let mut moved_to = vec![None; earlier.len()];
    for ((from, to), (members, usage)) in kept(after, before) {
        let (holder, change) = (&earlier[from as usize], &mut changes[to as usize]);
        change.before += usage;
        change.take_off(holder, members, usage);
        let (rest, rest_usage) = &mut gone[from as usize];
        *rest -= members;
        rest_usage.bytes -= usage.bytes;
        rest_usage.blocks -= usage.blocks;
        moved_to[from as usize] = holder.only_block().map(|_| to);
    }
    let named = (0..).zip(&after.holders.all).skip(1);
    let by_name: HashMap<_, u32> = named
        .map(|(index, it)| ((it.parent, &*it.name), index))
        .collect();
    // For each earlier holder, its match or else that of its nearest ancestor that has one.
    let mut matches = vec![(TOP, true)];
    for (at, holder) in earlier.iter().enumerate().skip(1) {
        let (parent, is_parent_matched) = matches[holder.parent as usize];
        let namesake = by_name.get(&(parent, &*holder.name)).copied();
        let found = moved_to[at].or(namesake.filter(|_| is_parent_matched));
        matches.push((found.unwrap_or(parent), found.is_some()));
        let (change, (members, usage)) = (&mut changes[found.unwrap_or(parent) as usize], gone[at]);
        change.before += usage;
        if found.is_some() {
            change.take_off(holder, members, usage);
        }
    }
}

/// The blocks that both snapshots have, by their earlier and their later holder: how many, and what
/// the earlier listed of them.
fn kept(after: Weighed, before: Weighed) -> HashMap<(u32, u32), (u64, Usage)> {
    let mut kept = HashMap::new();
    if after.run != before.run {
        return kept;
    }
    let (later, mut at) = (after.view.blocks, 0);
    for (index, block) in (0..).zip(before.view.blocks) {
        while at < later.len() && later[at].address < block.address {
            at += 1;
        }
        if at < later.len() && later[at].identity() == block.identity() {
            let from = before.holders.of_block[index as usize];
            let sums: &mut (u64, Usage) =
                kept.entry((from, after.holders.of_block[at])).or_default();
            sums.0 += 1;
            if before.view.is_listed(index) {
                sums.1 += Usage::of_block(block.size);
            }
        }
    }
    kept
}

/// None is below another, and each has blocks.
fn spreading_holders(holders: &Holders, changes: &[Change]) -> Vec<u32> {
    let weight = |holder: u32| changes[holder as usize].weight;
    let least = weight(TOP) / MIN_SHARE;
    let (mut open, mut found) = (vec![TOP], Vec::new());
    while let Some(index) = open.pop() {
        let children = changes[index as usize].children.iter().copied();
        let heavy = children.filter(|&child| weight(child) >= least && child != UNREACHABLE);
        let is_single = |child: &u32| holders.all[*child as usize].direct_members == 1;
        let passed_on: u64 = heavy.clone().filter(is_single).map(weight).sum();
        let holder = &holders.all[index as usize];
        let is_link = holder.members == 1 && passed_on > weight(index) - weight(index) / 3;
        if holder.example == NONE || is_link {
            open.extend(heavy);
        } else {
            found.push(index);
        }
    }
    found
}

fn heavy_chain(changes: &[Change], suspect: u32) -> Vec<u32> {
    let least = changes[suspect as usize].weight / MIN_FIELD_SHARE;
    let heaviest_child = |holder: &u32| {
        let child = changes[*holder as usize].children.first().copied();
        child.filter(|&child| changes[child as usize].weight >= least)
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
    const NOBODY: u8 = u8::MAX;
    let mut suspect_above = vec![NOBODY; holders.all.len()];
    for (index, holder) in holders.all.iter().enumerate() {
        let own = suspects.iter().position(|&it| it as usize == index);
        suspect_above[index] = own.map_or(suspect_above[holder.parent as usize], |it| it as u8);
    }
    let mut retained = vec![0; suspects.len()];
    let mut retainer = vec![NOBODY; view.blocks.len()];
    // A block's dominator is on its route, so it comes earlier here.
    for &block in &view.routes.order {
        let holder = holders.of_block[block as usize];
        let suspect = suspect_above[holder as usize];
        let dominator = retention.dominators.of_node[block as usize] as usize;
        if suspect != NOBODY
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
