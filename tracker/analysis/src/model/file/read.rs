//! Turns a file into the model, checking every count, index, order and sum on the way.

use std::io::{Read, Seek};
use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use super::columns::{row_count, rows, sums};
use super::container::ChunkReader;
use super::error::{FileError, require};
use super::limits::{self, Limit};
use super::{Stored, schema};
use crate::model::counters::ProcessState;
use crate::model::coverage::Coverage;
use crate::model::graph::Graph;
use crate::model::heap::{Block, BlockOwner, Gaps, HeapState, Moment, Scope, Thread};
use crate::model::names::{Names, SourceFrame};
use crate::model::protobuf::Message;
use crate::model::stacks::{Location, Module, Node, StackId, Stacks, Totals};
use crate::model::types::Types;

pub fn decode(file: impl Read + Seek) -> Result<Stored, FileError> {
    let mut chunks = ChunkReader::open(file)?;
    let mut tables = Tables::default();
    tables.stacks.nodes.push(Node {
        caller: StackId::EMPTY,
        location: Location::Gap,
    });
    tables.depths.push(0);
    tables.graph.first_edge.push(0);
    while let Some(chunk) = chunks.next_chunk()? {
        limits::require_memory_to_decode(chunk)?;
        let chunk = schema::Chunk::decode(chunk)
            .map_err(|_| FileError::Corrupt("a chunk is not a valid message"))?;
        tables.add(chunk)?;
    }
    tables.finish()
}

/// What has been read so far.
#[derive(Default)]
pub(super) struct Tables {
    summary: Option<schema::Summary>,
    strings: Vec<Arc<str>>,
    text_bytes: usize,
    locations: Vec<Location>,
    frame_count: usize,
    names: Names,
    pub stacks: Stacks,
    /// Indexed by stack.
    depths: Vec<u16>,
    threads: Vec<Thread>,
    pub owners: Vec<BlockOwner>,
    scopes: Vec<Scope>,
    pub blocks: Vec<Block>,
    live_bytes: u64,
    /// The blocks that the snapshot does not cover.
    pub outside: Vec<Block>,
    outside_bytes: u64,
    pub lent_bytes: u64,
    /// The index that each of `blocks` has once `outside` is merged in.
    pub listed: Vec<u32>,
    pub types: Types,
    pub preview_bytes: u64,
    pub await_links: usize,
    pub graph: Graph,
    pub process: Option<ProcessState>,
    /// Bytes of strings copied out of the table, which many rows could otherwise multiply.
    copied_bytes: usize,
}

impl Tables {
    fn add(&mut self, mut chunk: schema::Chunk) -> Result<(), FileError> {
        self.add_strings(take(&mut chunk.strings))?;
        if let Some(summary) = chunk.summary.take() {
            limits::BLOCKS.check(summary.blocks.saturating_add(summary.outside_blocks))?;
            limits::LIVE_BYTES.check(summary.bytes)?;
            limits::SAMPLE_INTERVAL.check(summary.sample_interval)?;
            let is_first = self.summary.replace(summary).is_none();
            require(is_first, "it has two summaries")?;
        }
        self.add_modules(take(&mut chunk.modules))?;
        self.add_locations(take(&mut chunk.locations))?;
        self.add_nodes(chunk.nodes.take().unwrap_or_default())?;
        let totals = chunk.totals.take().unwrap_or_default();
        append_totals(&mut self.stacks.totals, totals, self.stacks.nodes.len())?;
        self.add_peak_and_churn(&mut chunk)?;
        self.add_threads(take(&mut chunk.threads))?;
        reserve(&mut self.owners, chunk.owners.len(), limits::OWNERS)?;
        let owners = chunk.owners.iter().map(|row| BlockOwner {
            thread: row.thread,
            scope: row.scope,
            inherited: row.inherited,
            is_sampled: row.is_sampled,
        });
        self.owners.extend(owners);
        self.add_blocks(chunk.blocks.take().unwrap_or_default(), true)?;
        self.add_scopes(take(&mut chunk.scopes))?;
        self.add_blocks(chunk.outside_blocks.take().unwrap_or_default(), false)?;
        self.add_listed(&chunk.outside_before)?;
        self.add_process(&chunk)?;
        self.add_heaps(&chunk)?;
        self.add_types(&mut chunk)?;
        self.add_details(&mut chunk)?;
        self.add_tasks(&mut chunk)?;
        self.add_waste(&mut chunk)?;
        self.add_graph(chunk)
    }

    fn add_strings(&mut self, rows: Vec<String>) -> Result<(), FileError> {
        reserve(&mut self.strings, rows.len(), limits::STRINGS)?;
        for text in rows {
            self.text_bytes += text.len();
            limits::STRING_BYTES.check(text.len())?;
            limits::TEXT_BYTES.check(self.text_bytes)?;
            self.strings.push(text.into());
        }
        Ok(())
    }

    pub fn string(&self, reference: u32) -> Result<Option<Arc<str>>, FileError> {
        Ok(follow(&self.strings, reference, "a string is missing")?.cloned())
    }

