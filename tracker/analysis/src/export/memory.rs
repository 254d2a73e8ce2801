//! Where the memory is, the address map and the counters, as text.

use std::cmp::Reverse;

use super::listing::merged;
use super::sections::MAX_SITES;
use super::shortened;
use super::style::{self, AMOUNT, HEADING, Style};
use super::table::Table;
use super::wording::Figures;
use crate::figures::{count, counted, signed, size};
use crate::memory::{RegionGroup, Residence, group_changes, groups, parts, residence_by_site};
use crate::model::address_map::Region;
use crate::model::counters::{self, Counter, Counters, ProcessState, Unit};
use crate::snapshot::SnapshotData;

const MISSING: &str = "unknown";
const NO_COUNTERS: &str =
    "there are no counters: leak tests leave them out of the snapshots that they take\n";
const MAX_GROUPS: usize = 12;

pub fn snapshot(snapshot: &SnapshotData, style: &Style) -> String {
    let process = snapshot.state().process.as_deref();
    text(None, process, site_lines(snapshot, style), style)
}

/// A state is `None` if its snapshot has no counters.
pub fn diff(before: Option<&ProcessState>, after: Option<&ProcessState>, style: &Style) -> String {
    text(Some(before), after, Vec::new(), style)
}

/// Describes `after`, with the change from `before` if that is given. A style with all frames lists
/// every region.
fn text(
    before: Option<Option<&ProcessState>>,
    after: Option<&ProcessState>,
    site_lines: Vec<String>,
    style: &Style,
) -> String {
    let (Some(after), None | Some(Some(_))) = (after, before) else {
        return NO_COUNTERS.into();
    };
    let before = before.flatten();
    let counters_before = before.map(|before| &before.counters);
    let mut lines = part_lines(counters_before, &after.counters, style);
    lines.extend(site_lines);
    lines.extend(match before {
        Some(before) => group_lines(&group_changes(&before.regions, &after.regions), true, style),
        None if style.all_frames => region_lines(&after.regions),
        None => group_lines(&groups(&after.regions), false, style),
    });
    lines.extend(counter_lines(counters_before, &after.counters));
    if !after.others.is_empty() {
        lines.push("\nlargest other processes".to_owned());
    }
    for other in &after.others {
        let [resident, threads, handles] = [Counter::Resident, Counter::Threads, Counter::Handles]
            .map(|counter| value(counter, other.counters.get(counter)));
        let (name, id) = (shortened(&other.name, 40), other.process_id);
        let resident = style.paint(AMOUNT, format!("{resident:>10}"));
        lines.push(format!(
            "  {resident}  {name} ({id}), threads: {threads}, handles: {handles}"
        ));
    }
    lines
        .iter()
        .flat_map(|line| [line.trim_end(), "\n"])
        .collect()
}

fn value(counter: Counter, value: Option<u64>) -> String {
    match (value, counters::describe(counter).unit) {
        (None, _) => MISSING.into(),
        (Some(bytes), Unit::Bytes) => size(bytes),
        (Some(bytes), Unit::BytesPerSecond) => format!("{}/s", size(bytes)),
        (Some(nanos), Unit::Nanoseconds) => format!("{:.2} s", nanos as f64 / 1e9),
        (Some(number), Unit::Count | Unit::PagesPerSecond) => count(number),
    }
}

/// Empty unless both are known and differ.
fn change(counter: Counter, before: Option<u64>, after: Option<u64>) -> String {
    match before.zip(after) {
        Some((before, after)) if before != after => {
            let sign = if after > before { '+' } else { '-' };
            format!("{sign}{}", value(counter, Some(before.abs_diff(after))))
        }
        _ => String::new(),
    }
}

fn size_if_known(bytes: Option<u64>) -> String {
    bytes.map_or(MISSING.into(), size)
}

