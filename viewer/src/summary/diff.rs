//! A diff as Markdown.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use heaplens::Diff;
use heaplens_analysis::export::listing::short_path;
use heaplens_analysis::export::wording::count;
use heaplens_analysis::export::wording::counted;
use heaplens_analysis::export::wording::size;
use serde_json::Value;

use super::markdown::{MAX_BYTES, block, cell, code};
use crate::exit::Result;
use crate::limit::Judgement;
use crate::output::unless_refused;

const ROWS: usize = 10;

/// `text` is the diff as the terminal shows it.
pub fn markdown(
    diff: &Diff,
    text: &str,
    judgement: Option<&Judgement>,
    top: Option<usize>,
) -> Result<String> {
    let change = signed(diff.bytes(), size);
    let blocks = signed(diff.blocks(), |it| counted(it, "block"));
    let mut page = format!("### heaplens: {change} in {blocks}\n\n");
    if let Some(judgement) = judgement {
        page += &format!("**{judgement}**\n\n");
    }
    // Above all that the figures are estimates, which must not be folded away.
    for caveat in text.lines().filter(|line| line.starts_with("incomplete: ")) {
        page += &format!("{}\n\n", code(caveat));
    }
    let json = unless_refused(diff.to_json())?;
    let rows = grown_lines(&serde_json::from_str(&json)?);
    page += if rows.is_empty() {
        "No site grew.\n"
    } else {
        "| Growth | Blocks | Allocated by | At |\n|--:|--:|---|---|\n"
    };
    let mut shown = 0;
    for ((function, place), (bytes, blocks)) in rows.iter().take(top.unwrap_or(ROWS)) {
        if page.len() > MAX_BYTES / 2 {
            break;
        }
        let (bytes, blocks) = (signed(*bytes, size), signed(*blocks, count));
        let place = place.as_deref().map(cell).unwrap_or_default();
        page += &format!("| {bytes} | {blocks} | {} | {place} |\n", cell(function));
        shown += 1;
    }
    if let rest @ [_, ..] = &rows[shown..] {
        let bytes = signed(rest.iter().map(|(_, (bytes, _))| bytes).sum(), size);
        let blocks = signed(rest.iter().map(|(_, (_, blocks))| blocks).sum(), count);
        let more = counted(rest.len() as u64, "more line");
        page += &format!("| {bytes} | {blocks} | {more} | |\n");
    }
    let text = block(text, MAX_BYTES.saturating_sub(page.len()));
    Ok(format!(
        "{page}\n<details><summary>Stacks, types and what was freed</summary>\n\n{text}\n</details>\n"
    ))
}

/// A function, and a file with its line.
type Line = (String, Option<String>);

/// The bytes and blocks of the sites that grew, by the line to blame. The largest comes first.
fn grown_lines(diff: &Value) -> Vec<(Line, (i64, i64))> {
    let folder = std::env::current_dir().ok();
    let mut lines = BTreeMap::<Line, (i64, i64)>::new();
    for site in diff["sites"].as_array().into_iter().flatten() {
        let [bytes, blocks] = ["bytes", "blocks"].map(|key| site[key].as_i64().unwrap_or(0));
        if bytes <= 0 {
            continue;
        }
        let frame = &site["own_frame"];
        let function = match ["function", "module", "offset"].map(|key| frame[key].as_str()) {
            [Some(function), ..] => function.to_owned(),
            [_, Some(module), Some(offset)] => format!("{module}+{offset}"),
            [.., offset] => offset.unwrap_or("[no stack]").to_owned(),
        };
        let place = frame["file"].as_str().map(|file| {
            let line = frame["line"].as_u64().map(|line| format!(":{line}"));
            short_path(file, folder.as_deref()).to_owned() + &line.unwrap_or_default()
        });
        let sum = lines.entry((function, place)).or_default();
        *sum = (sum.0 + bytes, sum.1 + blocks);
    }
    let mut lines: Vec<_> = lines.into_iter().collect();
    lines.sort_by_key(|&(_, sum)| Reverse(sum));
    lines
}

fn signed(change: i64, spell: impl Fn(u64) -> String) -> String {
    let sign = ["-", "", "+"][(change.signum() + 1) as usize];
    format!("{sign}{}", spell(change.unsigned_abs()))
}
