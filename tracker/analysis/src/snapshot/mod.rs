//! A snapshot or a diff, with each analysis of it, which runs when it is first needed.

mod diff;
mod heaps;
mod host;
mod instance;
mod peak_and_churn;
mod references;
mod tasks;
mod waste;

use std::sync::Arc;

pub use self::diff::DiffData;
pub use self::host::{Host, Lazy, OutOfMemory};
pub use self::instance::InstanceData;
use crate::churn::ChurnTally;
use crate::frames::FrameTable;
use crate::generations::Generation;
use crate::graph::best_paths::BestPaths;
use crate::graph::cycles::Cycle;
use crate::graph::holders::Holders;
use crate::graph::lost::Losses;
use crate::graph::retention::Retention;
use crate::graph::suspects::Suspect;
use crate::kinds::{Kinds, Share};
use crate::model::coverage::Coverage;
use crate::model::file::{self, Contents, FileError, Stored};
use crate::model::graph::Graph;
use crate::model::heap::{Block, HeapState};
use crate::model::names::Names;
use crate::model::stacks::StackId;
use crate::model::tasks::TaskGroup;
use crate::model::types::Types;
use crate::model::waste::WasteGroup;
use crate::tasks::TaskMemory;
use crate::types::{self, TypeUsage};
use crate::usage::{StackUsage, Tally, Usage};

/// What `heaplens::Snapshot` and the command line read. Cheap to clone.
#[derive(Clone)]
pub struct SnapshotData(Arc<Inner>);

/// The sites whose frames are looked up in one pass over the debug info.
#[derive(Clone, Copy)]
pub enum SiteList {
    Live,
    All,
}

struct Inner {
    host: &'static Host,
    heap: HeapState,
    coverage: Coverage,
    /// From its file. If absent, names are looked up in this process.
    stored_names: Option<Arc<Names>>,
    /// From its file or from tracing. Without them, the stacks are typed on demand.
    stored_types: Option<Arc<Types>>,
    references: References,
    /// It is the result of `peak`.
    is_peak: bool,
    cache: Cache,
}

enum References {
    None,
    Whole(Box<Graph>),
    /// A path can lead through any block, so a part keeps the whole snapshot alive.
    Part {
        whole: SnapshotData,
        /// The index in `whole` of each block.
        nodes: Vec<u32>,
        /// Indexed by block of `whole`.
        is_listed: Vec<bool>,
    },
}

#[derive(Default)]
struct Cache {
    tally: Lazy<Tally>,
    /// Indexed by `SiteList`.
    frames: [Lazy<FrameTable>; 2],
    all_sites: Lazy<Vec<StackUsage>>,
    types: Lazy<Arc<Types>>,
    shares: Lazy<Vec<Share>>,
    peak: Lazy<Option<SnapshotData>>,
    churn: Lazy<Option<ChurnTally>>,
    /// Of this and the next four, a part uses those of its whole snapshot.
    kinds: Lazy<Kinds>,
    best_paths: Lazy<BestPaths>,
    retention: Lazy<Retention>,
    holders: Lazy<Holders>,
    task_memory: Lazy<TaskMemory>,
    /// This and the next are indexed by `slot`.
    by_type: [Lazy<Vec<TypeUsage>>; 5],
    retained_by_kind: [Lazy<Vec<u64>>; 5],
    by_holder: Lazy<Vec<Usage>>,
    suspects: Lazy<Vec<Suspect>>,
    cycles: Lazy<Vec<Cycle>>,
    losses: Lazy<Losses>,
    task_groups: Lazy<Vec<TaskGroup>>,
    waste_groups: Lazy<Vec<WasteGroup>>,
}

/// Where a value for a generation, or for all blocks, is cached.
fn slot(generation: Option<Generation>) -> usize {
    generation.map_or(Generation::ALL.len(), |generation| generation as usize)
}

impl SnapshotData {
    fn new(
        host: &'static Host,
        heap: HeapState,
        coverage: Coverage,
        names: Option<Names>,
        types: Option<Types>,
        graph: Option<Graph>,
    ) -> Self {
        Self(Arc::new(Inner {
            host,
            heap,
            coverage,
            stored_names: names.map(Arc::new),
            stored_types: types.map(Arc::new),
            references: graph.map_or(References::None, |graph| References::Whole(graph.into())),
            is_peak: false,
            cache: Cache::default(),
        }))
    }

    pub fn of_this_process(
        host: &'static Host,
        heap: HeapState,
        traced: Option<(Types, Graph)>,
    ) -> Self {
        let (types, graph) = traced.unzip();
        Self::new(host, heap, Coverage::default(), None, types, graph)
    }

