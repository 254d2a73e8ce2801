//! Small text files that people edit, in the encodings that their editors save.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use heaplens_analysis::export::shortened;

const MAX_BYTES: u64 = 16 << 20;
const MAX_SHOWN_CHARS: usize = 100;

/// Reads UTF-8, or UTF-16 with a byte-order mark, and ends every line in `\n`. Bytes that are not
/// text become U+FFFD, which does no harm in a comment.
pub fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_BYTES + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other("it is larger than the limit of 16 MiB"));
    }
    Ok(decode(&bytes))
}

pub(crate) fn decode(bytes: &[u8]) -> String {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    // Invisible characters, which come from joining files with `cat`, from web pages and from DOS.
    text.replace(['\u{feff}', '\u{200b}', '\u{1a}'], "")
        .replace("\r\n", "\n")
        .replace('\r', "\n")
}

/// A line that is not empty, without its indentation and its comment.
pub(crate) struct Line<'a> {
    number: usize,
    pub text: &'a str,
}

#[derive(Debug, thiserror::Error)]
#[error("line {number}: `{}`: {cause}", shortened(.text, MAX_SHOWN_CHARS))]
pub(crate) struct LineError {
    number: usize,
    text: String,
    cause: &'static str,
}

impl Line<'_> {
    /// A line that could not be decoded is wrong for that reason, whatever its parser says.
    pub fn error(&self, mut cause: &'static str) -> LineError {
        if self.text.contains(['\u{fffd}', '\0']) {
            cause = "the line is not UTF-8 text; save the file as UTF-8";
        }
        let (number, text) = (self.number, self.text.to_owned());
        LineError {
            number,
            text,
            cause,
        }
    }
}

pub(crate) fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let lines = (1..).zip(text.lines().map(without_comment));
    let lines = lines.map(|(number, text)| Line { number, text });
    lines.filter(|line| !line.text.is_empty())
}

/// A `#` inside a word, as in `{closure#0}`, starts no comment.
fn without_comment(line: &str) -> &str {
    let starts_comment = |&at: &usize| at == 0 || line[..at].ends_with(char::is_whitespace);
    let mut marks = line.match_indices('#').map(|(at, _)| at);
    line[..marks.find(starts_comment).unwrap_or(line.len())].trim()
}

/// Without the space and the one pair of quotes around it.
pub(crate) fn unquoted(value: &str) -> &str {
    let value = value.trim();
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or(inside('\'')).map_or(value, str::trim)
}

/// A relative path starts at the package's folder under cargo, even if a test has changed the
/// working directory.
pub(crate) fn in_package(path: &Path) -> PathBuf {
    match std::env::var_os("CARGO_MANIFEST_DIR") {
        Some(package) => Path::new(&package).join(path),
        None => path.to_owned(),
    }
}
