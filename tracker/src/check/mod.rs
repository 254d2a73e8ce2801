//! Repeating some work until it is known whether it leaks.
//!
//! | File | Job |
//! |---|---|
//! | `session`, `run` | the steps of one check: when to run, to wait, to evaluate and to stop |
//! | `budget`, `backlog` | how long it goes on, and whether growth goes away by itself |
//! | `sampling` | the cheap readings: live bytes by site, and the process's counters |
//! | `evaluation` | what the samples, and censuses of the heap graph, show so far |
//! | `outcome`, `error` | the report and the evidence |
//!
//! Those allocate in `own_memory`, which `Session`'s methods enter.

mod backlog;
mod budget;
mod drop_work;
mod error;
mod evaluation;
mod freed_memory;
mod outcome;
mod run;
mod sampling;
mod session;
#[cfg(test)]
mod simulation;

use std::fmt::Display;
use std::future::poll_fn;
use std::hint::black_box;
use std::panic::Location;
use std::path::Path;
use std::task::Poll;
use std::thread;
use std::time::{Duration, Instant};

use heaplens_recorder::record::own_memory;

use self::session::{Session, Step};
use crate::config::size_argument;
use crate::suppress::Suppressions;
use crate::{Report, Resource, Size, Verdict};

/// No trend shows in fewer, so these run whatever time they take.
const MIN_ITERATIONS: u64 = 4;

/// Runs `work` again and again, until it can tell a leak from a cache. Each result is dropped.
///
/// Fast work runs for about a second if nothing grows, and for ten if something does. A lost block
/// ends it at once. It covers the calling thread, its descendants and shared pools, and is safe
/// beside parallel tests. It also watches C `malloc` memory, mappings, threads and file descriptors.
/// [`Check`] has the options.
///
/// ```
/// # use with_tracker as _;
/// let mut recent = std::collections::VecDeque::new();
/// let report = heaplens::check(|| {
///     recent.push_front(vec![0u8; 256]);
///     recent.truncate(100);
/// });
/// report.assert_no_leak();
/// assert_eq!(report.verdict(), heaplens::Verdict::Bounded);
/// ```
#[track_caller]
pub fn check<R>(work: impl FnMut() -> R) -> Report {
    Check::new().run(work)
}

/// [`check`] with options, and for async work.
///
/// A wrong option makes the verdict [`Undecided`](crate::Verdict::Undecided), and the report says
/// why.
///
/// ```
/// # use with_tracker as _;
/// fn remember(pages: &mut Vec<Vec<u8>>) {
///     if pages.len() < 100_000 {
///         pages.push(vec![0; 100]);
///     }
/// }
///
/// let mut pages = Vec::new();
/// heaplens::Check::new()
///     .max_iterations(2_000)
///     .cache("remember", "16 MiB")
///     .run(|| remember(&mut pages))
///     .assert_no_leak();
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct Check(Options);

#[derive(Clone, Debug, Default)]
struct Options {
    min_iterations: Option<u64>,
    max_iterations: Option<u64>,
    max_time: Option<Duration>,
    /// Declared caches: one pattern each, and the size.
    caches: Vec<(Suppressions, u64)>,
    suppressions: Suppressions,
    ignored: Vec<Resource>,
    heap: Option<String>,
    /// What the report will say about the first wrong option. An error could hold an `io::Error`,
    /// and `Check` would then be neither `Clone` nor `UnwindSafe`.
    first_mistake: Option<String>,
}

impl Check {
    /// The options that [`check`] uses.
    ///
    /// ```
    /// # use with_tracker as _;
    /// heaplens::Check::new().run(|| vec![0u8; 100]).assert_no_leak();
    /// ```
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs at least this often before it passes, time permitting. The default is 1,000; raise it
    /// for slow work with a leak that starts late.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let report = heaplens::Check::new().min_iterations(5000).run(|| vec![0u8; 100]);
    /// assert!(report.iterations() >= 5000);
    /// ```
    pub fn min_iterations(mut self, count: u64) -> Self {
        self.0.min_iterations = Some(count);
        self
    }

