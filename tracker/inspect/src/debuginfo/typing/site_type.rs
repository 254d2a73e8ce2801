//! What a block was allocated as, judged by the standard library's frames on its stack.
//!
//! A container is recognised by its source file, and its element type by the generic arguments
//! in a function's name, because both exist at every debug level.

use std::sync::Arc;

use heaplens_analysis::model::stacks::{Location, StackId, Stacks};
use heaplens_common::own_code::within_own_crate;
use heaplens_common::toolchain::functions;
use heaplens_common::toolchain::sources::{self, SourceKind};

use super::program::{Call, Die, Program};
use super::type_name::{self, short};

#[derive(Default)]
pub(super) struct SiteType {
    pub name: String,
    /// An optimiser merges functions that differ only in their types, and a buffer can change
    /// its type without moving. So only a fixed-size block from unoptimised code is certain.
    pub is_certain: bool,
    /// Unsafe code can put another type in a plain `Box`, as reusable boxed futures do. So its
    /// type is shown as certain only once a pointer agrees.
    pub may_be_reused: bool,
    pub is_unoptimised: bool,
    /// The elements or the text follow the two counts of an `Rc` or `Arc`.
    pub is_counted: bool,
    pub shape: Shape,
    /// The type of the value, element or entry. Known only with full debug info.
    pub element: Option<Die>,
}

/// What a block holds: one value, an array, a hashbrown table, or text.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Shape {
    #[default]
    One,
    Many,
    Table,
    Text,
}

/// The tracker, the allocator shims and allocators that wrap the tracker.
const MAX_ALLOCATOR_FRAMES: usize = 8;
const MAX_LIBRARY_FRAMES: usize = 48;

pub(super) fn of_stack(program: &mut Program, stacks: &Stacks, stack: StackId) -> Option<SiteType> {
    if stacks.heaps.tag(stack).is_some() {
        return None;
    }
    let calls = library_calls(program, stacks, stack);
    let is_container =
        |kind: &SourceKind| !matches!(kind, SourceKind::Allocator | SourceKind::Core);
    let Some(first) = calls.iter().map(|step| step.kind).find(is_container) else {
        return by_symbol(program, stacks, stack);
    };
    // Optimisation inlines the allocator's functions, so a frame of one means unoptimised code.
    // They are inlined in std's precompiled copy of a container's function too, which a dev build
    // may share, so a function that spills its parameters counts as well.
    let mut functions = calls.iter().filter(|step| step.call.is_outermost);
    let is_unoptimised = cfg!(debug_assertions)
        && functions.any(|step| {
            step.kind == SourceKind::Allocator
                || !step.call.is_precompiled && program.spills_parameters(&step.call)
        });

    let is_like_first = |kind| match (first, kind) {
        (SourceKind::Buffer(_), SourceKind::Buffer(_)) => true,
        _ => kind == first,
    };
    let names_element = |step: &StdCall| is_like_first(step.kind) && element_name(step).is_some();
    let is_reliable = |step: &StdCall| names_element(step) && !step.may_be_merged;
    let unmerged = calls.iter().position(is_reliable);
    let index = unmerged.or_else(|| calls.iter().position(names_element))?;
    let (step, outer) = (&calls[index], &calls[index + 1..]);
    let full = element_name(step)?;
    let mut element = program.type_arguments(&step.call).first().copied();

    let (name, shape) = match first {
        SourceKind::Buffer(_) => buffer(full, outer),
        SourceKind::Table => (type_name::table(full), Shape::Table),
        SourceKind::Counted(pointer) => counted(pointer, full, outer),
        SourceKind::Boxed if full == "str" => ("Box<str>".to_owned(), Shape::Text),
        SourceKind::Boxed => match array_element(full) {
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
    let is_certain = is_unoptimised && unmerged.is_some() && keeps_its_type;
    Some(SiteType {
        name,
        is_certain,
        may_be_reused: is_certain && shape == Shape::One && type_name::container(full).is_none(),
        is_counted: matches!(first, SourceKind::Counted(_)),
        is_unoptimised,
        shape,
        element,
    })
}

/// Whose code asked for a block.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Requester {
    /// The precompiled standard library or its test harness, for itself.
    Std,
    /// The user's or a dependency's, itself or through a container.
    Program,
    #[default]
    Unknown,
}

pub(super) fn requester(program: &mut Program, stacks: &Stacks, stack: StackId) -> Requester {
    let (mut is_past_allocator, mut has_undescribed) = (false, false);
    for location in stacks.locations(stack).take(MAX_LIBRARY_FRAMES) {
        let calls = file_address(program, stacks, location).map(|probe| program.calls_at(probe));
        let calls = calls.unwrap_or_default();
        has_undescribed |= calls.is_empty();
        for call in calls.iter() {
            is_past_allocator |= has_undescribed || kind_of(call) == Some(SourceKind::Allocator);
            let file = call.file.as_deref().unwrap_or_default();
            // A standard library that was built from source has its dependencies in cargo's folder.
            let is_std = call.is_std() || call.is_precompiled && call.file.is_some();
            if !is_past_allocator {
                continue;
            } else if !is_std && has_undescribed {
                return Requester::Unknown;
            } else if !is_std {
                return Requester::Program;
            }
            // Code without debug info may be a callback of the program's, but not below one of the
            // standard library's own dependencies.
            if call.is_precompiled
                && !sources::is_container(file)
                && (!has_undescribed || sources::is_std_dependency(file))
            {
                return Requester::Std;
            }
        }
    }
    Requester::Unknown
}

/// The calls of a stack from the first outward that is not the standard library's or the allocator's.
pub(super) fn callers<'a>(
    program: &'a mut Program,
    stacks: &'a Stacks,
    stack: StackId,
) -> impl Iterator<Item = Arc<Call>> {
    let locations = stacks.locations(stack).take(MAX_LIBRARY_FRAMES);
    let calls = locations.flat_map(move |location| {
        let calls = file_address(program, stacks, location).map(|probe| program.calls_at(probe));
        calls.unwrap_or_default().to_vec()
    });
    calls
        .skip_while(|call| {
            matches!(
                kind_of(call),
                None | Some(SourceKind::Core | SourceKind::Other)
            )
        })
        .skip_while(|call| call.is_std() || kind_of(call).is_some())
}

