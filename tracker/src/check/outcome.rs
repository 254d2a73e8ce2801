//! From the last evaluation to the report, and the evidence of a failure.

use std::cmp::Reverse;
use std::panic::Location;

use heaplens_analysis::export::shortened;
use heaplens_analysis::model::coverage::Coverage;
use heaplens_analysis::model::heaps::{Heaps, NATIVE};
use heaplens_analysis::model::outcome::{Ending, FindingData, Outcome, Suppressed};
use heaplens_analysis::snapshot::SnapshotData;

use super::error::CheckError;
use super::evaluation::{Evaluation, stuck_tasks};
use super::run::Run;
use crate::evidence::Evidence;
use crate::{Capture, Report, Resource, Snapshot, Verdict};

/// When time runs out sooner, a counter that follows the work may still be a pool that is filling.
const MIN_ITERATIONS_FOR_COUNTERS: u64 = 1_000;

pub(super) fn report(
    run: &Run,
    ending: Ending,
    mut evaluation: Evaluation,
    caller: &Location<'static>,
) -> Result<Report, CheckError> {
    let (options, sampler, heaps) = (&run.options, &run.sampler, &run.sampler.heaps);
    if let Some(name) = &options.heap
        && let Some(cause) = heaps.unknown_heap_message(name)
    {
        return Err(CheckError::UnknownHeap(cause));
    }
    let mut findings = evaluation.settled;
    findings.extend(evaluation.growing.into_iter().map(|found| FindingData {
        verdict: verdict_on_growth(found.resource, &ending, run),
        ..found
    }));
    findings.extend(evaluation.lost);
    stuck_tasks::merge(&mut findings, evaluation.stuck);
    findings.retain(|found| found.verdict > Verdict::Bounded || !is_noise(found));
    evaluation.unattributed.retain(|found| !is_noise(found));
    tell_heaps_apart(&mut findings, heaps);
    findings.sort_by_key(|found| {
        // A leaked thread or descriptor is the cause of the memory that comes with it.
        let is_memory = !matches!(found.resource, Resource::Threads | Resource::Handles);
        (Reverse(found.verdict), is_memory, Reverse(found.amount))
    });
    let min_verdict = match ending {
        Ending::Scarce(_) => Verdict::Undecided,
        _ => Verdict::Clean,
    };
    let verdicts = findings.iter().map(|found| found.verdict);
    let mut suppressions = options.suppressions.clone();
    for (pattern, memory) in evaluation.suppressed {
        suppressions.count(pattern, memory);
    }
    let counts = suppressions.counts().map(|(pattern, memory)| Suppressed {
        pattern: pattern.to_owned(),
        bytes: memory.bytes,
        blocks: memory.blocks,
    });
    let mut outcome = Outcome {
        verdict: verdicts.fold(min_verdict, Verdict::max),
        ending,
        iterations: run.iteration,
        elapsed: sampler.start.elapsed(),
        findings,
        unattributed: evaluation.unattributed,
        one_time_blocks: evaluation.one_time.blocks,
        one_time_bytes: evaluation.one_time.bytes,
        replacing_stacks: evaluation.replacing_stacks,
        watched: sampler.watched.clone(),
        suppressions: counts.collect(),
        footer: suppressions.summary(),
    };
    let capture = || Capture::new().whole_process(true).take_data();
    if outcome.verdict <= Verdict::Bounded {
        if let Some(blocks) = &run.evaluator.census_taker.unproven {
            return Err(CheckError::Unproven {
                doubts: run.evaluator.census_taker.doubt.clone().unwrap_or_default(),
                blocks: Snapshot(blocks.clone()),
            });
        }
        // A snapshot is kept only to name the stacks of the findings.
        let heap = (!outcome.stacks().is_empty()).then(capture).transpose()?;
        let stacks = heap.map(|heap| heap.subset(Coverage::default(), |_| false));
        return Ok(Report::new(outcome, stacks));
    }
    let heap = evaluation.heap.map_or_else(capture, Ok)?;
    if let Some(doubt) = &run.evaluator.census_taker.doubt {
        let doubt = shortened(doubt, 300);
        outcome.footer.push(format!(
            "note: lost blocks cannot be told from held ones: {doubt}"
        ));
    }
    if run.before.state().gaps.pauses > 0 {
        let note =
            "note: tracking was paused earlier; replacing a block from then looks like growth";
        outcome.footer.push(note.to_owned());
    }
    let [before, after] = [&run.before, &heap].map(|heap| watched_part(heap, run));
    let report = Report::new(outcome.clone(), Some(heap.clone()));
    outcome
        .footer
        .push(save(&report, &before, &after, caller).footer());
    Ok(Report::new(outcome, Some(heap)))
}

