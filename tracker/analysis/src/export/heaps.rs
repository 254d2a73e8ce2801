//! Named heaps and their misuse, as text and as JSON.

use super::escape::shortened;
use super::json::with_stack;
use super::listing::Merger;
use super::text::Style;
use super::wording::{counted, size};
use super::{Overview, SnapshotReport};
use crate::model::heaps::{MisuseKind, NamedHeap};
use crate::model::json::{Value, array, json};

const NAME_CHARS: usize = 60;
const SHOWN_MISUSES: usize = 5;

fn covered(overview: Overview<'_>) -> impl Iterator<Item = &NamedHeap> + Clone {
    let (heaps, choice) = (&overview.heap.stacks.heaps, overview.coverage.heap);
    let is_covered =
        move |it: &&NamedHeap| choice.is_none_or(|choice| heaps.is_chosen(it.id, choice));
    heaps.list.iter().filter(is_covered)
}

/// How the text and the JSON call it.
fn names(kind: MisuseKind) -> [&'static str; 2] {
    match kind {
        MisuseKind::UnknownBlock => ["free of an unknown block", "unknown-block"],
        MisuseKind::DoubleFree => ["double free", "double-free"],
        MisuseKind::Overlap => ["overlapping block", "overlap"],
    }
}

pub(super) fn text(report: SnapshotReport, style: &Style) -> Vec<String> {
    let (mut lines, mut misuses) = (Vec::new(), Vec::new());
    let title = |heap: &NamedHeap| shortened(&heap.title, NAME_CHARS).to_string();
    let width = covered(report.overview)
        .map(|it| title(it).chars().count())
        .max()
        .unwrap_or(0);
    for heap in covered(report.overview) {
        if lines.is_empty() {
            lines = vec![String::new(), "heaps, in the whole process:".to_owned()];
        }
        let blocks = counted(heap.used_blocks, "block");
        let mut line = format!(
            "  {:width$}  {} used in {blocks}",
            title(heap),
            size(heap.used_bytes)
        );
        if heap.cache_stack.is_some() {
            let reserved = size(heap.used_bytes + heap.cached_bytes);
            line += &format!(", {} cached, {reserved} reserved", size(heap.cached_bytes));
        }
        lines.push(line);
        let all = report.overview.heap.stacks.heaps.misuses.iter();
        misuses.extend(all.filter(|it| it.heap == heap.id).map(|it| (heap, it)));
    }
    let most = style.sites.unwrap_or(SHOWN_MISUSES);
    for (heap, misuse) in misuses.iter().take(most) {
        let (what, times) = (names(misuse.kind)[0], counted(misuse.count, "time"));
        lines.push(format!("misuse of heap {}: {what}, {times}", title(heap)));
        let mut merger = Merger::<()>::new(style);
        let numbered = merger.number(report.table);
        merger.row(&numbered, misuse.stack);
        let listing = &merger.rows[0].0;
        lines.push(format!("  at {}", listing.headline(style)));
        lines.extend(
            listing
                .details(style)
                .into_iter()
                .map(|line| format!("     {line}")),
        );
    }
    if let Some(more @ 1..) = misuses.len().checked_sub(most) {
        lines.push(format!(
            "and misuse at {}",
            counted(more as u64, "more stack")
        ));
    }
    lines
}

pub(super) fn json(report: SnapshotReport<'_>) -> impl Iterator<Item = Value> {
    covered(report.overview).map(move |heap| {
        let all = report.overview.heap.stacks.heaps.misuses.iter();
        let misuses = all.filter(|it| it.heap == heap.id).map(|it| {
            let figures = json!({"kind": names(it.kind)[1], "count": it.count});
            with_stack(figures, report.table, 0, it.stack)
        });
        json!({
            "name": &*heap.title, "used_bytes": heap.used_bytes, "used_blocks": heap.used_blocks,
            "cached_bytes": heap.cached_bytes, "reserved_bytes": heap.used_bytes + heap.cached_bytes,
            "misuses": array(misuses),
        })
    })
}
