//! Waste, added up by holder and field.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::graph::holders::Holders;
use crate::graph::summary::{self, UsersFields};
use crate::graph::suspects::WeightedHolders;
use crate::graph::{View, paths};
use crate::indexed::Indexed;
use crate::model::waste::{Cause, Unused, Waste, WasteAmount, WasteGroup, WasteKind};

/// Finding a holder's field takes a while, and a large program has tens of thousands.
const MAX_NAMED: usize = 1000;

/// Whether so much of some memory is unused that a report says so without being asked.
pub fn is_notable(unused_bytes: u64, of_bytes: u64) -> bool {
    unused_bytes > of_bytes / 4
}

/// Largest first. `fields_on_paths_to` some blocks are those that may name a holder.
pub(crate) fn groups<'a>(
    waste: &Waste,
    view: View<'a>,
    holders: &Holders,
    fields_on_paths_to: impl FnOnce(&[u32]) -> UsersFields<'a>,
) -> Vec<WasteGroup> {
    // By holder, its causes. They are few, so a search is faster than a hash.
    let mut by_holder: Vec<Vec<(u32, WasteAmount, Vec<u32>)>> = vec![Vec::new(); holders.all.len()];
    for (index, row) in (0..).zip(&waste.rows) {
        if !view.is_listed(row.block) {
            continue;
        }
        let causes = &mut by_holder[holders.of_block[row.block as usize] as usize];
        match causes.iter_mut().find(|(cause, ..)| *cause == row.cause) {
            Some((_, amount, rows)) => {
                *amount += row.amount;
                rows.push(index);
            }
            None => causes.push((row.cause, row.amount, vec![index])),
        }
    }
    let mut parts: Vec<_> = by_holder.into_iter().flatten().collect();
    parts.retain(|(_, amount, _)| amount.bytes > 0);
    parts.sort_by_key(|(_, amount, _)| Reverse(amount.bytes));

    let named = parts.iter().take(MAX_NAMED);
    let examples: Vec<_> = named.map(|(.., rows)| worst_block(waste, rows)).collect();
    let fields = fields_on_paths_to(&examples);
    let mut groups = Indexed::default();
    for (at, (cause, amount, rows)) in parts.into_iter().enumerate() {
        let cause = waste.causes[cause as usize].clone();
        let group = match examples.get(at) {
            Some(&example) => named_group(view, &fields, cause, example),
            None => empty_group(cause, "other holders"),
        };
        // A guessed type and the same one when certain are one group.
        let type_name = (examples.get(at)).map(|&block| summary::abridged(&view.plain_name(block)));
        let key = (group.holder.clone(), type_name, group.cause.clone());
        let group = groups.entry(key, || group);
        group.amount += amount;
        group.rows.extend(rows);
    }
    let mut groups = groups.values;
    groups.sort_by_key(|group| Reverse(group.amount.bytes));
    groups
}

fn worst_block(waste: &Waste, rows: &[u32]) -> u32 {
    let rows = rows.iter().map(|&row| &waste.rows[row as usize]);
    let worst = rows.max_by_key(|row| row.amount.bytes);
    worst.expect("a group has a row").block
}

fn empty_group(cause: Cause, holder: &str) -> WasteGroup {
    WasteGroup {
        cause,
        amount: WasteAmount::default(),
        rows: Vec::new(),
        holder: holder.to_owned(),
        type_name: String::new(),
        holding: None,
        path_to_root: None,
    }
}

fn named_group(view: View, fields: &UsersFields, cause: Cause, example: u32) -> WasteGroup {
    let holding = summary::holding(view, example, fields, |_| false);
    let holder = match &holding {
        Some(path) => path.own_field.as_ref().unwrap_or(&path.root),
        None => "no holder found",
    };
    let unnamed = empty_group(cause, holder);
    WasteGroup {
        type_name: summary::abridged(&view.name(example)),
        holding,
        path_to_root: paths::to_root(view, example).map(Into::into),
        ..unnamed
    }
}

/// What is unused in and below the holder `top`, if that is notable. If it `is_growing`, the room
/// that doubling leaves does not count, since it is about to be filled.
pub(crate) fn unused_below(
    waste: &Waste,
    WeightedHolders { holders, usage, .. }: WeightedHolders,
    top: u32,
    is_growing: bool,
) -> Option<Unused> {
    let mut is_below = vec![false; holders.all.len()];
    for (index, holder) in holders.all.iter().enumerate().skip(top as usize) {
        is_below[index] = index == top as usize || is_below[holder.parent as usize];
    }
    let mut by_cause = BTreeMap::<u32, WasteAmount>::new();
    for row in &waste.rows {
        let kind = waste.causes[row.cause as usize].kind;
        let is_doubled =
            kind == WasteKind::UnusedCapacity && row.amount.part >= row.amount.whole / 2;
        if kind.is_unused()
            && is_below[holders.of_block[row.block as usize] as usize]
            && !(is_growing && is_doubled)
        {
            *by_cause.entry(row.cause).or_default() += row.amount;
        }
    }
    let (&cause, &amount) = by_cause.iter().max_by_key(|(_, amount)| amount.bytes)?;
    let bytes = by_cause.values().map(|amount| amount.bytes).sum();
    let usage = usage.iter().zip(is_below);
    let of_bytes = usage.filter_map(|(usage, is_below)| is_below.then_some(usage.bytes));
    let of_bytes = of_bytes.sum();
    is_notable(bytes, of_bytes).then(|| Unused {
        bytes,
        of_bytes,
        cause: waste.causes[cause as usize].clone(),
        amount,
    })
}
