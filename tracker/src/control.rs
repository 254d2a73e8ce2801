//! Switching tracking off and on.

use crate::record::{self, STATUS};

/// Stops recording new blocks, on every thread, until [`resume`].
///
/// Blocks that are recorded already stay right: they follow a `realloc` and go when they are
/// freed. Every later snapshot says that it may lack blocks.
///
/// ```
/// # #[global_allocator]
/// # static ALLOC: heaplens::Tracker = heaplens::Tracker::system();
/// # fn main() {
/// let before = heaplens::snapshot();
/// heaplens::pause();
/// let table = vec![0u8; 1 << 20];
/// heaplens::resume();
/// assert_eq!(heaplens::snapshot().diff(&before).bytes(), 0);
/// # drop(table);
/// # }
/// ```
pub fn pause() {
    STATUS.set_paused(true);
}

/// Records new blocks again after [`pause`]. Pauses do not nest: one call ends any number.
pub fn resume() {
    STATUS.set_paused(false);
}

/// Whether [`pause`] is in force.
pub fn is_paused() -> bool {
    STATUS.is_paused()
}

/// Runs `work`, and leaves the blocks that it allocates on this thread out of every snapshot.
///
/// Other threads are tracked as usual. A hidden block that is later grown outside the closure is
/// tracked from then on.
///
/// ```
/// # #[global_allocator]
/// # static ALLOC: heaplens::Tracker = heaplens::Tracker::system();
/// # fn main() {
/// let before = heaplens::snapshot();
/// let fixture = heaplens::untracked(|| vec![0u8; 1 << 20]);
/// assert_eq!(heaplens::snapshot().diff(&before).bytes(), 0);
/// # drop(fixture);
/// # }
/// ```
pub fn untracked<R>(work: impl FnOnce() -> R) -> R {
    record::unlisted(work)
}
