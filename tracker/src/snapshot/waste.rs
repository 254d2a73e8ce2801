//! Bytes that the program could do without.

use std::fmt;

use heaplens_analysis::export::printable;
use heaplens_analysis::figures::size;
use heaplens_analysis::graph::paths::HeldBlocks;
use heaplens_analysis::model::waste::WasteGroup;
pub use heaplens_analysis::model::waste::WasteKind;
use heaplens_analysis::usage::Usage;

use super::{RootPath, Snapshot};
use crate::render;

impl Snapshot {
    /// What is wasted, by holder and field, largest first. No byte is counted twice.
    ///
    /// `None` without [references](crate::Capture::references), for the evidence of a leak test, and
    /// for a file from before waste was looked for. The evidence of a check has only the kinds that
    /// are [unused](WasteKind::is_unused).
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/depot-v1.heaplens")?;
    /// let largest = heap.waste().unwrap().next().unwrap();
    /// assert_eq!((largest.holder(), largest.bytes()), ("Depot.backlog", 1_599_952));
    ///
    /// assert!(heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?.waste().is_none());
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn waste(&self) -> Option<impl ExactSizeIterator<Item = Waste<'_>> + Clone> {
        self.0.waste()?;
        Some(self.0.waste_groups().iter().map(Waste))
    }
}

/// One kind of waste, in the blocks of one type that one field holds. It displays as one line.
///
/// ```
/// let heap = heaplens::Snapshot::load("tests/fixtures/depot-v1.heaplens")?;
/// assert_eq!(
///     heap.waste().unwrap().next().unwrap().to_string(),
///     "Depot.backlog: 1.60 MB, unused capacity: 3 of 100,000 elements in use"
/// );
/// # Ok::<(), heaplens::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Waste<'a>(&'a WasteGroup);

impl<'a> Waste<'a> {
    /// Why the bytes could be saved.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/depot-v1.heaplens")?;
    /// let waste = heap.waste().unwrap().next().unwrap();
    /// assert_eq!(waste.kind(), heaplens::WasteKind::UnusedCapacity);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn kind(&self) -> WasteKind {
        self.0.cause.kind
    }

    /// What the [remedy](Self::remedy) would save. For enums and futures it is an estimate.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/depot-v1.heaplens")?;
    /// assert!(heap.waste().unwrap().map(|waste| waste.bytes()).sum::<u64>() < heap.bytes());
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn bytes(&self) -> u64 {
        self.0.amount.bytes
    }

    /// How many blocks it is about. For duplicates, they include the originals.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/depot-v1.heaplens")?;
    /// assert_eq!(heap.waste().unwrap().next().unwrap().blocks(), 1);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn blocks(&self) -> u64 {
        self.0.rows.len() as u64
    }

    /// The last field of the program's own types on the path to those blocks, or else its root.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/depot-v1.heaplens")?;
    /// assert!(heap.waste().unwrap().any(|waste| waste.holder() == "Parcel.label"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn holder(&self) -> &'a str {
        &self.0.holder
    }

    /// The type of those blocks, with `?` after a guess. Empty for the holders past the largest
    /// thousand, which are added up.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/depot-v1.heaplens")?;
    /// assert_eq!(heap.waste().unwrap().next().unwrap().type_name(), "Vec<u128>");
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn type_name(&self) -> &'a str {
        &self.0.type_name
    }

    /// The path to one of the blocks that waste most, if anything holds it.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/depot-v1.heaplens")?;
    /// let path = heap.waste().unwrap().next().unwrap().path_to_root().unwrap();
    /// assert!(path.to_string().contains("Depot.backlog"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn path_to_root(&self) -> Option<RootPath> {
        let (bytes, blocks) = (self.bytes(), self.blocks());
        Some(RootPath(HeldBlocks {
            path: self.0.path_to_root.clone()?,
            usage: Usage { bytes, blocks },
        }))
    }

    /// What is usually done about it.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/depot-v1.heaplens")?;
    /// assert!(heap.waste().unwrap().next().unwrap().remedy().contains("shrink_to_fit"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn remedy(&self) -> &'static str {
        self.0.cause.remedy()
    }
}

impl fmt::Display for Waste<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        render::display(f, |_| {
            let (holder, bytes, kind) = (self.holder(), size(self.bytes()), self.kind());
            let facts = self.0.cause.facts(self.0.amount);
            Ok(printable(&format!("{holder}: {bytes}, {kind}: {facts}")).into_owned())
        })
    }
}

impl_debug!(Waste<'_>: kind, holder, type_name, bytes, blocks);
