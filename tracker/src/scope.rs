//! Scopes: telling one piece of work's allocations from those of the rest of the process.

use std::fmt;
use std::future::{Future, poll_fn};
use std::pin::pin;
use std::time::Duration;

use heaplens_analysis::export::churn;
use heaplens_analysis::figures::{counted, size};
use heaplens_analysis::snapshot::SnapshotData;
use heaplens_inspect::{THIS_PROCESS, capture, os};
use heaplens_recorder::record::{Entered, ScopeHandle, ScopePart, ScopeUsage, own_memory};

use crate::fail::fail;
use crate::wait::{Activity, Wait};
use crate::{Churn, Peak};

/// A group of allocations, such as those of one test or one request.
///
/// A block belongs to the scope that its thread was in when it was allocated, wherever it is
/// freed, and to every scope around that one. Inside a scope, [`snapshot`](crate::snapshot()) lists
/// only its blocks. A thread that is spawned inside a scope inherits it until the scope ends, which
/// it does when its last clone is dropped.
///
/// ```
/// # use with_tracker as _;
/// let scope = heaplens::Scope::named("load");
/// let table = scope.run(|| vec![0u8; 4096]);
/// let unrelated = vec![0u8; 100];
/// assert_eq!(scope.usage().live_bytes(), 4096);
/// drop((table, unrelated));
/// assert_eq!(scope.usage().live_bytes(), 0);
/// ```
pub struct Scope(
    /// `None` if the recorder could not make one. Entering then does nothing, and `usage` panics.
    Option<ScopeHandle>,
);

impl Scope {
    /// A scope inside the one that the calling thread is in. No thread has entered it yet.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let (outer, _unrelated) = (heaplens::Scope::new(), vec![0u8; 5]);
    /// let _table = outer.run(|| heaplens::Scope::new().run(|| vec![0u8; 100]));
    /// assert_eq!(outer.usage().live_bytes(), 100);
    /// ```
    #[must_use]
    pub fn new() -> Self {
        Self::named("")
    }

    /// The same, with a name for reports. Its first 255 bytes are kept.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let _table = heaplens::Scope::named("import").run(|| vec![0u8; 100]);
    /// assert!(heaplens::snapshot().instances().any(|block| block.scope_name() == Some("import")));
    /// ```
    #[must_use]
    pub fn named(name: impl AsRef<str>) -> Self {
        Self(ScopeHandle::open(name.as_ref()))
    }

    /// The same, and it also keeps its figures by stack, for `totals`.
    pub(crate) fn with_totals(name: &str) -> Self {
        Self(ScopeHandle::open_with_totals(name))
    }

    /// The innermost scope that the calling thread is in, for handing to a shared pool.
    ///
    /// ```
    /// # use with_tracker as _;
    /// use heaplens::Scope;
    ///
    /// assert!(Scope::current().is_none());
    /// assert!(Scope::new().run(Scope::current).is_some());
    /// ```
    #[must_use]
    pub fn current() -> Option<Self> {
        ScopeHandle::current().map(|handle| Self(Some(handle)))
    }

