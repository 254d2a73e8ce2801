//! Lays stacks out as boxes and writes those as SVG.
//!
//! inferno would do this, but its dependency arrayvec gives `str` a second ordering, which breaks
//! type inference in the code of whoever links it.

use std::collections::HashMap;
use std::fmt::Write;

use crate::export::escape::printable;
use crate::figures::count;
use crate::indexed::Indexed;

/// Built from `viewer/page/src/flamegraph-file.ts`.
const SCRIPT: &str = include_str!("script.js");
/// In pixels, as are the next two.
const ROW_HEIGHT: usize = 16;
const HEADER_HEIGHT: usize = 64;
const FOOTER_HEIGHT: usize = 32;
/// A narrower box is left out, so that a row has at most 10,000.
const MIN_PERCENT: f64 = 0.01;
const ROOT: usize = 0;

pub(super) type Color = [u8; 3];
/// What [`Boxes::name`] returns.
pub(super) type NameId = usize;

struct Node {
    parent: usize,
    name: NameId,
    depth: usize,
    amount: u64,
}

/// The tree of all stacks, root first.
pub(super) struct Boxes {
    names: Indexed<(String, Color)>,
    /// A parent comes before its children.
    nodes: Vec<Node>,
    children: HashMap<(usize, NameId), usize>,
    /// What the widths count.
    unit: &'static str,
}

impl Boxes {
    pub fn counting(unit: &'static str) -> Self {
        let mut names = Indexed::default();
        Self {
            nodes: vec![Node {
                parent: ROOT,
                name: names.intern(&("all".to_owned(), [222; 3])) as NameId,
                depth: 0,
                amount: 0,
            }],
            names,
            children: HashMap::new(),
            unit,
        }
    }

    pub fn name(&mut self, label: &str, color: Color) -> NameId {
        self.names.intern(&(label.to_owned(), color)) as NameId
    }

    pub fn add<'a>(&mut self, stack: impl IntoIterator<Item = &'a NameId>, amount: u64) {
        if amount == 0 {
            return;
        }
        let mut parent = ROOT;
        self.nodes[ROOT].amount += amount;
        for (depth, &name) in (1..).zip(stack) {
            parent = *self.children.entry((parent, name)).or_insert_with(|| {
                self.nodes.push(Node {
                    parent,
                    name,
                    depth,
                    amount: 0,
                });
                self.nodes.len() - 1
            });
            self.nodes[parent].amount += amount;
        }
    }

    fn percent(&self, amount: u64) -> f64 {
        100.0 * amount as f64 / self.nodes[ROOT].amount as f64
    }

    /// The nodes that are wide enough, each with the amount to its left. Siblings are alphabetical.
    fn layout(&self) -> Vec<(&Node, u64)> {
        let is_shown = |&at: &usize| self.percent(self.nodes[at].amount) >= MIN_PERCENT;
        let mut shown: Vec<_> = (0..self.nodes.len()).filter(is_shown).collect();
        shown.sort_by_key(|&at| {
            let node = &self.nodes[at];
            (node.depth, &self.names.values[node.name])
        });
        let mut next_child_start = vec![0; self.nodes.len()];
        let place = |at: usize| {
            let node = &self.nodes[at];
            let start = next_child_start[node.parent];
            next_child_start[node.parent] += node.amount;
            next_child_start[at] = start;
            (node, start)
        };
        shown.into_iter().map(place).collect()
    }

    pub fn draw(&self, title: &str, subtitle: &str, if_empty: &str) -> String {
        let layout = self.layout();
        let rows = layout.last().map_or(0, |(node, _)| node.depth + 1);
        let bottom = HEADER_HEIGHT + rows * ROW_HEIGHT;
        let height = bottom + FOOTER_HEIGHT;
        let (title, subtitle) = (escaped(title), escaped(subtitle));
        let status = if layout.is_empty() { if_empty } else { "" };
        let mut svg = format!(
            r##"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="1200" height="{height}" font-family="monospace" font-size="12">
<style>#boxes rect {{ stroke: #fafafa; stroke-width: 0.5 }}</style>
<rect width="100%" height="100%" fill="#fafafa"/>
<text x="50%" y="24" text-anchor="middle" font-size="17">{title}</text>
<text x="50%" y="48" text-anchor="middle">{subtitle}</text>
<text id="status" x="1%" y="{}">{status}</text>
<svg id="boxes" x="1%" width="98%">
"##,
            bottom + FOOTER_HEIGHT / 2,
        );
        for (node, start) in layout {
            let (name, [red, green, blue]) = &self.names.values[node.name];
            let (x, width) = (self.percent(start), self.percent(node.amount));
            let y = bottom - (node.depth + 1) * ROW_HEIGHT;
            // An inner `svg` clips its text, whatever the font and the zoom.
            let _ = writeln!(
                svg,
                r##"<svg x="{x:.5}%" y="{y}" width="{width:.5}%" height="{height}"><title>{name} ({amount} {unit}, {width:.2}%)</title><rect width="100%" height="100%" fill="#{red:02x}{green:02x}{blue:02x}"/><text x="3" y="11">{name}</text></svg>"##,
                height = ROW_HEIGHT - 1,
                name = escaped(name),
                amount = count(node.amount),
                unit = self.unit,
            );
        }
        svg + "</svg>\n<script><![CDATA[\n" + SCRIPT + "]]></script>\n</svg>\n"
    }
}

fn escaped(text: &str) -> String {
    let text = printable(text).replace('&', "&amp;");
    text.replace('<', "&lt;").replace('>', "&gt;")
}
