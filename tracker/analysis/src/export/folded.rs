//! Folded stacks: one line for each stack, root first, as flamegraph tools read them.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::escape::is_unprintable;
use crate::blame;
use crate::frames::{FrameTable, NamedFrame};
use crate::model::stacks::StackId;
use crate::origin::Origin;
use crate::snapshot::{DiffData, SiteList, SnapshotData};

pub(super) const NO_STACK: &str = "[no stack]";

/// `root;caller;leaf BYTES`
pub fn snapshot(snapshot: &SnapshotData) -> String {
    let names = FrameNames::new(snapshot.frames(SiteList::Live), folded_name);
    let mut stacks = BTreeMap::new();
    for site in &snapshot.tally().sites {
        *stacks.entry(names.path(site.stack).join(";")).or_insert(0) += site.live.bytes;
    }
    let line = |(stack, bytes)| format!("{stack} {bytes}\n");
    stacks.into_iter().map(line).collect()
}

/// `root;caller;leaf BYTES_BEFORE BYTES_AFTER`, for the sites that changed.
pub fn diff(diff: &DiffData) -> String {
    let names = diff
        .tables()
        .map(|table| FrameNames::new(table, folded_name));
    let mut stacks = BTreeMap::new();
    for change in diff.changes() {
        let stack = names.get(change.side).path(change.stack).join(";");
        let (before, after) = stacks.entry(stack).or_insert((0, 0));
        *before += change.usage.before.bytes;
        *after += change.usage.after.bytes;
    }
    let line = |(stack, (before, after))| format!("{stack} {before} {after}\n");
    stacks.into_iter().map(line).collect()
}

/// A label on one line, not blank, and not the start of a comment.
pub(super) fn plain(label: &str) -> String {
    let label = label.replace(is_unprintable, "");
    match label.trim() {
        label if label.is_empty() || label.starts_with('#') => format!("_{label}"),
        label => label.to_owned(),
    }
}

/// What each frame of a table is called in one output.
pub(super) struct FrameNames<'a, Name> {
    table: &'a FrameTable,
    by_frame: Vec<Name>,
    no_stack: Name,
}

impl<'a, Name> FrameNames<'a, Name> {
    /// `name` gets a [`plain`] label, and whether it is of the user's code.
    pub fn new(table: &'a FrameTable, mut name: impl FnMut(&str, bool) -> Name) -> Self {
        let of_frame =
            |frame: &NamedFrame| name(&plain(&frame.label()), frame.origin == Origin::User);
        Self {
            table,
            by_frame: table.all().iter().map(of_frame).collect(),
            no_stack: name(NO_STACK, false),
        }
    }

    /// The frames that a graph shows of a stack, root first.
    pub fn path(&self, stack: StackId) -> impl Iterator<Item = &Name> {
        let frames: Vec<_> = self.table.frames(stack).collect();
        let shown = blame::without_runtime(&frames);
        let no_stack = shown.is_empty().then_some(&self.no_stack);
        let names = shown.into_iter().map(|frame| &self.by_frame[frame.id]);
        names.rev().chain(no_stack)
    }
}

/// The format has no escapes: `;` always separates, and a last word of digits is a count.
fn folded_name(label: &str, _is_own: bool) -> String {
    let mut name = label.replace(';', ":");
    let is_numeric = |byte: u8| byte.is_ascii_digit() || byte == b'.';
    if let Some((_, word)) = name.rsplit_once(char::is_whitespace)
        && word.bytes().all(is_numeric)
    {
        name.push('_');
    }
    name
}
