//! The peak of one heap in one snapshot, and its churn.

use std::collections::HashMap;

use heaplens_analysis::churn::Turnover;
use heaplens_analysis::export::printable;
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::snapshot::SnapshotData;
use serde::Serialize;

use super::packed::{Packed, PackedTable, columns};

columns! { PeakColumn: Stack, Type, Blocks, Bytes }
columns! {
    ChurnColumn: Stack, Blocks, Bytes, Frees, Temporaries, Lifetimes, Longest, Reallocations, Copied,
    Growths
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PeakData {
    /// In seconds.
    uptime: f64,
    bytes: u64,
    blocks: u64,
    /// Its types are indexes into `types`.
    sites: PackedTable<PeakColumn>,
    types: Packed<Vec<PeakType>>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
struct PeakType {
    name: String,
    is_guess: bool,
}

/// `numbers` has the report's number for each stack. Several stacks can have one.
pub fn peak(snapshot: &SnapshotData, numbers: &HashMap<StackId, u32>) -> Option<PeakData> {
    let peak = snapshot.peak()?;
    let mut rows = Vec::new();
    for (number, ty) in (0..).zip(peak.by_type(None)) {
        for site in &ty.tally.sites {
            let stack = u64::from(numbers[&site.stack]);
            rows.push([stack, number, site.live.blocks, site.live.bytes]);
        }
    }
    rows.sort_unstable();
    let types = peak.by_type(None).iter().map(|ty| PeakType {
        name: printable(&ty.name).into_owned(),
        is_guess: ty.guessed_blocks > 0,
    });
    Some(PeakData {
        uptime: peak.state().moment.uptime.as_secs_f64(),
        bytes: peak.tally().total.bytes,
        blocks: peak.tally().total.blocks,
        sites: PackedTable::new(PeakColumn::ALL, rows),
        types: Packed::of(&types.collect()),
    })
}

/// Lifetimes are in hundredths of a second.
pub fn churn(
    snapshot: &SnapshotData,
    numbers: &HashMap<StackId, u32>,
) -> Option<PackedTable<ChurnColumn>> {
    let row = |(stack, Turnover { allocated, churn }): &(StackId, Turnover)| {
        [
            numbers[stack].into(),
            allocated.blocks,
            allocated.bytes,
            churn.frees,
            churn.temporaries,
            churn.lifetime_ticks,
            churn.longest_ticks,
            churn.reallocations,
            churn.copied_bytes,
            churn.growths,
        ]
    };
    let mut rows: Vec<[u64; _]> = snapshot.churn()?.sites.iter().map(row).collect();
    rows.sort_unstable();
    Some(PackedTable::new(ChurnColumn::ALL, rows))
}
