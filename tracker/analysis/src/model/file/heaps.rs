//! The tables of named heaps in a file.

use super::columns::rows;
use super::error::require;
use super::read::{Tables, reserve};
use super::write::Writer;
use super::{FileError, limits, schema};
use crate::model::heap::Block;
use crate::model::heaps::{GLOBAL, HeapChoice, Heaps, Misuse, MisuseKind, NamedHeap, Tag};
use crate::model::stacks::StackId;

pub(super) fn write_choice(choice: HeapChoice) -> schema::HeapChoice {
    match choice {
        HeapChoice::One(id) | HeapChoice::SameName(id) => schema::HeapChoice {
            heap: Some(id.into()),
            by_name: choice == HeapChoice::SameName(id),
        },
        HeapChoice::Nothing => schema::HeapChoice::default(),
    }
}

impl Writer {
    pub fn heaps(&mut self, heaps: &Heaps) -> Result<(), FileError> {
        limits::MISUSES.check(heaps.misuses.len())?;
        for heap in &heaps.list {
            let row = schema::NamedHeap {
                id: heap.id.into(),
                name: self.string(Some(&heap.name))?,
                title: self.string(Some(&heap.title))?,
                file: self.string(heap.place.as_ref().map(|place| &*place.0))?,
                line: heap.place.as_ref().map_or(0, |place| place.1),
                cache_stack: heap.cache_stack.map(|stack| stack.0),
                used_bytes: heap.used_bytes,
                used_blocks: heap.used_blocks,
                cached_bytes: heap.cached_bytes,
            };
            self.push(row, |chunk| &mut chunk.heaps)?;
        }
        self.columns(&heaps.tags, |chunk, tags| {
            chunk.tagged_stacks = tags.iter().map(|tag| tag.stack.0).collect();
            chunk.stack_heaps = tags.iter().map(|tag| tag.heap.into()).collect();
        })?;
        for misuse in &heaps.misuses {
            let row = schema::Misuse {
                heap: misuse.heap.into(),
                kind: misuse.kind as u32,
                stack: misuse.stack.0,
                count: misuse.count,
            };
            self.push(row, |chunk| &mut chunk.misuses)?;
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
            self.push(row, |chunk| &mut chunk.lent_blocks)?;
        }
        self.flush()
    }
}

impl Tables {
    pub fn add_heaps(&mut self, chunk: &schema::Chunk) -> Result<(), FileError> {
        for row in &chunk.heaps {
            let previous = self.stacks.heaps.list.last().map_or(GLOBAL, |heap| heap.id);
            let id = u16::try_from(row.id).unwrap_or(GLOBAL);
            require(previous < id, "heaps are out of order")?;
            limits::LIVE_BYTES.check(row.used_bytes.saturating_add(row.cached_bytes))?;
            let heap = NamedHeap {
                id,
                name: self.text(row.name)?,
                title: self.text(row.title)?,
                place: self.string(row.file)?.map(|file| (file, row.line)),
                cache_stack: row.cache_stack.map(|id| self.stack(id)).transpose()?,
                used_bytes: row.used_bytes,
                used_blocks: row.used_blocks,
                cached_bytes: row.cached_bytes,
                frees_one_by_one: false,
            };
            self.stacks.heaps.list.push(heap);
        }
        for (&stack, &heap) in rows!(&chunk.tagged_stacks, &chunk.stack_heaps)? {
            let (stack, heap) = (self.stack(stack)?, self.heap(heap)?);
            let tags = &mut self.stacks.heaps.tags;
            let previous = tags.last().map_or(StackId::EMPTY, |tag| tag.stack);
            require(previous < stack, "the stacks of heaps are out of order")?;
            reserve(tags, 1, limits::NODES)?;
            tags.push(Tag {
                stack,
                heap,
                type_name: None,
            });
        }
        let misuses = &mut self.stacks.heaps.misuses;
        reserve(misuses, chunk.misuses.len(), limits::MISUSES)?;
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
        let lent = &mut self.stacks.heaps.lent;
        reserve(lent, chunk.lent_blocks.len(), limits::BLOCKS)?;
        for row in &chunk.lent_blocks {
            let block = Block {
                address: row.address,
                size: row.size,
                stack: self.stack(row.stack)?,
                owner: row.owner,
                epoch: row.epoch,
                age_ticks: row.age_ticks,
            };
            let lent = &mut self.stacks.heaps.lent;
            let previous = lent.last().map_or(0, |block| block.address);
            require(previous <= block.address, "blocks are out of order")?;
            let has_owner = (row.owner as usize) < self.owners.len();
            require(has_owner, "a block's owner is missing")?;
            self.lent_bytes = self.lent_bytes.saturating_add(row.size);
            limits::LIVE_BYTES.check(self.lent_bytes)?;
            lent.push(block);
        }
        Ok(())
    }

    pub fn read_choice(&self, row: &schema::HeapChoice) -> Result<HeapChoice, FileError> {
        Ok(match row.heap {
            None => HeapChoice::Nothing,
            Some(0) => HeapChoice::One(GLOBAL),
            Some(id) if row.by_name => HeapChoice::SameName(self.heap(id)?),
            Some(id) => HeapChoice::One(self.heap(id)?),
        })
    }

    fn stack(&self, id: u32) -> Result<StackId, FileError> {
        let exists = (id as usize) < self.stacks.nodes.len();
        require(exists, "a stack is missing")?;
        Ok(StackId(id))
    }

    fn heap(&self, id: u32) -> Result<u16, FileError> {
        u16::try_from(id)
            .ok()
            .filter(|&id| self.stacks.heaps.get(id).is_some())
            .ok_or(FileError::Corrupt("a heap is missing"))
    }
}
