//! Writes types, previews and references.

use super::write::{ROWS_PER_CHUNK, Writer};
use super::{FileError, limits, schema};
use crate::model::graph::{Details, Graph};
use crate::model::protobuf::Message;
use crate::model::types::Types;

impl Writer {
    pub(super) fn types(&mut self, types: &Types) -> Result<(), FileError> {
        limits::TYPES.check(types.names.len())?;
        for name in &types.names {
            let reference = self.string(Some(name))?;
            self.make_room(size_of::<u32>())?;
            self.pending.type_names.push(reference);
        }
        for rows in types.by_stack.chunks(ROWS_PER_CHUNK) {
            self.pending.stack_types = rows.iter().map(|it| it.0).collect::<Vec<_>>();
            self.flush()?;
        }
        for rows in types.by_block.chunks(ROWS_PER_CHUNK) {
            self.pending.block_types = rows.iter().map(|it| it.0).collect::<Vec<_>>();
            self.flush()?;
        }
        let mut text_bytes = 0;
        for preview in &types.previews {
            let length = preview
                .text
                .floor_char_boundary(limits::PREVIEW_BYTES.max as usize);
            text_bytes += length as u64;
            limits::ALL_PREVIEW_BYTES.check(text_bytes)?;
            let row = schema::Preview {
                block: preview.block,
                text: preview.text[..length].to_owned(),
            };
            self.make_room(row.encoded_len())?;
            self.pending.previews.push(row);
        }
        self.flush()
    }

    pub(super) fn graph(&mut self, graph: &Graph) -> Result<(), FileError> {
        limits::LABELS.check(graph.labels.len())?;
        limits::ROOTS.check(graph.roots.len())?;
        limits::EDGES.check(graph.edges.len())?;
        for label in &graph.labels {
            let reference = self.string(Some(label))?;
            self.make_room(size_of::<u32>())?;
            self.pending.labels.push(reference);
        }
        for sentence in graph.incomplete.iter().take(limits::DOUBTS.max as usize) {
            let reference = self.string(Some(sentence))?;
            self.make_room(size_of::<u32>())?;
            self.pending.incomplete.push(reference);
        }
        for root in &graph.roots {
            let row = schema::Root {
                kind: schema::ROOT_KINDS
                    .iter()
                    .take_while(|&&it| it != root.kind)
                    .count() as u32,
                name: self.string(Some(&root.name))?,
                type_name: self.string(root.type_name.as_deref())?,
                function: self.string(root.function.as_deref())?,
                thread: self.string(root.thread.as_deref())?,
            };
            self.make_room(row.encoded_len())?;
            self.pending.roots.push(row);
        }
        let mut start = 0;
        for ends in graph.first_edge[1..].chunks(ROWS_PER_CHUNK) {
            let count = |&end: &u32| end - std::mem::replace(&mut start, end);
            self.pending.edge_counts = ends.iter().map(count).collect::<Vec<_>>();
            self.flush()?;
        }
        for edges in graph.edges.chunks(ROWS_PER_CHUNK) {
            let (mut columns, mut target) = (schema::Edges::default(), 0);
            for edge in edges {
                columns
                    .target_steps
                    .push(edge.target.wrapping_sub(target) as i32);
                columns.labels_and_kinds.push(edge.label_and_kind);
                target = edge.target;
            }
            self.pending.edges = Some(columns);
            self.flush()?;
        }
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
        for rows in lengths.chunks(ROWS_PER_CHUNK) {
            let (mut columns, mut previous) = (schema::Lengths::default(), 0);
            for length in rows {
                let block = length.block;
                columns
                    .block_steps
                    .push(block - std::mem::replace(&mut previous, block));
                columns.element_bytes.push(length.element_bytes);
                columns.elements.push(length.elements);
            }
            self.pending.lengths = Some(columns);
            self.flush()?;
        }
        for field in details.fields.iter().take(limits::FIELDS.max as usize) {
            let row = schema::FieldName {
                owner: self.string(Some(&field.owner))?,
                name: self.string(Some(&field.name))?,
            };
            self.make_room(row.encoded_len())?;
            self.pending.fields.push(row);
        }
        self.flush()
    }
}