    /// What is still growing after this many iterations is a leak. The least is 4, and a cache
    /// should be full within half of them. By default, time and memory set the limit.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let report = heaplens::Check::new().max_iterations(50).run(|| vec![0u8; 100]);
    /// assert_eq!(report.iterations(), 50);
    /// ```
    pub fn max_iterations(mut self, count: u64) -> Self {
        self.0.max_iterations = Some(count);
        self
    }

    /// Ends the check once the work has run for this long; its own measuring comes on top. What is
    /// still growing then is undecided, unless there were 20,000 iterations. By default, growth gets
    /// 10 seconds, and that of slow work up to 50.
    ///
    /// ```
    /// # use with_tracker as _;
    /// use std::time::Duration;
    ///
    /// let slow = || std::thread::sleep(Duration::from_millis(10));
    /// let report = heaplens::Check::new().max_time(Duration::from_millis(200)).run(slow);
    /// assert!(report.iterations() < 1000);
    /// ```
    pub fn max_time(mut self, time: Duration) -> Self {
        self.0.max_time = Some(time);
        self
    }

    /// Declares a cache: stacks that match `pattern` may together grow by `size`, such as
    /// `"64 MiB"`. More than that is a leak, and so are lost blocks.
    ///
    /// The pattern is as for [`suppress`](Self::suppress).
    ///
    /// ```
    /// # use with_tracker as _;
    /// let mut pages = Vec::with_capacity(2000);
    /// let check = heaplens::Check::new().max_iterations(2000).cache("from_elem", "1 MiB");
    /// assert_eq!(check.run(|| pages.push(vec![0u8; 100])).verdict(), heaplens::Verdict::Bounded);
    /// ```
    pub fn cache(self, pattern: impl AsRef<str>, size: impl Size) -> Self {
        let (pattern, mut bytes) = (pattern.as_ref(), 0);
        self.with(|_| size_argument::bytes(&size).map(|size| bytes = size))
            .with(|options| {
                let mut stacks = Suppressions::default();
                stacks
                    .add_pattern(pattern)
                    .map(|()| options.caches.push((stacks, bytes)))
            })
    }

    /// Ignores stacks in which a function, file or module matches `pattern`. It is a part of the
    /// name, with `*` for any text and `^` and `$` for the ends, and may start with `leak:`.
    ///
    /// ```
    /// # use with_tracker as _;
    /// fn intern(name: &str) -> &'static str {
    ///     name.to_owned().leak()
    /// }
    ///
    /// heaplens::Check::new().suppress("::intern$").run(|| intern("a")).assert_no_leak();
    /// ```
    pub fn suppress(self, pattern: impl AsRef<str>) -> Self {
        let pattern = pattern.as_ref();
        self.with(|options| options.suppressions.add_pattern(pattern))
    }

    /// Adds the `leak:PATTERN` lines of a file. A relative path starts at the package's folder.
    ///
    /// ```
    /// # fn intern(name: &str) -> &'static str { name.to_owned().leak() }
    /// # let _folder = with_tracker::ScratchFolder::enter();
    /// let file = std::path::absolute("leaks.supp").unwrap();
    /// std::fs::write(&file, "# Names are never freed.\nleak:intern$\n").unwrap();
    /// heaplens::Check::new().suppressions(&file).run(|| intern("a")).assert_no_leak();
    /// ```
    pub fn suppressions(self, path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        self.with(|options| options.suppressions.add_file(path))
    }

    /// Leaves one resource out. Only heaps have stacks that a pattern could match.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let check = heaplens::Check::new().max_iterations(100).ignore(heaplens::Resource::Handles);
    /// check.run(|| std::mem::forget(std::io::pipe().unwrap())).assert_no_leak();
    /// ```
    pub fn ignore(mut self, resource: Resource) -> Self {
        own_memory(|| self.0.ignored.push(resource));
        self
    }