    /// Empty for no reference.
    pub fn text(&self, reference: u32) -> Result<Arc<str>, FileError> {
        Ok(self.string(reference)?.unwrap_or_default())
    }

    /// With those that the snapshot does not cover.
    pub fn block_count(&self) -> usize {
        self.blocks.len() + self.outside.len()
    }

    pub fn copy_string(&mut self, reference: u32) -> Result<Option<String>, FileError> {
        let Some(text) = self.string(reference)? else {
            return Ok(None);
        };
        self.copied_bytes += text.len();
        limits::TEXT_BYTES.check(self.copied_bytes)?;
        let mut copy = String::new();
        copy.try_reserve_exact(text.len())?;
        copy.push_str(&text);
        Ok(Some(copy))
    }

    fn add_modules(&mut self, rows: Vec<schema::Module>) -> Result<(), FileError> {
        reserve(&mut self.stacks.modules, rows.len(), limits::MODULES)?;
        for row in rows {
            limits::BUILD_ID_BYTES.check(row.build_id.len())?;
            let path = self.copy_string(row.path)?.unwrap_or_default().into();
            self.stacks.modules.push(Module {
                path,
                build_id: row.build_id,
                bias: row.bias,
                is_executable: row.is_executable,
                retained_file: None,
            });
        }
        Ok(())
    }

    fn add_locations(&mut self, rows: Vec<schema::Location>) -> Result<(), FileError> {
        reserve(&mut self.locations, rows.len(), limits::LOCATIONS)?;
        self.names.frames.try_reserve(rows.len())?;
        for row in rows {
            let sources = rows!(row.functions, row.files, row.lines)?;
            let count = sources.len();
            self.frame_count += count;
            limits::INLINE_DEPTH.check(count)?;
            limits::FRAMES.check(self.frame_count)?;
            follow(&self.stacks.modules, row.module, "a module is missing")?;
            let mut frames = Vec::with_capacity(count);
            for (function, file, line) in sources {
                frames.push(SourceFrame {
                    function: self.string(function)?,
                    file: self.string(file)?,
                    line: Some(line).filter(|&line| line != 0),
                });
            }
            let location = Location::Code {
                module: row.module.checked_sub(1),
                address: row.address,
            };
            self.locations.push(location);
            self.names.frames.insert(location, frames.into());
        }
        Ok(())
    }

    fn add_nodes(&mut self, columns: schema::Nodes) -> Result<(), FileError> {
        let rows = rows!(columns.caller_distances, columns.locations)?;
        reserve(&mut self.stacks.nodes, rows.len(), limits::NODES)?;
        reserve(&mut self.depths, rows.len(), limits::NODES)?;
        for (distance, location) in rows {
            let id = self.stacks.nodes.len() as u32;
            require((1..=id).contains(&distance), "a stack's caller is missing")?;
            let caller = StackId(id - distance);
            let depth = self.depths[caller.index()] + 1;
            limits::STACK_DEPTH.check(depth)?;
            let location = follow(&self.locations, location, "a code address is missing")?;
            self.stacks.nodes.push(Node {
                caller,
                location: *location.unwrap_or(&Location::Gap),
            });
            self.depths.push(depth);
        }
        Ok(())
    }

    fn add_threads(&mut self, rows: Vec<schema::Thread>) -> Result<(), FileError> {
        reserve(&mut self.threads, rows.len(), limits::THREADS)?;
        for row in rows {
            let previous = self.threads.last().map_or(0, |thread| thread.id);
            require(previous < row.id, "threads are out of order")?;
            let follows_parent = row.parent < Some(row.id);
            require(follows_parent, "a thread is older than its parent")?;
            let name = self.copy_string(row.name)?;
            self.threads.push(Thread {
                exited: row.exited,
                id: row.id,
                name,
                os_id: row.os_id,
                parent: row.parent,
            });
        }
        Ok(())
    }

    fn add_scopes(&mut self, rows: Vec<schema::Scope>) -> Result<(), FileError> {
        reserve(&mut self.scopes, rows.len(), limits::SCOPES)?;
        for schema::Scope { id, parent, name } in rows {
            let previous = self.scopes.last().map_or(0, |scope| scope.id);
            let is_in_order = previous < id && parent < Some(id);
            require(is_in_order, "scopes are out of order")?;
            let name = self.copy_string(name)?;
            self.scopes.push(Scope { id, parent, name });
        }
        Ok(())
    }

