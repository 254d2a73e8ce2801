//! Follows a future down to its leaves.
//!
//! An async function's state names what it awaits. Debug info does not say which fields of any other
//! future are polled, so all that it owns or borrows mutably is searched for futures that are known.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use heaplens_analysis::indexed::Indexed;
use heaplens_analysis::model::tasks::{AwaitPoint, Link, Variable};
use heaplens_common::toolchain::fields::buffer;
use heaplens_common::toolchain::futures::{self, KnownFuture, coroutine};
use heaplens_common::toolchain::types::Known;

use super::spawned::{Spawned, SpawnedTask};
use super::values::{Value, is_coroutine, variants};
use crate::debuginfo::typing::program::{Die, Field, Kind, Type};
use crate::debuginfo::typing::trace::Tracer;
use crate::debuginfo::typing::trace::contents::PointerKind;
use crate::debuginfo::typing::trace::walk_plans::field_label;

/// Futures inside more values than this are left out, which bounds the recursion.
const MAX_NESTING: u32 = 200;

/// What one task awaits.
#[derive(Default)]
pub(super) struct Awaits {
    pub links: Vec<Link>,
    /// Of its outermost async function or block, if it has one.
    pub is_started: Option<bool>,
    /// Outermost first, each with its index in the table of variables.
    pub variables: Vec<(u32, Value)>,
    /// The blocks that a pointer was followed into.
    pub entered: Vec<u32>,
    /// Those of them that are exactly one async function or block.
    pub boxes: Vec<(u32, Value)>,
    seen: HashSet<Value>,
}

/// Where a value is in the search.
#[derive(Clone, Copy)]
pub(super) struct Position<'a> {
    /// That of the next link.
    pub depth: u32,
    pub nesting: u32,
    /// The value is known to be polled.
    pub is_future: bool,
    /// So is any value of these types below it.
    pub future_types: &'a [Die],
}

/// How a type is searched.
#[derive(Clone, Copy)]
enum Role {
    Coroutine,
    Known(KnownFuture),
    /// A `Box` or a `&mut`.
    Pointer,
    Vec,
    Other,
}

/// One state of an async function or block.
pub(super) struct State {
    pub point: u32,
    pub awaited: Option<Field>,
    pub variables: Vec<(u32, Field)>,
}

pub(super) struct ChainReader<'t, 'a, 'p> {
    pub tracer: &'t mut Tracer<'a, 'p>,
    pub spawned: &'t Spawned,
    pub chains: Indexed<Vec<Link>>,
    pub points: Indexed<AwaitPoint>,
    pub variables: Indexed<Variable>,
    /// By the type that is pointed into and the offset, or by the address of a static.
    pub objects: HashMap<(Option<Die>, u64), Option<std::sync::Arc<str>>>,
    states: HashMap<(Die, usize), Rc<State>>,
    roles: HashMap<Die, Role>,
    have_futures: HashMap<Die, bool>,
}

impl<'t, 'a, 'p> ChainReader<'t, 'a, 'p> {
    pub fn new(tracer: &'t mut Tracer<'a, 'p>, spawned: &'t Spawned) -> Self {
        Self {
            tracer,
            spawned,
            chains: Indexed::default(),
            points: Indexed::default(),
            variables: Indexed::default(),
            objects: HashMap::new(),
            states: HashMap::new(),
            roles: HashMap::new(),
            have_futures: HashMap::new(),
        }
    }

    pub fn of_task(&mut self, task: &SpawnedTask) -> Awaits {
        let future = task.future.map(|future| self.of_value(future, true));
        let mut awaits = future.unwrap_or_default();
        if let Some(output) = task.output {
            let variable = self.variable("output", output.die);
            awaits.variables.push((variable, output));
        }
        awaits
    }

    pub fn of_value(&mut self, value: Value, is_future: bool) -> Awaits {
        let mut awaits = Awaits::default();
        let at = Position {
            depth: 0,
            nesting: 0,
            is_future,
            future_types: &[],
        };
        self.read(value, at, &mut awaits);
        awaits
    }

