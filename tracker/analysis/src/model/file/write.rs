//! Turns the model into a file. What `read` would refuse as too large is refused here already.

use std::borrow::Cow;
use std::collections::HashMap;
use std::time::{Duration, UNIX_EPOCH};

use super::columns::steps;
use super::container::ChunkWriter;
use super::schema::{self, Chunk};
use super::{Contents, FileError, limits};
use crate::model::heap::{Block, HeapState};
use crate::model::names::{Names, SourceFrame};
use crate::model::protobuf::Message;
use crate::model::stacks::{Location, Stacks, Totals};

/// A row of a table stored by column takes at most 40 bytes, so these fit a chunk.
pub(super) const ROWS_PER_CHUNK: usize = 16_384;

pub fn encode(contents: Contents) -> Result<Vec<u8>, FileError> {
    let Contents { heap, names, .. } = contents;
    check_limits(heap)?;
    let (listed, outside, outside_before) = split_blocks(&heap.blocks, contents.listed);
    let mut writer = Writer::default();
    writer.summary(contents, &listed)?;
    writer.modules(&heap.stacks)?;
    writer.stacks(&heap.stacks, names)?;
    writer.peak_and_churn(&heap.stacks)?;
    writer.threads(heap)?;
    writer.heaps(&heap.stacks.heaps)?;
    writer.columns(&listed, |chunk, rows| {
        chunk.blocks = Some(block_columns(rows))
    })?;
    writer.columns(&outside, |chunk, rows| {
        chunk.outside_blocks = Some(block_columns(rows))
    })?;
    writer.columns(&outside_before, |chunk, rows| {
        chunk.outside_before = rows.to_vec()
    })?;
    if let Some(process) = &heap.process {
        writer.process(process)?;
    }
    writer.types(contents.types)?;
    if let Some(graph) = contents.graph {
        writer.graph(graph)?;
    }
    writer.chunks.finish()
}

/// The blocks that a snapshot covers are stored apart, so that a reader that knows nothing of
/// references lists the right ones.
///
/// Returns those blocks, the others, and how many of the others come just before each covered one.
fn split_blocks<'a>(
    blocks: &'a [Block],
    listed: Option<&[u32]>,
) -> (Cow<'a, [Block]>, Vec<Block>, Vec<u32>) {
    let Some(listed) = listed else {
        return (blocks.into(), Vec::new(), Vec::new());
    };
    let (mut outside, mut outside_before, mut next) = (Vec::new(), Vec::new(), 0);
    for &node in listed {
        outside.extend(&blocks[next as usize..node as usize]);
        outside_before.push(node - next);
        next = node + 1;
    }
    outside.extend(&blocks[next as usize..]);
    let covered = listed.iter().map(|&node| blocks[node as usize]);
    (covered.collect(), outside, outside_before)
}

fn check_limits(heap: &HeapState) -> Result<(), FileError> {
    limits::BLOCKS.check(heap.blocks.len())?;
    limits::NODES.check(heap.stacks.nodes.len())?;
    limits::MODULES.check(heap.stacks.modules.len())?;
    limits::THREADS.check(heap.threads.len())?;
    limits::SCOPES.check(heap.scopes.len())?;
    limits::OWNERS.check(heap.owners.len())
}

#[derive(Default)]
pub(super) struct Writer {
    chunks: ChunkWriter,
    pub pending: Chunk,
    pending_bytes: usize,
    strings: HashMap<Box<str>, u32>,
    text_bytes: usize,
}

