//! Which kind of growth the runs of a folder show.
//!
//! `gauge` makes a curve of each place where memory can be, `trend` says whether it keeps rising,
//! `causes` tells causes from effects, and `outlook` and `evidence` say what follows and why.

mod causes;
mod evidence;
mod floor;
mod gauge;
mod kernel;
mod outlook;
mod phrases;
mod series;
#[cfg(test)]
mod tests;
mod trend;

use self::evidence::Case;
use self::gauge::{Curve, Curves, Gauge};
use self::phrases::{sentence, span};
use crate::model::diagnosis::{Diagnosis, Kind};
use crate::model::timeline::{Sample, Timeline};

const FEWEST_SAMPLES: usize = 12;
const SHORTEST_SECONDS: f64 = 4.0;

/// Never empty, and the main one comes first. The runs of one program are diagnosed together.
pub fn diagnose(timelines: &[Timeline]) -> Vec<Diagnosis> {
    let mut runs = Vec::from_iter(timelines);
    runs.sort_by_key(|it| it.run.started);
    let mut programs = Vec::from_iter(runs.iter().map(|it| &it.run.program));
    programs.sort();
    programs.dedup();
    let mut all = Vec::new();
    for program in programs {
        let own = runs.iter().filter(|it| it.run.program == *program);
        all.extend(of_program(&Vec::from_iter(own.copied())));
    }
    if all.is_empty() {
        all.push(too_short(&[]));
    }
    all.sort_by_key(|(rank, _)| *rank);
    let mut all = Vec::from_iter(all.into_iter().map(|it| it.1));
    if let Some((kernel, is_grave)) = kernel::growth(&runs) {
        let leaks = all.iter().take_while(|it| it.kind.is_leak()).count();
        all.insert(if is_grave { leaks } else { all.len() }, kernel);
    }
    for diagnosis in &mut all {
        diagnosis.summary = sentence(&diagnosis.summary);
        diagnosis
            .evidence
            .iter_mut()
            .for_each(|it| *it = sentence(it));
    }
    all
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Leak,
    NoLeak,
    /// Of earlier runs only, as before a fix.
    Past,
    TooShort,
}

/// The latest run that can be judged speaks for the program, with the earlier ones that agree.
fn of_program(runs: &[&Timeline]) -> Vec<(Rank, Diagnosis)> {
    let judged = runs
        .iter()
        .rev()
        .filter_map(|it| Some((seconds_of(&it.samples), of_run(it)?)));
    let judged = Vec::from_iter(judged);
    if judged.is_empty() {
        return vec![too_short(runs)];
    }
    let mut merged: Vec<(Rank, Diagnosis)> = Vec::new();
    let latest_seconds = judged[0].0;
    for (age, (seconds, diagnoses)) in judged.iter().enumerate() {
        for diagnosis in diagnoses {
            // A run that has just begun does not clear one that leaked for days.
            let rank = match diagnosis.kind.is_leak() {
                true if age == 0 || latest_seconds < seconds / 2.0 => Rank::Leak,
                false if age == 0 && diagnosis.kind != Kind::Undecided => Rank::NoLeak,
                true if judged[0].1[0].kind == Kind::Undecided => Rank::Leak,
                _ => Rank::Past,
            };
            match merged.iter_mut().find(|it| it.1.kind == diagnosis.kind) {
                Some((best, same)) => {
                    *best = rank.min(*best);
                    same.runs.insert(0, diagnosis.runs[0].clone());
                }
                None if age == 0 || diagnosis.kind.is_leak() => {
                    merged.push((rank, diagnosis.clone()))
                }
                None => {}
            }
        }
    }
    for (_, diagnosis) in merged.iter_mut().filter(|_| runs.len() > 1) {
        let (shown, short) = (diagnosis.runs.len(), runs.len() - judged.len());
        let latest = &diagnosis.runs[shown - 1];
        let mut line = format!(
            "this shows in {shown} of {} runs, and the figures are those of {latest}",
            runs.len()
        );
        if *latest != judged[0].1[0].runs[0] {
            line.push_str("; a later run does not show it");
        }
        if short > 0 {
            line.push_str(&format!("; too short to judge: {short}"));
        }
        diagnosis.evidence.push(line);
    }
    merged
}

