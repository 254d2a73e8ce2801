//! The looks of a run: those of its snapshots that have references.

use std::cell::RefCell;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use heaplens::{Resource, Verdict};
use heaplens_analysis::findings::{self, Group};
use heaplens_analysis::graph::groups::Numbering;
use heaplens_analysis::growth::{DatedHeap, Places, Work, add_rate_of_loss};
use heaplens_analysis::model::counters::Counter;
use heaplens_analysis::model::heaps::NATIVE;
use heaplens_analysis::model::outcome::FindingData;
use heaplens_analysis::model::timeline::{SnapshotEvent, Timeline};
use heaplens_analysis::trend::census::Censuses;
use heaplens_analysis::trend::curve::JUDGED;
use heaplens_analysis::trend::history::{SiteKey, ThreadRole};
use heaplens_analysis::trend::parts::Part;
use heaplens_analysis::trend::schedule::ROUND;

use super::START_UP;
use super::findings::{Looks, NoCensus};
use super::verdict::Finding;

/// So many are read, spread over the run. A length needs six.
const MAX_LOOKS: usize = 10;

struct RunLooks {
    censuses: Censuses,
    numbering: RefCell<Numbering>,
    latest: DatedHeap,
    /// Ascending, by milliseconds.
    files: Vec<(u64, PathBuf)>,
    problem: Option<String>,
}

/// Those until `end` milliseconds into the run.
pub(super) fn read(timeline: &Timeline, end: u64) -> Result<Box<dyn Looks>, NoCensus> {
    let chosen = choose(timeline, end);
    let rounds = rounds(chosen.iter().map(|it| it.0), end);
    let (mut censuses, mut numbering) = (Censuses::default(), Numbering::default());
    let (mut latest, mut files, mut problem) = (None, Vec::new(), None);
    for (at, path) in chosen {
        let heap = match heaplens::Snapshot::load(&path)
            .map(|snapshot| heaplens::__private::data_of(&snapshot).clone())
        {
            Ok(heap) if heap.state().moment.process_id != timeline.run.process_id => {
                problem = Some(format!("{} is of another process", path.display()));
                continue;
            }
            Ok(heap) if heap.has_references() => heap.behind().clone(),
            // It was removed to make room.
            Err(error) if error.io_error_kind() != Some(ErrorKind::NotFound) => {
                problem = Some(error.to_string());
                continue;
            }
            _ => continue,
        };
        let rounds = rounds[..rounds.partition_point(|&it| it <= at)].to_vec();
        let dated = DatedHeap {
            heap,
            rounds: rounds.clone(),
            birth: Box::new(move |block| {
                let born = at.saturating_sub(block.age().as_millis() as u64);
                rounds.partition_point(|&it| it < born)
            }),
        };
        let work = Work {
            site_of: &|block| {
                Some(SiteKey {
                    role: ThreadRole::Own,
                    stack: block.stack,
                })
            },
            is_own: &|_| true,
            is_length_its_own: &mut |_| true,
        };
        censuses.push(dated.look(work, &mut numbering));
        files.push((at, path));
        latest = Some(dated);
    }
    let why = || {
        problem
            .clone()
            .map_or_else(|| why_none(timeline), NoCensus::Failed)
    };
    Ok(Box::new(RunLooks {
        latest: latest.ok_or_else(why)?,
        censuses,
        numbering: RefCell::new(numbering),
        files,
        problem,
    }))
}

/// Those of the trend if there are any, since the user's may crowd or lack references.
pub(crate) fn choose(timeline: &Timeline, end: u64) -> Vec<(u64, PathBuf)> {
    let has_trend = timeline
        .snapshots
        .iter()
        .any(|it| it.trigger == "trend" && it.file.is_some());
    // At the exit `main` has dropped its data, or waits in a signal's handler with its locals unknown.
    let is_wanted = |it: &&SnapshotEvent| {
        if has_trend {
            it.trigger == "trend"
        } else {
            it.trigger != "exit"
        }
    };
    let events = timeline.snapshots.iter().filter(is_wanted);
    let mut all: Vec<_> = events
        .filter_map(|event| {
            let name = std::path::Path::new(event.file.as_ref()?).file_name()?;
            let at = event.at.as_millis() as u64;
            (end / START_UP < at && at <= end).then_some((at, timeline.folder.as_ref()?.join(name)))
        })
        .collect();
    all.dedup_by_key(|it| it.0);
    let early = all.partition_point(|it| it.0 < end / JUDGED);
    all.drain(..early.min(all.len().saturating_sub(MAX_LOOKS)));
    let (step, last) = (all.len().div_ceil(MAX_LOOKS), all.len().saturating_sub(1));
    let kept = all
        .into_iter()
        .enumerate()
        .filter(|it| (last - it.0) % step == 0);
    kept.map(|it| it.1).collect()
}

