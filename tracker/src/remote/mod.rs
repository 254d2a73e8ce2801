//! Metrics, profiles and snapshots to serve from the program's own HTTP server.
//!
//! [`Monitor::listen`](crate::Monitor::listen) serves the same without a server of your own. Each
//! function covers the whole process and blocks, a capture perhaps for seconds, so an async server
//! should call it where blocking is allowed. Only one capture runs at a time.
//!
//! ```
//! # use with_tracker as _;
//! use heaplens::remote;
//!
//! /// The content type and the body.
//! fn respond(path: &str) -> Result<(&str, Vec<u8>), heaplens::Error> {
//!     Ok(match path {
//!         "/debug/pprof/heap" => (remote::BINARY_CONTENT_TYPE, remote::heap_profile()?),
//!         _ => (remote::METRICS_CONTENT_TYPE, remote::metrics().into_bytes()),
//!     })
//! }
//! assert!(respond("/metrics")?.1.starts_with(b"# HELP heaplens_heap_bytes"));
//! # Ok::<(), heaplens::Error>(())
//! ```

pub(crate) mod endpoint;

use std::time::Duration;

use heaplens_analysis::export;
use heaplens_analysis::export::out_of_memory;
use heaplens_analysis::export::pprof::DefaultSampleType;
use heaplens_analysis::snapshot::OutOfMemory;
use heaplens_inspect::{THIS_PROCESS, capture, os};

use crate::snapshot::budget;
use crate::{Capture, Error, render};

/// The `Content-Type` of [`metrics`].
///
/// ```
/// assert!(heaplens::remote::METRICS_CONTENT_TYPE.starts_with("text/plain"));
/// ```
pub const METRICS_CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
/// The `Content-Type` of profiles and snapshots. Scrapers refuse others.
///
/// ```
/// assert_eq!(heaplens::remote::BINARY_CONTENT_TYPE, "application/octet-stream");
/// ```
pub const BINARY_CONTENT_TYPE: &str = "application/octet-stream";

/// For `/metrics`: each [`Counter`](crate::Counter) that is known, in Prometheus's text format. It
/// takes no snapshot, and reads no debug info.
///
/// If the process's limit on memory leaves too little, it is one line that starts with `# `.
///
/// ```
/// # use with_tracker as _;
/// heaplens::Monitor::count_requests(7);
/// assert!(heaplens::remote::metrics().contains("\nheaplens_requests_total 7\n"));
/// ```
#[must_use]
pub fn metrics() -> String {
    render::string_or(out_of_memory::COMMENT, try_metrics)
}

/// Call it inside `own_memory`.
fn try_metrics() -> Result<String, OutOfMemory> {
    let for_regions = || os::resources::mapping_count().unwrap_or(0) * 600;
    THIS_PROCESS.require_memory(|| budget::cost_of_sample() + for_regions())?;
    Ok(export::metrics::text(&capture::counters(), capture::gaps()))
}

/// For `/debug/pprof/heap`: a [profile](crate::Snapshot::to_pprof) that opens on live bytes.
///
/// ```
/// # use with_tracker as _;
/// assert!(heaplens::remote::heap_profile()?.starts_with(&[0x1f, 0x8b])); // It is gzipped already.
/// # Ok::<(), heaplens::Error>(())
/// ```
///
/// # Errors
///
/// If no [`Tracker`](crate::Tracker) is the global allocator, or too little memory is left.
pub fn heap_profile() -> Result<Vec<u8>, Error> {
    Ok(render::copy(&budget::profile(DefaultSampleType::Live)?)?)
}

/// For `/debug/pprof/allocs`: the same profile, opening on all bytes ever allocated.
///
/// ```
/// # use with_tracker as _;
/// assert!(heaplens::remote::allocs_profile()?.starts_with(&[0x1f, 0x8b]));
/// # Ok::<(), heaplens::Error>(())
/// ```
///
/// # Errors
///
/// As [`heap_profile`].
pub fn allocs_profile() -> Result<Vec<u8>, Error> {
    Ok(render::copy(&budget::profile(
        DefaultSampleType::Allocated,
    )?)?)
}

/// For `/snapshot`: the contents of a snapshot file, without references. If memory is short, types
/// and then names are left out.
///
/// ```
/// # let _folder = with_tracker::ScratchFolder::enter();
/// let _table = vec![0u8; 100_000];
/// std::fs::write("download.heaplens", heaplens::remote::snapshot()?).unwrap();
/// assert!(heaplens::Snapshot::load("download.heaplens")?.bytes() >= 100_000);
/// # Ok::<(), heaplens::Error>(())
/// ```
///
/// # Errors
///
/// As [`heap_profile`].
pub fn snapshot() -> Result<Vec<u8>, Error> {
    Ok(render::copy(&snapshot_file(false)?)?)
}

fn snapshot_file(references: bool) -> Result<Vec<u8>, Error> {
    let capture = Capture::new().label("download");
    Ok(budget::snapshot(capture, references, Duration::MAX, || {})?.bytes)
}