    pub fn read(&mut self, value: Value, mut at: Position, awaits: &mut Awaits) {
        at.nesting += 1;
        at.is_future |= at.future_types.contains(&value.die);
        let is_wanted =
            at.is_future || !at.future_types.is_empty() || self.may_have_future(value.die, 0);
        if at.nesting > MAX_NESTING || !is_wanted {
            return;
        }
        let of = self.tracer.type_of(value.die);
        let (first, inside) = (awaits.links.len(), at.inside(false));
        match self.role(value.die) {
            Role::Coroutine => self.read_coroutine(value, &of, at, awaits),
            Role::Pointer => self.read_pointer(value, &of, at, awaits),
            Role::Vec => _ = self.read_vec(value, &of, at, awaits),
            Role::Known(KnownFuture::Pin) => self.read_fields(value, &of, at.inside(true), awaits),
            Role::Known(KnownFuture::Optional) => self.read_fields(value, &of, at, awaits),
            Role::Known(KnownFuture::Combinator(count)) => {
                let future_types = &of.arguments[..count.min(of.arguments.len())];
                self.read_fields(
                    value,
                    &of,
                    Position {
                        future_types,
                        ..inside
                    },
                    awaits,
                );
            }
            Role::Known(KnownFuture::Leaf(name)) => self.add_leaf(name, value, at, awaits),
            Role::Known(KnownFuture::JoinSet) => self.read_join_set(value, &of, at, awaits),
            Role::Known(KnownFuture::FuturesUnordered) => {
                self.read_unordered(value, &of, at, awaits)
            }
            Role::Known(KnownFuture::PollFn) => {
                let closure = of
                    .fields
                    .first()
                    .map_or(value, |field| Value::of(field, value.address));
                if self.read_branches(closure, at, awaits).is_none() {
                    self.read(closure, inside, awaits);
                }
                if awaits.links.len() == first {
                    self.add_leaf(futures::POLL_FN, closure, at, awaits);
                }
            }
            Role::Other if at.is_future => {
                self.read_fields(value, &of, inside, awaits);
                if awaits.links.len() == first {
                    self.add_leaf(of.path(), value, at, awaits);
                }
            }
            Role::Other => self.read_fields(value, &of, at, awaits),
        }
    }

    fn role(&mut self, die: Die) -> Role {
        *self.roles.entry(die).or_insert_with(|| {
            let of = self.tracer.type_of(die);
            match Known::of(&of.name) {
                Some(Known::Box) => Role::Pointer,
                Some(Known::Vec) => Role::Vec,
                _ if of.name.starts_with("&mut ") => Role::Pointer,
                _ if is_coroutine(&of) => Role::Coroutine,
                _ => KnownFuture::of(of.path()).map_or(Role::Other, Role::Known),
            }
        })
    }

    /// Whether a search of a value of this type can find anything.
    pub fn may_have_future(&mut self, die: Die, nesting: u32) -> bool {
        if let Some(&known) = self.have_futures.get(&die) {
            return known;
        }
        // This ends the recursion of a type that contains itself.
        self.have_futures.insert(die, false);
        let of = self.tracer.type_of(die);
        let inner: Vec<Die> = match self.role(die) {
            _ if nesting > MAX_NESTING => Vec::new(),
            Role::Vec => of.arguments.iter().copied().take(1).collect(),
            Role::Pointer => {
                let elements = of
                    .field("data_ptr")
                    .map(|field| self.tracer.type_of(field.die));
                elements
                    .map_or(of.target, |pointer| pointer.target)
                    .into_iter()
                    .collect()
            }
            Role::Other | Role::Known(KnownFuture::Optional) => match of.kind {
                Kind::Struct => of.fields.iter().map(|field| field.die).collect(),
                Kind::Array { .. } => of.target.into_iter().collect(),
                _ => variants(&of)
                    .iter()
                    .map(|variant| variant.fields.die)
                    .collect(),
            },
            Role::Coroutine | Role::Known(_) => {
                self.have_futures.insert(die, true);
                return true;
            }
        };
        let found = inner
            .into_iter()
            .any(|die| self.may_have_future(die, nesting + 1));
        self.have_futures.insert(die, found);
        found
    }

    fn read_coroutine(&mut self, value: Value, of: &Type, at: Position, awaits: &mut Awaits) {
        let Some((index, _)) = self.tracer.variant(of, value.address) else {
            return;
        };
        if (coroutine::RETURNED..coroutine::FIRST_AWAIT).contains(&index) {
            return;
        }
        let state = match self.states.get(&(value.die, index)) {
            Some(state) => Rc::clone(state),
            None => {
                let state = Rc::new(self.state(of, index));
                self.states.insert((value.die, index), Rc::clone(&state));
                state
            }
        };
        awaits
            .is_started
            .get_or_insert(index != coroutine::NOT_STARTED);
        awaits.links.push(Link {
            depth: at.depth,
            point: state.point,
        });
        let variables = state.variables.iter();
        (awaits.variables)
            .extend(variables.map(|(id, field)| (*id, Value::of(field, value.address))));
        if let Some(awaited) = &state.awaited {
            self.read(Value::of(awaited, value.address), at.below(), awaits);
        }
    }