/// `None` if it is too short.
fn of_run(timeline: &Timeline) -> Option<Vec<Diagnosis>> {
    let samples = before_teardown(timeline);
    if samples.len() < FEWEST_SAMPLES || seconds_of(samples) < SHORTEST_SECONDS {
        return None;
    }
    let curves = Curves::of(samples);
    curves.get(Gauge::Heap).or(curves.get(Gauge::Touched))?;
    let diagnosis = |cause: &causes::Cause| {
        let case = Case {
            timeline,
            samples,
            curves: &curves,
            cause,
        };
        let leak = cause
            .curve
            .filter(|it| cause.kind.is_leak() && curves.rising(it.gauge).is_some());
        let growth = leak.map(|it| outlook::growth(it, &curves, samples));
        let has_sites =
            |it: &&&Curve| matches!(it.gauge, Gauge::Heap | Gauge::NamedHeaps | Gauge::Native);
        let heap = cause.curve.iter().chain(&cause.effects).find(has_sites);
        let heap = heap.filter(|_| cause.kind != Kind::Load);
        // What a leak's run holds from its first third on leaves out caches that had filled by then.
        let sites = |Curve { trend, .. }: &Curve| {
            let since = match growth {
                Some(_) => trend.troughs[(trend.troughs.len() - 1) / 3].seconds,
                None => trend.early.seconds,
            };
            let mut sites = outlook::growing_sites(timeline, samples, since);
            // Where C code is not tracked, the sites are Rust's and have no part in its growth.
            let least = (trend.late.value - trend.early.value)
                .min(trend.per_second * seconds_of(samples))
                / 50.0;
            sites.retain(|it| it.grew_bytes as f64 >= least);
            sites
        };
        Diagnosis {
            kind: cause.kind,
            program: timeline.run.program.clone(),
            runs: vec![timeline.run.id.clone()],
            summary: case.summary(),
            evidence: case.evidence(growth.as_ref()),
            sites: heap.map_or(Vec::new(), |it| sites(it)),
            growth,
        }
    };
    Some(causes::find(&curves).iter().map(diagnosis).collect())
}

/// A program frees much on its way out, also of what it would have held for ever.
fn before_teardown(timeline: &Timeline) -> &[Sample] {
    let all = &timeline.samples[..];
    let level = |it: &Sample| {
        Gauge::Heap
            .read(&it.counters)
            .or(Gauge::Touched.read(&it.counters))
    };
    let falling = all
        .windows(2)
        .rev()
        .take_while(|it| level(&it[1]) < level(&it[0]));
    let dropped = timeline
        .end
        .as_ref()
        .map_or(0, |_| 1 + falling.count().min(all.len() / 10));
    &all[..all.len().saturating_sub(dropped)]
}

fn seconds_of(samples: &[Sample]) -> f64 {
    let ends = samples.first().zip(samples.last());
    ends.map_or(0.0, |(first, last)| (last.at - first.at).as_secs_f64())
}

fn too_short(runs: &[&Timeline]) -> (Rank, Diagnosis) {
    let longest = runs
        .iter()
        .map(|it| &it.samples[..])
        .max_by_key(|it| it.len());
    let longest = longest.unwrap_or_default();
    let diagnosis = Diagnosis {
        kind: Kind::Undecided,
        program: runs
            .first()
            .map_or(String::new(), |it| it.run.program.clone()),
        runs: runs.iter().map(|it| it.run.id.clone()).collect(),
        summary: "the run is too short to tell".into(),
        evidence: vec![format!(
            "it has {} over {}, and a diagnosis needs more than {FEWEST_SAMPLES} with figures of memory over {}",
            crate::analysis::figures::counted(longest.len() as u64, "sample"),
            span(seconds_of(longest)),
            span(SHORTEST_SECONDS)
        )],
        growth: None,
        sites: Vec::new(),
    };
    (Rank::TooShort, diagnosis)
}
