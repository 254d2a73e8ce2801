//! What the type of a value says of one of its words. Padding, the fields of other variants, and a
//! small field that was written over a stale pointer are no pointer, whatever they look like.
//!
//! A future or a channel is copied from the stack with all of those, which often have the address of
//! the one that was made before it. One live task would otherwise clear a whole row of stuck ones.

use std::collections::HashMap;
use std::sync::Arc;

use heaplens_common::toolchain::futures::{coroutine, oneshot};
use heaplens_common::toolchain::types::Known;

use super::layouts::Parts;
use super::spawned::SpawnedTask;
use super::values::{Value, is_coroutine, variants};
use crate::debuginfo::typing::program::{Die, Kind, Type};
use crate::debuginfo::typing::trace::Tracer;

/// Only damaged debug info nests the values of one block more deeply.
const MAX_NESTING: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WordUse {
    Unused,
    Possible,
    /// It is part of a `Waker` that cannot have been moved away, and so is a counted reference.
    Waker,
}

/// A type, its variant if that has been read, and an offset in it.
type Place = (Die, Option<usize>, u64);

/// What the types alone say of a place.
enum Rule {
    Always(WordUse),
    /// It depends on the variant of this enum, which starts so many bytes before the place.
    ByVariant(Die, Arc<Type>, u64),
    /// It is in a waker if `bit` is set in another word, whose distance wraps around.
    ByBit {
        distance: u64,
        bit: u64,
    },
}

/// Each rule, and whether the way to it leads through a value that may have been moved away.
#[derive(Default)]
pub(super) struct WordUses(HashMap<Place, (Rule, bool)>);

impl WordUses {
    /// The links by which its executor lists the task count as unused.
    pub fn in_task(&mut self, tracer: &mut Tracer, task: &SpawnedTask, address: u64) -> WordUse {
        let (layout, start) = (&task.layout, tracer.blocks[task.block as usize].address);
        let offset = address - start;
        if layout.links.iter().any(|link| link.contains(&offset)) {
            return WordUse::Unused;
        }
        let value = match layout.parts {
            _ if task.is_being_polled() => None,
            Parts::Tokio(_) => Some(Value {
                die: layout.die,
                address: start,
            }),
            // A task that has been cancelled may still have its future or its output.
            Parts::AsyncTask(_) if layout.stage.contains(&offset) => task.future.or(task.output),
            Parts::AsyncTask([header, schedule, ..]) if offset < schedule.offset => {
                Some(Value::of(&header, start))
            }
            Parts::AsyncTask([_, schedule, ..]) => Some(Value::of(&schedule, start)),
        };
        value.map_or(WordUse::Possible, |value| {
            self.in_value(tracer, value, address)
        })
    }

    /// `address` is in the block of `value`.
    pub fn in_value(&mut self, tracer: &mut Tracer, value: Value, address: u64) -> WordUse {
        let mut place = (value.die, None, address.wrapping_sub(value.address));
        let mut may_be_moved = false;
        for _ in 0..MAX_NESTING {
            let (rule, is_movable) = self.0.entry(place).or_insert_with(|| {
                let mut is_movable = false;
                (rule_of(tracer, place, &mut is_movable), is_movable)
            });
            may_be_moved |= *is_movable;
            let usage = match *rule {
                Rule::Always(usage) => usage,
                Rule::ByBit { distance, bit } => {
                    match tracer.integer(address.wrapping_add(distance), 8) & bit {
                        0 => WordUse::Unused,
                        _ => WordUse::Waker,
                    }
                }
                Rule::ByVariant(die, ref of, offset) => {
                    match tracer.variant(of, address - offset) {
                        Some((index, _)) => {
                            place = (die, Some(index), offset);
                            continue;
                        }
                        None => WordUse::Possible,
                    }
                }
            };
            return match usage {
                WordUse::Waker if may_be_moved => WordUse::Possible,
                usage => usage,
            };
        }
        WordUse::Possible
    }
}

fn rule_of(tracer: &mut Tracer, place: Place, is_movable: &mut bool) -> Rule {
    let (mut die, mut variant, mut offset) = place;
    for _ in 0..MAX_NESTING {
        let of = tracer.type_of(die);
        let known = Known::of(&of.name);
        let (fields, are_all_fields) = match (&of.kind, of.target, variant.take()) {
            (Kind::Opaque, ..) => break,
            _ if offset >= of.size => return Rule::Always(WordUse::Unused),
            _ if known == Some(Known::Waker) => return Rule::Always(WordUse::Waker),
            (Kind::Enum { .. }, _, None) => return Rule::ByVariant(die, of, offset),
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
            (Kind::Primitive(_) | Kind::Constants(_), ..) if of.size < 8 => {
                return Rule::Always(WordUse::Unused);
            }
            // An array of bytes may store values of any type.
            (&Kind::Array { len }, Some(element), _) if of.size / len >= 8 => {
                (die, offset) = (element, offset % (of.size / len));
                continue;
            }
            _ => break,
        };
        let covering = fields.iter().find(|field| {
            let inner = tracer.type_of(field.die);
            let is_unknown = matches!(inner.kind, Kind::Opaque);
            offset >= field.offset && (offset - field.offset < inner.size || is_unknown)
        });
        let field = match covering {
            Some(field) => field,
            None if are_all_fields => return Rule::Always(WordUse::Unused),
            None => break,
        };
        if known == Some(Known::TokioOneshot)
            && let Some(&(_, bit)) = oneshot::WAKERS.iter().find(|waker| waker.0 == field.name)
            && let Some(state) = of.field(oneshot::STATE)
        {
            let distance = state.offset.wrapping_sub(offset);
            return Rule::ByBit { distance, bit };
        }
        *is_movable |= known == Some(Known::ManuallyDrop)
            || is_coroutine(&of) && field.name != coroutine::AWAITED;
        (die, offset) = (field.die, offset - field.offset);
    }
    Rule::Always(WordUse::Possible)
}