/// Where rounds end: at the start, after start-up, ever further apart, and at each look.
pub(crate) fn rounds(looks: impl Iterator<Item = u64>, end: u64) -> Vec<u64> {
    let later = |&it: &u64| Some(it + it / (2 * ROUND) + 1).filter(|&it| it < end);
    let mut rounds: Vec<_> = std::iter::successors(Some(end / START_UP), later).collect();
    rounds.extend(looks.chain([0]));
    rounds.sort_unstable();
    rounds.dedup();
    rounds
}

fn why_none(timeline: &Timeline) -> NoCensus {
    let is_sampled = timeline
        .samples
        .last()
        .is_some_and(|it| it.counters.get(Counter::SampleInterval).is_some());
    let mut of_trend = timeline.snapshots.iter().filter(|it| it.trigger == "trend");
    match of_trend
        .rfind(|it| it.note.is_some())
        .and_then(|it| it.note.clone())
    {
        _ if is_sampled => NoCensus::Sampled,
        Some(note) => NoCensus::Failed(note),
        None if timeline.snapshots.iter().any(|it| it.trigger == "trend") => NoCensus::NoneInTime,
        None => NoCensus::NotAskedFor,
    }
}

impl RunLooks {
    fn with_stacks(&self, all: Vec<FindingData>) -> Vec<Finding> {
        let heap = &self.latest.heap;
        let mut table = heap.name(&all.iter().filter_map(|it| it.stack).collect::<Vec<_>>());
        // Whatever restores names also restores types, so one note is enough.
        table.advice = table.advice.or(heap.block_types().advice.clone());
        let table = Arc::new(table);
        let finding = |mut found: FindingData| {
            if found
                .stack
                .is_some_and(|it| heap.state().stacks.heaps.id_of(it) == NATIVE)
            {
                found.resource = Resource::Native;
            }
            Finding {
                found,
                table: Some(Arc::clone(&table)),
            }
        };
        all.into_iter().map(finding).collect()
    }
}

impl Looks for RunLooks {
    fn censuses(&self) -> &Censuses {
        &self.censuses
    }

    fn lost(&self) -> Vec<Finding> {
        let (heap, end) = (
            &self.latest.heap,
            self.latest.rounds[self.latest.rounds.len() - 1],
        );
        let routes = heap.routes().filter(|_| heap.proves_loss());
        let mut blocks = routes.map_or(Vec::new(), |it| it.unreachable().to_vec());
        blocks.sort_unstable();
        let mut groups = findings::lost(heap, &blocks);
        groups.retain_mut(|group| {
            // A run has no first iteration in which to lose something once.
            if add_rate_of_loss(&self.latest, group) == 1 {
                group.found.verdict = Verdict::Undecided;
            }
            group
                .found
                .lost_in
                .as_ref()
                .is_some_and(|it| *it.end() > end / JUDGED)
        });
        // A loss that has ended has no rate to go on at.
        for Group { found, .. } in &mut groups {
            if found.lost_in.as_ref().is_some_and(|it| *it.end() < end / 2) {
                found.block_rate = None;
            }
        }
        self.with_stacks(groups.into_iter().map(|it| it.found).collect())
    }

    fn describe(&self, parts: Vec<Part>) -> Vec<Finding> {
        let places = Places::new(
            &self.latest,
            &self.censuses,
            &mut self.numbering.borrow_mut(),
        );
        self.with_stacks(places.merge(parts))
    }

    fn problem(&self) -> Option<String> {
        self.problem
            .as_ref()
            .map(|it| format!("a snapshot was left out: {it}"))
    }

    /// The earlier is from the middle of the run, by when caches have usually filled.
    fn compared(&self) -> (PathBuf, Option<PathBuf>) {
        let ((end, latest), earlier) = self.files.split_last().expect("there is a latest look");
        let base = earlier.iter().min_by_key(|it| it.0.abs_diff(end / 2));
        (latest.clone(), base.map(|it| it.1.clone()))
    }
}
