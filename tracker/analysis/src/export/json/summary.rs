//! What a snapshot is and covers.

use std::time::UNIX_EPOCH;

use serde::Serialize;

use super::{ChurnTotals, PeakTotals, process, references};
use crate::model::heap::Gaps;
use crate::snapshot::SnapshotData;

/// The keys that can be skipped are those of a snapshot's own document, which a diff's `before` and
/// `after` lack.
#[derive(Default, Serialize)]
pub(super) struct Summary<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<Option<&'a str>>,
    pub blocks: u64,
    pub born_after: Option<u64>,
    pub bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub churn: Option<Option<ChurnTotals>>,
    pub counts_cached: bool,
    pub covers: &'a str,
    pub estimated: bool,
    pub gaps: Gaps,
    pub heap: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<&'a str>,
    pub label: Option<&'a str>,
    pub number: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak: Option<Option<PeakTotals<'a>>>,
    pub pid: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<Option<process::State<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub references: Option<Option<references::State<'a>>>,
    /// A string, because many readers round numbers to 53 bits.
    pub run: String,
    pub scope: Option<CoveredScope<'a>>,
    pub thread: Option<u64>,
    pub tracks_native: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub type_advice: Option<Option<&'a str>>,
    pub unix_seconds: f64,
    pub uptime_seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u32>,
}

#[derive(Serialize)]
pub(super) struct CoveredScope<'a> {
    id: u64,
    name: Option<&'a str>,
}

impl<'a> Summary<'a> {
    pub fn of(snapshot: &'a SnapshotData) -> Self {
        let (heap, coverage) = (snapshot.state(), snapshot.coverage());
        let (moment, heaps) = (heap.moment, &heap.stacks.heaps);
        let unix_time = moment.time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let heap_name = |choice| heaps.name_of_choice(choice).unwrap_or("");
        Self {
            blocks: snapshot.tally().total.blocks,
            born_after: coverage.born_after.map(|epoch| u64::from(epoch) + 1),
            bytes: snapshot.tally().total.bytes,
            counts_cached: coverage.counts_cached,
            covers: match (coverage.born_after, coverage.scope, coverage.family) {
                (Some(_), ..) => "survivors",
                (_, Some(_), _) => "scope",
                (.., Some(_)) => "threads",
                _ => "process",
            },
            estimated: heap.gaps.sample_interval != 0,
            gaps: heap.gaps,
            heap: coverage.heap.map(heap_name),
            label: heap.label.as_deref(),
            number: u64::from(moment.epoch) + 1,
            pid: moment.process_id,
            run: format!("{:016x}", moment.run),
            scope: coverage.scope.map(|id| CoveredScope {
                id,
                name: heap.scope_name(id),
            }),
            thread: coverage.family,
            tracks_native: heaps.tracks_native(),
            unix_seconds: unix_time.as_secs_f64(),
            uptime_seconds: moment.uptime.as_secs_f64(),
            ..Self::default()
        }
    }
}
