//! What made up the highest point of the heap.

use std::fmt;
use std::time::Duration;

use heaplens_analysis::snapshot::{SiteList, SnapshotData};

use super::{Site, Type};
use crate::render;

/// What each stack held when the most bytes were live, from [`Snapshot::peak`](super::Snapshot::peak)
/// or [`Usage::peak`](crate::Usage::peak).
///
/// `{}` prints the largest types and sites, `{:.30}` thirty of each, and `{:#}` every frame. It knows
/// no single blocks, so its types and sites have no instances and no paths to root.
///
/// ```
/// # use with_tracker as _;
/// drop(vec![0u8; 50_000_000]);
/// let peak = heaplens::snapshot().peak().unwrap();
/// assert_eq!(peak.sites().next().unwrap().bytes(), 50_000_000);
/// println!("{peak}");
/// ```
#[derive(Clone)]
pub struct Peak(SnapshotData);

impl Peak {
    pub(crate) fn of(snapshot: &SnapshotData) -> Option<Self> {
        snapshot.peak().cloned().map(Self)
    }

    /// The bytes that were live.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let (_, usage) = heaplens::measure(|| [100, 700, 200].map(|size| vec![0u8; size].len()));
    /// assert_eq!(usage.peak().unwrap().bytes(), 700);
    /// ```
    pub fn bytes(&self) -> u64 {
        self.0.tally().total.bytes
    }

    /// How many blocks were live.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let (_, usage) = heaplens::measure(|| drop(vec![vec![0u8; 10]; 3]));
    /// assert_eq!(usage.peak().unwrap().blocks(), 4);
    /// ```
    pub fn blocks(&self) -> u64 {
        self.0.tally().total.blocks
    }

    /// How long after the process's first allocation it was, to 10 ms.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let _early = std::hint::black_box(vec![0u8; 10]);
    /// std::thread::sleep(std::time::Duration::from_millis(50));
    /// drop(vec![0u8; 50_000_000]);
    /// assert!(heaplens::snapshot().peak().unwrap().uptime().as_millis() >= 30);
    /// ```
    pub fn uptime(&self) -> Duration {
        self.0.state().moment.uptime
    }

    /// The stacks that held blocks, largest first. Their `bytes` and `blocks` are those of the peak.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let (_, usage) = heaplens::measure(|| drop((vec![0u8; 10], vec![0u8; 300])));
    /// assert!(usage.peak().unwrap().sites().map(|site| site.bytes()).eq([300, 10]));
    /// ```
    pub fn sites(&self) -> impl ExactSizeIterator<Item = Site<'_>> + Clone {
        let sites = self.0.tally().sites.iter();
        sites.map(|&usage| Site::new(&self.0, SiteList::Live, usage))
    }

    /// The same by the type that each of the 1,000 largest stacks allocates, largest first.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let (_, usage) = heaplens::measure(|| drop((vec![0u8; 10], vec![0u32; 300])));
    /// assert_eq!(usage.peak().unwrap().types().map(|ty| ty.bytes()).sum::<u64>(), 1210);
    /// ```
    pub fn types(&self) -> impl ExactSizeIterator<Item = Type<'_>> + Clone {
        Type::all(&self.0, None)
    }

    /// Writes an SVG flamegraph in which width is bytes at the peak.
    ///
    /// ```
    /// # let _folder = with_tracker::ScratchFolder::enter();
    /// heaplens::snapshot().peak().unwrap().write_flamegraph("peak.svg")?;
    /// assert!(std::fs::read_to_string("peak.svg").unwrap().contains("live at the peak"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`Snapshot::write_flamegraph`](super::Snapshot::write_flamegraph).
    #[cfg(feature = "flamegraph")]
    pub fn write_flamegraph(&self, path: impl AsRef<std::path::Path>) -> Result<(), crate::Error> {
        let covers = || heaplens_analysis::export::wording::coverage_of_stacks(&self.0);
        render::file(path.as_ref(), || self.0.peak_flamegraph(&covers()))
    }
}

impl fmt::Display for Peak {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        render::display(f, |style| self.0.peak_text(style))
    }
}

impl_debug!(Peak: bytes, blocks);
