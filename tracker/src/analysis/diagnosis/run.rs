//! The diagnoses of one run.

use super::causes::{self, Cause, Holders};
use super::course::FEWEST_SAMPLES;
use super::ending::{self, Job};
use super::evidence::{self, Case};
use super::findings::{self, Looks, ReadLooks};
use super::gauge::{Curve, Curves, Gauge};
use super::heap::{self, HeapGrowth};
use super::outlook;
use super::series::milliseconds;
use super::verdict::{Diagnosis, Finding, Kind};
use crate::analysis::trend::holdings::Holdings;
use crate::model::counters::Counter;
use crate::model::outcome::{Resource, Verdict};
use crate::model::timeline::{Sample, Timeline};

pub(super) const SHORTEST_SECONDS: f64 = 4.0;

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

/// What the heap's holders come to.
struct Heap {
    holders: Holders,
    /// Of the Rust heap and of named ones.
    leaks: Vec<Finding>,
    native_leaks: Vec<Finding>,
    /// What explains a heap that does not leak.
    others: Vec<Finding>,
    /// In one or two rounds, so perhaps once.
    lost_seldom: Vec<Finding>,
}

impl Heap {
    fn new(
        growth: HeapGrowth,
        timeline: &Timeline,
        curves: &Curves,
        looks: Option<&dyn Looks>,
    ) -> Self {
        let lost = looks.map_or(Vec::new(), Looks::lost).into_iter();
        let (mut leaks, lost_seldom): (Vec<_>, Vec<_>) =
            lost.partition(|it| it.found.block_rate.is_some());
        // A holder that nothing reaches has been reported as lost.
        let is_new = |it: &Finding| it.found.lost.is_some() || leaks.is_empty();
        let mut held = findings::of(growth.leaks, timeline, looks);
        held.retain(is_new);
        leaks.append(&mut held);
        leaks.sort_by_key(|it| std::cmp::Reverse(it.found.amount));
        // A timeline does not say which of its sites are C code's.
        let rate = |it: &Finding| it.found.rate.unwrap_or(0.0);
        let is_native = |it: &Finding| match it.found.lost {
            Some(_) => it.found.resource == Resource::Native,
            None => {
                curves.rate(Gauge::Heap) + curves.rate(Gauge::NamedHeaps) < rate(it) / 2.0
                    && curves.rate(Gauge::Native) > rate(it) / 2.0
            }
        };
        let (native_leaks, leaks): (Vec<_>, Vec<_>) = leaks.into_iter().partition(is_native);
        let has_lost = leaks.iter().any(|it| it.found.lost == Some(true));
        let is_in_doubt = !growth.in_doubt.is_empty();
        Self {
            holders: match leaks.iter().map(rate).reduce(|sum, it| sum + it) {
                Some(rate) => Holders::Leak(rate, has_lost),
                None if is_in_doubt => Holders::InDoubt,
                None if growth.has_cleared_some => Holders::Cleared,
                None => Holders::Unknown,
            },
            others: findings::of(
                if is_in_doubt {
                    growth.in_doubt
                } else {
                    growth.gains
                },
                timeline,
                looks,
            ),
            leaks,
            native_leaks,
            lost_seldom,
        }
    }

    fn findings_of(&self, cause: &Cause) -> Vec<Finding> {
        let has = |gauges: &[Gauge]| {
            let mut curves = cause.curve.iter().chain(&cause.effects);
            curves.any(|it: &&Curve| gauges.contains(&it.gauge))
        };
        let is_of_heap = has(&[Gauge::Heap, Gauge::NamedHeaps]);
        let (verdict, mut findings) = match cause.kind {
            Kind::Steady | Kind::Load => (Verdict::Clean, Vec::new()),
            _ if is_of_heap && !self.leaks.is_empty() => (Verdict::Leak, self.leaks.clone()),
            Kind::NativeLeak => (Verdict::Leak, self.native_leaks.clone()),
            _ if !is_of_heap => (Verdict::Clean, Vec::new()),
            Kind::Cache => (Verdict::Bounded, self.others.clone()),
            // Only the total shows the growth, so these are merely the sites that gained most.
            _ => (Verdict::Undecided, self.others.clone()),
        };
        set_verdict(
            &mut findings,
            if cause.kind == Kind::Undecided {
                Verdict::Undecided
            } else {
                verdict
            },
        );
        if is_of_heap || !cause.kind.is_leak() {
            let mut seldom = self.lost_seldom.clone();
            set_verdict(&mut seldom, Verdict::Undecided);
            findings.append(&mut seldom);
        }
        findings
    }
}

fn set_verdict(findings: &mut [Finding], verdict: Verdict) {
    findings
        .iter_mut()
        .for_each(|it| it.found.verdict = verdict);
}

fn of_samples(
    timeline: &Timeline,
    samples: &[Sample],
    read_looks: ReadLooks,
) -> Option<Vec<Diagnosis>> {
    if samples.len() < FEWEST_SAMPLES || seconds_of(samples) < SHORTEST_SECONDS {
        return None;
    }
    let (curves, end) = (
        Curves::of(samples, &timeline.snapshots),
        milliseconds(samples.last()?),
    );
    curves.get(Gauge::Heap).or(curves.get(Gauge::Touched))?;
    let read = read_looks(timeline, end);
    let (looks, none) = (read.as_deref().ok(), Holdings::default());
    let growth = heap::judge(samples, &curves, looks.map_or(&none, Looks::holdings));
    let heap = Heap::new(growth, timeline, &curves, looks);
    let diagnosis = |cause: &Cause| {
        let findings = heap.findings_of(cause);
        let is_lost =
            |it: &Finding| it.found.lost == Some(true) && it.found.verdict == Verdict::Leak;
        let case = Case {
            timeline,
            samples,
            curves: &curves,
            cause,
            has_lost: findings.first().is_some_and(is_lost),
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
                .cloned(),
        );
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
    let mut all = Vec::from_iter(causes::find(&curves, heap.holders).iter().map(diagnosis));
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
