//! The views of `show` as JSON.

use std::cmp::Reverse;

use heaplens::__private::View;
use heaplens::{Frame, Instance, Snapshot, Type};
use serde_json::{Value, json};

/// A heap can have millions.
const INSTANCES: usize = 1000;

/// The `top` largest among the types whose name contains `filter`, or among their instances.
pub fn json(heap: &Snapshot, view: View, filter: &str, top: Option<usize>) -> Value {
    let types: Vec<_> = heap
        .types()
        .filter(|it| it.name().contains(filter))
        .collect();
    let listed = types.iter().take(top.unwrap_or(usize::MAX));
    let (kind, count, rows) = match view {
        View::Types => ("types", types.len(), listed.map(with_sites).collect()),
        View::Paths => ("paths", types.len(), listed.map(with_paths).collect()),
        View::Instances => {
            let mut blocks: Vec<_> = types.iter().flat_map(Type::instances).collect();
            blocks.sort_by_cached_key(|it| Reverse(it.retained_bytes().unwrap_or(it.size())));
            let rows = blocks.iter().take(top.unwrap_or(INSTANCES)).map(instance);
            ("instances", blocks.len(), Value::from_iter(rows))
        }
    };
    let sample_interval = heap.gaps().sample_interval();
    json!({"kind": kind, "version": 1, "count": count, "rows": rows,
           "sample_interval": sample_interval})
}

fn totals(ty: &Type) -> Value {
    json!({"name": ty.name(), "known": ty.is_known(), "bytes": ty.bytes(), "blocks": ty.blocks(),
           "guessed_blocks": ty.guessed_blocks(), "retained_bytes": ty.retained_bytes()})
}

fn with_sites(ty: &Type) -> Value {
    let mut row = totals(ty);
    let sites = ty.sites().map(|site| {
        json!({"bytes": site.bytes(), "blocks": site.blocks(), "frames": frames(site.frames())})
    });
    row["sites"] = sites.collect();
    row
}

fn with_paths(ty: &Type) -> Value {
    let mut row = totals(ty);
    let paths = ty.paths_to_root().map(|path| {
        json!({"path_to_root": path.to_string(), "guess": path.is_guess(),
               "bytes": path.bytes(), "blocks": path.blocks()})
    });
    let references = ty.references().map(|it| {
        json!({"field": it.field(), "type": it.target().type_name(),
               "bytes": it.bytes(), "blocks": it.blocks()})
    });
    (row["paths"], row["references"]) = (paths.collect(), references.collect());
    row
}

fn instance(block: &Instance) -> Value {
    json!({
        // A string, because many readers round numbers to 53 bits.
        "address": format!("{:#x}", block.address()),
        "bytes": block.size(),
        "type": block.type_name(),
        "certain": block.is_type_certain(),
        "age_seconds": block.age().as_secs_f64(),
        "thread": block.thread().map(|it| json!({"id": it.id(), "name": it.name()})),
        "scope": block.scope_name(),
        "retained_bytes": block.retained_bytes(),
        "lost": block.is_lost(),
        "path_to_root": block.path_to_root().map(|path| path.to_string()),
        "preview": block.preview(),
        "frames": frames(block.frames()),
    })
}

fn frames<'a>(frames: impl Iterator<Item = Frame<'a>>) -> Value {
    let frame =
        |it: Frame| json!({"function": it.function(), "file": it.file(), "line": it.line()});
    frames.map(frame).collect()
}
