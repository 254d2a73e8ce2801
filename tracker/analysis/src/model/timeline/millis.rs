//! Times as whole milliseconds, for `#[serde(with = "millis")]`.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// About 300 years, which keeps sums of times from overflowing.
const MAX_MILLIS: u64 = 10_000_000_000_000;

fn checked(millis: u64) -> Option<Duration> {
    (millis <= MAX_MILLIS).then(|| Duration::from_millis(millis))
}

pub fn serialize<S: Serializer>(
    time: &(impl Copy + Into<Option<Duration>>),
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let millis = (*time).into().map(|time| time.as_millis() as u64);
    millis.serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    optional(input)?.ok_or_else(|| D::Error::custom("the time is missing or out of range"))
}

/// A time that is out of range is unknown.
pub fn optional<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    Ok(Option::deserialize(input)?.and_then(checked))
}

/// Counted from 1970.
pub mod unix {
    use super::*;

    pub fn serialize<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
        let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        super::serialize(&since, serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<SystemTime, D::Error> {
        // Every platform's `SystemTime` reaches past `MAX_MILLIS`.
        Ok(UNIX_EPOCH + super::deserialize(input)?)
    }
}
