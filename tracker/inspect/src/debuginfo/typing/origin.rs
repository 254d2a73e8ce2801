//! What a block was allocated as, judged by the standard library's frames on its stack.
//!
//! A container is recognised by its source file, and its element type by the generic arguments
//! in a function's name, because both exist at every debug level.

use std::sync::Arc;

use heaplens_analysis::model::stacks::{Location, StackId, Stacks};
use heaplens_common::own_code::within_own_crate;
use heaplens_common::toolchain::functions;
use heaplens_common::toolchain::sources::{self, Family};

use super::program::{Call, Die, Program};
use super::type_name::{self, short};

pub(super) struct Origin {
    pub name: String,
    /// An optimiser merges functions that differ only in their types, and a buffer can change
    /// its type without moving. So only a fixed-size block from unoptimised code is certain.
    pub is_certain: bool,
    pub is_unoptimised: bool,
    pub shape: Shape,
    /// The type of the value, element or entry. Known only with full debug info.
    pub element: Option<Die>,
}

impl Origin {
    /// Unsafe code can put another type in a plain `Box`, as reusable boxed futures do. So its
    /// type is shown as certain only once a pointer agrees.
    pub fn may_be_reused(&self) -> bool {
        self.is_certain && self.name.starts_with("Box<")
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    One,
    Many,
    /// Elements after the two counts of an `Rc` or `Arc`.
    CountedMany,
    Table,
    Text,
}

/// The tracker, the allocator shims and allocators that wrap the tracker.
const MAX_ALLOCATOR_FRAMES: usize = 8;
const MAX_LIBRARY_FRAMES: usize = 48;

pub(super) fn of_stack(program: &mut Program, stacks: &Stacks, stack: StackId) -> Option<Origin> {
    if stacks.heaps.tag(stack).is_some() {
        return None;
    }
    let calls = library_calls(program, stacks, stack);
    let Some(&first) = calls
        .iter()
        .find(|it| !matches!(it.family, Family::Allocator | Family::Plumbing))
        .map(|it| &it.family)
    else {
        return by_symbol(program, stacks, stack);
    };
    // With optimisation the allocator's functions are inlined into the container's. So they are
    // in the standard library's own copy of a container's function, which a program may share.
    let mut functions = calls.iter().filter(|it| it.call.is_outermost);
    let is_unoptimised = cfg!(debug_assertions)
        && functions.any(|it| {
            it.family == Family::Allocator
                || !it.call.is_precompiled && program.spills_parameters(&it.call)
        });

    let is_like_first = |family| match (first, family) {
        (Family::Buffer(_), Family::Buffer(_)) => true,
        _ => family == first,
    };
    let names_element = |it: &Step| is_like_first(it.family) && element_name(it).is_some();
    let unmerged = calls
        .iter()
        .position(|it| names_element(it) && !it.may_be_merged);
    let index = unmerged.or_else(|| calls.iter().position(names_element))?;
    let (step, outer) = (&calls[index], &calls[index + 1..]);
    let full = element_name(step)?;
    let mut element = program.first_type_argument(&step.call);

    let (name, shape) = match first {
        Family::Buffer(_) => buffer(full, outer),
        Family::Table => (type_name::table(full), Shape::Table),
        Family::Counted(pointer) => counted(pointer, full, outer),
        Family::Boxed if full == "str" => ("Box<str>".to_owned(), Shape::Text),
        Family::Boxed => match array_element(full) {
            // `vec![a, b]` starts as an uninitialised array.
            Some(item) if is_vec_macro(&calls[index..]) => {
                element = element.and_then(|array| program.type_of(array).target);
                (format!("Vec<{}>", short(item)), Shape::Many)
            }
            _ if is_slice(full) => (type_name::boxed(full), Shape::Many),
            _ => (type_name::boxed(full), Shape::One),
        },
        _ => return None,
    };
    let keeps_its_type = shape == Shape::Table
        || (shape == Shape::One && !full.starts_with('[') && !full.contains("MaybeUninit<"));
    Some(Origin {
        name,
        is_certain: is_unoptimised && unmerged.is_some() && keeps_its_type,
        is_unoptimised,
        shape,
        element,
    })
}

/// Whose code asked for a block.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Maker {
    /// The precompiled standard library or its test harness, for itself.
    Std,
    /// The user's or a dependency's, itself or through a container.
    Program,
    #[default]
    Unknown,
}

pub(super) fn maker(program: &mut Program, stacks: &Stacks, stack: StackId) -> Maker {
    let (mut is_past_allocator, mut has_undescribed) = (false, false);
    for location in stacks.locations(stack).take(MAX_LIBRARY_FRAMES) {
        let calls = file_address(program, stacks, location).map(|it| program.calls_at(it));
        let calls = calls.unwrap_or_default();
        has_undescribed |= calls.is_empty();
        for call in calls.iter() {
            is_past_allocator |= has_undescribed || family(call) == Some(Family::Allocator);
            let file = call.file.as_deref().unwrap_or_default();
            // A standard library that was built from source has its dependencies in cargo's folder.
            let is_std = call.is_std() || call.is_precompiled && call.file.is_some();
            if !is_past_allocator {
                continue;
            } else if !is_std {
                return if has_undescribed {
                    Maker::Unknown
                } else {
                    Maker::Program
                };
            }
            // Code without debug info may be a callback of the program's, but not below one of the
            // standard library's own dependencies.
            if call.is_precompiled
                && !sources::is_container(file)
                && (!has_undescribed || sources::is_std_dependency(file))
            {
                return Maker::Std;
            }
        }
    }
    Maker::Unknown
}

