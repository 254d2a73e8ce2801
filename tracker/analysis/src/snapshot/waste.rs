//! The waste of a snapshot.

use super::SnapshotData;
use crate::model::waste::{Unused, Waste, WasteGroup};
use crate::waste;

impl SnapshotData {
    /// Of the blocks of `whole`. `None` without references, or if it was not looked for.
    pub fn waste(&self) -> Option<&Waste> {
        self.graph()?.details.waste.as_ref()
    }

    /// Of the listed blocks, largest first.
    pub fn waste_groups(&self) -> &[WasteGroup] {
        let find = || {
            let (waste, view, holders) = (self.waste()?, self.view()?, self.holders()?);
            let fields = |blocks: &[u32]| self.users_fields(view, blocks);
            Some(waste::groups(waste, view, holders, fields))
        };
        let (host, cache) = (self.host(), &self.0.cache);
        cache
            .waste_groups
            .get_or(host, || find().unwrap_or_default())
    }

    /// What is unused in and below a holder, if that is notable.
    pub(crate) fn unused_below(&self, holder: u32, is_growing: bool) -> Option<Unused> {
        waste::unused_below(self.waste()?, self.weighted_holders()?, holder, is_growing)
    }
}
