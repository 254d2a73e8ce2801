//! Reads a timeline, also one that is being written or whose writer was killed.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use super::{
    End, FORMAT, Phase, Run, Sample, SiteFrame, SiteLevel, SnapshotEvent, Timeline, VERSION,
};
use crate::model::counters::{self, Counters, OtherProcess};
use crate::model::file::require_memory_to_decode;
use crate::model::json::{Access, Value, parse};

const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_LINES: u64 = 1_000_000;
/// Each has room for every counter, which can be twenty times its size in the file.
const MAX_SAMPLES: usize = 500_000;
const MAX_OTHERS: usize = 500_000;
/// About 300 years, which keeps sums of times from overflowing.
const MAX_MILLIS: u64 = 10_000_000_000_000;

pub fn load(path: &Path) -> io::Result<Timeline> {
    // Checked before opening, because opening a pipe waits for a writer.
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(invalid("it is not a regular file"));
    }
    if metadata.len() > MAX_FILE_BYTES {
        return Err(too_large(MAX_FILE_BYTES, "bytes in a timeline"));
    }
    decode(BufReader::new(File::open(path)?))
}

pub fn decode(mut file: impl BufRead) -> io::Result<Timeline> {
    let mut line = Vec::new();
    let mut next = |line: &mut Vec<u8>| {
        line.clear();
        (&mut file).take(MAX_LINE_BYTES + 1).read_until(b'\n', line)
    };
    if next(&mut line)? == 0 {
        return Err(invalid("it is empty"));
    }
    let (mut timeline, mut others) = (Timeline::new(header(&line)?), 0);
    for number in 2u64.. {
        let samples = timeline.samples.len();
        match next(&mut line)? as u64 {
            0 => break,
            length if length > MAX_LINE_BYTES => {
                return Err(too_large(MAX_LINE_BYTES, "bytes in a line"));
            }
            _ if number > MAX_LINES => return Err(too_large(MAX_LINES, "lines")),
            _ if line.trim_ascii().is_empty() => continue,
            _ => {}
        }
        timeline.samples.try_reserve(1)?;
        timeline.phases.try_reserve(1)?;
        timeline.snapshots.try_reserve(1)?;
        require_memory_to_decode(&line)?;
        let is_valid = add(&mut timeline, &parse(&line)).is_some();
        let is_whole = line.ends_with(b"\n");
        if is_whole && !is_valid {
            return Err(invalid(format!("it is corrupt in line {number}")));
        }
        if timeline.samples.len() > MAX_SAMPLES {
            return Err(too_large(MAX_SAMPLES as u64, "samples"));
        }
        others += timeline
            .samples
            .get(samples)
            .map_or(0, |it| it.others.len());
        if others > MAX_OTHERS {
            return Err(too_large(MAX_OTHERS as u64, "samples of other processes"));
        }
        // A writer that was killed, or whose disk was full, leaves its last line unfinished.
        if !is_whole {
            break;
        }
    }
    timeline.samples.sort_by_key(|it| it.at);
    timeline.phases.sort_by_key(|it| it.at);
    timeline.snapshots.sort_by_key(|it| it.at);
    Ok(timeline)
}

fn invalid(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

fn too_large(most: u64, of: &str) -> io::Error {
    invalid(format!("it is too large: the limit is {most} {of}"))
}

fn header(line: &[u8]) -> io::Result<Run> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let value = parse(line);
    if value.key("format").as_str() != Some(FORMAT) {
        return Err(invalid("it is not a heaplens timeline"));
    }
    if let Some(version) = value.key("version").as_u64().filter(|&it| it > VERSION) {
        return Err(invalid(format!(
            "it has format version {version}, newer than the version {VERSION} that this heaplens \
             reads; upgrade heaplens"
        )));
    }
    let run = || {
        value.key("version").as_u64().filter(|&it| it != 0)?;
        Some(Run {
            id: text(value.key("run"))?,
            program: text(value.key("program"))?,
            process_id: small(value.key("pid"))?,
            started: UNIX_EPOCH.checked_add(millis(value.key("started_unix_ms"))?)?,
            watched: matches!(value.key("watched"), Value::Bool(true)),
        })
    };
    run().ok_or_else(|| invalid("it is corrupt in line 1"))
}

/// `None` if the line lacks something that its type has.
fn add(timeline: &mut Timeline, line: &Value) -> Option<()> {
    let at = millis(line.key("ms"));
    match line.key("type").as_str()? {
        "sample" => timeline.samples.push(Sample {
            at: at?,
            counters: read_counters(line.key("counters"))?,
            sites: list(line.key("sites"), |it| {
                Some(SiteLevel {
                    site: small(it.item(0))?,
                    bytes: it.item(1).as_u64()?,
                    blocks: it.item(2).as_u64()?,
                })
            })?,
            others: list(line.key("others"), |it| {
                Some(OtherProcess {
                    process_id: small(it.key("pid"))?,
                    name: text(it.key("name"))?,
                    counters: read_counters(it.key("counters"))?,
                })
            })?,
        }),
        "site" => {
            let frames = list(line.key("frames"), |it| {
                Some(SiteFrame {
                    function: text(it.item(0))?,
                    file: text(it.item(1)),
                    line: small(it.item(2)),
                })
            });
            timeline.sites.insert(small(line.key("site"))?, frames?);
        }
        "phase" => timeline.phases.push(Phase {
            at: at?,
            name: text(line.key("name"))?,
        }),
        "snapshot" => timeline.snapshots.push(SnapshotEvent {
            at: at?,
            took: millis(line.key("took_ms")),
            trigger: text(line.key("trigger"))?,
            // Readers join it to the folder, which it must not lead out of.
            file: text(line.key("file"))
                .filter(|it| Path::new(it).file_name() == Some(it.as_ref())),
            note: text(line.key("note")),
        }),
        "end" => {
            timeline.end = Some(End {
                at: at?,
                cause: text(line.key("cause"))?,
            })
        }
        _ => {}
    }
    Some(())
}

fn read_counters(value: &Value) -> Option<Counters> {
    let Value::Object(object) = value else {
        return None;
    };
    let mut all = Counters::default();
    for (name, value) in object {
        if let Some(counter) = counters::named(name).filter(|_| !matches!(value, Value::Null)) {
            all.set(counter, value.as_u64()?);
        }
    }
    Some(all)
}

fn list<T>(value: &Value, item: impl Fn(&Value) -> Option<T>) -> Option<Vec<T>> {
    match value {
        Value::Null => Some(Vec::new()),
        _ => value.as_array()?.iter().map(item).collect(),
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn small(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

fn millis(value: &Value) -> Option<Duration> {
    let millis = value.as_u64().filter(|&it| it <= MAX_MILLIS)?;
    Some(Duration::from_millis(millis))
}
