//! Names an `.await`, a leaf, and the object that a leaf waits on.

use std::sync::Arc;

use heaplens_analysis::model::tasks::{AwaitPoint, Link};
use heaplens_common::toolchain::executors::TOKIO;
use heaplens_common::toolchain::futures::coroutine;
use heaplens_common::toolchain::is_in;

use super::awaits::{Awaits, ChainReader, Position, State};
use super::values::{Value, is_async_function};
use crate::debuginfo::typing::program::{Die, Global, Kind, Storage, Type};
use crate::debuginfo::typing::site_type::Shape;
use crate::debuginfo::typing::trace::walk_plans::{field_label, is_hidden};
use crate::debuginfo::typing::type_name::{anonymous, short};

/// The path to an object has no more fields than this.
const MAX_FIELDS: usize = 8;

impl ChainReader<'_, '_, '_> {
    /// The state with this index, of an async function or block.
    pub fn state(&mut self, of: &Type, index: usize) -> State {
        let (file, line) = self.tracer.plans.program.line_of_state(of, index).unzip();
        let point = AwaitPoint {
            name: self.function_name(of).into(),
            file,
            line,
            ..AwaitPoint::default()
        };
        let fields = self.tracer.saved(of, index).fields;
        State {
            point: self.points.intern(&point),
            awaited: fields
                .iter()
                .find(|field| field.name == coroutine::AWAITED)
                .copied(),
            variables: self.variables_among(&fields),
        }
    }

    /// The name of a future's type leaves out that of an `impl`, but `self` has it.
    fn function_name(&mut self, of: &Type) -> String {
        let path = of.path();
        let Some((function, _)) = path.rsplit_once("::").filter(|_| is_async_function(of)) else {
            return anonymous(path);
        };
        let arguments = self.tracer.saved(of, coroutine::NOT_STARTED).fields;
        let receiver = arguments.iter().find(|field| field.name == "self");
        let Some(((module, name), receiver)) = function.rsplit_once("::").zip(receiver) else {
            return anonymous(function);
        };
        let mut owner = self.tracer.type_of(receiver.die);
        for _ in 0..MAX_FIELDS {
            // A reference, or an `Arc` or the like.
            let wrapped = owner.arguments.first().filter(|_| is_hidden(&owner));
            match owner.target.or(wrapped.copied()) {
                Some(die) if !matches!(owner.kind, Kind::Constants(_)) => {
                    owner = self.tracer.type_of(die)
                }
                _ => break,
            }
        }
        format!("{}::{}::{name}", anonymous(module), short(owner.path()))
    }

    pub fn add_leaf(&mut self, name: &str, value: Value, at: Position, awaits: &mut Awaits) {
        let of = self.tracer.type_of(value.die);
        let object = of.fields.iter().find_map(|field| {
            let pointer = self.tracer.type_of(field.die);
            let is_reference =
                matches!(pointer.kind, Kind::Pointer) && pointer.name.starts_with('&');
            let die = pointer.target.filter(|_| is_reference)?;
            let address = self
                .tracer
                .integer(Value::of(field, value.address).address, 8);
            self.object(Value { die, address })
        });
        let point = self.points.intern(&AwaitPoint {
            name: name.into(),
            is_leaf: true,
            object,
            ..AwaitPoint::default()
        });
        awaits.links.push(Link {
            depth: at.depth,
            point,
        });
    }

    /// The field of a block, or the static, that `value` is or is part of.
    fn object(&mut self, value: Value) -> Option<Arc<str>> {
        let Some(block) = self.tracer.index.find(value.address) else {
            let key = (None, value.address);
            if !self.objects.contains_key(&key) {
                let name = self.in_static(value);
                self.objects.insert(key, name.map(Arc::from));
            }
            return self.objects[&key].clone();
        };
        let contents = *self
            .tracer
            .plans
            .contents(self.tracer.site_of(block).contents?);
        let name = self.tracer.states[block as usize].block_type.name_index();
        let is_as_allocated = contents.shape == Shape::One && name == Some(contents.name as usize);
        let (die, _) = contents.value.filter(|_| is_as_allocated)?;
        let start = self.tracer.blocks[block as usize].address + contents.header;
        let key = (Some(die), value.address.checked_sub(start)?);
        if !self.objects.contains_key(&key) {
            let fields = self.fields_to(die, key.1, value.die);
            let owner = short(self.tracer.type_of(die).path());
            let name = (!fields.is_empty()).then(|| (owner + &fields).into());
            self.objects.insert(key, name);
        }
        self.objects[&key].clone()
    }

    fn in_static(&mut self, value: Value) -> Option<String> {
        let address = value.address.wrapping_sub(self.tracer.plans.program.bias);
        let globals = self.tracer.plans.program.globals();
        let is_before =
            |global: &Global| (global.storage, global.address) <= (Storage::Static, address);
        let global = globals.variables[..globals.variables.partition_point(is_before)].last()?;
        let offset = Some(address - global.address).filter(|&offset| offset < global.size)?;
        let fields = global.die.map(|die| self.fields_to(die, offset, value.die));
        Some(format!("{}{}", global.name(), fields.unwrap_or_default()))
    }

    /// The fields that lead to a `target` at `offset`, as far as they are not a library's.
    fn fields_to(&mut self, mut die: Die, mut offset: u64, target: Die) -> String {
        let (mut fields, target) = (String::new(), self.tracer.type_of(target));
        for _ in 0..MAX_FIELDS {
            let of = self.tracer.type_of(die);
            let is_private = is_hidden(&of) || is_in(&of.name, &[TOKIO.package]);
            if of.name == target.name || is_private || !matches!(of.kind, Kind::Struct) {
                break;
            }
            let Some(field) = of.fields.iter().find(|field| {
                offset.wrapping_sub(field.offset) < self.tracer.type_of(field.die).size
            }) else {
                break;
            };
            fields += &field_label(field.name);
            (die, offset) = (field.die, offset - field.offset);
        }
        fields
    }
}
