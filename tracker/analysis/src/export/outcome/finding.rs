//! One finding as text: a headline, and what is needed to fix it.

use super::figures::{Axis, amount, fraction, rate_of};
use super::verdict_name;
use crate::export::listing::Listing;
use crate::export::sections::type_name;
use crate::export::style::Style;
use crate::export::{shortened, tasks};
use crate::figures::{counted, decimal, size};
use crate::frames::FrameTable;
use crate::model::outcome::{FindingData, Resource, Seen, ShortPath, TaskFinding, Verdict};

const MAX_LINE_CHARS: usize = 240;
/// A path goes on in the next line after this many characters.
const WRAP_AT_CHARS: usize = 100;

pub fn headline(found: &FindingData, axis: Axis) -> String {
    let held = amount(found.resource, found.amount);
    match (found.verdict, found.declared, found.levelled_off_at) {
        (Verdict::Clean, ..) => return format!("lost once: {held}, in the first iteration"),
        (Verdict::Bounded, Some(limit), _) => {
            return format!("cache: {held}, within its declared {}", size(limit));
        }
        (Verdict::Bounded, None, Some(at)) => {
            return format!("cache: levels off at {held}, by {}", axis.place(at));
        }
        (Verdict::Bounded, None, None) => return format!("cache: {held}"),
        _ => {}
    }
    if let Some(tasks) = found.tasks.as_ref().filter(|_| is_only_stuck(found)) {
        let tasks = counted(tasks.group.count(), "task");
        return format!(
            "{}: {tasks} can never be woken, with {held}",
            verdict_name(found.verdict)
        );
    }
    let show = |rate| rate_of(found.resource, rate);
    let rate = found.rate.map(|rate| axis.per(rate, show));
    let after = format!("after {}", axis.length());
    let state = match (rate, &found.lost_in, found.declared, found.lost) {
        (Some(rate), Some(span), ..) => match (*span.start(), *span.end()) {
            (first, last) if first == last => format!("{held} lost, from {}", axis.place(first)),
            (first, last) if found.block_rate.is_none() => {
                let among = match axis {
                    Axis::Iterations(_) => "among ",
                    Axis::Milliseconds(_) => "",
                };
                format!("{held} lost, from {among}{}", axis.range(first, last))
            }
            (first, last) => format!("{rate} lost, from {}", axis.range(first, last)),
        },
        (Some(rate), _, Some(limit), _) => {
            format!("{rate}, past its declared {} {after}", size(limit))
        }
        (Some(rate), _, _, Some(false)) => {
            format!("{rate}, still held and still growing {after}")
        }
        (Some(rate), ..) => format!("{rate}, still growing {after}"),
        (None, _, Some(limit), _) => format!("{held}, past its declared {}", size(limit)),
        (None, _, _, Some(true)) => format!("{held} lost"),
        (None, _, _, Some(false)) => format!("{held} still held"),
        (None, _, _, None) => format!("{held} not freed"),
    };
    format!("{}: {state}", verdict_name(found.verdict))
}

/// Whether it is a finding because its tasks are stuck, and not because they multiply.
fn is_only_stuck(found: &FindingData) -> bool {
    found.has_stuck_tasks() && found.rate.is_none() && found.holding.is_none()
}

