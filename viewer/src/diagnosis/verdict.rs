//! A diagnosis and its parts.

use std::path::PathBuf;
use std::sync::Arc;

use heaplens_analysis::frames::FrameTable;
use heaplens_analysis::model::outcome::FindingData;
use heaplens_analysis::model::tasks::TaskGroup;
use heaplens_analysis::model::timeline::Timeline;

use super::phrases::Unit;
use super::unused::UnusedHeap;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    #[default]
    Steady,
    Cache,
    Load,
    ThreadLeak,
    HandleLeak,
    HeapLeak,
    NativeLeak,
    MappingLeak,
    Fragmentation,
    /// Memory keeps growing where no allocator's figures tell what it is.
    Unattributed,
    KernelGrowth,
    Undecided,
}

impl Kind {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether the process itself keeps growing, which the command line's exit code 1 stands for.
    pub fn is_leak(self) -> bool {
        !matches!(
            self,
            Self::Steady | Self::Cache | Self::Load | Self::KernelGrowth | Self::Undecided
        )
    }
}

#[derive(Clone, Debug, Default)]
pub struct Diagnosis {
    pub kind: Kind,
    pub program: String,
    /// `Run::id` of the runs that show it.
    pub runs: Vec<String>,
    /// One sentence.
    pub summary: String,
    /// Sentences. They state all that `forecast` does.
    pub evidence: Vec<String>,
    pub forecast: Option<Forecast>,
    /// For growth of a heap that is tracked, largest first.
    pub(crate) findings: Vec<Finding>,
    /// Whether or not they multiply. Only the main diagnosis of a run has them.
    pub(crate) stuck_tasks: Vec<TaskGroup>,
    /// Only of a heap that does not keep growing.
    pub(crate) unused: Option<UnusedHeap>,
    /// How much of the run was judged.
    pub(crate) milliseconds: u64,
    /// The snapshots from the growth that show it best: the later, and an earlier one if there is one.
    pub compared: Option<(PathBuf, Option<PathBuf>)>,
}

impl Diagnosis {
    /// Without a forecast or findings.
    pub(super) fn new(
        kind: Kind,
        runs: &[&Timeline],
        summary: String,
        evidence: Vec<String>,
    ) -> Self {
        let runs = runs.iter().map(|timeline| &timeline.run);
        let program = runs.clone().next_back().map(|run| run.program.clone());
        Self {
            kind,
            program: program.unwrap_or_default(),
            runs: runs.map(|run| run.id.clone()).collect(),
            summary,
            evidence,
            ..Self::default()
        }
    }
}

/// The same as a leak check's finding, but with rates for each millisecond.
#[derive(Clone, Debug)]
pub struct Finding {
    pub found: FindingData,
    /// The frames of its stack, if that is known.
    pub table: Option<Arc<FrameTable>>,
}

impl Finding {
    pub fn is_lost(&self) -> bool {
        self.found.lost == Some(true)
    }
}

/// How fast a leak is, and which limit it will reach.
#[derive(Clone, Debug, PartialEq)]
pub struct Forecast {
    pub unit: Unit,
    pub per_hour: f64,
    pub per_request: Option<f64>,
    pub response_time: Option<ResponseTime>,
    pub limit: Option<Limit>,
}

/// The mean response time early and late in the run.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct ResponseTime {
    pub early_seconds: f64,
    pub late_seconds: f64,
    pub worsens: bool,
}

/// The limit that is reached first.
#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    pub name: &'static str,
    /// Counted from the last sample.
    pub seconds_left: f64,
}
