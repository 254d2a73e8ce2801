//! The data of one heap in one snapshot.

use heaplens_analysis::export::heaps::describe;
use heaplens_analysis::export::printable;
use heaplens_analysis::frames::FrameTable;
use heaplens_analysis::graph::holders::Holders;
use heaplens_analysis::graph::suspects;
use heaplens_analysis::model::heaps::{NATIVE_NAME, NamedHeap};
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::snapshot::{DiffData, SiteList, SnapshotData};
use serde::Serialize;

use super::blocks::Blocks;
use super::code::{Code, CodeData};
use super::cycles::{Cycle, cycles};
use super::holders::{HolderColumn, HolderTree};
use super::instances::{InstancesData, instances};
use super::names::{Names, Owner, TypeName};
use super::packed::{Packed, PackedTable};
use super::peak_and_churn::{self, ChurnColumn, PeakData};
use super::totals::{AllocatedColumn, GroupColumn, LinkColumn, RetainedColumn, SiteColumn};
use super::waste::{WasteData, waste};
use super::{Options, totals};

const MAX_MISUSES: usize = 5;
const MIN_INSTANCES: usize = 200;

/// How much of each list one snapshot may have. The snapshots share a budget.
#[derive(Clone, Copy)]
pub struct Limits {
    instances: usize,
    site_rows: usize,
    pub regions: usize,
}

impl Limits {
    pub fn for_each_of(snapshots: usize, options: &Options) -> Self {
        let share = |all: usize, min, max| (all / snapshots.max(1)).clamp(min, max);
        Self {
            instances: options
                .instances
                .unwrap_or(share(80_000, MIN_INSTANCES, 20_000)),
            site_rows: share(700_000, 5000, 200_000),
            regions: share(40_000, 500, 5000),
        }
    }

