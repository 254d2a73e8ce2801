//! Compiles the layout of a type into a *plan*: the list of steps that find the pointers in a value
//! of it. `walk` then runs that plan for each value, without looking at debug info again.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use heaplens_analysis::model::graph::{self, EdgeKind};
use heaplens_analysis::model::waste::WasteSearch;
use heaplens_common::toolchain::types::WITH_HIDDEN_FIELDS;

use super::channels::Slots;
use super::collections::{Pointer, Referent};
use super::contents::{Contents, ContentsId, Key};
use super::pages::size_mask;
use super::waste::{Enclosing, Enums, Note, room_in_field, room_in_variants};
use crate::debuginfo::typing::Interner;
use crate::debuginfo::typing::program::{Die, Field, Kind, Program, Type};

#[derive(Clone, Copy)]
pub(super) struct PlanId(usize);

/// Offsets count from the start of the outermost value.
pub(super) enum Step {
    Pointer(Pointer),
    /// Bytes that may hold pointers as integers, or whose layout is unknown.
    Words {
        offset: u64,
        len: u64,
        label: u32,
    },
    Choice(Choice),
    Repeat(Repeat),
    /// The `u16` that counts the entries of a B-tree's node.
    Length {
        len_at: u64,
        /// The offset of the first key, and the size of each.
        keys: (u64, u64),
        entry_size: u32,
        capacity: u64,
    },
    /// Part of a channel, which tells the slots that have no message.
    Slots(Box<Slots>),
    /// The other steps may miss a pointer.
    NeedsScan,
    /// The words before it are a union's, so they may never have been written.
    Union,
    /// Finds no pointer, but tells of waste.
    Note(Box<Note>),
}

/// One of several plans, by the value of the tag of `size` bytes at `offset`.
pub(super) struct Choice {
    pub offset: u64,
    pub size: u64,
    pub cases: Box<[(u64, PlanId)]>,
    pub otherwise: PlanId,
}

pub(super) struct Repeat {
    /// Describes the first element.
    pub plan: PlanId,
    pub stride: u64,
    pub capacity: u64,
    /// If not all are in use, the offset of a `u16` length, and how many more than that are.
    pub in_use: Option<(u64, u64)>,
}

/// A field, variant or element at any depth of the outermost value.
#[derive(Clone)]
pub(super) struct Member {
    pub die: Die,
    pub offset: u64,
    pub label: String,
    /// It may have been moved away or dropped.
    pub may_be_stale: bool,
    /// It is a variant of an enum such as `Option`, whose fields a path to root leaves out.
    pub hides_fields: bool,
    /// The type that wraps a buffer and gives it its name, as `String` does.
    pub wrapper: Option<&'static str>,
    /// How long the label was where the outermost future began. A variable of an async function is
    /// named from there, without the futures on the way to it.
    future_start: Option<usize>,
    /// By how much at most shrinking it shrinks the outermost value.
    pub room: u64,
    /// Index into `Plans::enclosing`.
    pub enclosing: Option<u32>,
    depth: u32,
}

impl Member {
    pub fn new(die: Die, offset: u64, label: &str) -> Self {
        Self {
            die,
            offset,
            label: label.to_owned(),
            may_be_stale: false,
            hides_fields: false,
            wrapper: None,
            future_start: None,
            room: u64::MAX,
            enclosing: None,
            depth: 0,
        }
    }

    /// The same value, as the outermost future or as one inside that.
    pub fn as_future(&self) -> Self {
        let start = self.future_start.unwrap_or(self.label.len());
        Self {
            label: self.label[..start].to_owned(),
            future_start: Some(start),
            ..*self
        }
    }

    pub fn inner(&self, die: Die, offset: u64, label: &str) -> Self {
        Self {
            die,
            offset: self.offset + offset,
            label: [&self.label, label].concat(),
            hides_fields: false,
            depth: self.depth + 1,
            ..*self
        }
    }
}

/// Plans are made when first used, since most variants of most enums never occur.
enum Plan {
    Pending(Vec<Member>),
    Ready(Rc<[Step]>),
}

pub(super) struct Plans<'a, 'p> {
    pub program: &'a mut Program<'p>,
    pub labels: Interner,
    pub element_label: u32,
    /// Labels such as `+24`, by offset in words.
    offset_labels: Vec<u32>,
    pub names: Interner,
    pub fields: HashSet<graph::Field>,
    pub contents: Vec<Contents>,
    pub contents_by_key: HashMap<Key, Option<ContentsId>>,
    pub waste: WasteSearch,
    pub enums: Enums,
    pub enclosing: Vec<Enclosing>,
    plans: Vec<Plan>,
    of_variables: HashMap<Die, PlanId>,
}

