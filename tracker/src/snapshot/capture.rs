//! Taking a snapshot.

use std::collections::HashSet;
use std::sync::Arc;

use heaplens_analysis::model::coverage::Coverage;
use heaplens_analysis::model::graph::Graph;
use heaplens_analysis::model::heap::HeapState;
use heaplens_analysis::model::image::Memory;
use heaplens_analysis::model::types::Types;
use heaplens_analysis::model::waste::WasteSearch;
use heaplens_analysis::snapshot::SnapshotData;
use heaplens_inspect::capture::counters::SystemCounters;
use heaplens_inspect::capture::{CaptureError, Threads, memory_needs};
use heaplens_inspect::debuginfo::FillLevels;
use heaplens_inspect::{THIS_PROCESS, capture, debuginfo};
use heaplens_recorder::record::{self, own_memory};

use super::Snapshot;
use crate::config::variables::HEAPLENS_REFERENCES;
use crate::error::{Cause, Error};
use crate::injected_scope;

/// Takes a snapshot of the live heap: of the innermost [`Scope`](crate::Scope) that the calling
/// thread is in, or else of the whole process.
///
/// Other threads may allocate meanwhile. No debug info is read until a name is needed.
///
/// # Panics
///
/// Where [`Capture::take`] would return an error: above all, if no [`Tracker`](crate::Tracker) is
/// the global allocator.
///
/// # Examples
///
/// ```
/// # use with_tracker as _;
/// let before = heaplens::snapshot();
/// let kept = vec![0u8; 4096];
/// let diff = heaplens::snapshot().diff(&before);
/// assert_eq!((diff.bytes(), diff.blocks()), (4096, 1));
/// ```
#[must_use]
#[track_caller]
pub fn snapshot() -> Snapshot {
    match Capture::new().take() {
        Ok(snapshot) => snapshot,
        Err(error) => crate::fail::fail(error.to_string()),
    }
}

/// Takes a snapshot with options, and without panicking.
///
/// ```
/// # use with_tracker as _;
/// let capture = heaplens::Capture::new().label("after login");
/// let heap = match capture.clone().references(true).take() {
///     Err(error) if error.is_unavailable() => capture.take()?,
///     taken => taken?,
/// };
/// assert_eq!(heap.label(), Some("after login"));
/// # Ok::<(), heaplens::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Capture {
    /// One word, because `None` leaves the rest of a wider value unwritten. Moving that would copy
    /// stale pointers into the caller's frame, where they hide leaks.
    label: Option<Arc<String>>,
    references: bool,
    contents: bool,
    whole_process: bool,
    counts_cached: bool,
    without_signals: bool,
    wants_dead_pointers: bool,
    wants_element_hashes: bool,
    /// `None` for all kinds.
    waste: Option<WasteSearch>,
    without_counters: bool,
    without_allocator_figures: bool,
}

/// A test whose body has returned.
#[derive(Clone, Copy)]
pub(crate) struct EndedTest<'a> {
    /// For each block, whether it is the test's.
    pub blocks: &'a dyn Fn(&HeapState) -> Vec<bool>,
    /// The threads of the other tests whose bodies have returned, by heaplens's ids.
    pub other_ended_threads: &'a HashSet<u64>,
}

