//! How the text shows one site, and the merging of sites that it shows alike.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;

use heaplens_common::toolchain::sources;

use super::escape::shortened;
use super::text::Style;
use crate::frames::{FrameTable, NamedFrame};
use crate::model::stacks::StackId;
use crate::origin::Origin;
use crate::trim;

const CALLERS: usize = 3;
/// Without names the allocator's frames cannot be hidden, so it takes more to get past them.
const UNNAMED_CALLERS: usize = 12;
const NAME_CHARS: usize = 160;
const CALL_CHARS: usize = 100;

/// The frames that the text shows of a stack.
pub struct Listing<'a> {
    own: Option<&'a NamedFrame>,
    call: Option<&'a NamedFrame>,
    /// The line that allocated, if it is in a dependency.
    in_dependency: Option<&'a NamedFrame>,
    /// The nearest callers of `own`, or the whole stack if the style asks for it.
    others: Vec<&'a NamedFrame>,
    is_truncated: bool,
}

impl<'a> Listing<'a> {
    pub fn new(frames: Vec<&'a NamedFrame>, style: &Style) -> Self {
        let at = trim::own_frame(&frames);
        let own = at.map(|at| frames[at]);
        let is_truncated = frames.iter().any(|frame| frame.origin == Origin::Gap);
        match at {
            Some(at) if !style.all_frames => {
                let is_named = frames[at].source.function.is_some();
                let callers = frames[at + 1..]
                    .iter()
                    .filter(|f| f.origin == frames[at].origin);
                let most = if is_named { CALLERS } else { UNNAMED_CALLERS };
                let others: Vec<_> = callers.take(most).copied().collect();
                Self {
                    own,
                    call: trim::call_made_by(&frames, at),
                    in_dependency: trim::in_dependency(&frames, at),
                    others,
                    is_truncated,
                }
            }
            _ => Self {
                own,
                call: None,
                in_dependency: None,
                others: frames,
                is_truncated,
            },
        }
    }

    pub fn headline(&self, style: &Style) -> String {
        self.own
            .map_or_else(|| "[no stack]".to_owned(), |frame| describe(frame, style))
    }

    pub fn details(&self, style: &Style) -> Vec<String> {
        let others = self.others.iter().map(|frame| describe(frame, style));
        if style.all_frames {
            return others
                .map(|frame| format!("at {frame}"))
                .collect::<Vec<_>>();
        }
        let call = self
            .call
            .map(|frame| format!("via  {}", shortened(&frame.label(), CALL_CHARS)));
        let truncated = self
            .is_truncated
            .then(|| "(some frames of this stack are missing)".into());
        call.into_iter()
            .chain(others.map(|frame| format!("from {frame}")))
            .chain(truncated)
            .collect()
    }

    /// For a leak: the call that was made, the line in a dependency, and the nearest caller.
    pub fn leak_details(&self, style: &Style) -> Vec<String> {
        let mut details = self.details(style);
        if style.all_frames || self.own.is_none_or(|it| it.source.function.is_none()) {
            return details;
        }
        details.truncate(2);
        if let Some(frame) = self.in_dependency {
            let is_the_call = self.call.is_some_and(|call| call.id == frame.id);
            let after_call = usize::from(self.call.is_some());
            let line = format!("in   {}", describe(frame, style));
            details.splice(after_call - usize::from(is_the_call)..after_call, [line]);
        }
        details
    }
}

/// A frame's label, file and line.
type Look<'a> = (Cow<'a, str>, Option<&'a str>, Option<u32>);

/// Collects a value for each distinct listing, in the order of first appearance.
pub(super) struct Merger<'a, T> {
    style: &'a Style<'a>,
    numbers: HashMap<Look<'a>, u32>,
    row_of: HashMap<Vec<u32>, usize>,
    pub rows: Vec<(Listing<'a>, T)>,
}

/// A table whose frames a `Merger` has numbered by how they look.
pub(super) struct Numbered<'a> {
    table: &'a FrameTable,
    with_place: Vec<u32>,
    by_label: Vec<u32>,
}

impl<'a, T: Default> Merger<'a, T> {
    pub fn new(style: &'a Style<'a>) -> Self {
        Self {
            style,
            numbers: HashMap::new(),
            row_of: HashMap::new(),
            rows: Vec::new(),
        }
    }

    pub fn number(&mut self, table: &'a FrameTable) -> Numbered<'a> {
        Numbered {
            table,
            with_place: table.numbered(&mut self.numbers, |frame| {
                (
                    frame.label(),
                    frame.source.file.as_deref(),
                    frame.source.line,
                )
            }),
            by_label: table.numbered(&mut self.numbers, |frame| (frame.label(), None, None)),
        }
    }

    pub fn row(&mut self, numbered: &Numbered<'a>, stack: StackId) -> &mut T {
        let listing = Listing::new(numbered.table.frames(stack).collect::<Vec<_>>(), self.style);
        let mut key = vec![
            listing
                .own
                .map_or(u32::MAX, |frame| numbered.with_place[frame.id]),
            listing
                .call
                .map_or(u32::MAX, |frame| numbered.by_label[frame.id]),
            listing.is_truncated.into(),
        ];
        key.extend(
            listing
                .others
                .iter()
                .map(|frame| numbered.with_place[frame.id]),
        );
        let row = *self.row_of.entry(key).or_insert_with(|| {
            self.rows.push((listing, T::default()));
            self.rows.len() - 1
        });
        &mut self.rows[row].1
    }
}

/// `app::serve  src/main.rs:42`
fn describe(frame: &NamedFrame, style: &Style) -> String {
    let most = if style.all_frames {
        usize::MAX
    } else {
        NAME_CHARS
    };
    let mut text = shortened(&frame.label(), most);
    if let Some(file) = &frame.source.file {
        text += "  ";
        text += &shortened(short_path(file, style.working_directory), most);
        if let Some(line) = frame.source.line {
            text += &format!(":{line}");
        }
    }
    text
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
