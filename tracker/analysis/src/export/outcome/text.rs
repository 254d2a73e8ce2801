//! A report for a terminal. It fits on one screen, unless the style asks for more.

use super::figures::{Axis, total};
use super::finding::{details, headline};
use super::verdict_name;
use crate::export::style::Style;
use crate::export::text::note;
use crate::figures::{counted, size};
use crate::frames::FrameTable;
use crate::model::outcome::{Ending, FindingData, Outcome, Resource, Verdict};

const MAX_FINDINGS: usize = 3;
/// A cache that is this many times smaller than the largest is only counted.
const MINOR_CACHE_RATIO: u64 = 100;

/// `table` has the stacks of the findings, if there are any.
pub fn text(outcome: &Outcome, table: Option<&FrameTable>, style: &Style) -> String {
    let mut main: Vec<_> = with_verdict(outcome, outcome.verdict).collect();
    if outcome.verdict == Verdict::Bounded {
        main.splice(..0, with_verdict(outcome, Verdict::Clean));
    }
    let largest = main.iter().map(|found| found.amount).max().unwrap_or(0);
    let is_major = |found: &&&FindingData| {
        found.verdict != Verdict::Bounded || found.amount >= largest / MINOR_CACHE_RATIO
    };
    let major = main.iter().take_while(is_major).count().min(MAX_FINDINGS);
    let (shown, rest) = main.split_at(style.sites.unwrap_or(major).min(main.len()));
    let mut lines = Vec::new();
    if main.is_empty() || outcome.verdict <= Verdict::Bounded {
        lines.push(summary(outcome));
    }
    let axis = Axis::Iterations(outcome.iterations);
    for found in shown {
        lines.push(headline(found, axis));
        lines.extend(details(found, table, axis, style));
    }
    if !rest.is_empty() {
        lines.push(format!("and {} more: {}", rest.len(), total(rest)));
    }
    if outcome.verdict == Verdict::Leak {
        let open: Vec<_> = with_verdict(outcome, Verdict::Undecided).collect();
        lines.extend((!open.is_empty()).then(|| format!("also growing: {}", total(&open))));
    }
    lines.extend(not_leaks(outcome));
    if !outcome.unattributed.is_empty() {
        lines.push(format!(
            "unattributed: {} grew, but was not seen to follow the iterations; that fails nothing",
            total(&outcome.unattributed.iter().collect::<Vec<_>>())
        ));
    }
    lines.extend(advice(outcome, &main).map(str::to_owned));
    let names_advice = table.and_then(|table| table.advice.as_deref());
    lines.extend(names_advice.map(|advice| note(advice, style)));
    lines.extend(outcome.footer.iter().cloned());
    lines.join("\n")
}

fn with_verdict(outcome: &Outcome, verdict: Verdict) -> impl Iterator<Item = &FindingData> {
    let findings = outcome.findings.iter();
    findings.filter(move |found| found.verdict == verdict)
}

fn summary(outcome: &Outcome) -> String {
    let iterations = counted(outcome.iterations, "iteration");
    match (&outcome.ending, outcome.verdict) {
        (Ending::CannotKnow(why), _) => format!("undecided: {}", why.trim_end()),
        (Ending::RanOnce, verdict) => verdict_name(verdict).to_owned(),
        (_, Verdict::Clean) => format!("clean: nothing grew after set-up, in {iterations}"),
        (_, Verdict::Bounded) => format!("bounded: only caches grew, in {iterations}"),
        (_, verdict) => format!("{} after {iterations}", verdict_name(verdict)),
    }
}

fn not_leaks(outcome: &Outcome) -> Option<String> {
    let mut parts = Vec::new();
    let caches: Vec<_> = with_verdict(outcome, Verdict::Bounded).collect();
    if outcome.verdict != Verdict::Bounded && !caches.is_empty() {
        let number = counted(caches.len() as u64, "cache");
        parts.push(format!("{number} (bounded at {})", total(&caches)));
    }
    if outcome.replacing_stacks > 0 {
        let sites = counted(outcome.replacing_stacks, "site");
        parts.push(format!("{sites} replacing older blocks"));
    }
    let lost_once: Vec<_> = with_verdict(outcome, Verdict::Clean).collect();
    if outcome.verdict > Verdict::Bounded && !lost_once.is_empty() {
        parts.push(format!("{} lost in the first iteration", total(&lost_once)));
    }
    if outcome.one_time_blocks > 0 {
        let number = counted(outcome.one_time_blocks, "one-time allocation");
        parts.push(format!("{number} ({})", size(outcome.one_time_bytes)));
    }
    (!parts.is_empty()).then(|| format!("not leaks: {}", parts.join(", ")))
}

fn advice(outcome: &Outcome, main: &[&FindingData]) -> Option<&'static str> {
    let may_be_cache = |found: &&FindingData| {
        let is_proven = found.lost == Some(true) || found.has_stuck_tasks();
        found.stack.is_some() && !is_proven && found.declared.is_none()
    };
    match (&outcome.ending, outcome.verdict) {
        (Ending::Time | Ending::Backlog, Verdict::Undecided) => Some(
            "time ran out: raise `Check::max_time`, or declare a cache with \
             `Check::cache(\"function\", \"size\")`",
        ),
        (Ending::Scarce(resource), Verdict::Leak | Verdict::Undecided) => Some(match resource {
            Resource::Heap | Resource::Native => "stopped early, before memory ran out",
            Resource::Mappings => "stopped early, before memory or mappings ran out",
            Resource::Threads => {
                "stopped early, before threads ran out or took over the processors"
            }
            Resource::Handles => "stopped early, before file descriptors ran out",
        }),
        (Ending::Time | Ending::Growth, Verdict::Leak) if main.iter().any(may_be_cache) => Some(
            "if it is a cache that is larger still, declare it with \
             `Check::cache(\"function\", \"size\")`, or set `Check::max_iterations`",
        ),
        (Ending::Iterations, Verdict::Leak) if main.iter().any(may_be_cache) => Some(
            "if it is a cache, raise `Check::max_iterations` (or `repeat`), or declare it with \
             `Check::cache(\"function\", \"size\")`",
        ),
        _ => None,
    }
}
