//! Puts the snapshots in order, and turns each into the page's data.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::diagnosis::verdict::Diagnosis;
use heaplens::__private::About;
use heaplens::__private::Survey;
use heaplens::Snapshot;
use serde::Serialize;

use super::code::CodeData;
use super::heaps::{HeapData, Limits, Shared};
use super::packed::{Packed, Table};
use super::pool::Pool;
use super::{Options, process};
use crate::inputs::Loaded;

/// By time, but those of one folder stay together, and within it those of one run: tests or
/// processes that ran at once would be shuffled.
pub struct Ordered<'a> {
    pub all: Vec<&'a Loaded>,
    /// Of each, its `About::run`.
    runs: Vec<u64>,
    /// What the diagnoses compare: the later snapshot, and the earlier.
    compared: Vec<(usize, Option<usize>)>,
}

impl<'a> Ordered<'a> {
    pub fn new(snapshots: &'a [Loaded], diagnoses: &[Diagnosis]) -> Self {
        let mut all: Vec<_> = snapshots
            .iter()
            .map(|it| (it, Survey::run_of(&it.snapshot)))
            .collect();
        let mut starts: HashMap<(Option<&Path>, Option<u64>), SystemTime> = HashMap::new();
        for &(Loaded { path, snapshot }, run) in &all {
            for group in [None, Some(run)] {
                let time = Survey::time_of(snapshot);
                let start = starts.entry((path.parent(), group)).or_insert(time);
                *start = time.min(*start);
            }
        }
        // Of one moment, the whole process comes before a part of it.
        all.sort_by_key(|&(it, run)| {
            let (folder, time) = (it.path.parent(), Survey::time_of(&it.snapshot));
            let groups = (
                starts[&(folder, None)],
                folder,
                starts[&(folder, Some(run))],
                run,
            );
            (groups, time, Reverse(it.snapshot.blocks()))
        });
        let (all, runs): (Vec<&Loaded>, _) = all.into_iter().unzip();
        // The name of a monitor's file tells its run, whichever way its folder was named.
        let find = |path: &Path| {
            all.iter()
                .position(|it| it.path.file_name() == path.file_name())
        };
        let pairs = diagnoses.iter().filter_map(|it| it.compared.as_ref());
        let compared = pairs
            .filter_map(|(after, before)| Some((find(after)?, before.as_deref().and_then(find))));
        Self {
            compared: compared.collect(),
            all,
            runs,
        }
    }

    /// The one that the main diagnosis rests on, or else the last.
    pub fn first_shown(&self) -> Option<usize> {
        self.compared
            .first()
            .map(|it| it.0)
            .or(self.all.len().checked_sub(1))
    }

    /// What a diagnosis compares the snapshot at `index` to. Or else the one before it, unless it
    /// starts a folder of several, is only a part of that one, or either's run has others.
    fn previous(&self, index: usize) -> Option<usize> {
        if let Some(&(_, base)) = self.compared.iter().find(|it| it.0 == index) {
            return base;
        }
        let previous = index.checked_sub(1)?;
        let folder = |index: usize| self.all.get(index).map(|it| it.path.parent());
        let starts_folder = folder(index) != folder(previous) && folder(index) == folder(index + 1);
        let [before, after] = [previous, index].map(|it| &self.all[it].snapshot);
        let is_part =
            Survey::time_of(before) == Survey::time_of(after) && before.blocks() != after.blocks();
        let has_others = |index: usize| {
            self.runs
                .iter()
                .filter(|&&it| it == self.runs[index])
                .count()
                > 1
        };
        let starts_run =
            self.runs[index] != self.runs[previous] && (has_others(index) || has_others(previous));
        (!starts_folder && !is_part && !starts_run).then_some(previous)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotData {
    index: usize,
    label: Option<String>,
    pub file: String,
    pub program: Option<String>,
    pub process_id: u32,
    run: u32,
    build: u32,
    previous: Option<usize>,
    pub time: f64,
    pub uptime: f64,
    coverage: String,
    notes: Vec<String>,
    has_contents: bool,
    proves_loss: bool,
    is_estimate: bool,
    generations: Vec<Generation>,
    heaps: Vec<HeapData>,
    memory: Option<Packed>,
    map: Option<Packed>,
}

#[derive(Serialize)]
struct Generation {
    name: &'static str,
    from: f64,
    to: Option<f64>,
}

#[derive(Serialize)]
pub struct SharedData {
    code: CodeData,
    types: Packed,
    owners: Packed,
    labels: Packed,
    holders: Table,
    keepers: Table,
}

pub struct Builder<'a> {
    ordered: &'a Ordered<'a>,
    shared: Shared,
    limits: Limits,
    runs: Pool<u64>,
    /// Build ids; without one, a run is a build of its own.
    builds: Pool<Vec<u8>>,
    heap_names: Vec<String>,
    /// For each snapshot that is done, the snapshots of its heaps.
    parts: Vec<Vec<Snapshot>>,
    done: Vec<SnapshotData>,
}

impl<'a> Builder<'a> {
    pub fn new(ordered: &'a Ordered, options: &Options) -> Self {
        let heaps = ordered.all.iter().flat_map(|it| it.snapshot.heaps());
        let mut heap_names: Vec<_> = heaps
            .map(|it| it.name().to_owned())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        if !heap_names.is_empty() {
            heap_names.insert(0, "global".to_owned());
        }
        // With named heaps every block is in the report twice.
        let copies = ordered.all.len() * if heap_names.is_empty() { 1 } else { 2 };
        Self {
            ordered,
            heap_names,
            parts: Vec::new(),
            shared: Shared::new(options),
            limits: Limits::for_each_of(copies, options),
            runs: Pool::default(),
            builds: Pool::default(),
            done: Vec::new(),
        }
    }

