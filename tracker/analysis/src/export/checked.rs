//! Snapshots and diffs in each format. Under a limit on memory, one that would not fit is refused.

use super::memory_estimate::{self, ExportSize};
use super::style::Style;
use crate::diff::Pair;
use crate::export;
use crate::generations::Generation;
use crate::model::file::FileError;
use crate::snapshot::{DiffData, OutOfMemory, SiteList, SnapshotData};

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

    fn size_of_all_sites(&self) -> ExportSize {
        let stacks = self.all_site_usage().iter().map(|site| site.stack);
        ExportSize::of_stacks(self.frames(SiteList::All), stacks)
    }

    /// The contents of its `.heaplens` file.
    pub fn file(&self) -> Result<Vec<u8>, ExportError> {
        self.require_memory()?;
        Ok(self.encode()?)
    }

    pub fn text(&self, style: &Style) -> Result<String, OutOfMemory> {
        self.require_memory()?;
        Ok(export::text::snapshot(self, style))
    }

    pub fn memory_text(&self, style: &Style) -> Result<String, OutOfMemory> {
        self.host().require_memory(|| self.bytes_to_describe())?;
        Ok(export::memory::snapshot(self, style))
    }

    pub fn tasks_text(&self, style: &Style) -> Result<String, OutOfMemory> {
        self.require_memory()?;
        Ok(export::tasks::view(self, style))
    }

    /// For the result of `peak`.
    pub fn peak_text(&self, style: &Style) -> Result<String, OutOfMemory> {
        self.require_memory()?;
        Ok(export::peak::view(self, style))
    }

    /// Empty if no churn was recorded.
    pub fn churn_text(&self, style: &Style) -> Result<String, OutOfMemory> {
        self.require_memory()?;
        let view = |tally| export::churn::view(self, tally, style);
        Ok(self.churn().map(view).unwrap_or_default())
    }

    pub fn folded(&self) -> Result<String, OutOfMemory> {
        self.require_memory_and(|| ExportSize::of_snapshot(self).to_fold())?;
        Ok(export::folded::snapshot(self))
    }

    pub fn json(&self) -> Result<String, OutOfMemory> {
        self.require_memory()?;
        // The analyses run first, so that the next check counts the memory that they keep.
        for generation in Generation::ALL {
            self.by_type(Some(generation));
        }
        self.losses();
        self.suspect_list();
        self.cycle_list();
        self.task_groups();
        self.retained_by_kind(None);
        self.churn();
        let peak_types = self.peak().map_or(0, |peak| peak.by_type(None).len());
        let rows = peak_types + self.by_type(None).len() + self.state().threads.len();
        self.host().require_memory(|| {
            self.size_of_all_sites().to_list()
                + self.bytes_to_describe()
                + memory_estimate::to_list_rows(rows)
        })?;
        Ok(export::json::snapshot(self))
    }

    #[cfg(feature = "remote")]
    pub fn pprof(&self, shown: export::pprof::DefaultSampleType) -> Result<Vec<u8>, OutOfMemory> {
        self.require_memory_and(|| self.size_of_all_sites().to_list())?;
        Ok(export::pprof::profile(self, shown))
    }

    #[cfg(feature = "flamegraph")]
    pub fn flamegraph(&self) -> Result<Vec<u8>, ExportError> {
        self.require_memory_and(|| ExportSize::of_snapshot(self).to_draw())?;
        Ok(export::flamegraph::snapshot(self).into_bytes())
    }

    /// For the result of `peak`. `covers` says whose it is.
    #[cfg(feature = "flamegraph")]
    pub fn peak_flamegraph(&self, covers: &str) -> Result<Vec<u8>, ExportError> {
        self.require_memory_and(|| ExportSize::of_snapshot(self).to_draw())?;
        Ok(export::flamegraph::peak(self, covers).into_bytes())
    }

    /// Width is the number of allocations, or else their bytes.
    #[cfg(feature = "flamegraph")]
    pub fn churn_flamegraph(&self, covers: &str, by_blocks: bool) -> Result<Vec<u8>, ExportError> {
        self.require_memory_and(|| self.size_of_all_sites().to_draw())?;
        Ok(export::flamegraph::churn(self, covers, by_blocks).into_bytes())
    }

    #[cfg(feature = "flamegraph")]
    pub fn holder_flamegraph(&self) -> Result<Vec<u8>, ExportError> {
        self.require_memory()?;
        let holders = self.weighted_holders().ok_or(ExportError::NoReferences)?;
        let bytes = || ExportSize::of_holders(holders).to_draw();
        self.host().require_memory(bytes)?;
        Ok(export::flamegraph::holders(self, holders).into_bytes())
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
            .require_memory(|| cost(&ExportSize::of_diff(self)))
    }

    pub fn text(&self, style: &Style) -> Result<String, OutOfMemory> {
        self.require_memory()?;
        Ok(export::text::diff(self, style))
    }

    pub fn memory_text(&self, style: &Style) -> Result<String, OutOfMemory> {
        self.host()
            .require_memory(|| self.both(SnapshotData::bytes_to_describe))?;
        let Pair { before, after } = self.snapshots().map(|side| side.state().process.as_deref());
        Ok(export::memory::diff(before, after, style))
    }

    pub fn folded(&self) -> Result<String, OutOfMemory> {
        self.require_memory_to(ExportSize::to_fold)?;
        Ok(export::folded::diff(self))
    }

    pub fn json(&self) -> Result<String, OutOfMemory> {
        self.require_memory()?;
        // The analyses run first, so that the next check counts the memory that they keep.
        if self.unreachable().is_some() {
            self.suspect_list();
            self.task_changes();
        }
        let rest = self.both(SnapshotData::bytes_to_describe)
            + memory_estimate::to_list_rows(self.type_changes().len());
        self.host()
            .require_memory(|| ExportSize::of_diff(self).to_list() + rest)?;
        Ok(export::json::diff(self))
    }

    #[cfg(feature = "flamegraph")]
    pub fn flamegraph(&self) -> Result<Vec<u8>, ExportError> {
        self.require_memory_to(ExportSize::to_draw)?;
        Ok(export::flamegraph::diff(self).into_bytes())
    }
}
