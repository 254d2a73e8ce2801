//! Counters in Prometheus's text format.

use std::fmt::Display;

use crate::model::counters::{Counter, Counters, Unit, describe};
use crate::model::heap::Gaps;

/// They depend on when the last sample was taken, and Prometheus works them out from the totals.
const RATES: [Counter; 2] = [Counter::AllocationRate, Counter::SystemPagingRate];

/// A counter that is not known is left out.
pub fn text(counters: &Counters, gaps: Gaps) -> String {
    let mut text = String::new();
    for (counter, value) in counters
        .iter()
        .filter(|(counter, _)| !RATES.contains(counter))
    {
        let about = describe(counter);
        let name = about.name.replace("nanoseconds", "seconds");
        let kind = if about.is_total { "counter" } else { "gauge" };
        let value = match about.unit {
            Unit::Nanoseconds => format!("{}.{:09}", value / 1_000_000_000, value % 1_000_000_000),
            _ => value.to_string(),
        };
        text += &metric(&name, kind, about.help, value);
    }
    let help = "The mean bytes between samples. Unless it is 0, the heap's figures are estimates.";
    text += &metric("sample_interval_bytes", "gauge", help, gaps.sample_interval);
    let help = "1 while tracking is paused, and so the heap's figures lack new blocks.";
    text + &metric("paused", "gauge", help, u8::from(gaps.paused))
}

fn metric(name: &str, kind: &str, help: &str, value: impl Display) -> String {
    let name = format!("heaplens_{name}");
    format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{name} {value}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_seconds_and_what_is_missing_is_absent() {
        let mut counters = Counters::default();
        counters.set(Counter::HeapBytes, 0);
        counters.set(Counter::UserTime, 12_000_500_000);
        let gaps = Gaps {
            sample_interval: 4096,
            ..Gaps::default()
        };
        let text = text(&counters, gaps);
        let lines: Vec<_> = text
            .lines()
            .filter(|line| !line.starts_with("# HELP"))
            .collect();
        let expected = [
            "# TYPE heaplens_heap_bytes gauge",
            "heaplens_heap_bytes 0",
            "# TYPE heaplens_cpu_user_seconds_total counter",
            "heaplens_cpu_user_seconds_total 12.000500000",
            "# TYPE heaplens_sample_interval_bytes gauge",
            "heaplens_sample_interval_bytes 4096",
            "# TYPE heaplens_paused gauge",
            "heaplens_paused 0",
        ];
        assert_eq!(lines, expected);
    }
}