fn part_lines(before: Option<&Counters>, after: &Counters, style: &Style) -> Vec<String> {
    let resident = size_if_known(after.get(Counter::Resident));
    let heading = format!("where the memory is, in the whole process: {resident} resident");
    let mut lines = vec![style.paint(HEADING, heading)];
    let (earlier, width) = (before.map(parts), if before.is_some() { 11 } else { 0 });
    for (index, part) in parts(after).into_iter().enumerate() {
        let bytes_before = earlier.and_then(|parts| parts[index].bytes);
        let change = change(Counter::Resident, bytes_before, part.bytes);
        let bytes = style.paint(AMOUNT, format!("{:>10}", size_if_known(part.bytes)));
        let mut line = format!("  {bytes}{change:>width$}  {}", part.title);
        if let Some(mapped) = part.mapped {
            line += &format!(", of {} mapped", size(mapped));
        }
        lines.push(line);
    }
    lines
}

impl Figures for Residence {
    fn figures(self) -> [String; 2] {
        let whole = format!(
            "of {} in {}",
            size(self.bytes),
            counted(self.blocks, "block")
        );
        [size(self.resident_bytes), whole]
    }

    fn phrase(self) -> String {
        self.figures().join(" ")
    }
}

fn site_lines(snapshot: &SnapshotData, style: &Style) -> Vec<String> {
    let sites = residence_by_site(snapshot.state());
    let table = snapshot.name(&sites.keys().copied().collect::<Vec<_>>());
    let mut rows = merged(&table, sites, style);
    rows.sort_by_key(|(_, site)| Reverse((site.bytes, site.resident_bytes)));
    let table = Table::new(
        "resident part of large blocks, by site",
        "site",
        MAX_SITES,
        style,
    );
    table.lines(&rows, |(_, site)| *site, |(listing, _)| listing.lines())
}

fn group_lines(groups: &[RegionGroup], is_change: bool, style: &Style) -> Vec<String> {
    if groups.is_empty() {
        return Vec::new();
    }
    let prefix = if is_change { "change in the " } else { "" };
    let mut lines = vec![format!(
        "\n{prefix}address map\n    resident      mapped  regions"
    )];
    let figure = |number: i64, show: fn(u64) -> String| {
        if is_change || number < 0 {
            signed(number, show)
        } else {
            show(number.unsigned_abs())
        }
    };
    let shown = if style.all_frames {
        groups.len()
    } else {
        MAX_GROUPS
    };
    for group in groups.iter().take(shown) {
        let resident = group
            .resident
            .map_or(MISSING.into(), |bytes| figure(bytes, size));
        let emphasis = style::of_change(group.resident.filter(|_| is_change).unwrap_or(0));
        let resident = style.paint(emphasis, format!("{resident:>10}"));
        let (mapped, regions) = (figure(group.mapped, size), figure(group.regions, count));
        let kind = group.kind.name();
        let name = shortened(group.name.as_deref().unwrap_or(""), 100);
        lines.push(format!(
            "  {resident}  {mapped:>10}  {regions:>7}  {kind:<9}  {name}"
        ));
    }
    if shown < groups.len() {
        lines.push(format!("  and {} smaller", groups.len() - shown));
    }
    lines
}

fn region_lines(regions: &[Region]) -> Vec<String> {
    let heading = "\naddress map: start, permissions, resident, mapped";
    let heading = (!regions.is_empty()).then(|| heading.to_owned());
    let rows = regions.iter().map(|region| {
        let (start, permissions, kind) = (region.start, region.permissions(), region.kind.name());
        let (resident, mapped) = (size_if_known(region.resident), size(region.size()));
        let name = shortened(region.name.as_deref().unwrap_or(""), 200);
        format!("  {start:012x}  {permissions}  {resident:>10}  {mapped:>10}  {kind:<9}  {name}")
    });
    heading.into_iter().chain(rows).collect()
}

fn counter_lines(before: Option<&Counters>, after: &Counters) -> Vec<String> {
    let mut lines = vec!["\ncounters".to_owned()];
    for &counter in counters::ALL {
        let now = after.get(counter);
        let change = change(counter, before.and_then(|before| before.get(counter)), now);
        if before.is_none() || !change.is_empty() {
            let (name, value) = (counter.name(), value(counter, now));
            lines.push(format!("  {name:<34}{value:>12}{change:>13}"));
        }
    }
    lines
}
