//! Growth of the kernel's own memory, which belongs to the machine and so spans runs.

use std::collections::BTreeMap;

use heaplens_analysis::figures::span;
use heaplens_analysis::model::counters::{Counter, Counters};
use heaplens_analysis::model::timeline::Timeline;

use super::phrases::{Unit, list};
use super::verdict::{Diagnosis, Kind};

/// Within this time, a build or a burst of connections anywhere on the machine can account for it.
const MIN_SECONDS: f64 = 600.0;
/// What a process has that takes memory in the kernel.
const COUNTS: [(Counter, Unit); 2] = [
    (Counter::Handles, Unit::Handles),
    (Counter::Threads, Unit::Threads),
];

pub(super) fn growth(timelines: &[&Timeline]) -> Option<Diagnosis> {
    let mut levels = Vec::new();
    for timeline in timelines {
        for sample in &timeline.samples {
            let level = sample.counters.get(Counter::KernelUnreclaimable);
            levels.extend(level.map(|level| (timeline.run.started + sample.at, level)));
        }
    }
    levels.sort();
    let (&(start, first), &(end, _)) = (levels.first()?, levels.last()?);
    // A rise counts only if it lasts.
    let last_tenth = &levels[levels.len() * 9 / 10..];
    let late = last_tenth.iter().map(|&(_, level)| level).min()?;
    let rise = late.checked_sub(first)?;
    let seconds = end.duration_since(start).unwrap_or_default().as_secs_f64();
    if rise < first.div_ceil(10).max(1) || seconds < MIN_SECONDS {
        return None;
    }

    let show = |bytes: u64| Unit::Bytes.amount(bytes as f64);
    let mut evidence = vec![format!(
        "unreclaimable kernel memory rose from {} to {} in {}, which is {:.0}% above the first sample",
        show(first),
        show(late),
        span(seconds),
        rise as f64 * 100.0 / first.max(1) as f64
    )];
    let suspects = suspects(timelines);
    evidence.push(if suspects.is_empty() {
        "no listed process's handles or threads rose with it; `slabtop` shows which cache grew"
            .into()
    } else {
        format!("with it rose {}", list(&suspects))
    });
    let summary = "the kernel's own memory has grown".into();
    let kind = Kind::KernelGrowth;
    Some(Diagnosis::new(kind, timelines, summary, evidence))
}

/// The processes whose handles or threads rose, largest rise first.
fn suspects(timelines: &[&Timeline]) -> Vec<String> {
    let mut ends = BTreeMap::<(u32, &str), [&Counters; 2]>::new();
    for Timeline { run, samples, .. } in timelines {
        for sample in samples {
            let mut add = |key, counters| ends.entry(key).or_insert([counters; 2])[1] = counters;
            for other in &sample.others {
                add((other.process_id, &other.name), &other.counters);
            }
            add((run.process_id, &run.program), &sample.counters);
        }
    }
    let mut rises = Vec::new();
    for ((id, name), [first, last]) in ends {
        for (counter, unit) in COUNTS {
            if let (Some(from), Some(to)) = (first.get(counter), last.get(counter))
                && to.saturating_sub(from) >= (from / 10).max(10)
            {
                let [early, late] = [from, to].map(|count| unit.amount(count as f64));
                let unit = unit.name();
                let text = format!("the {unit} of {name} (process {id}, from {early} to {late})");
                rises.push((to - from, text));
            }
        }
    }
    rises.sort_by_key(|&(rise, _)| std::cmp::Reverse(rise));
    rises.into_iter().take(5).map(|(_, text)| text).collect()
}
