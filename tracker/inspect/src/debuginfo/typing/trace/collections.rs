//! The steps for the standard library's collections, smart pointers and lazy cells, whose fields
//! alone do not tell what they own or which elements are in use.
//!
//! A type whose fields are not those that `toolchain` lists is walked as the plain struct that it
//! is, and the self-check then refuses the graph.

use heaplens_analysis::model::graph::EdgeKind;
use heaplens_common::toolchain::fields::{self, buffer, table, tree};
use heaplens_common::toolchain::types::{BINARY_HEAP, Known, TREE_OWNER};

use super::contents::{ContentsId, PointerKind};
use super::walk_plans::{Choice, Member, Plans, Repeat, Step};
use crate::debuginfo::typing::program::{Die, Kind, Type};
use crate::debuginfo::typing::type_name::short;

pub(super) struct Pointer {
    pub offset: u64,
    pub kind: EdgeKind,
    pub label: u32,
    pub may_be_stale: bool,
    pub referent: Referent,
}

/// What a pointer says about its block. Offsets count as `Pointer::offset` does.
#[derive(Clone, Copy)]
pub(super) enum Referent {
    Unknown,
    Raw(Die),
    Sized(ContentsId),
    Slice { contents: ContentsId, len_at: u64 },
    Buffer(ContentsId, BufferFields),
    Dynamic { via: PointerKind, vtable_at: u64 },
}

/// The offsets of the fields of a `Vec` or `VecDeque`.
#[derive(Clone, Copy)]
pub(super) struct BufferFields {
    pub capacity: u64,
    pub len: u64,
    pub head: Option<u64>,
    /// No program can shrink it.
    pub is_fixed: bool,
}

impl Plans<'_, '_> {
    /// Returns `None`, having added a note at most, for a type whose fields tell its pointers.
    pub fn add_known(&mut self, member: &Member, of: &Type, steps: &mut Vec<Step>) -> Option<()> {
        let step = match Known::of(&of.name)? {
            Known::Box => self.boxed(member, of)?,
            Known::Strong => self.counted(member, of, EdgeKind::Owning)?,
            Known::Weak => self.counted(member, of, EdgeKind::Weak)?,
            known @ (Known::Vec | Known::VecDeque) => self.buffer(member, of, known)?,
            Known::Table => self.table(member, of)?,
            Known::TreeRoot => self.tree_root(member, of)?,
            Known::TreeLeaf => return self.add_leaf(member, of, steps),
            Known::TreeBranch => return self.add_branch(member, of, steps),
            Known::OnceLock => self.lazy(member, of, &fields::ONCE_LOCK)?,
            Known::LazyLock => self.lazy(member, of, &fields::LAZY_LOCK)?,
            Known::LazyThreadLocal => self.lazy(member, of, &fields::THREAD_LOCAL)?,
            Known::ManuallyDrop => {
                let mut value = member.inner(*of.arguments.first()?, 0, "");
                value.may_be_stale = true;
                self.add_steps(&value, steps);
                return Some(());
            }
            Known::Buffer(wrapper) => {
                let [field] = &of.fields[..] else {
                    return None;
                };
                let mut buffer = member.inner(field.die, field.offset, "");
                buffer.wrapper.get_or_insert(wrapper);
                self.add_steps(&buffer, steps);
                return Some(());
            }
            known => {
                steps.extend(self.note_step(member, of, known));
                return None;
            }
        };
        steps.push(step);
        // A custom allocator is a field too, and may hold pointers.
        let mut allocators = fields::ALLOCATORS.iter();
        if let Some((offset, die)) = allocators.find_map(|names| self.field_at(of, names)) {
            self.add_steps(&member.inner(die, offset, ""), steps);
        }
        Some(())
    }

    pub fn pointer(&mut self, member: &Member, at: u64, kind: EdgeKind, to: Referent) -> Step {
        Step::Pointer(Pointer {
            offset: member.offset + at,
            kind,
            label: self.labels.intern(&*member.label),
            may_be_stale: member.may_be_stale,
            referent: to,
        })
    }

