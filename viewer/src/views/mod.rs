//! The views of `show`, as text and as JSON. Text that the library prints too is in its `export`.

mod json;
pub mod peak_and_churn;
mod text;
pub mod waste;

use std::cmp::Reverse;

use heaplens_analysis::graph::paths::HeldBlocks;
use heaplens_analysis::graph::references::{self, Referent};
use heaplens_analysis::snapshot::{InstanceData, OutOfMemory, SnapshotData};
use heaplens_analysis::types::TypeUsage;

pub use self::json::tasks_json;

/// What is listed of a [`Selection`].
#[derive(Clone, Copy, PartialEq)]
pub enum Rows {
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

    fn blocks_of(&self, types: &[&TypeUsage]) -> impl Iterator<Item = InstanceData<'a>> {
        let mut is_wanted = vec![false; self.snapshot.kinds().count()];
        for ty in types {
            is_wanted[ty.kind as usize] = true;
        }
        let all = self.snapshot.instances();
        all.filter(move |instance| is_wanted[instance.kind() as usize])
    }

    /// The blocks of the selected types, those that retain the most first.
    fn instances(&self) -> Vec<InstanceData<'a>> {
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