/// Deeper values are scanned as words, which bounds the recursion.
pub(super) const MAX_DEPTH: u32 = 96;

impl<'a, 'p> Plans<'a, 'p> {
    pub fn new(program: &'a mut Program<'p>, waste: WasteSearch) -> Self {
        let mut labels = Interner::default();
        labels.intern("");
        Self {
            program,
            element_label: labels.intern("[]"),
            offset_labels: Vec::new(),
            labels,
            names: Interner::default(),
            fields: HashSet::new(),
            contents: Vec::new(),
            contents_by_key: HashMap::new(),
            waste,
            enums: Enums::default(),
            enclosing: Vec::new(),
            plans: Vec::new(),
            of_variables: HashMap::new(),
        }
    }

    pub fn plan(&mut self, members: Vec<Member>) -> PlanId {
        self.plans.push(Plan::Pending(members));
        PlanId(self.plans.len() - 1)
    }

    pub fn of_variable(&mut self, die: Die) -> PlanId {
        if let Some(&known) = self.of_variables.get(&die) {
            return known;
        }
        let plan = self.plan(vec![Member::new(die, 0, "")]);
        self.of_variables.insert(die, plan);
        plan
    }

    pub fn ready(&mut self, steps: Vec<Step>) -> PlanId {
        self.plans.push(Plan::Ready(steps.into()));
        PlanId(self.plans.len() - 1)
    }

    pub fn steps(&mut self, id: PlanId) -> Rc<[Step]> {
        let members = match &mut self.plans[id.0] {
            Plan::Ready(steps) => return Rc::clone(steps),
            Plan::Pending(members) => std::mem::take(members),
        };
        let mut steps = Vec::new();
        for member in &members {
            self.add_steps(member, &mut steps);
        }
        let steps = Rc::from(steps);
        self.plans[id.0] = Plan::Ready(Rc::clone(&steps));
        steps
    }

    pub fn add_steps(&mut self, member: &Member, steps: &mut Vec<Step>) {
        let of = self.program.type_of(member.die);
        match &of.kind {
            Kind::Opaque => steps.extend([self.words(member, of.size), Step::NeedsScan]),
            _ if of.size < 8 => {}
            _ if member.depth > MAX_DEPTH => steps.push(self.words(member, of.size)),
            _ if self.add_known(member, &of, steps).is_some() => {}
            Kind::Primitive(_) | Kind::Constants(_) => steps.push(self.words(member, of.size)),
            Kind::Union => {
                steps.extend([self.words(member, of.size), Step::Union]);
                steps.extend((of.align < 8).then_some(Step::NeedsScan));
            }
            Kind::Pointer => {
                let referent = of.target.map_or(Referent::Unknown, Referent::Raw);
                steps.push(self.pointer(member, 0, EdgeKind::Raw, referent));
            }
            &Kind::Array { len } => steps.extend(self.array(member, &of, len)),
            Kind::Struct => {
                let is_hidden = member.hides_fields || is_hidden(&of);
                let is_newtype = matches!(of.fields[..], [Field { name: "__0", .. }]);
                steps.extend(self.slots_step(member, &of));
                steps.extend(self.borrow_step(member, &of));
                for field in &of.fields {
                    let label = if is_hidden || is_newtype {
                        ""
                    } else {
                        self.fields.insert(graph::Field {
                            owner: of.path().into(),
                            name: field.name.into(),
                        });
                        &field_label(field.name)
                    };
                    let mut inner = member.inner(field.die, field.offset, label);
                    inner.room =
                        room_in_field(member.room, &of, self.program.type_of(field.die).size);
                    inner.enclosing = self.enclose(member, &of, field.name);
                    self.add_steps(&inner, steps);
                }
            }
            Kind::Enum { .. } => self.add_enum_steps(member, &of, steps),
        }
    }

