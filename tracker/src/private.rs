//! For heaplens's own macros, viewer and tests. Outside the compatibility promise.

use std::sync::atomic::Ordering;

use heaplens_recorder::record;
#[cfg(all(
    target_os = "linux",
    target_env = "gnu",
    not(target_feature = "crt-static")
))]
pub use heaplens_recorder::record::native;
pub use heaplens_recorder::record::use_fresh_blocks;

pub use crate::config::size::parse as parse_size;
pub use crate::config::text_file::read as read_text;
pub use crate::evidence::journal::JOURNAL_VARIABLE;
pub use crate::leak_test::{Returned, Test, Value};
pub use crate::monitor::folder::Folder;
pub use crate::monitor::log::Log;
pub use crate::monitor::pace::Pace;
pub use crate::monitor::request::request_file;
pub use crate::monitor::variables::check as check_settings;
pub use crate::monitor::variables::values::duration as parse_duration;
#[cfg(feature = "remote")]
pub use crate::remote::endpoint::SNAPSHOT_PATH;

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
