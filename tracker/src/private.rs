//! For heaplens's own macros, viewer and tests. Outside the compatibility promise.

use std::sync::atomic::Ordering;

pub use heaplens_analysis::export::escape::{printable, shortened};
pub use heaplens_analysis::export::listing::short_path;
pub use heaplens_analysis::export::refusal::is_refused_export;
pub use heaplens_analysis::export::wording::{count, counted, size};
pub use heaplens_analysis::model::file::read_snapshot;
pub use heaplens_inspect::os::signal::send_signal;
use heaplens_recorder::record;
#[cfg(all(
    target_os = "linux",
    target_env = "gnu",
    not(target_feature = "crt-static")
))]
pub use heaplens_recorder::record::native;
pub use heaplens_recorder::record::use_fresh_blocks;

#[cfg(feature = "__viewer")]
pub use crate::browse::{View, show};
pub use crate::config::size::parse as parse_size;
pub use crate::config::text_file::read as read_text;
pub use crate::evidence::journal::JOURNAL_VARIABLE;
#[cfg(feature = "__viewer")]
pub use crate::foreign_file::{decode_snapshot, symbolize};
pub use crate::leak_test::{Returned, Test, Value};
#[cfg(feature = "remote")]
pub use crate::remote::endpoint::SNAPSHOT_PATH;
pub use crate::render::write_atomically;
#[cfg(feature = "__viewer")]
pub use crate::survey::{
    About, BlockFacts, FrameFacts, LinkFacts, OwnerFacts, References, StackFacts, Survey,
};

#[cfg(fuzzing)]
#[path = "fuzzing.rs"]
pub mod fuzzing;

/// Copies the stored return addresses of a live block, innermost first and 0 for a gap, and
/// returns how many there are. Does not allocate.
pub fn recorded_stack(block: *const u8, addresses: &mut [usize]) -> Option<usize> {
    record::stack_of_block(block as usize, addresses)
}

/// What the snapshot is a view of.
pub fn data_of(snapshot: &crate::Snapshot) -> &heaplens_analysis::snapshot::SnapshotData {
    &snapshot.0
}

/// The reverse of [`data_of`].
pub fn snapshot_of(data: heaplens_analysis::snapshot::SnapshotData) -> crate::Snapshot {
    crate::Snapshot(data)
}

/// Why the snapshot has no heap of this name, if it has none.
pub fn complaint_about_heap(snapshot: &crate::Snapshot, name: &str) -> Option<String> {
    snapshot.0.state().stacks.heaps.complaint_about(name)
}

/// What the sites that grew did so by, but for blocks that have only moved to another stack.
#[cfg(feature = "__viewer")]
pub fn growth_of(diff: &crate::Diff) -> u64 {
    let of_sites: u64 = diff.sites().map(|site| site.bytes().max(0) as u64).sum();
    let heaps = diff.0.snapshots().map(|it| (it.state(), it.block_types()));
    // What is lost has taken the place of nothing.
    let lost = diff.0.snapshots().map(|it| {
        Some(
            it.unheld()
                .filter(|_| it.proves_loss())?
                .unreachable()
                .bytes,
        )
    });
    let newly_lost = lost
        .after
        .zip(lost.before)
        .map_or(0, |(after, before)| after.saturating_sub(before));
    of_sites
        .min(record::own_memory(|| {
            heaplens_analysis::moved::unmatched_bytes(heaps)
        }))
        .max(newly_lost)
}

/// Whether this is the line that a snapshot or a diff prints when it has no room for its report.
pub fn is_refusal_to_print(text: &str) -> bool {
    text == heaplens_inspect::capture::CaptureError::OutOfMemory.to_string()
}

/// How much memory the recorder has mapped.
pub fn own_bytes() -> u64 {
    record::own_bytes()
}

/// How many stacks the fast unwinder has left to the system's.
pub fn fallback_unwinds() -> u64 {
    record::STATUS.fallback_unwinds.load(Ordering::Relaxed) as u64
}

/// How long the latest capture with references held other threads up.
pub fn last_pause() -> std::time::Duration {
    heaplens_inspect::capture::last_pause()
}

/// Counters, address maps, timelines and diagnoses.
#[cfg(feature = "__viewer")]
pub mod monitor {
    pub use heaplens_analysis::diagnosis::verdict::{Diagnosis, Growth, Kind, Limit, ResponseTime};
    pub use heaplens_analysis::export::diagnosis::{
        findings_text, json as diagnosis_json, text as diagnosis_text,
    };
    pub use heaplens_analysis::memory::{Group, Part, group_changes, groups, parts};
    pub use heaplens_analysis::model::address_map::{Region, RegionKind};
    pub use heaplens_analysis::model::counters::{
        ALL as ALL_COUNTERS, Counters, Description, OtherProcess, ProcessState, Unit, describe,
    };
    pub use heaplens_analysis::model::timeline::{
        EXTENSION, End, Phase, Run, Sample, SiteFrame, SiteLevel, SnapshotEvent, Timeline,
    };

    pub use crate::monitor::request::asking::{request_references, request_snapshot};
    pub use crate::monitor::variables::values::duration as parse_duration;
    pub use crate::monitor::watch::Watch;
    pub use crate::runs::{Runs, diagnose, load_runs, load_timeline};

    /// The counters, other processes and address map of a snapshot, if it has them.
    pub fn process_state(snapshot: &crate::Snapshot) -> Option<&ProcessState> {
        snapshot.0.state().process.as_deref()
    }
}
