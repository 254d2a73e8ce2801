//! Findings with their stacks: from a run's snapshots, or else from the sites of its timeline.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::sync::Arc;

use heaplens_analysis::frames::FrameTable;
use heaplens_analysis::model::names::{Names, SourceFrame};
use heaplens_analysis::model::outcome::FindingData;
use heaplens_analysis::model::stacks::{Location, Node, StackId, Stacks};
use heaplens_analysis::model::timeline::{SiteFrame, Timeline};
use heaplens_analysis::trend::census::Censuses;
use heaplens_analysis::trend::parts::{self, Part};

use super::verdict::Finding;

/// What the snapshots with references show of a run, up to some moment.
pub trait Looks {
    fn censuses(&self) -> &Censuses;

    /// What was lost after start-up. It is undecided if that was once, and has a rate of blocks if it
    /// went on.
    fn lost(&self) -> Vec<Finding>;

    /// One finding for each collection that `parts`, which all have a holder, pile up in.
    fn describe(&self, parts: Vec<Part>) -> Vec<Finding>;

    /// Why one that was taken could not be used.
    fn problem(&self) -> Option<String>;

    /// As `Diagnosis::compared`.
    fn compared(&self) -> (PathBuf, Option<PathBuf>);
}

/// Gives the looks up to so many milliseconds into a run, or else says why there are none.
pub(crate) type ReadLooks<'a> = &'a dyn Fn(&Timeline, u64) -> Result<Box<dyn Looks>, NoCensus>;

pub enum NoCensus {
    NotAskedFor,
    Sampled,
    /// They were removed, or came too early or too late.
    NoneInTime,
    /// With the timeline's note on why references were left out, or the error of a file.
    Failed(String),
}

/// Largest first.
pub(super) fn of(parts: Vec<Part>, timeline: &Timeline, looks: Option<&dyn Looks>) -> Vec<Finding> {
    let (placed, mut others): (Vec<_>, Vec<_>) =
        parts.into_iter().partition(|it| it.holder.is_some());
    let mut findings = looks.map_or(Vec::new(), |it| it.describe(placed));
    // Without a holder, the stacks that allocate at one line are one finding.
    let mut by_line: Vec<(&[SiteFrame], FindingData)> = Vec::new();
    others.sort_by_key(|it| Reverse(it.found.amount));
    for Part { found, .. } in others {
        let frames = found.stack.and_then(|it| timeline.sites.get(&it.0));
        let frames = frames.map_or(&[][..], Vec::as_slice);
        match by_line.iter_mut().find(|it| it.0.first() == frames.first()) {
            Some((_, sum)) => parts::add(sum, &found),
            None => by_line.push((frames, found)),
        }
    }
    findings.extend(
        by_line
            .into_iter()
            .map(|(frames, found)| with_frames(found, frames)),
    );
    findings.sort_by_key(|it| Reverse(it.found.amount));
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
    let source = |it: &SiteFrame| SourceFrame {
        function: Some(it.function.as_str().into()),
        file: it.file.as_deref().map(Arc::from),
        line: it.line,
    };
    let mut names = Names::default();
    names
        .frames
        .insert(location, frames.iter().map(source).collect());
    let stack = (!frames.is_empty()).then_some(StackId(1));
    Finding {
        table: stack.map(|it| Arc::new(FrameTable::new(&Arc::new(stacks), &names, &[it]))),
        found: FindingData { stack, ..found },
    }
}
