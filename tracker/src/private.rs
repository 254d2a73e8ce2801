//! What the macros expand to, and what the viewer and the code that it injects share with the
//! library. It promises no compatibility.

use heaplens_analysis::snapshot::SnapshotData;
#[cfg(all(
    target_os = "linux",
    target_env = "gnu",
    not(target_feature = "crt-static")
))]
pub use heaplens_recorder::record::native;
pub use heaplens_recorder::record::{Interposer, enable_quarantine, is_installed};

pub use crate::config::size::parse as parse_size;
pub use crate::config::text_file::read as read_text;
pub use crate::config::values::{check_period, duration as parse_duration};
pub use crate::config::variables::{
    HEAPLENS_BLOCK_LOG, HEAPLENS_CACHE_DIR, HEAPLENS_DIR, HEAPLENS_JOURNAL,
    HEAPLENS_SNAPSHOT_AT_PEAK, HEAPLENS_SNAPSHOT_TREND, HEAPLENS_SUPPRESSIONS, HEAPLENS_TOKEN,
};
pub use crate::evidence::{Caller, INJECTED_BUILD_FOLDER};
pub use crate::leak_test::{Returned, Test, Value, injected};
pub use crate::monitor::folder::{DEFAULT_MAX_DISK, Folder};
pub use crate::monitor::log::Log;
pub use crate::monitor::pace::Pace;
pub use crate::monitor::request::request_file;
#[cfg(feature = "remote")]
pub use crate::remote::endpoint::SNAPSHOT_PATH;
pub use crate::suppress::accepted::{ACCEPTED_FILE, Accepted, blamed_function};
pub use crate::suppress::validate as validate_suppressions;

#[cfg(fuzzing)]
#[path = "fuzzing.rs"]
pub mod fuzzing;

/// What the snapshot is a view of.
pub fn data_of(snapshot: &crate::Snapshot) -> &SnapshotData {
    &snapshot.0
}