impl Writer {
    fn summary(&mut self, contents: Contents, listed: &[Block]) -> Result<(), FileError> {
        let (heap, coverage) = (contents.heap, contents.coverage);
        let nanos = |time: Duration| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        let mut bytes = 0u64;
        for block in listed {
            bytes = bytes.saturating_add(block.size);
        }
        limits::LIVE_BYTES.check(bytes)?;
        self.pending.summary = Some(schema::Summary {
            run: heap.moment.run,
            process_id: heap.moment.process_id,
            epoch: heap.moment.epoch,
            unix_nanos: heap.moment.time.duration_since(UNIX_EPOCH).map_or(0, nanos),
            uptime_nanos: nanos(heap.moment.uptime),
            label: self.string(heap.label.as_deref())?,
            advice: self.string(contents.names.advice.as_deref())?,
            paused: heap.gaps.paused,
            pauses: heap.gaps.pauses,
            missed_allocations: heap.gaps.missed_allocations,
            missed_frees: heap.gaps.missed_frees,
            sample_interval: heap.gaps.sample_interval,
            born_after_epoch: coverage.born_after,
            blocks: listed.len() as u64,
            bytes,
            scope: coverage.scope,
            thread_tree: coverage.family,
            heap: coverage.heap.map(super::heaps::write_choice),
            counts_cached: coverage.counts_cached,
            type_advice: self.string(contents.types.advice.as_deref())?,
            has_references: contents.graph.is_some(),
            outside_blocks: (heap.blocks.len() - listed.len()) as u64,
        });
        self.flush()
    }

    fn modules(&mut self, stacks: &Stacks) -> Result<(), FileError> {
        for module in &stacks.modules {
            limits::BUILD_ID_BYTES.check(module.build_id.len())?;
            let row = schema::Module {
                path: self.string(Some(&module.path.to_string_lossy()))?,
                build_id: module.build_id.clone(),
                bias: module.bias,
                is_executable: module.is_executable,
            };
            self.push(row, |chunk| &mut chunk.modules)?;
        }
        Ok(())
    }

    fn stacks(&mut self, stacks: &Stacks, names: &Names) -> Result<(), FileError> {
        let mut references = HashMap::from([(Location::Gap, 0)]);
        let (mut id, mut frame_count) = (0, 0);
        let without_root = stacks.nodes.get(1..).unwrap_or_default();
        for nodes in without_root.chunks(ROWS_PER_CHUNK) {
            let mut columns = schema::Nodes::default();
            for node in nodes {
                id += 1;
                let unused = references.len() as u32;
                let reference = *references.entry(node.location).or_insert(unused);
                if let Location::Code { module, address } = node.location
                    && reference == unused
                {
                    let unnamed = [SourceFrame::default()];
                    let named = names.frames.get(&node.location);
                    let frames = named.map_or(&unnamed[..], |frames| frames);
                    frame_count += self.location(module, address, frames)?;
                    limits::LOCATIONS.check(reference)?;
                    limits::FRAMES.check(frame_count)?;
                }
                columns.caller_distances.push(id - node.caller.0);
                columns.locations.push(reference);
            }
            self.pending.nodes = Some(columns);
            self.flush()?;
        }
        self.columns(&stacks.totals, |chunk, rows| {
            chunk.totals = Some(totals_columns(rows))
        })
    }

    /// Returns how many frames it stored.
    fn location(
        &mut self,
        module: Option<u32>,
        address: u64,
        frames: &[SourceFrame],
    ) -> Result<usize, FileError> {
        let mut row = schema::Location {
            module: module.map_or(0, |index| index + 1),
            address,
            ..Default::default()
        };
        // Losing the innermost of so many inlined calls is better than losing the snapshot.
        let excess = frames
            .len()
            .saturating_sub(limits::INLINE_DEPTH.max as usize);
        let frames = &frames[excess..];
        for frame in frames {
            row.functions.push(self.string(frame.function.as_deref())?);
            row.files.push(self.string(frame.file.as_deref())?);
            row.lines.push(frame.line.unwrap_or(0));
        }
        self.push(row, |chunk| &mut chunk.locations)?;
        Ok(frames.len())
    }

    fn threads(&mut self, heap: &HeapState) -> Result<(), FileError> {
        for thread in &heap.threads {
            let row = schema::Thread {
                id: thread.id,
                parent: thread.parent,
                os_id: thread.os_id,
                name: self.string(thread.name.as_deref())?,
                exited: thread.exited,
            };
            self.push(row, |chunk| &mut chunk.threads)?;
        }
        for scope in &heap.scopes {
            let row = schema::Scope {
                id: scope.id,
                parent: scope.parent,
                name: self.string(scope.name.as_deref())?,
            };
            self.push(row, |chunk| &mut chunk.scopes)?;
        }
        for owner in &heap.owners {
            let row = schema::BlockOwner {
                thread: owner.thread,
                scope: owner.scope,
                inherited: owner.inherited,
                is_sampled: owner.is_sampled,
            };
            self.push(row, |chunk| &mut chunk.owners)?;
        }
        self.flush()
    }

