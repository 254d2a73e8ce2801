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
//! | who has a pool's or an arena's blocks | [`macro@allocator`], [`Heap`] |
//! | what C code allocates | [`track_native!`] |
//!
//! The examples leave the allocator line out. Those that need types and lines load a saved snapshot:
//!
//! | Snapshot | Of a program in which |
//! |---|---|
//! | `club` | `static SESSIONS: HashMap<u64, Session>` gained 30 sessions, and two `Rc<Member>`s own each other |
//! | `shop` | a catalogue of 50,000 bytes was freed, and a thread leaked 100 blocks of 200 bytes |
//! | `pantry` | the heaps `pages` and `jars` are marked, and C's `malloc` is tracked |
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `tracking` | yes | the tracker and all that reads it; without it only the marks are left, and do nothing |
//! | `flamegraph` | yes | SVG flamegraphs |
//! | `remote` | yes | pprof profiles, Prometheus metrics and the HTTP endpoint |
//! | `global-allocator` | no | the allocator line, in each program that names this crate; for a dev-dependency |
//! | `allocator-api2` | no | `Heap::mark` |

#![deny(unsafe_code)]
#![warn(missing_docs)]
#![cfg_attr(not(feature = "tracking"), allow(rustdoc::broken_intra_doc_links))]

/// Puts items under one condition. With this name and form, rustfmt finds the modules inside.
macro_rules! cfg_if {
    (if #[cfg($condition:meta)] { $($item:item)* }) => { $(#[cfg($condition)] $item)* };
}

/// Implements `Debug` with the values of some of the type's methods.
#[cfg(feature = "tracking")]
macro_rules! impl_debug {
    ($type:ident$(<$lifetime:lifetime>)?: $($method:ident),*) => {
        impl std::fmt::Debug for $type$(<$lifetime>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($type))
                    $(.field(stringify!($method), &self.$method()))*
                    .finish_non_exhaustive()
            }
        }
    };
}

mod marks;

cfg_if! {
    if #[cfg(feature = "tracking")] {
        mod check;
        #[allow(missing_docs)] // Parts are public only through `__private`.
        mod config;
        mod entry;
        mod error;
        mod evidence;
        mod fail;
        mod injected_scope;
        mod leak_test;
        mod loss;
        mod monitor;
        mod render;
        mod report;
        mod scope;
        mod snapshot;
        mod suppress;
        mod tracking;
        mod wait;

        #[doc(hidden)]
        #[path = "private.rs"]
        pub mod __private;
        #[cfg(feature = "remote")]
        pub mod remote;
        #[cfg(test)]
        mod tests;
    }
}

#[cfg(feature = "allocator-api2")]
pub use marks::Marked;
#[doc(hidden)]
pub use marks::expansion as __marks;
pub use marks::{Heap, HeapBlock};
#[cfg(feature = "tracking")]
pub use {
    check::{Check, check},
    config::size_argument::Size,
    error::Error,
    heaplens_analysis::graph::best_paths::Reachability,
    heaplens_analysis::model::counters::Counter,
    heaplens_analysis::model::heaps::MisuseKind,
    heaplens_analysis::model::outcome::{Resource, Verdict},
    heaplens_inspect::capture::counters::reported::{AllocatorFigures, set_allocator_figures},
    heaplens_recorder::record::Tracker,
    monitor::Monitor,
    report::{Finding, Report},
    scope::{Scope, ScopeGuard, Usage, measure},
    snapshot::{
        Await, Capture, Churn, ChurnSite, Cycle, Diff, Frame, Gaps, Generation, HeapUsage,
        Instance, Misuse, Peak, Reference, ReferenceKind, RootPath, Site, SiteChange, Snapshot,
        Suspect, TaskChange, TaskGroup, TaskState, TaskVariable, Thread, Type, TypeChange, Waste,
        WasteKind, snapshot,
    },
    tracking::{is_paused, pause, resume, start_sampling, untracked},
};

#[cfg(feature = "global-allocator")]
#[global_allocator]
static ALLOCATOR: Tracker = Tracker::system();

/// `heaplens_snapshot` under a short path: in Rust code gdb knows functions only by their paths.
#[cfg(feature = "tracking")]
extern "C" fn debugger_snapshot() -> std::ffi::c_int {
    std::hint::black_box(entry::take_snapshot())
}

/// Marks a function that hands out memory, so that the block belongs to its caller.
///
/// With `heap = "NAME"` the value that it returns is a block of that [`Heap`], until a
/// [`deallocator`](macro@deallocator) takes it back. The value is a `Vec`, `String`, `Box`,
/// reference, `NonNull` or raw pointer, an `Option` or `Result` of one, or another [`HeapBlock`].
///
/// A pointer's size comes from a parameter that is a `Layout` or is named `size` or `bytes`, else
/// from one that counts elements and is named `len`, `count`, `capacity` or `n`, else from its
/// type. `size = EXPRESSION` gives the bytes where that would be wrong.
///
/// Without a heap it marks a plain wrapper: what the function allocates shows at its caller.
///
/// ```
/// # use with_tracker as _;
/// #[derive(Default)]
/// struct Pool(Vec<Vec<u8>>);
///
/// impl Pool {
///     #[heaplens::allocator(heap = "buffers")]
///     fn take(&mut self) -> Vec<u8> {
///         self.0.pop().unwrap_or_else(|| Vec::with_capacity(4096))
///     }
///
///     #[heaplens::deallocator(heap = "buffers")]
///     fn give(&mut self, buffer: Vec<u8>) {
///         self.0.push(buffer);
///     }
/// }
///
/// let mut pool = Pool::default();
/// let buffer = pool.take();
/// assert_eq!(heaplens::snapshot().heap("buffers").bytes(), 4096);
/// pool.give(buffer);
/// assert_eq!(heaplens::snapshot().heap("buffers").bytes(), 0);
/// ```
pub use heaplens_macros::allocator;
/// Marks a function that takes back a block of the [`Heap`] `heap = "NAME"`.
///
/// The block is its one parameter that is not a number or a `Layout`, or else `self`, as in a
/// guard's `drop`. `block = EXPRESSION` names another. A `Vec`, `String` or `Box` that the heap never
/// handed out joins its cache.
///
/// ```
/// # use with_tracker as _;
/// #[heaplens::deallocator(heap = "buffers", block = buffer)]
/// fn give(pool: &mut Vec<Vec<u8>>, buffer: Vec<u8>) {
///     pool.push(buffer);
/// }
///
/// let mut pool = Vec::new();
/// give(&mut pool, Vec::with_capacity(4096));
/// assert_eq!(heaplens::snapshot().heaps().next().unwrap().cached_bytes(), 4096);
/// ```
pub use heaplens_macros::deallocator;
/// A test that fails if it loses memory, or allocates more than its limits.
///
/// The body runs once, in a [`Scope`] of its own, so other tests may run at the same time. A block
/// is lost if it is still live at the end and nothing points to it: what a static or a
/// thread-local owns passes. The test binary needs a [`Tracker`] as its allocator.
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
/// format. `heap = "NAME"` limits the search for leaks to one [`Heap`]. `crate = path` names this
/// crate where it is renamed or re-exported.
///
/// Where there is no heap graph, as on a 32-bit system, limits and `repeat` work. A test that
/// leaves blocks behind is named as not checked, and does not fail.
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
#[cfg(feature = "tracking")]
pub use heaplens_macros::test;
