//! One value in the frozen memory: its variant, and its variables if it is a future.

use std::collections::HashSet;

use heaplens_common::toolchain::futures::coroutine;

use crate::debuginfo::typing::program::{Die, Field, Kind, Type, Variant};
use crate::debuginfo::typing::trace::Tracer;
use crate::debuginfo::typing::trace::pages::size_mask;

/// How many locks and cells a field of a library's may be in.
const MAX_WRAPPERS: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Value {
    pub die: Die,
    pub address: u64,
}

impl Value {
    /// A field of the value at `base`.
    pub fn of(field: &Field, base: u64) -> Self {
        Self {
            die: field.die,
            address: base.wrapping_add(field.offset),
        }
    }
}

/// What one state of an async function or block keeps.
pub(super) struct Saved {
    pub fields: Vec<Field>,
    /// Of several variables with one name, the debug info describes only the first.
    pub is_complete: bool,
}

fn last_segment(of: &Type) -> &str {
    of.path().rsplit("::").next().unwrap_or_default()
}

/// Whether it is the state machine of an async function or block.
pub(super) fn is_coroutine(of: &Type) -> bool {
    matches!(of.kind, Kind::Enum { .. }) && last_segment(of).starts_with(coroutine::ANY)
}

pub(super) fn is_async_function(of: &Type) -> bool {
    last_segment(of).starts_with(coroutine::OF_FUNCTION)
}

pub(super) fn variants(of: &Type) -> &[Variant] {
    match &of.kind {
        Kind::Enum { variants, .. } => variants,
        _ => &[],
    }
}

impl Tracer<'_, '_> {
    /// 0 where memory cannot be read.
    pub(super) fn integer(&mut self, address: u64, size: u64) -> u64 {
        self.pages.window(address, size).read(address, size)
    }

    pub(super) fn is_code(&self, address: u64) -> bool {
        let mut modules = self.areas.modules.iter();
        modules.any(|module| module.has_code_at(address))
    }

    /// The variant that the enum at `address` is in, and its index.
    pub(super) fn variant<'t>(
        &mut self,
        of: &'t Type,
        address: u64,
    ) -> Option<(usize, &'t Variant)> {
        let Kind::Enum { tag, variants } = &of.kind else {
            return None;
        };
        let Some(tag) = tag else {
            return (variants.len() == 1).then(|| (0, &variants[0]));
        };
        let size = self.type_of(tag.die).size.clamp(1, 8);
        let value = self.integer(address.wrapping_add(tag.offset), size);
        let has_value = |variant: &Variant| {
            variant
                .tag
                .is_some_and(|tag| tag & size_mask(size) == value)
        };
        let index = variants.iter().position(has_value);
        let index = index.or_else(|| variants.iter().position(|variant| variant.tag.is_none()))?;
        Some((index, &variants[index]))
    }

    /// Every state lists the arguments or captures last, and may give them the place of a variable
    /// of the same name. A function has moved its arguments to variables once it has started.
    pub(super) fn saved(&mut self, of: &Type, state: usize) -> Saved {
        let mut fields_of = |state: usize| match variants(of).get(state) {
            Some(variant) => self.type_of(variant.fields.die).fields.clone(),
            None => Vec::new(),
        };
        let (mut fields, captures) = (fields_of(state), fields_of(coroutine::RETURNED));
        let own = fields.len().saturating_sub(captures.len());
        let name = |field: &Field| field.name;
        let ends_with_captures = fields[own..].iter().map(name).eq(captures.iter().map(name));
        if ends_with_captures {
            fields.truncate(own);
            if state == coroutine::NOT_STARTED || !is_async_function(of) {
                fields.extend(captures);
            }
        }
        let mut places = HashSet::new();
        let are_distinct = fields
            .iter()
            .all(|field| places.insert((field.name, field.offset)));
        Saved {
            is_complete: ends_with_captures && are_distinct,
            fields,
        }
    }

    /// The outermost field of this name at any depth of structs, with its offset in the whole.
    pub(super) fn nested_field(&mut self, die: Die, name: &str) -> Option<Field> {
        let mut level = self.type_of(die).fields.clone();
        for _ in 0..MAX_WRAPPERS {
            if let Some(&found) = level.iter().find(|field| field.name == name) {
                return Some(found);
            }
            for outer in std::mem::take(&mut level) {
                level.extend(self.type_of(outer.die).fields.iter().map(|field| Field {
                    offset: outer.offset + field.offset,
                    ..*field
                }));
            }
        }
        None
    }
}
