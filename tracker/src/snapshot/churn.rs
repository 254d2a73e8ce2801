//! How often each stack allocates, and how its blocks end.

use std::fmt;
use std::time::Duration;

use heaplens_analysis::churn::{ChurnTally, Turnover};
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::snapshot::{SiteList, SnapshotData};

use super::Frame;
use crate::render;

/// All that was allocated, freed or not, from [`Snapshot::churn`](super::Snapshot::churn) or
/// [`Usage::churn`](crate::Usage::churn).
///
/// `{}` prints the ten sites that allocate most often, and says where `with_capacity` would help.
/// `{:.30}` prints thirty, and `{:#}` every frame.
///
/// ```
/// # use with_tracker as _;
/// let (_, usage) = heaplens::measure(|| {
///     let mut squares = Vec::new();
///     (0..1000u64).for_each(|n| squares.push(n * n));
/// });
/// assert!(usage.churn().unwrap().to_string().contains("`with_capacity`"));
/// ```
#[derive(Clone)]
pub struct Churn(SnapshotData);

impl Churn {
    pub(crate) fn of(snapshot: &SnapshotData) -> Option<Self> {
        snapshot.churn().map(|_| Self(snapshot.clone()))
    }

    fn tally(&self) -> &ChurnTally {
        self.0.churn().expect("it was there at the start")
    }

    /// How many blocks were allocated. A `realloc` counts as one.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let (_, usage) = heaplens::measure(|| (0..3).for_each(|_| drop(vec![0u8; 100])));
    /// assert_eq!(usage.churn().unwrap().allocations(), 3);
    /// ```
    pub fn allocations(&self) -> u64 {
        self.tally().total.allocated.blocks
    }

    /// How many of them were [temporary](ChurnSite::temporary_allocations).
    ///
    /// ```
    /// # use with_tracker as _;
    /// let (_kept, usage) = heaplens::measure(|| {
    ///     drop(vec![0u8; 100]);
    ///     vec![0u8; 100]
    /// });
    /// assert_eq!(usage.churn().unwrap().temporary_allocations(), 1);
    /// ```
    pub fn temporary_allocations(&self) -> u64 {
        self.tally().total.churn.temporaries
    }

    /// Every stack that has allocated, the one with the most allocations first.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let (_rows, usage) = heaplens::measure(|| Vec::from_iter((0..5).map(Box::new)));
    /// assert!(usage.churn().unwrap().sites().map(|site| site.allocations()).eq([5, 1]));
    /// ```
    pub fn sites(&self) -> impl ExactSizeIterator<Item = ChurnSite<'_>> + Clone {
        (self.tally().sites.iter()).map(|(stack, turnover)| ChurnSite {
            snapshot: &self.0,
            stack: *stack,
            turnover,
        })
    }

    /// Writes an SVG flamegraph in which width is the number of allocations.
    ///
    /// ```
    /// # let _folder = with_tracker::ScratchFolder::enter();
    /// heaplens::snapshot().churn().unwrap().write_flamegraph("churn.svg")?;
    /// assert!(std::fs::read_to_string("churn.svg").unwrap().contains("width is allocations"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`Snapshot::write_flamegraph`](super::Snapshot::write_flamegraph).
    #[cfg(feature = "flamegraph")]
    pub fn write_flamegraph(&self, path: impl AsRef<std::path::Path>) -> Result<(), crate::Error> {
        let covers = || heaplens_analysis::export::wording::coverage_of_stacks(&self.0);
        render::file(path.as_ref(), || self.0.churn_flamegraph(&covers(), true))
    }
}

impl fmt::Display for Churn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        render::display(f, |style| self.0.churn_text(style))
    }
}

impl_debug!(Churn: allocations, temporary_allocations);

/// One call stack, and all that it has allocated. Of a custom allocator's [`Heap`](crate::Heap),
/// only the allocations and their bytes are counted.
///
/// ```
/// # use with_tracker as _;
/// let (_, usage) = heaplens::measure(|| (0..3).for_each(|_| drop(vec![0u8; 100])));
/// for site in usage.churn().unwrap().sites() {
///     println!("{} from {}", site.allocations(), site.frames().next().unwrap());
/// }
/// ```
#[derive(Clone, Copy)]
pub struct ChurnSite<'a> {
    snapshot: &'a SnapshotData,
    stack: StackId,
    turnover: &'a Turnover,
}

