//! JSON, with the keys that `docs/file-formats.md` lists.
//!
//! Sites are written one at a time: a tree of values for all of them would be many times the text.

use std::time::UNIX_EPOCH;

use super::{DiffInsight, DiffReport, Insight, Overview, SnapshotReport, json_holding, memory};
use crate::diff::Relation;
use crate::frames::{FrameTable, NamedFrame};
use crate::model::json::{Access, ToJson, Value, array, json};
use crate::model::stacks::StackId;
use crate::origin::Origin;
use crate::trim;
use crate::usage::{StackUsage, ever_allocated};

/// Raised when a key is removed or changes its meaning.
pub const VERSION: u32 = 1;

/// `report` has the frames of `all_sites`, which include those that hold nothing now.
pub fn snapshot(
    report: SnapshotReport,
    all_sites: &[StackUsage],
    insight: Insight,
    retained_by_kind: Option<&[u64]>,
) -> String {
    let SnapshotReport { overview, table } = report;
    let mut head = summary(overview);
    head.set("kind", "snapshot");
    head.set("version", VERSION);
    head.set("advice", table.advice.as_deref());
    head.set(
        "process",
        overview.heap.process.as_deref().map(memory::json),
    );
    head.set("type_advice", insight.advice);
    head.set("references", insight.holding.map(json_holding::references));
    let threads = overview.heap.threads.iter().map(|thread| {
        json!({"id": thread.id, "parent": thread.parent, "os_id": thread.os_id,
               "name": thread.name, "exited": thread.exited})
    });
    let emptied = all_sites.iter().filter(|site| site.live.blocks == 0);
    let sites = overview.tally.sites.iter().chain(emptied).map(|site| {
        let total = ever_allocated(&overview.heap.stacks, site.stack);
        let figures = json!({"bytes": site.live.bytes, "blocks": site.live.blocks,
                             "allocated_bytes": total.bytes, "allocations": total.blocks,
                             "heap": overview.heap.stacks.heaps.title_of(site.stack)});
        with_stack(figures, table, 0, site.stack)
    });
    Document::new(head)
        .list("threads", threads)
        .list("heaps", super::heaps::json(report))
        .list("sites", sites)
        .list(
            "types",
            json_holding::types(overview, insight.types, retained_by_kind),
        )
        .list("generations", json_holding::generations(overview, insight))
        .list("frames", table.all().iter().map(frame))
        .finish()
}

pub fn diff(report: DiffReport, insight: DiffInsight) -> String {
    let processes = report.overviews.map(|it| it.heap.process.as_deref());
    let processes = processes.before.zip(processes.after);
    let head = json!({
        "process": processes.map(|(before, after)| memory::json_of_change(before, after)),
        "kind": "diff",
        "version": VERSION,
        "bytes": report.delta().bytes,
        "blocks": report.delta().blocks,
        "before": summary(report.overviews.before),
        "after": summary(report.overviews.after),
        "matched_by": match report.relation {
            Relation::SameRun => "stack",
            Relation::SameBuild => "line",
            Relation::OtherBuild => "function",
        },
        "survivors": report.survivors.map(|tally| {
            json!({"bytes": tally.total.bytes, "blocks": tally.total.blocks})
        }),
        "advice": report.advice(),
        "references": insight.holding.map(json_holding::growth),
    });
    // The frames of `after` come first; those of `before` follow unless they are the same.
    let (before, after) = (report.tables.before, report.tables.after);
    let more_frames = if std::ptr::eq(before, after) {
        &[]
    } else {
        before.all()
    };
    let first_id = |table| {
        if std::ptr::eq(table, after) {
            0
        } else {
            after.all().len()
        }
    };

    let sites = report.changes.iter().map(|change| {
        let figures = json!({
            "bytes": change.delta().bytes, "blocks": change.delta().blocks,
            "bytes_after": change.usage.after.bytes, "blocks_after": change.usage.after.blocks,
        });
        let table = *report.tables.get(change.side);
        with_stack(figures, table, first_id(table), change.stack)
    });
    let survivors = report
        .survivors
        .iter()
        .flat_map(|tally| &tally.sites)
        .map(|site| {
            let figures = json!({"bytes": site.live.bytes, "blocks": site.live.blocks});
            with_stack(figures, after, 0, site.stack)
        });
    Document::new(head)
        .list("sites", sites)
        .list("survivor_sites", survivors)
        .list("types", insight.types.iter().map(json_holding::type_change))
        .list("frames", after.all().iter().chain(more_frames).map(frame))
        .finish()
}

