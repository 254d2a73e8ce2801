//! GitHub's Markdown, in which the user's text stays text: no markup, link or mention.

use heaplens_analysis::export::{printable, shortened};

use crate::output::printable_lines;

/// GitHub refuses a comment of more than 65,536 characters. This leaves room for a few lines more.
pub const MAX_BYTES: usize = 60_000;
const MAX_NAME_CHARS: usize = 160;

/// A code span, on one line.
pub fn code(text: &str) -> String {
    let text = shortened(text, MAX_NAME_CHARS);
    let ticks = "`".repeat(longest_run_of_backticks(&text) + 1);
    // Markdown strips one space off each end.
    let is_bare = !text.is_empty() && text.trim_matches(['`', ' ']) == text;
    let pad = if is_bare { "" } else { " " };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

/// A code span in a table. Parsers differ on whether a backslash there escapes another.
pub fn cell(text: &str) -> String {
    code(&printable(text).replace("\\|", "\\u{5c}|")).replace('|', "\\|")
}

/// A code block of about `max_bytes` bytes at most.
pub fn block(text: &str, max_bytes: usize) -> String {
    let mut text = printable_lines(text);
    if text.len() > max_bytes {
        text.truncate(text.floor_char_boundary(max_bytes));
        text += "\n[cut short]";
    }
    let fence = "`".repeat(longest_run_of_backticks(&text).max(2) + 1);
    format!("{fence}text\n{text}\n{fence}\n")
}

fn longest_run_of_backticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}
