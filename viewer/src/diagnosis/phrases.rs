//! Amounts, lists and sentences for a diagnosis.

use heaplens_analysis::figures::{count, size};

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Unit {
    Bytes,
    Threads,
    Handles,
}

impl Unit {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// A size with its unit, or a bare count.
    pub fn amount(self, value: f64) -> String {
        match self {
            Self::Bytes if value > 0.0 && value < 10.0 => format!("{value:.2} B"),
            Self::Bytes => size(value.round() as u64),
            _ if value.fract() != 0.0 && value < 0.1 => format!("{value:.5}"),
            _ if value.fract() != 0.0 && value < 10.0 => format!("{value:.2}"),
            _ => count(value.round() as u64),
        }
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
    let first = characters.next().map(|first| first.to_ascii_uppercase());
    first.into_iter().chain(characters).chain(['.']).collect()
}
