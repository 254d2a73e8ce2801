//! Takes the place of `typing` on the platforms that it does not support.

use crate::model::graph::Graph;
use crate::model::heap::HeapState;
use crate::model::image::{Memory, Misread, RootAreas};
use crate::model::stacks::{StackId, Stacks};
use crate::model::types::Types;

pub(crate) fn types_from_stacks(_: &Stacks, _: &[StackId]) -> Types {
    let advice = "types are known only on Linux, on x86_64 and aarch64";
    crate::record::own_memory(|| Types {
        advice: Some(advice.to_owned()),
        ..Types::default()
    })
}

pub(crate) fn trace(
    _: &HeapState,
    _: &RootAreas,
    _: &dyn Memory,
    _: bool,
) -> Result<(Types, Graph), Misread> {
    unreachable!("no process can be frozen on this platform")
}

pub(crate) struct FillLevels;

impl FillLevels {
    pub fn read(_: &HeapState, _: &RootAreas, _: &dyn Memory, _: &[bool]) -> Self {
        Self
    }

    pub fn have_risen_since(&self, _: &Self) -> bool {
        false
    }
}

#[cfg(all(target_os = "linux", feature = "__viewer"))]
pub(super) fn add_types(_: &mut crate::model::file::Stored, _: u64, _: &super::binary::Binary) {}
