//! The standard library's owning pointers and lazy cells.
//!
//! A type whose fields are not those that `toolchain` lists is walked as the plain struct that it
//! is, and the self-check then refuses the graph.

use heaplens_analysis::model::graph::EdgeKind;
use heaplens_common::toolchain::fields::{self, buffer, table, tree};
use heaplens_common::toolchain::types::{Known, TREE_OWNER};

use super::contents::{ContentsId, Owner};
use super::plans::{Count, Place, Plans, Step};
use crate::debuginfo::typing::program::{Die, Kind, Type};
use crate::debuginfo::typing::type_name::{short, split};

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
    Slice {
        contents: ContentsId,
        len_at: u64,
    },
    Buffer {
        contents: ContentsId,
        capacity_at: u64,
        len_at: u64,
        head_at: Option<u64>,
    },
    Dynamic {
        owner: Owner,
        vtable_at: u64,
    },
}

impl Plans<'_, '_> {
    /// Adds nothing, and returns `None`, for a type that needs no special handling.
    pub fn add_std_steps(&mut self, place: &Place, of: &Type, steps: &mut Vec<Step>) -> Option<()> {
        let step = match Known::of(&of.name)? {
            Known::Box => self.boxed(place, of)?,
            Known::Strong => self.counted(place, of, EdgeKind::Owning)?,
            Known::Weak => self.counted(place, of, EdgeKind::Weak)?,
            Known::Vec => self.buffer(place, of, "Vec")?,
            Known::VecDeque => self.buffer(place, of, "VecDeque")?,
            Known::Table => self.table(place, of)?,
            Known::TreeRoot => self.tree_root(place, of)?,
            Known::TreeLeaf => return self.add_leaf(place, of, steps),
            Known::TreeBranch => return self.add_branch(place, of, steps),
            Known::OnceLock => self.lazy(place, of, &fields::ONCE_LOCK)?,
            Known::LazyLock => self.lazy(place, of, &fields::LAZY_LOCK)?,
            Known::LazyThreadLocal => self.lazy(place, of, &fields::THREAD_LOCAL)?,
            Known::ManuallyDrop => {
                let mut value = place.inner(*of.arguments.first()?, 0, "");
                value.may_be_stale = true;
                self.add_steps(&value, steps);
                return Some(());
            }
            Known::Buffer(wrapper) => {
                let [field] = &of.fields[..] else {
                    return None;
                };
                let mut buffer = place.inner(field.die, field.offset, "");
                buffer.wrapper.get_or_insert(wrapper);
                self.add_steps(&buffer, steps);
                return Some(());
            }
            _ => return None,
        };
        steps.push(step);
        // A custom allocator is a field too, and may hold pointers.
        let mut allocators = fields::ALLOCATORS.iter();
        if let Some((offset, die)) = allocators.find_map(|names| self.nested(of, names)) {
            self.add_steps(&place.inner(die, offset, ""), steps);
        }
        Some(())
    }

    pub fn pointer(&mut self, place: &Place, at: u64, kind: EdgeKind, referent: Referent) -> Step {
        Step::Pointer(Pointer {
            offset: place.offset + at,
            kind,
            label: self.labels.intern(&place.label),
            may_be_stale: place.may_be_stale,
            referent,
        })
    }

    /// The offset and type of a field of a field of ...
    pub fn nested(&mut self, outer: &Type, names: &[&str]) -> Option<(u64, Die)> {
        let (name, rest) = names.split_first()?;
        let field = outer.field(name)?;
        if rest.is_empty() {
            return Some((field.offset, field.die));
        }
        let inner = self.program.type_of(field.die);
        let (offset, die) = self.nested(&inner, rest)?;
        Some((field.offset + offset, die))
    }

    fn boxed(&mut self, place: &Place, of: &Type) -> Option<Step> {
        let value = *split(&of.name).1.first()?;
        let (at, referent) = self.referent(place, of, value, Owner::Box)?;
        Some(self.pointer(place, at, EdgeKind::Owning, referent))
    }

