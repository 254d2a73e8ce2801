//! Reads a timeline, also one that is being written or whose writer was killed.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde::Deserialize;

use super::{FORMAT, Run, Sample, Site, SnapshotEvent, Timeline, VERSION};
use crate::model::file::limits::{Limit, require_memory_to_decode};
use crate::model::file::{FileError, open_regular};
use crate::model::json;

const FILE_BYTES: Limit = Limit::new(256 << 20, "bytes in a timeline");
const LINE_BYTES: Limit = Limit::new(1 << 20, "bytes in a line");
const LINES: Limit = Limit::new(1_000_000, "lines");
/// In memory each has room for every counter, which can be twenty times its size in the file.
const SAMPLES: Limit = Limit::new(500_000, "samples");
const OTHERS: Limit = Limit::new(500_000, "samples of other processes");

pub fn load(path: &Path) -> Result<Timeline, FileError> {
    let file = open_regular(path)?;
    FILE_BYTES.check(file.metadata()?.len())?;
    decode(BufReader::new(file))
}

pub fn decode(mut file: impl BufRead) -> Result<Timeline, FileError> {
    let mut line = Vec::new();
    let mut read_line = |line: &mut Vec<u8>| {
        line.clear();
        (&mut file).take(LINE_BYTES.max + 1).read_until(b'\n', line)
    };
    if read_line(&mut line)? == 0 {
        return Err(FileError::Empty);
    }
    let (mut timeline, mut other_count) = (Timeline::new(header(&line)?), 0);
    for number in 2u64.. {
        if read_line(&mut line)? == 0 {
            break;
        }
        LINE_BYTES.check(line.len())?;
        LINES.check(number)?;
        if line.trim_ascii().is_empty() {
            continue;
        }
        timeline.samples.try_reserve(1)?;
        timeline.phases.try_reserve(1)?;
        timeline.snapshots.try_reserve(1)?;
        require_memory_to_decode(&line)?;
        let is_valid = add(&mut timeline, &mut other_count, &line).is_some();
        SAMPLES.check(timeline.samples.len())?;
        OTHERS.check(other_count)?;
        // A writer that was killed, or whose disk was full, leaves its last line unfinished.
        if !line.ends_with(b"\n") {
            break;
        }
        if !is_valid {
            return Err(FileError::CorruptLine(number));
        }
    }
    timeline.samples.sort_by_key(|sample| sample.at);
    timeline.phases.sort_by_key(|phase| phase.at);
    timeline.snapshots.sort_by_key(|snapshot| snapshot.at);
    Ok(timeline)
}

/// The format and the version are read first, since a later version may change the rest.
fn header(line: &[u8]) -> Result<Run, FileError> {
    #[derive(Deserialize)]
    struct Format {
        format: String,
    }
    #[derive(Deserialize)]
    struct Version {
        version: u64,
    }

    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    if json::from_slice(line).is_none_or(|Format { format }| format != FORMAT) {
        return Err(FileError::NotATimeline);
    }
    match json::from_slice(line).map_or(0, |Version { version }| version) {
        0 => Err(FileError::CorruptLine(1)),
        1..=VERSION => json::from_slice(line).ok_or(FileError::CorruptLine(1)),
        version => Err(FileError::Newer {
            version,
            supported: VERSION,
        }),
    }
}

/// `None` if the line lacks something that its type has. A line of an unknown type is skipped.
fn add(timeline: &mut Timeline, other_count: &mut usize, line: &[u8]) -> Option<()> {
    #[derive(Deserialize)]
    struct Tag {
        r#type: String,
    }

    match &*json::from_slice::<Tag>(line)?.r#type {
        "sample" => {
            let sample: Sample = json::from_slice(line)?;
            *other_count += sample.others.len();
            timeline.samples.push(sample);
        }
        "site" => {
            let Site { site, frames } = json::from_slice(line)?;
            timeline.sites.insert(site, frames);
        }
        "phase" => timeline.phases.push(json::from_slice(line)?),
        "snapshot" => {
            let mut event: SnapshotEvent = json::from_slice(line)?;
            // Readers join it to the folder, which it must not lead out of.
            let is_bare = |name: &String| Path::new(name).file_name() == Some(name.as_ref());
            event.file = event.file.filter(is_bare);
            timeline.snapshots.push(event);
        }
        "end" => timeline.end = Some(json::from_slice(line)?),
        _ => {}
    }
    Some(())
}