/// `table` has its stack, if it has one.
pub fn details(
    found: &FindingData,
    table: Option<&FrameTable>,
    axis: Axis,
    style: &Style,
) -> Vec<String> {
    let mut lines = Vec::new();
    let mut add = |label: &str, texts: Vec<String>| {
        for (at, text) in texts.iter().enumerate() {
            lines.push(format!("  {:<9}  {text}", if at == 0 { label } else { "" }));
        }
    };
    if found.stack.is_none() && found.resource != Resource::Heap {
        if found.verdict != Verdict::Bounded {
            let held = amount(found.resource, found.amount);
            add("what", vec![format!("{held} so far")]);
        }
        if found.verdict != Verdict::Bounded && found.resource == Resource::Native {
            let advice = "to see which C function allocates it, add `heaplens::track_native!();` \
                          beside the allocator";
            add("next", vec![advice.to_owned()]);
        }
        return lines;
    }
    add("what", vec![what(found, axis)]);
    if let Some(TaskFinding { group, rate }) = &found.tasks {
        let growth = rate.map(|rate| format!("growing by {}", axis.per(rate, decimal)));
        add("tasks", vec![tasks::headline(group, growth)]);
        for (label, texts) in tasks::details(group, style) {
            add(label, texts);
        }
    }
    // The stack of a task is that of its spawn.
    let is_spawn = |stack| {
        found
            .tasks
            .as_ref()
            .is_some_and(|tasks| tasks.group.stack == stack)
    };
    let stack = found
        .stack
        .filter(|&stack| style.all_frames || !is_spawn(stack));
    if let Some((table, stack)) = table.zip(stack) {
        let listing = Listing::of(table, stack, style);
        let mut texts = vec![listing.headline()];
        texts.extend(listing.leak_details());
        let others = counted(found.other_stacks as u64, "other stack");
        texts.extend((found.other_stacks > 0).then(|| format!("and by {others}")));
        add("allocated", texts);
    }
    add("held by", found.holding.iter().flat_map(held_by).collect());
    if let Some(collection) = &found.collection {
        let name = type_name(&collection.type_name, false);
        let mut text = format!("{name} has {}", counted(collection.elements, "element"));
        if let Some(rate) = collection.rate {
            text += ", and gains ";
            text += &axis.per(rate, |rate| fraction(rate, "element"));
        }
        add("length", vec![text]);
    }
    if let Some(unused) = &found.unused {
        let (bytes, of_bytes) = (size(unused.bytes), size(unused.of_bytes));
        let facts = unused.cause.facts(unused.amount);
        let remedy = format!("to save it, {}", unused.cause.remedy());
        add(
            "unused",
            vec![format!("{bytes} of its {of_bytes}: {facts}"), remedy],
        );
    }
    if let Some(ring) = &found.ring {
        let advice = "make one of these a `Weak`".to_owned();
        add("cycle", vec![shortened(ring, MAX_LINE_CHARS), advice]);
    }
    add("seen", found.seen.iter().map(seen).collect());
    lines
}

fn what(found: &FindingData, axis: Axis) -> String {
    let blocks = counted(found.blocks, "block");
    let held = format!("{} in {blocks}", size(found.amount));
    let mut what = match found.block_rate {
        Some(rate) if rate > 0.0 => {
            format!("{}, {held}", axis.per(rate, |rate| fraction(rate, "block")))
        }
        _ if found.rate.is_some() && found.lost != Some(true) => {
            format!("{held}, growing in size")
        }
        _ if found.blocks == 0 => "in the end, no more blocks than at the start".to_owned(),
        _ => blocks,
    };
    if let Some(name) = &found.type_name {
        what += &format!("; type: {}", type_name(name, !found.is_type_certain));
    }
    what
}

fn held_by(holding: &ShortPath) -> Vec<String> {
    let own_field = holding.own_field.iter();
    let mut lines: Vec<_> = own_field
        .map(|field| shortened(field, MAX_LINE_CHARS))
        .collect();
    let mut line = shortened(&holding.start, MAX_LINE_CHARS);
    for step in &holding.steps {
        let step = shortened(&step.to_string(), MAX_LINE_CHARS);
        if line.is_empty() {
            line = step;
        } else if line.chars().count() + step.chars().count() > WRAP_AT_CHARS {
            lines.push(std::mem::replace(&mut line, format!("  -> {step}")));
        } else {
            line += &format!(" -> {step}");
        }
    }
    line.extend(holding.caveat.map(|caveat| format!(" ({})", caveat.text())));
    lines.push(line);
    lines
}

fn seen(seen: &Seen) -> String {
    let (place, name, remark) = match seen {
        Seen::SpareCapacity(path) => ("the spare capacity of", path, ""),
        Seen::ConsumedSlot(path) => ("a consumed slot of", path, ""),
        Seen::Union(path) => (
            "a `MaybeUninit` or other union of",
            path,
            ", which is not counted as an owner",
        ),
        Seen::UnusedVariant(name) => ("an unused variant of", name, ""),
        Seen::FinishedCall(thread) => (
            "what a finished call left on the stack of thread",
            thread,
            "",
        ),
        Seen::EndingThreadLocal(name) => (
            "the thread-local",
            name,
            ", which has no destructor and ends with the test's thread",
        ),
    };
    let name = shortened(name, MAX_LINE_CHARS);
    format!("its address is still in {place} {name}{remark}")
}
