//! Switches, times, shares and signals as people write them, and the range of each setting.

use std::ops::Bound::{Excluded, Included};
use std::ops::RangeBounds;
use std::time::Duration;

use heaplens_common::sampling::MAX_INTERVAL;
use heaplens_inspect::os::handlers;

use super::size;

const DEFAULT_SAMPLE_INTERVAL: u64 = 512 << 10;

/// Why a value is refused. The message follows the name of the setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidValue {
    /// From the parser of sizes.
    #[error("{0}")]
    Number(&'static str),
    #[error("it must be `on` or `off`")]
    NotASwitch,
    #[error("a time is a number and one of ms, s, m, h and d, as in `30s`")]
    NotATime,
    #[error("it must be a share, as in `90%`, or `off`")]
    NotAShare,
    #[error("it could mean `1%` or `100%`, so write one of those")]
    AmbiguousShare,
    #[error("{}", signal_choices())]
    UnusableSignal,
    #[error("the time between samples or snapshots must be from 10 ms to a year")]
    PeriodOutOfRange,
    #[error("the room on disk must be at least 256 KiB")]
    DiskLimitTooSmall,
    #[error("the memory limit must be at least 1 MiB")]
    MemoryLimitTooSmall,
    #[error("the share of the limit must be above 0 and at most 100%")]
    ShareOutOfRange,
    #[error("the monitor's folder has an empty name")]
    EmptyFolder,
    #[error("the interval must be from 1 B to 1 GiB")]
    SampleIntervalOutOfRange,
    #[error("the heap is already sampled every {0} bytes")]
    AlreadySampled(u64),
}

pub(super) type Parsed<T> = Result<T, InvalidValue>;

pub(super) fn switch(text: &str) -> Parsed<bool> {
    match &*text.to_ascii_lowercase() {
        "on" | "1" | "true" | "yes" => Ok(true),
        "off" | "0" | "false" | "no" => Ok(false),
        _ => Err(InvalidValue::NotASwitch),
    }
}

pub(super) fn unless_off<T>(text: &str, parse: fn(&str) -> Parsed<T>) -> Parsed<Option<T>> {
    match switch(text) {
        Ok(false) => Ok(None),
        _ => parse(text).map(Some),
    }
}

pub(crate) fn bytes(text: &str) -> Parsed<u64> {
    size::parse(text).map_err(InvalidValue::Number)
}

pub(super) fn sample_interval(text: &str) -> Parsed<u64> {
    match switch(text) {
        Ok(true) => Ok(DEFAULT_SAMPLE_INTERVAL),
        _ => check_sample_interval(bytes(text)?),
    }
}

/// Reads a time such as `30s` or `1.5 h`. A plain number is seconds.
pub fn duration(text: &str) -> Result<Duration, InvalidValue> {
    let text = text.trim().to_ascii_lowercase();
    let unit_start = text.find(|letter: char| letter.is_ascii_alphabetic());
    let (number, unit) = text.split_at(unit_start.unwrap_or(text.len()));
    let millis = match unit {
        "ms" | "msec" | "millisecond" | "milliseconds" => 1,
        "" | "s" | "sec" | "secs" | "second" | "seconds" => 1000,
        "m" | "min" | "mins" | "minute" | "minutes" => 60_000,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3_600_000,
        "d" | "day" | "days" => 86_400_000,
        _ => return Err(InvalidValue::NotATime),
    };
    scaled(number, millis * 1_000_000, InvalidValue::NotATime).map(Duration::from_nanos)
}

pub(super) fn period(text: &str) -> Parsed<Duration> {
    check_period(duration(text)?)
}

/// Reads `90%`, `90` or `0.9`.
pub(super) fn share(text: &str) -> Parsed<f64> {
    // As a switch it would mean `on`, and at 100% no memory is left for a snapshot.
    if text == "1" {
        return Err(InvalidValue::AmbiguousShare);
    }
    let digits = text.trim_end_matches('%');
    let number = scaled(digits, 1_000_000, InvalidValue::NotAShare)? as f64 / 1e6;
    let is_percent = text.ends_with('%') || number > 1.0;
    check_share(if is_percent { number / 100.0 } else { number })
}

/// `number` times `factor`, with the separators that a size may have.
fn scaled(number: &str, factor: u64, not_a_number: InvalidValue) -> Parsed<u64> {
    let number = number.trim().trim_start_matches('+');
    if !size::starts_with_number(number.as_bytes())
        || number.contains(|letter: char| letter.is_alphabetic() || letter == ':')
    {
        return Err(not_a_number);
    }
    size::scale(number.as_bytes(), factor).map_err(InvalidValue::Number)
}

pub(super) fn signal(text: &str) -> Parsed<i32> {
    let text = text.to_ascii_uppercase();
    let wanted = text.strip_prefix("SIG").unwrap_or(&text);
    handlers::snapshot_signals()
        .into_iter()
        .find(|&(name, number)| name == wanted || wanted.parse() == Ok(number))
        .map(|(_, number)| number)
        .ok_or(InvalidValue::UnusableSignal)
}

fn signal_choices() -> String {
    let (names, _): (Vec<_>, Vec<_>) = handlers::snapshot_signals().into_iter().unzip();
    if names.is_empty() {
        "this system has no signals".into()
    } else {
        format!("the signal must be one of {}", names.join(", "))
    }
}

pub(crate) fn check_signal(number: i32) -> Parsed<i32> {
    signal(&number.to_string())
}

pub fn check_period(period: Duration) -> Parsed<Duration> {
    let range = Duration::from_millis(10)..Duration::from_secs(366 * 86_400);
    within(range, period).ok_or(InvalidValue::PeriodOutOfRange)
}

pub(crate) fn check_disk_limit(bytes: u64) -> Parsed<u64> {
    within(256 << 10.., bytes).ok_or(InvalidValue::DiskLimitTooSmall)
}

pub(crate) fn check_memory_limit(bytes: u64) -> Parsed<u64> {
    within(1 << 20.., bytes).ok_or(InvalidValue::MemoryLimitTooSmall)
}

pub(crate) fn check_share(share: f64) -> Parsed<f64> {
    within((Excluded(0.0), Included(1.0)), share).ok_or(InvalidValue::ShareOutOfRange)
}

pub(crate) fn check_sample_interval(bytes: u64) -> Parsed<u64> {
    within(1..=MAX_INTERVAL, bytes).ok_or(InvalidValue::SampleIntervalOutOfRange)
}

fn within<T: PartialOrd>(range: impl RangeBounds<T>, value: T) -> Option<T> {
    range.contains(&value).then_some(value)
}