    /// Puts the calling thread in the scope until the guard is dropped. To cross an `.await`, use
    /// [`wrap`](Self::wrap).
    ///
    /// ```
    /// # use with_tracker as _;
    /// let scope = heaplens::Scope::new();
    /// let _guard = scope.enter();
    /// let _table = vec![0u8; 100];
    /// assert_eq!(heaplens::snapshot().bytes(), 100);
    /// ```
    pub fn enter(&self) -> ScopeGuard<'_> {
        ScopeGuard {
            _entered: self.0.as_ref().and_then(ScopeHandle::enter),
            _scope: self,
        }
    }

    /// Runs `work` in the scope.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let scope = heaplens::Scope::new();
    /// let text = scope.run(|| "ab".repeat(5));
    /// assert_eq!(scope.usage().live_bytes(), text.len() as u64);
    /// ```
    pub fn run<R>(&self, work: impl FnOnce() -> R) -> R {
        let _guard = self.enter();
        work()
    }

    /// Makes `future` run in the scope, on whichever thread polls it.
    ///
    /// ```
    /// # with_tracker::block_on(async {
    /// let scope = heaplens::Scope::new();
    /// let _page = scope.wrap(async { vec![0u8; 100] }).await;
    /// assert_eq!(scope.usage().live_bytes(), 100);
    /// # });
    /// ```
    pub fn wrap<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        let scope = self.clone();
        async move {
            let mut future = pin!(future);
            poll_fn(|context| scope.run(|| future.as_mut().poll(context))).await
        }
    }

    /// What has been allocated in the scope so far.
    ///
    /// A thread that inherited the scope counts once it has exited. Until then it may be a pool
    /// that works for others too, so only what it does after [entering](Self::enter) counts.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let scope = heaplens::Scope::new();
    /// drop(scope.run(|| vec![0u8; 100]));
    /// assert_eq!((scope.usage().allocated_bytes(), scope.usage().live_bytes()), (100, 0));
    /// ```
    ///
    /// # Panics
    /// If the tracker is not installed, or ran out of memory for the scope.
    #[must_use]
    #[track_caller]
    pub fn usage(&self) -> Usage {
        self.usage_with(false)
    }

    /// As `usage`, and optionally with the inherited threads that still run.
    #[track_caller]
    pub(crate) fn usage_with(&self, running_threads: bool) -> Usage {
        if let Err(cause) = capture::require_tracker() {
            panic!("{cause}");
        }
        let handle = self.0.as_ref();
        match handle.and_then(|handle| handle.usage(running_threads)) {
            Some(figures) => Usage {
                figures,
                scope: self.id(),
            },
            None => fail("heaplens could not record this scope".to_owned()),
        }
    }

    /// 0 if it could not be recorded.
    pub(crate) fn id(&self) -> u64 {
        self.0.as_ref().map_or(0, ScopeHandle::id)
    }

    /// Ends it now: its threads return to the scope around it. Its figures can still be read.
    pub(crate) fn end(&self) {
        self.0.iter().for_each(ScopeHandle::end);
    }

    /// `thread::scope` returns before its threads have exited, and an inherited thread counts only
    /// once it has. One that sleeps, or works for long, is taken to stay.
    pub(crate) fn wait_for_exiting_threads(&self) {
        const MAX_WAIT: Duration = Duration::from_millis(500);
        let Some(handle) = &self.0 else { return };
        let mut threads = [0; 64];
        let is_runnable = |&thread: &u64| own_memory(|| os::resources::is_thread_runnable(thread));
        Wait::at_most(MAX_WAIT).block(|| match handle.running_inherited_threads(&mut threads) {
            0 => Activity::Idle,
            count if threads[..count].iter().any(is_runnable) => Activity::busy_if(true),
            _ => Activity::Blocked,
        });
    }
}

impl Default for Scope {
    fn default() -> Self {
        Self::new()
    }
}

impl Clone for Scope {
    fn clone(&self) -> Self {
        Self(self.0.as_ref().and_then(ScopeHandle::try_clone))
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Scope").field(&self.id()).finish()
    }
}

/// Keeps a thread in a [`Scope`]. Guards must be dropped in the reverse order of entering.
///
/// ```
/// # use with_tracker as _;
/// let scope = heaplens::Scope::new();
/// let guard = scope.enter();
/// assert!(heaplens::Scope::current().is_some());
/// drop(guard);
/// assert!(heaplens::Scope::current().is_none());
/// ```
#[must_use = "the thread leaves the scope when the guard is dropped"]
pub struct ScopeGuard<'scope> {
    _entered: Option<Entered>,
    _scope: &'scope Scope,
}

impl fmt::Debug for ScopeGuard<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopeGuard").finish_non_exhaustive()
    }
}

/// The exact figures of a [`Scope`]. A `realloc` counts as a free and an allocation.
///
/// `{}` prints them and, after [`measure`], the sites that allocated most often.
///
/// ```
/// # use with_tracker as _;
/// let (_, usage) = heaplens::measure(|| Vec::<u8>::with_capacity(10).reserve_exact(30));
/// assert_eq!((usage.allocations(), usage.allocated_bytes()), (2, 40));
/// ```
#[derive(Clone, Copy, Eq)]
pub struct Usage {
    figures: ScopeUsage,
    scope: u64,
}

impl fmt::Debug for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.figures.fmt(f)
    }
}

impl PartialEq for Usage {
    fn eq(&self, other: &Self) -> bool {
        self.figures == other.figures
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [allocated, peak, live] =
            [self.allocated_bytes(), self.peak_bytes(), self.live_bytes()];
        crate::render::display(f, |style| {
            let [allocated, peak, live] = [allocated, peak, live].map(size);
            let allocations = counted(self.allocations(), "allocation");
            let mut lines = vec![format!(
                "{allocated} in {allocations}; {peak} live at the peak, and {live} now"
            )];
            if let Some(totals) = self.totals() {
                totals.require_memory()?;
                lines.extend(churn::top(&totals, "", style));
            }
            Ok(lines.join("\n"))
        })
    }
}

