//! The *contents* of a block: the name of its type, and how values of that type are laid out in it.

use heaplens_analysis::model::types::kind::{ARC, RC};
use heaplens_common::toolchain::fields::tree;
use heaplens_common::toolchain::futures::coroutine;
use heaplens_common::toolchain::types::Known;

use super::pages::Pages;
use super::walk_plans::{Member, PlanId, Plans};
use crate::debuginfo::typing::program::{Die, Kind};
use crate::debuginfo::typing::site_type::{Shape, SiteType};
use crate::debuginfo::typing::type_name::{self, short};

#[derive(Clone, Copy)]
pub(super) struct ContentsId(u32);

#[derive(Clone, Copy)]
pub(super) struct Contents {
    /// Index into `Plans::names`.
    pub name: u32,
    pub shape: Shape,
    /// For one value, element or entry. Text has none.
    pub value: Option<(Die, PlanId)>,
    pub stride: u64,
    /// Where the first value is. Only `Rc` and `Arc` have a header: their counts.
    pub header: u64,
    /// What a pointer to a B-tree's leaf leads to when the block is a branch.
    pub larger: Option<ContentsId>,
    /// It is one value, whose type names an async function or block.
    pub may_be_future: bool,
}

/// The pointer that owns a block. `Box` stands for any whose block has no counts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum PointerKind {
    Box,
    Rc,
    Arc,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Allocation(Die),
    Elements(u32, Option<Die>),
    Table(Die),
    Vtable(u64, PointerKind),
    Raw(Die),
    /// A task, and the part of it that is in use.
    Task(Die, Option<Die>),
}

/// The strong and the weak count.
pub(super) const COUNTS_SIZE: u64 = 16;

impl ContentsId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl PointerKind {
    pub fn name_for(self, value: &str) -> String {
        match self {
            Self::Box => type_name::boxed(value),
            Self::Rc => format!("{RC}{}>", short(value)),
            Self::Arc => format!("{ARC}{}>", short(value)),
        }
    }

    /// The offset of the value in the block.
    fn header(self, align: u64) -> u64 {
        match self {
            Self::Box => 0,
            Self::Rc | Self::Arc => COUNTS_SIZE.max(align),
        }
    }
}

impl Contents {
    /// Whether a block of `size` bytes is what `count` values need.
    pub fn fits(&self, size: u64, count: u64) -> bool {
        let needed = self.header as u128 + self.stride as u128 * count as u128;
        match self.header {
            0 => needed == size as u128,
            _ => (needed + 7) & !7 == size as u128,
        }
    }

    /// The number of buckets in a hashbrown table of `size` bytes, and the offset of its control
    /// bytes. Entries lie before those, in reverse.
    pub fn table_layout(&self, size: u64) -> Option<(u64, u64)> {
        let max_bits = (size / (self.stride + 1)).checked_ilog2()?;
        let candidates = (0..=max_bits).rev().map(|bits| 1 << bits);
        // Control bytes are probed in groups, whose width depends on the processor.
        let mut layouts = candidates.flat_map(|buckets| [(buckets, 16), (buckets, 8)]);
        layouts.find_map(|(buckets, group)| {
            let control = (buckets * self.stride).next_multiple_of(group);
            (control + buckets + group == size).then_some((buckets, control))
        })
    }
}

impl Plans<'_, '_> {
    #[inline(always)]
    pub fn contents(&self, id: ContentsId) -> &Contents {
        &self.contents[id.0 as usize]
    }

    fn cached(
        &mut self,
        key: Key,
        make: impl FnOnce(&mut Self) -> Option<Contents>,
    ) -> Option<ContentsId> {
        if let Some(&known) = self.contents_by_key.get(&key) {
            return known;
        }
        let id = make(self).map(|contents| {
            self.contents.push(contents);
            ContentsId(self.contents.len() as u32 - 1)
        });
        self.contents_by_key.insert(key, id);
        id
    }

    fn values(&mut self, name: &str, shape: Shape, die: Die, via: PointerKind) -> Option<Contents> {
        let value = self.program.type_of(die);
        if matches!(value.kind, Kind::Opaque) || (value.size == 0 && shape == Shape::Many) {
            return None;
        }
        let label = if shape == Shape::One { "" } else { "[]" };
        let mut member = Member::new(die, 0, label);
        if Known::of(&value.name) == Some(Known::TokioTask) {
            member = member.as_future();
        }
        Some(Contents {
            name: self.names.intern(name),
            shape,
            value: Some((die, self.plan(vec![member]))),
            stride: value.size,
            header: via.header(value.align),
            larger: None,
            may_be_future: shape == Shape::One && value.name.contains(coroutine::ANY),
        })
    }

