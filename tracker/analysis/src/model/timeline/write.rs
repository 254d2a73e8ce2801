//! A timeline as lines of JSON, each of which stands alone.

use std::fmt::{self, Write};
use std::time::UNIX_EPOCH;

use super::{End, FORMAT, Phase, Run, Sample, SiteFrame, SnapshotEvent, Timeline, VERSION};
use crate::model::counters::Counters;
use crate::model::json::{ToJson, array, json};

/// Displays as one line of the file, with its line break.
#[derive(Clone, Copy)]
pub enum Line<'a> {
    Run(&'a Run),
    Sample(&'a Sample),
    Site(u32, &'a [SiteFrame]),
    Phase(&'a Phase),
    Snapshot(&'a SnapshotEvent),
    End(&'a End),
}

impl fmt::Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Run(run) => {
                let started = run.started.duration_since(UNIX_EPOCH).unwrap_or_default();
                write!(
                    f,
                    r#"{{"format":"{FORMAT}","version":{VERSION},"run":{},"program":{},"pid":{},"started_unix_ms":{},"watched":{}"#,
                    run.id.json_text(),
                    run.program.json_text(),
                    run.process_id,
                    started.as_millis(),
                    run.watched
                )
            }
            Self::Sample(sample) => write_sample(f, sample),
            Self::Site(site, frames) => {
                let frame = |it: &SiteFrame| json!([it.function, it.file, it.line]);
                let frames = array(frames.iter().map(frame)).json_text();
                write!(f, r#"{{"type":"site","site":{site},"frames":{frames}"#)
            }
            Self::Phase(Phase { at, name }) => {
                let (ms, name) = (at.as_millis(), name.json_text());
                write!(f, r#"{{"type":"phase","ms":{ms},"name":{name}"#)
            }
            Self::Snapshot(event) => write!(
                f,
                r#"{{"type":"snapshot","ms":{},"trigger":{},"file":{},"note":{},"took_ms":{}"#,
                event.at.as_millis(),
                event.trigger.json_text(),
                event.file.json_text(),
                event.note.json_text(),
                event.took.map(|it| it.as_millis() as u64).json_text()
            ),
            Self::End(End { at, cause }) => {
                let (ms, cause) = (at.as_millis(), cause.json_text());
                write!(f, r#"{{"type":"end","ms":{ms},"cause":{cause}"#)
            }
        }?;
        f.write_str("}\n")
    }
}

fn write_sample(f: &mut fmt::Formatter<'_>, sample: &Sample) -> fmt::Result {
    write!(f, r#"{{"type":"sample","ms":{},"#, sample.at.as_millis())?;
    write_counters(f, &sample.counters)?;
    f.write_str(r#","sites":["#)?;
    for (index, it) in sample.sites.iter().enumerate() {
        write!(
            f,
            "{}[{},{},{}]",
            comma(index),
            it.site,
            it.bytes,
            it.blocks
        )?;
    }
    f.write_str(r#"],"others":["#)?;
    for (index, it) in sample.others.iter().enumerate() {
        let (pid, name) = (it.process_id, it.name.json_text());
        write!(f, r#"{}{{"pid":{pid},"name":{name},"#, comma(index))?;
        write_counters(f, &it.counters)?;
        f.write_char('}')?;
    }
    f.write_char(']')
}

fn write_counters(f: &mut fmt::Formatter<'_>, counters: &Counters) -> fmt::Result {
    f.write_str(r#""counters":{"#)?;
    for (index, (counter, value)) in counters.iter().enumerate() {
        write!(f, r#"{}"{}":{value}"#, comma(index), counter.name())?;
    }
    f.write_char('}')
}

fn comma(index: usize) -> &'static str {
    if index == 0 { "" } else { "," }
}

impl Timeline {
    /// The whole file.
    pub fn encode(&self) -> String {
        let lines = std::iter::once(Line::Run(&self.run))
            .chain(self.sites.iter().map(|(&id, it)| Line::Site(id, it)))
            .chain(self.phases.iter().map(Line::Phase))
            .chain(self.snapshots.iter().map(Line::Snapshot))
            .chain(self.samples.iter().map(Line::Sample))
            .chain(self.end.iter().map(Line::End));
        lines.map(|line| line.to_string()).collect()
    }
}
