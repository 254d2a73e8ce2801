//! Colour for the library's plain reports, by the shape of each line.

use anstyle::{AnsiColor, Style};

const HEADING: Style = Style::new().bold();
const CAVEAT: Style = AnsiColor::Yellow.on_default();
const DETAIL: Style = Style::new().dimmed();
const UP: Style = AnsiColor::Red.on_default();
const DOWN: Style = AnsiColor::Green.on_default();
const AMOUNT: Style = AnsiColor::Cyan.on_default();

pub fn painted(text: &str) -> String {
    let mut painted = String::new();
    for (number, line) in text.lines().enumerate() {
        let words = line.trim_start();
        let indent = &line[..line.len() - words.len()];
        painted += &match style_of(words, number == 0, indent.is_empty()) {
            Some((style, length)) => {
                let (start, rest) = words.split_at(length);
                format!("{indent}{style}{start}{style:#}{rest}\n")
            }
            None => format!("{line}\n"),
        };
    }
    painted
}

/// The style of a line, and how many of its bytes have it.
fn style_of(words: &str, is_first: bool, is_flush: bool) -> Option<(Style, usize)> {
    let starts_with = |starts: &[&str]| starts.iter().any(|start| words.starts_with(start));
    let whole = |style| Some((style, words.len()));
    if is_flush && starts_with(&["leak:", "over the limit:"]) {
        return whole(UP.bold());
    }
    if is_flush && starts_with(&["note:", "incomplete:"]) {
        return whole(CAVEAT);
    }
    if is_first || (is_flush && words.ends_with(':')) {
        return whole(HEADING);
    }
    if starts_with(&["from ", "via ", "at "]) {
        return whole(DETAIL);
    }
    let first_column = words.find("  ").filter(|_| !is_flush)?;
    match words.as_bytes() {
        [b'+', b'0'..=b'9', ..] => Some((UP, first_column)),
        [b'-', b'0'..=b'9', ..] => Some((DOWN, first_column)),
        [b'0'..=b'9', ..] => Some((AMOUNT, first_column)),
        _ => None,
    }
}