    /// The reference to a string, which is stored on first use and cut at the limit.
    pub fn string(&mut self, text: Option<&str>) -> Result<u32, FileError> {
        let Some(text) = text else { return Ok(0) };
        let text = &text[..text.floor_char_boundary(limits::STRING_BYTES.max as usize)];
        if let Some(&reference) = self.strings.get(text) {
            return Ok(reference);
        }
        let reference = self.strings.len() as u32 + 1;
        self.text_bytes += text.len();
        limits::STRINGS.check(reference)?;
        limits::TEXT_BYTES.check(self.text_bytes)?;
        self.make_room(text.len())?;
        self.pending.strings.push(text.to_owned());
        self.strings.insert(text.into(), reference);
        Ok(reference)
    }

    /// Adds a row to one of the tables of the pending chunk.
    pub fn push<R: Message>(
        &mut self,
        row: R,
        table: fn(&mut Chunk) -> &mut Vec<R>,
    ) -> Result<(), FileError> {
        self.make_room(row.encode_to_vec().len())?;
        table(&mut self.pending).push(row);
        Ok(())
    }

    /// Adds references to `texts` to one of the tables of the pending chunk.
    pub fn push_strings(
        &mut self,
        texts: &[impl AsRef<str>],
        table: fn(&mut Chunk) -> &mut Vec<u32>,
    ) -> Result<(), FileError> {
        for text in texts {
            let reference = self.string(Some(text.as_ref()))?;
            self.make_room(size_of::<u32>())?;
            table(&mut self.pending).push(reference);
        }
        Ok(())
    }

    /// Writes a table that is stored by column. `store` puts as many rows into a chunk as it gets.
    pub fn columns<R>(
        &mut self,
        rows: &[R],
        mut store: impl FnMut(&mut Chunk, &[R]),
    ) -> Result<(), FileError> {
        for rows in rows.chunks(ROWS_PER_CHUNK) {
            store(&mut self.pending, rows);
            self.flush()?;
        }
        Ok(())
    }

    /// Keeps rows within a quarter of a chunk, which leaves the rest for one set of columns.
    fn make_room(&mut self, row_bytes: usize) -> Result<(), FileError> {
        let with_tag_and_length = row_bytes + 4;
        if self.pending_bytes + with_tag_and_length > limits::CHUNK_BYTES.max as usize / 4 {
            self.flush()?;
        }
        self.pending_bytes += with_tag_and_length;
        Ok(())
    }

    pub fn flush(&mut self) -> Result<(), FileError> {
        self.pending_bytes = 0;
        let chunk = std::mem::take(&mut self.pending).encode_to_vec();
        if chunk.is_empty() {
            return Ok(());
        }
        self.chunks.push(&chunk)
    }
}

pub(super) fn totals_columns(rows: &[Totals]) -> schema::Totals {
    schema::Totals {
        stack_steps: steps(rows.iter().map(|row| row.stack.0)).collect(),
        bytes: rows.iter().map(|row| row.bytes).collect(),
        blocks: rows.iter().map(|row| row.blocks).collect(),
    }
}

/// One plain loop, since iterators are slow in an unoptimised build and blocks are many.
fn block_columns(blocks: &[Block]) -> schema::Blocks {
    let mut columns = schema::Blocks::default();
    let (mut address, mut epoch, mut age) = (0, 0, 0);
    for block in blocks {
        let epoch_step = block.epoch.wrapping_sub(epoch);
        let age_step = block.age_ticks.wrapping_sub(age);
        columns.address_steps.push(block.address - address);
        columns.sizes.push(block.size);
        columns.stacks.push(block.stack.0);
        columns.owners.push(block.owner);
        columns.epoch_steps.push(epoch_step as i32);
        columns.age_steps.push(age_step as i32);
        (address, epoch, age) = (block.address, block.epoch, block.age_ticks);
    }
    columns
}
