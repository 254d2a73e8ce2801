//! A consistent image of the running process. `docs/architecture/heap-graph.md` describes the protocol.
//!
//! There are two ways to one. Linux can `clone` the process, which is quick however large it is.
//! Elsewhere a capture has to `copy` its memory, through `os::interface`.

mod known_heap;
mod lock;
mod ranges;
mod reallocs;
#[cfg_attr(
    all(target_os = "linux", not(heaplens_as_macos)),
    path = "clone/mod.rs"
)]
#[cfg_attr(any(not(target_os = "linux"), heaplens_as_macos), path = "copy/mod.rs")]
mod way;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use heaplens_analysis::model::heap::HeapState;
use heaplens_analysis::model::image::{Memory, RootAreas};
use heaplens_recorder::record;
pub use way::{bytes_of_c_code, references_available};

use super::{CaptureError, Threads};
use crate::os::KeepErrno;

/// How much is taken of a stack whose end is unknown.
const MAX_COROUTINE_STACK_BYTES: u64 = 256 << 10;
/// With more memory than this outside the heap, none is searched for references.
const MAX_SEARCHED_BYTES: u64 = 1 << 30;

static LAST_PAUSE_NANOS: AtomicU64 = AtomicU64::new(0);

/// How long the latest capture held other threads up.
pub fn last_pause() -> Duration {
    Duration::from_nanos(LAST_PAUSE_NANOS.load(Ordering::Relaxed))
}

fn note_pause(length: Duration) {
    LAST_PAUSE_NANOS.store(length.as_nanos() as u64, Ordering::Relaxed);
}

/// The live blocks, the roots and the memory of the process, all at one moment.
///
/// Other threads' captures wait until the memory is dropped, so that the addresses which one
/// handles never look like references to another.
#[inline(never)]
pub fn process_image(
    threads: Threads,
) -> Result<(HeapState, RootAreas, impl Memory), CaptureError> {
    super::require_tracker()?;
    let _errno = KeepErrno::new();
    record::own_memory(|| way::capture(threads))
}
