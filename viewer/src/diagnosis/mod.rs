//! Which kind of growth recorded runs show.
//!
//! `run` diagnoses one run, in these steps:
//!
//! 1. `ending` cuts off the teardown, and later tells a batch job from a service.
//! 2. `curves` makes a curve of each `gauge`, and `stats` classifies its shape.
//! 3. `heap_growth` finds the holders that grow, by the rules that a leak check uses.
//! 4. `causes` tells causes from effects.
//! 5. `forecast` and `evidence` say what follows and why.
//!
//! This file merges the diagnoses of several runs. Times and rates are in milliseconds throughout.

mod causes;
pub mod censuses;
mod curves;
mod ending;
mod evidence;
mod findings;
mod forecast;
mod gauge;
mod heap_findings;
mod heap_growth;
mod json;
mod kernel;
mod phrases;
mod run;
mod series;
mod stats;
#[cfg(test)]
mod tests;
mod text;
mod troughs;
mod unused;
pub mod verdict;

use std::collections::BTreeMap;

use heaplens_analysis::figures::{counted, span};
use heaplens_analysis::model::timeline::Timeline;

use self::findings::ReadCensuses;
pub use self::json::json;
use self::phrases::sentence;
use self::run::{MIN_SECONDS, seconds_of};
use self::stats::MIN_SAMPLES;
pub use self::text::{finding_lines, text};
use self::verdict::{Diagnosis, Kind};

/// Never empty, and the main one comes first. The runs of one program are diagnosed together.
/// Reads the snapshots that lie beside the timelines.
pub fn diagnose(timelines: &[Timeline]) -> Vec<Diagnosis> {
    diagnose_with(timelines, &censuses::read)
}

fn diagnose_with(timelines: &[Timeline], read_censuses: ReadCensuses) -> Vec<Diagnosis> {
    let mut runs: Vec<_> = timelines.iter().collect();
    runs.sort_by_key(|timeline| timeline.run.started);
    let mut by_program = BTreeMap::<_, Vec<_>>::new();
    for &timeline in &runs {
        let own = by_program.entry(&timeline.run.program).or_default();
        own.push(timeline);
    }
    let each = by_program.values();
    let mut ranked: Vec<_> = each
        .flat_map(|own| of_program(own, read_censuses))
        .collect();
    if ranked.is_empty() {
        ranked.push((Rank::TooShort, too_short(&[])));
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    let mut all: Vec<_> = ranked.into_iter().map(|(_, found)| found).collect();
    if let Some(kernel) = kernel::growth(&runs) {
        let leaks = all.iter().take_while(|found| found.kind.is_leak()).count();
        all.insert(leaks, kernel);
    }
    for found in &mut all {
        for line in found.evidence.iter_mut().chain([&mut found.summary]) {
            *line = sentence(line);
        }
    }
    all
}

/// The order in which diagnoses are listed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Leak,
    NoLeak,
    /// Of earlier runs only, as before a fix.
    Past,
    TooShort,
}

/// The diagnoses of the latest run that can be judged, each with the earlier runs that agree, and
/// the leaks that only earlier runs show.
fn of_program(runs: &[&Timeline], read_censuses: ReadCensuses) -> Vec<(Rank, Diagnosis)> {
    let judge = |&timeline| Some((timeline, run::diagnose(timeline, read_censuses)?));
    let judged: Vec<(&Timeline, _)> = runs.iter().rev().filter_map(judge).collect();
    let Some((latest, of_latest)) = judged.first() else {
        return vec![(Rank::TooShort, too_short(runs))];
    };
    let mut merged: Vec<(Rank, Diagnosis)> = Vec::new();
    for (age, (timeline, diagnoses)) in judged.iter().enumerate() {
        // A run that has just begun does not clear one that leaked for days.
        let is_cleared = age > 0
            && seconds_of(&latest.samples) >= seconds_of(&timeline.samples) / 2.0
            && of_latest[0].kind != Kind::Undecided;
        for found in diagnoses {
            let rank = match found.kind {
                kind if kind.is_leak() && !is_cleared => Rank::Leak,
                kind if age == 0 && kind != Kind::Undecided => Rank::NoLeak,
                _ => Rank::Past,
            };
            match merged.iter_mut().find(|(_, same)| same.kind == found.kind) {
                Some((best, same)) => {
                    *best = rank.min(*best);
                    same.runs.insert(0, timeline.run.id.clone());
                }
                None if age == 0 || found.kind.is_leak() => merged.push((rank, found.clone())),
                None => {}
            }
        }
    }
    let (count, short) = (runs.len(), runs.len() - judged.len());
    for (_, found) in merged.iter_mut().filter(|_| count > 1) {
        let shown = found.runs.len();
        let last = &found.runs[shown - 1];
        let mut line =
            format!("this shows in {shown} of {count} runs, and the figures are those of {last}");
        if *last != latest.run.id {
            line += "; a later run does not show it";
        }
        if short > 0 {
            line += &format!("; too short to judge: {short}");
        }
        found.evidence.push(line);
    }
    merged
}

fn too_short(runs: &[&Timeline]) -> Diagnosis {
    let each = runs.iter().map(|timeline| &timeline.samples[..]);
    let longest = each.max_by_key(|samples| samples.len()).unwrap_or_default();
    let mut evidence = vec![format!(
        "it has {} over {}, and a diagnosis needs more than {MIN_SAMPLES} with figures of memory over {}",
        counted(longest.len() as u64, "sample"),
        span(seconds_of(longest)),
        span(MIN_SECONDS)
    )];
    evidence.extend(runs.last().copied().and_then(evidence::freed_peak));
    let summary = "the run is too short to tell".into();
    Diagnosis::new(Kind::Undecided, runs, summary, evidence)
}
