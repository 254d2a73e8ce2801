//! The tables of named heaps in a file.

use std::mem::take;

use super::error::require;
use super::read::{Tables, reserve, row_count};
use super::write::{ROWS_PER_CHUNK, Writer};
use super::{FileError, limits, schema};
use crate::model::heap::Block;
use crate::model::heaps::{GLOBAL, HeapChoice, Heaps, Misuse, MisuseKind, NamedHeap, Tag};
use crate::model::protobuf::Message;
use crate::model::stacks::StackId;

pub(super) fn write_choice(choice: HeapChoice) -> schema::HeapChoice {
    match choice {
        HeapChoice::One(id) | HeapChoice::Namesakes(id) => schema::HeapChoice {
            heap: Some(id.into()),
            with_namesakes: choice == HeapChoice::Namesakes(id),
        },
        HeapChoice::Nothing => schema::HeapChoice::default(),
    }
}

impl Writer {
    pub fn heaps(&mut self, heaps: &Heaps) -> Result<(), FileError> {
        limits::MISUSES.check(heaps.misuses.len())?;
        for heap in &heaps.list {
            let row = schema::Heap {
                id: heap.id.into(),
                name: self.string(Some(&heap.name))?,
                title: self.string(Some(&heap.title))?,
                file: self.string(heap.place.as_ref().map(|it| &*it.0))?,
                line: heap.place.as_ref().map_or(0, |it| it.1),
                cache_stack: heap.cache_stack.map(|it| it.0),
                used_bytes: heap.used_bytes,
                used_blocks: heap.used_blocks,
                cached_bytes: heap.cached_bytes,
            };
            self.make_room(row.encoded_len())?;
            self.pending.heaps.push(row);
        }
        for tags in heaps.tags.chunks(ROWS_PER_CHUNK) {
            self.pending.tagged_stacks = tags.iter().map(|tag| tag.stack.0).collect::<Vec<_>>();
            self.pending.stack_heaps = tags.iter().map(|tag| tag.heap.into()).collect::<Vec<_>>();
            self.flush()?;
        }
        for misuse in &heaps.misuses {
            let row = schema::Misuse {
                heap: misuse.heap.into(),
                kind: misuse.kind as u32,
                stack: misuse.stack.0,
                count: misuse.count,
            };
            self.make_room(row.encoded_len())?;
            self.pending.misuses.push(row);
        }
        for block in &heaps.lent {
            let row = schema::LentBlock {
                address: block.address,
                size: block.size,
                stack: block.stack.0,
                owner: block.owner,
                epoch: block.epoch,
                age_ticks: block.age_ticks,
            };
            self.make_room(row.encoded_len())?;
            self.pending.lent_blocks.push(row);
        }
        self.flush()
    }
}

impl Tables {
    pub fn add_heaps(&mut self, chunk: &mut schema::Chunk) -> Result<(), FileError> {
        for row in take(&mut chunk.heaps) {
            let previous = self.stacks.heaps.list.last().map_or(GLOBAL, |it| it.id);
            let id = u16::try_from(row.id).unwrap_or(GLOBAL);
            require(previous < id, "heaps are out of order")?;
            limits::LIVE_BYTES.check(row.used_bytes.saturating_add(row.cached_bytes))?;
            let heap = NamedHeap {
                id,
                name: self.string(row.name)?.unwrap_or_default(),
                title: self.string(row.title)?.unwrap_or_default(),
                place: self.string(row.file)?.map(|file| (file, row.line)),
                cache_stack: row.cache_stack.map(|it| self.stack(it)).transpose()?,
                used_bytes: row.used_bytes,
                used_blocks: row.used_blocks,
                cached_bytes: row.cached_bytes,
                frees_one_by_one: false,
            };
            self.stacks.heaps.list.push(heap);
        }
        row_count(&[chunk.tagged_stacks.len(), chunk.stack_heaps.len()])?;
        for (&stack, &heap) in chunk.tagged_stacks.iter().zip(&chunk.stack_heaps) {
            let (stack, heap) = (self.stack(stack)?, self.heap(heap)?);
            let tags = &mut self.stacks.heaps.tags;
            let previous = tags.last().map_or(StackId::EMPTY, |it| it.stack);
            require(previous < stack, "the stacks of heaps are out of order")?;
            reserve(tags, 1, limits::NODES)?;
            tags.push(Tag {
                stack,
                heap,
                type_name: None,
            });
        }
        reserve(
            &mut self.stacks.heaps.misuses,
            chunk.misuses.len(),
            limits::MISUSES,
        )?;
        for row in &chunk.misuses {
            let (heap, stack, count) = (self.heap(row.heap)?, self.stack(row.stack)?, row.count);
            // A later version may know more kinds.
            if let Some(&kind) = MisuseKind::ALL.get(row.kind as usize) {
                self.stacks.heaps.misuses.push(Misuse {
                    heap,
                    kind,
                    stack,
                    count,
                });
            }
        }
        reserve(
            &mut self.stacks.heaps.lent,
            chunk.lent_blocks.len(),
            limits::BLOCKS,
        )?;
        for row in &chunk.lent_blocks {
            let block = Block {
                address: row.address,
                size: row.size,
                stack: self.stack(row.stack)?,
                owner: row.owner,
                epoch: row.epoch,
                age_ticks: row.age_ticks,
            };
            let previous = self.stacks.heaps.lent.last().map_or(0, |it| it.address);
            require(previous <= block.address, "blocks are out of order")?;
            require(
                (row.owner as usize) < self.owners.len(),
                "a block's owner is missing",
            )?;
            self.lent_bytes = self.lent_bytes.saturating_add(row.size);
            limits::LIVE_BYTES.check(self.lent_bytes)?;
            self.stacks.heaps.lent.push(block);
        }
        Ok(())
    }

    pub fn read_choice(&self, row: &schema::HeapChoice) -> Result<HeapChoice, FileError> {
        Ok(match row.heap {
            None => HeapChoice::Nothing,
            Some(0) => HeapChoice::One(GLOBAL),
            Some(id) if row.with_namesakes => HeapChoice::Namesakes(self.heap(id)?),
            Some(id) => HeapChoice::One(self.heap(id)?),
        })
    }

    fn stack(&self, id: u32) -> Result<StackId, FileError> {
        require(
            (id as usize) < self.stacks.nodes.len(),
            "a stack is missing",
        )?;
        Ok(StackId(id))
    }

    fn heap(&self, id: u32) -> Result<u16, FileError> {
        let heap = u16::try_from(id)
            .ok()
            .and_then(|id| self.stacks.heaps.get(id));
        heap.map(|it| it.id)
            .ok_or(FileError::Corrupt("a heap is missing"))
    }
}
