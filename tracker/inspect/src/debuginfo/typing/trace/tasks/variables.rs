//! The blocks that the variables of a task point to.

use std::collections::HashSet;

use heaplens_analysis::model::graph::EdgeKind;
use heaplens_analysis::model::tasks::Variable;
use heaplens_common::toolchain::futures::coroutine;

use super::awaits::ChainReader;
use super::values::Value;
use crate::debuginfo::typing::program::{Die, Field};
use crate::debuginfo::typing::trace::walk::Walk;
use crate::debuginfo::typing::trace::walk_plans::field_label;
use crate::debuginfo::typing::type_name::short;

/// A variable that points to no block is listed only if it is this large.
const LARGE_BYTES: u64 = 256;

impl ChainReader<'_, '_, '_> {
    pub fn variable(&mut self, name: &str, die: Die) -> u32 {
        let of = self.tracer.type_of(die);
        let is_large = of.size >= LARGE_BYTES;
        self.variables.intern(&Variable {
            name: name.into(),
            type_name: short(&of.name).into(),
            inline_bytes: if is_large { of.size as u32 } else { 0 },
        })
    }

    /// Without temporaries and borrows, and without futures, which have variables of their own.
    pub fn variables_among(&mut self, fields: &[Field]) -> Vec<(u32, Field)> {
        let (mut variables, mut places) = (Vec::new(), HashSet::new());
        for field in fields {
            let of = self.tracer.type_of(field.die);
            let is_future = of.name.contains(coroutine::ANY) && self.may_have_future(field.die, 0);
            let is_borrow = of.name.starts_with('&') || of.name.is_empty();
            let is_listed =
                of.size >= 8 && !field.name.starts_with("__") && !is_borrow && !is_future;
            if is_listed && places.insert(field.offset) {
                let name = field_label(field.name);
                variables.push((self.variable(&name[1..], field.die), *field));
            }
        }
        variables
    }

    /// A block goes to the innermost variable that owns it, since an outer one may have been moved.
    pub fn holdings(&mut self, variables: &[(u32, Value)]) -> Vec<(u32, Option<u32>)> {
        let (mut holdings, mut pointers) = (Vec::new(), Vec::new());
        for &(variable, value) in variables.iter().rev() {
            let size = self.tracer.type_of(value.die).size;
            if self.variables.values[variable as usize].inline_bytes > 0 {
                holdings.push((variable, None));
                self.tracer.note_variable(variable, value.address, size);
            }
            let window = self.tracer.pages.window(value.address, size);
            let mut walk = Walk {
                is_local: true,
                raw_pointers: Some(Vec::new()),
                ..Walk::default()
            };
            for edge in (self.tracer).walk_variable(value.die, &window, value.address, &mut walk) {
                if edge.kind() <= EdgeKind::Raw {
                    pointers.push((edge.target, edge.kind(), variable));
                }
            }
        }
        pointers.sort_by_key(|&(block, kind, _)| (block, kind));
        pointers.dedup_by_key(|&mut (block, ..)| block);
        holdings.extend(
            pointers
                .iter()
                .map(|&(block, _, variable)| (variable, Some(block))),
        );
        holdings
    }
}
