//! What the names of a stack say about it: whether it is suppressed, or a declared cache.

use std::collections::HashMap;

use heaplens_analysis::blame;
use heaplens_analysis::model::names::SourceFrame;
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::trend::history::SiteChanges;

use crate::check::Options;
use crate::suppress::{Match, Suppressions};
use crate::{Capture, Error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Label {
    Plain,
    Suppressed(Match),
    /// An index into `Options::caches`.
    Declared(usize),
}

/// Naming reads debug info, so stacks count as plain until there is a reason to name them.
#[derive(Default)]
pub(super) struct Labels(HashMap<StackId, (Label, Option<SourceFrame>)>);

impl Labels {
    pub fn of(&self, stack: StackId) -> Label {
        self.0.get(&stack).map_or(Label::Plain, |&(label, _)| label)
    }

    pub fn is_suppressed(&self, stack: StackId) -> bool {
        matches!(self.of(stack), Label::Suppressed(_))
    }

    pub fn select<'a>(&self, all: &'a [SiteChanges], label: Label) -> Vec<&'a SiteChanges> {
        let has_label = |series: &&SiteChanges| self.of(series.site.stack) == label;
        all.iter().filter(has_label).collect()
    }

    /// Whether the same line of the user's allocates for both.
    pub fn have_one_origin(&self, one: StackId, other: StackId) -> bool {
        let [one, other] = [one, other].map(|stack| self.0.get(&stack)?.1.as_ref());
        one.is_some_and(|frame| frame.line.is_some()) && one == other
    }

    /// Names the stacks that are new.
    pub fn add_new(&mut self, series: &[SiteChanges], options: &Options) -> Result<(), Error> {
        let stacks = series.iter().map(|series| series.site.stack);
        let new: Vec<_> = stacks.filter(|stack| !self.0.contains_key(stack)).collect();
        if new.is_empty() {
            return Ok(());
        }
        let table = Capture::all_blocks().take_data()?.name(&new);
        for &stack in &new {
            let matches =
                |(pattern, _): &(Suppressions, u64)| pattern.find(&table, stack).is_some();
            let declared = || options.caches.iter().position(matches).map(Label::Declared);
            let suppressed = options
                .suppressions
                .find(&table, stack)
                .map(Label::Suppressed);
            let label = suppressed.or_else(declared).unwrap_or(Label::Plain);
            let frames: Vec<_> = table.frames(stack).collect();
            let origin = blame::blamed_frame(&frames).map(|at| frames[at].source.clone());
            self.0.insert(stack, (label, origin));
        }
        Ok(())
    }
}
