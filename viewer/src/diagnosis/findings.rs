//! Findings with their stacks: from a run's snapshots, or else from the sites of its timeline.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::sync::Arc;

use heaplens_analysis::frames::FrameTable;
use heaplens_analysis::model::names::{Names, SourceFrame};
use heaplens_analysis::model::outcome::FindingData;
use heaplens_analysis::model::stacks::{Location, Node, StackId, Stacks};
use heaplens_analysis::model::tasks::TaskGroup;
use heaplens_analysis::model::timeline::{SiteFrame, Timeline};
use heaplens_analysis::trend::census::Censuses;
use heaplens_analysis::trend::parts::{self, DraftFinding};

use super::unused::UnusedHeap;
use super::verdict::Finding;

/// What the snapshots with references show of a run. The simulation has one without snapshots.
pub trait CensusSource {
    fn censuses(&self) -> &Censuses;

    /// What was lost after start-up. A loss that happened once is undecided, and only one that went
    /// on has a rate of blocks.
    fn lost(&self) -> Vec<Finding>;

    /// One finding for each collection that the parts pile up in. All of them have a holder.
    fn describe(&self, parts: Vec<DraftFinding>) -> Vec<Finding>;

    /// The tasks that can never be woken, in the latest snapshot.
    fn stuck_tasks(&self) -> Vec<TaskGroup> {
        Vec::new()
    }

    /// What is unused in the latest snapshot, if that is notable.
    fn unused(&self) -> Option<UnusedHeap> {
        None
    }

    /// Why a snapshot that was taken could not be used.
    fn problem(&self) -> Option<String>;

    /// As `Diagnosis::compared`.
    fn compared(&self) -> (PathBuf, Option<PathBuf>);
}

/// Reads the censuses up to so many milliseconds into a run.
pub type ReadCensuses<'a> = &'a dyn Fn(&Timeline, u64) -> Result<Box<dyn CensusSource>, NoCensus>;

/// Why a run has no census.
#[derive(Debug, thiserror::Error)]
pub enum NoCensus {
    #[error("to get them, use `cargo heaplens run`, or set HEAPLENS_SNAPSHOT_TREND=on")]
    NotAskedFor,
    #[error("they need a run without HEAPLENS_SAMPLE")]
    Sampled,
    #[error("the folder has no snapshot of the trend from the part of the run that is judged")]
    NoneInTime,
    /// With the timeline's note on why references were left out, or the error of a file.
    #[error("{0}")]
    Failed(String),
}

/// Largest first.
pub(super) fn of(
    parts: Vec<DraftFinding>,
    timeline: &Timeline,
    source: Option<&dyn CensusSource>,
) -> Vec<Finding> {
    let (placed, mut others): (Vec<_>, Vec<_>) =
        parts.into_iter().partition(|part| part.holder.is_some());
    let mut findings = source.map_or(Vec::new(), |source| source.describe(placed));
    // Without a holder, the stacks that allocate at one line are one finding.
    let mut by_line: Vec<(&[SiteFrame], FindingData)> = Vec::new();
    others.sort_by_key(|part| Reverse(part.found.amount));
    for DraftFinding { found, .. } in others {
        let frames = found.stack.and_then(|stack| timeline.sites.get(&stack.0));
        let frames = frames.map_or(&[][..], Vec::as_slice);
        let mut lines = by_line.iter_mut();
        match lines.find(|(known, _)| known.first() == frames.first()) {
            Some((_, sum)) => parts::add(sum, &found),
            None => by_line.push((frames, found)),
        }
    }
    for (frames, found) in by_line {
        findings.push(with_frames(found, frames));
    }
    findings.sort_by_key(|finding| Reverse(finding.found.amount));
    findings
}

/// Makes one stack of a site's frames, so that it is shown as a snapshot's is.
fn with_frames(found: FindingData, frames: &[SiteFrame]) -> Finding {
    let location = Location::Code {
        module: None,
        address: 0,
    };
    let node = Node {
        caller: StackId::EMPTY,
        location,
    };
    let stacks = Stacks {
        nodes: vec![node; 2],
        ..Stacks::default()
    };
    let source = |frame: &SiteFrame| SourceFrame {
        function: Some(frame.function.as_str().into()),
        file: frame.file.as_deref().map(Arc::from),
        line: frame.line,
    };
    let mut names = Names::default();
    let sources = frames.iter().map(source).collect();
    names.frames.insert(location, sources);
    let stack = (!frames.is_empty()).then_some(StackId(1));
    Finding {
        table: stack.map(|stack| Arc::new(FrameTable::new(&Arc::new(stacks), &names, &[stack]))),
        found: FindingData { stack, ..found },
    }
}