impl Capture {
    /// The options that [`snapshot`] uses.
    ///
    /// ```
    /// # use with_tracker as _;
    /// assert!(!heaplens::Capture::new().take()?.has_references());
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the snapshot in reports and in its file.
    ///
    /// ```
    /// # use with_tracker as _;
    /// assert_eq!(heaplens::Capture::new().label("at noon").take()?.label(), Some("at noon"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn label(mut self, label: impl AsRef<str>) -> Self {
        let label = label.as_ref();
        self.label = Some(own_memory(|| Arc::new(label.to_owned())));
        self
    }

    /// Also finds who refers to each block, which gives paths to root, retained sizes, lost blocks,
    /// [waste](Snapshot::waste) and better types.
    ///
    /// The other threads are stopped for a moment. It works on Linux on x86_64 and aarch64, on
    /// Windows on x86_64, and on macOS on arm64.
    ///
    /// ```
    /// # if !with_tracker::HAS_REFERENCES { return Ok(()); }
    /// let _rows = std::hint::black_box(vec![vec![0u8; 1000]; 10]);
    /// let heap = heaplens::Capture::new().references(true).take()?;
    /// assert!(heap.instances().any(|block| block.retained_bytes() == Some(block.size() + 10_000)));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn references(mut self, wanted: bool) -> Self {
        self.references = wanted;
        self
    }

    /// Also keeps a short [`preview`](crate::Instance::preview) of each block's value, which
    /// implies [`references`](Self::references). The snapshot and its file may then hold secrets.
    ///
    /// ```
    /// # if !with_tracker::HAS_REFERENCES { return Ok(()); }
    /// let _secret = std::hint::black_box(format!("{:*>20}", "swordfish"));
    /// let heap = heaplens::Capture::new().contents(true).take()?;
    /// assert!(heap.instances().flat_map(|block| block.preview()).any(|text| text.contains("swordfish")));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn contents(mut self, wanted: bool) -> Self {
        self.contents = wanted;
        self
    }

    /// Covers the whole process, also when the calling thread is in a scope.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let _outside = vec![0u8; 1000];
    /// let scope = heaplens::Scope::new();
    /// let _guard = scope.enter();
    /// assert_eq!(heaplens::snapshot().bytes(), 0);
    /// assert!(heaplens::Capture::new().whole_process(true).take()?.bytes() >= 1000);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn whole_process(mut self, wanted: bool) -> Self {
        self.whole_process = wanted;
        self
    }

    /// Also lists what custom allocators hold and have not handed out, as if it were live: one site
    /// for the cache of each [`Heap`](crate::Heap).
    ///
    /// ```
    /// # use with_tracker as _;
    /// static ARENA: heaplens::Heap = heaplens::Heap::named("arena");
    ///
    /// let chunk = vec![0u8; 4096];
    /// ARENA.allocated(chunk.as_ptr(), 96);
    /// let with_cache = heaplens::Capture::new().count_cached(true).take()?;
    /// assert_eq!(with_cache.bytes() - heaplens::snapshot().bytes(), 4000);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn count_cached(mut self, wanted: bool) -> Self {
        self.counts_cached = wanted;
        self
    }

    /// The cheapest capture that has every block: the counters and the address map take milliseconds.
    pub(crate) fn all_blocks() -> Self {
        let mut capture = Self::new().whole_process(true);
        capture.without_counters = true;
        capture
    }

    /// With the other threads running, the references prove that a block is held, not that it is
    /// lost. With them stopped, it also notes where the addresses of unreachable blocks were seen.
    /// It looks for no waste.
    pub(crate) fn references_for_loss(mut self, threads: Threads) -> Self {
        self.waste = Some(WasteSearch::None);
        self.without_signals = threads == Threads::Running;
        self.wants_dead_pointers = threads == Threads::Stopped;
        self.references(true)
    }

    /// Hashes the elements of collections, and looks for only the waste that a finding reports.
    pub(crate) fn for_census(mut self) -> Self {
        self.wants_element_hashes = true;
        self.waste = Some(WasteSearch::Unused);
        self
    }

    /// Does not ask the allocator for its figures. That takes all its locks, and a stopped thread
    /// may hold one.
    pub(crate) fn without_allocator_figures(mut self) -> Self {
        self.without_allocator_figures = true;
        self
    }

    fn reading(&self) -> Option<SystemCounters> {
        (!self.without_counters).then(if self.without_allocator_figures {
            SystemCounters::without_allocator
        } else {
            SystemCounters::now
        })
    }

    fn copy(&self) -> Result<HeapState, CaptureError> {
        let reading = self.reading();
        let mut heap = capture::heap_state()?;
        heap.process = reading.map(|reading| Arc::new(reading.of_snapshot(&heap)));
        Ok(heap)
    }

    /// Call it while other captures are held off, or they could take the addresses that it leaves on
    /// this stack for references.
    #[inline(never)]
    fn add_counters(&self, heap: &mut HeapState) {
        heap.process = self
            .reading()
            .map(|reading| Arc::new(reading.of_snapshot(heap)));
    }

    /// Takes the snapshot.
    ///
    /// ```standalone_crate
    /// // This program has no tracker.
    /// let error = heaplens::Capture::new().take().unwrap_err();
    /// assert!(error.to_string().contains("#[global_allocator]"));
    /// ```
    ///
    /// # Errors
    ///
    /// If no [`Tracker`](crate::Tracker) is the global allocator, with the line to add; if its
    /// records cannot be read at this moment; if the process's limit on memory leaves too little; or
    /// if references were asked for and [are not available](Error::is_unavailable).
    pub fn take(&self) -> Result<Snapshot, Error> {
        self.take_data().map(Snapshot)
    }

    pub(crate) fn take_data(&self) -> Result<SnapshotData, Error> {
        self.take_after(None)
    }

    /// Once a test's body has returned, only the harness runs on its thread and on the main one.
    /// Stale words on their stacks would hide a leak, so they do not count as holding its blocks.
    pub(crate) fn take_after(&self, test: Option<EndedTest>) -> Result<SnapshotData, Error> {
        let scope = record::current_scope_id();
        own_memory(|| {
            memory_needs::to_begin().map_err(Error::capture)?;
            let (mut heap, traced) = if self.references || self.contents {
                references_available()?;
                let (heap, types, graph) = self.trace(test).map_err(Error::capture)?;
                (heap, Some((types, graph)))
            } else {
                (self.copy().map_err(Error::capture)?, None)
            };
            heap.label = self.label.as_deref().cloned();
            let is_whole = scope == 0 || self.whole_process || injected_scope::is_injected(scope);
            let parts = u64::from(heap.stacks.heaps.has_caches()) + u64::from(!is_whole);
            memory_needs::for_parts(&heap, parts).map_err(Error::capture)?;
            let whole = SnapshotData::of_this_process(&THIS_PROCESS, heap, traced)
                .without_cached(self.counts_cached);
            if is_whole {
                return Ok(whole);
            }
            let is_inside = whole.state().owners_in_scope(scope);
            let coverage = Coverage {
                scope: Some(scope),
                ..Coverage::default()
            };
            Ok(whole.subset(coverage, |block| is_inside[block.owner as usize]))
        })
    }

    fn trace(&self, test: Option<EndedTest>) -> Result<(HeapState, Types, Graph), CaptureError> {
        let threads = if self.without_signals {
            Threads::Running
        } else {
            Threads::Stopped
        };
        memory_needs::to_clone()?;
        let (mut heap, mut areas, memory) = capture::process_image(threads)?;
        areas.waste = self.waste.unwrap_or(WasteSearch::All);
        memory_needs::to_trace(&heap, areas.waste)?;
        self.add_counters(&mut heap);
        let ended: HashSet<u64> = (heap.threads.iter())
            .filter(|thread| !thread.exited)
            .filter(|thread| test.is_some_and(|test| test.other_ended_threads.contains(&thread.id)))
            .filter_map(|thread| thread.os_id)
            .collect();
        for thread in areas.threads.iter_mut() {
            let is_main = thread.os_id == heaplens_inspect::os::main_thread_id();
            thread.is_harness =
                test.is_some() && (thread.is_caller || is_main) || ended.contains(&thread.os_id);
            // What heaplens's own threads point to is not held by the program.
            if capture::own_threads::contains(thread.os_id) {
                thread.instruction_pointer = 0;
                thread.stacks.clear();
                thread.registers.clear();
                thread.other_registers.clear();
            }
        }
        areas.of_test = test.map(|test| (test.blocks)(&heap)).unwrap_or_default();
        areas.wants_dead_pointers = self.wants_dead_pointers;
        areas.wants_element_hashes = self.wants_element_hashes;
        let traced = debuginfo::trace(&heap, &areas, &memory, self.contents);
        if memory.has_failed() {
            return Err(CaptureError::CloneLost);
        }
        let (types, graph) = traced.map_err(CaptureError::Untrusted)?;
        heap.stacks.heaps.shrink_caches(&mut heap.blocks);
        Ok((heap, types, graph))
    }
}

