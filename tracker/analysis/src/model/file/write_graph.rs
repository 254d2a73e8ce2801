//! Writes types, previews and references.

use super::columns::steps;
use super::write::Writer;
use super::{FileError, limits, schema};
use crate::model::graph::{Details, Graph};
use crate::model::types::{BlockType, Types};

impl Writer {
    pub(super) fn types(&mut self, types: &Types) -> Result<(), FileError> {
        limits::TYPES.check(types.names.len())?;
        self.push_strings(&types.names, |chunk| &mut chunk.type_names)?;
        let numbers = |rows: &[BlockType]| rows.iter().map(|row| row.0).collect();
        self.columns(&types.by_stack, |chunk, rows| {
            chunk.stack_types = numbers(rows)
        })?;
        self.columns(&types.by_block, |chunk, rows| {
            chunk.block_types = numbers(rows)
        })?;
        let (max_length, mut text_bytes) = (limits::PREVIEW_BYTES.max as usize, 0);
        for preview in &types.previews {
            let length = preview.text.floor_char_boundary(max_length);
            text_bytes += length as u64;
            limits::ALL_PREVIEW_BYTES.check(text_bytes)?;
            let row = schema::Preview {
                block: preview.block,
                text: preview.text[..length].to_owned(),
            };
            self.push(row, |chunk| &mut chunk.previews)?;
        }
        self.flush()
    }

    pub(super) fn graph(&mut self, graph: &Graph) -> Result<(), FileError> {
        limits::LABELS.check(graph.labels.len())?;
        limits::ROOTS.check(graph.roots.len())?;
        limits::EDGES.check(graph.edges.len())?;
        self.push_strings(&graph.labels, |chunk| &mut chunk.labels)?;
        let kept = graph
            .incomplete
            .len()
            .min(limits::INCOMPLETE_REASONS.max as usize);
        self.push_strings(&graph.incomplete[..kept], |chunk| &mut chunk.incomplete)?;
        for root in &graph.roots {
            let row = schema::Root {
                kind: schema::index_in(&schema::ROOT_KINDS, root.kind),
                name: self.string(Some(&root.name))?,
                type_name: self.string(root.type_name.as_deref())?,
                function: self.string(root.function.as_deref())?,
                thread: self.string(root.thread.as_deref())?,
            };
            self.push(row, |chunk| &mut chunk.roots)?;
        }
        let mut start = 0;
        self.columns(&graph.first_edge[1..], |chunk, ends| {
            let count = |&end: &u32| end - std::mem::replace(&mut start, end);
            chunk.edge_counts = ends.iter().map(count).collect();
        })?;
        self.columns(&graph.edges, |chunk, edges| {
            let targets = edges.iter().map(|edge| edge.target);
            chunk.edges = Some(schema::Edges {
                target_steps: steps(targets).map(|step| step as i32).collect(),
                labels_and_kinds: edges.iter().map(|edge| edge.label_and_kind).collect(),
            });
        })?;
        self.details(&graph.details)
    }

    fn details(&mut self, details: &Details) -> Result<(), FileError> {
        let mut lengths = details.lengths.clone();
        lengths.sort_by_key(|length| length.block);
        lengths.dedup_by(|length, first| {
            let is_same = length.block == first.block;
            first.elements += if is_same { length.elements } else { 0 };
            is_same
        });
        self.columns(&lengths, |chunk, rows| {
            chunk.lengths = Some(schema::Lengths {
                block_steps: steps(rows.iter().map(|row| row.block)).collect(),
                element_bytes: rows.iter().map(|row| row.element_bytes).collect(),
                elements: rows.iter().map(|row| row.elements).collect(),
            });
        })?;
        for field in details.fields.iter().take(limits::FIELDS.max as usize) {
            let row = schema::FieldName {
                owner: self.string(Some(&field.owner))?,
                name: self.string(Some(&field.name))?,
            };
            self.push(row, |chunk| &mut chunk.fields)?;
        }
        if let Some(tasks) = &details.tasks {
            self.tasks(tasks)?;
        }
        if let Some(waste) = &details.waste {
            self.waste(waste)?;
        }
        self.flush()
    }
}