    /// Whether no field of a value has the byte at `offset`. Moves fill such bytes from the stack.
    pub fn is_padding(&mut self, mut die: Die, mut offset: u64) -> bool {
        for _ in 0..MAX_DEPTH {
            let of = self.program.type_of(die);
            (die, offset) = match (&of.kind, of.target) {
                (Kind::Struct, _) if offset < of.size => {
                    let mut covers = |field: &&Field| {
                        let inner = self.program.type_of(field.die);
                        let is_unknown = matches!(inner.kind, Kind::Opaque);
                        offset >= field.offset && (offset - field.offset < inner.size || is_unknown)
                    };
                    match of.fields.iter().find(&mut covers) {
                        Some(field) => (field.die, offset - field.offset),
                        // A type without fields may stand for a foreign one.
                        None => return !of.fields.is_empty(),
                    }
                }
                (&Kind::Array { len }, Some(element)) if offset < of.size => {
                    (element, offset % (of.size / len))
                }
                _ => return false,
            };
        }
        false
    }

    /// Far offsets share a label, since they are most likely elements.
    pub fn offset_label(&mut self, offset: u64) -> u32 {
        if offset >= 512 || offset & 7 != 0 {
            return self.element_label;
        }
        while self.offset_labels.len() <= offset as usize / 8 {
            let label = format!("+{}", self.offset_labels.len() * 8);
            self.offset_labels.push(self.labels.intern(&*label));
        }
        self.offset_labels[offset as usize / 8]
    }

    pub fn words(&mut self, member: &Member, len: u64) -> Step {
        Step::Words {
            offset: member.offset,
            len,
            label: self.labels.intern(&*member.label),
        }
    }

    fn array(&mut self, member: &Member, array: &Type, len: u64) -> Option<Step> {
        let mut first = member.inner(array.target?, 0, "[]");
        first.room = room_in_field(member.room, array, array.size / len);
        let stride = array.size / len;
        Some(match stride {
            // An array of bytes may store values of any type.
            1 => self.words(&first, len),
            ..8 => return None,
            _ => Step::Repeat(Repeat {
                plan: self.plan(vec![first]),
                stride,
                capacity: len,
                in_use: None,
            }),
        })
    }

    fn add_enum_steps(&mut self, member: &Member, of: &Arc<Type>, steps: &mut Vec<Step>) {
        let Kind::Enum { tag, variants } = &of.kind else {
            return;
        };
        // A future's states list variables that have moved, and can misplace its arguments.
        let is_future = of.is_closure_or_future();
        steps.extend(is_future.then_some(Step::NeedsScan));
        let hides_fields = is_hidden(of);
        let member = if is_future {
            &member.as_future()
        } else {
            member
        };
        steps.extend(self.variant_step(member, of));
        let room = room_in_variants(self, variants);
        let member_of = |index: usize| {
            let fields = variants[index].fields;
            let is_named = !is_future && !hides_fields;
            let label = is_named.then(|| field_label(fields.name));
            Member {
                may_be_stale: member.may_be_stale || is_future,
                hides_fields,
                room: member.room.min(room[index]),
                ..member.inner(fields.die, fields.offset, &label.unwrap_or_default())
            }
        };
        let unknown = self.words(member, of.size);
        match (tag, &variants[..]) {
            (None, [_]) => self.add_steps(&member_of(0), steps),
            // The others are uninhabited, but nothing says which.
            (None, _) => steps.push(unknown),
            (Some(tag), _) => {
                let size = self.program.type_of(tag.die).size.min(8);
                let (mut cases, mut otherwise) = (Vec::new(), None);
                for (index, variant) in variants.iter().enumerate() {
                    let plan = self.plan(vec![member_of(index)]);
                    match variant.tag {
                        Some(value) => cases.push((value & size_mask(size), plan)),
                        None => otherwise = Some(plan),
                    }
                }
                let invalid = || self.ready(vec![unknown, Step::NeedsScan]);
                steps.push(Step::Choice(Choice {
                    offset: member.offset + tag.offset,
                    size,
                    cases: cases.into(),
                    otherwise: otherwise.unwrap_or_else(invalid),
                }));
            }
        }
    }
}

/// Whether a path to root leaves the fields of this type out.
pub(super) fn is_hidden(of: &Type) -> bool {
    let is_in = |prefix: &&str| of.name.starts_with(prefix);
    of.name.starts_with(['&', '*']) || WITH_HIDDEN_FIELDS.iter().any(is_in)
}

/// A field as the source writes it, without the prefixes that the compiler adds.
pub(super) fn field_label(name: &str) -> String {
    let written = match name.strip_prefix("__") {
        Some("awaitee") => "await",
        Some(index) if index.bytes().all(|byte| byte.is_ascii_digit()) => index,
        _ => name.strip_prefix("_ref__").unwrap_or(name),
    };
    format!(".{written}")
}
