//! The standard library's owning pointers and lazy cells.
//!
//! This relies on private field names. A type that has other names is walked as the plain struct
//! that it is: its pointers count as raw, and their blocks are typed by their stacks.

use crate::model::graph::EdgeKind;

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

/// The values of `Once`'s state word when it has run, and before it starts.
const ONCE_COMPLETE: u64 = 0;
const ONCE_INCOMPLETE: u64 = 3;
/// The value of a lazy thread-local's state when it is initialised.
const THREAD_LOCAL_ALIVE: u64 = 1;

impl Plans<'_, '_> {
    /// Adds nothing, and returns `None`, for a type that needs no special handling.
    pub fn add_std_steps(&mut self, place: &Place, of: &Type, steps: &mut Vec<Step>) -> Option<()> {
        let step = match of.path() {
            "alloc::boxed::Box" => self.boxed(place, of)?,
            "alloc::rc::Rc" => self.counted(place, of, Owner::Rc, EdgeKind::Owning)?,
            "alloc::rc::Weak" => self.counted(place, of, Owner::Rc, EdgeKind::Weak)?,
            "alloc::sync::Arc" => self.counted(place, of, Owner::Arc, EdgeKind::Owning)?,
            "alloc::sync::Weak" => self.counted(place, of, Owner::Arc, EdgeKind::Weak)?,
            "alloc::vec::Vec" => self.buffer(place, of, "Vec")?,
            "alloc::collections::vec_deque::VecDeque" => self.buffer(place, of, "VecDeque")?,
            "hashbrown::raw::RawTable" | "hashbrown::raw::inner::RawTable" => {
                self.table(place, of)?
            }
            "alloc::collections::btree::node::NodeRef" => self.tree_root(place, of)?,
            "alloc::collections::btree::node::LeafNode" => return self.add_leaf(place, of, steps),
            "alloc::collections::btree::node::InternalNode" => {
                return self.add_branch(place, of, steps);
            }
            "std::sync::once_lock::OnceLock" => self.lazy(
                place,
                of,
                ["once", "value"],
                ONCE_COMPLETE,
                Some(ONCE_INCOMPLETE),
            )?,
            "std::sync::lazy_lock::LazyLock" => {
                self.lazy(place, of, ["once", "data"], ONCE_COMPLETE, None)?
            }
            "std::sys::thread_local::native::lazy::Storage" => {
                self.lazy(place, of, ["state", "value"], THREAD_LOCAL_ALIVE, None)?
            }
            "core::mem::manually_drop::ManuallyDrop" => {
                let mut value = place.inner(*of.arguments.first()?, 0, "");
                value.may_be_stale = true;
                self.add_steps(&value, steps);
                return Some(());
            }
            path => {
                let (wrapper, [field]) = (wrapper_name(path)?, &of.fields[..]) else {
                    return None;
                };
                let mut buffer = place.inner(field.die, field.offset, "");
                buffer.wrapper.get_or_insert(wrapper);
                self.add_steps(&buffer, steps);
                return Some(());
            }
        };
        steps.push(step);
        // A custom allocator is a field too, and may hold pointers.
        let paths: [&[&str]; 2] = [&["alloc"], &["buf", "inner", "alloc"]];
        if let Some((offset, die)) = paths.iter().find_map(|names| self.nested(of, names)) {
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

    fn counted(&mut self, place: &Place, of: &Type, owner: Owner, kind: EdgeKind) -> Option<Step> {
        let (offset, die) = self.nested(of, &["ptr", "pointer"])?;
        let (place, raw) = (place.inner(die, offset, ""), self.program.type_of(die));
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
            let referent = match value.trim_start_matches('(').starts_with("dyn ") {
                true => Referent::Dynamic { owner, vtable_at },
                false => Referent::Unknown,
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
            "str" | "std::path::Path" | "std::ffi::os_str::OsStr" | "core::ffi::c_str::CStr" => {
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
        let (at, _) = self.nested(of, &["buf", "inner", "ptr"])?;
        let capacity_at = place.offset + self.nested(of, &["buf", "inner", "cap"])?.0;
        let len_at = place.offset + of.field("len")?.offset;
        let head_at = match container {
            "VecDeque" => Some(place.offset + of.field("head")?.offset),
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
        let (at, _) = self.nested(of, &["table", "ctrl"])?;
        let contents = self.of_table(*of.arguments.first()?)?;
        let len_at = place.offset + self.nested(of, &["table", "items"])?.0;
        let referent = Referent::Slice { contents, len_at };
        Some(self.pointer(place, at, EdgeKind::Owning, referent))
    }

    fn tree_root(&mut self, place: &Place, of: &Type) -> Option<Step> {
        split(&of.name)
            .1
            .first()
            .filter(|borrow| borrow.ends_with("::Owned"))?;
        let (at, pointer) = self.nested(of, &["node", "pointer"])?;
        let leaf = self.program.type_of(pointer).target?;
        let referent = Referent::Sized(self.of_allocation(leaf)?);
        Some(self.pointer(place, at, EdgeKind::Owning, referent))
    }

    fn add_leaf(&mut self, place: &Place, of: &Type, steps: &mut Vec<Step>) -> Option<()> {
        let (&[key, value], len) = (&of.arguments[..], of.field("len")?) else {
            return None;
        };
        let (keys, values, parent) = (of.field("keys")?, of.field("vals")?, of.field("parent")?);
        let Kind::Array { len: limit } = self.program.type_of(keys.die).kind else {
            return None;
        };
        let is_set = self.program.type_of(value).size == 0;
        let key_label = if is_set { "[]" } else { "[key]" };
        for (die, array, label) in [(key, keys, key_label), (value, values, "[]")] {
            let plan = self.plan(vec![place.inner(die, array.offset, label)]);
            let (stride, offset) = (self.program.type_of(die).size, place.offset + len.offset);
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
            offset: place.offset + len.offset,
            element_bytes: entry_bytes as u32,
        });
        // An iterator that owns the tree keeps only leaves, and finds the rest through this.
        steps.push(self.pointer(place, parent.offset, EdgeKind::Raw, Referent::Unknown));
        Some(())
    }

    fn add_branch(&mut self, place: &Place, of: &Type, steps: &mut Vec<Step>) -> Option<()> {
        let (leaf, children) = (of.field("data")?, of.field("edges")?);
        let offset = place.offset + self.nested(of, &["data", "len"])?.0;
        let limit = self.program.type_of(children.die).size / 8;
        let referent = Referent::Sized(self.of_allocation(leaf.die)?);
        let child = self.pointer(place, children.offset, EdgeKind::Owning, referent);
        self.add_steps(&place.inner(leaf.die, leaf.offset, ""), steps);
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

    /// A union that holds the type's first argument when the field `state` has the value `set`,
    /// and nothing when it has the value `empty`.
    fn lazy(
        &mut self,
        place: &Place,
        of: &Type,
        [state, value]: [&str; 2],
        set: u64,
        empty: Option<u64>,
    ) -> Option<Step> {
        let (state, value) = (of.field(state)?, of.field(value)?);
        let plan = self.plan(vec![place.inner(*of.arguments.first()?, value.offset, "")]);
        let empty = empty.map(|it| (it, self.ready(Vec::new())));
        Some(Step::Choice {
            offset: place.offset + state.offset,
            size: self.program.type_of(state.die).size.min(8),
            cases: [(set, plan)].into_iter().chain(empty).collect(),
            otherwise: self.plan(vec![place.inner(value.die, value.offset, "")]),
        })
    }
}

/// Types that are one buffer under another name.
fn wrapper_name(path: &str) -> Option<&'static str> {
    Some(match path {
        "alloc::string::String" => "String",
        "std::path::PathBuf" => "PathBuf",
        "std::ffi::os_str::OsString" => "OsString",
        "alloc::ffi::c_str::CString" => "CString",
        "alloc::collections::binary_heap::BinaryHeap" => "BinaryHeap",
        _ => return None,
    })
}