    /// Takes the snapshots of `ordered`, one after the other.
    pub fn add(&mut self, Loaded { path, snapshot }: &Loaded) {
        let survey = Survey::of(snapshot);
        let (about, index) = (survey.about(), self.done.len());
        let (run, build) = (self.runs.number(&about.run), self.build_of(&about));
        let previous = self.ordered.previous(index);
        let first_of_run = self
            .done
            .iter()
            .position(|it| it.run == run && it.coverage == about.coverage);
        let mut bases: Vec<_> = previous.into_iter().chain(first_of_run).collect();
        bases.dedup();
        let heaps = self.add_heaps(snapshot, &survey, &bases);
        let state = heaplens::__private::data_of(snapshot)
            .state()
            .process
            .as_deref();
        let map = state.filter(|it| !it.regions.is_empty());
        self.done.push(SnapshotData {
            index,
            label: snapshot.label().map(str::to_owned),
            file: short_name(path),
            process_id: about.process_id,
            run,
            build,
            previous,
            time: seconds(about.time),
            uptime: about.uptime.as_secs_f64(),
            notes: notes(&about),
            has_contents: survey.has_previews(),
            proves_loss: about.proves_loss,
            is_estimate: snapshot.gaps().sample_interval().is_some(),
            generations: generations(snapshot),
            heaps,
            memory: state.map(|it| process::memory(&it.counters, &it.others)),
            map: map.map(|it| process::address_map(&it.regions, self.limits.regions)),
            program: about.program,
            coverage: about.coverage,
        });
    }

    /// The whole snapshot, and then the part of each heap that any snapshot of the report has.
    fn add_heaps(
        &mut self,
        snapshot: &Snapshot,
        survey: &Survey,
        bases: &[usize],
    ) -> Vec<HeapData> {
        let parts = self.heap_names.iter().map(|name| snapshot.heap(name));
        let parts: Vec<_> = std::iter::once(snapshot.clone()).chain(parts).collect();
        let bases = |heap: usize| {
            bases
                .iter()
                .map(|&it| (it, &self.parts[it][heap]))
                .collect::<Vec<_>>()
        };
        let title = if self.heap_names.is_empty() {
            "Rust heap"
        } else {
            "All heaps"
        };
        let mut heaps = vec![
            self.shared
                .add_heap(title, snapshot, survey, &bases(0), self.limits),
        ];
        for (at, name) in (1..).zip(&self.heap_names) {
            let (part, limits) = (
                &parts[at],
                self.limits.for_part(parts[at].blocks(), snapshot.blocks()),
            );
            let mut heap = self
                .shared
                .add_heap(name, part, &Survey::of(part), &bases(at), limits);
            if let Some(usage) = snapshot.heaps().find(|it| it.name() == name) {
                heap.add_usage(usage, survey);
            }
            heaps.push(heap);
        }
        self.parts.push(parts);
        heaps
    }

    fn build_of(&mut self, about: &About) -> u32 {
        match &*about.build_id {
            [] => self.builds.number(&about.run.to_le_bytes()[..]),
            id => self.builds.number(id),
        }
    }

    pub fn finish(self) -> (Vec<SnapshotData>, SharedData) {
        let Shared {
            code,
            names,
            holders,
            keepers,
            ..
        } = self.shared;
        let shared = SharedData {
            code: code.finish(),
            types: Packed::of(&names.types.values()),
            owners: Packed::of(&names.owners.values()),
            labels: Packed::of(&names.labels.values()),
            holders: holders.table(),
            keepers: keepers.table(),
        };
        (self.done, shared)
    }
}

/// Since 1970.
pub fn seconds(time: SystemTime) -> f64 {
    time.duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs_f64()
}

/// A report is passed around, so it names no more of a path than tells the file from others.
fn short_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_evidence = path.with_file_name(crate::inputs::FAILURE_FILE).exists();
    match path.parent().and_then(Path::file_name) {
        Some(test) if is_evidence => format!("{}/{name}", test.to_string_lossy()),
        _ => name.into_owned(),
    }
}

fn notes(about: &About) -> Vec<String> {
    let doubts = about
        .doubts
        .iter()
        .map(|doubt| format!("Incomplete: {doubt}"));
    doubts
        .chain(about.advice.iter().map(|advice| format!("Note: {advice}")))
        .collect()
}

fn generations(snapshot: &Snapshot) -> Vec<Generation> {
    let generations = snapshot.generations().map(|it| Generation {
        name: it.name(),
        from: it.ages().start.as_secs_f64(),
        to: (it.ages().end != Duration::MAX).then(|| it.ages().end.as_secs_f64()),
    });
    generations.collect()
}
