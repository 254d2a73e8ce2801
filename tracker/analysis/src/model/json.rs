//! JSON text for serde's derives.
//!
//! serde_json is not used: it lets its values be compared with numbers, which breaks type inference
//! in every crate that links it, as in `assert_eq!(numbers, [])`. serde-json-core cannot read types
//! that buffer their input (`flatten`, `untagged`, enums with a `tag`), but it writes them.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The parser recurses to skip unknown values, and has no limit of its own.
const MAX_DEPTH: usize = 128;

pub fn to_string(value: &impl Serialize) -> String {
    let mut buffer = vec![0; 4096];
    loop {
        match serde_json_core::to_slice(value, &mut buffer) {
            Ok(length) => return String::from_utf8_lossy(&buffer[..length]).into_owned(),
            // Its only error is a full buffer.
            Err(_) => buffer = vec![0; buffer.len() * 2],
        }
    }
}

/// `None` unless `text` is JSON of the shape of `T`. Unknown keys are skipped.
pub fn from_slice<T: DeserializeOwned>(text: &[u8]) -> Option<T> {
    if !is_safe_to_parse(text) {
        return None;
    }
    let parsed = serde_json_core::from_slice_escaped(text, &mut vec![0; text.len()]);
    parsed.ok().map(|(value, _length)| value)
}

/// Checks what the parser does not when it skips a value: the depth, and that strings and
/// brackets start only where JSON has them, so that both agree on what is within a string.
fn is_safe_to_parse(mut text: &[u8]) -> bool {
    let (mut depth, mut in_string, mut previous) = (0usize, false, b',');
    while let [byte, rest @ ..] = text {
        text = rest;
        match byte {
            b'\\' if in_string => text = rest.get(1..).unwrap_or_default(),
            b'"' if in_string => in_string = false,
            _ if in_string => {}
            b' ' | b'\t' | b'\r' | b'\n' => continue,
            b':' if previous != b'"' => return false,
            b'"' | b'[' | b'{' if !matches!(previous, b',' | b':' | b'[' | b'{') => return false,
            b'"' => in_string = true,
            b'[' | b'{' if depth == MAX_DEPTH => return false,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        previous = *byte;
    }
    true
}