    /// The offset and type of the field that `names` lead to, outermost first.
    pub fn field_at(&mut self, outer: &Type, names: &[&str]) -> Option<(u64, Die)> {
        let (name, rest) = names.split_first()?;
        let field = outer.field(name)?;
        if rest.is_empty() {
            return Some((field.offset, field.die));
        }
        let inner = self.program.type_of(field.die);
        let (offset, die) = self.field_at(&inner, rest)?;
        Some((field.offset + offset, die))
    }

    pub fn offset_of(&mut self, outer: &Type, names: &[&str]) -> Option<u64> {
        Some(self.field_at(outer, names)?.0)
    }

    fn boxed(&mut self, member: &Member, of: &Type) -> Option<Step> {
        let value = of.first_argument()?;
        let (at, referent) = self.referent(member, of, value, PointerKind::Box)?;
        Some(self.pointer(member, at, EdgeKind::Owning, referent))
    }

    fn counted(&mut self, member: &Member, of: &Type, kind: EdgeKind) -> Option<Step> {
        let (offset, non_null) = self.field_at(of, fields::COUNTED_BLOCK)?;
        let non_null = self.program.type_of(non_null);
        let via = match Known::of(non_null.first_argument()?)? {
            Known::RcBlock => PointerKind::Rc,
            Known::ArcBlock => PointerKind::Arc,
            _ => return None,
        };
        let (inner, die) = self.field_at(&non_null, fields::POINTER)?;
        let member = member.inner(die, offset + inner, "");
        let raw = self.program.type_of(die);
        let (at, referent) = self.referent(&member, &raw, of.first_argument()?, via)?;
        Some(self.pointer(&member, at, kind, referent))
    }

    /// Where the address is in a thin or wide pointer to a `value`, and what it leads to.
    fn referent(
        &mut self,
        member: &Member,
        raw: &Type,
        value: &str,
        via: PointerKind,
    ) -> Option<(u64, Referent)> {
        if let Kind::Pointer = raw.kind {
            let contents = self.of_allocation(raw.target?);
            return Some((0, contents.map_or(Referent::Unknown, Referent::Sized)));
        }
        if let (Some(address), Some(vtable)) = (raw.field("pointer"), raw.field("vtable")) {
            let vtable_at = member.offset + vtable.offset;
            let referent = if value.trim_start_matches('(').starts_with("dyn ") {
                Referent::Dynamic { via, vtable_at }
            } else {
                Referent::Unknown
            };
            return Some((address.offset, referent));
        }
        let (address, len) = (raw.field("data_ptr")?, raw.field("length")?);
        let mut element = self.program.type_of(address.die).target?;
        if via != PointerKind::Box {
            element = *self.program.type_of(element).arguments.first()?;
        }
        let wrapper = member.wrapper.map(str::to_owned);
        let is_text = wrapper.is_some() || value == "str" || Known::of(value) == Some(Known::Text);
        let name = wrapper.unwrap_or_else(|| via.name_for(value));
        let contents = if is_text {
            self.of_text(&name, via)
        } else if value.starts_with('[') {
            self.of_elements(&name, element, via)
        } else {
            None
        };
        let len_at = member.offset + len.offset;
        let slice = |contents| Referent::Slice { contents, len_at };
        Some((address.offset, contents.map_or(Referent::Unknown, slice)))
    }

    fn buffer(&mut self, member: &Member, of: &Type, known: Known) -> Option<Step> {
        let at = self.offset_of(of, buffer::ADDRESS)?;
        let is_fixed = member.wrapper.is_none()
            && self
                .declaration(member, of)
                .is_some_and(|field| field.is_fixed());
        let mut offset_of = |field| Some(member.offset + self.offset_of(of, field)?);
        let (container, head) = match known {
            Known::VecDeque => ("VecDeque", Some(offset_of(buffer::HEAD)?)),
            _ => ("Vec", None),
        };
        let fields = BufferFields {
            capacity: offset_of(buffer::CAPACITY)?,
            len: offset_of(buffer::LEN)?,
            head,
            is_fixed,
        };
        let contents = match member.wrapper {
            None | Some(BINARY_HEAP) => {
                let element = short(of.first_argument()?);
                let name = format!("{}<{element}>", member.wrapper.unwrap_or(container));
                self.of_elements(&name, *of.arguments.first()?, PointerKind::Box)
            }
            Some(text) => self.of_text(text, PointerKind::Box),
        };
        let referent = contents.map_or(Referent::Unknown, |id| Referent::Buffer(id, fields));
        Some(self.pointer(member, at, EdgeKind::Owning, referent))
    }

