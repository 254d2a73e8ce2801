//! Times, sizes, shares and signals, as people write them.

use std::time::Duration;

use super::Parsed;
use crate::model::collect::CollectVec;
use crate::os::environment::as_switch;
use crate::os::handlers;
use crate::size;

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
    let seconds = match unit {
        "ms" | "msec" | "millisecond" | "milliseconds" => Some(0.001),
        "" | "s" | "sec" | "secs" | "second" | "seconds" => Some(1.0),
        "m" | "min" | "mins" | "minute" | "minutes" => Some(60.0),
        "h" | "hr" | "hrs" | "hour" | "hours" => Some(3600.0),
        "d" | "day" | "days" => Some(86_400.0),
        _ => None,
    };
    let seconds = seconds
        .zip(number.trim().parse::<f64>().ok())
        .map(|(unit, number)| unit * number);
    let time = seconds.and_then(|it| Duration::try_from_secs_f64(it).ok());
    time.ok_or_else(|| "a time is a number and one of ms, s, m, h and d, as in `30s`".into())
}

/// `90%`, `90` or `0.9`
pub(super) fn share(text: &str) -> Parsed<f64> {
    match text.trim_end_matches('%').trim().parse::<f64>() {
        // As a switch it would mean `on`, and at 100% no memory is left for a snapshot.
        Ok(_) if text == "1" => Err("it could mean `1%` or `100%`, so write one of those".into()),
        Ok(number) if text.ends_with('%') || number > 1.0 => Ok(number / 100.0),
        Ok(number) => Ok(number),
        Err(_) => Err("it must be a share, as in `90%`, or `off`".into()),
    }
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
    match handlers::spare().into_iter().map(|it| it.0).collect_vec() {
        names if names.is_empty() => "this system has no signals".into(),
        names => format!("the signal must be one of {}", names.join(", ")),
    }
}
