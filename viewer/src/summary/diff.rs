//! A diff as Markdown.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use heaplens_analysis::export::listing::short_path;
use heaplens_analysis::export::wording;
use heaplens_analysis::figures::{count, counted, signed, size};
use heaplens_analysis::snapshot::DiffData;
use heaplens_analysis::usage::Delta;

use super::markdown::{MAX_BYTES, block, cell, code};
use crate::limit::Judgement;

const DEFAULT_ROWS: usize = 10;

/// `text` is the diff as the terminal shows it.
pub fn markdown(
    diff: &DiffData,
    text: &str,
    judgement: Option<&Judgement>,
    top: Option<usize>,
) -> String {
    let change = signed(diff.bytes(), size);
    let blocks = signed(diff.blocks(), |blocks| counted(blocks, "block"));
    let mut page = format!("### heaplens: {change} in {blocks}\n\n");
    if let Some(judgement) = judgement {
        page += &format!("**{judgement}**\n\n");
    }
    // That the figures are estimates, for one, must not be folded away with the details.
    for gap in wording::gaps(wording::gaps_of_both(diff)) {
        page += &format!("{}\n\n", code(&format!("incomplete: {gap}")));
    }
    let rows = grown_lines(diff);
    page += if rows.is_empty() {
        "No site grew.\n"
    } else {
        "| Growth | Blocks | Allocated by | At |\n|--:|--:|---|---|\n"
    };
    let mut shown = 0;
    for ((function, place), growth) in rows.iter().take(top.unwrap_or(DEFAULT_ROWS)) {
        if page.len() > MAX_BYTES / 2 {
            break;
        }
        let (bytes, blocks) = (signed(growth.bytes, size), signed(growth.blocks, count));
        let place = place.as_deref().map(cell).unwrap_or_default();
        page += &format!("| {bytes} | {blocks} | {} | {place} |\n", cell(function));
        shown += 1;
    }
    if let rest @ [_, ..] = &rows[shown..] {
        let bytes = signed(rest.iter().map(|(_, growth)| growth.bytes).sum(), size);
        let blocks = signed(rest.iter().map(|(_, growth)| growth.blocks).sum(), count);
        let more = counted(rest.len() as u64, "more line");
        page += &format!("| {bytes} | {blocks} | {more} | |\n");
    }
    let text = block(text, MAX_BYTES.saturating_sub(page.len()));
    format!(
        "{page}\n<details><summary>Stacks, types and what was freed</summary>\n\n{text}\n</details>\n"
    )
}

/// A function, and a file with its line.
type Line = (String, Option<String>);

/// The bytes and blocks of the sites that grew, by the line to blame. The largest comes first.
fn grown_lines(diff: &DiffData) -> Vec<(Line, Delta)> {
    let folder = std::env::current_dir().ok();
    let mut lines = BTreeMap::<Line, Delta>::new();
    let (changes, tables) = (diff.changes(), diff.tables());
    for change in changes.iter().filter(|change| change.delta().bytes > 0) {
        let frame = tables.get(change.side).blamed(change.stack);
        let function = frame.map_or("[no stack]".into(), |frame| frame.label().into());
        let place = frame.and_then(|frame| {
            let file = short_path(frame.source.file.as_deref()?, folder.as_deref());
            let line = frame.source.line.map(|line| format!(":{line}"));
            Some(format!("{file}{}", line.unwrap_or_default()))
        });
        *lines.entry((function, place)).or_default() += change.delta();
    }
    let mut lines: Vec<_> = lines.into_iter().collect();
    lines.sort_by_key(|&(_, sum)| Reverse(sum));
    lines
}
