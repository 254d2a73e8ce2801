//! Reads types, previews and references, checking every index.

use std::sync::Arc;

use super::columns::{row_count, rows, sums};
use super::error::{FileError, require};
use super::read::{Tables, reserve};
use super::{limits, schema};
use crate::model::graph::{Edge, Field, Graph, Length, Root};
use crate::model::heap::Block;
use crate::model::types::{BlockType, Preview};

impl Tables {
    pub(super) fn add_types(&mut self, chunk: &mut schema::Chunk) -> Result<(), FileError> {
        let names = self.texts(&chunk.type_names)?;
        reserve(&mut self.types.names, names.len(), limits::TYPES)?;
        self.types.names.extend(names);
        let (block_count, types) = (self.block_count(), &mut self.types);
        let stack_count = self.stacks.nodes.len();
        for (table, rows, max_rows) in [
            (&mut types.by_stack, &chunk.stack_types, stack_count),
            (&mut types.by_block, &chunk.block_types, block_count),
        ] {
            let fits = table.len() + rows.len() <= max_rows;
            require(fits, "it has types for missing blocks or stacks")?;
            let highest = rows.iter().max();
            let highest = highest.and_then(|&row| BlockType(row).name_index());
            let are_named = highest.is_none_or(|index| index < types.names.len());
            require(are_named, "a type is missing")?;
            reserve(table, rows.len(), limits::BLOCKS)?;
            table.extend(rows.iter().map(|&row| BlockType(row)));
        }
        reserve(&mut types.previews, chunk.previews.len(), limits::BLOCKS)?;
        for schema::Preview { block, text } in std::mem::take(&mut chunk.previews) {
            self.preview_bytes += text.len() as u64;
            limits::PREVIEW_BYTES.check(text.len())?;
            limits::ALL_PREVIEW_BYTES.check(self.preview_bytes)?;
            let has_block = (block as usize) < block_count;
            require(has_block, "a preview's block is missing")?;
            let is_in_order = types.previews.last().is_none_or(|last| last.block < block);
            require(is_in_order, "previews are out of order")?;
            types.previews.push(Preview {
                block,
                text: text.into(),
            });
        }
        Ok(())
    }

    pub(super) fn add_details(&mut self, chunk: &mut schema::Chunk) -> Result<(), FileError> {
        let fields = &mut self.graph.details.fields;
        reserve(fields, chunk.fields.len(), limits::FIELDS)?;
        for row in &chunk.fields {
            let field = Field {
                owner: self.text(row.owner)?,
                name: self.copy_string(row.name)?.unwrap_or_default().into(),
            };
            self.graph.details.fields.push(field);
        }
        let columns = chunk.lengths.take().unwrap_or_default();
        let blocks = sums(&columns.block_steps);
        let rows = rows!(blocks, columns.element_bytes, columns.elements)?;
        let (block_count, lengths) = (self.block_count(), &mut self.graph.details.lengths);
        reserve(lengths, rows.len(), limits::BLOCKS)?;
        for (block, element_bytes, elements) in rows {
            let is_in_order = lengths.last().is_none_or(|last| last.block < block);
            require(
                is_in_order && (block as usize) < block_count,
                "a length's block is missing or out of order",
            )?;
            lengths.push(Length {
                block,
                element_bytes,
                elements,
            });
        }
        Ok(())
    }

    pub(super) fn add_graph(&mut self, chunk: schema::Chunk) -> Result<(), FileError> {
        let labels = self.texts(&chunk.labels)?;
        reserve(&mut self.graph.labels, labels.len(), limits::LABELS)?;
        self.graph.labels.extend(labels);
        limits::INCOMPLETE_REASONS.check(self.graph.incomplete.len() + chunk.incomplete.len())?;
        for &reference in &chunk.incomplete {
            let reason = self.copy_string(reference)?.unwrap_or_default();
            self.graph.incomplete.push(reason);
        }
        self.add_roots(chunk.roots)?;

        let block_count = self.block_count();
        let (first_edge, edges) = (&mut self.graph.first_edge, &mut self.graph.edges);
        let count = chunk.edge_counts.len();
        let fits = first_edge.len() + count <= block_count + self.graph.roots.len() + 1;
        require(fits, "it has edges of missing nodes")?;
        reserve(first_edge, count, limits::EDGES)?;
        let mut end = first_edge[first_edge.len() - 1];
        for count in chunk.edge_counts {
            end = end.saturating_add(count);
            first_edge.push(end);
        }
        limits::EDGES.check(end)?;

        let columns = chunk.edges.unwrap_or_default();
        let (steps, labels_and_kinds) = (&columns.target_steps[..], &columns.labels_and_kinds[..]);
        let count = row_count(&[steps.len(), labels_and_kinds.len()])?;
        let fits = edges.len() + count <= end as usize;
        require(fits, "it has more edges than stated")?;
        reserve(edges, count, limits::EDGES)?;
        let (mut target, label_count) = (0u32, self.graph.labels.len());
        for i in 0..count {
            target = target.wrapping_add(steps[i] as u32);
            let edge = Edge {
                target,
                label_and_kind: labels_and_kinds[i],
            };
            if target as usize >= block_count || edge.label() >= label_count {
                return Err(FileError::Corrupt("an edge's block or label is missing"));
            }
            edges.push(edge);
        }
        Ok(())
    }