    pub fn from_stored(host: &'static Host, stored: Stored) -> Self {
        let (heap, coverage, graph) = (stored.heap, stored.coverage, stored.graph);
        let (names, types) = (Some(stored.names), Some(stored.types));
        let whole = |coverage| Self::new(host, heap, coverage, names, types, graph);
        match stored.listed {
            Some(listed) => whole(Coverage::default()).part(coverage, listed),
            None => whole(coverage),
        }
    }

    /// The blocks to `keep`, which `coverage` describes. Their paths stay as they were.
    pub fn subset(&self, coverage: Coverage, keep: impl Fn(&Block) -> bool) -> Self {
        self.host().run(|| {
            let blocks = (0..).zip(&self.0.heap.blocks);
            let kept = blocks.filter_map(|(index, block)| keep(block).then_some(index));
            self.part(coverage, kept.collect())
        })
    }

    /// The same names, types and references for other blocks, which have the same indexes.
    fn with_state(&self, heap: HeapState) -> Self {
        let names = self.0.stored_names.as_deref().cloned();
        let types = self.0.stored_types.as_deref().cloned();
        let graph = self.graph().cloned();
        Self::new(self.host(), heap, Coverage::default(), names, types, graph)
    }

    pub fn coverage(&self) -> Coverage {
        self.0.coverage
    }

    /// The blocks at `indexes`, which ascend.
    pub fn part(&self, coverage: Coverage, mut indexes: Vec<u32>) -> Self {
        let heap = &self.0.heap;
        let blocks = indexes.iter().map(|&index| heap.blocks[index as usize]);
        let blocks = blocks.collect();
        let references = if self.has_references() {
            let whole = self.whole().clone();
            let mut is_listed = vec![false; whole.0.heap.blocks.len()];
            for index in &mut indexes {
                *index = self.node(*index as usize);
                is_listed[*index as usize] = true;
            }
            References::Part {
                whole,
                nodes: indexes,
                is_listed,
            }
        } else {
            References::None
        };
        Self(Arc::new(Inner {
            host: self.host(),
            heap: HeapState {
                moment: heap.moment,
                label: heap.label.clone(),
                gaps: heap.gaps,
                blocks,
                owners: heap.owners.clone(),
                threads: heap.threads.clone(),
                scopes: heap.scopes.clone(),
                stacks: Arc::clone(&heap.stacks),
                process: heap.process.clone(),
            },
            coverage: self.0.coverage.narrowed(coverage),
            stored_names: self.0.stored_names.clone(),
            stored_types: self.0.stored_types.clone(),
            references,
            is_peak: false,
            cache: Cache::default(),
        }))
    }

    /// The snapshot whose blocks the graph and the types are indexed by: often this one.
    pub fn whole(&self) -> &SnapshotData {
        match &self.0.references {
            References::Part { whole, .. } => whole,
            _ => self,
        }
    }

    /// The index of a block in `whole`.
    fn node(&self, index: usize) -> u32 {
        match &self.0.references {
            References::Part { nodes, .. } => nodes[index],
            _ => index as u32,
        }
    }

    /// Indexed by block of `whole`; empty if all are listed.
    fn is_listed(&self) -> &[bool] {
        match &self.0.references {
            References::Part { is_listed, .. } => is_listed,
            _ => &[],
        }
    }

    /// A generous estimate of what printing or saving takes, besides the debug info.
    pub fn bytes_to_report(&self) -> u64 {
        let heap = self.whole().state();
        let per_block = if self.has_references() { 300 } else { 64 };
        heap.blocks.len() as u64 * per_block + heap.stacks.nodes.len() as u64 * 400
    }

    pub fn encode(&self) -> Result<Vec<u8>, FileError> {
        let whole = self.whole();
        file::encode(Contents {
            heap: whole.state(),
            coverage: self.0.coverage,
            names: &self.names(&whole.all_stacks()),
            types: &self.types_to_store(),
            graph: self.graph(),
            listed: match &self.0.references {
                References::Part { nodes, .. } => Some(nodes),
                _ => None,
            },
        })
    }

    /// Without types, and perhaps without names, for when memory is short. `advice` says why.
    pub fn encode_without_types(
        &self,
        with_names: bool,
        advice: Option<String>,
    ) -> Result<Vec<u8>, FileError> {
        let names = if with_names {
            self.names(&[self.live_stacks(), self.typed_peak_stacks()].concat())
        } else {
            Arc::new(Names {
                advice: advice.clone(),
                ..Names::default()
            })
        };
        file::encode(Contents {
            heap: self.state(),
            coverage: self.0.coverage,
            names: &names,
            types: &Types {
                advice,
                ..Types::default()
            },
            graph: None,
            listed: None,
        })
    }

