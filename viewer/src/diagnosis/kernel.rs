//! Growth of the kernel's own memory, which belongs to the machine and so spans runs.

use std::collections::BTreeMap;

use heaplens_analysis::figures::span;
use heaplens_analysis::model::counters::{Counter, Counters};
use heaplens_analysis::model::timeline::Timeline;

use super::phrases::{amount, list};
use super::verdict::{Diagnosis, Kind};

/// Within this time, a build or a burst of connections anywhere on the machine can account for it.
const MIN_SECONDS: f64 = 600.0;

pub(super) fn growth(timelines: &[&Timeline]) -> Option<Diagnosis> {
    let mut levels = Vec::new();
    for timeline in timelines {
        for sample in &timeline.samples {
            let level = sample.counters.get(Counter::KernelUnreclaimable);
            levels.extend(level.map(|it| (timeline.run.started + sample.at, it)));
        }
    }
    levels.sort();
    let (&(start, first), &(end, _)) = (levels.first()?, levels.last()?);
    // It has to stay there.
    let late = levels[levels.len() * 9 / 10..]
        .iter()
        .map(|it| it.1)
        .min()?;
    let rise = late
        .checked_sub(first)
        .filter(|&it| it > 0 && it >= first.div_ceil(10))?;
    let seconds = end.duration_since(start).unwrap_or_default().as_secs_f64();
    if seconds < MIN_SECONDS {
        return None;
    }

    let show = |bytes: u64| amount("bytes", bytes as f64);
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
    Some(Diagnosis::of(
        Kind::KernelGrowth,
        timelines,
        summary,
        evidence,
    ))
}

/// Largest rise first.
fn suspects(timelines: &[&Timeline]) -> Vec<String> {
    let mut ends = BTreeMap::<(u32, &str), [&Counters; 2]>::new();
    for Timeline { run, samples, .. } in timelines {
        for sample in samples {
            let others = sample
                .others
                .iter()
                .map(|it| ((it.process_id, &*it.name), &it.counters));
            for (key, counters) in
                others.chain([((run.process_id, &*run.program), &sample.counters)])
            {
                ends.entry(key).or_insert([counters; 2])[1] = counters;
            }
        }
    }
    let mut rises = Vec::new();
    for ((id, name), [first, last]) in ends {
        for (counter, unit) in [(Counter::Handles, "handles"), (Counter::Threads, "threads")] {
            if let (Some(from), Some(to)) = (first.get(counter), last.get(counter))
                && to.saturating_sub(from) >= (from / 10).max(10)
            {
                let [early, late] = [from, to].map(|it| amount(unit, it as f64));
                rises.push((
                    to - from,
                    format!("the {unit} of {name} (process {id}, from {early} to {late})"),
                ));
            }
        }
    }
    rises.sort_by_key(|it| std::cmp::Reverse(it.0));
    rises.into_iter().take(5).map(|it| it.1).collect()
}
