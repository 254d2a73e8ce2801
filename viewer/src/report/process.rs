//! The counters and the address space of a process at one moment.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use heaplens_analysis::memory;
use heaplens_analysis::model::address_map::Region;
use heaplens_analysis::model::counters::{self, Counters, OtherProcess, Unit};
use serde::Serialize;
use serde_json::json;

use super::packed::Packed;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CounterData {
    name: &'static str,
    help: &'static str,
    unit: &'static str,
    is_total: bool,
}

pub fn counters() -> Vec<CounterData> {
    let descriptions = counters::ALL.iter().copied().map(counters::describe);
    let counters = descriptions.map(|it| CounterData {
        name: it.name,
        help: it.help,
        unit: match it.unit {
            Unit::Bytes => "bytes",
            Unit::Count => "count",
            Unit::Nanoseconds => "nanoseconds",
            Unit::BytesPerSecond => "bytesPerSecond",
            Unit::PagesPerSecond => "pagesPerSecond",
        },
        is_total: it.is_total,
    });
    counters.collect()
}

fn by_name(counters: &Counters) -> BTreeMap<&'static str, u64> {
    counters
        .iter()
        .map(|(counter, value)| (counter.name(), value))
        .collect()
}

/// `MemoryData` in the page.
pub fn memory(counters: &Counters, others: &[OtherProcess]) -> Packed {
    let parts = memory::parts(counters)
        .map(|it| json!({ "title": it.title, "bytes": it.bytes, "overlaps": it.overlaps }));
    let others = others.iter().map(|it| {
        json!({ "processId": it.process_id, "name": it.name, "counters": by_name(&it.counters) })
    });
    Packed::of(
        &json!({ "counters": by_name(counters), "parts": parts, "others": others.collect::<Vec<_>>() }),
    )
}

/// `AddressMap` in the page: every group, and the `most` largest regions.
pub fn address_map(regions: &[Region], most: usize) -> Packed {
    let groups = memory::groups(regions);
    let numbers: HashMap<_, usize> = groups
        .iter()
        .map(|it| (it.kind, &it.name))
        .zip(0..)
        .collect();
    let mut regions: Vec<_> = regions.iter().collect();
    regions.sort_by_key(|it| Reverse(it.size()));
    regions.truncate(most);
    regions.sort_by_key(|it| it.start);

    let regions = regions.iter().map(|it| {
        json!({
            "start": format!("{:x}", it.start),
            "group": numbers[&(it.kind, &it.name)],
            "permissions": it.permissions(),
            "mapped": it.size(),
            "resident": it.resident,
        })
    });
    let groups = groups.iter().map(|it| {
        json!({
            "kind": it.kind.name(),
            "name": it.name.as_deref(),
            "count": it.regions,
            "mapped": it.mapped,
            "resident": it.resident,
        })
    });
    Packed::of(
        &json!({ "groups": groups.collect::<Vec<_>>(), "regions": regions.collect::<Vec<_>>() }),
    )
}
