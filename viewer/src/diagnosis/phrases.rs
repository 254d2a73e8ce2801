//! Amounts and lengths of time in a diagnosis's sentences.

use heaplens_analysis::figures::{count, size};

pub(super) fn amount(unit: &str, value: f64) -> String {
    match unit {
        "bytes" if value > 0.0 && value < 10.0 => format!("{value:.2} B"),
        "bytes" => size(value.round() as u64),
        _ if value.fract() != 0.0 && value < 0.1 => format!("{value:.5}"),
        _ if value.fract() != 0.0 && value < 10.0 => format!("{value:.2}"),
        _ => count(value.round() as u64),
    }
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