    fn read_fields(&mut self, value: Value, of: &Type, at: Position, awaits: &mut Awaits) {
        match (&of.kind, of.target) {
            (Kind::Struct, _) => {
                for field in &of.fields {
                    self.read(Value::of(field, value.address), at, awaits);
                }
            }
            (&Kind::Array { len }, Some(die)) => {
                self.read_elements(Value { die, ..value }, len, at, awaits)
            }
            _ => {
                if let Some((_, variant)) = self.tracer.variant(of, value.address) {
                    let fields = self.tracer.type_of(variant.fields.die);
                    self.read_fields(value, &fields, at, awaits);
                }
            }
        }
    }

    fn read_pointer(&mut self, value: Value, of: &Type, at: Position, awaits: &mut Awaits) {
        let mut word = |name| {
            let field = of.field(name)?;
            Some((
                self.tracer
                    .integer(Value::of(&field, value.address).address, 8),
                field.die,
            ))
        };
        if let Some(((address, pointer), (len, _))) = word("data_ptr").zip(word("length")) {
            if let Some(die) = self.tracer.type_of(pointer).target {
                self.read_elements(Value { die, address }, len, at, awaits);
            }
            return;
        }
        let (address, die) = match word("pointer").zip(word("vtable")) {
            Some(((address, _), (vtable, _))) => {
                let Tracer { plans, pages, .. } = &mut *self.tracer;
                let contents = plans.of_vtable(vtable, PointerKind::Box, pages);
                let value = contents.and_then(|id| plans.contents(id).value);
                (address, value.map(|(die, _)| die))
            }
            None => (self.tracer.integer(value.address, 8), of.target),
        };
        match die {
            Some(die) if self.enter(Value { die, address }, awaits) => {
                self.read(Value { die, address }, at, awaits);
            }
            None if at.is_future => self.add_leaf("dyn Future", value, at, awaits),
            _ => {}
        }
    }

    /// Notes that a pointer leads to `value`. False if it was met before, or cannot be read.
    pub fn enter(&mut self, value: Value, awaits: &mut Awaits) -> bool {
        let size = self.tracer.type_of(value.die).size;
        if size == 0 {
            return true;
        }
        let is_readable =
            value.address >> 48 == 0 && self.tracer.pages.word(value.address & !7).is_some();
        if !is_readable || !awaits.seen.insert(value) {
            return false;
        }
        if let Some(index) = self.tracer.index.find(value.address) {
            let block = self.tracer.blocks[index as usize];
            awaits.entered.push(index);
            if (block.address, block.size) == (value.address, size)
                && matches!(self.role(value.die), Role::Coroutine)
            {
                awaits.boxes.push((index, value));
            }
        }
        true
    }

    fn read_vec(
        &mut self,
        value: Value,
        of: &Type,
        at: Position,
        awaits: &mut Awaits,
    ) -> Option<()> {
        let mut word = |field| {
            let offset = self.tracer.plans.offset_of(of, field)?;
            Some(self.tracer.integer(value.address + offset, 8))
        };
        let (address, len) = (word(buffer::ADDRESS)?, word(buffer::LEN)?);
        let die = *of.arguments.first()?;
        self.read_elements(Value { die, address }, len, at, awaits);
        Some(())
    }

    /// The branches of tokio's `select!` or `join!`. `None` if it is another closure.
    fn read_branches(&mut self, closure: Value, at: Position, awaits: &mut Awaits) -> Option<()> {
        let of = self.tracer.type_of(closure.die);
        let mut captured = |name: &str| {
            let field = of
                .fields
                .iter()
                .find(|field| field_label(field.name)[1..] == *name)?;
            let mut value = Value::of(field, closure.address);
            // The closure has a reference, or a reference to that.
            for _ in 0..2 {
                let pointer = self.tracer.type_of(value.die);
                if let (Kind::Pointer, Some(die)) = (&pointer.kind, pointer.target) {
                    let address = self.tracer.integer(value.address, 8);
                    value = Value { die, address };
                }
            }
            Some((value.address, self.tracer.type_of(value.die)))
        };
        let (address, tuple) =
            captured(futures::BRANCHES).filter(|(_, of)| of.name.starts_with('('))?;
        let mask = captured(futures::DISABLED_BRANCHES);
        let mask = mask.map_or(0, |(address, of)| {
            self.tracer.integer(address, of.size.clamp(1, 8))
        });
        for (bit, field) in tuple.fields.iter().enumerate() {
            if bit >= 64 || mask >> bit & 1 == 0 {
                self.read(Value::of(field, address), at.inside(true), awaits);
            }
        }
        Some(())
    }
}

impl Position<'_> {
    /// That of a part of the same future.
    fn inside(self, is_future: bool) -> Position<'static> {
        Position {
            depth: self.depth,
            nesting: self.nesting,
            is_future,
            future_types: &[],
        }
    }

    /// That of a future which the latest link awaits.
    pub fn below(self) -> Position<'static> {
        Position {
            depth: self.depth + 1,
            ..self.inside(true)
        }
    }
}