    fn add_roots(&mut self, rows: Vec<schema::Root>) -> Result<(), FileError> {
        reserve(&mut self.graph.roots, rows.len(), limits::ROOTS)?;
        for row in rows {
            let kind = schema::ROOT_KINDS.get(row.kind as usize);
            let kind = *kind.ok_or(FileError::Corrupt("a root is of an unknown kind"))?;
            let is_in_order = self.graph.roots.last().is_none_or(|last| last.kind <= kind);
            require(is_in_order, "roots are out of order")?;
            self.graph.roots.push(Root {
                kind,
                name: self.text(row.name)?,
                type_name: self.string(row.type_name)?,
                function: self.string(row.function)?,
                thread: self.string(row.thread)?,
            });
        }
        Ok(())
    }

    fn texts(&self, references: &[u32]) -> Result<Vec<Arc<str>>, FileError> {
        references.iter().map(|&row| self.text(row)).collect()
    }

    pub(super) fn add_listed(&mut self, steps: &[u32]) -> Result<(), FileError> {
        let fits = self.listed.len() + steps.len() <= self.blocks.len();
        require(fits, "it places missing blocks")?;
        reserve(&mut self.listed, steps.len(), limits::BLOCKS)?;
        for &step in steps {
            let next = self.listed.last().map_or(0, |last| last.saturating_add(1));
            self.listed.push(next.saturating_add(step));
        }
        Ok(())
    }

    /// Merges the blocks outside the coverage into `blocks`, and returns where the others now are.
    pub(super) fn merge_outside(&mut self) -> Result<Option<Vec<u32>>, FileError> {
        if self.outside.is_empty() {
            return Ok(None);
        }
        let count = self.block_count();
        require(
            self.listed.len() == self.blocks.len()
                && self
                    .listed
                    .last()
                    .is_none_or(|&last| (last as usize) < count),
            "its blocks have no place in the graph",
        )?;
        let mut all: Vec<Block> = Vec::new();
        reserve(&mut all, count, limits::BLOCKS)?;
        let mut outside = std::mem::take(&mut self.outside).into_iter();
        for (&node, &block) in self.listed.iter().zip(&self.blocks) {
            all.extend(outside.by_ref().take(node as usize - all.len()));
            all.push(block);
        }
        all.extend(outside);
        let is_in_order = all.is_sorted_by_key(|block| block.address);
        require(is_in_order, "blocks are out of order")?;
        self.blocks = all;
        Ok(Some(std::mem::take(&mut self.listed)))
    }

    pub(super) fn finish_graph(
        &mut self,
        is_stated: bool,
        has_outside_blocks: bool,
    ) -> Result<Option<Graph>, FileError> {
        let (mut graph, block_count) = (std::mem::take(&mut self.graph), self.blocks.len());
        if !is_stated {
            let is_plain = !has_outside_blocks
                && self.types.by_block.is_empty()
                && self.types.previews.is_empty();
            require(is_plain, "it has parts of references, but states none")?;
            return Ok(None);
        }
        require(
            self.types.by_block.len() == block_count
                && graph.first_edge.len() == block_count + graph.roots.len() + 1
                && graph.first_edge.last() == Some(&(graph.edges.len() as u32))
                && graph.labels.first().is_some_and(|first| first.is_empty()),
            "its references are not all there",
        )?;
        // No collection has more elements than fit its block, so sums of lengths cannot overflow.
        for length in &mut graph.details.lengths {
            let capacity =
                self.blocks[length.block as usize].size / u64::from(length.element_bytes.max(1));
            length.elements = length.elements.min(capacity);
        }
        if let Some(waste) = &mut graph.details.waste {
            waste.fit_to(&self.blocks);
        }
        Ok(Some(graph))
    }
}
