//! The waste of one heap in one snapshot.

use heaplens_analysis::export::printable;
use serde::Serialize;

use super::blocks::Blocks;
use super::packed::{Packed, PackedTable, columns};
use super::totals::Sums;
use crate::views::waste;

columns! { WasteColumn: Group, Owner, Blocks, Bytes, Part, Whole }

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct WasteData {
    note: Option<&'static str>,
    groups: Packed<Vec<WasteGroupData>>,
    amounts: PackedTable<WasteColumn>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
struct WasteGroupData {
    kind: String,
    holder: String,
    type_name: String,
    /// The report's number for that type. Absent if the blocks have several.
    type_number: Option<u32>,
    path: Option<String>,
    /// With `{part}` and `{whole}` for the counts that pass the filters.
    facts: String,
    counts_bytes: bool,
    remedy: &'static str,
}

/// `None` if the snapshot's waste was not looked for.
pub fn waste(blocks: &Blocks) -> Option<WasteData> {
    let all = &blocks.snapshot.waste()?.rows;
    let (mut groups, mut sums) = (Vec::new(), Sums::default());
    for (number, group) in (0..).zip(blocks.snapshot.waste_groups()) {
        for row in group.rows.iter().map(|&row| all[row as usize]) {
            let (owner, amount) = (
                blocks.owner(&blocks.heap.blocks[row.block as usize]),
                row.amount,
            );
            sums.add(
                [number, owner],
                [1, amount.bytes, amount.part, amount.whole],
            );
        }
        let first = all[group.rows[0] as usize].block as usize;
        let text = |text: &str| printable(text).into_owned();
        groups.push(WasteGroupData {
            kind: group.cause.kind.to_string(),
            holder: text(&group.holder),
            type_name: text(&group.type_name),
            type_number: (!group.type_name.is_empty()).then(|| blocks.types[first].best),
            path: waste::path(group).as_deref().map(text),
            facts: text(&group.cause.facts_with("{part}", "{whole}")),
            counts_bytes: group.cause.counts_bytes(),
            remedy: group.cause.remedy(),
        });
    }
    Some(WasteData {
        note: waste::note(blocks.snapshot),
        groups: Packed::of(&groups),
        amounts: sums.table(WasteColumn::ALL),
    })
}
