//! Which words of a future are no pointer in use, whatever they look like: padding, the fields of
//! other variants, and a small field that was written over a stale pointer.
//!
//! A future is copied from the stack with all of those, which often have the address of the task
//! that was spawned before it. Each live task would otherwise clear a whole row of stuck ones.

use std::collections::HashMap;
use std::sync::Arc;

use super::layouts::Parts;
use super::spawned::SpawnedTask;
use super::values::{Value, is_coroutine, variants};
use crate::debuginfo::typing::program::{Die, Kind, Type};
use crate::debuginfo::typing::trace::Tracer;

/// Only damaged debug info nests the values of one block more deeply.
const MAX_NESTING: usize = 1024;

/// A type, its variant if that has been read, and an offset in it.
type Place = (Die, Option<usize>, u64);

/// What the types alone say of a place.
#[derive(Clone)]
enum Use {
    Used,
    Unused,
    /// It depends on the variant of this enum, which starts so many bytes before the place.
    ByVariant(Die, Arc<Type>, u64),
}

#[derive(Default)]
pub(super) struct UnusedWords(HashMap<Place, Use>);

impl UnusedWords {
    /// Also true of the links by which its executor lists the task.
    pub fn is_unused_in_task(
        &mut self,
        tracer: &mut Tracer,
        task: &SpawnedTask,
        address: u64,
    ) -> bool {
        let (layout, start) = (&task.layout, tracer.blocks[task.block as usize].address);
        if layout
            .links
            .iter()
            .any(|link| link.contains(&(address - start)))
        {
            return true;
        }
        match layout.parts {
            _ if task.is_being_polled() => false,
            Parts::Tokio(_) => {
                let cell = Value {
                    die: layout.die,
                    address: start,
                };
                self.is_unused(tracer, cell, address)
            }
            // A task that has been cancelled may still have its future or its output.
            Parts::AsyncTask(_) if layout.stage.contains(&(address - start)) => {
                let stage = task.future.or(task.output);
                stage.is_some_and(|value| self.is_unused(tracer, value, address))
            }
            Parts::AsyncTask([header, schedule, ..]) => {
                let is_in_header = address - start < schedule.offset;
                let part = if is_in_header { header } else { schedule };
                self.is_unused(tracer, Value::of(&part, start), address)
            }
        }
    }

    /// `address` is in `value`, or past its end.
    pub fn is_unused(&mut self, tracer: &mut Tracer, value: Value, address: u64) -> bool {
        let mut place = (value.die, None, address - value.address);
        for _ in 0..MAX_NESTING {
            match self.0.entry(place).or_insert_with(|| use_of(tracer, place)) {
                Use::Used => return false,
                Use::Unused => return true,
                Use::ByVariant(die, of, offset) => match tracer.variant(of, address - *offset) {
                    Some((index, _)) => place = (*die, Some(index), *offset),
                    None => return false,
                },
            }
        }
        false
    }
}

fn use_of(tracer: &mut Tracer, (mut die, mut variant, mut offset): Place) -> Use {
    for _ in 0..MAX_NESTING {
        let of = tracer.type_of(die);
        let (fields, are_all_fields) = match (&of.kind, of.target, variant.take()) {
            (Kind::Opaque, ..) => return Use::Used,
            _ if offset >= of.size => return Use::Unused,
            (Kind::Enum { .. }, _, None) => return Use::ByVariant(die, of, offset),
            (_, _, Some(index)) if is_coroutine(&of) => {
                let saved = tracer.saved(&of, index);
                (saved.fields, saved.is_complete)
            }
            (_, _, Some(index)) => {
                let variant = tracer.type_of(variants(&of)[index].fields.die);
                (variant.fields.clone(), matches!(variant.kind, Kind::Struct))
            }
            // A type without fields may stand for a foreign one.
            (Kind::Struct, ..) => (of.fields.clone(), !of.fields.is_empty()),
            (Kind::Primitive(_) | Kind::Constants(_), ..) if of.size < 8 => return Use::Unused,
            // An array of bytes may store values of any type.
            (&Kind::Array { len }, Some(element), _) if of.size / len >= 8 => {
                (die, offset) = (element, offset % (of.size / len));
                continue;
            }
            _ => return Use::Used,
        };
        let covering = fields.iter().find(|field| {
            let inner = tracer.type_of(field.die);
            let is_unknown = matches!(inner.kind, Kind::Opaque);
            offset >= field.offset && (offset - field.offset < inner.size || is_unknown)
        });
        match covering {
            Some(field) => (die, offset) = (field.die, offset - field.offset),
            None if are_all_fields => return Use::Unused,
            None => return Use::Used,
        }
    }
    Use::Used
}
