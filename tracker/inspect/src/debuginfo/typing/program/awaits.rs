//! Where an `.await` is in the source.

use std::sync::Arc;

use heaplens_common::toolchain::futures::coroutine;

use super::units::{Entry, Unit};
use super::{Die, Kind, Program, SourceLine, Type};

impl Program<'_> {
    /// Where the async function or block `of` is in the state with this index.
    ///
    /// The state of an `.await` in a macro, such as `select!`, has a line of the macro's definition.
    /// The variable for the awaited future, in the function's body, has that of the macro's call.
    pub fn line_of_state(&mut self, of: &Type, index: usize) -> Option<SourceLine> {
        let Kind::Enum { variants, .. } = &of.kind else {
            return None;
        };
        let variant = variants.get(index)?;
        if let Some(known) = self.parsed.await_lines.get(&variant.declaration) {
            return known.clone();
        }
        let start = self.declared_at(variants[coroutine::NOT_STARTED].declaration);
        let mut line = self.declared_at(variant.declaration);
        if line.as_ref().map(|place| &place.0) != start.as_ref().map(|place| &place.0) {
            let awaited = self.type_of(variant.fields.die).field(coroutine::AWAITED);
            let in_body = awaited.and_then(|field| self.line_in_body(of, field.die));
            line = in_body.or(start);
        }
        (self.parsed.await_lines).insert(variant.declaration, line.clone());
        line
    }

    /// `None` unless a future of the type `awaited` is awaited at just one line.
    fn line_in_body(&mut self, of: &Type, awaited: Die) -> Option<SourceLine> {
        let (module, _) = of.path().rsplit_once("::")?;
        let body = of.name[module.len() + "::".len()..].replacen("_env#", "#", 1);
        let awaited = self.type_of(awaited);
        for index in 0..self.units().slots.len() {
            let Some(unit) = self.unit(index).filter(|unit| unit.is_rust()) else {
                continue;
            };
            let mut lines = Vec::new();
            for function in unit.entries_named(module, &body) {
                for (variable, die) in self.awaited_in(&unit, function) {
                    if self.type_of(die).name == awaited.name {
                        lines.extend(self.declared_at(variable));
                    }
                }
            }
            lines.dedup();
            if !lines.is_empty() {
                return lines.pop().filter(|_| lines.is_empty());
            }
        }
        None
    }

    /// The variables of a function for the futures that it awaits, each with its type.
    fn awaited_in(&mut self, unit: &Arc<Unit>, function: Entry) -> Vec<(Die, Die)> {
        let (mut open, mut found) = (vec![function], Vec::new());
        while let Some(scope) = open.pop() {
            for child in unit.children(&scope) {
                if child.tag() == gimli::DW_TAG_lexical_block {
                    open.push(child);
                } else if unit.text(&child, gimli::DW_AT_name) == Some(coroutine::AWAITED) {
                    let die = self.reference(unit, &child, gimli::DW_AT_type);
                    found.extend(die.map(|die| (unit.die(child.offset()), die)));
                }
            }
        }
        found
    }
}
