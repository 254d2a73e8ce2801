//! The censuses of a run, taken from those of its snapshots that have references.

use std::cell::RefCell;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use heaplens_analysis::findings;
use heaplens_analysis::graph::groups::Numbering;
use heaplens_analysis::growth::{Collections, HeapByRound, Work, add_rate_of_loss};
use heaplens_analysis::model::counters::Counter;
use heaplens_analysis::model::heap::Block;
use heaplens_analysis::model::heaps::NATIVE;
use heaplens_analysis::model::outcome::{FindingData, Resource, Verdict};
use heaplens_analysis::model::tasks::TaskGroup;
use heaplens_analysis::model::timeline::{SnapshotEvent, Timeline};
use heaplens_analysis::trend::census::Censuses;
use heaplens_analysis::trend::curve::JUDGED;
use heaplens_analysis::trend::history::{SiteKey, ThreadRole};
use heaplens_analysis::trend::parts::DraftFinding;
use heaplens_analysis::trend::schedule::ROUND;

use super::findings::{CensusSource, NoCensus};
use super::series;
use super::stats::START_UP;
use super::unused::UnusedHeap;
use super::verdict::Finding;
use crate::files;

/// This many snapshots are read, spread over the run. To judge a collection's length takes six.
const MAX_CENSUSES: usize = 10;

struct RunCensuses {
    censuses: Censuses,
    numbering: RefCell<Numbering>,
    latest: HeapByRound,
    /// Ascending, by milliseconds.
    files: Vec<(u64, PathBuf)>,
    problem: Option<String>,
}

/// The censuses until `end` milliseconds into the run.
pub(super) fn read(timeline: &Timeline, end: u64) -> Result<Box<dyn CensusSource>, NoCensus> {
    let chosen = choose(timeline, end);
    let rounds = rounds(chosen.iter().map(|&(at, _)| at), end);
    let (mut censuses, mut numbering) = (Censuses::default(), Numbering::default());
    let (mut latest, mut used, mut problem) = (None, Vec::new(), None::<String>);
    for (at, path) in chosen {
        let heap = match files::load_snapshot(&path) {
            Ok(heap) if heap.state().moment.process_id != timeline.run.process_id => {
                problem = Some(format!("{} is of another process", path.display()));
                continue;
            }
            Ok(heap) if heap.has_references() => heap.whole().clone(),
            // A missing file is no problem: the monitor removes some to make room.
            Err(error) if error.io_error_kind() != Some(ErrorKind::NotFound) => {
                problem = Some(error.to_string());
                continue;
            }
            _ => continue,
        };
        let rounds = rounds[..rounds.partition_point(|&end| end <= at)].to_vec();
        let snapshot = HeapByRound {
            heap,
            rounds: rounds.clone(),
            birth: Box::new(move |block| {
                let born = at.saturating_sub(block.age().as_millis() as u64);
                rounds.partition_point(|&end| end < born)
            }),
        };
        let role = ThreadRole::Own;
        let work = Work {
            site_of: &|&Block { stack, .. }| Some(SiteKey { role, stack }),
            is_own: &|_| true,
            is_own_length: &mut |_| true,
        };
        censuses.push(snapshot.census(work, &mut numbering));
        used.push((at, path));
        latest = Some(snapshot);
    }
    let Some(latest) = latest else {
        return Err(problem.map_or_else(|| why_none(timeline), NoCensus::Failed));
    };
    Ok(Box::new(RunCensuses {
        latest,
        censuses,
        numbering: RefCell::new(numbering),
        files: used,
        problem,
    }))
}

/// The snapshots to read, with their times. Those that the monitor takes for the trend are
/// preferred, since the user's may be close together or lack references.
pub(super) fn choose(timeline: &Timeline, end: u64) -> Vec<(u64, PathBuf)> {
    let has_trend = of_trend(timeline).any(|event| event.file.is_some());
    // At the exit `main` has dropped its data, or waits in a signal's handler with its locals unknown.
    let is_wanted =
        |event: &&SnapshotEvent| event.trigger == "trend" || !has_trend && event.trigger != "exit";
    let with_time = |event: &SnapshotEvent| {
        let at = event.at.as_millis() as u64;
        let path = files::snapshot_path(timeline, event)?;
        (end / START_UP < at && at <= end).then_some((at, path))
    };
    let events = timeline.snapshots.iter().filter(is_wanted);
    let mut all: Vec<_> = events.filter_map(with_time).collect();
    all.dedup_by_key(|(at, _)| *at);
    let early = all.partition_point(|(at, _)| *at < end / JUDGED);
    all.drain(..early.min(all.len().saturating_sub(MAX_CENSUSES)));
    let step = all.len().div_ceil(MAX_CENSUSES).max(1);
    all.into_iter().rev().step_by(step).rev().collect()
}

