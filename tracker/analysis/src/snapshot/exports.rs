//! Snapshots and diffs in each format. Under a limit on memory, one that would not fit is refused.

use super::{DiffData, OutOfMemory, SiteList, SnapshotData};
use crate::diff::Pair;
use crate::export::memory_estimate::{self, ExportSize};
use crate::export::style::Style;
use crate::export::{self, SnapshotReport};
use crate::model::file::FileError;

/// Why a snapshot could not be drawn or saved.
#[derive(Debug)]
pub enum ExportError {
    OutOfMemory,
    NoReferences,
    File(FileError),
}

impl From<OutOfMemory> for ExportError {
    fn from(_: OutOfMemory) -> Self {
        Self::OutOfMemory
    }
}

impl<E: Into<FileError>> From<E> for ExportError {
    fn from(cause: E) -> Self {
        Self::File(cause.into())
    }
}

impl SnapshotData {
    /// Fails unless there is enough memory to name the stacks and find the holders.
    pub fn require_memory(&self) -> Result<(), OutOfMemory> {
        self.host().require_memory(|| self.bytes_to_report())
    }

    /// The same, and then for `bytes` more, whose estimate may need those names.
    fn require_memory_and(&self, bytes: impl Fn() -> u64) -> Result<(), OutOfMemory> {
        self.require_memory()?;
        self.host().require_memory(bytes)
    }

    fn bytes_to_describe(&self) -> u64 {
        memory_estimate::to_describe(self.state().process.as_deref())
    }

    fn bytes_to_list_sites(&self) -> u64 {
        let stacks = self.all_site_usage().iter().map(|site| site.stack);
        ExportSize::of_stacks(self.frames(SiteList::All), stacks).to_list()
    }

    /// The contents of its `.heaplens` file.
    pub fn file(&self) -> Result<Vec<u8>, ExportError> {
        self.require_memory()?;
        Ok(self.encode()?)
    }

    pub fn text(&self, style: &Style) -> Result<String, OutOfMemory> {
        self.require_memory()?;
        let (report, analyses) = (self.report(), self.analyses());
        Ok(export::text::snapshot(report, analyses, style))
    }

    pub fn memory_text(&self, style: &Style) -> Result<String, OutOfMemory> {
        self.host().require_memory(|| self.bytes_to_describe())?;
        let process = self.state().process.as_deref();
        Ok(export::memory::text(None, process, style))
    }

    pub fn folded(&self) -> Result<String, OutOfMemory> {
        self.require_memory_and(|| ExportSize::of_snapshot(self.report()).to_fold())?;
        Ok(export::folded::snapshot(self.report()))
    }

    pub fn json(&self) -> Result<String, OutOfMemory> {
        self.require_memory()?;
        let (analyses, retained) = (self.analyses(), self.retained_by_kind(None));
        let report = SnapshotReport {
            overview: self.overview(),
            table: self.frames(SiteList::All),
        };
        let rows = analyses.types.len() + self.state().threads.len();
        self.host().require_memory(|| {
            self.bytes_to_list_sites()
                + self.bytes_to_describe()
                + memory_estimate::to_list_rows(rows)
        })?;
        let sites = self.all_site_usage();
        Ok(export::json::snapshot(report, sites, analyses, retained))
    }

    #[cfg(feature = "remote")]
    pub fn pprof(&self, shown: export::pprof::DefaultSampleType) -> Result<Vec<u8>, OutOfMemory> {
        self.require_memory_and(|| self.bytes_to_list_sites())?;
        let (table, sites) = (self.frames(SiteList::All), self.all_site_usage());
        Ok(export::pprof::profile(self.overview(), sites, table, shown))
    }

    #[cfg(feature = "flamegraph")]
    pub fn flamegraph(&self) -> Result<Vec<u8>, ExportError> {
        self.require_memory_and(|| ExportSize::of_snapshot(self.report()).to_draw())?;
        Ok(export::flamegraph::snapshot(self.report())?)
    }

    #[cfg(feature = "flamegraph")]
    pub fn holder_flamegraph(&self) -> Result<Vec<u8>, ExportError> {
        self.require_memory()?;
        let holders = self.weighted_holders().ok_or(ExportError::NoReferences)?;
        let bytes = || ExportSize::of_holders(holders).to_draw();
        self.host().require_memory(bytes)?;
        Ok(export::flamegraph::holders(self.overview(), holders)?)
    }
}

impl DiffData {
    /// The sum of an estimate for both snapshots.
    fn both(&self, bytes: fn(&SnapshotData) -> u64) -> u64 {
        let Pair { before, after } = self.snapshots().map(bytes);
        before + after
    }

    /// Fails unless there is enough memory to report on both snapshots.
    pub fn require_memory(&self) -> Result<(), OutOfMemory> {
        self.host()
            .require_memory(|| self.both(SnapshotData::bytes_to_report))
    }

    fn require_memory_to(&self, cost: impl Fn(&ExportSize) -> u64) -> Result<(), OutOfMemory> {
        self.require_memory()?;
        self.host()
            .require_memory(|| cost(&ExportSize::of_diff(self.report())))
    }

    pub fn text(&self, style: &Style) -> Result<String, OutOfMemory> {
        self.require_memory()?;
        Ok(export::text::diff(self.report(), self.analyses(), style))
    }

    pub fn memory_text(&self, style: &Style) -> Result<String, OutOfMemory> {
        self.host()
            .require_memory(|| self.both(SnapshotData::bytes_to_describe))?;
        let Pair { before, after } = self.snapshots().map(|side| side.state().process.as_deref());
        Ok(export::memory::text(Some(before), after, style))
    }

    pub fn folded(&self) -> Result<String, OutOfMemory> {
        self.require_memory_to(ExportSize::to_fold)?;
        Ok(export::folded::diff(self.report()))
    }

    pub fn json(&self) -> Result<String, OutOfMemory> {
        self.require_memory()?;
        let (report, analyses) = (self.report(), self.analyses());
        let rest = self.both(SnapshotData::bytes_to_describe)
            + memory_estimate::to_list_rows(analyses.types.len());
        self.host()
            .require_memory(|| ExportSize::of_diff(report).to_list() + rest)?;
        Ok(export::json::diff(report, analyses))
    }

    #[cfg(feature = "flamegraph")]
    pub fn flamegraph(&self) -> Result<Vec<u8>, ExportError> {
        self.require_memory_to(ExportSize::to_draw)?;
        Ok(export::flamegraph::diff(self.report())?)
    }
}
