//! Folded stacks: one line for each stack, root first, as flamegraph tools read them.

use std::collections::BTreeMap;

use super::escape::is_unprintable;
use super::{DiffReport, SnapshotReport};
use crate::blame;
use crate::frames::{FrameTable, NamedFrame};
use crate::model::stacks::StackId;

pub(super) const NO_STACK: &str = "[no stack]";

/// `root;caller;leaf BYTES`
pub fn snapshot(report: SnapshotReport) -> String {
    let names = FoldedNames::new(report.table);
    let mut stacks = BTreeMap::new();
    for site in &report.overview.tally.sites {
        *stacks.entry(names.fold(site.stack)).or_insert(0) += site.live.bytes;
    }
    let line = |(stack, bytes)| format!("{stack} {bytes}\n");
    stacks.into_iter().map(line).collect()
}

/// `root;caller;leaf BYTES_BEFORE BYTES_AFTER`, for the sites that changed.
pub fn diff(report: DiffReport) -> String {
    let names = report.tables.map(|table| FoldedNames::new(table));
    let mut stacks = BTreeMap::new();
    for change in report.changes {
        let stack = names.get(change.side).fold(change.stack);
        let (before, after) = stacks.entry(stack).or_insert((0, 0));
        *before += change.usage.before.bytes;
        *after += change.usage.after.bytes;
    }
    let line = |(stack, (before, after))| format!("{stack} {before} {after}\n");
    stacks.into_iter().map(line).collect()
}

/// The frames that a graph shows of a stack, root first.
pub(super) fn path(table: &FrameTable, stack: StackId) -> impl Iterator<Item = &NamedFrame> {
    let frames: Vec<_> = table.frames(stack).collect();
    blame::without_runtime(&frames).into_iter().rev()
}

/// A label on one line, not blank, and not the start of a comment.
pub(super) fn plain(label: &str) -> String {
    let label = label.replace(is_unprintable, "");
    match label.trim() {
        label if label.is_empty() || label.starts_with('#') => format!("_{label}"),
        label => label.to_owned(),
    }
}

struct FoldedNames<'a> {
    table: &'a FrameTable,
    /// Indexed by frame id.
    names: Vec<String>,
}

impl<'a> FoldedNames<'a> {
    fn new(table: &'a FrameTable) -> Self {
        Self {
            table,
            names: table.all().iter().map(folded_name).collect(),
        }
    }

    fn fold(&self, stack: StackId) -> String {
        let names: Vec<&str> = path(self.table, stack)
            .map(|frame| &*self.names[frame.id])
            .collect();
        if names.is_empty() {
            NO_STACK.to_owned()
        } else {
            names.join(";")
        }
    }
}

/// The format has no escapes: `;` always separates, and a last word of digits is a count.
fn folded_name(frame: &NamedFrame) -> String {
    let mut name = plain(&frame.label()).replace(';', ":");
    let is_numeric = |byte: u8| byte.is_ascii_digit() || byte == b'.';
    if let Some((_, word)) = name.rsplit_once(char::is_whitespace)
        && word.bytes().all(is_numeric)
    {
        name.push('_');
    }
    name
}
