//! Where the address map cannot be read.

use heaplens_analysis::model::address_map::{Region, ResidentBlock};
use heaplens_analysis::model::heap::Block;

use super::{HeapTotals, ObservedProcess};

pub(super) struct AddressMap {
    pub count: u64,
}

impl AddressMap {
    pub fn read(_: &ObservedProcess) -> Option<Self> {
        None
    }

    pub fn regions(self, _: Option<&HeapTotals>) -> Vec<Region> {
        Vec::new()
    }
}

pub(super) fn large_blocks(_: &[Block]) -> Vec<ResidentBlock> {
    Vec::new()
}
