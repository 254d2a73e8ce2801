//! What each flamegraph shows.

mod svg;

use self::svg::{Boxes, Color, NameId};
use super::folded::{FrameNames, plain};
use super::wording::{self, Figures};
use crate::churn::ChurnTally;
use crate::diff::Pair;
use crate::frames::FrameTable;
use crate::graph::holders::{TOP, UNREACHABLE};
use crate::graph::suspects::WeightedHolders;
use crate::model::heap::Gaps;
use crate::model::stacks::StackId;
use crate::snapshot::{DiffData, SiteList, SnapshotData};
use crate::usage::Usage;

pub fn snapshot(snapshot: &SnapshotData) -> String {
    let (title, covers) = (
        wording::title_and_total(snapshot),
        wording::coverage(snapshot),
    );
    let (graph, legend) = live_bytes(snapshot, "width is live bytes", &covers);
    graph.draw(&title, &legend, "No memory is live.")
}

/// Each holder stands on the one that holds it.
pub fn holders(snapshot: &SnapshotData, weighted: WeightedHolders) -> String {
    let (mut graph, holders) = (Boxes::counting("bytes"), &weighted.holders.all);
    let mut names = Vec::new();
    for (index, holder) in (0..).zip(holders) {
        let tone = match index {
            UNREACHABLE => Tone::Grew,
            _ => Tone::Live,
        };
        let name = plain(&holder.name);
        names.push(graph.name(&name, tone.color(&name, holder.parent == TOP)));
    }
    for (index, usage) in (0..).zip(weighted.usage) {
        if usage.bytes > 0 {
            let parent =
                |&child: &u32| Some(holders[child as usize].parent).filter(|&id| id != TOP);
            let chain: Vec<_> = std::iter::successors(Some(index), parent).collect();
            graph.add(
                chain.iter().rev().map(|&id| &names[id as usize]),
                usage.bytes,
            );
        }
    }
    let (title, total) = (wording::title(snapshot), snapshot.tally().total.phrase());
    let coverage = wording::coverage(snapshot);
    let legend = format!("width is bytes held; a shared block is drawn once; covers {coverage}");
    let title = format!("{title}: who holds {total}");
    graph.draw(&title, &legend, "No memory is live.")
}

/// Growth and shrinkage stand side by side, each as wide as its change. The usual differential
/// graph is as wide as the later snapshot, where a stack that was freed entirely has no width.
pub fn diff(diff: &DiffData) -> String {
    let mut graph = Boxes::counting("bytes");
    for (root, tone, sign) in [("grew", Tone::Grew, 1), ("shrank", Tone::Shrank, -1)] {
        let root = graph.name(root, tone.color(root, true));
        let names = diff
            .tables()
            .map(|table| name_frames(&mut graph, table, tone));
        for change in diff.changes() {
            if let Ok(bytes) = u64::try_from(change.delta().bytes * sign) {
                let path = names.get(change.side).path(change.stack);
                graph.add([&root].into_iter().chain(path), bytes);
            }
        }
    }
    let Pair { before, after } = diff.snapshots().map(wording::title);
    let title = format!("{} from {before} to {after}", diff.delta().phrase());
    let legend = subtitle(
        "width is bytes gained (red) or freed (blue)",
        &wording::coverage_of_both(diff),
        wording::gaps_of_both(diff),
        diff.advice(),
    );
    graph.draw(&title, &legend, "No site grew or shrank.")
}

pub fn peak(peak: &SnapshotData, covers: &str) -> String {
    let (graph, legend) = live_bytes(peak, "width is bytes live at the peak", covers);
    graph.draw(&super::peak::title(peak), &legend, "Nothing was allocated.")
}

pub fn churn(snapshot: &SnapshotData, covers: &str, by_blocks: bool) -> String {
    let (table, none) = (snapshot.frames(SiteList::All), ChurnTally::default());
    let tally = snapshot.churn().unwrap_or(&none);
    let (unit, width) = if by_blocks {
        ("allocations", "width is allocations, freed or not")
    } else {
        ("bytes", "width is bytes allocated, freed or not")
    };
    let amounts = tally.sites.iter().map(|(stack, turnover)| {
        let Usage { bytes, blocks } = turnover.allocated;
        (*stack, if by_blocks { blocks } else { bytes })
    });
    let (gaps, title) = (snapshot.state().gaps, super::churn::title(tally));
    let legend = subtitle(width, covers, gaps, table.advice.as_deref());
    of_stacks(table, unit, amounts).draw(&title, &legend, "Nothing was allocated.")
}

/// Each stack is as wide as its page faults.
pub fn faults(
    table: &FrameTable,
    stacks: impl Iterator<Item = (StackId, u64)>,
    title: &str,
) -> String {
    let (gaps, advice) = (Gaps::default(), table.advice.as_deref());
    let legend = subtitle("width is page faults", "all threads", gaps, advice);
    of_stacks(table, "faults", stacks).draw(title, &legend, "No fault was sampled.")
}

/// The graph, and its subtitle.
fn live_bytes(snapshot: &SnapshotData, width: &str, covers: &str) -> (Boxes, String) {
    let (table, sites) = (snapshot.frames(SiteList::Live), &snapshot.tally().sites);
    let amounts = sites.iter().map(|site| (site.stack, site.live.bytes));
    let (gaps, advice) = (snapshot.state().gaps, table.advice.as_deref());
    let legend = subtitle(width, covers, gaps, advice);
    (of_stacks(table, "bytes", amounts), legend)
}

fn of_stacks(
    table: &FrameTable,
    unit: &'static str,
    amounts: impl Iterator<Item = (StackId, u64)>,
) -> Boxes {
    let mut graph = Boxes::counting(unit);
    let names = name_frames(&mut graph, table, Tone::Live);
    for (stack, amount) in amounts {
        graph.add(names.path(stack), amount);
    }
    graph
}

fn name_frames<'a>(graph: &mut Boxes, table: &'a FrameTable, tone: Tone) -> FrameNames<'a, NameId> {
    FrameNames::new(table, |label, is_own| {
        graph.name(label, tone.color(label, is_own))
    })
}

fn subtitle(width: &str, coverage: &str, gaps: Gaps, advice: Option<&str>) -> String {
    let mut text = format!("{width}; your code is darker; covers {coverage}");
    if gaps != Gaps::default() {
        text += "; incomplete record";
    }
    if advice.is_some() {
        text += "; debug info is missing";
    }
    text
}

#[derive(Clone, Copy)]
enum Tone {
    Live,
    Grew,
    Shrank,
}

impl Tone {
    fn color(self, name: &str, is_strong: bool) -> Color {
        let (r, g, b) = match (self, is_strong) {
            (Self::Live, true) => (250, 160, 60),
            (Self::Live, false) => (250, 218, 165),
            (Self::Grew, true) => (245, 120, 105),
            (Self::Grew, false) => (250, 198, 190),
            (Self::Shrank, true) => (110, 165, 240),
            (Self::Shrank, false) => (195, 217, 248),
        };
        // Neighbours differ a little, so that their edges show.
        let hash = |sum: u8, byte| sum.wrapping_mul(31).wrapping_add(byte);
        let shade = name.bytes().fold(0, hash) % 24;
        [r - shade, g - shade, b - shade]
    }
}
