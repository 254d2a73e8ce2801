//! Single blocks, and the threads that allocated them.

use std::fmt;
use std::time::Duration;

use crate::model::heap::{self, Block};
use crate::site::SiteList;
use crate::{Frame, Snapshot};

/// One live block.
///
/// ```standalone_crate
/// # #[global_allocator]
/// # static ALLOC: heaplens::Tracker = heaplens::Tracker::system();
/// let buffer = vec![0u8; 300];
/// let heap = heaplens::snapshot();
/// let block = heap.instances().find(|block| block.address() == buffer.as_ptr() as u64).unwrap();
/// assert_eq!(block.size(), 300);
/// println!("{:?} old, from {:?}", block.age(), block.thread());
/// ```
#[derive(Clone, Copy)]
pub struct Instance<'a> {
    snapshot: &'a Snapshot,
    block: &'a Block,
}

impl<'a> Instance<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot, block: &'a Block) -> Self {
        Self { snapshot, block }
    }

    /// Where the block was in its process.
    pub fn address(&self) -> u64 {
        self.block.address
    }

    /// Its size in bytes, as the program requested it.
    pub fn size(&self) -> u64 {
        self.block.size
    }

    /// Roughly how long before the snapshot it was allocated, or last reallocated.
    pub fn age(&self) -> Duration {
        self.block.age()
    }

    /// The thread that allocated it, if that is known.
    pub fn thread(&self) -> Option<Thread<'a>> {
        let heap = self.snapshot.state();
        Thread::with_id(&heap.threads, heap.owners[self.block.owner as usize].thread)
    }

    /// The stack that allocated it, innermost call first.
    pub fn frames(&self) -> impl Iterator<Item = Frame<'a>> + Clone + use<'a> {
        Frame::of_stack(self.snapshot.frames(SiteList::Live), self.block.stack)
    }
}

impl fmt::Debug for Instance<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Instance")
            .field("address", &format_args!("{:#x}", self.address()))
            .field("size", &self.size())
            .finish_non_exhaustive()
    }
}

/// A thread that has used the allocator. It may have exited.
#[derive(Clone, Copy)]
pub struct Thread<'a> {
    all: &'a [heap::Thread],
    thread: &'a heap::Thread,
}

impl<'a> Thread<'a> {
    pub(crate) fn new(all: &'a [heap::Thread], thread: &'a heap::Thread) -> Self {
        Self { all, thread }
    }

    fn with_id(all: &'a [heap::Thread], id: u64) -> Option<Self> {
        let at = all.binary_search_by_key(&id, |thread| thread.id).ok()?;
        Some(Self::new(all, &all[at]))
    }

    /// heaplens's number for the thread. It counts from 1 and is not reused within a run.
    pub fn id(&self) -> u64 {
        self.thread.id
    }

    /// Its name in the operating system, which may have cut it short.
    pub fn name(&self) -> Option<&'a str> {
        self.thread.name.as_deref()
    }

    /// The thread that spawned it, if that is known.
    pub fn parent(&self) -> Option<Thread<'a>> {
        Self::with_id(self.all, self.thread.parent?)
    }
}

impl fmt::Debug for Thread<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Thread")
            .field("id", &self.id())
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}
