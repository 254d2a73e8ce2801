//! Switching tracking off and on, or down to a sample.

use heaplens_recorder::record::{self, STATUS};

use crate::config::size;
use crate::{Error, Size};

/// Stops recording new blocks, on every thread, until [`resume`].
///
/// Blocks that are recorded already stay right: they follow a `realloc` and go when they are
/// freed. Every later snapshot says that it may lack blocks.
///
/// ```
/// # use with_tracker as _;
/// let before = heaplens::snapshot();
/// heaplens::pause();
/// let table = vec![0u8; 1 << 20];
/// heaplens::resume();
/// assert_eq!(heaplens::snapshot().diff(&before).bytes(), 0);
/// # drop(table);
/// ```
pub fn pause() {
    STATUS.set_paused(true);
}

/// Records new blocks again after [`pause`]. Pauses do not nest: one call ends any number.
///
/// ```
/// # use with_tracker as _;
/// heaplens::pause();
/// heaplens::resume();
/// let (_table, usage) = heaplens::measure(|| vec![0u8; 100]);
/// assert_eq!(usage.live_bytes(), 100);
/// ```
pub fn resume() {
    STATUS.set_paused(false);
}

/// Whether [`pause`] is in force.
///
/// ```
/// # use with_tracker as _;
/// assert!(!heaplens::is_paused());
/// heaplens::pause();
/// assert!(heaplens::is_paused());
/// ```
pub fn is_paused() -> bool {
    STATUS.is_paused()
}

/// Runs `work`, and leaves the blocks that it allocates on this thread out of every snapshot.
///
/// Other threads are tracked as usual. A hidden block that is later grown outside the closure is
/// tracked from then on.
///
/// ```
/// # use with_tracker as _;
/// let before = heaplens::snapshot();
/// let fixture = heaplens::untracked(|| vec![0u8; 1 << 20]);
/// assert_eq!(heaplens::snapshot().diff(&before).bytes(), 0);
/// # drop(fixture);
/// ```
pub fn untracked<R>(work: impl FnOnce() -> R) -> R {
    record::unlisted(work)
}

/// From now on records only about one block for every `interval` allocated, such as `"512 KiB"`,
/// which is cheap enough for production. `HEAPLENS_SAMPLE` does the same from the start.
///
/// Totals, sites and types become unbiased estimates, and reports say so. Instances are the sampled
/// blocks alone. What a [`Scope`](crate::Scope) allocates is still recorded in full. References,
/// leak tests and checks are refused, and the marks of custom allocators are ignored. It lasts
/// until the process ends.
///
/// # Errors
///
/// If `interval` is no size from 1 B to 1 GiB, or another one is in force already.
///
/// ```
/// # use with_tracker as _;
/// heaplens::start_sampling("4 KiB")?;
/// let rows = vec![vec![0u8; 1000]; 10_000];
/// let heap = heaplens::snapshot();
/// assert!((8_000_000..12_000_000).contains(&heap.sites().next().unwrap().bytes()));
/// assert_eq!(heap.gaps().sample_interval(), Some(4096));
/// # drop(rows);
/// # Ok::<(), heaplens::Error>(())
/// ```
pub fn start_sampling(interval: impl Size) -> Result<(), Error> {
    record::own_memory(|| {
        let text = interval.to_string();
        sample_every(&text)
            .map_err(|cause| Error::other(format!("cannot sample every {text:?}: {cause}")))
    })
}

pub(crate) fn sample_every(text: &str) -> Result<(), String> {
    match size::parse(text)? {
        bytes @ 1..=heaplens_common::sampling::MAX_INTERVAL => record::start_sampling(bytes)
            .map_err(|other| format!("the heap is already sampled every {other} bytes")),
        _ => Err("the interval must be from 1 B to 1 GiB".to_owned()),
    }
}
