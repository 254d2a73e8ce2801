//! Named heaps and their misuse, as text.

use super::escape::shortened;

use super::listing::Merger;
use super::text::Style;
use super::wording::{counted, size};
use super::{Overview, SnapshotReport};
use crate::model::heaps::{MisuseKind, NamedHeap};

const NAME_CHARS: usize = 60;
const SHOWN_MISUSES: usize = 5;

pub(super) fn covered(overview: Overview<'_>) -> impl Iterator<Item = &NamedHeap> + Clone {
    let (heaps, choice) = (&overview.heap.stacks.heaps, overview.coverage.heap);
    let is_covered =
        move |it: &&NamedHeap| choice.is_none_or(|choice| heaps.is_chosen(it.id, choice));
    heaps.list.iter().filter(is_covered)
}

fn describe(kind: MisuseKind) -> &'static str {
    match kind {
        MisuseKind::UnknownBlock => "free of an unknown block",
        MisuseKind::DoubleFree => "double free",
        MisuseKind::Overlap => "overlapping block",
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
            let reserved = size(heap.reserved_bytes());
            line += &format!(", {} cached, {reserved} reserved", size(heap.cached_bytes));
        }
        lines.push(line);
        let of_heap = report.overview.heap.stacks.heaps.misuses_of(heap.id);
        misuses.extend(of_heap.map(|misuse| (heap, misuse)));
    }
    let most = style.sites.unwrap_or(SHOWN_MISUSES);
    for (heap, misuse) in misuses.iter().take(most) {
        let (what, times) = (describe(misuse.kind), counted(misuse.count, "time"));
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