fn verdict_on_growth(resource: Resource, ending: &Ending, run: &Run) -> Verdict {
    let is_counter = resource != Resource::Heap;
    let is_leak = match ending {
        Ending::Iterations | Ending::Growth | Ending::Scarce(_) => true,
        Ending::Backlog => false,
        Ending::Time => {
            !run.budget.is_cut_short(run.iteration)
                || is_counter && run.iteration >= MIN_ITERATIONS_FOR_COUNTERS
        }
        _ => is_counter,
    };
    if is_leak {
        Verdict::Leak
    } else {
        Verdict::Undecided
    }
}

fn save(
    report: &Report,
    before: &SnapshotData,
    after: &SnapshotData,
    caller: &Location<'static>,
) -> Evidence {
    let mut evidence = Evidence::of_running_test(caller.into());
    evidence.text("report.json", &report.to_json());
    evidence.snapshot("before", before);
    evidence.snapshot("after", after);
    #[cfg(feature = "flamegraph")]
    evidence.file("growth.svg", |path| {
        let diff = || heaplens_analysis::snapshot::DiffData::new(before, after);
        crate::render::file(path, || diff().flamegraph())
    });
    evidence.message(&report.to_string(), Some(report));
    evidence
}

/// The live blocks of the threads and the heap that the check covers.
fn watched_part(heap: &SnapshotData, run: &Run) -> SnapshotData {
    let roles = run.sampler.roles_of_owners(heap.state());
    let heaps = &heap.state().stacks.heaps;
    let coverage = Coverage {
        family: run.sampler.calling_threads.first().copied(),
        ..Coverage::default()
    };
    let part = heap.subset(coverage, |block| {
        roles[block.owner as usize].is_some() && heaps.cached_by(block.stack).is_none()
    });
    match &run.options.heap {
        Some(name) => part.heap(name),
        None => part,
    }
}

/// The C library's own buffers and caches come and go by some kilobytes.
fn is_noise(found: &FindingData) -> bool {
    const MIN_BYTES: u64 = 16 << 10;
    let is_memory = matches!(found.resource, Resource::Native | Resource::Mappings);
    is_memory && found.stack.is_none() && found.amount < MIN_BYTES
}

/// Gives native blocks their resource, and drops the cache of a heap whose blocks grow: that is
/// only the room which the heap keeps ahead of them.
fn tell_heaps_apart(findings: &mut Vec<FindingData>, heaps: &Heaps) {
    let cached_by = |found: &FindingData| Some(heaps.cached_by(found.stack?)?.id);
    let heap_of = |found: &FindingData| Some(heaps.id_of(found.stack?));
    let is_growing =
        |found: &&FindingData| found.verdict > Verdict::Bounded && cached_by(found).is_none();
    let growing: Vec<_> = findings
        .iter()
        .filter(is_growing)
        .filter_map(heap_of)
        .collect();
    findings.retain(|found| cached_by(found).is_none_or(|heap| !growing.contains(&heap)));
    for found in findings {
        if heap_of(found) == Some(NATIVE) {
            found.resource = Resource::Native;
        }
    }
}
