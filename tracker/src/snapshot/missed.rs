//! What a snapshot is known to be missing.

use std::fmt;

use heaplens_analysis::model::heap;

/// What the tracker is known to have missed, from the start of the run up to a snapshot.
///
/// Blocks hidden with [`untracked`](crate::untracked) are left out on purpose, and do not count as gaps.
///
/// ```
/// # use with_tracker as _;
/// assert!(heaplens::snapshot().gaps().is_empty());
/// heaplens::pause();
/// heaplens::resume();
/// assert_eq!(heaplens::snapshot().gaps().pauses(), 1);
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Gaps(pub(crate) heap::Gaps);

impl fmt::Debug for Gaps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Gaps {
    /// Whether nothing was missed.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let _hidden = heaplens::untracked(|| vec![0u8; 100]);
    /// assert!(heaplens::snapshot().gaps().is_empty());
    /// ```
    pub fn is_empty(&self) -> bool {
        self.0 == heap::Gaps::default()
    }

    /// Whether tracking was paused when the snapshot was taken.
    ///
    /// ```
    /// # use with_tracker as _;
    /// heaplens::pause();
    /// assert!(heaplens::snapshot().gaps().is_paused());
    /// ```
    pub fn is_paused(&self) -> bool {
        self.0.paused
    }

    /// How often tracking had been paused. Blocks allocated in a pause are absent.
    ///
    /// ```
    /// # use with_tracker as _;
    /// for _ in 0..3 {
    ///     heaplens::pause();
    ///     heaplens::resume();
    /// }
    /// assert_eq!(heaplens::snapshot().gaps().pauses(), 3);
    /// ```
    pub fn pauses(&self) -> u64 {
        self.0.pauses
    }

    /// The mean bytes between two recorded blocks, if the heap was
    /// [sampled](crate::start_sampling). Totals, sites and types are then estimates.
    ///
    /// ```
    /// # use with_tracker as _;
    /// assert_eq!(heaplens::snapshot().gaps().sample_interval(), None);
    /// heaplens::start_sampling("64 kB")?;
    /// assert_eq!(heaplens::snapshot().gaps().sample_interval(), Some(64_000));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn sample_interval(&self) -> Option<u64> {
        Some(self.0.sample_interval).filter(|&bytes| bytes != 0)
    }

    /// How many allocations succeeded but could not be recorded. A scope that could not be entered,
    /// for lack of memory, counts as one.
    ///
    /// ```
    /// # use with_tracker as _;
    /// assert_eq!(heaplens::snapshot().gaps().missed_allocations(), 0, "the totals are too low");
    /// ```
    pub fn missed_allocations(&self) -> u64 {
        self.0.missed_allocations
    }

    /// How many frees could not be recorded. Their blocks may still be listed.
    ///
    /// ```
    /// # use with_tracker as _;
    /// assert_eq!(heaplens::snapshot().gaps().missed_frees(), 0, "the totals are too high");
    /// ```
    pub fn missed_frees(&self) -> u64 {
        self.0.missed_frees
    }
}
