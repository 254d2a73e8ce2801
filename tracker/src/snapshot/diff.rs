//! The change between two snapshots.

use std::fmt;

use heaplens_analysis::export::out_of_memory;
use heaplens_analysis::snapshot::DiffData;

use super::{SiteChange, Snapshot, Suspect, TypeChange};
use crate::render;

/// What changed between two snapshots. [`Snapshot::diff`] makes one.
///
/// `{}` prints the ten sites that grew most, `{:.30}` thirty, and `{:#}` every frame of each.
/// A diff keeps both snapshots alive.
///
/// ```
/// # use with_tracker as _;
/// let old = vec![0u8; 1000];
/// let before = heaplens::snapshot();
/// drop(old);
/// let new = vec![0u8; 600];
/// let diff = heaplens::snapshot().diff(&before);
///
/// assert_eq!((diff.bytes(), diff.blocks()), (-400, 0));
/// assert!(diff.sites().map(|site| site.bytes()).eq([600, -1000]));
/// assert_eq!(diff.survivors().unwrap().bytes(), 600);
/// println!("{diff}");
/// ```
#[derive(Clone)]
pub struct Diff(pub(crate) DiffData);

impl Diff {
    /// The net change in live bytes.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let before = heaplens::snapshot();
    /// let _buffer = vec![0u8; 500];
    /// assert_eq!(heaplens::snapshot().diff(&before).bytes(), 500);
    /// ```
    pub fn bytes(&self) -> i64 {
        self.0.bytes()
    }

    /// The net change in live blocks.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let rows = vec![vec![0u8; 10]; 3];
    /// let before = heaplens::snapshot();
    /// drop(rows);
    /// assert_eq!(heaplens::snapshot().diff(&before).blocks(), -4);
    /// ```
    pub fn blocks(&self) -> i64 {
        self.0.blocks()
    }

