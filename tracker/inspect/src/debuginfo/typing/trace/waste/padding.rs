//! The gaps that alignment leaves in structs and tuples.

use heaplens_analysis::model::waste::{Cause, WasteKind};

use super::Found;
use crate::debuginfo::typing::program::{Die, Kind};
use crate::debuginfo::typing::trace::Tracer;
use crate::debuginfo::typing::trace::walk_plans::{MAX_DEPTH, is_hidden};
use crate::debuginfo::typing::type_name::short;

/// No primitive needs more, so a type that has more was padded on purpose, as to a cache line.
const MAX_NATURAL_ALIGNMENT: u64 = 16;

impl Tracer<'_, '_> {
    pub(super) fn add_padding(&mut self, found: &mut Found) {
        let mut known = vec![None; self.plans.contents.len()];
        for block in 0..self.blocks.len() {
            let Some(fill) = self.notes.fills[block] else {
                continue;
            };
            let padded = known[fill.contents.index()].get_or_insert_with(|| {
                let contents = *self.plans.contents(fill.contents);
                let (die, _) = contents.value?;
                let (of, bytes) = (self.type_of(die), self.padding_of(die, 0));
                // A block that is put together from parts has only the first as its value.
                (bytes > 0 && of.size == contents.stride).then(|| {
                    let cause = Cause {
                        subject: short(&of.name).into(),
                        size: of.size,
                        smaller_size: of.size - bytes,
                        ..Cause::of(WasteKind::Padding)
                    };
                    (found.causes.intern(&cause), bytes)
                })
            });
            if let Some((cause, bytes)) = *padded {
                found.add(block as u32, cause, bytes * fill.len, [fill.len; 2]);
            }
        }
    }

    /// Without that of enums, and of the types whose fields no program can change.
    fn padding_of(&mut self, die: Die, depth: u32) -> u64 {
        let of = self.type_of(die);
        if depth > MAX_DEPTH || of.align > MAX_NATURAL_ALIGNMENT {
            return 0;
        }
        let padding = match (&of.kind, of.target) {
            (&Kind::Array { len }, Some(element)) => len * self.padding_of(element, depth + 1),
            // A type without fields may stand for a foreign one.
            (Kind::Struct, _) if !of.fields.is_empty() => {
                let is_fixed = is_hidden(&of) || of.is_closure_or_future();
                let (mut own, mut inner) = (if is_fixed { 0 } else { of.size }, 0);
                for field in &of.fields {
                    let of_field = self.type_of(field.die);
                    own = match of_field.kind {
                        Kind::Opaque => 0,
                        _ => own.saturating_sub(of_field.size),
                    };
                    inner += self.padding_of(field.die, depth + 1);
                }
                own + inner
            }
            _ => 0,
        };
        padding.min(of.size)
    }
}