    /// The heaps of a snapshot share its budget of instances by their number of blocks.
    pub fn for_part(self, part: &SnapshotData, whole: &SnapshotData) -> Self {
        let (blocks, of) = (part.block_count(), whole.block_count());
        let share = (self.instances as f64 * blocks as f64 / of.max(1) as f64) as usize;
        Self {
            instances: share.max(MIN_INSTANCES).min(self.instances),
            ..self
        }
    }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct HeapData {
    name: String,
    bytes: u64,
    blocks: u64,
    cached_bytes: Option<u64>,
    reserved_bytes: Option<u64>,
    misuse: Vec<String>,
    has_references: bool,
    suspects: Vec<Suspects>,
    cycles: Vec<Cycle>,
    groups: PackedTable<GroupColumn>,
    retained: PackedTable<RetainedColumn>,
    sites: PackedTable<SiteColumn>,
    allocated: PackedTable<AllocatedColumn>,
    peak: Option<PeakData>,
    churn: Option<PackedTable<ChurnColumn>>,
    links: PackedTable<LinkColumn>,
    are_links_cut: bool,
    instances: InstancesData,
    waste: Option<WasteData>,
}

impl HeapData {
    /// Adds the figures and the misuse of `heap`, which is one of the heaps of `snapshot`.
    pub fn add_usage(&mut self, heap: &NamedHeap, snapshot: &SnapshotData) {
        // What `malloc` caches is not tracked memory, so 0 would be wrong.
        if *heap.title != *NATIVE_NAME {
            self.cached_bytes = Some(heap.cached_bytes);
            self.reserved_bytes = Some(heap.reserved_bytes());
        }
        let mut misuses = snapshot.state().stacks.heaps.misuses_of(heap.id);
        for misuse in misuses.by_ref().take(MAX_MISUSES) {
            let mut what = describe(misuse.kind).to_owned();
            what[..1].make_ascii_uppercase();
            let site = blamed_line(snapshot.whole().frames(SiteList::All), misuse.stack);
            self.misuse
                .push(format!("{what} in {site}: {} so far", misuse.count));
        }
        if let more @ 1.. = misuses.count() {
            self.misuse
                .push(format!("Further stacks with misuse: {more}"));
        }
    }
}

/// `shop::free (main.rs:7)`
fn blamed_line(table: &FrameTable, stack: StackId) -> String {
    let Some(frame) = table.blamed(stack) else {
        return "unknown code".to_owned();
    };
    let path = frame.source.file.as_deref();
    let file = path.and_then(|path| path.rsplit(['/', '\\']).next());
    match file.zip(frame.source.line) {
        Some((file, line)) => format!("{} ({file}:{line})", frame.label()),
        None => frame.label().into_owned(),
    }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct Suspects {
    /// The snapshot since which they grew; absent for the largest holders.
    base: Option<usize>,
    list: Vec<Suspect>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct Suspect {
    collection: String,
    path: String,
    bytes: u64,
    blocks: u64,
    growth: Option<i64>,
}

/// What the heaps of all snapshots refer to by number.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct SharedData {
    code: CodeData,
    types: Packed<Vec<TypeName>>,
    owners: Packed<Vec<Owner>>,
    labels: Packed<Vec<String>>,
    /// Blocks by their best path to root.
    holders: PackedTable<HolderColumn>,
    /// Blocks by their dominators.
    keepers: PackedTable<HolderColumn>,
}

/// Collects the `SharedData` while heaps are added.
#[derive(Default)]
pub struct Shared {
    code: Code,
    names: Names,
    by_path: HolderTree,
    by_dominator: HolderTree,
    with_previews: bool,
}

impl Shared {
    pub fn new(options: &Options) -> Self {
        Self {
            code: Code::new(options.source),
            with_previews: options.contents,
            ..Self::default()
        }
    }

    /// `bases` are the snapshots since which to name the holders that grew, with their indexes.
    pub fn add_heap(
        &mut self,
        name: &str,
        heap: &SnapshotData,
        bases: &[(usize, &SnapshotData)],
        limits: Limits,
    ) -> HeapData {
        let (names, stacks) = (&mut self.names, self.code.add(heap));
        let blocks = Blocks::new(heap, stacks, names);
        let by_path = self.by_path.add(&blocks, heap.holders(), names);
        let graph = heap.view().zip(heap.retention());
        let dominating = graph.map(|(view, retention)| Holders::by_dominator(view, retention));
        let by_dominator = self.by_dominator.add(&blocks, dominating.as_ref(), names);
        let (links, are_links_cut) = totals::links(&blocks, names);
        HeapData {
            name: name.to_owned(),
            bytes: heap.tally().total.bytes,
            blocks: heap.block_count(),
            cached_bytes: None,
            reserved_bytes: None,
            misuse: Vec::new(),
            has_references: heap.has_references(),
            suspects: suspects(heap, bases),
            cycles: cycles(&blocks),
            groups: totals::groups(&blocks, &by_path, &by_dominator),
            retained: totals::retained(&blocks),
            sites: totals::sites(&blocks, limits.site_rows, names),
            allocated: totals::allocated(heap, stacks),
            peak: peak_and_churn::peak(heap, stacks),
            churn: peak_and_churn::churn(heap, stacks),
            links,
            are_links_cut,
            instances: instances(&blocks, limits.instances, self.with_previews, names),
            waste: waste(&blocks),
        }
    }

    pub fn finish(self) -> SharedData {
        SharedData {
            code: self.code.finish(),
            types: Packed::of(&self.names.types.values),
            owners: Packed::of(&self.names.owners.values),
            labels: Packed::of(&self.names.labels.values),
            holders: self.by_path.table(),
            keepers: self.by_dominator.table(),
        }
    }
}

fn suspects(heap: &SnapshotData, bases: &[(usize, &SnapshotData)]) -> Vec<Suspects> {
    let list = |base, found: &[suspects::Suspect]| {
        let list = found.iter().map(|suspect| Suspect {
            collection: suspect.collection.to_string(),
            path: printable(&suspect.path.to_string()).into_owned(),
            bytes: suspect.held.bytes,
            blocks: suspect.held.blocks,
            growth: suspect.growth.map(|growth| growth.bytes),
        });
        let list = list.collect();
        Suspects { base, list }
    };
    bases
        .iter()
        .filter(|(_, base)| base.has_references() && heap.has_references())
        .map(|&(index, base)| list(Some(index), DiffData::new(base, heap).suspect_list()))
        .chain([list(None, heap.suspect_list())])
        .collect()
}
