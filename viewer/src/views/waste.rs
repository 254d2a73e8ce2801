//! The view of waste, as text and as JSON.

use std::cmp::Reverse;

use heaplens_analysis::export::sections::{MAX_PATH_CHARS, MAX_TYPE_CHARS};
use heaplens_analysis::export::style::{DETAIL, HEADING, Style};
use heaplens_analysis::export::table::Table;
use heaplens_analysis::export::waste::key;
use heaplens_analysis::export::{shortened, text};
use heaplens_analysis::figures::size;
use heaplens_analysis::model::waste::{WasteGroup, WasteKind};
use heaplens_analysis::snapshot::{OutOfMemory, SnapshotData};
use heaplens_analysis::usage::Usage;
use itertools::Itertools;
use serde_json::{Value, json};

use super::json::document;

const DEFAULT_ROWS: usize = 10;

/// Why a snapshot with references has no figures of waste.
pub const ABSENT: &str = "was saved by a leak test, or by a heaplens that did not look for waste";
const ONLY_UNUSED: &str =
    "a check saved this snapshot, so only unused capacity and buffers are known";

/// What the reader must know of a snapshot's waste.
pub fn note(snapshot: &SnapshotData) -> Option<&'static str> {
    let is_partial = snapshot.waste().is_some_and(|waste| !waste.has_all_kinds);
    is_partial.then_some(ONLY_UNUSED)
}

pub fn text(snapshot: &SnapshotData, style: &Style) -> Result<String, OutOfMemory> {
    snapshot.require_memory()?;
    let mut lines = text::heading(snapshot, snapshot.block_types().advice.as_deref(), style);
    lines.extend(note(snapshot).map(|note| text::note(note, style)));
    let kinds = by_kind(snapshot.waste_groups());
    let bytes: u64 = kinds.iter().map(|(_, bytes)| bytes).sum();
    let headline = match bytes {
        0 => "no waste was found".to_owned(),
        _ => {
            let share = 100.0 * bytes as f64 / snapshot.tally().total.bytes as f64;
            format!("waste: {}, {share:.0}% of what is live", size(bytes))
        }
    };
    lines.extend([String::new(), style.paint(HEADING, headline)]);
    let mut parts = (kinds.iter()).map(|(kind, bytes)| format!("{kind} {}", size(*bytes)));
    lines.extend((bytes > 0).then(|| format!("  {}", parts.join(", "))));
    let usage = |group: &WasteGroup| Usage {
        bytes: group.amount.bytes,
        blocks: group.rows.len() as u64,
    };
    let describe = |group: &WasteGroup| {
        let path = path(group).map(|path| format!("held by {}", shortened(&path, MAX_PATH_CHARS)));
        let mut lines = vec![title(group), facts(group)];
        lines.extend(path.map(|path| style.paint(DETAIL, path)));
        lines.push(format!("to save it, {}", group.cause.remedy()));
        lines
    };
    let table = Table::new("", "row", DEFAULT_ROWS, style);
    lines.extend(table.lines(snapshot.waste_groups(), usage, describe));
    Ok(lines.join("\n"))
}

/// `App.backlog: Vec<Job>`
pub fn title(group: &WasteGroup) -> String {
    let parts = [&group.holder, &group.type_name].into_iter();
    let parts = parts.filter(|part| !part.is_empty());
    parts.map(|part| shortened(part, MAX_TYPE_CHARS)).join(": ")
}

/// `unused capacity: 3 of 262,144 elements in use`
pub fn facts(group: &WasteGroup) -> String {
    let facts = shortened(&group.cause.facts(group.amount), MAX_PATH_CHARS);
    format!("{}: {facts}", group.cause.kind)
}

/// The short form of its path to root. Not yet escaped.
pub fn path(group: &WasteGroup) -> Option<String> {
    let path = group.holding.as_ref()?;
    let caveat = path.caveat.map(|caveat| format!(" ({})", caveat.text()));
    let (steps, caveat) = (path.steps.iter().join(" -> "), caveat.unwrap_or_default());
    Some(format!("{} -> {steps}{caveat}", path.start))
}

/// The first `top` rows.
pub fn json(snapshot: &SnapshotData, top: Option<usize>) -> Result<Value, OutOfMemory> {
    snapshot.require_memory()?;
    let kinds = by_kind(snapshot.waste_groups());
    let mut json = document("waste", snapshot.waste_groups(), top, row_json);
    json["bytes"] = kinds.iter().map(|(_, bytes)| bytes).sum::<u64>().into();
    json["live_bytes"] = snapshot.tally().total.bytes.into();
    json["by_kind"] = Value::from_iter(kinds.iter().map(|&(kind, bytes)| (key(kind), bytes)));
    json["notes"] = note(snapshot).as_slice().into();
    Ok(json)
}

pub fn row_json(group: &WasteGroup) -> Value {
    let (cause, path) = (&group.cause, group.path_to_root.as_deref());
    let known = |text: &str| Value::from((!text.is_empty()).then_some(text));
    let positive = |bytes: u64| (bytes > 0).then_some(bytes);
    json!({
        "kind": key(cause.kind),
        "holder": group.holder,
        "type": known(&group.type_name),
        "bytes": group.amount.bytes,
        "blocks": group.rows.len(),
        "part": group.amount.part,
        "whole": group.amount.whole,
        "subject": known(&cause.subject),
        "largest": known(&cause.largest),
        "size": positive(cause.size),
        "smaller_size": positive(cause.smaller_size),
        "remedy": cause.remedy(),
        "path_to_root": path.map(ToString::to_string),
        "guess": path.is_some_and(|path| path.is_guess()),
    })
}

/// Largest first.
fn by_kind(groups: &[WasteGroup]) -> Vec<(WasteKind, u64)> {
    let amounts = groups
        .iter()
        .map(|group| (group.cause.kind, group.amount.bytes));
    let sums = amounts.into_grouping_map().sum().into_iter();
    sums.sorted_by_key(|&(kind, bytes)| (Reverse(bytes), kind))
        .collect()
}
