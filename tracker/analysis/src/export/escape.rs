//! Keeps names and labels from being read as anything but text.

use std::borrow::Cow;
use std::path::Path;

/// Whether a character can steer a terminal, end or reorder a line, or make XML ill-formed.
pub(super) fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// Spells out unprintable characters as Rust does: `\n`, `\u{1b}`.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return Cow::Borrowed(text);
    }
    let mut spelled = String::new();
    for c in text.chars() {
        if is_unprintable(c) {
            spelled.extend(c.escape_default());
        } else {
            spelled.push(c);
        }
    }
    Cow::Owned(spelled)
}

/// A path as a message shows it.
pub fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy()).into_owned()
}

/// Printable, and with its middle cut out if it is longer than `max_chars` characters. The cut is
/// between words, unless one word is most of what is kept.
pub fn shortened(text: &str, max_chars: usize) -> String {
    let text = printable(text);
    let length = text.chars().count();
    if length <= max_chars {
        return text.into_owned();
    }
    let kept = max_chars.saturating_sub(3) / 2;
    let start: String = text.chars().take(kept).collect();
    let end: String = text.chars().skip(length - kept).collect();
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let or_whole = |trimmed: &str, whole: &str| {
        let keeps_enough = trimmed.len() * 4 >= whole.len();
        if keeps_enough { trimmed } else { whole }.to_owned()
    };
    let start = or_whole(start.trim_end_matches(is_in_word), &start);
    let end = or_whole(end.trim_start_matches(is_in_word), &end);
    format!("{start}...{end}")
}

/// As one word for a shell, and harmless on a terminal.
pub fn quoted(word: &str) -> Cow<'_, str> {
    let is_plain =
        |c: char| c.is_alphanumeric() || "_-.,:/+@".contains(c) || (cfg!(windows) && c == '\\');
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into();
    }
    let quote = if cfg!(windows) { "''" } else { r"'\''" };
    format!("'{}'", printable(word).replace('\'', quote)).into()
}
