//! The diagnoses of one run.

use heaplens_analysis::model::counters::Counter;
use heaplens_analysis::model::outcome::Verdict;
use heaplens_analysis::model::timeline::{Sample, Timeline};
use heaplens_analysis::trend::census::Censuses;

use super::causes::{self, Cause};
use super::course::MIN_SAMPLES;
use super::ending::{self, Job};
use super::evidence::{self, Case};
use super::findings::{Looks, ReadLooks};
use super::gauge::{Curves, Gauge};
use super::holders::{HeapFindings, set_verdict};
use super::series::milliseconds;
use super::verdict::{Diagnosis, Finding, Kind};
use super::{heap, outlook};

pub(super) const MIN_SECONDS: f64 = 4.0;

/// `None` if it is too short.
pub(super) fn diagnose(timeline: &Timeline, read_looks: ReadLooks) -> Option<Vec<Diagnosis>> {
    let samples = ending::before_teardown(timeline);
    let mut all = of_samples(timeline, samples, read_looks)?;
    // Growth that stopped only because the work did has not levelled off.
    if matches!(all[0].kind, Kind::Steady | Kind::Cache)
        && let Some(working) = ending::while_working(samples)
        && let Some(found) = of_samples(timeline, working, read_looks)
        && found[0].kind.is_leak()
    {
        let has_requests = working.last()?.counters.get(Counter::Requests).is_some();
        all = found;
        all.iter_mut()
            .for_each(|it| after_the_work_stopped(it, has_requests));
    }
    for diagnosis in all.iter_mut().filter(|it| !it.kind.is_leak()) {
        diagnosis
            .evidence
            .splice(..0, evidence::freed_peak(timeline));
    }
    Some(all)
}

pub(super) fn seconds_of(samples: &[Sample]) -> f64 {
    let ends = samples.first().zip(samples.last());
    ends.map_or(0.0, |(first, last)| (last.at - first.at).as_secs_f64())
}

fn of_samples(
    timeline: &Timeline,
    samples: &[Sample],
    read_looks: ReadLooks,
) -> Option<Vec<Diagnosis>> {
    if samples.len() < MIN_SAMPLES || seconds_of(samples) < MIN_SECONDS {
        return None;
    }
    let (curves, end) = (
        Curves::of(samples, &timeline.snapshots),
        milliseconds(samples.last()?),
    );
    curves.get(Gauge::Heap).or(curves.get(Gauge::Touched))?;
    let read = read_looks(timeline, end);
    let (looks, none) = (read.as_deref().ok(), Censuses::default());
    let growth = heap::judge(samples, &curves, looks.map_or(&none, Looks::censuses));
    let heap = HeapFindings::new(growth, timeline, &curves, looks);
    let diagnosis = |cause: &Cause| {
        let findings = heap.findings_of(cause);
        let is_lost =
            |it: &Finding| it.found.lost == Some(true) && it.found.verdict == Verdict::Leak;
        let case = Case {
            timeline,
            samples,
            curves: &curves,
            cause,
            has_lost: findings
                .first()
                .is_some_and(|it| it.found.lost == Some(true)),
            has_findings: !findings.is_empty(),
        };
        let leak = cause
            .curve
            .filter(|_| cause.kind.is_leak() && cause.rate > 0.0);
        let growth = leak.map(|it| outlook::growth(it, cause.rate, &curves, samples));
        let mut evidence = case.evidence(growth.as_ref());
        evidence.extend(
            read.as_ref()
                .err()
                .filter(|_| !findings.is_empty())
                .map(evidence::no_looks),
        );
        evidence.extend(looks.and_then(Looks::problem));
        let job = leak.filter(|_| !findings.iter().any(is_lost));
        let mut diagnosis = Diagnosis {
            growth,
            compared: looks.map(Looks::compared),
            findings,
            milliseconds: end,
            ..Diagnosis::of(cause.kind, &[timeline], case.summary(), evidence)
        };
        if let Some(job) = job.and_then(|it| ending::job(timeline, samples, it.gauge)) {
            after_a_job(&mut diagnosis, job);
        }
        diagnosis
    };
    let mut all: Vec<_> = causes::find(&curves, heap.holders, heap.native_rate)
        .iter()
        .map(diagnosis)
        .collect();
    all.sort_by_key(|it| !it.kind.is_leak());
    Some(all)
}

fn after_a_job(diagnosis: &mut Diagnosis, job: Job) {
    let (kind, summary, reason) = match job {
        Job::Finished => (
            Kind::Load,
            "no leak: the program built up its data, ended by itself and freed it",
            "it never waited for work, as a service would; to have it judged as one, end it with Ctrl-C",
        ),
        Job::Open => (
            Kind::Undecided,
            "it cannot be told from a leak, but the program ended by itself and freed what it had built up",
            "it never waited for work, as a job does that runs through its input; if that work could go on \
             without end, this is a leak",
        ),
    };
    retract(diagnosis, kind, summary, reason);
}

fn after_the_work_stopped(diagnosis: &mut Diagnosis, has_requests: bool) {
    if has_requests {
        let remark =
            "it stopped growing only when the requests stopped, and the time since is left out";
        diagnosis.evidence.push(remark.into());
    } else {
        let summary = "memory grew for as long as the program worked, and stayed when it fell idle";
        let reason = "if that work was loading, this is its data; if it was requests, this is a leak: keep them \
                      coming until the run ends";
        retract(diagnosis, Kind::Undecided, summary, reason);
    }
}

/// For growth that would be a leak, had the work gone on.
fn retract(diagnosis: &mut Diagnosis, kind: Kind, summary: &str, reason: &str) {
    (diagnosis.kind, diagnosis.summary) = (kind, summary.into());
    (diagnosis.growth, diagnosis.evidence) = (None, vec![reason.into()]);
    set_verdict(&mut diagnosis.findings, Verdict::Undecided);
}
