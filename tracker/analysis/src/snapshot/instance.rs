//! One block of a snapshot, with what the analyses say of it.

use super::SnapshotData;
use crate::graph::best_paths::Reachability;
use crate::graph::paths::{self, HeldBlocks};
use crate::model::heap::{Block, Thread};
use crate::model::types::BlockType;

/// What `heaplens::Instance` and the command line read.
#[derive(Clone, Copy)]
pub struct InstanceData<'a> {
    pub snapshot: &'a SnapshotData,
    /// Its index in the whole snapshot, of which `snapshot` may be a part.
    pub node: u32,
    pub block: &'a Block,
}

impl SnapshotData {
    pub fn instances(&self) -> impl ExactSizeIterator<Item = InstanceData<'_>> + Clone {
        (0..self.state().blocks.len()).map(|index| InstanceData::new(self, self.node(index)))
    }
}

impl<'a> InstanceData<'a> {
    pub fn new(snapshot: &'a SnapshotData, node: u32) -> Self {
        Self {
            snapshot,
            node,
            block: &snapshot.whole().state().blocks[node as usize],
        }
    }

    pub fn block_type(&self) -> BlockType {
        let types = self.snapshot.block_types();
        types.of_block(self.node as usize, self.block)
    }

    pub fn kind(&self) -> u32 {
        let kinds = self.snapshot.kinds();
        kinds.of(self.block_type(), self.block.stack)
    }

    pub fn type_name(&self) -> Option<&'a str> {
        Some(self.snapshot.block_types().name(self.block_type())?)
    }

    pub fn snapshots_survived(&self) -> u64 {
        let now = self.snapshot.state().moment.epoch;
        now.saturating_sub(self.block.epoch).into()
    }

    pub fn thread(&self) -> Option<&'a Thread> {
        let heap = self.snapshot.state();
        Thread::with_id(&heap.threads, heap.owners[self.block.owner as usize].thread)
    }

    pub fn scope_name(&self) -> Option<&'a str> {
        let heap = self.snapshot.state();
        heap.scope_name(heap.owners[self.block.owner as usize].scope)
    }

    pub fn preview(&self) -> Option<&'a str> {
        self.snapshot.graph()?;
        self.snapshot.block_types().preview(self.node as usize)
    }

    pub fn retained_bytes(&self) -> Option<u64> {
        Some(self.snapshot.retention()?.bytes[self.node as usize])
    }

    pub fn path_to_root(&self) -> Option<HeldBlocks> {
        paths::of_block(self.snapshot.view()?, self.node)
    }

    /// `None` without references, or if they cannot prove a loss.
    pub fn reachability(&self) -> Option<Reachability> {
        let found = self.snapshot.best_paths()?.of_block[self.node as usize].reachability;
        (found.is_reachable() || self.snapshot.proves_loss()).then_some(found)
    }

    pub fn is_lost(&self) -> Option<bool> {
        Some(!self.reachability()?.is_reachable())
    }
}
