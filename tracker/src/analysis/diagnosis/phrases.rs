//! Amounts and lengths of time in a diagnosis's sentences.

use crate::analysis::figures::{count, size};

pub(super) fn amount(unit: &str, value: f64) -> String {
    match unit {
        "bytes" if value > 0.0 && value < 10.0 => format!("{value:.2} B"),
        "bytes" => size(value.round() as u64),
        _ if value.fract() != 0.0 && value < 0.1 => format!("{value:.5}"),
        _ if value.fract() != 0.0 && value < 10.0 => format!("{value:.2}"),
        _ => count(value.round() as u64),
    }
}

pub(super) fn span(seconds: f64) -> String {
    const DAY: f64 = 86_400.0;
    let (value, unit) = match seconds {
        ..1e-3 => (seconds * 1e6, "µs"),
        ..1.0 => (seconds * 1e3, "ms"),
        ..120.0 => (seconds, "s"),
        ..7200.0 => (seconds / 60.0, "min"),
        _ if seconds < 2.0 * DAY => (seconds / 3600.0, "h"),
        _ if seconds < 730.0 * DAY => (seconds / DAY, "days"),
        _ => (seconds / DAY / 365.0, "years"),
    };
    format!(
        "{value:.0$} {unit}",
        usize::from(value < 9.95 && value > 0.0)
    )
}

/// `a, b and c`
pub(super) fn list(items: &[String]) -> String {
    match items {
        [] => String::new(),
        [only] => only.clone(),
        [earlier @ .., last] => format!("{} and {last}", earlier.join(", ")),
    }
}

pub(super) fn sentence(text: &str) -> String {
    let mut characters = text.chars();
    let first = characters.next().map(|it| it.to_ascii_uppercase());
    first.into_iter().chain(characters).chain(['.']).collect()
}
