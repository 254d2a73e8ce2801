//! Futures that are large because of one variable, which they keep across the `.await` that they
//! wait at. Boxing saves nothing there, so `variants` has no row for them.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use heaplens_analysis::model::tasks::Variable;
use heaplens_analysis::model::waste::{Cause, WasteKind, WasteSearch};

use super::Found;
use crate::debuginfo::typing::trace::Tracer;

/// A variable that takes up most of its block.
pub(super) struct LargeVariable {
    block: u32,
    /// Index into `Tasks::variables`.
    variable: u32,
}

impl Tracer<'_, '_> {
    pub fn note_variable(&mut self, variable: u32, address: u64, size: u64) {
        if self.plans.waste == WasteSearch::All
            && let Some(block) = self.index.find(address)
            && size > self.blocks[block as usize].size / 2
        {
            let large = LargeVariable { block, variable };
            self.notes.variables.push(large);
        }
    }

    /// It leaves out the blocks that have a row already, as for a large variant.
    pub(super) fn add_large_variables(&mut self, variables: &[Variable], found: &mut Found) {
        let large = &mut self.notes.variables;
        if large.is_empty() {
            return;
        }
        large.sort_by_key(|it| Reverse(variables[it.variable as usize].inline_bytes));
        let mut counted: HashSet<u32> = found.0.rows.iter().map(|row| row.block).collect();
        let mut causes = HashMap::new();
        for it in large.iter().filter(|it| counted.insert(it.block)) {
            let variable = &variables[it.variable as usize];
            let size = u64::from(variable.inline_bytes);
            let cause = *causes.entry(it.variable).or_insert_with(|| {
                found.cause(Cause {
                    subject: format!("{}: {}", variable.name, variable.type_name).into(),
                    size,
                    ..Cause::of(WasteKind::LargeFuture)
                })
            });
            found.add(it.block, cause, size, [1, 1]);
        }
    }
}