    pub(crate) fn host(&self) -> &'static Host {
        self.0.host
    }

    pub fn has_references(&self) -> bool {
        !matches!(self.0.references, References::None)
    }

    /// Estimated, if the heap is sampled.
    pub fn block_count(&self) -> u64 {
        match self.0.heap.gaps.sample_interval {
            0 => self.0.heap.blocks.len() as u64,
            _ => self.tally().total.blocks,
        }
    }

    pub fn state(&self) -> &HeapState {
        &self.0.heap
    }

    pub fn tally(&self) -> &Tally {
        let (host, cache) = (self.host(), &self.0.cache);
        cache.tally.get_or(host, || Tally::of(&self.0.heap))
    }

    /// The frames of the stacks in one list of sites.
    pub fn frames(&self, list: SiteList) -> &FrameTable {
        self.0.cache.frames[list as usize].get_or(self.host(), || match list {
            SiteList::Live => self.name(&self.live_stacks()),
            SiteList::All => self.name(&self.all_stacks()),
        })
    }

    /// Looks up the frames of some stacks. This may read debug info, and is not cached.
    pub fn name(&self, wanted: &[StackId]) -> FrameTable {
        FrameTable::new(&self.0.heap.stacks, &self.names(wanted), wanted)
    }

    fn names(&self, wanted: &[StackId]) -> Arc<Names> {
        match &self.0.stored_names {
            Some(names) => Arc::clone(names),
            None if wanted.is_empty() => Arc::default(),
            None => Arc::new((self.host().names)(&self.0.heap.stacks, wanted)),
        }
    }

    pub fn all_site_usage(&self) -> &[StackUsage] {
        let find = || self.tally().with_emptied_sites(&self.0.heap.stacks);
        self.0.cache.all_sites.get_or(self.host(), find)
    }

    fn live_stacks(&self) -> Vec<StackId> {
        self.tally().stacks().chain(self.misused_stacks()).collect()
    }

    fn all_stacks(&self) -> Vec<StackId> {
        let sites = self.all_site_usage().iter().map(|site| site.stack);
        sites.chain(self.misused_stacks()).collect()
    }

    fn misused_stacks(&self) -> impl Iterator<Item = StackId> {
        let misuses = &self.0.heap.stacks.heaps.misuses;
        misuses.iter().map(|misuse| misuse.stack)
    }

    /// Indexed as the blocks of `whole`.
    pub fn block_types(&self) -> &Types {
        let infer = || {
            if self.0.is_peak {
                self.types_of(&self.typed_peak_stacks())
            } else {
                self.types_of(&self.live_stacks())
            }
        };
        let stored = self.0.stored_types.as_ref();
        stored.unwrap_or_else(|| self.0.cache.types.get_or(self.host(), infer))
    }

    fn types_of(&self, wanted: &[StackId]) -> Arc<Types> {
        match &self.0.stored_types {
            Some(types) => Arc::clone(types),
            None => Arc::new((self.host().types)(&self.0.heap.stacks, wanted)),
        }
    }

    fn shares(&self) -> &[Share] {
        self.0.cache.shares.get_or(self.host(), || {
            let types = self.block_types();
            if self.0.is_peak {
                self.peak_shares()
            } else if self.has_references() {
                Share::all(self.whole().state(), &types.by_block, self.is_listed())
            } else {
                Share::by_stack(self.state(), types)
            }
        })
    }

    pub fn kinds(&self) -> &Kinds {
        let whole = self.whole();
        let name = |stacks: &[StackId]| whole.name(stacks);
        let kinds = || Kinds::new(whole.block_types(), whole.shares(), name);
        whole.0.cache.kinds.get_or(self.host(), kinds)
    }

    pub fn by_type(&self, generation: Option<Generation>) -> &[TypeUsage] {
        self.0.cache.by_type[slot(generation)].get_or(self.host(), || {
            let is_wanted =
                |share: &&Share| generation.is_none_or(|wanted| wanted == share.generation);
            types::by_type(self.kinds(), self.shares().iter().filter(is_wanted))
        })
    }

    /// As `by_type`, for the wanted stacks, with the types that stacks alone suggest.
    pub fn by_type_of_stack(&self, is_wanted: impl Fn(StackId) -> bool) -> Vec<TypeUsage> {
        let mut stacks: Vec<_> = self.tally().stacks().collect();
        stacks.retain(|&stack| is_wanted(stack));
        let types = self.types_of(&stacks);
        let mut shares = Share::by_stack(self.state(), &types);
        shares.retain(|share| is_wanted(share.stack));
        let kinds = Kinds::new(&types, &shares, |stacks| self.name(stacks));
        types::by_type(&kinds, shares.iter())
    }
}
