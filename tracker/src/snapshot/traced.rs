//! The analyses of a snapshot's references. Each runs when it is first needed.

use heaplens_analysis::export::{Holding, wording};
use heaplens_analysis::generations::{Generation, Thresholds};
use heaplens_analysis::graph::View;
use heaplens_analysis::graph::cycles::{self, Cycle};
use heaplens_analysis::graph::holders::Holders;
use heaplens_analysis::graph::lost::Unheld;
use heaplens_analysis::graph::paths::{self, Path};
use heaplens_analysis::graph::retention::Retention;
use heaplens_analysis::graph::routes::Routes;
use heaplens_analysis::graph::suspects::{self, Suspect, Weighed};
use heaplens_analysis::model::graph::Graph;
use heaplens_analysis::model::heap::{Block, Gaps};
use heaplens_analysis::usage::Usage;
use heaplens_recorder::record::own_memory;

use super::Snapshot;
use super::inner::{References, slot};
use crate::own::Lazy;

/// What is the same for every part of a snapshot.
pub(super) struct Traced {
    graph: Graph,
    routes: Lazy<Routes>,
    retention: Lazy<Retention>,
    holders: Lazy<Holders>,
}

impl Traced {
    pub fn new(graph: Graph) -> Self {
        Self {
            graph,
            routes: Lazy::default(),
            retention: Lazy::default(),
            holders: Lazy::default(),
        }
    }
}

/// What depends on which blocks are listed.
#[derive(Default)]
pub(super) struct Weights {
    by_holder: Lazy<Vec<Usage>>,
    suspects: Lazy<Vec<Suspect>>,
    cycles: Lazy<Vec<Cycle>>,
    unheld: Lazy<Unheld>,
    retained_by_kind: [Lazy<Vec<u64>>; 5],
}

/// Each gives `None` if the snapshot has no references. Blocks go by their index in `behind`.
impl Snapshot {
    fn traced(&self) -> Option<&Traced> {
        match &self.behind().0.references {
            References::Whole(traced) => Some(traced),
            _ => None,
        }
    }

    pub(crate) fn graph(&self) -> Option<&Graph> {
        Some(&self.traced()?.graph)
    }

    pub(crate) fn routes(&self) -> Option<&Routes> {
        let Traced { graph, routes, .. } = self.traced()?;
        Some(routes.get_or(|| Routes::find(graph, self.block_types())))
    }

    pub(crate) fn view(&self) -> Option<View<'_>> {
        Some(View {
            graph: self.graph()?,
            routes: self.routes()?,
            blocks: &self.behind().state().blocks,
            types: self.block_types(),
            kinds: self.kinds(),
            listed: self.is_listed(),
        })
    }

    pub(crate) fn retention(&self) -> Option<&Retention> {
        let (traced, routes) = (self.traced()?, self.routes()?);
        let find = || Retention::find(&self.behind().state().blocks, &traced.graph, routes);
        Some(traced.retention.get_or(find))
    }

    pub(crate) fn holders(&self) -> Option<&Holders> {
        let view = self.view()?;
        Some(self.traced()?.holders.get_or(|| Holders::find(view)))
    }

    pub(crate) fn weighed(&self) -> Option<Weighed<'_>> {
        let (view, holders) = (self.view()?, self.holders()?);
        let usage = self
            .0
            .cache
            .weights
            .by_holder
            .get_or(|| holders.usage(view));
        Some(Weighed {
            holders,
            usage,
            view,
            run: self.state().moment.run,
        })
    }

    /// Allocates.
    pub(crate) fn suspects_since(&self, before: Option<Weighed>) -> Option<Vec<Suspect>> {
        Some(suspects::find(
            self.view()?,
            self.retention()?,
            self.weighed()?,
            before,
        ))
    }

    pub(crate) fn suspect_list(&self) -> &[Suspect] {
        let find = || self.suspects_since(None).unwrap_or_default();
        self.0.cache.weights.suspects.get_or(find)
    }

    pub(crate) fn cycle_list(&self) -> &[Cycle] {
        let find = || Some(cycles::find(self.view()?, self.retention()?));
        self.0
            .cache
            .weights
            .cycles
            .get_or(|| find().unwrap_or_default())
    }

    pub(crate) fn unheld(&self) -> Option<&Unheld> {
        let view = self.view()?;
        Some(self.0.cache.weights.unheld.get_or(|| Unheld::find(view)))
    }

    pub(crate) fn retained_by_kind(&self, generation: Option<Generation>) -> Option<&[u64]> {
        let (view, retention) = (self.view()?, self.retention()?);
        let thresholds = Thresholds::at(self.state().moment);
        let counts = |block: &Block| generation.is_none_or(|it| it == thresholds.generation(block));
        let retained = &self.0.cache.weights.retained_by_kind[slot(generation)];
        Some(retained.get_or(|| retention.by_kind(view, counts)))
    }

    pub(crate) fn merged_paths(&self, mut nodes: impl Iterator<Item = u32>) -> Vec<Path> {
        let merge = || Some(paths::merged(self.view()?, self.holders()?, &mut nodes));
        own_memory(merge).unwrap_or_default()
    }

    /// Whether an unreachable block is certainly lost.
    pub(crate) fn proves_loss(&self) -> bool {
        self.state().gaps == Gaps::default()
            && self.graph().is_some_and(|it| it.incomplete.is_empty())
    }

    /// Why an unreachable block may be held after all, one sentence each.
    pub(crate) fn doubts(&self) -> Vec<String> {
        own_memory(|| {
            let mut doubts = wording::gaps(self.state().gaps);
            doubts.extend(
                self.graph()
                    .into_iter()
                    .flat_map(|it| it.incomplete.clone()),
            );
            doubts
        })
    }

    pub(super) fn holding(&self) -> Option<Holding<'_>> {
        Some(Holding {
            incomplete: &self.graph()?.incomplete,
            proves_loss: self.proves_loss(),
            unheld: self.unheld()?,
            suspects: self.suspect_list(),
            cycles: self.cycle_list(),
        })
    }
}
