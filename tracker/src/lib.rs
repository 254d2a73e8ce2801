//! Finds memory leaks: is the program leaking, where was that memory allocated, and who holds it?
//!
//! Install the [`Tracker`], then compare two [`Snapshot`]s:
//!
//! ```
//! #[global_allocator]
//! static ALLOC: heaplens::Tracker = heaplens::Tracker::system();
//!
//! fn main() {
//!     let before = heaplens::snapshot();
//!     std::hint::black_box(vec![0u8; 1000].leak());
//!     let diff = heaplens::snapshot().diff(&before);
//!     assert_eq!((diff.bytes(), diff.blocks()), (1000, 1));
//!     println!("{diff}"); // largest growth first, your own line on top
//! }
//! ```
//!
//! | To learn | Use |
//! |---|---|
//! | what grew, and where it was allocated | [`snapshot()`], [`Diff`] |
//! | who holds it | [`Capture::references`] |
//! | whether a test loses memory | [`macro@test`] |
//! | whether growth is a leak or a cache | [`check()`] |
//! | which kind of growth a long run has | [`Monitor`] |
//! | what a piece of code allocates | [`measure`], [`Scope`] |

#![deny(unsafe_code)]
#![warn(missing_docs)]
#![cfg(feature = "tracking")]

mod analysis;
mod browse;
mod capture;
mod check;
mod control;
mod debuginfo;
mod diff;
mod entry;
mod error;
mod evidence;
mod export;
mod foreign_file;
mod frame;
mod gaps;
mod holders;
mod instance;
mod leak_test;
mod model;
mod monitor;
mod os;
mod own;
mod record;
mod report;
mod runs;
mod scope;
mod site;
mod size;
mod snapshot;
mod suppress;
mod survey;
mod take;
#[cfg(test)]
mod tests;
mod text_file;
mod types;

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;

pub use capture::counters::reported::{AllocatorFigures, set_allocator_figures};
pub use check::{Check, check};
pub use control::{is_paused, pause, resume, untracked};
pub use diff::Diff;
pub use error::Error;
pub use frame::Frame;
pub use gaps::Gaps;
pub use holders::{Cycle, Reachability, Reference, ReferenceKind, RootPath, Suspect};
pub use instance::{Instance, Thread};
pub use model::counters::Counter;
pub use model::outcome::{Resource, Verdict};
pub use monitor::Monitor;
pub use record::Tracker;
pub use report::{Finding, Report};
pub use scope::{Scope, ScopeGuard, Usage, measure};
pub use site::{Site, SiteChange};
pub use snapshot::Snapshot;
pub use take::{Capture, snapshot};
pub use types::{Generation, Type, TypeChange};

/// A test that fails if it loses memory, or allocates more than its limits.
///
/// The body runs once, in a [`Scope`] of its own, so other tests may run at the same time. A block
/// is lost if it is still live at the end and nothing points to it: what a static or a
/// thread-local holds passes. The test binary needs a [`Tracker`] as its allocator.
///
/// It goes with `Result`, `#[should_panic]` and, above or below it, `#[tokio::test]`.
///
/// | Option | The test fails if |
/// |---|---|
/// | `max_peak = "1 MiB"` | more bytes were live at once |
/// | `max_allocations = 100` | it allocated more blocks |
/// | `max_allocated = "10 MB"` | it allocated more bytes in all |
/// | `baseline` | one of those figures grew past the file that `HEAPLENS_UPDATE_BASELINES=1` wrote |
/// | `tolerance = "5%"` | the same, by more than this; 10% by default |
/// | `strict` | any block outlives it, lost or not |
/// | `repeat`, `repeat = 50_000` | [`check()`] of its body, for at most so many iterations, does not pass |
///
/// `suppress = "PATTERN"` and `suppressions = "FILE"` excuse known leaks, in LeakSanitizer's
/// format. `crate = path` names this crate where it is renamed or re-exported.
///
/// Where there is no heap graph, as on macOS and Windows, limits and `repeat` work, and blocks
/// that outlive a test give one notice and no failure.
///
/// ```standalone_crate,test_harness
/// #[global_allocator]
/// static ALLOC: heaplens::Tracker = heaplens::Tracker::system();
///
/// #[heaplens::test(max_peak = "1 KiB", max_allocations = 1)]
/// fn joining_allocates_once() {
///     assert_eq!(["a", "b"].join(", "), "a, b");
/// }
/// ```
pub use heaplens_macros::test;