fn summary(overview: Overview) -> Value {
    let (moment, gaps) = (overview.heap.moment, overview.heap.gaps);
    let coverage = overview.coverage;
    let born_after = coverage.born_after.map(|epoch| u64::from(epoch) + 1);
    let covers = match (born_after, coverage.scope, coverage.family) {
        (Some(_), ..) => "survivors",
        (_, Some(_), _) => "scope",
        (.., Some(_)) => "threads",
        _ => "process",
    };
    let scope = coverage
        .scope
        .map(|id| json!({"id": id, "name": overview.heap.scope_name(id)}));
    json!({
        "label": overview.heap.label,
        "number": u64::from(moment.epoch) + 1,
        // A string, because many readers round numbers to 53 bits.
        "run": format!("{:016x}", moment.run),
        "pid": moment.process_id,
        "unix_seconds": moment.time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64(),
        "uptime_seconds": moment.uptime.as_secs_f64(),
        "covers": covers,
        "born_after": born_after,
        "scope": scope,
        "thread": coverage.family,
        "heap": coverage.heap.map(|it| overview.heap.stacks.heaps.name_of_choice(it).unwrap_or("")),
        "counts_cached": coverage.counts_cached,
        "tracks_native": overview.heap.stacks.heaps.tracks_native(),
        "bytes": overview.tally.total.bytes,
        "blocks": overview.tally.total.blocks,
        "estimated": gaps.sample_interval != 0,
        "gaps": json!({
            "paused": gaps.paused,
            "pauses": gaps.pauses,
            "missed_allocations": gaps.missed_allocations,
            "missed_frees": gaps.missed_frees,
            "sample_interval": Some(gaps.sample_interval).filter(|&it| it != 0),
        }),
    })
}

pub(super) fn with_stack(
    mut site: Value,
    table: &FrameTable,
    first_id: usize,
    stack: StackId,
) -> Value {
    let frames: Vec<&NamedFrame> = table.frames(stack).collect::<Vec<_>>();
    let has_gap = frames.iter().any(|frame| frame.origin == Origin::Gap);
    site.set("truncated", has_gap || stack == StackId::EMPTY);
    site.set(
        "own_frame",
        trim::own_frame(&frames).map(|at| frame(frames[at])),
    );
    site.set(
        "stack",
        array(frames.iter().map(|frame| first_id + frame.id)),
    );
    site
}

pub(super) fn frame(frame: &NamedFrame) -> Value {
    json!({
        "function": frame.source.function.as_deref(),
        "file": frame.source.file.as_deref(),
        "line": frame.source.line,
        "module": frame.module.as_deref(),
        "offset": (frame.origin != Origin::Gap).then(|| format!("{:#x}", frame.offset)),
        "origin": match frame.origin {
            Origin::Gap => "gap",
            Origin::Runtime => "runtime",
            Origin::Container | Origin::Std => "std",
            Origin::Library => "library",
            Origin::User => "user",
        },
    })
}

/// An object that is still open for more keys.
struct Document(String);

impl Document {
    fn new(head: Value) -> Self {
        let mut text = head.json_text();
        text.pop();
        Self(text)
    }

    fn list(mut self, key: &str, items: impl Iterator<Item = Value>) -> Self {
        self.0 += &format!(",\n\"{key}\":[");
        for (at, item) in items.enumerate() {
            self.0 += if at == 0 { "\n" } else { ",\n" };
            self.0 += &item.json_text();
        }
        self.0 += "]";
        self
    }

    fn finish(self) -> String {
        self.0 + "}\n"
    }
}