    fn add_blocks(&mut self, columns: schema::Blocks, is_listed: bool) -> Result<(), FileError> {
        // Slices, because indexing a `Vec` is several calls in an unoptimised build.
        let (address_steps, sizes) = (&columns.address_steps[..], &columns.sizes[..]);
        let (stacks, owners) = (&columns.stacks[..], &columns.owners[..]);
        let (epoch_steps, age_steps) = (&columns.epoch_steps[..], &columns.age_steps[..]);
        let count = row_count(&[
            address_steps.len(),
            sizes.len(),
            stacks.len(),
            owners.len(),
            epoch_steps.len(),
            age_steps.len(),
        ])?;
        let summary = self.summary.as_ref();
        let stated = summary.map_or((0, 0), |summary| (summary.blocks, summary.outside_blocks));
        let (blocks, bytes, stated) = if is_listed {
            (&mut self.blocks, &mut self.live_bytes, stated.0)
        } else {
            (&mut self.outside, &mut self.outside_bytes, stated.1)
        };
        let total = (blocks.len() + count) as u64;
        require(total <= stated, "it has more blocks than stated")?;
        reserve(blocks, count, limits::BLOCKS)?;

        let (stack_count, owner_count) = (self.stacks.nodes.len(), self.owners.len());
        let mut lowest = blocks.last().map_or(0, |block| block.address);
        let (mut address, mut epoch, mut age_ticks) = (0u64, 0u32, 0u32);
        for i in 0..count {
            address = address.wrapping_add(address_steps[i]);
            epoch = epoch.wrapping_add(epoch_steps[i] as u32);
            age_ticks = age_ticks.wrapping_add(age_steps[i] as u32);
            let (size, stack, owner) = (sizes[i], stacks[i], owners[i]);
            if address < lowest {
                return Err(FileError::Corrupt("blocks are out of order"));
            }
            if stack as usize >= stack_count || owner as usize >= owner_count {
                return Err(FileError::Corrupt("a block's stack or owner is missing"));
            }
            lowest = address;
            *bytes = bytes.saturating_add(size);
            let stack = StackId(stack);
            blocks.push(Block {
                address,
                size,
                stack,
                owner,
                epoch,
                age_ticks,
            });
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Stored, FileError> {
        let summary = self.summary.take();
        let summary = summary.ok_or(FileError::Corrupt("it has no summary"))?;
        require(
            (self.blocks.len() as u64, self.live_bytes) == (summary.blocks, summary.bytes)
                && self.outside.len() as u64 == summary.outside_blocks,
            "the blocks do not add up to the stated totals",
        )?;
        limits::LIVE_BYTES.check(self.live_bytes.saturating_add(self.outside_bytes))?;
        self.check_peak_and_churn()?;
        let listed = self.merge_outside()?;
        let graph = self.finish_graph(summary.has_references, listed.is_some())?;
        self.types.advice = self.copy_string(summary.type_advice)?;
        self.names.advice = self.copy_string(summary.advice)?;
        let choice = summary.heap.map(|row| self.read_choice(&row)).transpose()?;
        let heap = HeapState {
            moment: Moment {
                run: summary.run,
                process_id: summary.process_id,
                epoch: summary.epoch,
                time: UNIX_EPOCH + Duration::from_nanos(summary.unix_nanos),
                uptime: Duration::from_nanos(summary.uptime_nanos),
            },
            label: self.copy_string(summary.label)?,
            gaps: Gaps {
                paused: summary.paused,
                pauses: summary.pauses,
                missed_allocations: summary.missed_allocations,
                missed_frees: summary.missed_frees,
                sample_interval: summary.sample_interval,
            },
            blocks: self.blocks,
            owners: self.owners,
            threads: self.threads,
            scopes: self.scopes,
            stacks: Arc::new(self.stacks),
            process: self.process.map(Arc::new),
        };
        let coverage = Coverage {
            born_after: summary.born_after_epoch,
            scope: summary.scope,
            family: summary.thread_tree,
            heap: choice,
            counts_cached: summary.counts_cached,
        };
        Ok(Stored {
            heap,
            coverage,
            names: self.names,
            types: self.types,
            graph,
            listed,
        })
    }
}

pub(super) fn append_totals(
    totals: &mut Vec<Totals>,
    columns: schema::Totals,
    stack_count: usize,
) -> Result<(), FileError> {
    let rows = rows!(sums(&columns.stack_steps), columns.bytes, columns.blocks)?;
    reserve(totals, rows.len(), limits::NODES)?;
    for (stack, bytes, blocks) in rows {
        let stack = StackId(stack);
        require(stack.index() < stack_count, "a stack is missing")?;
        let is_in_order = totals.last().is_none_or(|last| last.stack < stack);
        require(is_in_order, "totals are out of order")?;
        totals.push(Totals {
            stack,
            bytes,
            blocks,
        });
    }
    Ok(())
}

/// Makes room for rows that have been read, never for rows that a file only announces.
pub(super) fn reserve<T>(table: &mut Vec<T>, more: usize, limit: Limit) -> Result<(), FileError> {
    limit.check(table.len() + more)?;
    Ok(table.try_reserve(more)?)
}

/// The row that a reference stands for: none for 0, and else that at the index before it.
fn follow<'a, T>(
    table: &'a [T],
    reference: u32,
    missing: &'static str,
) -> Result<Option<&'a T>, FileError> {
    let row = |index: u32| table.get(index as usize).ok_or(FileError::Corrupt(missing));
    reference.checked_sub(1).map(row).transpose()
}
