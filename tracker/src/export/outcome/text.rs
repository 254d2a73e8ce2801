//! A report for a terminal. It fits on one screen, unless the style asks for more.

use super::verdict_name;
use crate::analysis::frames::FrameTable;
use crate::export::listing::Listing;
use crate::export::shortened;
use crate::export::text::Style;
use crate::export::wording::{count, counted, size};
use crate::model::collect::CollectVec;
use crate::model::outcome::{Ending, Found, Outcome, Resource, Verdict};

const FINDINGS: usize = 3;
/// The lines below a finding's own frame: the call that it made, and its nearest caller.
const STACK_LINES: usize = 2;
const LINE_CHARS: usize = 240;

/// `table` has the stacks of the findings, if there are any.
pub(crate) fn text(outcome: &Outcome, table: Option<&FrameTable>, style: &Style) -> String {
    let main = with_verdict(outcome, outcome.verdict).collect_vec();
    let (shown, rest) = main.split_at(style.sites.unwrap_or(FINDINGS).min(main.len()));
    let mut lines = Vec::new();
    if main.is_empty() || outcome.verdict == Verdict::Bounded {
        lines.push(summary(outcome));
    }
    for found in shown {
        lines.push(headline(found, outcome));
        details(found, table, style, &mut lines);
    }
    if !rest.is_empty() {
        lines.push(format!("and {} more: {}", rest.len(), total(rest)));
    }
    if outcome.verdict == Verdict::Leak {
        let open = with_verdict(outcome, Verdict::Undecided).collect_vec();
        lines.extend((!open.is_empty()).then(|| format!("also growing: {}", total(&open))));
    }
    lines.extend(not_leaks(outcome));
    if !outcome.unattributed.is_empty() {
        lines.push(format!(
            "unattributed: {} grew, but was not seen to follow the iterations; that fails nothing",
            total(&(&outcome.unattributed).collect_vec())
        ));
    }
    lines.extend(advice(outcome, &main).map(str::to_owned));
    let names_advice = table.and_then(|table| table.advice.as_deref());
    lines.extend(names_advice.map(|advice| format!("note: {}", shortened(advice, 600))));
    lines.extend(outcome.footer.iter().cloned());
    lines.join("\n")
}