pub fn of_trend(timeline: &Timeline) -> impl Iterator<Item = &SnapshotEvent> {
    let events = timeline.snapshots.iter();
    events.filter(|event| event.trigger == "trend")
}

/// Where rounds end: at the start, after start-up, ever further apart, and at each census.
pub(super) fn rounds(censuses: impl Iterator<Item = u64>, end: u64) -> Vec<u64> {
    let later = |&at: &u64| Some(at + at / (2 * ROUND) + 1).filter(|&next| next < end);
    let mut rounds: Vec<_> = std::iter::successors(Some(end / START_UP), later).collect();
    rounds.extend(censuses.chain([0]));
    rounds.sort_unstable();
    rounds.dedup();
    rounds
}

fn why_none(timeline: &Timeline) -> NoCensus {
    let notes = of_trend(timeline).filter_map(|event| event.note.clone());
    let is_sampled = series::latest(&timeline.samples, Counter::SampleInterval).is_some();
    match notes.last() {
        _ if is_sampled => NoCensus::Sampled,
        Some(note) => NoCensus::Failed(note),
        None if of_trend(timeline).next().is_some() => NoCensus::NoneInTime,
        None => NoCensus::NotAskedFor,
    }
}

impl RunCensuses {
    fn with_stacks(&self, all: Vec<FindingData>) -> Vec<Finding> {
        let heap = &self.latest.heap;
        let stacks: Vec<_> = all.iter().filter_map(|found| found.stack).collect();
        let mut table = heap.name(&stacks);
        // Whatever restores names also restores types, so one note is enough.
        table.advice = table.advice.or(heap.block_types().advice.clone());
        let table = Arc::new(table);
        let finding = |mut found: FindingData| {
            let heaps = &heap.state().stacks.heaps;
            if found.stack.map(|stack| heaps.id_of(stack)) == Some(NATIVE) {
                found.resource = Resource::Native;
            }
            let table = Some(Arc::clone(&table));
            Finding { found, table }
        };
        all.into_iter().map(finding).collect()
    }
}

impl CensusSource for RunCensuses {
    fn censuses(&self) -> &Censuses {
        &self.censuses
    }

    fn lost(&self) -> Vec<Finding> {
        let HeapByRound { heap, rounds, .. } = &self.latest;
        let end = rounds[rounds.len() - 1];
        let paths = heap.best_paths().filter(|_| heap.proves_loss());
        let mut blocks = paths.map_or(Vec::new(), |paths| paths.unreachable().to_vec());
        blocks.sort_unstable();
        let mut groups = findings::lost(heap, &blocks);
        groups.retain_mut(|group| {
            // Unlike a leak check, a run has no first iteration that excuses a single loss.
            if add_rate_of_loss(&self.latest, group) == 1 {
                group.found.verdict = Verdict::Undecided;
            }
            let last = group.found.lost_in.as_ref().map_or(0, |span| *span.end());
            // A loss that has ended has no rate to go on at.
            if last < end / 2 {
                group.found.block_rate = None;
            }
            last > end / JUDGED
        });
        self.with_stacks(groups.into_iter().map(|group| group.found).collect())
    }

    fn describe(&self, parts: Vec<DraftFinding>) -> Vec<Finding> {
        let numbering = &mut self.numbering.borrow_mut();
        let collections = Collections::new(&self.latest, &self.censuses, numbering);
        self.with_stacks(collections.merge(parts))
    }

    fn stuck_tasks(&self) -> Vec<TaskGroup> {
        let heap = &self.latest.heap;
        let tasks = heap.suspected_tasks();
        if tasks.is_empty() || !heap.proves_loss() {
            return Vec::new();
        }
        heap.groups_of_tasks(|block| tasks.binary_search(&block).is_ok())
    }

    fn unused(&self) -> Option<UnusedHeap> {
        UnusedHeap::of(&self.latest.heap)
    }

    fn problem(&self) -> Option<String> {
        let problem = self.problem.as_ref()?;
        Some(format!("a snapshot was left out: {problem}"))
    }

    /// The earlier is from the middle of the run, by when caches have usually filled.
    fn compared(&self) -> (PathBuf, Option<PathBuf>) {
        let ((end, latest), earlier) = self.files.split_last().expect("there is a census");
        let base = earlier.iter().min_by_key(|(at, _)| at.abs_diff(end / 2));
        (latest.clone(), base.map(|(_, path)| path.clone()))
    }
}
