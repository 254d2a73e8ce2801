//! Counters in Prometheus's text format.

use crate::model::counters::{Counter, Counters, Unit, describe};

/// They depend on when the last sample was taken, and Prometheus works them out from the totals.
const RATES: [Counter; 2] = [Counter::AllocationRate, Counter::SystemPagingRate];

/// A counter that is not known is left out.
pub(crate) fn text(counters: &Counters) -> String {
    let mut text = String::new();
    for (counter, value) in counters.iter().filter(|(it, _)| !RATES.contains(it)) {
        let about = describe(counter);
        let name = about.name.replace("nanoseconds", "seconds");
        let kind = if about.is_total { "counter" } else { "gauge" };
        let value = match about.unit {
            Unit::Nanoseconds => format!("{}.{:09}", value / 1_000_000_000, value % 1_000_000_000),
            _ => value.to_string(),
        };
        text += &format!(
            "# HELP heaplens_{name} {}\n# TYPE heaplens_{name} {kind}\nheaplens_{name} {value}\n",
            about.help
        );
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_seconds_and_what_is_missing_is_absent() {
        let mut counters = Counters::default();
        counters.set(Counter::HeapBytes, 0);
        counters.set(Counter::UserTime, 12_000_500_000);
        let text = text(&counters);
        let lines = Vec::from_iter(text.lines().filter(|it| !it.starts_with("# HELP")));
        let expected = [
            "# TYPE heaplens_heap_bytes gauge",
            "heaplens_heap_bytes 0",
            "# TYPE heaplens_cpu_user_seconds_total counter",
            "heaplens_cpu_user_seconds_total 12.000500000",
        ];
        assert_eq!(lines, expected);
    }
}
