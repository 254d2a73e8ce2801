//! A timeline as lines of JSON, each of which stands alone.

use std::fmt;

use serde::Serialize;

use super::{End, FORMAT, Phase, Run, Sample, Site, SiteFrame, SnapshotEvent, Timeline, VERSION};
use crate::model::json;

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

#[derive(Serialize)]
struct Header<'a> {
    format: &'a str,
    version: u64,
    #[serde(flatten)]
    run: &'a Run,
}

impl fmt::Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match *self {
            Self::Run(run) => json::to_string(&Header {
                format: FORMAT,
                version: VERSION,
                run,
            }),
            Self::Sample(sample) => json::to_string(sample),
            Self::Site(site, frames) => json::to_string(&Site { site, frames }),
            Self::Phase(phase) => json::to_string(phase),
            Self::Snapshot(event) => json::to_string(event),
            Self::End(end) => json::to_string(end),
        };
        writeln!(f, "{text}")
    }
}

impl Timeline {
    /// The whole file.
    pub fn encode(&self) -> String {
        let sites = self.sites.iter();
        let lines = std::iter::once(Line::Run(&self.run))
            .chain(sites.map(|(&site, frames)| Line::Site(site, frames)))
            .chain(self.phases.iter().map(Line::Phase))
            .chain(self.snapshots.iter().map(Line::Snapshot))
            .chain(self.samples.iter().map(Line::Sample))
            .chain(self.end.iter().map(Line::End));
        lines.map(|line| line.to_string()).collect()
    }
}