    /// Watches only one heap, named as for [`Snapshot::heap`](crate::Snapshot::heap), and that
    /// heap's cache. If no such heap has been used by the end, the verdict is undecided.
    ///
    /// ```
    /// # use with_tracker as _;
    /// static SLAB: heaplens::Heap = heaplens::Heap::named("slab");
    ///
    /// let memory = vec![0u8; 4096];
    /// let report = heaplens::Check::new().heap("slab").run(|| {
    ///     SLAB.allocated(memory.as_ptr(), 64);
    ///     SLAB.freed(memory.as_ptr());
    ///     std::mem::forget(vec![0u8; 10]); // In another heap.
    /// });
    /// report.assert_no_leak();
    /// ```
    pub fn heap(mut self, name: impl AsRef<str>) -> Self {
        let name = name.as_ref();
        self.0.heap = Some(own_memory(|| name.to_owned()));
        self
    }

    pub(crate) fn with_suppressions(mut self, suppressions: Suppressions) -> Self {
        self.0.suppressions = suppressions;
        self
    }

    fn with<E: Display>(mut self, change: impl FnOnce(&mut Options) -> Result<(), E>) -> Self {
        own_memory(|| {
            if let Err(error) = change(&mut self.0) {
                self.0.first_mistake.get_or_insert(error.to_string());
            }
        });
        self
    }

    /// Runs the check.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let check = heaplens::Check::new().max_iterations(100);
    /// for size in [1, 1000] {
    ///     check.run(|| vec![0u8; size]).assert_no_leak();
    /// }
    /// ```
    #[track_caller]
    pub fn run<R>(&self, work: impl FnMut() -> R) -> Report {
        repeat_work(Session::new(&self.0, Location::caller(), false), work)
    }

    /// Runs the check on async work, under any runtime.
    ///
    /// It yields after each iteration and while it waits, so that spawned tasks run. It blocks
    /// its thread while it measures.
    ///
    /// ```
    /// # async fn fetch(page: u32) -> String { page.to_string() }
    /// # with_tracker::block_on(async {
    /// let mut page = 0;
    /// let report = heaplens::Check::new()
    ///     .run_async(async || {
    ///         page += 1;
    ///         fetch(page).await
    ///     })
    ///     .await;
    /// report.assert_no_leak();
    /// # });
    /// ```
    #[track_caller]
    pub fn run_async<R, F>(&self, mut work: F) -> impl Future<Output = Report> + use<R, F>
    where
        F: AsyncFnMut() -> R,
    {
        let mut session = Session::new(&self.0, Location::caller(), true);
        async move {
            loop {
                match session.next() {
                    Step::Run => {
                        drop(black_box(work().await));
                        yield_for(Duration::ZERO).await;
                    }
                    Step::Wait => yield_for(session.wait).await,
                    Step::Done => return finish(session.into_report(), work),
                }
            }
        }
    }
}

impl Clone for Check {
    fn clone(&self) -> Self {
        own_memory(|| Self(self.0.clone()))
    }
}

/// The heap graph leaves out heaplens's frames, but knows this one by name: it has the closure,
/// and so holds all that the closure owns.
#[inline(never)]
fn repeat_work<R>(mut session: Session, mut work: impl FnMut() -> R) -> Report {
    loop {
        // Keeps the closure in memory, and in one piece.
        black_box(&mut work);
        match session.next() {
            Step::Run => run_once(&mut work),
            Step::Wait => thread::sleep(session.wait),
            Step::Done => return finish(session.into_report(), work),
        }
    }
}

/// The stale words that the work leaves are in this frame, which is gone when the heap is read.
#[inline(never)]
fn run_once<R>(work: &mut impl FnMut() -> R) {
    drop(black_box(work()));
}

fn finish<W>(report: Report, work: W) -> Report {
    if report.verdict() > Verdict::Bounded {
        drop_work::drop_leaky(work);
    }
    report
}

/// Yields at least once. Timers belong to a runtime, and a thread to wake us would be counted.
async fn yield_for(time: Duration) {
    const SLEEP_STEP: Duration = Duration::from_micros(50);
    let (until, mut has_yielded) = (Instant::now() + time, false);
    poll_fn(|context| {
        if has_yielded {
            if Instant::now() >= until {
                return Poll::Ready(());
            }
            thread::sleep(SLEEP_STEP);
        }
        has_yielded = true;
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
