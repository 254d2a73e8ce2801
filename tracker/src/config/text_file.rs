//! Small text files that people edit, in the encodings that their editors save.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 16 << 20;

/// The file's text, without a byte-order mark and with every line ending in `\n`. Bytes that are
/// not text become U+FFFD, which does no harm in a comment.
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
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units = bytes.as_chunks().0.iter().copied().map(unit);
        String::from_utf16_lossy(&units.collect::<Vec<_>>())
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    // Files joined with `cat` have marks in the middle too.
    text.replace(['\u{feff}', '\u{200b}', '\u{1a}'], "")
        .replace("\r\n", "\n")
        .replace('\r', "\n")
}

/// A line's content, without indentation and comment. A `#` inside a word, as in `{closure#0}`,
/// starts no comment.
pub(crate) fn content(line: &str) -> &str {
    let starts_comment = |&at: &usize| at == 0 || line[..at].ends_with(char::is_whitespace);
    let mut marks = line.match_indices('#').map(|(at, _)| at);
    line[..marks.find(starts_comment).unwrap_or(line.len())].trim()
}

/// A relative path starts at the package's folder under cargo, even if a test has changed the
/// working directory.
pub(crate) fn in_package(path: &Path) -> PathBuf {
    match std::env::var_os("CARGO_MANIFEST_DIR") {
        Some(package) => Path::new(&package).join(path),
        None => path.to_owned(),
    }
}
