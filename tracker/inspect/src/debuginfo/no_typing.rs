//! Takes the place of `typing` on the platforms that it does not support.

use heaplens_analysis::model::graph::Graph;
use heaplens_analysis::model::heap::HeapState;
use heaplens_analysis::model::image::{Memory, RootAreas, SelfCheckFailure};
use heaplens_analysis::model::stacks::{StackId, Stacks};
use heaplens_analysis::model::types::Types;

pub fn types_from_stacks(_: &Stacks, _: &[StackId]) -> Types {
    let advice = "types are known only on x86_64 Linux and Windows, and on aarch64 Linux and macOS";
    heaplens_recorder::record::own_memory(|| Types {
        advice: Some(advice.to_owned()),
        ..Types::default()
    })
}

pub fn trace(
    _: &HeapState,
    _: &RootAreas,
    _: &dyn Memory,
    _: bool,
) -> Result<(Types, Graph), SelfCheckFailure> {
    unreachable!("no process can be frozen on this platform")
}

pub struct FillLevels;

impl FillLevels {
    pub fn read(_: &HeapState, _: &RootAreas, _: &dyn Memory, _: &[bool]) -> Self {
        Self
    }

    pub fn have_risen_since(&self, _: &Self) -> bool {
        false
    }
}

#[cfg(target_os = "linux")]
pub(super) fn add_types(
    _: &mut heaplens_analysis::model::file::Stored,
    _: u64,
    _: &super::binary::Binary,
) {
}
