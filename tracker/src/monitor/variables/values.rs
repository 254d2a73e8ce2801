//! Times, sizes, shares and signals, as people write them.

use std::time::Duration;

use heaplens_inspect::os::environment::as_switch;
use heaplens_inspect::os::handlers;

use super::Parsed;
use crate::config::size;

pub(super) fn unless_off<T>(text: &str, parse: fn(&str) -> Parsed<T>) -> Parsed<Option<T>> {
    match switch(text) {
        Ok(false) => Ok(None),
        _ => parse(text).map(Some),
    }
}

pub(super) fn switch(text: &str) -> Parsed<bool> {
    as_switch(text).ok_or_else(|| "it must be `on` or `off`".into())
}

pub(super) fn bytes(text: &str) -> Parsed<u64> {
    size::parse(text).map_err(String::from)
}

/// A plain number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(
        text.find(|it: char| it.is_ascii_alphabetic())
            .unwrap_or(text.len()),
    );
    let wrong = "a time is a number and one of ms, s, m, h and d, as in `30s`";
    let millis = match unit {
        "ms" | "msec" | "millisecond" | "milliseconds" => 1,
        "" | "s" | "sec" | "secs" | "second" | "seconds" => 1000,
        "m" | "min" | "mins" | "minute" | "minutes" => 60_000,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3_600_000,
        "d" | "day" | "days" => 86_400_000,
        _ => return Err(wrong.into()),
    };
    let nanos = millionths(number, millis).ok_or(wrong)??;
    Ok(Duration::from_nanos(nanos))
}

/// `90%`, `90` or `0.9`
pub(super) fn share(text: &str) -> Parsed<f64> {
    // As a switch it would mean `on`, and at 100% no memory is left for a snapshot.
    if text == "1" {
        return Err("it could mean `1%` or `100%`, so write one of those".into());
    }
    let wrong = "it must be a share, as in `90%`, or `off`";
    let number = millionths(text.trim_end_matches('%'), 1).ok_or(wrong)?? as f64 / 1e6;
    if text.ends_with('%') || number > 1.0 {
        Ok(number / 100.0)
    } else {
        Ok(number)
    }
}

/// A million times `number` times `unit`, by the rules of sizes. `None` if it is no number at all.
fn millionths(number: &str, unit: u64) -> Option<Result<u64, &'static str>> {
    let number = number.trim().trim_start_matches('+');
    let is_number = matches!(
        number.as_bytes(),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]
    ) && !number.contains(|it: char| it.is_alphabetic() || it == ':');
    is_number.then(|| size::times(number.as_bytes(), unit * 1_000_000))
}

pub(super) fn signal(text: &str) -> Parsed<i32> {
    let text = text.to_ascii_uppercase();
    let name = text.strip_prefix("SIG").unwrap_or(&text);
    let found = handlers::spare()
        .into_iter()
        .find(|it| it.0 == name || name.parse() == Ok(it.1));
    found.map(|it| it.1).ok_or_else(signal_choices)
}

pub(super) fn signal_choices() -> String {
    match handlers::spare()
        .into_iter()
        .map(|it| it.0)
        .collect::<Vec<_>>()
    {
        names if names.is_empty() => "this system has no signals".into(),
        names => format!("the signal must be one of {}", names.join(", ")),
    }
}
