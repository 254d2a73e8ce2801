//! Sizes as people write them.
//!
//! The parser is `const`, so that `#[heaplens::test]` rejects a wrong size at compile time by the
//! same rules and in the same words. Its errors are `&str`, the only thing that such a panic can show.

type Parsed<T> = Result<T, &'static str>;

const NO_NUMBER: &str = "a size starts with a number, as in \"64 kB\" or \"1 MiB\"";
const NEGATIVE: &str = "a size cannot be negative";
const UNKNOWN_UNIT: &str = "the unit is not one of B, kB, MB, GB, TB (powers of 1000) \
     or KiB, MiB, GiB, TiB (powers of 1024)";
const BAD_SEPARATORS: &str = "its separators do not group the digits in threes: \
     write the number as 1500000, 1_500_000 or 1.5";
const AMBIGUOUS_COMMA: &str =
    "the comma could separate thousands or decimals: write the number as 1500 or 1.5";
const FRACTION_OF_A_BYTE: &str = "it has decimals but no unit above a byte: \
     add a unit, as in \"1.5 kB\", or group thousands with _";
const TOO_LARGE: &str = "it does not fit in 64 bits";

/// The bytes that `text` stands for, rounded down. An error is worded to follow "invalid size: ".
pub const fn parse(text: &str) -> Parsed<u64> {
    let text = trim(text.as_bytes());
    let mut end = 0;
    while end < text.len() && !text[end].is_ascii_alphabetic() {
        end += 1;
    }
    let (number, unit) = text.split_at(end);
    let number = match trim(number) {
        [b'-', ..] => return Err(NEGATIVE),
        [b'+', rest @ ..] => rest,
        number => number,
    };
    if !starts_with_number(number) {
        return Err(NO_NUMBER);
    }
    let Some(unit) = bytes_in(unit) else {
        return Err(UNKNOWN_UNIT);
    };
    scale(number, unit)
}

pub(super) const fn starts_with_number(text: &[u8]) -> bool {
    matches!(text, [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..])
}

/// `number` times `unit`, rounded down. The numbers in times and shares are read by this too.
pub(super) const fn scale(number: &[u8], unit: u64) -> Parsed<u64> {
    match decimal_mark(number, unit) {
        Ok(mark) => multiply(number, mark, unit),
        Err(cause) => Err(cause),
    }
}

/// Where the decimals start, or the number's length if it has none.
const fn decimal_mark(number: &[u8], unit: u64) -> Parsed<usize> {
    let (points, last_point) = find(number, b'.');
    let (commas, last_comma) = find(number, b',');
    let mark = match (points, commas) {
        (1, 0) => last_point,
        (1, _) if last_point > last_comma => last_point,
        (1.., 1) if last_comma > last_point => last_comma,
        (0, 1) if number.len() - last_comma != 4 || matches!(number, [b'0', b',', ..]) => {
            last_comma
        }
        // Nobody counts thousandths of a byte, so this is ambiguous only with a unit.
        (0, 1) if unit > 1 => return Err(AMBIGUOUS_COMMA),
        (0, _) | (_, 0) => number.len(),
        _ => return Err(BAD_SEPARATORS),
    };
    if !is_grouped_in_threes(number.split_at(mark).0) {
        Err(BAD_SEPARATORS)
    } else if mark < number.len() && unit == 1 {
        Err(FRACTION_OF_A_BYTE)
    } else {
        Ok(mark)
    }
}

/// Underscores go anywhere, as in Rust. Any other separator is followed by three digits.
const fn is_grouped_in_threes(mut whole: &[u8]) -> bool {
    let (mut digits, mut is_first_group) = (0, true);
    loop {
        whole = match whole {
            [] => return is_first_group || digits == 3,
            [b'0'..=b'9', rest @ ..] => {
                digits += 1;
                rest
            }
            [b'_', rest @ ..] => rest,
            // The last two are the no-break and thin spaces, in UTF-8.
            [b',' | b'.' | b'\'' | b' ', rest @ ..]
            | [0xc2, 0xa0, rest @ ..]
            | [0xe2, 0x80, 0x89 | 0xaf, rest @ ..]
                if digits == 3 || (is_first_group && matches!(digits, 1 | 2)) =>
            {
                (digits, is_first_group) = (0, false);
                rest
            }
            _ => return false,
        };
    }
}

const fn multiply(number: &[u8], mark: usize, unit: u64) -> Parsed<u64> {
    let unit = unit as u128;
    // From the last decimal up, which rounds down exactly however many there are.
    let mut fraction = 0;
    let mut at = number.len();
    while at > mark + 1 {
        at -= 1;
        match number[at] {
            digit @ b'0'..=b'9' => fraction = (fraction + (digit - b'0') as u128 * unit) / 10,
            b'_' => {}
            _ => return Err(BAD_SEPARATORS),
        }
    }
    let mut whole = 0;
    at = 0;
    while at < mark && whole <= u64::MAX as u128 {
        if number[at].is_ascii_digit() {
            whole = whole * 10 + (number[at] - b'0') as u128;
        }
        at += 1;
    }
    match whole * unit + fraction {
        bytes if bytes <= u64::MAX as u128 => Ok(bytes as u64),
        _ => Err(TOO_LARGE),
    }
}

