//! Which kind of growth the runs of a folder show.
//!
//! `gauge` makes a curve of each place where memory can be, and `course` and `heap` put those and the
//! holders before the rules of `analysis::trend`. `causes` tells causes from effects, `ending` a job
//! from a service, and `outlook` and `evidence` say what follows and why.

mod causes;
mod course;
mod ending;
mod evidence;
pub mod findings;
mod gauge;
mod heap;
mod holders;
mod json;
mod kernel;
mod looks;
mod outlook;
mod phrases;
mod run;
mod series;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
mod text;
mod troughs;
pub mod verdict;

use heaplens_analysis::figures::span;
use heaplens_analysis::model::timeline::Timeline;

use self::course::MIN_SAMPLES;
pub use self::course::START_UP;
use self::findings::ReadLooks;
pub use self::json::json;
use self::phrases::sentence;
use self::run::{MIN_SECONDS, seconds_of};
pub use self::text::{findings_text, text};
use self::verdict::{Diagnosis, Kind};

/// Never empty, and the main one comes first. Reads the snapshots that lie beside the timelines.
pub fn diagnose(timelines: &[Timeline]) -> Vec<Diagnosis> {
    diagnose_with(timelines, &looks::read)
}

/// Never empty, and the main one comes first. The runs of one program are diagnosed together.
fn diagnose_with(timelines: &[Timeline], read_looks: ReadLooks) -> Vec<Diagnosis> {
    let mut runs: Vec<_> = timelines.iter().collect();
    runs.sort_by_key(|it| it.run.started);
    let mut programs: Vec<_> = runs.iter().map(|it| &it.run.program).collect();
    programs.sort();
    programs.dedup();
    let mut all = Vec::new();
    for program in programs {
        let own = runs.iter().filter(|it| it.run.program == *program);
        all.extend(of_program(&own.copied().collect::<Vec<_>>(), read_looks));
    }
    if all.is_empty() {
        all.push(too_short(&[]));
    }
    all.sort_by_key(|(rank, _)| *rank);
    let mut all: Vec<_> = all.into_iter().map(|it| it.1).collect();
    if let Some(kernel) = kernel::growth(&runs) {
        let leaks = all.iter().take_while(|it| it.kind.is_leak()).count();
        all.insert(leaks, kernel);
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
fn of_program(runs: &[&Timeline], read_looks: ReadLooks) -> Vec<(Rank, Diagnosis)> {
    let judged = runs
        .iter()
        .rev()
        .filter_map(|it| Some((seconds_of(&it.samples), run::diagnose(it, read_looks)?)));
    let judged: Vec<_> = judged.collect();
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

fn too_short(runs: &[&Timeline]) -> (Rank, Diagnosis) {
    let longest = runs
        .iter()
        .map(|it| &it.samples[..])
        .max_by_key(|it| it.len());
    let longest = longest.unwrap_or_default();
    let mut evidence = vec![format!(
        "it has {} over {}, and a diagnosis needs more than {MIN_SAMPLES} with figures of memory over {}",
        heaplens_analysis::figures::counted(longest.len() as u64, "sample"),
        span(seconds_of(longest)),
        span(MIN_SECONDS)
    )];
    evidence.extend(runs.last().and_then(|it| evidence::freed_peak(it)));
    let summary = "the run is too short to tell".into();
    (
        Rank::TooShort,
        Diagnosis::of(Kind::Undecided, runs, summary, evidence),
    )
}
