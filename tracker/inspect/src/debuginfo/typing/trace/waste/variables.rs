//! Futures that are large because of one variable, which they keep across the `.await` that they
//! wait at. Boxing saves nothing there, so `variants` has no row for them.

use std::collections::BTreeMap;

use heaplens_analysis::model::tasks::Variable;
use heaplens_analysis::model::waste::{Cause, WasteKind, WasteSearch};

use super::Found;
use crate::debuginfo::typing::trace::Tracer;

/// A variable that takes up over a third of its block. Not a half, since a future has an argument twice.
pub(super) struct LargeVariable {
    block: u32,
    /// Index into `Tasks::variables`.
    variable: u32,
}

impl Tracer<'_, '_> {
    pub fn note_variable(&mut self, variable: u32, address: u64, size: u64) {
        if self.plans.waste == WasteSearch::All
            && let Some(block) = self.index.find(address)
            && size > self.blocks[block as usize].size / 3
        {
            let large = LargeVariable { block, variable };
            self.notes.variables.push(large);
        }
    }

    /// Less the other rows of its block, which may be about the same bytes.
    pub(super) fn add_large_variables(&mut self, variables: &[Variable], found: &mut Found) {
        // For each block, its largest variable and the bytes of that which are in no row.
        let mut largest = BTreeMap::<u32, (u64, u32)>::new();
        for &LargeVariable { block, variable } in &self.notes.variables {
            let size = u64::from(variables[variable as usize].inline_bytes);
            let known = largest.entry(block).or_default();
            *known = (size, variable).max(*known);
        }
        for row in &found.rows {
            if let Some((bytes, _)) = largest.get_mut(&row.block) {
                let kind = found.causes.values[row.cause as usize].kind;
                let is_to_be_boxed = kind == WasteKind::LargeFuture && row.amount.part > 0;
                *bytes = bytes.saturating_sub(if is_to_be_boxed {
                    *bytes
                } else {
                    row.amount.bytes
                });
            }
        }
        let mut causes = BTreeMap::new();
        for (block, (bytes, index)) in largest.into_iter().filter(|(_, (bytes, _))| *bytes > 0) {
            let cause = *causes.entry(index).or_insert_with(|| {
                let variable = &variables[index as usize];
                found.causes.intern(&Cause {
                    subject: format!("{}: {}", variable.name, variable.type_name).into(),
                    size: variable.inline_bytes.into(),
                    ..Cause::of(WasteKind::LargeFuture)
                })
            });
            found.add(block, cause, bytes, [1, 1]);
        }
    }
}
