//! The data of one heap in one snapshot.

use heaplens::__private::Survey;
use heaplens::{HeapUsage, MisuseKind, Snapshot, Suspect};
use serde::Serialize;

use super::blocks::Blocks;
use super::code::Code;
use super::holders::{Parent, Tree};
use super::instances::Instances;
use super::names::Names;
use super::packed::Table;
use super::{Options, totals};

const MAX_CYCLES: usize = 1000;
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
        let share = |all: usize, least, most| (all / snapshots.max(1)).clamp(least, most);
        Self {
            instances: options
                .instances
                .unwrap_or(share(80_000, MIN_INSTANCES, 20_000)),
            site_rows: share(700_000, 5000, 200_000),
            regions: share(40_000, 500, 5000),
        }
    }

    /// The heaps of a snapshot share its budget of instances by their number of blocks.
    pub fn for_part(self, blocks: u64, of: u64) -> Self {
        let share = (self.instances as f64 * blocks as f64 / of.max(1) as f64) as usize;
        Self {
            instances: share.max(MIN_INSTANCES).min(self.instances),
            ..self
        }
    }
}

#[derive(Serialize)]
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
    groups: Table,
    sites: Table,
    allocated: Table,
    links: Table,
    are_links_cut: bool,
    instances: Instances,
}

impl HeapData {
    /// `survey` is of the snapshot that `usage` is from.
    pub fn add_usage(&mut self, usage: HeapUsage, survey: &Survey) {
        // What `malloc` keeps is not tracked memory, so 0 would be wrong.
        if usage.name() != "native" {
            self.cached_bytes = Some(usage.cached_bytes());
            self.reserved_bytes = Some(usage.reserved_bytes());
        }
        let misuses = usage.misuses().take(MAX_MISUSES).map(|misuse| {
            let what = match misuse.kind() {
                MisuseKind::UnknownBlock => "Free of an unknown block",
                MisuseKind::DoubleFree => "Double free",
                MisuseKind::Overlap => "Overlapping block",
                _ => "Misuse",
            };
            let site = survey
                .blamed(misuse)
                .unwrap_or_else(|| "unknown code".to_owned());
            format!("{what} in {site}: {} so far", misuse.count())
        });
        self.misuse.extend(misuses);
        let more = usage.misuses().skip(MAX_MISUSES).count();
        self.misuse
            .extend((more > 0).then(|| format!("Further stacks with misuse: {more}")));
    }
}

#[derive(Serialize)]
struct Suspects {
    base: Option<usize>,
    list: Vec<SuspectData>,
}

#[derive(Serialize)]
struct SuspectData {
    collection: String,
    path: String,
    bytes: u64,
    blocks: u64,
    growth: Option<i64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Cycle {
    ring: String,
    count: u64,
    bytes: u64,
    is_lost: Option<bool>,
}

/// What all heaps of all snapshots refer to by number.
pub struct Shared {
    pub code: Code,
    pub names: Names,
    pub holders: Tree,
    pub keepers: Tree,
    with_previews: bool,
}

impl Shared {
    pub fn new(options: &Options) -> Self {
        Self {
            code: Code::new(options.source),
            names: Names::default(),
            holders: Tree::default(),
            keepers: Tree::default(),
            with_previews: options.contents,
        }
    }

    /// `survey` is of `heap`. `bases` are the snapshots since which to name the holders that grew.
    pub fn add_heap(
        &mut self,
        name: &str,
        heap: &Snapshot,
        survey: &Survey,
        bases: &[(usize, &Snapshot)],
        limits: Limits,
    ) -> HeapData {
        let names = &mut self.names;
        let stacks = self.code.add(survey, &survey.about());
        let blocks = Blocks::new(survey, stacks, names);
        let holders = self.holders.add(&blocks, Parent::OnPath, names);
        let keepers = self.keepers.add(&blocks, Parent::Dominator, names);
        let (links, are_links_cut) = totals::links(&blocks, names);
        let cycles = heap.cycles().take(MAX_CYCLES).map(|it| Cycle {
            ring: it.to_string(),
            count: it.count(),
            bytes: it.bytes(),
            is_lost: it.is_lost(),
        });
        HeapData {
            name: name.to_owned(),
            bytes: heap.bytes(),
            blocks: heap.blocks(),
            cached_bytes: None,
            reserved_bytes: None,
            misuse: Vec::new(),
            has_references: heap.has_references(),
            suspects: suspects(heap, bases),
            cycles: cycles.collect(),
            groups: totals::groups(&blocks, &holders, &keepers),
            sites: totals::sites(&blocks, limits.site_rows, names),
            allocated: totals::allocated(
                survey
                    .stacks()
                    .map(|(stack, bytes)| (stacks[&stack], bytes)),
            ),
            links,
            are_links_cut,
            instances: Instances::of(&blocks, limits.instances, self.with_previews, names),
        }
    }
}

fn suspects(heap: &Snapshot, bases: &[(usize, &Snapshot)]) -> Vec<Suspects> {
    let data = |it: Suspect| SuspectData {
        collection: it.collection().to_owned(),
        path: it.path_to_root().to_string(),
        bytes: it.bytes(),
        blocks: it.blocks(),
        growth: it.growth(),
    };
    let largest = Suspects {
        base: None,
        list: heap.suspects().map(data).collect(),
    };
    let comparable = bases
        .iter()
        .filter(|(_, base)| base.has_references() && heap.has_references());
    let grown = comparable.map(|(index, base)| Suspects {
        base: Some(*index),
        list: heap.diff(base).suspects().map(data).collect(),
    });
    grown.chain([largest]).collect()
}
