//! Single blocks, and the threads that allocated them.

use std::fmt;
use std::time::Duration;

use heaplens_analysis::graph::best_paths::Reachability;
use heaplens_analysis::graph::references;
use heaplens_analysis::model::heap;
use heaplens_analysis::snapshot::{InstanceData, SiteList};
use heaplens_recorder::record::own_memory;

use super::{Frame, Reference, RootPath};

/// One live block.
///
/// ```
/// # use with_tracker as _;
/// let buffer = vec![0u8; 300];
/// let heap = heaplens::snapshot();
/// let block = heap.instances().find(|block| block.address() == buffer.as_ptr() as u64).unwrap();
/// assert_eq!(block.size(), 300);
/// println!("{:?} old, from {:?}", block.age(), block.thread());
/// ```
#[derive(Clone, Copy)]
pub struct Instance<'a>(pub(crate) InstanceData<'a>);

impl<'a> Instance<'a> {
    /// Where the block was in its process.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let text = String::from("hello");
    /// assert!(heaplens::snapshot().instances().any(|block| block.address() == text.as_ptr() as u64));
    /// ```
    pub fn address(&self) -> u64 {
        self.0.block.address
    }

    /// Its size in bytes, as the program requested it.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert_eq!(heap.instances().map(|block| block.size()).sum::<u64>(), heap.bytes());
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn size(&self) -> u64 {
        self.0.block.size
    }

    /// Roughly how long before the snapshot it was allocated, or last reallocated.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let _buffer = vec![0u8; 12_345];
    /// std::thread::sleep(std::time::Duration::from_millis(200));
    /// let heap = heaplens::snapshot();
    /// let block = heap.instances().find(|block| block.size() == 12_345).unwrap();
    /// assert!(block.age().as_millis() >= 100);
    /// ```
    pub fn age(&self) -> Duration {
        self.0.block.age()
    }

    /// How many earlier snapshots of its run it was live in.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let _buffer = vec![0u8; 12_345];
    /// let _earlier = (heaplens::snapshot(), heaplens::snapshot());
    /// let heap = heaplens::snapshot();
    /// let block = heap.instances().find(|block| block.size() == 12_345).unwrap();
    /// assert_eq!(block.snapshots_survived(), 2);
    /// ```
    pub fn snapshots_survived(&self) -> u64 {
        self.0.snapshots_survived()
    }

