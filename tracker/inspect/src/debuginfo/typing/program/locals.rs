//! The variables that are in scope at a code address.

use std::sync::Arc;

use gimli::{Encoding, Expression};

use super::units::{Entry, Unit};
use super::{Call, Die, Program, Reader};

#[derive(Default)]
pub struct Scope {
    pub frame_base: Option<LocationExpr>,
    /// The latest declared first, as it is the likeliest to still own a value that was moved.
    pub locals: Vec<Local>,
}

pub struct Local {
    pub name: &'static str,
    pub die: Die,
    /// `None` if it is optimised out.
    pub location: Option<LocationExpr>,
    /// Index into the calls at the address.
    pub call: usize,
}

/// A DWARF expression.
#[derive(Clone, Copy)]
pub struct LocationExpr(pub Expression<Reader>, pub Encoding);

impl Program<'_> {
    /// `probe` is an address in the file.
    pub fn scope_at(&mut self, probe: u64) -> Arc<Scope> {
        if let Some(known) = self.parsed.scopes.get(&probe) {
            return Arc::clone(known);
        }
        let scope = Arc::new(self.read_scope(probe).unwrap_or_default());
        self.parsed.scopes.insert(probe, Arc::clone(&scope));
        scope
    }

    /// Whether a function has parameters, and keeps each in one slot of its frame throughout, as
    /// unoptimised code does.
    pub fn spills_parameters(&mut self, call: &Call) -> bool {
        let Some((unit, function)) = call.die.and_then(|die| self.entry(die)) else {
            return false;
        };
        let mut parameters = unit.children(&function);
        parameters.retain(|child| child.tag() == gimli::DW_TAG_formal_parameter);
        let is_spilled = |parameter: &Entry| {
            let location = parameter.attr(gimli::DW_AT_location);
            let expression = location.and_then(|location| location.exprloc_value());
            expression.is_some_and(|expression| expression.0.first() == Some(&gimli::DW_OP_fbreg.0))
        };
        !parameters.is_empty() && parameters.iter().all(is_spilled)
    }

    fn read_scope(&mut self, probe: u64) -> Option<Scope> {
        let calls = self.calls_at(probe);
        let (unit, function) = self.entry(calls.last()?.die?)?;
        let (_, _, probe) = self.binary()?.part_with_code(probe)?;
        let mut scope = Scope {
            frame_base: expression_at(&unit, &function, gimli::DW_AT_frame_base, probe),
            locals: Vec::new(),
        };
        let mut open = vec![(function, calls.len() - 1)];
        while let Some((parent, call)) = open.pop() {
            for child in unit.children(&parent) {
                match child.tag() {
                    gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => {
                        let local = self.read_local(&unit, &child, probe, call);
                        scope.locals.extend(local);
                    }
                    gimli::DW_TAG_lexical_block if covers(&unit, &child, probe) => {
                        open.push((child, call));
                    }
                    gimli::DW_TAG_inlined_subroutine if covers(&unit, &child, probe) => {
                        open.push((child, call.saturating_sub(1)));
                    }
                    _ => {}
                }
            }
        }
        scope.locals.reverse();
        Some(scope)
    }

    fn read_local(&mut self, unit: &Unit, entry: &Entry, probe: u64, call: usize) -> Option<Local> {
        let chain = self.with_origins(unit.die(entry.offset()));
        let (declared_in, declaration) = chain.last()?;
        let name = declared_in.text(declaration, gimli::DW_AT_name);
        Some(Local {
            name: name.unwrap_or("_"),
            die: self.reference(declared_in, declaration, gimli::DW_AT_type)?,
            location: expression_at(unit, entry, gimli::DW_AT_location, probe),
            call,
        })
    }
}

fn covers(unit: &Unit, entry: &Entry, probe: u64) -> bool {
    let Ok(mut ranges) = unit.gimli().die_ranges(entry) else {
        return false;
    };
    std::iter::from_fn(|| ranges.next().ok()?).any(|range| contains(range, probe))
}

fn contains(range: gimli::Range, probe: u64) -> bool {
    (range.begin..range.end).contains(&probe)
}

fn expression_at(
    unit: &Unit,
    entry: &Entry,
    name: gimli::DwAt,
    probe: u64,
) -> Option<LocationExpr> {
    let value = entry.attr_value(name)?;
    let expression = value.exprloc_value().or_else(|| {
        let mut list = unit.gimli().attr_locations(value).ok()??;
        let mut entries = std::iter::from_fn(|| list.next().ok()?);
        Some(entries.find(|entry| contains(entry.range, probe))?.data)
    })?;
    Some(LocationExpr(expression, unit.gimli().encoding()))
}