/// A call in the standard library or hashbrown.
struct StdCall {
    call: Arc<Call>,
    kind: SourceKind,
    may_be_merged: bool,
}

/// The calls from the allocator outward, up to the first that is not the standard library's.
fn library_calls(program: &mut Program, stacks: &Stacks, stack: StackId) -> Vec<StdCall> {
    let mut steps = Vec::new();
    for (depth, location) in stacks.locations(stack).take(MAX_LIBRARY_FRAMES).enumerate() {
        let calls = file_address(program, stacks, location).map(|probe| program.calls_at(probe));
        let calls = calls.unwrap_or_default();
        let function = calls.last().map(|call| base_name(call));
        if steps.is_empty() && depth >= MAX_ALLOCATOR_FRAMES
            || !steps.is_empty() && calls.is_empty()
        {
            break;
        }
        let may_be_merged = function.is_some_and(|name| functions::MERGED.contains(&name))
            || calls.last().is_some_and(|call| call.has_aliases);
        for call in calls.iter() {
            match kind_of(call) {
                None | Some(SourceKind::Core | SourceKind::Other) if steps.is_empty() => {}
                None => return steps,
                Some(kind) => steps.push(StdCall {
                    call: Arc::clone(call),
                    kind,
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

fn kind_of(call: &Call) -> Option<SourceKind> {
    SourceKind::of(call.file.as_deref()?)
}

fn base_name(call: &Call) -> &'static str {
    call.name.split('<').next().unwrap_or_default()
}

/// The first generic argument, unless it is the allocator.
fn element_name(step: &StdCall) -> Option<&'static str> {
    let arguments = type_name::split(step.call.name).1;
    let is_raw_vec = sources::is_raw_vec(step.call.file.as_deref()?);
    // A closure in `Rc<[T]>::allocate_for_slice` has `T` where its caller has the slice.
    let is_counted_closure =
        matches!(step.kind, SourceKind::Counted(_)) && step.call.name.starts_with('{');
    let first = *arguments.first().filter(|_| !is_counted_closure)?;
    (!first.ends_with("::Global") && (arguments.len() > 1 || !is_raw_vec)).then_some(first)
}

/// The outer calls tell what wraps the buffer, such as a `String` or a `VecDeque`.
fn buffer(element: &str, outer: &[StdCall]) -> (String, Shape) {
    let (mut text, mut container, mut is_boxed) = (None, "Vec", false);
    for step in outer {
        let is_same_element = element_name(step) == Some(element);
        match step.kind {
            SourceKind::Core => {}
            SourceKind::Text(name) if element == "u8" => {
                if text.is_none() || name == "PathBuf" {
                    text = Some(name);
                }
                is_boxed |= base_name(&step.call) == "into_boxed_str";
            }
            SourceKind::Boxed if is_same_element || text.is_some() => is_boxed = true,
            SourceKind::Buffer(Some(name)) if is_same_element => container = name,
            SourceKind::Buffer(_) if is_same_element || element_name(step).is_none() => {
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

fn counted(pointer: &str, value: &str, outer: &[StdCall]) -> (String, Shape) {
    let is_no_buffer = |step: &&StdCall| !matches!(step.kind, SourceKind::Buffer(_));
    let makes_text = |step: &StdCall| step.call.path().contains(&format!("{pointer}<str>"));
    if value == "[u8]" && outer.iter().take_while(is_no_buffer).any(makes_text) {
        (format!("{pointer}<str>"), Shape::Text)
    } else {
        (format!("{pointer}<{}>", short(value)), Shape::Many)
    }
}

fn is_slice(full: &str) -> bool {
    full.starts_with('[') && array_element(full).is_none()
}

fn array_element(full: &str) -> Option<&str> {
    let inside = full.strip_prefix('[')?.strip_suffix(']')?;
    let (element, len) = inside.rsplit_once("; ")?;
    let is_number = len.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then_some(element)
}

fn is_vec_macro(steps: &[StdCall]) -> bool {
    let boxing = steps
        .iter()
        .take_while(|step| step.kind == SourceKind::Boxed);
    let outermost = boxing.last();
    outermost.is_some_and(|step| base_name(&step.call) == functions::VEC_MACRO)
}

/// With no debug info, only the functions that make strings say what they allocate.
fn by_symbol(program: &mut Program, stacks: &Stacks, stack: StackId) -> Option<SiteType> {
    for location in stacks.locations(stack).take(MAX_ALLOCATOR_FRAMES + 4) {
        let name = program.function_symbol(file_address(program, stacks, location)?)?;
        let name = name.trim_start_matches('<');
        let is_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        if is_any(&functions::MAKING_STRINGS) {
            return Some(SiteType {
                name: "String".to_owned(),
                shape: Shape::Text,
                ..SiteType::default()
            });
        }
        if !is_any(&functions::BELOW_STRINGS) && within_own_crate(name).is_none() {
            break;
        }
    }
    None
}
