//! Numbers and sizes as people read them.

/// `1,234,567`
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let mut text = String::new();
    for (at, digit) in digits.chars().enumerate() {
        if at > 0 && (digits.len() - at).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// Two digits, or the whole number if that has more: `0.0031`, `2.5`, `16`, `1,024`.
pub fn decimal(number: f64) -> String {
    if number >= 10.0 || number <= 0.0 {
        return count(number.round() as u64);
    }
    let decimals = (1.0 - number.log10().floor()) as usize;
    let text = format!("{number:.decimals$}");
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// `1 block`, `2,000 blocks`
pub fn counted(number: u64, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", count(number))
}

/// `+15.2 kB`, `-3 blocks`, `0 B`: the sign of a change, and its magnitude as `show` gives it.
pub fn signed(change: i64, show: impl Fn(u64) -> String) -> String {
    let sign = ["-", "", "+"][(change.signum() + 1) as usize];
    format!("{sign}{}", show(change.unsigned_abs()))
}

/// Exact below 10 kB, and to three digits from there: `4,096 B`, `15.2 kB`, `152 MB`.
pub fn size(bytes: u64) -> String {
    if bytes < 10_000 {
        return format!("{} B", count(bytes));
    }
    let mut value = bytes as f64 / 1000.0;
    let mut unit = 0;
    while value >= 999.5 {
        value /= 1000.0;
        unit += 1;
    }
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    let unit = ["kB", "MB", "GB", "TB", "PB", "EB"][unit];
    format!("{value:.decimals$} {unit}")
}

/// `250 ms`, `3.7 s`, `17 h`
pub fn span(seconds: f64) -> String {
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
    let decimals = usize::from(value < 9.95 && value > 0.0);
    format!("{value:.decimals$} {unit}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_keep_two_digits() {
        let texts = [0.0, 0.003_14, 0.999, 2.5, 9.99, 16.4, 1024.0].map(decimal);
        assert_eq!(texts, ["0", "0.0031", "1", "2.5", "10", "16", "1,024"]);
    }

    #[test]
    fn sizes_round_across_units() {
        for (bytes, expected) in [
            (0, "0 B"),
            (9_999, "9,999 B"),
            (10_000, "10.0 kB"),
            (99_960, "100 kB"),
            (999_499, "999 kB"),
            (999_500, "1.00 MB"),
            (9_996_000, "10.0 MB"),
            (u64::MAX, "18.4 EB"),
        ] {
            assert_eq!(size(bytes), expected);
        }
    }
}
