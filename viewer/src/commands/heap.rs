//! The option that narrows `show`, `diff` and `export` to one heap.

use std::path::Path;

use anyhow::{Result, bail};
use clap::Args;
use heaplens_analysis::export::printable;
use heaplens_analysis::snapshot::{DiffData, SnapshotData};

use crate::inputs;
use crate::output::shown;

#[derive(Args)]
pub struct HeapChoice {
    /// Only what this heap handed out: a named one, `native` or `global`
    #[arg(long, value_name = "NAME")]
    heap: Option<String>,
}

impl HeapChoice {
    pub fn load(&self, path: &Path) -> Result<SnapshotData> {
        self.narrow(inputs::snapshot(path)?, path)
    }

    /// A heap may come into use between two snapshots, so one of them having it is enough.
    pub fn load_diff(&self, before: &Path, path: &Path) -> Result<DiffData> {
        let (before, after) = (inputs::snapshot(before)?, inputs::snapshot(path)?);
        let Some(name) = &self.heap else {
            return Ok(DiffData::new(&before, &after));
        };
        let after = match before.state().stacks.heaps.unknown_heap_message(name) {
            Some(_) => self.narrow(after, path)?,
            None => after.heap(name),
        };
        Ok(DiffData::new(&before.heap(name), &after))
    }

    fn narrow(&self, snapshot: SnapshotData, path: &Path) -> Result<SnapshotData> {
        let Some(name) = &self.heap else {
            return Ok(snapshot);
        };
        if let Some(complaint) = snapshot.state().stacks.heaps.unknown_heap_message(name) {
            bail!("in {}, {}", shown(path), printable(&complaint));
        }
        Ok(snapshot.heap(name))
    }
}
