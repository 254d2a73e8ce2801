//! Where the address map cannot be read.

use heaplens_analysis::model::address_map::Region;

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
