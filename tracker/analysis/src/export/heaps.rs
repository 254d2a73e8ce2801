//! Named heaps and their misuse, as text.

use super::escape::shortened;
use super::listing::Listing;
use super::style::{HEADING, Style};
use crate::figures::{counted, size};
use crate::model::heaps::{MisuseKind, NamedHeap};
use crate::snapshot::{SiteList, SnapshotData};

const MAX_NAME_CHARS: usize = 60;
const MAX_MISUSES: usize = 5;

pub(super) fn covered(snapshot: &SnapshotData) -> impl Iterator<Item = &NamedHeap> + Clone {
    let (heaps, choice) = (&snapshot.state().stacks.heaps, snapshot.coverage().heap);
    let is_covered = move |id| choice.is_none_or(|choice| heaps.is_chosen(id, choice));
    heaps.list.iter().filter(move |heap| is_covered(heap.id))
}

pub fn describe(kind: MisuseKind) -> &'static str {
    match kind {
        MisuseKind::UnknownBlock => "free of an unknown block",
        MisuseKind::DoubleFree => "double free",
        MisuseKind::Overlap => "overlapping block",
    }
}

pub(super) fn text(snapshot: &SnapshotData, style: &Style) -> Vec<String> {
    let (mut lines, mut misuses) = (Vec::new(), Vec::new());
    let title = |heap: &NamedHeap| shortened(&heap.title, MAX_NAME_CHARS);
    let widths = covered(snapshot).map(|heap| title(heap).chars().count());
    let width = widths.max().unwrap_or(0);
    for heap in covered(snapshot) {
        if lines.is_empty() {
            lines = vec![
                String::new(),
                style.paint(HEADING, "heaps, in the whole process:"),
            ];
        }
        let (used, blocks) = (size(heap.used_bytes), counted(heap.used_blocks, "block"));
        let mut line = format!("  {:width$}  {used} used in {blocks}", title(heap));
        if heap.cache_stack.is_some() {
            let reserved = size(heap.reserved_bytes());
            line += &format!(", {} cached, {reserved} reserved", size(heap.cached_bytes));
        }
        lines.push(line);
        let of_heap = snapshot.state().stacks.heaps.misuses_of(heap.id);
        misuses.extend(of_heap.map(|misuse| (heap, misuse)));
    }
    let max_misuses = style.sites.unwrap_or(MAX_MISUSES);
    for (heap, misuse) in misuses.iter().take(max_misuses) {
        let (what, times) = (describe(misuse.kind), counted(misuse.count, "time"));
        lines.push(format!("misuse of heap {}: {what}, {times}", title(heap)));
        let listing = Listing::of(snapshot.frames(SiteList::Live), misuse.stack, style);
        lines.push(format!("  at {}", listing.headline()));
        let details = listing.details().into_iter();
        lines.extend(details.map(|line| format!("     {line}")));
    }
    if misuses.len() > max_misuses {
        let more = counted((misuses.len() - max_misuses) as u64, "more stack");
        lines.push(format!("and misuse at {more}"));
    }
    lines
}
