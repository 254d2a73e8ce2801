//! Flamegraphs as SVG, drawn by inferno.

use std::collections::HashMap;
use std::io;

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{Options, TextTruncateDirection};
use itertools::Itertools;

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
use crate::usage::{Tally, Usage};

/// Stands in for `;` while inferno splits stacks. Labels have no control character of their own.
const SEMICOLON: char = '\u{1}';
const BACKGROUND: Color = grey(250);
const ROOT: Color = grey(222);

const fn grey(level: u8) -> Color {
    let (r, g, b) = (level, level, level);
    Color { r, g, b }
}

pub fn snapshot(snapshot: &SnapshotData) -> io::Result<Vec<u8>> {
    let table = snapshot.frames(SiteList::Live);
    let (coverage, advice) = (wording::coverage(snapshot), table.advice.as_deref());
    let legend = subtitle(
        "width is live bytes",
        &coverage,
        snapshot.state().gaps,
        advice,
    );
    let title = wording::title_and_total(snapshot);
    let graph = Flamegraph::of(table, snapshot.tally());
    graph.draw(title, legend, "No memory is live.")
}

/// Each holder stands on the one that holds it.
pub fn holders(snapshot: &SnapshotData, weighted: WeightedHolders) -> io::Result<Vec<u8>> {
    let (mut graph, holders) = (Flamegraph::default(), &weighted.holders.all);
    let mut names = Vec::new();
    for (index, holder) in (0..).zip(holders) {
        let tone = match index {
            UNREACHABLE => Tone::Grew,
            _ => Tone::Live,
        };
        names.push(graph.name(&plain(&holder.name), tone, holder.parent == TOP));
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
    graph.draw(title, legend, "No memory is live.")
}

/// Growth and shrinkage stand side by side, each as wide as its change. The usual differential
/// graph is as wide as the later snapshot, where a stack that was freed entirely has no width.
pub fn diff(diff: &DiffData) -> io::Result<Vec<u8>> {
    let mut graph = Flamegraph::default();
    for (root, tone, sign) in [("grew", Tone::Grew, 1), ("shrank", Tone::Shrank, -1)] {
        let root = graph.name(root, tone, true);
        let boxes = diff.tables().map(|table| graph.boxes(table, tone));
        for change in diff.changes() {
            if let Ok(bytes) = u64::try_from(change.delta().bytes * sign) {
                let path = boxes.get(change.side).path(change.stack);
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
    graph.draw(title, legend, "No site grew or shrank.")
}

pub fn peak(peak: &SnapshotData, covers: &str) -> io::Result<Vec<u8>> {
    let (table, gaps) = (peak.frames(SiteList::Live), peak.state().gaps);
    let width = "width is bytes live at the peak";
    let legend = subtitle(width, covers, gaps, table.advice.as_deref());
    let graph = Flamegraph::of(table, peak.tally());
    graph.draw(super::peak::title(peak), legend, "Nothing was allocated.")
}

pub fn churn(snapshot: &SnapshotData, covers: &str, by_blocks: bool) -> io::Result<Vec<u8>> {
    let (table, none) = (snapshot.frames(SiteList::All), ChurnTally::default());
    let tally = snapshot.churn().unwrap_or(&none);
    let mut graph = Flamegraph {
        unit: by_blocks.then_some("allocations"),
        ..Flamegraph::default()
    };
    let boxes = graph.boxes(table, Tone::Live);
    for (stack, turnover) in &tally.sites {
        let Usage { bytes, blocks } = turnover.allocated;
        graph.add(boxes.path(*stack), if by_blocks { blocks } else { bytes });
    }
    let width = format!(
        "width is {}, freed or not",
        graph.unit.unwrap_or("bytes allocated")
    );
    let legend = subtitle(
        &width,
        covers,
        snapshot.state().gaps,
        table.advice.as_deref(),
    );
    graph.draw(super::churn::title(tally), legend, "Nothing was allocated.")
}

/// Each stack is as wide as its page faults.
pub fn faults(table: &FrameTable, stacks: &[(StackId, u64)], title: String) -> io::Result<Vec<u8>> {
    let mut graph = Flamegraph {
        unit: Some("faults"),
        ..Flamegraph::default()
    };
    let boxes = graph.boxes(table, Tone::Live);
    for &(stack, faults) in stacks {
        graph.add(boxes.path(stack), faults);
    }
    let advice = table.advice.as_deref();
    let legend = subtitle(
        "width is page faults",
        "all threads",
        Gaps::default(),
        advice,
    );
    graph.draw(title, legend, "No fault was sampled.")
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
    /// One of the annotations that inferno strips from a name before showing it. It lets one
    /// function have two colours, and keeps a name's last word from being read as a count.
    fn annotation(self) -> &'static str {
        match self {
            Self::Live | Self::Grew => "_[k]",
            Self::Shrank => "_[w]",
        }
    }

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
        let (r, g, b) = (r - shade, g - shade, b - shade);
        Color { r, g, b }
    }
}

#[derive(Default)]
struct Flamegraph {
    names: Vec<String>,
    numbers: HashMap<String, u32>,
    palette: PaletteMap,
    stacks: HashMap<Vec<u32>, u64>,
    /// What the widths count, if not bytes.
    unit: Option<&'static str>,
}

impl Flamegraph {
    fn of(table: &FrameTable, tally: &Tally) -> Self {
        let mut graph = Self::default();
        let boxes = graph.boxes(table, Tone::Live);
        for site in &tally.sites {
            graph.add(boxes.path(site.stack), site.live.bytes);
        }
        graph
    }

    fn name(&mut self, label: &str, tone: Tone, is_strong: bool) -> u32 {
        let name = label.replace(';', SEMICOLON.encode_utf8(&mut [0; 4])) + tone.annotation();
        *self.numbers.entry(name).or_insert_with_key(|name| {
            self.palette.insert(name, tone.color(label, is_strong));
            self.names.push(name.clone());
            self.names.len() as u32 - 1
        })
    }

    fn boxes<'a>(&mut self, table: &'a FrameTable, tone: Tone) -> FrameNames<'a, u32> {
        FrameNames::new(table, |label, is_own| self.name(label, tone, is_own))
    }

    fn add<'a>(&mut self, names: impl IntoIterator<Item = &'a u32>, bytes: u64) {
        if bytes > 0 {
            let names = names.into_iter().copied().collect();
            *self.stacks.entry(names).or_default() += bytes;
        }
    }

    fn draw(mut self, title: String, subtitle: String, if_empty: &str) -> io::Result<Vec<u8>> {
        if self.stacks.is_empty() {
            return Ok(notice(&title, &subtitle, if_empty).into_bytes());
        }
        // inferno sorts the lines as text. Without the annotations, `f::g` would sort between
        // `f` and `f;h` and cut the box of `f` in two.
        let line = |(names, bytes): (&Vec<u32>, &u64)| {
            let mut names = names.iter().map(|&name| &*self.names[name as usize]);
            format!("{} {bytes}", names.join(";"))
        };
        let lines: Vec<String> = self.stacks.iter().map(line).collect();

        self.palette.insert("", ROOT);
        let mut options = Options::default();
        options.title = title;
        options.subtitle = Some(subtitle);
        options.count_name = self.unit.unwrap_or("bytes").to_owned();
        options.bgcolors = Some(BackgroundColor::Flat(BACKGROUND));
        options.text_truncate_direction = TextTruncateDirection::Right;
        // inferno's default lets long names run past their box in common monospace fonts.
        options.font_width = 0.63;
        options.palette_map = Some(&mut self.palette);
        let mut svg = Vec::new();
        inferno::flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
        for byte in &mut svg {
            if *byte == SEMICOLON as u8 {
                *byte = b';';
            }
        }
        Ok(svg)
    }
}

/// Stands in for an empty graph, which inferno refuses to draw.
fn notice(title: &str, subtitle: &str, message: &str) -> String {
    let line = |y: u32, size: u32, text: &str| {
        let text = text
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;");
        format!("<text x=\"600\" y=\"{y}\" font-size=\"{size}\">{text}</text>\n")
    };
    let Color { r, g, b } = BACKGROUND;
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
         <svg xmlns=\"http://www.w3.org/2000/svg\" width=\"1200\" height=\"120\" \
         font-family=\"monospace\" text-anchor=\"middle\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"rgb({r},{g},{b})\"/>\n{}{}{}</svg>\n",
        line(24, 17, title),
        line(48, 12, subtitle),
        line(92, 14, message),
    )
}
