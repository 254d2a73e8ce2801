//! The lines around each of the user's frames, for `--source`.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;

use serde::Serialize;

use super::packed::Packed;

const LINES_AROUND: usize = 2;
const LINE_CHARS: usize = 200;
const FILE_BYTES: u64 = 8 << 20;
/// A snapshot can come from someone else, and must not be able to put just any file in a report.
const EXTENSIONS: &[&str] = &["rs", "c", "cc", "cpp", "cxx", "h", "hh", "hpp", "hxx"];

#[derive(Serialize)]
struct Excerpt {
    first: usize,
    lines: Vec<String>,
}

#[derive(Default)]
pub struct Excerpts {
    /// A file that cannot be read has no lines.
    files: HashMap<String, Vec<String>>,
    by_frame: BTreeMap<u32, Excerpt>,
}

impl Excerpts {
    pub fn add(&mut self, frame: u32, file: &str, line: u32) {
        if self.by_frame.contains_key(&frame) {
            return;
        }
        let lines = self.files.entry(file.to_owned());
        let lines = lines.or_insert_with(|| read_lines(file.as_ref()).unwrap_or_default());
        let line = line as usize;
        if (1..=lines.len()).contains(&line) {
            let first = line.saturating_sub(LINES_AROUND).max(1);
            let lines = lines[first - 1..lines.len().min(line + LINES_AROUND)].to_vec();
            self.by_frame.insert(frame, Excerpt { first, lines });
        }
    }

    pub fn finish(self) -> Packed {
        Packed::of(&self.by_frame)
    }
}

fn read_lines(path: &Path) -> Option<Vec<String>> {
    let is_source = EXTENSIONS.contains(&path.extension()?.to_str()?);
    let metadata = fs::metadata(path).ok()?;
    if !is_source || !metadata.is_file() || metadata.len() > FILE_BYTES {
        return None;
    }
    let text = String::from_utf8_lossy(&fs::read(path).ok()?).into_owned();
    let shortened = |line: &str| line.chars().take(LINE_CHARS).collect();
    Some(text.lines().map(shortened).collect())
}