    fn counted(&mut self, place: &Place, of: &Type, kind: EdgeKind) -> Option<Step> {
        let (offset, non_null) = self.nested(of, fields::COUNTED_BLOCK)?;
        let non_null = self.program.type_of(non_null);
        let owner = match Known::of(split(&non_null.name).1.first()?)? {
            Known::RcBlock => Owner::Rc,
            Known::ArcBlock => Owner::Arc,
            _ => return None,
        };
        let (inner, die) = self.nested(&non_null, fields::POINTER)?;
        let (place, raw) = (
            place.inner(die, offset + inner, ""),
            self.program.type_of(die),
        );
        let (at, referent) = self.referent(&place, &raw, split(&of.name).1.first()?, owner)?;
        Some(self.pointer(&place, at, kind, referent))
    }

    /// Where the address is in a thin or wide pointer to a `value`, and what it leads to.
    fn referent(
        &mut self,
        place: &Place,
        raw: &Type,
        value: &str,
        owner: Owner,
    ) -> Option<(u64, Referent)> {
        if let Kind::Pointer = raw.kind {
            let contents = self.of_allocation(raw.target?);
            return Some((0, contents.map_or(Referent::Unknown, Referent::Sized)));
        }
        if let (Some(address), Some(vtable)) = (raw.field("pointer"), raw.field("vtable")) {
            let vtable_at = place.offset + vtable.offset;
            let referent = if value.trim_start_matches('(').starts_with("dyn ") {
                Referent::Dynamic { owner, vtable_at }
            } else {
                Referent::Unknown
            };
            return Some((address.offset, referent));
        }
        let (address, len) = (raw.field("data_ptr")?, raw.field("length")?);
        let mut element = self.program.type_of(address.die).target?;
        if owner != Owner::Box {
            element = *self.program.type_of(element).arguments.first()?;
        }
        let name = place
            .wrapper
            .map_or_else(|| owner.name_for(value), str::to_owned);
        let contents = match value {
            _ if place.wrapper.is_some() => self.of_text(&name, owner),
            _ if value == "str" || Known::of(value) == Some(Known::Text) => {
                self.of_text(&name, owner)
            }
            _ if value.starts_with('[') => self.of_elements(&name, element, owner),
            _ => None,
        };
        let len_at = place.offset + len.offset;
        let slice = |contents| Referent::Slice { contents, len_at };
        Some((address.offset, contents.map_or(Referent::Unknown, slice)))
    }

    fn buffer(&mut self, place: &Place, of: &Type, container: &str) -> Option<Step> {
        let (at, _) = self.nested(of, buffer::ADDRESS)?;
        let capacity_at = place.offset + self.nested(of, buffer::CAPACITY)?.0;
        let len_at = place.offset + self.nested(of, buffer::LEN)?.0;
        let head_at = match container {
            "VecDeque" => Some(place.offset + self.nested(of, buffer::HEAD)?.0),
            _ => None,
        };
        let contents = match place.wrapper {
            None | Some("BinaryHeap") => {
                let element = short(split(&of.name).1.first()?);
                let name = format!("{}<{element}>", place.wrapper.unwrap_or(container));
                self.of_elements(&name, *of.arguments.first()?, Owner::Box)
            }
            Some(text) => self.of_text(text, Owner::Box),
        };
        let referent = contents.map_or(Referent::Unknown, |contents| Referent::Buffer {
            contents,
            capacity_at,
            len_at,
            head_at,
        });
        Some(self.pointer(place, at, EdgeKind::Owning, referent))
    }

