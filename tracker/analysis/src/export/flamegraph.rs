//! Flamegraphs as SVG, drawn by inferno.

use std::collections::HashMap;
use std::io;

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{Options, TextTruncateDirection};

use super::folded::{NO_STACK, path, plain, plain_label};
use super::wording::{self, Figures};
use super::{DiffReport, Overview, SnapshotReport};
use crate::frames::FrameTable;
use crate::graph::holders::{TOP, UNREACHABLE};
use crate::graph::suspects::Weighed;
use crate::model::heap::Gaps;
use crate::model::stacks::StackId;
use crate::origin::Origin;
use crate::usage::Tally;

/// Stands in for `;` while inferno splits stacks. Labels have no control character of their own.
const SEMICOLON: char = '\u{1}';
const BACKGROUND: Color = Color {
    r: 250,
    g: 250,
    b: 250,
};
const ROOT: Color = Color {
    r: 222,
    g: 222,
    b: 222,
};

pub fn snapshot(report: SnapshotReport) -> io::Result<Vec<u8>> {
    let SnapshotReport { overview, table } = report;
    let mut graph = Graph::default();
    let boxes = graph.boxes(table, Tone::Live);
    for site in &overview.tally.sites {
        graph.add(None, &boxes, site.stack, site.live.bytes);
    }
    let title = format!(
        "{}: {} live",
        wording::title(overview),
        overview.tally.total.phrase()
    );
    let coverage = wording::coverage(overview);
    let legend = subtitle(
        "width is live bytes",
        &coverage,
        overview.heap.gaps,
        table.advice.as_deref(),
    );
    graph.draw(title, legend, "No memory is live.")
}

/// Each holder stands on the one that holds it.
pub fn holders(overview: Overview, weighed: Weighed) -> io::Result<Vec<u8>> {
    let (mut graph, holders) = (Graph::default(), &weighed.holders.all);
    let names: Vec<_> = (0..)
        .zip(holders)
        .map(|(index, holder)| {
            let tone = if index == UNREACHABLE {
                Tone::Grew
            } else {
                Tone::Live
            };
            graph.name(&plain(&holder.name), tone, holder.parent == TOP)
        })
        .collect();
    for (index, usage) in (0..).zip(weighed.usage).filter(|it| it.1.bytes > 0) {
        let parent = |&it: &u32| Some(holders[it as usize].parent).filter(|&it| it != TOP);
        let chain = std::iter::successors(Some(index), parent);
        let mut stack: Vec<_> = chain.map(|it| names[it as usize]).collect();
        stack.reverse();
        *graph.stacks.entry(stack).or_default() += usage.bytes;
    }
    let (title, total) = (wording::title(overview), overview.tally.total.phrase());
    let coverage = wording::coverage(overview);
    let legend = format!("width is bytes held; a shared block is drawn once; covers {coverage}");
    graph.draw(
        format!("{title}: who holds {total}"),
        legend,
        "No memory is live.",
    )
}

/// Growth and shrinkage stand side by side, each as wide as its change. The usual differential
/// graph is as wide as the later snapshot, where a stack that was freed entirely has no width.
pub fn diff(report: DiffReport) -> io::Result<Vec<u8>> {
    let mut graph = Graph::default();
    for (root, tone, sign) in [("grew", Tone::Grew, 1), ("shrank", Tone::Shrank, -1)] {
        let root = graph.name(root, tone, true);
        let boxes = report.tables.map(|table| graph.boxes(table, tone));
        for change in report.changes {
            if let Ok(bytes) = u64::try_from(change.delta().bytes * sign) {
                graph.add(Some(root), boxes.get(change.side), change.stack, bytes);
            }
        }
    }
    let titles = report.overviews.map(|&overview| wording::title(overview));
    let title = format!(
        "{} from {} to {}",
        report.delta().phrase(),
        titles.before,
        titles.after
    );
    let legend = subtitle(
        "width is bytes gained (red) or freed (blue)",
        &wording::coverage_of_both(report.overviews),
        wording::gaps_of_both(report.overviews),
        report.advice(),
    );
    graph.draw(title, legend, "No site grew or shrank.")
}

/// `tally` has what each stack of one test allocated, freed or not.
pub fn allocated(table: &FrameTable, tally: &Tally) -> io::Result<Vec<u8>> {
    let mut graph = Graph::default();
    let boxes = graph.boxes(table, Tone::Live);
    for site in &tally.sites {
        graph.add(None, &boxes, site.stack, site.live.bytes);
    }
    let legend = subtitle(
        "width is bytes allocated, freed or not",
        "the test's body and its closures",
        Gaps::default(),
        table.advice.as_deref(),
    );
    let title = format!("{} allocated", tally.total.phrase());
    graph.draw(title, legend, "No stack passes through the test's body.")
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
        let shade = name
            .bytes()
            .fold(0u8, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte))
            % 24;
        Color {
            r: r - shade,
            g: g - shade,
            b: b - shade,
        }
    }
}

/// The name that each frame of a table is drawn with, as an index into `Graph::names`.
struct Boxes<'a> {
    table: &'a FrameTable,
    by_frame: Vec<u32>,
    no_stack: u32,
}

#[derive(Default)]
struct Graph {
    names: Vec<String>,
    numbers: HashMap<String, u32>,
    palette: PaletteMap,
    stacks: HashMap<Vec<u32>, u64>,
}

impl Graph {
    fn name(&mut self, label: &str, tone: Tone, is_strong: bool) -> u32 {
        let name = label.replace(';', SEMICOLON.encode_utf8(&mut [0; 4])) + tone.annotation();
        *self.numbers.entry(name).or_insert_with_key(|name| {
            self.palette.insert(name, tone.color(label, is_strong));
            self.names.push(name.clone());
            self.names.len() as u32 - 1
        })
    }

    fn boxes<'a>(&mut self, table: &'a FrameTable, tone: Tone) -> Boxes<'a> {
        let frames = table.all().iter();
        let by_frame = frames.map(|f| self.name(&plain_label(f), tone, f.origin == Origin::User));
        Boxes {
            table,
            by_frame: by_frame.collect::<Vec<_>>(),
            no_stack: self.name(NO_STACK, tone, false),
        }
    }

    fn add(&mut self, root: Option<u32>, boxes: &Boxes, stack: StackId, bytes: u64) {
        if bytes == 0 {
            return;
        }
        let mut names: Vec<u32> = path(boxes.table, stack)
            .map(|f| boxes.by_frame[f.id])
            .collect::<Vec<_>>();
        if names.is_empty() {
            names.push(boxes.no_stack);
        }
        names.splice(..0, root);
        *self.stacks.entry(names).or_default() += bytes;
    }

    fn draw(mut self, title: String, subtitle: String, if_empty: &str) -> io::Result<Vec<u8>> {
        if self.stacks.is_empty() {
            return Ok(notice(&title, &subtitle, if_empty).into_bytes());
        }
        // inferno sorts the lines as text. Without the annotations, `f::g` would sort between
        // `f` and `f;h` and cut the box of `f` in two.
        let line = |(names, bytes): (&Vec<u32>, &u64)| {
            let names: Vec<&str> = names
                .iter()
                .map(|&name| &*self.names[name as usize])
                .collect::<Vec<_>>();
            format!("{} {bytes}", names.join(";"))
        };
        let lines: Vec<String> = self.stacks.iter().map(line).collect::<Vec<_>>();

        self.palette.insert("", ROOT);
        let mut options = Options::default();
        options.title = title;
        options.subtitle = Some(subtitle);
        options.count_name = "bytes".to_owned();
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

/// The picture of nothing, which inferno refuses to draw.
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
