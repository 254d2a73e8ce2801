//! JSON, with the keys that `docs/file-formats.md` lists.
//!
//! Keys are in alphabetical order, and so are the fields of every struct that is serialised here,
//! those of the model included.

mod peak_and_churn;
mod process;
mod references;
mod site;
mod summary;
mod tasks;

use std::collections::HashMap;
use std::time::Duration;

use serde::Serialize;

pub use self::peak_and_churn::{ChurnTotals, PeakTotals};
pub use self::site::Frame;
use self::site::Site;
use self::summary::Summary;
pub use self::tasks::TaskTotals;
use crate::diff::Relation;
use crate::generations::{Generation, Thresholds};
use crate::memory::{Residence, residence_by_site};
use crate::model::json;
use crate::snapshot::{DiffData, SiteList, SnapshotData};
use crate::types::TypeUsage;
use crate::usage::{Delta, Usage, ever_allocated};

/// Raised when a key is removed or changes its meaning.
pub const VERSION: u32 = 1;

/// Its sites include those that hold nothing now.
pub fn snapshot(snapshot: &SnapshotData) -> String {
    let (table, all_sites) = (snapshot.frames(SiteList::All), snapshot.all_site_usage());
    let (heap, heaps) = (snapshot.state(), &snapshot.state().stacks.heaps);
    let head = Summary {
        advice: Some(table.advice.as_deref()),
        churn: Some(snapshot.churn().map(|tally| (&tally.total).into())),
        kind: Some("snapshot"),
        peak: Some(snapshot.peak().map(PeakTotals::of)),
        process: Some(heap.process.as_deref().map(process::state)),
        references: Some(references::state(snapshot)),
        type_advice: Some(snapshot.block_types().advice.as_deref()),
        version: Some(VERSION),
        ..Summary::of(snapshot)
    };
    let named_heaps = super::heaps::covered(snapshot).map(|heap| {
        let misuses = heaps.misuses_of(heap.id).map(|misuse| {
            let figures = MisuseCount {
                count: misuse.count,
                kind: misuse.kind.key(),
            };
            Site::new(figures, table, 0, misuse.stack)
        });
        HeapTotals {
            cached_bytes: heap.cached_bytes,
            misuses: misuses.collect(),
            name: &heap.title,
            reserved_bytes: heap.reserved_bytes(),
            used_blocks: heap.used_blocks,
            used_bytes: heap.used_bytes,
        }
    });
    let emptied = all_sites.iter().filter(|site| site.live.blocks == 0);
    let residence = residence_by_site(heap);
    let at_peak = snapshot.peak().map(|peak| {
        let sites = peak.tally().sites.iter();
        HashMap::<_, _>::from_iter(sites.map(|site| (site.stack, site.live)))
    });
    let churn = snapshot.churn().into_iter().flat_map(|tally| &tally.sites);
    let churn: HashMap<_, _> = churn.map(|(stack, turnover)| (*stack, turnover)).collect();
    let sites = snapshot.tally().sites.iter().chain(emptied).map(|site| {
        let allocated = ever_allocated(&heap.stacks, site.stack);
        let figures = SiteTotals {
            allocated_bytes: allocated.bytes,
            allocations: allocated.blocks,
            live: site.live.into(),
            churn: churn.get(&site.stack).map(|&turnover| turnover.into()),
            heap: heaps.title_of(site.stack),
            large_blocks: residence.get(&site.stack).copied(),
            peak: (at_peak.as_ref())
                .map(|held| held.get(&site.stack).copied().unwrap_or_default().into()),
        };
        Site::new(figures, table, 0, site.stack)
    });
    let site_index: HashMap<_, usize> = snapshot.tally().stacks().zip(0..).collect();
    let retained_by_kind = snapshot.retained_by_kind(None);
    let types = snapshot.by_type(None).iter().map(|usage| {
        let sites = usage.tally.sites.iter().map(|site| SiteOfType {
            live: site.live.into(),
            site: site_index.get(&site.stack).copied(),
        });
        TypeDetails {
            totals: usage.into(),
            retained_bytes: retained_by_kind.map(|retained| retained[usage.kind as usize]),
            sites: sites.collect(),
        }
    });
    let generations = Generation::ALL.map(|generation| {
        let ages = Thresholds::at(heap.moment).ages(generation);
        let types = snapshot.by_type(Some(generation));
        GenerationTotals {
            live: super::sections::total(types).into(),
            from_seconds: ages.start.as_secs_f64(),
            name: generation.name(),
            to_seconds: (ages.end != Duration::MAX).then_some(ages.end.as_secs_f64()),
            types: types.iter().map(TypeTotals::from).collect(),
        }
    });
    Document::new(&head)
        .list("threads", &heap.threads)
        .list("heaps", named_heaps)
        .list("sites", sites)
        .list("types", types)
        .list("generations", generations)
        .list("frames", table.all().iter().map(Frame::from))
        .finish()
}