const fn bytes_in(unit: &[u8]) -> Option<u64> {
    const PREFIXES: [(&str, &str); 4] = [
        ("kilo", "kibi"),
        ("mega", "mebi"),
        ("giga", "gibi"),
        ("tera", "tebi"),
    ];
    if means_bytes(unit) {
        return Some(1);
    }
    let mut power = 0;
    while power < PREFIXES.len() {
        let (decimal, binary) = PREFIXES[power];
        let (decimal, binary) = (decimal.as_bytes(), binary.as_bytes());
        let letter = decimal[0];
        power += 1;
        if has_prefix(unit, &[letter]) || has_prefix(unit, decimal) {
            return Some(1000u64.pow(power as u32));
        }
        if has_prefix(unit, &[letter, b'i']) || has_prefix(unit, binary) {
            return Some(1024u64.pow(power as u32));
        }
    }
    None
}

/// Whether `unit` is `prefix` and then a word for bytes.
const fn has_prefix(unit: &[u8], prefix: &[u8]) -> bool {
    match unit.split_at_checked(prefix.len()) {
        Some((start, rest)) => start.eq_ignore_ascii_case(prefix) && means_bytes(rest),
        None => false,
    }
}

const fn means_bytes(word: &[u8]) -> bool {
    matches!(word, [] | [b'b' | b'B'])
        || word.eq_ignore_ascii_case(b"byte")
        || word.eq_ignore_ascii_case(b"bytes")
}

/// How often `wanted` occurs, and where last.
const fn find(text: &[u8], wanted: u8) -> (usize, usize) {
    let (mut count, mut last, mut at) = (0, 0, 0);
    while at < text.len() {
        if text[at] == wanted {
            (count, last) = (count + 1, at);
        }
        at += 1;
    }
    (count, last)
}

/// Also trims no-break and thin spaces, which come with text copied from a page.
const fn trim(mut text: &[u8]) -> &[u8] {
    loop {
        text = match text.trim_ascii() {
            [0xc2, 0xa0, rest @ ..]
            | [rest @ .., 0xc2, 0xa0]
            | [0xe2, 0x80, 0x89 | 0xaf, rest @ ..]
            | [rest @ .., 0xe2, 0x80, 0x89 | 0xaf] => rest,
            trimmed => return trimmed,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for (text, bytes) in [
            ("0", 0),
            ("1_000", 1000),
            ("10_00", 1000),
            ("+12 bytes", 12),
            ("1 MiB", 1 << 20),
            ("1mib", 1 << 20),
            ("2Gi", 2 << 30),
            ("1mb", 1_000_000),
            (" 64 KB", 64_000),
            ("64k\r\n", 64_000),
            ("64\u{a0}kB\u{a0}", 64_000),
            ("3 Megabytes", 3_000_000),
            ("1 tebibyte", 1 << 40),
            ("1.5 KiB", 1536),
            ("1,5 KiB", 1536),
            ("0,125 MB", 125_000),
            (".5kb", 500),
            ("0.1 KiB", 102),
            ("0.99999999999999999999999999999999999999999999 kB", 999),
            ("4,096 B", 4096),
            ("1,048,576", 1 << 20),
            ("1.048.576", 1 << 20),
            ("1 048\u{202f}576", 1 << 20),
            ("1'000 kB", 1_000_000),
            ("1,234.5 kB", 1_234_500),
            ("1.234,5 kB", 1_234_500),
            ("18446744073709551615", u64::MAX),
        ] {
            assert_eq!(parse(text), Ok(bytes), "{text:?}");
        }
    }

    #[test]
    fn a_refusal_names_the_cause() {
        for (text, cause) in [
            ("", NO_NUMBER),
            ("MiB", NO_NUMBER),
            ("~1 MiB", NO_NUMBER),
            ("-1 kB", NEGATIVE),
            ("1 Mbit", UNKNOWN_UNIT),
            ("1e6", UNKNOWN_UNIT),
            ("1 MiB 2 KiB", UNKNOWN_UNIT),
            ("1,500 kB", AMBIGUOUS_COMMA),
            ("1.000", FRACTION_OF_A_BYTE),
            ("1,5", FRACTION_OF_A_BYTE),
            ("1 2 kB", BAD_SEPARATORS),
            ("1.2.3 kB", BAD_SEPARATORS),
            ("1234,567", BAD_SEPARATORS),
            ("1.5 000 kB", BAD_SEPARATORS),
            ("10%", BAD_SEPARATORS),
            ("18446744073709551616", TOO_LARGE),
            ("99999999999999999999999999999999999999999 TiB", TOO_LARGE),
        ] {
            assert_eq!(parse(text), Err(cause), "{text:?}");
        }
    }

    proptest::proptest! {
        #![proptest_config(heaplens_simulation::repeatable(256, 4))]

        #[test]
        fn decimals_agree_with_integer_arithmetic(whole in 0..1u64 << 20, parts in 0..10_000u64) {
            let bytes = (whole * 10_000 + parts) * (1 << 20) / 10_000;
            assert_eq!(parse(&format!("{whole}.{parts:04} MiB")), Ok(bytes));
        }

        #[test]
        fn no_text_panics(text in "[0-9_,.' \u{a0}\u{2009}é+-]{0,12}[kKiBm]{0,3}") {
            let _ = parse(&text);
        }
    }
}