    fn table(&mut self, place: &Place, of: &Type) -> Option<Step> {
        let (at, _) = self.nested(of, table::CONTROL_BYTES)?;
        let contents = self.of_table(*of.arguments.first()?)?;
        let len_at = place.offset + self.nested(of, table::LEN)?.0;
        let referent = Referent::Slice { contents, len_at };
        Some(self.pointer(place, at, EdgeKind::Owning, referent))
    }

    fn tree_root(&mut self, place: &Place, of: &Type) -> Option<Step> {
        split(&of.name)
            .1
            .first()
            .filter(|borrow| borrow.ends_with(TREE_OWNER))?;
        let (at, pointer) = self.nested(of, tree::ROOT)?;
        let leaf = self.program.type_of(pointer).target?;
        let referent = Referent::Sized(self.of_allocation(leaf)?);
        Some(self.pointer(place, at, EdgeKind::Owning, referent))
    }

    fn add_leaf(&mut self, place: &Place, of: &Type, steps: &mut Vec<Step>) -> Option<()> {
        let &[key, value] = &of.arguments[..] else {
            return None;
        };
        let len_at = place.offset + self.nested(of, tree::LEN)?.0;
        let (keys, values) = (self.nested(of, tree::KEYS)?, self.nested(of, tree::VALUES)?);
        let (parent_at, _) = self.nested(of, tree::PARENT)?;
        let Kind::Array { len: limit } = self.program.type_of(keys.1).kind else {
            return None;
        };
        let is_set = self.program.type_of(value).size == 0;
        let key_label = if is_set { "[]" } else { "[key]" };
        for (die, array, label) in [(key, keys, key_label), (value, values, "[]")] {
            let plan = self.plan(vec![place.inner(die, array.0, label)]);
            let (stride, offset) = (self.program.type_of(die).size, len_at);
            let count = Count::Stored {
                offset,
                extra: 0,
                limit,
            };
            steps.push(Step::Repeat {
                plan,
                stride,
                count,
            });
        }
        let entry_bytes = self.program.type_of(key).size + self.program.type_of(value).size;
        steps.push(Step::Length {
            offset: len_at,
            element_bytes: entry_bytes as u32,
        });
        // An iterator that owns the tree keeps only leaves, and finds the rest through this.
        steps.push(self.pointer(place, parent_at, EdgeKind::Raw, Referent::Unknown));
        Some(())
    }

    fn add_branch(&mut self, place: &Place, of: &Type, steps: &mut Vec<Step>) -> Option<()> {
        let (leaf_at, leaf) = self.nested(of, tree::LEAF)?;
        let (children_at, children) = self.nested(of, tree::CHILDREN)?;
        let leaf_type = self.program.type_of(leaf);
        let offset = place.offset + leaf_at + self.nested(&leaf_type, tree::LEN)?.0;
        let limit = self.program.type_of(children).size / 8;
        let referent = Referent::Sized(self.of_allocation(leaf)?);
        let child = self.pointer(place, children_at, EdgeKind::Owning, referent);
        self.add_steps(&place.inner(leaf, leaf_at, ""), steps);
        steps.push(Step::Repeat {
            plan: self.ready(vec![child]),
            stride: 8,
            count: Count::Stored {
                offset,
                extra: 1,
                limit,
            },
        });
        Some(())
    }

    /// The value is of the type's first argument.
    fn lazy(&mut self, place: &Place, of: &Type, lazy: &fields::Lazy) -> Option<Step> {
        let (state_at, state) = self.nested(of, lazy.state)?;
        let (value_at, value) = self.nested(of, lazy.value)?;
        let plan = self.plan(vec![place.inner(*of.arguments.first()?, value_at, "")]);
        let empty = lazy.when_empty.map(|it| (it, self.ready(Vec::new())));
        Some(Step::Choice {
            offset: place.offset + state_at,
            size: self.program.type_of(state).size.min(8),
            cases: [(lazy.when_set, plan)].into_iter().chain(empty).collect(),
            otherwise: self.plan(vec![place.inner(value, value_at, "")]),
        })
    }
}