impl Usage {
    /// How many blocks were allocated.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let (_, usage) = heaplens::measure(|| "42".parse::<u32>());
    /// assert_eq!(usage.allocations(), 0);
    /// ```
    pub fn allocations(&self) -> u64 {
        self.figures.allocations
    }

    /// How many bytes were allocated, freed or not.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let (_, usage) = heaplens::measure(|| (0..3).for_each(|_| drop(vec![0u8; 100])));
    /// assert_eq!(usage.allocated_bytes(), 300);
    /// ```
    pub fn allocated_bytes(&self) -> u64 {
        self.figures.allocated_bytes
    }

    /// The most bytes that were live at once. While an inherited thread is left out, it is a lower
    /// bound: the peaks of the other inherited threads are then not added up.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let (_, usage) = heaplens::measure(|| [100, 700, 200].map(|size| vec![0u8; size].len()));
    /// assert_eq!(usage.peak_bytes(), 700);
    /// ```
    pub fn peak_bytes(&self) -> u64 {
        self.figures.peak_bytes
    }

    /// How many of the bytes are still live.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let (_kept, usage) = heaplens::measure(|| vec![0u8; 100][..10].to_vec());
    /// assert_eq!(usage.live_bytes(), 10);
    /// ```
    pub fn live_bytes(&self) -> u64 {
        self.figures.live_bytes
    }

    /// How many of the blocks are still live.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let (_rows, usage) = heaplens::measure(|| vec![vec![0u8; 10]; 3]);
    /// assert_eq!(usage.live_blocks(), 4);
    /// ```
    pub fn live_blocks(&self) -> u64 {
        self.figures.live_blocks
    }

    /// The sites behind [`allocations`](Self::allocations). While a thread that the work started
    /// still runs, they are only those of the threads that entered the scope.
    ///
    /// Only [`measure`] counts by site, so it is `None` for another scope. Call it before the thread
    /// has measured 16 more times; after that it may be `None` too.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let (_, usage) = heaplens::measure(|| (0..3).for_each(|_| drop(vec![0u8; 100])));
    /// assert!(usage.churn().unwrap().sites().map(|site| site.allocations()).eq([3]));
    /// ```
    #[must_use]
    pub fn churn(&self) -> Option<Churn> {
        Churn::of(&self.totals()?)
    }

    /// The sites behind [`peak_bytes`](Self::peak_bytes), on the terms of [`churn`](Self::churn).
    ///
    /// ```
    /// # use with_tracker as _;
    /// let (_, usage) = heaplens::measure(|| (vec![0u8; 700].len(), vec![0u8; 200].len()));
    /// assert_eq!(usage.peak().unwrap().bytes(), usage.peak_bytes());
    /// ```
    #[must_use]
    pub fn peak(&self) -> Option<Peak> {
        Peak::of(&self.totals()?)
    }

    pub(crate) fn leaves_out_threads(&self) -> bool {
        self.figures.leaves_out_threads
    }

    /// The scope's figures by stack, as a snapshot with no blocks.
    pub(crate) fn totals(&self) -> Option<SnapshotData> {
        own_memory(|| {
            let state = capture::scope_totals(ScopePart {
                scope: self.scope,
                is_of_entered: self.leaves_out_threads(),
            });
            let state = state.ok()??;
            Some(SnapshotData::of_this_process(&THIS_PROCESS, state, None))
        })
    }
}

/// Runs `work` in a scope of its own, and returns its result and what it allocated. Threads that
/// it spawned count if they have ended; other threads never do.
///
/// ```
/// # use with_tracker as _;
/// let (text, usage) = heaplens::measure(|| "ab".repeat(500));
/// assert_eq!(usage.live_bytes(), text.len() as u64);
/// assert_eq!(usage.allocations(), 1, "{usage}"); // A failure lists the sites.
/// ```
///
/// # Panics
/// If the figures cannot be known: the tracker is not installed, was paused or dropped records.
#[track_caller]
pub fn measure<R>(work: impl FnOnce() -> R) -> (R, Usage) {
    let before = capture::gaps();
    let scope = Scope::with_totals("");
    let result = scope.run(work);
    scope.wait_for_exiting_threads();
    let usage = scope.usage();
    if before.paused || capture::gaps() != before {
        let why = "tracking was paused, or records were dropped";
        fail(format!("heaplens cannot measure this: {why}"));
    }
    (result, usage)
}
