//! The views as JSON.

use heaplens_analysis::export::json::{TaskTotals, VERSION};
use heaplens_analysis::export::printable;
use heaplens_analysis::frames::{FrameTable, NamedFrame};
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::model::tasks::TaskGroup;
use heaplens_analysis::origin::Origin;
use heaplens_analysis::snapshot::{InstanceData, OutOfMemory, SiteList, SnapshotData};
use heaplens_analysis::types::TypeUsage;
use serde_json::{Value, json};

use super::{Rows, Selection};

/// A heap can have millions.
const DEFAULT_INSTANCES: usize = 1000;

/// The keys that every view has, with the first `top` of its `rows`.
pub(super) fn document<R>(
    kind: &str,
    rows: &[R],
    top: Option<usize>,
    row_json: impl FnMut(&R) -> Value,
) -> Value {
    let listed = rows.iter().take(top.unwrap_or(usize::MAX)).map(row_json);
    json!({"kind": kind, "version": VERSION, "count": rows.len(), "rows": Value::from_iter(listed),
           "sample_interval": null})
}

/// The first `top` groups of tasks.
pub fn tasks_json(snapshot: &SnapshotData, top: Option<usize>) -> Result<Value, OutOfMemory> {
    snapshot.require_memory()?;
    let row = |group: &TaskGroup| json!(TaskTotals::from(group));
    let mut json = document("tasks", snapshot.task_groups(), top, row);
    json["notes"] = json!(snapshot.tasks().map(|tasks| &tasks.notes));
    Ok(json)
}

impl Selection<'_> {
    /// The `top` largest rows.
    pub fn json(&self, rows: Rows, top: Option<usize>) -> Value {
        let mut json = match rows {
            Rows::Types => document("types", &self.types, top, |ty| self.sites_json(ty)),
            Rows::Paths => document("paths", &self.types, top, |ty| self.paths_json(ty)),
            Rows::Instances => {
                let (all, top) = (self.instances(), top.or(Some(DEFAULT_INSTANCES)));
                document("instances", &all, top, |one| self.instance_json(one))
            }
        };
        let interval = self.snapshot.state().gaps.sample_interval;
        json["sample_interval"] = json!((interval != 0).then_some(interval));
        json
    }

    fn type_json(&self, ty: &TypeUsage) -> Value {
        json!({"name": &*ty.name, "known": ty.is_known, "guessed_blocks": ty.guessed_blocks,
               "bytes": ty.tally.total.bytes, "blocks": ty.tally.total.blocks,
               "retained_bytes": self.retained_bytes(ty)})
    }

    fn sites_json(&self, ty: &TypeUsage) -> Value {
        let sites = ty.tally.sites.iter().map(|site| {
            json!({"bytes": site.live.bytes, "blocks": site.live.blocks,
                   "frames": self.frames_json(site.stack)})
        });
        let mut row = self.type_json(ty);
        row["sites"] = sites.collect();
        row
    }

    fn paths_json(&self, ty: &TypeUsage) -> Value {
        let (paths, referents) = self.neighbours(ty);
        let paths = paths.iter().map(|path| {
            json!({"path_to_root": printable(&path.to_string()), "guess": path.path.is_guess(),
                   "bytes": path.usage.bytes, "blocks": path.usage.blocks})
        });
        let references = referents.iter().map(|referent| {
            let target = InstanceData::new(self.snapshot, referent.target);
            json!({"field": referent.field, "type": target.type_name(),
                   "bytes": referent.usage.bytes, "blocks": referent.usage.blocks})
        });
        let mut row = self.type_json(ty);
        (row["paths"], row["references"]) = (paths.collect(), references.collect());
        row
    }

    fn instance_json(&self, instance: &InstanceData) -> Value {
        let thread = instance.thread();
        json!({
            // A string, because many readers round numbers to 53 bits.
            "address": format!("{:#x}", instance.block.address),
            "bytes": instance.block.size,
            "type": instance.type_name(),
            "certain": instance.block_type().is_certain(),
            "age_seconds": instance.block.age().as_secs_f64(),
            "thread": thread.map(|thread| json!({"id": thread.id, "name": thread.name.as_deref()})),
            "scope": instance.scope_name(),
            "retained_bytes": instance.retained_bytes(),
            "lost": instance.is_lost(),
            "path_to_root": instance.path_to_root().map(|path| printable(&path.to_string()).into_owned()),
            "preview": instance.preview(),
            "frames": self.frames_json(instance.block.stack),
        })
    }

    fn frames_json(&self, stack: StackId) -> Value {
        frames_json(self.snapshot.frames(SiteList::Live), stack)
    }
}

pub(super) fn frames_json(table: &FrameTable, stack: StackId) -> Value {
    let calls = table
        .frames(stack)
        .filter(|frame| frame.origin != Origin::Gap);
    let calls = calls.map(|NamedFrame { source, .. }| {
        json!({"function": source.function.as_deref(), "file": source.file.as_deref(),
               "line": source.line})
    });
    calls.collect()
}