impl<'a> ChurnSite<'a> {
    /// How many blocks it allocated. A `realloc` counts as one.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let (_, usage) = heaplens::measure(|| (0..3).for_each(|_| drop(vec![0u8; 100])));
    /// assert!(usage.churn().unwrap().sites().map(|site| site.allocations()).eq([3]));
    /// ```
    pub fn allocations(&self) -> u64 {
        self.turnover.allocated.blocks
    }

    /// The sum of their sizes.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let (_, usage) = heaplens::measure(|| (0..3).for_each(|_| drop(vec![0u8; 100])));
    /// assert!(usage.churn().unwrap().sites().map(|site| site.allocated_bytes()).eq([300]));
    /// ```
    pub fn allocated_bytes(&self) -> u64 {
        self.turnover.allocated.bytes
    }

    /// How many were freed or reallocated by their thread's very next call of the allocator.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let (_, usage) = heaplens::measure(|| (0..3).for_each(|_| drop(vec![0u8; 100])));
    /// assert!(usage.churn().unwrap().sites().map(|site| site.temporary_allocations()).eq([3]));
    /// ```
    pub fn temporary_allocations(&self) -> u64 {
        self.turnover.churn.temporaries
    }

    /// How many were a `realloc`.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let mut text = String::with_capacity(10);
    /// let (_, usage) = heaplens::measure(|| text.reserve(100));
    /// assert!(usage.churn().unwrap().sites().map(|site| site.reallocations()).eq([1]));
    /// ```
    pub fn reallocations(&self) -> u64 {
        self.turnover.churn.reallocations
    }

    /// The bytes that those had to move to another address.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let mut text = String::with_capacity(10);
    /// let before = text.as_ptr();
    /// let (_, usage) = heaplens::measure(|| text.reserve(100_000));
    /// let copied = usage.churn().unwrap().sites().next().unwrap().copied_bytes();
    /// assert_eq!(copied, if text.as_ptr() == before { 0 } else { 10 });
    /// ```
    pub fn copied_bytes(&self) -> u64 {
        self.turnover.churn.copied_bytes
    }

    /// How many took the place of a smaller block, which reserving room would have saved.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let mut seen = std::collections::HashSet::new();
    /// let (_, usage) = heaplens::measure(|| (0..100).for_each(|n| _ = seen.insert(n)));
    /// let growths = usage.churn().unwrap().sites().map(|site| site.growths()).sum::<u64>();
    /// assert_eq!(growths, usage.allocations() - 1);
    /// ```
    pub fn growths(&self) -> u64 {
        self.turnover.churn.growths
    }

    /// The mean lifetime of its freed blocks, if there are any. Each is read from a clock of 10 ms,
    /// whose errors cancel over many blocks.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let (_kept, usage) = heaplens::measure(|| vec![0u8; 100]);
    /// assert_eq!(usage.churn().unwrap().sites().next().unwrap().mean_lifetime(), None);
    /// ```
    pub fn mean_lifetime(&self) -> Option<Duration> {
        self.turnover.mean_lifetime()
    }

    /// The longest of those lifetimes, to 10 ms.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let (_, usage) = heaplens::measure(|| {
    ///     let _page = std::hint::black_box(vec![0u8; 100]);
    ///     std::thread::sleep(std::time::Duration::from_millis(50));
    /// });
    /// let longest = usage.churn().unwrap().sites().flat_map(|site| site.longest_lifetime()).max();
    /// assert!(longest.unwrap().as_millis() >= 30);
    /// ```
    pub fn longest_lifetime(&self) -> Option<Duration> {
        self.turnover.longest_lifetime()
    }

    /// The stack, innermost call first. The first call reads the debug info.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let (_kept, usage) = heaplens::measure(|| vec![0u8; 100]);
    /// assert!(usage.churn().unwrap().sites().next().unwrap().frames().count() > 1);
    /// ```
    pub fn frames(&self) -> impl Iterator<Item = Frame<'a>> + Clone + use<'a> {
        Frame::of_stack(self.snapshot.frames(SiteList::All), self.stack)
    }
}

impl_debug!(ChurnSite<'_>: allocations, allocated_bytes, temporary_allocations);
