//! How the text shows one site, and the merging of sites that it shows alike.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::AddAssign;
use std::path::Path;

use heaplens_common::toolchain::sources;

use super::escape::shortened;
use super::folded::NO_STACK;
use super::style::{DETAIL, Style};
use crate::blame;
use crate::frames::{FrameTable, NamedFrame};
use crate::indexed::Indexed;
use crate::model::stacks::StackId;
use crate::origin::{Origin, crate_of_function};

const MAX_CALLERS: usize = 3;
/// Without names the allocator's frames cannot be hidden, so it takes more to get past them.
const MAX_UNNAMED_CALLERS: usize = 12;
const MAX_NAME_CHARS: usize = 160;
const MAX_CALL_CHARS: usize = 100;

/// The frames that the text shows of a stack.
pub struct Listing<'a> {
    style: &'a Style,
    own: Option<&'a NamedFrame>,
    call: Option<&'a NamedFrame>,
    /// The line that allocated, if it is in a dependency.
    in_dependency: Option<&'a NamedFrame>,
    /// The nearest callers of `own`, or the whole stack if the style asks for it.
    others: Vec<&'a NamedFrame>,
    is_truncated: bool,
}

impl<'a> Listing<'a> {
    pub fn of(table: &'a FrameTable, stack: StackId, style: &'a Style) -> Self {
        let frames: Vec<_> = table.frames(stack).collect();
        let own = blame::blamed_frame(&frames);
        let start = own.filter(|_| !style.all_frames);
        Self {
            style,
            own: own.map(|at| frames[at]),
            call: start.and_then(|at| blame::call_made_by(&frames, at)),
            in_dependency: start.and_then(|at| blame::in_dependency(&frames, at)),
            is_truncated: frames.iter().any(|frame| frame.origin == Origin::Gap),
            others: match start {
                Some(at) => nearest_callers(frames[at], &frames[at + 1..]),
                None => frames,
            },
        }
    }

    pub fn headline(&self) -> String {
        self.own.map_or(NO_STACK.into(), |own| self.describe(own))
    }

    pub fn details(&self) -> Vec<String> {
        let others = self.others.iter();
        if self.style.all_frames {
            return others.map(|frame| self.detail("at", frame)).collect();
        }
        let mut lines = Vec::new();
        if let Some(call) = self.call {
            let call = shortened(&call.label(), MAX_CALL_CHARS);
            lines.push(self.style.paint(DETAIL, format!("via  {call}")));
        }
        lines.extend(others.map(|frame| self.detail("from", frame)));
        if self.is_truncated {
            lines.push("(some frames of this stack are missing)".into());
        }
        lines
    }

    /// The headline, and then the details.
    pub fn lines(&self) -> Vec<String> {
        [vec![self.headline()], self.details()].concat()
    }

    /// The headline, and the first of the details.
    pub fn first_lines(&self, details: usize) -> Vec<String> {
        let mut lines = self.lines();
        lines.truncate(details.saturating_add(1));
        lines
    }

    /// For a leak: the call that was made, the line in a dependency, and the nearest caller.
    pub fn leak_details(&self) -> Vec<String> {
        let mut details = self.details();
        if self.style.all_frames || self.own.is_none_or(|own| own.source.function.is_none()) {
            return details;
        }
        details.truncate(2);
        if let Some(frame) = self.in_dependency {
            let is_the_call = self.call.is_some_and(|call| call.id == frame.id);
            let after_call = usize::from(self.call.is_some());
            let line = self.detail("in  ", frame);
            details.splice(after_call - usize::from(is_the_call)..after_call, [line]);
        }
        details
    }

    fn detail(&self, prefix: &str, frame: &NamedFrame) -> String {
        let line = format!("{prefix} {}", self.describe(frame));
        self.style.paint(DETAIL, line)
    }

    /// `app::serve  src/main.rs:42`
    fn describe(&self, frame: &NamedFrame) -> String {
        let max_chars = if self.style.all_frames {
            usize::MAX
        } else {
            MAX_NAME_CHARS
        };
        let mut text = shortened(&frame.label(), max_chars);
        if let Some(file) = &frame.source.file {
            let file = short_path(file, self.style.working_directory.as_deref());
            text += &format!("  {}", shortened(file, max_chars));
            text.extend(frame.source.line.map(|line| format!(":{line}")));
        }
        text
    }
}