/// How full the buffers of the chosen owners are. Sends no signal, and reads no debug info. Call it
/// inside `own_memory`.
pub(crate) fn fill_levels(
    of_owners: impl Fn(&HeapState) -> Vec<bool>,
) -> Result<FillLevels, Error> {
    references_available()?;
    let read = || {
        memory_needs::to_clone()?;
        let (heap, areas, memory) = capture::process_image(Threads::Running)?;
        memory_needs::to_trace(&heap, WasteSearch::None)?;
        Ok(FillLevels::read(&heap, &areas, &memory, &of_owners(&heap)))
    };
    read().map_err(Error::capture)
}

/// Whether the platform and the environment allow a capture with references.
pub(crate) fn references_available() -> Result<(), Error> {
    own_memory(|| {
        let setting = (HEAPLENS_REFERENCES.get())
            .map_err(|_| Cause::ReferencesSetting(HEAPLENS_REFERENCES.text()))?;
        let unavailable = |why| Err(Error::capture(CaptureError::NotAvailable(why)));
        if record::sample_interval() != 0 {
            return unavailable("the heap is sampled, so most blocks are unknown");
        }
        capture::references_available().map_err(Error::capture)?;
        if setting == Some(false) {
            return unavailable("HEAPLENS_REFERENCES is off");
        }
        Ok(())
    })
}
