//! Any number of futures in one: a slice, a `FuturesUnordered` or a `JoinSet`. Members that wait
//! alike are one branch, so that sets of different sizes have the same chain.

use std::collections::BTreeSet;

use heaplens_analysis::model::tasks::Link;
use heaplens_common::toolchain::futures::{self, join_set, unordered};

use super::awaits::{Awaits, ChainReader, Position};
use super::values::{Value, variants};
use crate::debuginfo::typing::program::{Die, Kind, Type};

impl ChainReader<'_, '_, '_> {
    pub fn read_elements(&mut self, first: Value, len: u64, at: Position, awaits: &mut Awaits) {
        let stride = self.tracer.type_of(first.die).size;
        let is_wanted = at.future_types.contains(&first.die) || self.may_have_future(first.die, 0);
        let block = self.tracer.index.find(first.address).filter(|_| is_wanted);
        let Some(block) = block.map(|index| self.tracer.blocks[index as usize]) else {
            return;
        };
        let room = block.end().saturating_sub(first.address) / stride.max(1);
        let element = |index| Value {
            address: first.address + index * stride,
            ..first
        };
        let mut elements: Vec<_> = (0..len.min(room)).map(element).collect();
        elements.retain(|&element| self.enter(element, awaits));
        let at = Position {
            is_future: false,
            ..at
        };
        self.read_members(elements, at, awaits);
    }

    pub fn read_unordered(&mut self, value: Value, of: &Type, at: Position, awaits: &mut Awaits) {
        self.add_leaf(futures::FUTURES_UNORDERED, value, at, awaits);
        let members = self.unordered_members(value, of, awaits);
        let at = Position {
            is_future: false,
            future_types: &of.arguments,
            ..at.below()
        };
        self.read_members(members.unwrap_or_default(), at, awaits);
    }

    fn unordered_members(
        &mut self,
        set: Value,
        of: &Type,
        awaits: &mut Awaits,
    ) -> Option<Vec<Value>> {
        let (first_at, pointer) = self.tracer.plans.field_at(of, unordered::FIRST)?;
        let node = self.pointee(pointer)?;
        let node_type = self.tracer.type_of(node);
        let next_at = self.tracer.plans.offset_of(&node_type, unordered::NEXT)?;
        let (future_at, die) = self.tracer.plans.field_at(&node_type, unordered::FUTURE)?;
        let nodes = self.list(set.address + first_at, node, next_at, awaits);
        let future = |node: u64| Value {
            die,
            address: node + future_at,
        };
        Some(nodes.into_iter().map(future).collect())
    }

    pub fn read_join_set(&mut self, value: Value, of: &Type, at: Position, awaits: &mut Awaits) {
        self.add_leaf(futures::JOIN_SET, value, at, awaits);
        let members = self.join_set_members(value, of, awaits);
        // They are tasks of their own, and hold their own variables.
        let (variables, is_started) = (awaits.variables.len(), awaits.is_started);
        self.read_members(members.unwrap_or_default(), at.below(), awaits);
        awaits.variables.truncate(variables);
        awaits.is_started = is_started;
    }

    fn join_set_members(
        &mut self,
        set: Value,
        of: &Type,
        awaits: &mut Awaits,
    ) -> Option<Vec<Value>> {
        let (lists_at, pointer) = self.tracer.plans.field_at(of, join_set::LISTS)?;
        let lists = self.tracer.type_of(pointer).target?;
        let address = self.tracer.integer(set.address + lists_at, 8);
        let mut members = Vec::new();
        for name in join_set::LIST_NAMES {
            let list = self.tracer.nested_field(lists, name)?;
            let first = self.tracer.type_of(list.die).field(join_set::FIRST)?;
            let entry = self.pointee(first.die)?;
            let next_at = self.tracer.nested_field(entry, join_set::NEXT)?.offset;
            let entry_type = self.tracer.type_of(entry);
            let handle_at = self.tracer.plans.offset_of(&entry_type, join_set::HANDLE)?;
            let first_at = address.wrapping_add(list.offset + first.offset);
            for entry in self.list(first_at, entry, next_at, awaits) {
                let task = self.tracer.integer(entry + handle_at, 8);
                let task = self
                    .tracer
                    .index
                    .find(task)
                    .and_then(|block| self.spawned.position(block));
                members.extend(task.and_then(|at| self.spawned.tasks[at].future));
            }
        }
        Some(members)
    }

    /// The addresses of the nodes of a linked list, whose first is stored at `first_at`.
    fn list(&mut self, first_at: u64, die: Die, next_at: u64, awaits: &mut Awaits) -> Vec<u64> {
        let mut nodes = Vec::new();
        let mut address = self.tracer.integer(first_at, 8);
        while self.tracer.index.find(address).is_some()
            && self.enter(Value { die, address }, awaits)
        {
            nodes.push(address);
            address = self.tracer.integer(address + next_at, 8);
        }
        nodes
    }

    /// What an `AtomicPtr` or an `Option<NonNull>` points to.
    fn pointee(&mut self, mut die: Die) -> Option<Die> {
        const MAX_WRAPPERS: usize = 8;
        for _ in 0..MAX_WRAPPERS {
            let of = self.tracer.type_of(die);
            die = match of.kind {
                Kind::Pointer => return of.target,
                Kind::Enum { .. } => variants(&of).last()?.fields.die,
                _ => of.fields.first()?.die,
            };
        }
        None
    }

    fn read_members(&mut self, members: Vec<Value>, at: Position, awaits: &mut Awaits) {
        let first = awaits.links.len();
        let mut branches: BTreeSet<Vec<Link>> = BTreeSet::new();
        for member in members {
            self.read(member, at, awaits);
            branches.insert(awaits.links.split_off(first));
        }
        // By name, since the numbers of points differ between snapshots.
        let mut branches = Vec::from_iter(branches);
        branches.sort_by_cached_key(|branch| {
            let point = |link: &Link| (link.depth, self.points.values[link.point as usize].clone());
            branch.iter().map(point).collect::<Vec<_>>()
        });
        awaits.links.extend(branches.into_iter().flatten());
    }
}