    fn table(&mut self, member: &Member, of: &Type) -> Option<Step> {
        let at = self.offset_of(of, table::CONTROL_BYTES)?;
        let contents = self.of_table(*of.arguments.first()?)?;
        let len_at = member.offset + self.offset_of(of, table::LEN)?;
        let referent = Referent::Slice { contents, len_at };
        Some(self.pointer(member, at, EdgeKind::Owning, referent))
    }

    fn tree_root(&mut self, member: &Member, of: &Type) -> Option<Step> {
        // The same type serves as a borrowed handle to a node.
        of.first_argument()
            .filter(|kind| kind.ends_with(TREE_OWNER))?;
        let (at, pointer) = self.field_at(of, tree::ROOT)?;
        let leaf = self.program.type_of(pointer).target?;
        let referent = Referent::Sized(self.of_allocation(leaf)?);
        Some(self.pointer(member, at, EdgeKind::Owning, referent))
    }

    fn add_leaf(&mut self, member: &Member, of: &Type, steps: &mut Vec<Step>) -> Option<()> {
        let &[key, value] = &of.arguments[..] else {
            return None;
        };
        let len_at = member.offset + self.offset_of(of, tree::LEN)?;
        let keys = self.field_at(of, tree::KEYS)?;
        let values = self.field_at(of, tree::VALUES)?;
        let parent_at = self.offset_of(of, tree::PARENT)?;
        let Kind::Array { len: capacity } = self.program.type_of(keys.1).kind else {
            return None;
        };
        let is_set = self.program.type_of(value).size == 0;
        let key_label = if is_set { "[]" } else { "[key]" };
        for (die, array, label) in [(key, keys, key_label), (value, values, "[]")] {
            steps.push(Step::Repeat(Repeat {
                plan: self.plan(vec![member.inner(die, array.0, label)]),
                stride: self.program.type_of(die).size,
                capacity,
                in_use: Some((len_at, 0)),
            }));
        }
        let entry_size = (self.program.type_of(key).size + self.program.type_of(value).size) as u32;
        steps.push(Step::Length {
            len_at,
            keys: (member.offset + keys.0, self.program.type_of(key).size),
            entry_size,
            capacity,
        });
        // An iterator that owns the tree keeps only leaves, and finds the rest through this.
        steps.push(self.pointer(member, parent_at, EdgeKind::Raw, Referent::Unknown));
        Some(())
    }

    fn add_branch(&mut self, member: &Member, of: &Type, steps: &mut Vec<Step>) -> Option<()> {
        let (leaf_at, leaf) = self.field_at(of, tree::LEAF)?;
        let (children_at, children) = self.field_at(of, tree::CHILDREN)?;
        let leaf_type = self.program.type_of(leaf);
        let len_at = member.offset + leaf_at + self.offset_of(&leaf_type, tree::LEN)?;
        let capacity = self.program.type_of(children).size / 8;
        let referent = Referent::Sized(self.of_allocation(leaf)?);
        let child = self.pointer(member, children_at, EdgeKind::Owning, referent);
        self.add_steps(&member.inner(leaf, leaf_at, ""), steps);
        steps.push(Step::Repeat(Repeat {
            plan: self.ready(vec![child]),
            stride: 8,
            capacity,
            in_use: Some((len_at, 1)),
        }));
        Some(())
    }

    /// The value is of the type's first argument.
    fn lazy(&mut self, member: &Member, of: &Type, lazy: &fields::Lazy) -> Option<Step> {
        let (state_at, state) = self.field_at(of, lazy.state)?;
        let (value_at, value) = self.field_at(of, lazy.value)?;
        let plan = self.plan(vec![member.inner(*of.arguments.first()?, value_at, "")]);
        let empty = lazy.when_empty.map(|state| (state, self.ready(Vec::new())));
        Some(Step::Choice(Choice {
            offset: member.offset + state_at,
            size: self.program.type_of(state).size.min(8),
            cases: [(lazy.when_set, plan)].into_iter().chain(empty).collect(),
            otherwise: self.plan(vec![member.inner(value, value_at, "")]),
        }))
    }
}
