//! A snapshot's peak and churn in the format of Valgrind's DHAT, version 2, for its viewer.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use heaplens_analysis::blame;
use heaplens_analysis::frames::NamedFrame;
use heaplens_analysis::model::coverage::Coverage;
use heaplens_analysis::model::heap::Block;
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::snapshot::{SiteList, SnapshotData};
use heaplens_analysis::usage::Usage;
use itertools::Itertools;
use serde_json::json;

use crate::views::peak_and_churn;

/// The most that one stack ever held is not recorded. The viewer needs the key, and prints NaN.
const UNKNOWN: &str = "unknown";

/// What DHAT calls a program point.
#[derive(Default)]
struct Point {
    allocated: Usage,
    at_peak: Usage,
    live: Usage,
    lifetime_ticks: u64,
}

/// `name` is that of the snapshot's file.
pub fn profile(snapshot: &SnapshotData, name: &str) -> Result<String> {
    let peak = peak_and_churn::peak_of(snapshot, name)?;
    let churn = peak_and_churn::churn_of(snapshot, name)?;
    let (state, table) = (snapshot.state(), snapshot.frames(SiteList::All));
    ensure!(
        snapshot.coverage() == Coverage::default() && !state.stacks.heaps.has_caches(),
        "DHAT's format is for all blocks of one allocator, and {name} has a part of them or marked heaps"
    );
    // The viewer refuses two points whose frames read the same.
    let mut frames = vec!["[root]".to_owned(), "0x0: [no stack]".to_owned()];
    frames.extend(table.all().iter().map(describe).sorted().dedup());
    let number = |frame: &NamedFrame| frames[2..].binary_search(&describe(frame)).map(|at| at + 2);
    let numbers: Vec<_> = table.all().iter().flat_map(number).collect();

    let mut by_stack = BTreeMap::<StackId, Point>::new();
    for (stack, turnover) in &churn.sites {
        let point = by_stack.entry(*stack).or_default();
        (point.allocated, point.lifetime_ticks) =
            (turnover.allocated, turnover.churn.lifetime_ticks);
    }
    for site in &peak.tally().sites {
        by_stack.entry(site.stack).or_default().at_peak = site.live;
    }
    for block in &state.blocks {
        let point = by_stack.entry(block.stack).or_default();
        point.live += Usage::of_block(block.size);
        point.lifetime_ticks = point.lifetime_ticks.saturating_add(block.age_ticks.into());
    }
    let path = |stack: StackId| -> Vec<usize> {
        let shown = blame::without_runtime(&table.frames(stack).collect_vec());
        let path = shown.iter().map(|frame| numbers[frame.id]);
        path.pad_using(1, |_| 1).collect()
    };
    let mut by_path = BTreeMap::<_, Vec<Point>>::new();
    for (stack, point) in by_stack {
        by_path.entry(path(stack)).or_default().push(point);
    }
    let points = by_path.iter().map(|(path, points)| {
        let sum =
            |figure: fn(&Point) -> u64| points.iter().map(figure).fold(0, u64::saturating_add);
        let lifetimes =
            sum(|point| point.lifetime_ticks).saturating_mul(Block::AGE_TICK.as_micros() as u64);
        json!({"tb": sum(|point| point.allocated.bytes), "tbk": sum(|point| point.allocated.blocks),
               "gb": sum(|point| point.at_peak.bytes), "gbk": sum(|point| point.at_peak.blocks),
               "eb": sum(|point| point.live.bytes), "ebk": sum(|point| point.live.blocks),
               "tl": lifetimes, "mb": UNKNOWN, "mbk": UNKNOWN, "fs": path})
    });
    let program = state
        .stacks
        .modules
        .iter()
        .find(|module| module.is_executable);
    let profile = json!({
        "dhatFileVersion": 2, "mode": "rust-heap", "verb": "Allocated", "bklt": true, "bkacc": false,
        "tu": "µs", "Mtu": "s", "tuth": Block::AGE_TICK.as_micros() as u64,
        "cmd": program.map_or(name.into(), |module| module.path.to_string_lossy()),
        "pid": state.moment.process_id,
        "tg": peak.state().moment.uptime.as_micros() as u64,
        "te": state.moment.uptime.as_micros() as u64,
        "pps": points.collect_vec(), "ftbl": frames,
    });
    Ok(profile.to_string() + "\n")
}

/// `0x1f2e: shop::serve (src/main.rs:42:0)`
fn describe(frame: &NamedFrame) -> String {
    let (file, line) = (frame.source.file.as_deref(), frame.source.line);
    let (file, line) = (file.unwrap_or("???"), line.unwrap_or(0));
    format!("{:#x}: {} ({file}:{line}:0)", frame.offset, frame.label())
}
