//! The value of the key `process`: the counters, where the memory is, and the address map.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::memory::{group_changes, parts};
use crate::model::counters::{self, Counter, ProcessState};

type ByName<N> = BTreeMap<&'static str, N>;

#[derive(Serialize)]
pub(super) struct State<'a> {
    counters: ByName<Option<u64>>,
    memory: Vec<PartSize<u64>>,
    others: Vec<Other<'a>>,
    regions: Vec<RegionSize<'a>>,
}

#[derive(Serialize)]
struct PartSize<N> {
    bytes: Option<N>,
    mapped_bytes: Option<N>,
    part: &'static str,
}

#[derive(Serialize)]
struct Other<'a> {
    counters: ByName<u64>,
    name: &'a str,
    pid: u32,
}

#[derive(Serialize)]
struct RegionSize<'a> {
    bytes: u64,
    kind: &'a str,
    name: Option<&'a str>,
    permissions: &'a str,
    resident_bytes: Option<u64>,
    start: String,
}

fn all_counters<N>(value: impl Fn(Counter) -> N) -> ByName<N> {
    let entry = |&counter: &Counter| (counter.name(), value(counter));
    counters::ALL.iter().map(entry).collect()
}

pub(super) fn state(process: &ProcessState) -> State<'_> {
    let memory = parts(&process.counters).map(|part| PartSize {
        bytes: part.bytes,
        mapped_bytes: part.mapped,
        part: part.name,
    });
    let by_name = |(counter, value): (Counter, u64)| (counter.name(), value);
    let others = process.others.iter().map(|other| Other {
        counters: other.counters.iter().map(by_name).collect(),
        name: &other.name,
        pid: other.process_id,
    });
    let regions = process.regions.iter().map(|region| RegionSize {
        bytes: region.size(),
        kind: region.kind.name(),
        name: region.name.as_deref(),
        permissions: region.permissions(),
        resident_bytes: region.resident,
        start: format!("{:#x}", region.start),
    });
    State {
        counters: all_counters(|counter| process.counters.get(counter)),
        memory: memory.into(),
        others: others.collect(),
        regions: regions.collect(),
    }
}

#[derive(Serialize)]
pub(super) struct Change {
    counters: ByName<Option<i64>>,
    memory: Vec<PartSize<i64>>,
    regions: Vec<GroupChange>,
}

#[derive(Serialize)]
struct GroupChange {
    bytes: i64,
    kind: &'static str,
    name: Option<String>,
    regions: i64,
    resident_bytes: Option<i64>,
}

pub(super) fn change(before: &ProcessState, after: &ProcessState) -> Change {
    let minus = |after: Option<u64>, before: Option<u64>| Some(after?.wrapping_sub(before?) as i64);
    let counter_change = |counter| minus(after.counters.get(counter), before.counters.get(counter));
    let memory = std::iter::zip(parts(&after.counters), parts(&before.counters));
    let memory = memory.map(|(after, before)| PartSize {
        bytes: minus(after.bytes, before.bytes),
        mapped_bytes: minus(after.mapped, before.mapped),
        part: after.name,
    });
    let groups = group_changes(&before.regions, &after.regions).into_iter();
    let regions = groups.map(|group| GroupChange {
        bytes: group.mapped,
        kind: group.kind.name(),
        name: group.name.as_deref().map(str::to_owned),
        regions: group.regions,
        resident_bytes: group.resident,
    });
    Change {
        counters: all_counters(counter_change),
        memory: memory.collect(),
        regions: regions.collect(),
    }
}
