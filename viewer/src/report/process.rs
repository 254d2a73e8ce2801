//! The counters and the address space of a process at one moment.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use heaplens_analysis::memory;
use heaplens_analysis::model::address_map;
use heaplens_analysis::model::counters::{self, Counters, Unit};
use serde::Serialize;

use super::packed::Packed;

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct CounterData {
    name: &'static str,
    help: &'static str,
    unit: CounterUnit,
    /// Whether it only ever rises.
    is_total: bool,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
enum CounterUnit {
    Bytes,
    Count,
    Nanoseconds,
    BytesPerSecond,
    PagesPerSecond,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct MemoryData {
    /// One that is missing is unknown, and not zero.
    counters: BTreeMap<&'static str, u64>,
    parts: Vec<Part>,
    others: Vec<OtherProcess>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct Part {
    title: &'static str,
    bytes: Option<u64>,
    /// Whether its bytes are in another part too.
    overlaps: bool,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
struct OtherProcess {
    process_id: u32,
    name: String,
    counters: BTreeMap<&'static str, u64>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct AddressMap {
    groups: Vec<RegionGroup>,
    /// The largest, by address.
    regions: Vec<Region>,
}

/// The regions of one kind and one module or file.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct RegionGroup {
    kind: &'static str,
    name: Option<String>,
    count: i64,
    mapped: i64,
    resident: Option<i64>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct Region {
    /// In hexadecimal, since it may have more bits than a JavaScript number.
    start: String,
    group: usize,
    permissions: String,
    mapped: u64,
    resident: Option<u64>,
}

pub fn counters() -> Vec<CounterData> {
    let descriptions = counters::ALL.iter().copied().map(counters::describe);
    let counters = descriptions.map(|counter| CounterData {
        name: counter.name,
        help: counter.help,
        unit: match counter.unit {
            Unit::Bytes => CounterUnit::Bytes,
            Unit::Count => CounterUnit::Count,
            Unit::Nanoseconds => CounterUnit::Nanoseconds,
            Unit::BytesPerSecond => CounterUnit::BytesPerSecond,
            Unit::PagesPerSecond => CounterUnit::PagesPerSecond,
        },
        is_total: counter.is_total,
    });
    counters.collect()
}

fn by_name(counters: &Counters) -> BTreeMap<&'static str, u64> {
    let named = |(counter, value): (counters::Counter, u64)| (counter.name(), value);
    counters.iter().map(named).collect()
}

pub fn memory(counters: &Counters, others: &[counters::OtherProcess]) -> Packed<MemoryData> {
    let parts = memory::parts(counters).map(|part| Part {
        title: part.title,
        bytes: part.bytes,
        overlaps: part.overlaps,
    });
    let others = others.iter().map(|other| OtherProcess {
        process_id: other.process_id,
        name: other.name.to_string(),
        counters: by_name(&other.counters),
    });
    Packed::of(&MemoryData {
        counters: by_name(counters),
        parts: parts.into(),
        others: others.collect(),
    })
}

/// Every group, and the `limit` largest regions.
pub fn address_map(regions: &[address_map::Region], limit: usize) -> Packed<AddressMap> {
    let groups = memory::groups(regions);
    let keys = groups.iter().map(|group| (group.kind, &group.name));
    let numbers: HashMap<_, usize> = keys.zip(0..).collect();
    let mut regions: Vec<_> = regions.iter().collect();
    regions.sort_by_key(|region| Reverse(region.size()));
    regions.truncate(limit);
    regions.sort_by_key(|region| region.start);

    let regions = regions.iter().map(|region| Region {
        start: format!("{:x}", region.start),
        group: numbers[&(region.kind, &region.name)],
        permissions: region.permissions().to_owned(),
        mapped: region.size(),
        resident: region.resident,
    });
    let groups = groups.iter().map(|group| RegionGroup {
        kind: group.kind.name(),
        name: group.name.as_deref().map(str::to_owned),
        count: group.regions,
        mapped: group.mapped,
        resident: group.resident,
    });
    Packed::of(&AddressMap {
        groups: groups.collect(),
        regions: regions.collect(),
    })
}
