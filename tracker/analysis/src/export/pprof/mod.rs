//! Heap profiles for `go tool pprof`, Pyroscope and Parca.

pub mod schema;
mod tables;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;
use std::time::UNIX_EPOCH;

use flate2::Compression;
use flate2::write::GzEncoder;

use self::schema::{Label, Profile, Sample, ValueType};
use self::tables::Tables;
use super::wording;
use crate::figures::counted;
use crate::model::protobuf::Message;
use crate::model::stacks::StackId;
use crate::snapshot::{SiteList, SnapshotData};
use crate::usage::{StackUsage, ever_allocated};

/// Pyroscope refuses more by default.
const MAX_SAMPLES: usize = 16_000;
const MAX_BYTES: usize = 4 << 20;

const SAMPLE_TYPES: [(&str, &str); 4] = [
    ("alloc_objects", "count"),
    ("alloc_space", "bytes"),
    ("inuse_objects", "count"),
    ("inuse_space", "bytes"),
];

/// Which of the values a viewer shows first. Every profile has all four.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DefaultSampleType {
    Live,
    Allocated,
}

struct Row {
    stack: StackId,
    /// In the order of `SAMPLE_TYPES`.
    values: [i64; 4],
}

/// Covers every stack that has ever allocated.
pub fn profile(snapshot: &SnapshotData, shown: DefaultSampleType) -> Vec<u8> {
    let rows = by_importance(snapshot);
    let mut kept = rows.len().min(MAX_SAMPLES - 1);
    loop {
        let profile = build(snapshot, rows.split_at(kept), shown).encode_to_vec();
        let length = profile.len();
        if length <= MAX_BYTES || kept == 0 {
            let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
            let written = gzip.write_all(&profile);
            return written.and(gzip.finish()).expect("a Vec takes any bytes");
        }
        kept = (kept as f64 * 0.9 * MAX_BYTES as f64 / length as f64) as usize;
    }
}

/// Sorted by each stack's largest share of any of the four totals, largest first.
fn by_importance(snapshot: &SnapshotData) -> Vec<Row> {
    let (heaps, choice) = (&snapshot.state().stacks.heaps, snapshot.coverage().heap);
    let is_covered = |site: &&StackUsage| heaps.covers(choice, site.stack);
    let row = |&StackUsage { stack, live }: &StackUsage| {
        let allocated = ever_allocated(&snapshot.state().stacks, stack);
        let values = [allocated.blocks, allocated.bytes, live.blocks, live.bytes];
        let values = values.map(|value| i64::try_from(value).unwrap_or(i64::MAX));
        Row { stack, values }
    };
    let sites = snapshot.all_site_usage().iter();
    let mut rows: Vec<_> = sites.filter(is_covered).map(row).collect();
    let totals = totals(&rows);
    rows.sort_by_key(|row| {
        let share = |(value, total): (i64, i64)| (value as f64 / total.max(1) as f64).to_bits();
        Reverse(row.values.into_iter().zip(totals).map(share).max())
    });
    rows
}

fn add(sums: &mut [i64; 4], values: &[i64; 4]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum = sum.saturating_add(*value);
    }
}

fn totals(rows: &[Row]) -> [i64; 4] {
    let mut sums = [0; 4];
    for row in rows {
        add(&mut sums, &row.values);
    }
    sums
}

fn build(
    snapshot: &SnapshotData,
    (kept, rest): (&[Row], &[Row]),
    shown: DefaultSampleType,
) -> Profile {
    let (state, table) = (snapshot.state(), snapshot.frames(SiteList::All));
    let mut tables = Tables::new(&state.stacks.modules, table);
    // Stacks that differ only inside the allocator become one.
    let mut samples = BTreeMap::new();
    for row in kept {
        let heap = state.stacks.heaps.title_of(row.stack);
        let locations = tables.stack(row.stack);
        let key = (locations, heap.map(|title| tables.string(title)));
        add(samples.entry(key).or_default(), &row.values);
    }
    let mut comments = vec![format!("covers {}", wording::coverage(snapshot))];
    comments.extend(wording::gaps(state.gaps));
    comments.extend(table.advice.clone());
    if !rest.is_empty() {
        samples.insert((tables.other_stacks(), None), totals(rest));
        let stacks = counted(rest.len() as u64, "small stack");
        comments.push(format!("{stacks} are added up as {}", tables::OTHER_STACKS));
    }

    let mut value_type = |(name, unit)| ValueType {
        name: tables.string(name),
        unit: tables.string(unit),
    };
    let sample_types = SAMPLE_TYPES.map(&mut value_type).into();
    let period_type = Some(value_type(("space", "bytes")));
    let time = state.moment.time.duration_since(UNIX_EPOCH);
    let key = tables.string("heap");
    let sample = |((locations, heap), values): ((_, Option<i64>), [i64; 4])| Sample {
        locations,
        labels: heap.map(|text| Label { key, text }).into_iter().collect(),
        values: values.into(),
    };
    Profile {
        sample_types,
        period_type,
        period: state.gaps.sample_interval.max(1) as i64,
        samples: samples.into_iter().map(sample).collect(),
        unix_nanos: time.map_or(0, |time| time.as_nanos() as i64),
        comments: comments.iter().map(|text| tables.string(text)).collect(),
        default_sample_type: tables.string(match shown {
            DefaultSampleType::Live => "inuse_space",
            DefaultSampleType::Allocated => "alloc_space",
        }),
        ..tables.into_profile()
    }
}
