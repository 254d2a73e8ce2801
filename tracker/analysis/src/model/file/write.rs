//! Turns the model into a file. What `read` would refuse as too large is refused here already.

use std::collections::HashMap;
use std::time::{Duration, UNIX_EPOCH};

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
    let parts = contents
        .listed
        .map(|listed| Parts::of(&heap.blocks, listed));
    let (listed, outside) = parts
        .as_ref()
        .map_or((&heap.blocks[..], &[][..]), |it| (&it.listed, &it.outside));
    let mut writer = Writer {
        chunks: ChunkWriter::new(),
        pending: Chunk::default(),
        pending_bytes: 0,
        strings: HashMap::new(),
        text_bytes: 0,
    };
    writer.summary(contents, listed)?;
    writer.modules(&heap.stacks)?;
    writer.stacks(&heap.stacks, names)?;
    writer.threads(heap)?;
    writer.heaps(&heap.stacks.heaps)?;
    for blocks in listed.chunks(ROWS_PER_CHUNK) {
        writer.pending.blocks = Some(block_columns(blocks));
        writer.flush()?;
    }
    for blocks in outside.chunks(ROWS_PER_CHUNK) {
        writer.pending.outside_blocks = Some(block_columns(blocks));
        writer.flush()?;
    }
    for counts in parts
        .iter()
        .flat_map(|it| it.outside_before.chunks(ROWS_PER_CHUNK))
    {
        writer.pending.outside_before = counts.to_vec();
        writer.flush()?;
    }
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
#[derive(Default)]
struct Parts {
    listed: Vec<Block>,
    outside: Vec<Block>,
    outside_before: Vec<u32>,
}

impl Parts {
    fn of(blocks: &[Block], listed: &[u32]) -> Self {
        let (mut parts, mut next) = (Self::default(), 0);
        for &node in listed {
            parts.outside.extend(&blocks[next as usize..node as usize]);
            parts.outside_before.push(node - next);
            parts.listed.push(blocks[node as usize]);
            next = node + 1;
        }
        parts.outside.extend(&blocks[next as usize..]);
        parts
    }
}

fn check_limits(heap: &HeapState) -> Result<(), FileError> {
    limits::BLOCKS.check(heap.blocks.len())?;
    limits::NODES.check(heap.stacks.nodes.len())?;
    limits::MODULES.check(heap.stacks.modules.len())?;
    limits::THREADS.check(heap.threads.len())?;
    limits::SCOPES.check(heap.scopes.len())?;
    limits::OWNERS.check(heap.owners.len())
}

pub(super) struct Writer {
    chunks: ChunkWriter,
    pub pending: Chunk,
    pending_bytes: usize,
    strings: HashMap<Box<str>, u32>,
    text_bytes: usize,
}

impl Writer {
    fn summary(&mut self, contents: Contents, listed: &[Block]) -> Result<(), FileError> {
        let Contents {
            heap,
            coverage,
            names,
            ..
        } = contents;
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
            advice: self.string(names.advice.as_deref())?,
            paused: heap.gaps.paused,
            pauses: heap.gaps.pauses,
            missed_allocations: heap.gaps.missed_allocations,
            missed_frees: heap.gaps.missed_frees,
            sample_interval: heap.gaps.sample_interval,
            born_after_epoch: coverage.born_after,
            blocks: listed.len() as u64,
            bytes,
            scope: coverage.scope,
            family: coverage.family,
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
            self.make_room(row.encoded_len())?;
            self.pending.modules.push(row);
        }
        Ok(())
    }

    fn stacks(&mut self, stacks: &Stacks, names: &Names) -> Result<(), FileError> {
        let mut references = HashMap::from([(Location::Gap, 0)]);
        let (mut id, mut frame_count) = (0, 0);
        for nodes in stacks
            .nodes
            .get(1..)
            .unwrap_or_default()
            .chunks(ROWS_PER_CHUNK)
        {
            let mut columns = schema::Nodes::default();
            for node in nodes {
                id += 1;
                let unused = references.len() as u32;
                let reference = *references.entry(node.location).or_insert(unused);
                if let Location::Code { module, address } = node.location
                    && reference == unused
                {
                    let unnamed = [SourceFrame::default()];
                    let frames = names.frames.get(&node.location).map_or(&unnamed[..], |f| f);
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
        for totals in stacks.totals.chunks(ROWS_PER_CHUNK) {
            self.pending.totals = Some(totals_columns(totals));
            self.flush()?;
        }
        Ok(())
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
        let frames = &frames[frames
            .len()
            .saturating_sub(limits::INLINE_DEPTH.max as usize)..];
        for frame in frames {
            row.functions.push(self.string(frame.function.as_deref())?);
            row.files.push(self.string(frame.file.as_deref())?);
            row.lines.push(frame.line.unwrap_or(0));
        }
        self.make_room(row.encoded_len())?;
        self.pending.locations.push(row);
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
            self.make_room(row.encoded_len())?;
            self.pending.threads.push(row);
        }
        for scope in &heap.scopes {
            let row = schema::Scope {
                id: scope.id,
                parent: scope.parent,
                name: self.string(scope.name.as_deref())?,
            };
            self.make_room(row.encoded_len())?;
            self.pending.scopes.push(row);
        }
        for owner in &heap.owners {
            let row = schema::Owner {
                thread: owner.thread,
                scope: owner.scope,
                inherited: owner.inherited,
                is_sampled: owner.is_sampled,
            };
            self.make_room(row.encoded_len())?;
            self.pending.owners.push(row);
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

    /// Keeps rows within a quarter of a chunk, which leaves the rest for one set of columns.
    pub fn make_room(&mut self, row_bytes: usize) -> Result<(), FileError> {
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

fn totals_columns(rows: &[Totals]) -> schema::Totals {
    let mut columns = schema::Totals::default();
    let mut previous = 0;
    for row in rows {
        columns.stack_steps.push(row.stack.0 - previous);
        columns.bytes.push(row.bytes);
        columns.blocks.push(row.blocks);
        previous = row.stack.0;
    }
    columns
}

fn block_columns(blocks: &[Block]) -> schema::Blocks {
    let mut columns = schema::Blocks::default();
    let (mut address, mut epoch, mut age) = (0, 0, 0);
    for block in blocks {
        columns.address_steps.push(block.address - address);
        columns.sizes.push(block.size);
        columns.stacks.push(block.stack.0);
        columns.owners.push(block.owner);
        columns
            .epoch_steps
            .push(block.epoch.wrapping_sub(epoch) as i32);
        columns
            .age_steps
            .push(block.age_ticks.wrapping_sub(age) as i32);
        (address, epoch, age) = (block.address, block.epoch, block.age_ticks);
    }
    columns
}
