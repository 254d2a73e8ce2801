//! Where the memory is, the address map and the counters, as text.

use std::fmt::Write;

use super::shortened;
use super::wording::{count, size};
use crate::memory::{Group, group_changes, groups, parts};
use crate::model::counters::{self, Counter, Counters, ProcessState, Unit};

const MISSING: &str = "unknown";
const NONE: &str =
    "there are no counters: leak tests leave them out of the snapshots that they take\n";
const MAX_GROUPS: usize = 12;

/// Of `after`, with the change from `before` if that is given. `all` lists every region.
pub fn text(
    before: Option<Option<&ProcessState>>,
    after: Option<&ProcessState>,
    all: bool,
) -> String {
    let (Some(after), None | Some(Some(_))) = (after, before) else {
        return NONE.into();
    };
    let before = before.flatten();
    let mut text = String::new();
    write_parts(&mut text, before.map(|it| &it.counters), &after.counters);
    match before {
        Some(before) => write_groups(
            &mut text,
            &group_changes(&before.regions, &after.regions),
            true,
            all,
        ),
        None if all => write_regions(&mut text, after),
        None => write_groups(&mut text, &groups(&after.regions), false, false),
    }
    write_counters(&mut text, before.map(|it| &it.counters), &after.counters);
    if !after.others.is_empty() {
        text.push_str("\nlargest other processes\n");
    }
    for other in &after.others {
        let [resident, threads, handles] = [Counter::Resident, Counter::Threads, Counter::Handles]
            .map(|it| value(it, other.counters.get(it)));
        let (name, id) = (shortened(&other.name, 40), other.process_id);
        let _ = writeln!(
            text,
            "  {resident:>10}  {name} ({id}), threads: {threads}, handles: {handles}"
        );
    }
    text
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

fn line(text: &mut String, line: String) {
    text.push_str(line.trim_end());
    text.push('\n');
}

fn write_parts(text: &mut String, before: Option<&Counters>, after: &Counters) {
    let bytes = |it| value(Counter::Resident, it);
    let resident = bytes(after.get(Counter::Resident));
    let _ = writeln!(
        text,
        "where the memory is, in the whole process: {resident} resident"
    );
    let earlier = before.map(parts);
    for (index, part) in parts(after).into_iter().enumerate() {
        let change = change(
            Counter::Resident,
            earlier.and_then(|it| it[index].bytes),
            part.bytes,
        );
        let mapped = part.mapped.map(|it| format!(", of {} mapped", size(it)));
        let (title, mapped) = (part.title, mapped.unwrap_or_default());
        let width = if before.is_some() { 11 } else { 0 };
        line(
            text,
            format!(
                "  {:>10}{change:>width$}  {title}{mapped}",
                bytes(part.bytes)
            ),
        );
    }
}

fn write_groups(text: &mut String, groups: &[Group], is_change: bool, all: bool) {
    if groups.is_empty() {
        return;
    }
    let title = if is_change {
        "change in the address map"
    } else {
        "address map"
    };
    let _ = writeln!(text, "\n{title}\n    resident      mapped  regions");
    let signed = |number: i64, show: fn(u64) -> String| match number.signum() {
        -1 => format!("-{}", show(number.unsigned_abs())),
        1 if is_change => format!("+{}", show(number.unsigned_abs())),
        _ => show(number.unsigned_abs()),
    };
    let shown = if all {
        groups.len()
    } else {
        MAX_GROUPS.min(groups.len())
    };
    for group in &groups[..shown] {
        let resident = group.resident.map_or(MISSING.into(), |it| signed(it, size));
        let (mapped, regions) = (signed(group.mapped, size), signed(group.regions, count));
        let (kind, name) = (
            group.kind.name(),
            shortened(group.name.as_deref().unwrap_or(""), 100),
        );
        line(
            text,
            format!("  {resident:>10}  {mapped:>10}  {regions:>7}  {kind:<9}  {name}"),
        );
    }
    if shown < groups.len() {
        let _ = writeln!(text, "  and {} smaller", groups.len() - shown);
    }
}

fn write_regions(text: &mut String, process: &ProcessState) {
    if !process.regions.is_empty() {
        text.push_str("\naddress map: start, permissions, resident, mapped\n");
    }
    for region in &process.regions {
        let (resident, mapped) = (
            value(Counter::Resident, region.resident),
            size(region.size()),
        );
        let (kind, name) = (
            region.kind.name(),
            shortened(region.name.as_deref().unwrap_or(""), 200),
        );
        let (start, permissions) = (region.start, region.permissions());
        line(
            text,
            format!(
                "  {start:012x}  {permissions}  {resident:>10}  {mapped:>10}  {kind:<9}  {name}"
            ),
        );
    }
}

fn write_counters(text: &mut String, before: Option<&Counters>, after: &Counters) {
    text.push_str("\ncounters\n");
    for &counter in counters::ALL {
        let now = after.get(counter);
        let change = change(counter, before.and_then(|it| it.get(counter)), now);
        if before.is_none() || !change.is_empty() {
            line(
                text,
                format!(
                    "  {:<34}{:>12}{change:>13}",
                    counter.name(),
                    value(counter, now)
                ),
            );
        }
    }
}
