//! Timelines, and what they are diagnosed as.

use std::collections::BTreeMap;

use heaplens_analysis::export::style::Style;
use heaplens_analysis::model::counters::{self, Counter};
use heaplens_analysis::model::timeline::{Sample, Timeline};
use serde::Serialize;

use super::missing_samples::{Gap, gaps};
use super::packed::Packed;
use super::process::{self, MemoryData};
use super::snapshots::{ReportSnapshot, seconds};
use crate::diagnosis::verdict::Diagnosis;

/// Of all runs together, though each keeps at least `MIN_SAMPLES`.
const MAX_SAMPLES: usize = 6000;
const MIN_SAMPLES: usize = 200;
const MAX_NOTES: usize = 3;
/// In seconds. A timeline can start before the first allocation, from which uptime counts.
const CLOCK_SLACK: f64 = 5.0;

/// Each `at` is in seconds from `started`.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct RunData {
    program: String,
    process_id: u32,
    started: f64,
    samples: Packed<Samples>,
    gaps: Vec<Gap>,
    phases: Vec<Phase>,
    snapshots: Vec<SnapshotAt>,
    /// The snapshot that its diagnosis rests on, or else its last.
    first_shown: Option<usize>,
    /// Why a snapshot lacks something, or was not taken.
    notes: Vec<String>,
    last: Option<Packed<MemoryData>>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct Phase {
    at: f64,
    name: String,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct SnapshotAt {
    at: f64,
    index: usize,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct Samples {
    at: Vec<f64>,
    counters: BTreeMap<&'static str, Vec<Option<u64>>>,
}

/// `timelines` are oldest first, and `diagnosed` are the snapshots that diagnoses rest on.
pub fn all(
    timelines: &[Timeline],
    snapshots: &[ReportSnapshot],
    diagnosed: &[usize],
) -> Vec<RunData> {
    let max_samples = (MAX_SAMPLES / timelines.len().max(1)).max(MIN_SAMPLES);
    let runs = timelines.iter().map(|timeline| run(timeline, max_samples));
    let mut runs: Vec<_> = runs.collect();
    for (index, snapshot) in snapshots.iter().enumerate() {
        // In a container, every restart has the same process id.
        let began = snapshot.time - snapshot.uptime - CLOCK_SLACK;
        let is_its_run = |run: &&mut RunData| {
            run.process_id == snapshot.process_id && (began..=snapshot.time).contains(&run.started)
        };
        if let Some(run) = runs.iter_mut().rfind(is_its_run) {
            let at = snapshot.time - run.started;
            run.snapshots.push(SnapshotAt { at, index });
        }
    }
    for (run, timeline) in runs.iter_mut().zip(timelines) {
        run.snapshots
            .sort_by(|one, other| one.at.total_cmp(&other.at));
        let last = run.snapshots.last();
        let has = |index: &usize| run.snapshots.iter().any(|own| own.index == *index);
        run.first_shown = diagnosed
            .iter()
            .copied()
            .find(has)
            .or(last.map(|last| last.index));
        let times = timeline
            .samples
            .iter()
            .map(|sample| sample.at.as_secs_f64());
        run.gaps = gaps(&times.collect::<Vec<_>>(), last.map_or(0.0, |last| last.at));
    }
    runs
}

fn run(timeline: &Timeline, max_samples: usize) -> RunData {
    let samples = thinned(&timeline.samples, max_samples);
    let counters = counters::ALL.iter().filter_map(|&counter| {
        let value = |sample: &&Sample| sample.counters.get(counter);
        let values: Vec<_> = samples.iter().map(value).collect();
        let is_known = values.iter().any(Option::is_some);
        is_known.then(|| (counter.name(), values))
    });
    let phases = timeline.phases.iter().map(|phase| Phase {
        at: phase.at.as_secs_f64(),
        name: phase.name.clone(),
    });
    let notes = timeline.snapshots.iter().rev().filter_map(|event| {
        let (at, note) = (event.at.as_secs_f64(), event.note.as_ref()?);
        Some(format!("The snapshot at {at:.1} s: {note}"))
    });
    let all = &timeline.samples;
    let others = all.iter().rfind(|sample| !sample.others.is_empty());
    let others = others.map_or(&[][..], |sample| &sample.others);
    let times = samples.iter().map(|sample| sample.at.as_secs_f64());
    let memory = |last: &Sample| process::memory(&last.counters, others);
    RunData {
        program: timeline.run.program.clone(),
        process_id: timeline.run.process_id,
        started: seconds(timeline.run.started),
        samples: Packed::of(&Samples {
            at: times.collect(),
            counters: counters.collect(),
        }),
        phases: phases.collect(),
        gaps: Vec::new(),
        snapshots: Vec::new(),
        first_shown: None,
        notes: notes.take(MAX_NOTES).collect(),
        last: all.last().map(memory),
    }
}

/// Reduces the samples to the lowest and the highest of each stretch of time, so that no peak is lost.
fn thinned(samples: &[Sample], limit: usize) -> Vec<&Sample> {
    if samples.len() <= limit {
        return samples.iter().collect();
    }
    let resident = |sample: &&Sample| sample.counters.get(Counter::Resident);
    let mut kept: Vec<_> = samples.first().into_iter().chain(samples.last()).collect();
    for stretch in samples.chunks(samples.len().div_ceil(limit / 2)) {
        kept.extend(stretch.iter().min_by_key(resident));
        kept.extend(stretch.iter().max_by_key(resident));
    }
    kept.sort_by_key(|sample| sample.at);
    kept.dedup_by_key(|sample| sample.at);
    kept
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct DiagnosisData {
    kind: &'static str,
    is_leak: bool,
    program: String,
    /// The run whose figures it states.
    run: Option<usize>,
    summary: String,
    evidence: Vec<String>,
    /// Lines of text, as a failed check has them.
    findings: String,
}

pub fn diagnosis(diagnosis: &Diagnosis, timelines: &[Timeline]) -> DiagnosisData {
    let is_its_run = |timeline: &Timeline| Some(&timeline.run.id) == diagnosis.runs.last();
    DiagnosisData {
        kind: diagnosis.kind.name(),
        is_leak: diagnosis.kind.is_leak(),
        program: diagnosis.program.clone(),
        run: timelines.iter().position(is_its_run),
        summary: diagnosis.summary.clone(),
        evidence: diagnosis.evidence.clone(),
        findings: crate::diagnosis::finding_lines(diagnosis, &Style::plain()).join("\n"),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn thinning_keeps_the_ends_and_a_single_peak() {
        let samples: Vec<_> = (0..4000)
            .map(|second| {
                let mut sample = Sample {
                    at: Duration::from_secs(second),
                    ..Sample::default()
                };
                sample.counters.set(
                    Counter::Resident,
                    if second == 1234 { 900 } else { second % 7 },
                );
                sample
            })
            .collect();
        let kept: Vec<_> = thinned(&samples, 200)
            .iter()
            .map(|sample| sample.at.as_secs())
            .collect();
        assert!(kept.len() <= 202 && kept.is_sorted());
        assert!([0, 1234, 3999].iter().all(|second| kept.contains(second)));
    }
}