fn nearest_callers<'a>(own: &NamedFrame, callers: &[&'a NamedFrame]) -> Vec<&'a NamedFrame> {
    let count = match own.source.function {
        Some(_) => MAX_CALLERS,
        None => MAX_UNNAMED_CALLERS,
    };
    let alike = callers.iter().filter(|caller| caller.origin == own.origin);
    let mut alike: Vec<_> = alike.copied().collect();
    if let Some((outermost, inner)) = alike.split_last()
        && calls_test(outermost, inner.last().copied().unwrap_or(own), callers)
    {
        alike.pop();
    }
    alike.truncate(count);
    alike
}

/// Whether `caller` is the closure that `#[test]` generates, which only calls the test's function.
fn calls_test(caller: &NamedFrame, callee: &NamedFrame, stack: &[&NamedFrame]) -> bool {
    caller.label().strip_suffix("::{{closure}}") == Some(&callee.label())
        && (stack.iter()).any(|frame| crate_of_function(&frame.label()) == Some("test"))
}

/// A frame's label, file and line.
type FrameKey<'a> = (Cow<'a, str>, Option<&'a str>, Option<u32>);

/// Adds up the amounts of the stacks that the text shows alike, in the order of first appearance.
pub fn merged<'a, T: Default + AddAssign>(
    table: &'a FrameTable,
    amounts: impl IntoIterator<Item = (StackId, T)>,
    style: &'a Style,
) -> Vec<(Listing<'a>, T)> {
    let mut merger = Merger::new(style);
    let numbered = merger.number(table);
    for (stack, amount) in amounts {
        *merger.row(&numbered, stack) += amount;
    }
    merger.into_rows()
}

/// Collects a value for each distinct listing, in the order of first appearance.
pub struct Merger<'a, T> {
    style: &'a Style,
    numbers: HashMap<FrameKey<'a>, u32>,
    rows: Indexed<Vec<u32>, (Listing<'a>, T)>,
}

/// A table whose frames a `Merger` has numbered, so that those that read the same are equal.
pub struct Numbered<'a> {
    table: &'a FrameTable,
    with_place: Vec<u32>,
    by_label: Vec<u32>,
}

impl<'a, T: Default> Merger<'a, T> {
    pub fn new(style: &'a Style) -> Self {
        Self {
            style,
            numbers: HashMap::new(),
            rows: Indexed::default(),
        }
    }

    pub fn number(&mut self, table: &'a FrameTable) -> Numbered<'a> {
        Numbered {
            table,
            with_place: table.numbered(&mut self.numbers, |frame| {
                let source = &frame.source;
                (frame.label(), source.file.as_deref(), source.line)
            }),
            by_label: table.numbered(&mut self.numbers, |frame| (frame.label(), None, None)),
        }
    }

    pub fn row(&mut self, numbered: &Numbered<'a>, stack: StackId) -> &mut T {
        let listing = Listing::of(numbered.table, stack, self.style);
        let with_place = |frame: &NamedFrame| numbered.with_place[frame.id];
        let by_label = |frame: &NamedFrame| numbered.by_label[frame.id];
        let mut key = vec![
            listing.own.map_or(u32::MAX, with_place),
            listing.call.map_or(u32::MAX, by_label),
            listing.is_truncated.into(),
        ];
        key.extend(listing.others.iter().copied().map(with_place));
        &mut self.rows.entry(key, || (listing, T::default())).1
    }

    pub fn into_rows(self) -> Vec<(Listing<'a>, T)> {
        self.rows.values
    }
}

/// A path from the working directory, from a dependency's folder or from the standard library's.
pub fn short_path<'a>(file: &'a str, working_directory: Option<&Path>) -> &'a str {
    let below = |folder: &Path| Path::new(file).strip_prefix(folder).ok()?.to_str();
    let in_project = || below(working_directory.filter(|folder| folder.parent().is_some())?);
    let in_std = || Some(&file[file.rfind("library/")?..]).filter(|_| sources::is_std(file));
    sources::in_registry(file)
        .or_else(|| in_project().filter(|_| !sources::is_surely_std(file)))
        .or_else(in_std)
        .unwrap_or(file)
}