struct Step {
    call: Arc<Call>,
    family: Family,
    may_be_merged: bool,
}

/// The calls from the allocator outward, up to the first that is not the standard library's.
fn library_calls(program: &mut Program, stacks: &Stacks, stack: StackId) -> Vec<Step> {
    let mut steps = Vec::new();
    for (depth, location) in stacks.locations(stack).take(MAX_LIBRARY_FRAMES).enumerate() {
        let calls = match file_address(program, stacks, location) {
            Some(probe) => program.calls_at(probe),
            None => Arc::default(),
        };
        let function = calls.last().map(|call| base_name(call));
        if steps.is_empty() && depth >= MAX_ALLOCATOR_FRAMES
            || !steps.is_empty() && calls.is_empty()
        {
            break;
        }
        let may_be_merged = function.is_some_and(|name| functions::MERGED.contains(&name))
            || calls.last().is_some_and(|call| call.has_aliases);
        for call in calls.iter() {
            match family(call) {
                None | Some(Family::Plumbing | Family::Other) if steps.is_empty() => {}
                None => return steps,
                Some(family) => steps.push(Step {
                    call: Arc::clone(call),
                    family,
                    may_be_merged,
                }),
            }
        }
    }
    steps
}

/// Where the call before a return address is in the program's file, if it is there.
fn file_address(program: &Program, stacks: &Stacks, location: Location) -> Option<u64> {
    let Location::Code { module, address } = location else {
        return None;
    };
    let bias = stacks.modules.get(module? as usize)?.bias;
    (bias == program.bias).then(|| address.wrapping_sub(bias + 1))
}

fn family(call: &Call) -> Option<Family> {
    Family::of(call.file.as_deref()?)
}

fn base_name(call: &Call) -> &'static str {
    call.name.split('<').next().unwrap_or_default()
}

/// The first generic argument, unless it is the allocator.
fn element_name(step: &Step) -> Option<&'static str> {
    let arguments = type_name::split(step.call.name).1;
    let is_raw_vec = sources::is_raw_vec(step.call.file.as_deref()?);
    // A closure in `Rc<[T]>::allocate_for_slice` has `T` where its caller has the slice.
    let is_counted_closure =
        matches!(step.family, Family::Counted(_)) && step.call.name.starts_with('{');
    let first = *arguments.first().filter(|_| !is_counted_closure)?;
    (!first.ends_with("::Global") && (arguments.len() > 1 || !is_raw_vec)).then_some(first)
}

fn buffer(element: &str, outer: &[Step]) -> (String, Shape) {
    let (mut text, mut container, mut is_boxed) = (None, "Vec", false);
    for step in outer {
        let is_same_element = element_name(step) == Some(element);
        match step.family {
            Family::Plumbing => {}
            Family::Text(name) if element == "u8" => {
                if text.is_none() || name == "PathBuf" {
                    text = Some(name);
                }
                is_boxed |= base_name(&step.call) == "into_boxed_str";
            }
            Family::Boxed if is_same_element || text.is_some() => is_boxed = true,
            Family::Buffer(Some(name)) if is_same_element => container = name,
            Family::Buffer(_) if is_same_element || element_name(step).is_none() => {
                is_boxed |= base_name(&step.call) == "into_boxed_slice";
            }
            _ => break,
        }
    }
    match (text, is_boxed) {
        (Some("String"), true) => ("Box<str>".to_owned(), Shape::Text),
        (Some(text), _) => (text.to_owned(), Shape::Text),
        (None, true) => (format!("Box<[{}]>", short(element)), Shape::Many),
        (None, false) => (format!("{container}<{}>", short(element)), Shape::Many),
    }
}

fn counted(pointer: &str, value: &str, outer: &[Step]) -> (String, Shape) {
    let mut same_file = outer
        .iter()
        .take_while(|it| !matches!(it.family, Family::Buffer(_)));
    let makes_text = |step: &Step| step.call.path().contains(&format!("{pointer}<str>"));
    if value == "[u8]" && same_file.any(makes_text) {
        (format!("{pointer}<str>"), Shape::Text)
    } else {
        (format!("{pointer}<{}>", short(value)), Shape::CountedMany)
    }
}

fn is_slice(full: &str) -> bool {
    full.starts_with('[') && array_element(full).is_none()
}

fn array_element(full: &str) -> Option<&str> {
    let (element, len) = full
        .strip_prefix('[')?
        .strip_suffix(']')?
        .rsplit_once("; ")?;
    len.bytes()
        .all(|byte| byte.is_ascii_digit())
        .then_some(element)
}

fn is_vec_macro(steps: &[Step]) -> bool {
    let outermost = steps
        .iter()
        .take_while(|it| it.family == Family::Boxed)
        .last();
    outermost.is_some_and(|step| base_name(&step.call) == functions::VEC_MACRO)
}

/// With no debug info, only the functions that make strings say what they allocate.
fn by_symbol(program: &mut Program, stacks: &Stacks, stack: StackId) -> Option<Origin> {
    for location in stacks.locations(stack).take(MAX_ALLOCATOR_FRAMES + 4) {
        let name = program.function_symbol(file_address(program, stacks, location)?)?;
        let name = name.trim_start_matches('<');
        let is_any = |prefixes: &[&str]| prefixes.iter().any(|it| name.starts_with(it));
        if is_any(&functions::MAKING_STRINGS) {
            return Some(Origin {
                name: "String".to_owned(),
                is_certain: false,
                is_unoptimised: false,
                shape: Shape::Text,
                element: None,
            });
        }
        if !is_any(&functions::BELOW_STRINGS) && within_own_crate(name).is_none() {
            break;
        }
    }
    None
}
