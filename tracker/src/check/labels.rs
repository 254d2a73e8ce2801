//! What the names of a stack say about it: whether it is suppressed, or a declared cache.

use std::collections::HashMap;

use heaplens_analysis::model::names::SourceFrame;
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::trend::history::Series;
use heaplens_analysis::trim;

use super::Options;
use crate::suppress::{Match, Suppressions};
use crate::{Capture, Error};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Label {
    #[default]
    Plain,
    Suppressed(Match),
    /// An index into `Options::caches`.
    Declared(usize),
}

/// Naming reads debug info, so stacks are plain until there is a reason to look.
#[derive(Default)]
pub(super) struct Labels(HashMap<StackId, (Label, Option<SourceFrame>)>);

impl Labels {
    pub fn of(&self, stack: StackId) -> Label {
        self.0.get(&stack).map_or(Label::Plain, |known| known.0)
    }

    /// Whether the same line of the user's allocates for both.
    pub fn have_one_origin(&self, one: StackId, other: StackId) -> bool {
        let [one, other] = [one, other].map(|stack| self.0.get(&stack)?.1.as_ref());
        one.is_some_and(|frame| frame.line.is_some()) && one == other
    }

    /// Names the stacks that are new.
    pub fn learn(&mut self, series: &[Series], options: &Options) -> Result<(), Error> {
        let stacks = series.iter().map(|series| series.site.stack);
        let new: Vec<_> = stacks.filter(|stack| !self.0.contains_key(stack)).collect();
        if new.is_empty() {
            return Ok(());
        }
        let table = Capture::new()
            .whole_process(true)
            .without_counters()
            .take_data()?
            .name(&new);
        for &stack in &new {
            let declares = |cache: &(Suppressions, u64)| cache.0.find(&table, stack).is_some();
            let label = match options.suppressions.find(&table, stack) {
                Some(found) => Label::Suppressed(found),
                None => options
                    .caches
                    .iter()
                    .position(declares)
                    .map_or(Label::Plain, Label::Declared),
            };
            let frames: Vec<_> = table.frames(stack).collect();
            let origin = trim::own_frame(&frames).map(|at| frames[at].source.clone());
            self.0.insert(stack, (label, origin));
        }
        Ok(())
    }
}