fn with_verdict(outcome: &Outcome, verdict: Verdict) -> impl Iterator<Item = &Found> {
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

fn headline(found: &Found, outcome: &Outcome) -> String {
    let held = amount(found.resource, found.amount);
    if found.verdict == Verdict::Bounded {
        return match (found.declared, found.levelled_off_at) {
            (Some(limit), _) => format!("cache: {held}, within its declared {}", size(limit)),
            (None, Some(at)) => format!("cache: levels off at {held}, by iteration {}", count(at)),
            (None, None) => format!("cache: {held}"),
        };
    }
    let verdict = verdict_name(found.verdict);
    let Some(rate) = found.per_iteration else {
        return match (found.declared, found.lost) {
            (Some(limit), _) => format!("{verdict}: {held}, past its declared {}", size(limit)),
            (None, Some(true)) => format!("{verdict}: {held} lost"),
            (None, Some(false)) => format!("{verdict}: {held} still held"),
            (None, None) => format!("{verdict}: {held} not freed"),
        };
    };
    let state = match (found.declared, found.lost) {
        (_, Some(true)) => "lost in every round of".to_owned(),
        (Some(limit), _) => format!("past its declared {} after", size(limit)),
        (None, Some(false)) => "still held and still growing after".to_owned(),
        (None, None) => "still growing after".to_owned(),
    };
    format!(
        "{verdict}: {} per iteration, {state} {}",
        rate_of(found.resource, rate),
        counted(outcome.iterations, "iteration")
    )
}

fn details(found: &Found, table: Option<&FrameTable>, style: &Style, lines: &mut Vec<String>) {
    let mut line = |label: &str, text: &str| lines.push(format!("  {label:<9}  {text}"));
    if found.stack.is_none() && found.resource != Resource::Heap {
        if found.verdict != Verdict::Bounded {
            let held = amount(found.resource, found.amount);
            let why = "it grows while the work runs and not while it waits";
            line("what", &format!("{held} so far; {why}"));
        }
        return;
    }
    let held = format!(
        "{} in {}",
        size(found.amount),
        counted(found.blocks, "block")
    );
    let mut what = match found.blocks_per_iteration {
        Some(rate) if rate > 0.0 => format!("{} per iteration, {held}", fraction(rate, "block")),
        _ if found.per_iteration.is_some() => format!("{held}, growing in size"),
        _ => counted(found.blocks, "block"),
    };
    if let Some(name) = &found.type_name {
        let mark = if found.is_type_certain { "" } else { "?" };
        what += &format!("; largest: {}{mark}", shortened(name, LINE_CHARS / 2));
    }
    line("what", &what);
    if let Some((table, stack)) = table.zip(found.stack) {
        let listing = Listing::new(table.frames(stack).collect_vec(), style);
        line("allocated", &listing.headline(style));
        let is_named = table.frames(stack).any(|it| it.source.function.is_some());
        let most = match is_named && !style.all_frames {
            true => STACK_LINES,
            false => usize::MAX,
        };
        for detail in listing.details(style).iter().take(most) {
            line("", detail);
        }
    }
    if found.other_stacks > 0 {
        let others = counted(found.other_stacks as u64, "other stack");
        line("", &format!("and by {others}"));
    }
    if let Some(path) = &found.path_to_root {
        line("held by", &shortened(path, LINE_CHARS));
    }
}

fn not_leaks(outcome: &Outcome) -> Option<String> {
    let mut parts = Vec::new();
    let caches = with_verdict(outcome, Verdict::Bounded).collect_vec();
    if outcome.verdict != Verdict::Bounded && !caches.is_empty() {
        let number = counted(caches.len() as u64, "cache");
        parts.push(format!("{number} (bounded at {})", total(&caches)));
    }
    if outcome.replacing_stacks > 0 {
        let sites = counted(outcome.replacing_stacks, "site");
        parts.push(format!("{sites} replacing older blocks"));
    }
    if outcome.one_time_blocks > 0 {
        parts.push(counted(outcome.one_time_blocks, "one-time allocation"));
    }
    (!parts.is_empty()).then(|| format!("not leaks: {}", parts.join(", ")))
}

fn advice(outcome: &Outcome, main: &[&Found]) -> Option<&'static str> {
    let may_be_cache = |found: &&Found| {
        found.stack.is_some() && found.lost != Some(true) && found.declared.is_none()
    };
    match (&outcome.ending, outcome.verdict) {
        (Ending::Time, Verdict::Undecided) => Some(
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
        (Ending::Iterations, Verdict::Leak) if main.iter().any(may_be_cache) => Some(
            "if it is a cache, raise `Check::max_iterations` (or `repeat`), or declare it with \
             `Check::cache(\"function\", \"size\")`",
        ),
        _ => None,
    }
}

/// `15.2 kB, 3 threads`
fn total(findings: &[&Found]) -> String {
    let mut sums: Vec<(Resource, u64)> = Vec::new();
    for found in findings {
        match sums.iter_mut().find(|sum| sum.0 == found.resource) {
            Some(sum) => sum.1 += found.amount,
            None => sums.push((found.resource, found.amount)),
        }
    }
    let parts = sums.iter().map(|&(resource, sum)| amount(resource, sum));
    parts.collect_vec().join(", ")
}

fn amount(resource: Resource, amount: u64) -> String {
    rate_of(resource, amount as f64)
}

fn rate_of(resource: Resource, rate: f64) -> String {
    let bytes = match rate < 100.0 {
        true => format!("{} B", decimal(rate)),
        false => size(rate.round() as u64),
    };
    match resource {
        Resource::Heap => bytes,
        Resource::Native => format!("{bytes} of malloc memory"),
        Resource::Mappings => format!("{bytes} of mappings"),
        Resource::Threads => fraction(rate, "thread"),
        Resource::Handles => fraction(rate, "file descriptor"),
    }
}

/// `1 block`, `0.01 blocks`
fn fraction(number: f64, noun: &str) -> String {
    let number = decimal(number);
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// Two digits, or the whole number if that has more: `0.0031`, `2.5`, `16`, `1,024`.
fn decimal(number: f64) -> String {
    if number >= 10.0 || number <= 0.0 {
        return count(number.round() as u64);
    }
    let decimals = (1.0 - number.log10().floor()) as usize;
    let text = format!("{number:.decimals$}");
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_keep_two_digits() {
        let texts = [0.0, 0.003_14, 0.999, 2.5, 9.99, 16.4, 1024.0].map(decimal);
        assert_eq!(texts, ["0", "0.0031", "1", "2.5", "10", "16", "1,024"]);
    }
}
