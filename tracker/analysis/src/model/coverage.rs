//! Which of a process's live blocks a snapshot lists.

use super::heaps::HeapChoice;

/// The conditions that every listed block meets. The default is the whole process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// Born after the snapshot with this `Moment::epoch`.
    pub born_after: Option<u32>,
    /// Of the scope with this id, or of one nested in it.
    pub scope: Option<u64>,
    /// Allocated by the thread with this id, or by one descended from it.
    pub family: Option<u64>,
    /// Handed out by these heaps.
    pub heap: Option<HeapChoice>,
    /// What heaps have cached is listed too.
    pub counts_cached: bool,
}

impl Coverage {
    /// What a subset of a snapshot covers, if `part` has the conditions that select it.
    pub fn narrowed(self, part: Self) -> Self {
        Self {
            born_after: part.born_after.max(self.born_after),
            scope: part.scope.or(self.scope),
            family: part.family.or(self.family),
            heap: part.heap.or(self.heap),
            counts_cached: part.counts_cached || self.counts_cached,
        }
    }
}
