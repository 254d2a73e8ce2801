//! The report: one HTML file that needs nothing else.
//!
//! `page.html` is built from `viewer/page`, whose `src/data/schema.ts` is generated from the types
//! here. Sums cover every block; only the list of single blocks is cut to size.

mod blocks;
mod code;
mod cycles;
mod heaps;
mod holders;
mod instances;
mod missing_samples;
mod names;
mod order;
mod packed;
mod peak_and_churn;
mod process;
mod runs;
#[cfg(test)]
mod schema_tests;
mod selection;
mod snapshots;
mod source;
mod tasks;
mod totals;
mod waste;

use itertools::Itertools;
use serde::Serialize;

use self::heaps::SharedData;
use self::order::Ordered;
use self::packed::Packed;
use self::process::CounterData;
use self::runs::{DiagnosisData, RunData};
use self::snapshots::{Builder, ReportSnapshot};
use crate::diagnosis::verdict::Diagnosis;
use crate::fault_profile::FaultProfile;
use crate::inputs::Inputs;
use crate::output::shown;
use crate::progress::Progress;

const PAGE: &str = include_str!("page.html");

/// What goes into the page besides figures and names.
#[derive(Default)]
pub struct Options {
    pub title: Option<String>,
    /// Lines of the user's source files around each frame.
    pub source: bool,
    /// Previews of values, where a snapshot has them.
    pub contents: bool,
    /// About how many blocks of each heap to list one by one. The default keeps the page small.
    pub instances: Option<usize>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
struct ReportData {
    title: String,
    version: &'static str,
    /// Whether previews of values were asked for.
    with_contents: bool,
    failures: Vec<Failure>,
    diagnoses: Vec<DiagnosisData>,
    counters: Vec<CounterData>,
    runs: Vec<RunData>,
    snapshots: Vec<ReportSnapshot>,
    faults: Vec<Packed<FaultProfile>>,
    #[serde(flatten)]
    shared: SharedData,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct Failure {
    name: String,
    /// Its package and target.
    place: String,
    message: String,
    /// The one that shows it best.
    snapshot: Option<usize>,
}

pub fn html(inputs: &Inputs, diagnoses: &[Diagnosis], options: &Options) -> String {
    let ordered = Ordered::new(&inputs.snapshots, diagnoses);
    let progress = Progress::new("Analysing", ordered.all.len() + 1);
    let mut builder = Builder::new(&ordered, options);
    for &file in &ordered.all {
        progress.step(shown(&file.path), || builder.add(file));
    }
    let failures = inputs.failures.iter().map(|failure| {
        let mut folders = ordered.all.iter().map(|file| file.path.parent());
        Failure {
            name: failure.name.clone(),
            place: failure.place.clone(),
            message: failure.message.clone(),
            snapshot: folders.rposition(|folder| folder == Some(&failure.folder)),
        }
    });
    progress.step("the page", || {
        let (snapshots, shared) = builder.finish();
        let given_title = options.title.clone();
        let data = ReportData {
            title: given_title.unwrap_or_else(|| title(inputs, &snapshots)),
            version: env!("CARGO_PKG_VERSION"),
            with_contents: options.contents,
            failures: failures.collect(),
            diagnoses: diagnoses
                .iter()
                .map(|found| runs::diagnosis(found, &inputs.timelines))
                .collect(),
            counters: process::counters(),
            runs: runs::all(&inputs.timelines, &snapshots, &ordered.diagnosed()),
            snapshots,
            faults: inputs.faults.iter().map(Packed::of).collect(),
            shared,
        };
        // Without a `<`, no text can end the script element or start a comment in it.
        let json = String::from_utf8_lossy(&packed::json(&data)).replace('<', "\\u003c");
        PAGE.replacen("{{data}}", &json, 1)
    })
}

fn title(inputs: &Inputs, snapshots: &[ReportSnapshot]) -> String {
    if !inputs.failures.is_empty() {
        return "Leak tests".to_owned();
    }
    let of_runs = inputs
        .timelines
        .iter()
        .map(|timeline| &timeline.run.program);
    let of_snapshots = snapshots.iter().flat_map(|snapshot| &snapshot.program);
    let of_faults = inputs.faults.iter().map(|profile| &profile.program);
    let only = of_runs
        .chain(of_snapshots)
        .chain(of_faults)
        .all_equal_value();
    only.map_or("Memory report", String::as_str).to_owned()
}