pub fn diff(diff: &DiffData) -> String {
    let (snapshots, tables) = (diff.snapshots(), diff.tables());
    let processes = snapshots.map(|side| side.state().process.as_deref());
    let processes = processes.before.zip(processes.after);
    let head = DiffHead {
        advice: diff.advice(),
        after: Summary::of(&snapshots.after),
        before: Summary::of(&snapshots.before),
        change: diff.delta().into(),
        kind: "diff",
        matched_by: match diff.relation() {
            Relation::SameRun => "stack",
            Relation::SameBuild => "line",
            Relation::OtherBuild => "function",
        },
        process: processes.map(|(before, after)| process::change(before, after)),
        references: references::change(diff),
        survivors: diff.survivor_tally().map(|tally| tally.total.into()),
        version: VERSION,
    };
    // The frames of `after` come first; those of `before` follow unless they are the same.
    let (before, after) = (tables.before, tables.after);
    let is_after = |table| std::ptr::eq(table, after);
    let more_frames = if is_after(before) { &[] } else { before.all() };
    let frames = after.all().iter().chain(more_frames);

    let sites = diff.changes().iter().map(|change| {
        let figures = SiteChange {
            blocks: change.delta().blocks,
            blocks_after: change.usage.after.blocks,
            bytes: change.delta().bytes,
            bytes_after: change.usage.after.bytes,
        };
        let table = *tables.get(change.side);
        let first_id = if is_after(table) {
            0
        } else {
            after.all().len()
        };
        Site::new(figures, table, first_id, change.stack)
    });
    let survivors = diff.survivor_tally().map_or(&[][..], |tally| &tally.sites);
    let survivors = survivors
        .iter()
        .map(|site| Site::new(Amount::from(site.live), after, 0, site.stack));
    let types = diff.type_changes().iter().map(|change| TypeChange {
        change: change.delta().into(),
        certain: change.is_known && !change.has_guesses,
        known: change.is_known,
        name: &change.name,
    });
    Document::new(&head)
        .list("sites", sites)
        .list("survivor_sites", survivors)
        .list("types", types)
        .list("frames", frames.map(Frame::from))
        .finish()
}

/// An object that is still open for more lists. Each item is written on its own line as soon as it
/// is made, so that they are never all in memory at once.
struct Document(String);

impl Document {
    fn new(head: &impl Serialize) -> Self {
        let mut text = json::to_string(head);
        text.pop();
        Self(text)
    }

    fn list(mut self, key: &str, items: impl IntoIterator<Item: Serialize>) -> Self {
        self.0 += &format!(",\n\"{key}\":[");
        for (index, item) in items.into_iter().enumerate() {
            self.0 += if index == 0 { "\n" } else { ",\n" };
            self.0 += &json::to_string(&item);
        }
        self.0 += "]";
        self
    }

    fn finish(self) -> String {
        self.0 + "}\n"
    }
}

/// A `Usage` or a `Delta`, whose own fields are in the order that they compare in.
#[derive(Clone, Copy, Serialize)]
struct Amount<N = u64> {
    blocks: N,
    bytes: N,
}

impl From<Usage> for Amount {
    fn from(Usage { bytes, blocks }: Usage) -> Self {
        Self { blocks, bytes }
    }
}

impl From<Delta> for Amount<i64> {
    fn from(Delta { bytes, blocks }: Delta) -> Self {
        Self { blocks, bytes }
    }
}

#[derive(Serialize)]
struct HeapTotals<'a> {
    cached_bytes: u64,
    misuses: Vec<Site<'a, MisuseCount>>,
    name: &'a str,
    reserved_bytes: u64,
    used_blocks: u64,
    used_bytes: u64,
}

#[derive(Serialize)]
struct MisuseCount {
    count: u64,
    kind: &'static str,
}

#[derive(Serialize)]
struct SiteTotals<'a> {
    allocated_bytes: u64,
    allocations: u64,
    #[serde(flatten)]
    live: Amount,
    churn: Option<ChurnTotals>,
    heap: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    large_blocks: Option<Residence>,
    peak: Option<Amount>,
}

#[derive(Serialize)]
struct TypeTotals<'a> {
    #[serde(flatten)]
    live: Amount,
    guessed_blocks: u64,
    known: bool,
    name: &'a str,
}

impl<'a> From<&'a TypeUsage> for TypeTotals<'a> {
    fn from(usage: &'a TypeUsage) -> Self {
        Self {
            live: usage.tally.total.into(),
            guessed_blocks: usage.guessed_blocks,
            known: usage.is_known,
            name: &usage.name,
        }
    }
}

#[derive(Serialize)]
struct TypeDetails<'a> {
    #[serde(flatten)]
    totals: TypeTotals<'a>,
    retained_bytes: Option<u64>,
    sites: Vec<SiteOfType>,
}

#[derive(Serialize)]
struct SiteOfType {
    #[serde(flatten)]
    live: Amount,
    site: Option<usize>,
}

#[derive(Serialize)]
struct GenerationTotals<'a> {
    #[serde(flatten)]
    live: Amount,
    from_seconds: f64,
    name: &'a str,
    to_seconds: Option<f64>,
    types: Vec<TypeTotals<'a>>,
}

#[derive(Serialize)]
struct DiffHead<'a> {
    advice: Option<&'a str>,
    after: Summary<'a>,
    before: Summary<'a>,
    #[serde(flatten)]
    change: Amount<i64>,
    kind: &'a str,
    matched_by: &'a str,
    process: Option<process::Change>,
    references: Option<references::Change<'a>>,
    survivors: Option<Amount>,
    version: u32,
}

#[derive(Serialize)]
struct SiteChange {
    blocks: i64,
    blocks_after: u64,
    bytes: i64,
    bytes_after: u64,
}

#[derive(Serialize)]
struct TypeChange<'a> {
    #[serde(flatten)]
    change: Amount<i64>,
    certain: bool,
    known: bool,
    name: &'a str,
}
