//! The diagnoses of one run.

use heaplens_analysis::model::counters::Counter;
use heaplens_analysis::model::outcome::Verdict;
use heaplens_analysis::model::timeline::{Sample, Timeline};
use heaplens_analysis::trend::census::Censuses;

use super::causes::{self, Cause};
use super::curves::Curves;
use super::ending::{self, Job};
use super::evidence::{self, Case};
use super::findings::{CensusSource, ReadCensuses};
use super::gauge::Gauge;
use super::heap_findings::{HeapFindings, set_verdict};
use super::series::{latest, milliseconds};
use super::stats::MIN_SAMPLES;
use super::verdict::{Diagnosis, Finding, Kind};
use super::{forecast, heap_growth};

pub(super) const MIN_SECONDS: f64 = 4.0;

/// `None` if it is too short.
pub(super) fn diagnose(timeline: &Timeline, read_censuses: ReadCensuses) -> Option<Vec<Diagnosis>> {
    let samples = ending::before_teardown(timeline);
    let mut all = of_samples(timeline, samples, read_censuses)?;
    // Growth that stopped only because the work did has not levelled off.
    if matches!(all[0].kind, Kind::Steady | Kind::Cache)
        && let Some(working) = ending::while_working(samples)
        && let Some(found) = of_samples(timeline, working, read_censuses)
        && found[0].kind.is_leak()
    {
        let has_requests = latest(working, Counter::Requests).is_some();
        all = found;
        for diagnosis in &mut all {
            after_the_work_stopped(diagnosis, has_requests);
        }
    }
    for diagnosis in all.iter_mut().filter(|found| !found.kind.is_leak()) {
        let peak = evidence::freed_peak(timeline);
        diagnosis.evidence.splice(..0, peak);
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
    read_censuses: ReadCensuses,
) -> Option<Vec<Diagnosis>> {
    if samples.len() < MIN_SAMPLES || seconds_of(samples) < MIN_SECONDS {
        return None;
    }
    let curves = Curves::of(samples, &timeline.snapshots);
    let end = milliseconds(samples.last()?);
    curves.get(Gauge::Heap).or(curves.get(Gauge::Touched))?;
    let read = read_censuses(timeline, end);
    let (source, none) = (read.as_deref().ok(), Censuses::default());
    let censuses = source.map_or(&none, CensusSource::censuses);
    let growth = heap_growth::judge(samples, &curves, censuses);
    let heap = HeapFindings::new(growth, timeline, &curves, source);
    let diagnosis = |cause: &Cause| {
        let findings = heap.findings_of(cause);
        let is_proven_loss =
            |finding: &Finding| finding.is_lost() && finding.found.verdict == Verdict::Leak;
        let case = Case {
            timeline,
            samples,
            curves: &curves,
            cause,
            has_lost: findings.first().is_some_and(Finding::is_lost),
            has_findings: !findings.is_empty(),
        };
        let is_leaking = cause.kind.is_leak() && cause.rate > 0.0;
        let leaking = cause.curve.filter(|_| is_leaking).map(|curve| curve.gauge);
        let forecast = leaking.map(|gauge| forecast::of(gauge, cause.rate, &curves, samples));
        let mut evidence = case.evidence(forecast.as_ref());
        let missing = read.as_ref().err().filter(|_| case.has_findings);
        evidence.extend(missing.map(|why| format!("the diagnosis has no types or holders: {why}")));
        evidence.extend(source.and_then(CensusSource::problem));
        let unproven = leaking.filter(|_| !findings.iter().any(is_proven_loss));
        let mut diagnosis = Diagnosis {
            forecast,
            compared: source.map(CensusSource::compared),
            findings,
            milliseconds: end,
            ..Diagnosis::new(cause.kind, &[timeline], case.summary(), evidence)
        };
        if let Some(job) = unproven.and_then(|gauge| ending::job(timeline, samples, gauge)) {
            after_a_job(&mut diagnosis, job);
        }
        diagnosis
    };
    let causes = causes::find(&curves, heap.verdict, heap.native_rate);
    let mut all: Vec<_> = causes.iter().map(diagnosis).collect();
    all.sort_by_key(|found| !found.kind.is_leak());
    if let Some((main, source)) = all.first_mut().zip(source) {
        main.stuck_tasks = source.stuck_tasks();
        if matches!(main.kind, Kind::Steady | Kind::Cache) {
            let heap_bytes = latest(samples, Counter::HeapBytes).unwrap_or(0);
            main.unused = source.unused().filter(|unused| unused.is_about(heap_bytes));
        }
    }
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

/// Takes back a leak: the growth would have been one only if the work had gone on.
fn retract(diagnosis: &mut Diagnosis, kind: Kind, summary: &str, reason: &str) {
    (diagnosis.kind, diagnosis.summary) = (kind, summary.into());
    (diagnosis.forecast, diagnosis.evidence) = (None, vec![reason.into()]);
    set_verdict(&mut diagnosis.findings, Verdict::Undecided);
}
