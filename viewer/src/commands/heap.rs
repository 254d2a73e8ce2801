//! The option that narrows `show`, `diff` and `export` to one heap.

use std::path::Path;

use clap::Args;
use heaplens::Snapshot;
use heaplens_analysis::export::printable;

use crate::exit::Result;
use crate::inputs;
use crate::output::shown;

#[derive(Args)]
pub struct Heap {
    /// Only what this heap handed out: a named one, `native` or `global`
    #[arg(long, value_name = "NAME")]
    heap: Option<String>,
}

impl Heap {
    pub fn load(&self, path: &Path) -> Result<Snapshot> {
        self.load_all([path]).map(|[snapshot]| snapshot)
    }

    /// A heap may come into use between two snapshots, so one of them having it is enough.
    pub fn load_all<const N: usize>(&self, paths: [&Path; N]) -> Result<[Snapshot; N]> {
        let mut snapshots = Vec::new();
        for path in paths {
            snapshots.push(inputs::snapshot(path)?);
        }
        if let Some(name) = &self.heap {
            let complaints = snapshots.iter().map(|it| {
                heaplens::__private::data_of(it)
                    .state()
                    .stacks
                    .heaps
                    .complaint_about(name)
            });
            if let Some(complaints) = complaints.collect::<Option<Vec<_>>>() {
                let (path, complaint) = (shown(paths[N - 1]), printable(&complaints[N - 1]));
                return Err(format!("in {path}, {complaint}").into());
            }
            snapshots.iter_mut().for_each(|it| *it = it.heap(name));
        }
        Ok(snapshots.try_into().expect("there is one for each path"))
    }
}
