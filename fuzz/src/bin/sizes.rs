//! Reads what people type: a size, a time, a `NAME=VALUE` of the environment, and a baseline.

#![no_main]

use heaplens::__private::fuzzing::{baseline, variable};
use heaplens::__private::{parse_duration, parse_size};
use heaplens_fuzz::assert_printable;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| {
    if let Err(cause) = baseline(bytes) {
        assert_printable(&cause.to_string());
    }
    let text = String::from_utf8_lossy(bytes);
    let (name, value) = text.split_once('=').unwrap_or(("", &text));
    for problem in variable(name, value).expect("a value out of range is ignored") {
        assert_printable(&problem);
    }
    if let Err(cause) = parse_duration(value) {
        assert_printable(&cause.to_string());
    }
    let size = parse_size(value);
    if let Ok(plain) = value.parse::<u64>() {
        assert_eq!(size, Ok(plain));
    }
    if let Ok(size) = size {
        assert_eq!(parse_size(&format!(" {value}\r\n")), Ok(size));
        assert_eq!(parse_size(&value.to_ascii_uppercase()), Ok(size));
        // Without a unit it is bytes, so the separators do not change the number.
        if !value.contains(char::is_alphabetic) {
            assert_eq!(
                value.replace(|c: char| !c.is_ascii_digit(), "").parse(),
                Ok(size)
            );
        }
    }
});