    /// The sites whose live bytes or blocks changed, from the largest growth in bytes to the
    /// largest fall.
    ///
    /// ```
    /// let before = heaplens::Snapshot::load("tests/fixtures/shop-v1-before.heaplens")?;
    /// let after = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
    /// assert!(after.diff(&before).sites().map(|site| site.bytes()).eq([20_000, -50_000]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn sites(&self) -> impl ExactSizeIterator<Item = SiteChange<'_>> + Clone {
        self.0
            .changes()
            .iter()
            .map(|change| SiteChange::new(&self.0, change))
    }

    /// The same sites, from the largest growth in blocks to the largest fall.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let before = heaplens::snapshot();
    /// let _large = vec![0u8; 10_000];
    /// let _small: [Box<u8>; 50] = std::array::from_fn(|_| Box::new(0));
    /// let diff = heaplens::snapshot().diff(&before);
    /// assert!(diff.sites_by_blocks().map(|site| site.blocks()).eq([50, 1]));
    /// ```
    pub fn sites_by_blocks(&self) -> impl ExactSizeIterator<Item = SiteChange<'_>> + Clone {
        let changes = self.0.changes_by_blocks().iter();
        changes.map(|change| SiteChange::new(&self.0, change))
    }

    /// The types whose live bytes or blocks changed, from the largest growth in bytes to the
    /// largest fall. The first call reads the debug info.
    ///
    /// ```
    /// let before = heaplens::Snapshot::load("tests/fixtures/shop-v1-before.heaplens")?;
    /// let after = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
    /// assert!(after.diff(&before).types().map(|ty| ty.blocks()).eq([100, -1]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn types(&self) -> impl ExactSizeIterator<Item = TypeChange<'_>> + Clone {
        let (diff, changes) = (&self.0, self.0.type_changes().iter().enumerate());
        changes.map(move |(index, change)| TypeChange {
            diff,
            index,
            change,
        })
    }

    /// The few holders that grew the most, largest growth first. Empty unless both snapshots have
    /// references.
    ///
    /// ```
    /// # if !with_tracker::HAS_REFERENCES { return Ok(()); }
    /// static LOG: std::sync::Mutex<Vec<String>> = std::sync::Mutex::new(Vec::new());
    ///
    /// let capture = heaplens::Capture::new().references(true);
    /// let before = capture.take()?;
    /// LOG.lock().unwrap().resize(1000, "x".repeat(100));
    /// let diff = capture.take()?.diff(&before);
    /// assert_eq!(diff.suspects().next().unwrap().growth(), Some(diff.bytes()));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn suspects(&self) -> impl ExactSizeIterator<Item = Suspect<'_>> + Clone {
        self.0.suspect_list().iter().map(Suspect)
    }

    /// Displays how the process's memory, its address map and its counters changed, as
    /// [`Snapshot::memory`] shows them.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let before = heaplens::snapshot();
    /// let _table = vec![1u8; 5_000_000];
    /// let text = heaplens::snapshot().diff(&before).memory().to_string();
    /// assert!(text.lines().any(|line| line.contains("Rust heap") && line.contains("+5.00 MB")));
    /// ```
    #[must_use]
    pub fn memory(&self) -> impl fmt::Display + '_ {
        fmt::from_fn(|f| render::display(f, |style| self.0.memory_text(style)))
    }

    /// The change in one heap alone. See [`Snapshot::heap`].
    ///
    /// ```
    /// # use with_tracker as _;
    /// static ARENA: heaplens::Heap = heaplens::Heap::named("arena");
    ///
    /// let before = heaplens::snapshot();
    /// let (chunk, _other) = (vec![0u8; 4096], vec![0u8; 500]);
    /// ARENA.allocated(chunk.as_ptr(), 64);
    /// assert_eq!(heaplens::snapshot().diff(&before).heap("arena").bytes(), 64);
    /// ```
    #[must_use]
    pub fn heap(&self, name: impl AsRef<str>) -> Diff {
        Self(self.0.heap(name.as_ref()))
    }

    /// The blocks that were allocated between the two snapshots and are live in the later one.
    /// In a net change, the freeing of older blocks can hide them.
    ///
    /// `None` if the snapshots are of different runs, or were diffed in reverse order.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let old = vec![0u8; 1000];
    /// let before = heaplens::snapshot();
    /// drop(old);
    /// let _leaked = vec![0u8; 1000].leak();
    /// let diff = heaplens::snapshot().diff(&before);
    /// assert_eq!((diff.bytes(), diff.survivors().unwrap().bytes()), (0, 1000));
    /// ```
    pub fn survivors(&self) -> Option<Snapshot> {
        self.0.survivors().map(Snapshot)
    }

    /// Writes an SVG flamegraph of the change in bytes: growth in red, beside what was freed in
    /// blue. An empty diff gives a picture that says so.
    ///
    /// ```
    /// let before = heaplens::Snapshot::load("tests/fixtures/shop-v1-before.heaplens")?;
    /// let after = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
    /// # let _folder = with_tracker::ScratchFolder::enter();
    /// after.diff(&before).write_flamegraph("grew.svg")?;
    /// assert!(std::fs::read_to_string("grew.svg").unwrap().contains("shop::open_session"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the file cannot be written, or if the process's limit on memory leaves too little. An
    /// existing file is then left as it was.
    #[cfg(feature = "flamegraph")]
    pub fn write_flamegraph(&self, path: impl AsRef<std::path::Path>) -> Result<(), crate::Error> {
        render::file(path.as_ref(), || self.0.flamegraph())
    }

    /// Differential folded stacks of the sites that changed: `root;caller;leaf BEFORE AFTER`, in
    /// bytes.
    ///
    /// If the process's limit on memory leaves too little, it is one line that starts with `# `.
    ///
    /// ```
    /// let before = heaplens::Snapshot::load("tests/fixtures/shop-v1-before.heaplens")?;
    /// let after = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
    /// assert!(after.diff(&before).to_folded().lines().any(|line| line.ends_with(" 0 20000")));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    #[must_use]
    pub fn to_folded(&self) -> String {
        render::string_or(out_of_memory::COMMENT, || self.0.folded())
    }

    /// The totals, changed sites and types, survivors, suspects and frames as JSON.
    ///
    /// If the process's limit on memory leaves too little, it is an object whose one key is `error`.
    ///
    /// ```
    /// let before = heaplens::Snapshot::load("tests/fixtures/shop-v1-before.heaplens")?;
    /// let after = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
    /// assert!(after.diff(&before).to_json().contains("-30000"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    #[must_use]
    pub fn to_json(&self) -> String {
        render::string_or(out_of_memory::JSON, || self.0.json())
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        render::display(f, |style| self.0.text(style))
    }
}

impl_debug!(Diff: bytes, blocks);
