//! The lines around each of the user's frames, for `--source`.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;

use serde::Serialize;

const LINES_AROUND: usize = 2;
const MAX_LINE_CHARS: usize = 200;
const MAX_FILE_BYTES: u64 = 8 << 20;
/// A snapshot can come from someone else, and must not be able to put just any file in a report.
const EXTENSIONS: &[&str] = &["rs", "c", "cc", "cpp", "cxx", "h", "hh", "hpp", "hxx"];

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Excerpt {
    /// The number of its first line.
    first: usize,
    lines: Vec<String>,
}

#[derive(Default)]
pub struct Excerpts {
    /// A file that cannot be read is empty.
    files: HashMap<String, String>,
    pub by_frame: BTreeMap<u32, Excerpt>,
}

impl Excerpts {
    pub fn add(&mut self, frame: u32, file: &str, line: u32) {
        if self.by_frame.contains_key(&frame) {
            return;
        }
        let text = self.files.entry(file.to_owned());
        let text = text.or_insert_with(|| read(file.as_ref()).unwrap_or_default());
        let line = line as usize;
        let first = line.saturating_sub(LINES_AROUND).max(1);
        let around = text.lines().take(line + LINES_AROUND).skip(first - 1);
        let lines: Vec<_> = around
            .map(|text| text.chars().take(MAX_LINE_CHARS).collect())
            .collect();
        if (first..first + lines.len()).contains(&line) {
            self.by_frame.insert(frame, Excerpt { first, lines });
        }
    }
}

fn read(path: &Path) -> Option<String> {
    let is_source = EXTENSIONS.contains(&path.extension()?.to_str()?);
    let metadata = fs::metadata(path).ok()?;
    if !is_source || !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return None;
    }
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}
