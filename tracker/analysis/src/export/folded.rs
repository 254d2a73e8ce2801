//! Folded stacks: one line for each stack, root first, as flamegraph tools read them.

use std::collections::BTreeMap;

use super::escape::is_unprintable;
use super::{DiffReport, SnapshotReport};
use crate::frames::{FrameTable, NamedFrame};
use crate::model::stacks::StackId;
use crate::trim;

pub(super) const NO_STACK: &str = "[no stack]";

/// `root;caller;leaf BYTES`
pub fn snapshot(report: SnapshotReport) -> String {
    let folder = Folder::new(report.table);
    let (mut stacks, mut text) = (BTreeMap::new(), String::new());
    for site in &report.overview.tally.sites {
        *stacks.entry(folder.fold(site.stack)).or_insert(0) += site.live.bytes;
    }
    for (stack, bytes) in stacks {
        text += &format!("{stack} {bytes}\n");
    }
    text
}

/// `root;caller;leaf BYTES_BEFORE BYTES_AFTER`, for the sites that changed.
pub fn diff(report: DiffReport) -> String {
    let folders = report.tables.map(|table| Folder::new(table));
    let (mut stacks, mut text) = (BTreeMap::new(), String::new());
    for change in report.changes {
        let stack = folders.get(change.side).fold(change.stack);
        let (before, after) = stacks.entry(stack).or_insert((0, 0));
        *before += change.usage.before.bytes;
        *after += change.usage.after.bytes;
    }
    for (stack, (before, after)) in stacks {
        text += &format!("{stack} {before} {after}\n");
    }
    text
}

/// The frames that a graph shows of a stack, root first.
pub(super) fn path(table: &FrameTable, stack: StackId) -> impl Iterator<Item = &NamedFrame> {
    trim::without_runtime(&table.frames(stack).collect::<Vec<_>>())
        .into_iter()
        .rev()
}

/// A frame's label on one line, not blank, and not the start of a comment.
pub(super) fn plain_label(frame: &NamedFrame) -> String {
    plain(&frame.label())
}

pub(super) fn plain(label: &str) -> String {
    let label = label.replace(is_unprintable, "");
    match label.trim() {
        label if label.is_empty() || label.starts_with('#') => format!("_{label}"),
        label => label.to_owned(),
    }
}

struct Folder<'a> {
    table: &'a FrameTable,
    /// Indexed by frame id.
    names: Vec<String>,
}

impl<'a> Folder<'a> {
    fn new(table: &'a FrameTable) -> Self {
        Self {
            table,
            names: table.all().iter().map(folded_name).collect::<Vec<_>>(),
        }
    }

    fn fold(&self, stack: StackId) -> String {
        let names: Vec<&str> = path(self.table, stack)
            .map(|frame| &*self.names[frame.id])
            .collect::<Vec<_>>();
        if names.is_empty() {
            NO_STACK.to_owned()
        } else {
            names.join(";")
        }
    }
}

/// The format has no escapes: `;` always separates, and a last word of digits is a count.
fn folded_name(frame: &NamedFrame) -> String {
    let mut name = plain_label(frame).replace(';', ":");
    if let Some((_, word)) = name.rsplit_once(char::is_whitespace)
        && word
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'.')
    {
        name.push('_');
    }
    name
}
