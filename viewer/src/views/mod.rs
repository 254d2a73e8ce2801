//! The views of `show` that list types or single blocks, as text and as JSON.

mod json;
mod text;

use std::cmp::Reverse;

use heaplens_analysis::graph::best_paths::Hold;
use heaplens_analysis::graph::paths::{self, HeldBlocks};
use heaplens_analysis::graph::references::{self, Referent};
use heaplens_analysis::model::heap::{Block, Thread};
use heaplens_analysis::model::types::BlockType;
use heaplens_analysis::snapshot::{OutOfMemory, SnapshotData};
use heaplens_analysis::types::TypeUsage;

#[derive(Clone, Copy, PartialEq)]
pub enum View {
    /// Types with their stacks, and the generations.
    Types,
    /// Single blocks.
    Instances,
    /// Types with what holds them and what they refer to.
    Paths,
}

/// The types of a snapshot whose name contains a text, largest first.
pub struct Selection<'a> {
    snapshot: &'a SnapshotData,
    filter: &'a str,
    types: Vec<&'a TypeUsage>,
}

impl<'a> Selection<'a> {
    pub fn new(snapshot: &'a SnapshotData, filter: &'a str) -> Result<Self, OutOfMemory> {
        snapshot.require_memory()?;
        let types = snapshot.by_type(None).iter();
        Ok(Self {
            snapshot,
            filter,
            types: types.filter(|ty| ty.name.contains(filter)).collect(),
        })
    }

    fn blocks_of(&self, types: &[&TypeUsage]) -> impl Iterator<Item = Instance<'a>> {
        let (snapshot, kinds) = (self.snapshot, self.snapshot.kinds());
        let mut is_wanted = vec![false; kinds.count()];
        for ty in types {
            is_wanted[ty.kind as usize] = true;
        }
        (0..snapshot.state().blocks.len())
            .map(|index| Instance::new(snapshot, snapshot.node(index)))
            .filter(move |instance| is_wanted[kinds.of(instance.ty, instance.block.stack) as usize])
    }

    /// The blocks of the selected types, those that retain the most first.
    fn instances(&self) -> Vec<Instance<'a>> {
        let mut all: Vec<_> = self.blocks_of(&self.types).collect();
        all.sort_by_key(|one| Reverse(one.retained_bytes().unwrap_or(one.block.size)));
        all
    }

    fn retained_bytes(&self, ty: &TypeUsage) -> Option<u64> {
        Some(self.snapshot.retained_by_kind(None)?[ty.kind as usize])
    }

    /// The paths to root of a type's blocks, and what those blocks refer to.
    fn neighbours(&self, ty: &TypeUsage) -> (Vec<HeldBlocks>, Vec<Referent<'a>>) {
        let types = [ty];
        let nodes = || self.blocks_of(&types).map(|instance| instance.node);
        let paths = self.snapshot.merged_paths(nodes());
        let view = self.snapshot.view();
        let referents = view.map(|view| references::merged(view, nodes()));
        (paths, referents.unwrap_or_default())
    }
}

/// One block.
struct Instance<'a> {
    snapshot: &'a SnapshotData,
    /// Its index in the whole snapshot, of which `snapshot` may be a part.
    node: u32,
    block: &'a Block,
    ty: BlockType,
}

impl<'a> Instance<'a> {
    fn new(snapshot: &'a SnapshotData, node: u32) -> Self {
        let block = &snapshot.whole().state().blocks[node as usize];
        let ty = snapshot.block_types().of_block(node as usize, block);
        Self {
            snapshot,
            node,
            block,
            ty,
        }
    }

    fn type_name(&self) -> Option<&'a str> {
        Some(self.snapshot.block_types().name(self.ty)?)
    }

    fn thread(&self) -> Option<&'a Thread> {
        let heap = self.snapshot.state();
        let id = heap.owners[self.block.owner as usize].thread;
        heap.threads.iter().find(|thread| thread.id == id)
    }

    fn scope_name(&self) -> Option<&'a str> {
        let heap = self.snapshot.state();
        heap.scope_name(heap.owners[self.block.owner as usize].scope)
    }

    fn preview(&self) -> Option<&'a str> {
        self.snapshot.graph()?;
        self.snapshot.block_types().preview(self.node as usize)
    }

    fn retained_bytes(&self) -> Option<u64> {
        Some(self.snapshot.retention()?.bytes[self.node as usize])
    }

    fn path_to_root(&self) -> Option<HeldBlocks> {
        paths::of_block(self.snapshot.view()?, self.node)
    }

    /// Whether it is held or lost. `None` without references, or if they cannot prove a loss.
    fn hold(&self) -> Option<Hold> {
        let hold = self.snapshot.best_paths()?.of_block[self.node as usize].hold;
        (matches!(hold, Hold::Root | Hold::StackWord) || self.snapshot.proves_loss())
            .then_some(hold)
    }
}