    /// A block that is exactly one `die`, which is `RcInner` or `ArcInner` for a counted one.
    pub fn of_allocation(&mut self, die: Die) -> Option<ContentsId> {
        self.cached(Key::Allocation(die), |plans| {
            let whole = plans.program.type_of(die);
            let name = type_name::boxed(&whole.name);
            match Known::of(&whole.name) {
                Some(Known::RcBlock | Known::ArcBlock) => {
                    let value = *whole.arguments.first()?;
                    plans.values(&name, Shape::One, value, PointerKind::Rc)
                }
                Some(Known::TreeLeaf) => {
                    let (_, parent) = plans.field_at(&whole, tree::PARENT)?;
                    let option = plans.program.type_of(parent);
                    let Kind::Enum { variants, .. } = &option.kind else {
                        return None;
                    };
                    let some = plans.program.type_of(variants.last()?.fields.die);
                    let pointer = plans.program.type_of(some.fields.first()?.die);
                    let larger = plans.of_allocation(*pointer.arguments.first()?);
                    let leaf = plans.values(&name, Shape::One, die, PointerKind::Box)?;
                    Some(Contents { larger, ..leaf })
                }
                _ => plans.values(&name, Shape::One, die, PointerKind::Box),
            }
        })
    }

    pub fn of_elements(&mut self, name: &str, die: Die, via: PointerKind) -> Option<ContentsId> {
        let key = Key::Elements(self.names.intern(name), Some(die));
        self.cached(key, |plans| plans.values(name, Shape::Many, die, via))
    }

    pub fn of_text(&mut self, name: &str, via: PointerKind) -> Option<ContentsId> {
        let name = self.names.intern(name);
        self.cached(Key::Elements(name, None), |_| {
            Some(Contents {
                name,
                shape: Shape::Text,
                value: None,
                stride: 1,
                header: via.header(1),
                larger: None,
                may_be_future: false,
            })
        })
    }

    pub fn of_table(&mut self, entry: Die) -> Option<ContentsId> {
        self.cached(Key::Table(entry), |plans| {
            let pair = plans.program.type_of(entry);
            let name = type_name::table(&pair.name);
            let mut contents = plans.values(&name, Shape::Table, entry, PointerKind::Box)?;
            if let [key, value] = &pair.fields[..]
                && pair.name.starts_with('(')
            {
                let is_set = plans.program.type_of(value.die).name == "()";
                let key_label = if is_set { "[]" } else { "[key]" };
                let key = Member::new(key.die, key.offset, key_label);
                let value = Member::new(value.die, value.offset, "[]");
                contents.value = Some((entry, plans.plan(vec![key, value])));
            }
            Some(contents)
        })
    }

    /// The concrete type behind a `dyn` pointer.
    pub fn of_vtable(
        &mut self,
        vtable: u64,
        via: PointerKind,
        pages: &mut Pages,
    ) -> Option<ContentsId> {
        self.cached(Key::Vtable(vtable, via), |plans| {
            let globals = plans.program.globals();
            let in_file = vtable.wrapping_sub(plans.program.bias);
            let dies = globals.vtables.get(&in_file)?;
            let first = plans.program.type_of(*dies.first()?);
            // With no function in it, a vtable is shared by every type of the same size.
            let has_function = first.size > 24 || pages.word(vtable)? != 0;
            let is_same = |&die: &Die| plans.program.type_of(die).name == first.name;
            if !has_function || !dies.iter().all(is_same) {
                return None;
            }
            let name = via.name_for(&plans.program.type_of(first.target?).name);
            plans.values(&name, Shape::One, first.target?, via)
        })
    }

    /// What a raw pointer points to. It does not say how that was allocated.
    pub fn of_raw(&mut self, die: Die) -> Option<ContentsId> {
        self.cached(Key::Raw(die), |plans| {
            let value = plans.program.type_of(die);
            // C code and arenas point to values of any type with `*mut u8`.
            if matches!(value.kind, Kind::Primitive(_)) && value.size == 1 {
                return None;
            }
            let name = type_name::container(&value.name).unwrap_or_else(|| short(&value.name));
            plans.values(&name, Shape::One, die, PointerKind::Box)
        })
    }

    /// A block of `size` bytes that has no type of its own, but a header and some other parts.
    pub fn of_parts(
        &mut self,
        key: Key,
        name: &str,
        size: u64,
        parts: Vec<Member>,
    ) -> Option<ContentsId> {
        self.cached(key, |plans| {
            Some(Contents {
                name: plans.names.intern(name),
                shape: Shape::One,
                value: Some((parts.first()?.die, plans.plan(parts))),
                stride: size,
                header: 0,
                larger: None,
                may_be_future: false,
            })
        })
    }

    pub fn of_site(&mut self, site: &SiteType) -> Option<ContentsId> {
        let name = &site.name;
        let via = if site.is_counted {
            PointerKind::Rc
        } else {
            PointerKind::Box
        };
        match site.shape {
            Shape::One => self.of_allocation(site.element?),
            Shape::Many => self.of_elements(name, site.element?, via),
            Shape::Table => self.of_table(site.element?),
            Shape::Text => self.of_text(name, via),
        }
    }
}
