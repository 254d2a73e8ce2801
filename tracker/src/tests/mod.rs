//! Tests of the views, on made-up heaps.

mod diffs;
mod exports;
mod files;
mod graph_files;
pub(crate) mod graphs;
pub(crate) mod heaps;
mod holders;
#[cfg(feature = "remote")]
mod pprof;
mod suspects;
mod text;

use heaplens_analysis::model::file::Stored;
use heaplens_analysis::snapshot::SnapshotData;
use heaplens_inspect::THIS_PROCESS;

use crate::Snapshot;

#[test]
#[should_panic(expected = "static ALLOC: heaplens::Tracker = heaplens::Tracker::system();")]
fn a_snapshot_without_the_tracker_gives_the_line_to_add() {
    let _ = crate::snapshot();
}

fn snapshot(stored: Stored) -> Snapshot {
    Snapshot(SnapshotData::from_stored(&THIS_PROCESS, stored))
}
