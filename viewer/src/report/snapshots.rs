//! Turns each snapshot into the page's data.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use heaplens_analysis::export::wording;
use heaplens_analysis::generations::{self, Thresholds};
use heaplens_analysis::indexed::Indexed;
use heaplens_analysis::origin::file_name;
use heaplens_analysis::snapshot::SnapshotData;
use serde::Serialize;

use super::heaps::{HeapData, Limits, Shared, SharedData};
use super::order::Ordered;
use super::packed::Packed;
use super::process::{AddressMap, MemoryData};
use super::tasks::{TaskGroups, TasksData};
use super::{Options, code, process};
use crate::inputs::Loaded;

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct ReportSnapshot {
    index: usize,
    label: Option<String>,
    pub file: String,
    pub program: Option<String>,
    pub process_id: u32,
    /// Equal for the snapshots of one run.
    run: u32,
    build: u32,
    /// The one that it is compared to unless another is picked.
    previous: Option<usize>,
    /// In seconds since 1970.
    pub time: f64,
    pub uptime: f64,
    coverage: String,
    notes: Vec<String>,
    has_contents: bool,
    proves_loss: bool,
    is_estimate: bool,
    generations: Vec<Generation>,
    /// All blocks and, if the report has named heaps, `global` and each of those.
    heaps: Vec<HeapData>,
    memory: Option<Packed<MemoryData>>,
    map: Option<Packed<AddressMap>>,
    tasks: Option<Packed<TasksData>>,
}

/// Its ages are in seconds.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct Generation {
    name: &'static str,
    from: f64,
    to: Option<f64>,
}

pub struct Builder<'a> {
    ordered: &'a Ordered<'a>,
    shared: Shared,
    limits: Limits,
    runs: Indexed<u64>,
    /// Build ids; without one, a run is a build of its own.
    builds: Indexed<Vec<u8>>,
    heap_names: Vec<&'a str>,
    task_groups: TaskGroups,
    /// For each snapshot that is done, the snapshots of its heaps.
    parts: Vec<Vec<SnapshotData>>,
    done: Vec<ReportSnapshot>,
}

impl<'a> Builder<'a> {
    pub fn new(ordered: &'a Ordered, options: &Options) -> Self {
        let stacks = ordered.all.iter().map(|file| &file.snapshot.state().stacks);
        let heaps = stacks.flat_map(|stacks| &stacks.heaps.list);
        let titles: BTreeSet<_> = heaps.map(|heap| &*heap.title).collect();
        let global = (!titles.is_empty()).then_some("global");
        let heap_names: Vec<_> = global.into_iter().chain(titles).collect();
        // With named heaps every block is in the report twice.
        let copies = ordered.all.len() * if heap_names.is_empty() { 1 } else { 2 };
        Self {
            ordered,
            heap_names,
            task_groups: TaskGroups::default(),
            parts: Vec::new(),
            shared: Shared::new(options),
            limits: Limits::for_each_of(copies, options),
            runs: Indexed::default(),
            builds: Indexed::default(),
            done: Vec::new(),
        }
    }

    /// Takes the snapshots of `ordered`, one after the other.
    pub fn add(&mut self, Loaded { path, snapshot, .. }: &Loaded) {
        let (heap, index) = (snapshot.state(), self.done.len());
        let run = self.runs.intern(&heap.moment.run);
        let modules = &heap.stacks.modules;
        let program = modules.iter().find(|module| module.is_executable);
        let build = match program.map_or(&[][..], |program| &program.build_id) {
            [] => self.builds.intern(&heap.moment.run.to_le_bytes()[..]),
            id => self.builds.intern(id),
        };
        let previous = self.ordered.previous(index);
        let coverage = wording::coverage(snapshot);
        let is_alike = |other: &ReportSnapshot| other.run == run && other.coverage == coverage;
        let first_of_run = self.done.iter().position(is_alike);
        let mut bases: Vec<_> = previous.into_iter().chain(first_of_run).collect();
        bases.dedup();
        let heaps = self.add_heaps(snapshot, &bases);
        let doubts = snapshot.doubts().into_iter();
        let doubts = doubts.map(|doubt| format!("Incomplete: {doubt}"));
        let advice = code::advice(snapshot).map(|advice| format!("Note: {advice}"));
        let state = heap.process.as_deref();
        let mapped = state.filter(|state| !state.regions.is_empty());
        self.done.push(ReportSnapshot {
            index,
            label: heap.label.clone(),
            file: short_name(path),
            program: program.map(file_name),
            process_id: heap.moment.process_id,
            run,
            build,
            previous,
            time: seconds(heap.moment.time),
            uptime: heap.moment.uptime.as_secs_f64(),
            coverage,
            notes: doubts.chain(advice).collect(),
            has_contents: !snapshot.block_types().previews.is_empty(),
            proves_loss: snapshot.proves_loss(),
            is_estimate: heap.gaps.sample_interval != 0,
            generations: generations(Thresholds::at(heap.moment)),
            heaps,
            memory: state.map(|state| process::memory(&state.counters, &state.others)),
            map: mapped.map(|state| process::address_map(&state.regions, self.limits.regions)),
            tasks: self.task_groups.add(snapshot),
        });
    }

    /// The whole snapshot, and then its part in each heap that any snapshot of the report has.
    fn add_heaps(&mut self, snapshot: &SnapshotData, bases: &[usize]) -> Vec<HeapData> {
        let parts = self.heap_names.iter().map(|name| snapshot.heap(name));
        let parts: Vec<_> = std::iter::once(snapshot.clone()).chain(parts).collect();
        let bases = |part: usize| -> Vec<_> {
            let of_base = |&base: &usize| (base, &self.parts[base][part]);
            bases.iter().map(of_base).collect()
        };
        let title = if self.heap_names.is_empty() {
            "Rust heap"
        } else {
            "All heaps"
        };
        let named = &snapshot.state().stacks.heaps.list;
        let mut heaps = vec![
            self.shared
                .add_heap(title, snapshot, &bases(0), self.limits),
        ];
        for (at, &name) in (1..).zip(&self.heap_names) {
            let limits = self.limits.for_part(&parts[at], snapshot);
            let mut data = self.shared.add_heap(name, &parts[at], &bases(at), limits);
            if let Some(heap) = named.iter().find(|heap| *heap.title == *name) {
                data.add_usage(heap, snapshot);
            }
            heaps.push(data);
        }
        self.parts.push(parts);
        heaps
    }

    pub fn finish(self) -> (Vec<ReportSnapshot>, SharedData) {
        (self.done, self.shared.finish())
    }
}

/// Since 1970.
pub fn seconds(time: SystemTime) -> f64 {
    time.duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs_f64()
}

/// A report gets passed around, so it shows only as much of a path as identifies the file.
fn short_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_evidence = path.with_file_name(crate::inputs::FAILURE_FILE).exists();
    match path.parent().and_then(Path::file_name) {
        Some(test) if is_evidence => format!("{}/{name}", test.to_string_lossy()),
        _ => name.into_owned(),
    }
}

fn generations(thresholds: Thresholds) -> Vec<Generation> {
    let all = generations::Generation::ALL.map(|generation| {
        let ages = thresholds.ages(generation);
        Generation {
            name: generation.name(),
            from: ages.start.as_secs_f64(),
            to: (ages.end != Duration::MAX).then_some(ages.end.as_secs_f64()),
        }
    });
    all.into()
}