    /// The name of the innermost named [`Scope`](crate::Scope) that it belongs to.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let _buffer = heaplens::Scope::named("import").run(|| vec![0u8; 12_345]);
    /// let heap = heaplens::snapshot();
    /// let block = heap.instances().find(|block| block.size() == 12_345).unwrap();
    /// assert_eq!(block.scope_name(), Some("import"));
    /// ```
    pub fn scope_name(&self) -> Option<&'a str> {
        self.0.scope_name()
    }

    /// The name of the custom allocator's heap that it is in, or `native`. `None` for the global
    /// allocator.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/pantry-v1.heaplens")?;
    /// let block = heap.instances().find(|block| block.size() == 30).unwrap();
    /// assert_eq!(block.heap_name(), Some("jars"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn heap_name(&self) -> Option<&'a str> {
        let heaps = &self.0.snapshot.state().stacks.heaps;
        heaps.title_of(self.0.block.stack)
    }

    /// The thread that allocated it, if that is known.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert!(heap.instances().all(|block| block.thread().unwrap().name() == Some("club")));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn thread(&self) -> Option<Thread<'a>> {
        let (all, thread) = (&self.0.snapshot.state().threads, self.0.thread()?);
        Some(Thread { all, thread })
    }

    /// The stack that allocated it, innermost call first.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let history = heap.instances().find(|block| block.size() == 800).unwrap();
    /// assert!(history.frames().any(|frame| frame.function() == Some("club::log_in")));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn frames(&self) -> impl Iterator<Item = Frame<'a>> + Clone + use<'a> {
        Frame::of_stack(self.0.snapshot.frames(SiteList::Live), self.0.block.stack)
    }

    /// Its type without module paths, such as `Vec<Order>`. The first call on a snapshot reads the
    /// debug info.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let history = heap.instances().find(|block| block.size() == 800).unwrap();
    /// assert_eq!(history.type_name(), Some("Vec<u64>"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn type_name(&self) -> Option<&'a str> {
        self.0.type_name()
    }

    /// False if its type is a guess, or unknown.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let history = heap.instances().find(|block| block.size() == 800).unwrap();
    /// assert!(history.is_type_certain());
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn is_type_certain(&self) -> bool {
        self.0.block_type().is_certain()
    }

    /// The start of its value on one line, if [`contents`](crate::Capture::contents) were asked
    /// for.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert!(heap.instances().any(|block| block.preview() == Some("\"user 20\"")));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn preview(&self) -> Option<&'a str> {
        self.0.preview()
    }

    /// Whether nothing leads to it any more. `None` if [`reachability`](Self::reachability) is.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let lost = heap.instances().filter(|block| block.is_lost() == Some(true));
    /// assert!(lost.map(|block| block.type_name()).eq([Some("Rc<Member>"); 2]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn is_lost(&self) -> Option<bool> {
        self.0.is_lost()
    }

    /// How it is held or lost. `None` without references, and if no holder was found but one may
    /// have been missed: the snapshot has [`gaps`](crate::Snapshot::gaps), or a thread could not be read.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let history = heap.instances().find(|block| block.size() == 800).unwrap();
    /// assert_eq!(history.reachability(), Some(heaplens::Reachability::Held));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn reachability(&self) -> Option<Reachability> {
        self.0.reachability()
    }

    /// Its size, and that of every block that is held only through it: what other tools call its
    /// inclusive size. `None` without references.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let map = heap.instances().max_by_key(|block| block.size()).unwrap();
    /// assert_eq!((map.size(), map.retained_bytes()), (3664, Some(44_164)));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn retained_bytes(&self) -> Option<u64> {
        self.0.retained_bytes()
    }

    /// The best path from a root to it. `None` without references, or if no root leads to it.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let history = heap.instances().find(|block| block.size() == 800).unwrap();
    /// assert!(history.path_to_root().unwrap().to_string().starts_with("static club::SESSIONS -> "));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn path_to_root(&self) -> Option<RootPath> {
        own_memory(|| self.0.path_to_root().map(RootPath))
    }

    /// What it refers to. Empty without references.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let map = heap.instances().max_by_key(|block| block.size()).unwrap();
    /// assert_eq!(map.references().filter(|reference| reference.field() == "[].user").count(), 50);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn references(&self) -> impl Iterator<Item = Reference<'a>> + use<'a> {
        let InstanceData { snapshot, node, .. } = self.0;
        let blocks = &snapshot.whole().state().blocks;
        let graph = snapshot.graph().into_iter();
        let referents = graph.flat_map(move |graph| references::of_block(blocks, graph, node));
        referents.map(move |referent| Reference { snapshot, referent })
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
///
/// ```
/// let heap = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
/// let of_worker = heap.instances().filter(|block| block.thread().unwrap().name() == Some("worker"));
/// assert_eq!(of_worker.count(), 100);
/// # Ok::<(), heaplens::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Thread<'a> {
    pub(super) all: &'a [heap::Thread],
    pub(super) thread: &'a heap::Thread,
}

impl<'a> Thread<'a> {
    /// heaplens's number for the thread. It counts from 1 and is not reused within a run.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
    /// assert!(heap.threads().map(|thread| thread.id()).eq([1, 2]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn id(&self) -> u64 {
        self.thread.id
    }

    /// Its name in the operating system, which may have cut it short.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
    /// assert_eq!(heap.threads().last().unwrap().name(), Some("worker"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn name(&self) -> Option<&'a str> {
        self.thread.name.as_deref()
    }

    /// The thread that spawned it, if that is known.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
    /// let worker = heap.threads().last().unwrap();
    /// assert_eq!(worker.parent().unwrap().id(), 1);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn parent(&self) -> Option<Thread<'a>> {
        let thread = heap::Thread::with_id(self.all, self.thread.parent?)?;
        Some(Self { thread, ..*self })
    }
}

impl_debug!(Thread<'_>: id, name);
