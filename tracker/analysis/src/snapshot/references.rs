//! The analyses of a snapshot's references. Each runs when it is first needed.

use super::{References, SnapshotData, slot};
use crate::generations::{Generation, Thresholds};
use crate::graph::View;
use crate::graph::best_paths::BestPaths;
use crate::graph::cycles::{self, Cycle};
use crate::graph::holders::Holders;
use crate::graph::lost::Losses;
use crate::graph::paths::{self, HeldBlocks};
use crate::graph::retention::Retention;
use crate::graph::summary::{self, UsersFields};
use crate::graph::suspects::{self, Suspect, WeightedHolders};
use crate::model::graph::Graph;
use crate::model::heap::{Block, Gaps};
use crate::origin::{Origin, crate_of_function};

/// Each gives `None`, or an empty list, if the snapshot has no references. A block is given as its
/// index in `whole`.
impl SnapshotData {
    pub fn graph(&self) -> Option<&Graph> {
        match &self.whole().0.references {
            References::Whole(graph) => Some(graph),
            _ => None,
        }
    }

    pub fn best_paths(&self) -> Option<&BestPaths> {
        let (graph, cache) = (self.graph()?, &self.whole().0.cache);
        let find = || BestPaths::find(graph, self.block_types());
        Some(cache.best_paths.get_or(self.host(), find))
    }

    pub fn view(&self) -> Option<View<'_>> {
        Some(View {
            graph: self.graph()?,
            best_paths: self.best_paths()?,
            blocks: &self.whole().state().blocks,
            types: self.block_types(),
            kinds: self.kinds(),
            listed: self.is_listed(),
        })
    }

    pub fn retention(&self) -> Option<&Retention> {
        let (whole, graph, best_paths) = (self.whole(), self.graph()?, self.best_paths()?);
        let find = || Retention::find(&whole.state().blocks, graph, best_paths);
        Some(whole.0.cache.retention.get_or(self.host(), find))
    }

    pub fn holders(&self) -> Option<&Holders> {
        let (view, cache) = (self.view()?, &self.whole().0.cache);
        Some(cache.holders.get_or(self.host(), || Holders::by_path(view)))
    }

    pub fn weighted_holders(&self) -> Option<WeightedHolders<'_>> {
        let (view, holders) = (self.view()?, self.holders()?);
        let (host, cache) = (self.host(), &self.0.cache);
        let usage = cache.by_holder.get_or(host, || holders.usage(view));
        let run = self.state().moment.run;
        Some(WeightedHolders {
            holders,
            usage,
            view,
            run,
        })
    }

    pub(super) fn suspects_since(&self, before: Option<WeightedHolders>) -> Option<Vec<Suspect>> {
        let (retention, after) = (self.retention()?, self.weighted_holders()?);
        Some(suspects::find(retention, after, before))
    }

    pub fn suspect_list(&self) -> &[Suspect] {
        let find = || self.suspects_since(None).unwrap_or_default();
        self.0.cache.suspects.get_or(self.host(), find)
    }

    pub fn cycle_list(&self) -> &[Cycle] {
        let find = || Some(cycles::find(self.view()?, self.retention()?));
        let (host, cache) = (self.host(), &self.0.cache);
        cache.cycles.get_or(host, || find().unwrap_or_default())
    }

    pub fn losses(&self) -> Option<&Losses> {
        let view = self.view()?;
        let (host, cache) = (self.host(), &self.0.cache);
        Some(cache.losses.get_or(host, || Losses::find(view)))
    }

    pub fn retained_by_kind(&self, generation: Option<Generation>) -> Option<&[u64]> {
        let (view, retention) = (self.view()?, self.retention()?);
        let thresholds = Thresholds::at(self.state().moment);
        let is_wanted =
            |block: &Block| generation.is_none_or(|wanted| wanted == thresholds.generation(block));
        let retained = &self.0.cache.retained_by_kind[slot(generation)];
        Some(retained.get_or(self.host(), || retention.by_kind(view, is_wanted)))
    }

    pub fn merged_paths(&self, blocks: impl Iterator<Item = u32>) -> Vec<HeldBlocks> {
        let merge = || Some(paths::merged(self.view()?, self.holders()?, blocks));
        self.host().run(merge).unwrap_or_default()
    }

    /// The user's crates are taken to be those whose code allocated something on the way to `blocks`.
    pub(crate) fn users_fields<'a>(&self, view: View<'a>, blocks: &[u32]) -> UsersFields<'a> {
        let shown = (blocks.iter()).flat_map(|&block| summary::blocks_shown(view, block));
        let table = self.name(&view.stacks_of(&shown.collect::<Vec<_>>()));
        let users = table
            .all()
            .iter()
            .filter(|frame| frame.origin == Origin::User);
        let functions = users.filter_map(|frame| frame.source.function.as_deref());
        UsersFields::new(view, &functions.filter_map(crate_of_function).collect())
    }

    /// Whether an unreachable block is certainly lost.
    pub fn proves_loss(&self) -> bool {
        let is_complete = |graph: &Graph| graph.incomplete.is_empty();
        self.state().gaps == Gaps::default() && self.graph().is_some_and(is_complete)
    }
}
