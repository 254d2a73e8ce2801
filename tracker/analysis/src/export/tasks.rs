//! Async tasks as text.

use std::sync::Arc;

use itertools::Itertools;

use super::escape::shortened;
use super::listing::short_path;
use super::style::{DETAIL, FAILURE, HEADING, Style};
use super::text::{self, note};
use crate::figures::{count, counted, decimal, signed, size, span};
use crate::model::tasks::{AwaitStep, TaskGroup, TaskState, VariableUsage};
use crate::snapshot::{DiffData, SnapshotData};
use crate::tasks::TaskDelta;

/// How many groups the view of tasks lists, and how many a report of all kinds of things does.
const MAX_GROUPS: usize = 20;
const MAX_GROUPS_IN_REPORT: usize = 3;
const MAX_VARIABLES: usize = 4;
const MAX_AWAIT_LINES: usize = 12;
const MAX_NAME_CHARS: usize = 120;
const MAX_TYPE_CHARS: usize = 60;
const INDENT: &str = "  ";
/// The end of the path of an async function's body.
const BODY: &str = "::{{closure}}";

/// The view of all tasks.
pub fn view(snapshot: &SnapshotData, style: &Style) -> String {
    let mut lines = text::heading(snapshot, snapshot.block_types().advice.as_deref(), style);
    lines.extend(groups(snapshot, MAX_GROUPS, style));
    if snapshot.task_groups().is_empty() {
        lines.push("no async task was found".to_owned());
    }
    lines.join("\n")
}

pub(super) fn section(snapshot: &SnapshotData, style: &Style) -> Vec<String> {
    groups(snapshot, MAX_GROUPS_IN_REPORT, style)
}

fn groups(snapshot: &SnapshotData, most: usize, style: &Style) -> Vec<String> {
    let notes = snapshot.tasks().into_iter().flat_map(|tasks| &tasks.notes);
    let mut lines: Vec<_> = notes.map(|text| note(text, style)).collect();
    let groups = snapshot.task_groups();
    if groups.is_empty() {
        return lines;
    }
    let total = |groups: &[TaskGroup]| groups.iter().map(TaskGroup::count).sum::<u64>();
    let stuck = total(&groups[..groups.partition_point(|group| group.is_stuck)]);
    let mut title = format!("tasks: {}", count(total(groups)));
    title.extend((stuck > 0).then(|| format!(", of which {} can never be woken", count(stuck))));
    lines.push(style.paint(HEADING, title));
    let (shown, rest) = groups.split_at(style.sites.unwrap_or(most).min(groups.len()));
    for group in shown {
        lines.extend(block(headline(group, None), group, INDENT, style));
    }
    if !rest.is_empty() {
        let bytes = size(rest.iter().map(|group| group.retained_bytes).sum());
        let tasks = counted(total(rest), "more task");
        lines.push(format!("{INDENT}and {tasks}, {bytes}"));
    }
    lines
}

/// The groups that gained tasks.
pub(super) fn grown(diff: &DiffData, style: &Style) -> Vec<String> {
    let grown = diff.task_changes().iter().filter(|delta| delta.count() > 0);
    let describe = |delta: &TaskDelta| {
        let gain = signed(delta.count(), count);
        let growth = match delta.per_second {
            Some(rate) => format!("{gain}, growing by {} per second", decimal(rate)),
            None => gain,
        };
        block(
            headline(&delta.group, Some(growth)),
            &delta.group,
            INDENT,
            style,
        )
    };
    let shown = grown.take(style.sites.unwrap_or(MAX_GROUPS_IN_REPORT));
    let mut lines: Vec<_> = shown.flat_map(describe).collect();
    if !lines.is_empty() {
        lines.insert(0, style.paint(HEADING, "tasks that multiplied:"));
    }
    lines
}

pub fn group_text(group: &TaskGroup, style: &Style) -> String {
    block(headline(group, None), group, "", style).join("\n")
}

fn block(headline: String, group: &TaskGroup, indent: &str, style: &Style) -> Vec<String> {
    let mut lines = vec![format!("{indent}{headline}")];
    for (label, texts) in details(group, style) {
        let labels = [label].into_iter().chain(std::iter::repeat(""));
        lines.extend(
            labels
                .zip(texts)
                .map(|(label, text)| format!("{indent}{INDENT}{label:<9} {text}")),
        );
    }
    lines
}

/// `1,705 tasks, 2.4 MB, growing by 85 per second, oldest 19 s`
pub fn headline(group: &TaskGroup, growth: Option<String>) -> String {
    let mut parts = vec![counted(group.count(), "task"), size(group.retained_bytes)];
    parts.extend(growth);
    parts.push(format!("oldest {}", age(group.oldest.as_secs_f64())));
    parts.join(", ")
}

/// Ages are known to a hundredth of a second.
fn age(seconds: f64) -> String {
    if seconds == 0.0 {
        "under 10 ms".to_owned()
    } else {
        span(seconds)
    }
}

/// Each label, with its lines.
pub fn details(group: &TaskGroup, style: &Style) -> Vec<(&'static str, Vec<String>)> {
    let mut rows = Vec::new();
    if let Some(frame) = &group.spawned {
        let function = frame.function.as_deref().unwrap_or("?");
        let function = shortened(function.trim_end_matches(BODY), MAX_NAME_CHARS);
        let line = format!("{function}  {}", place(&frame.file, frame.line, style));
        rows.push(("spawned", vec![line.trim_end().to_owned()]));
    }
    let awaits = await_lines(&group.awaits, style);
    let subject = || shortened(&group.type_name, MAX_NAME_CHARS);
    rows.push(match group.state {
        TaskState::Parked if !awaits.is_empty() => ("parked", awaits),
        TaskState::Running if !awaits.is_empty() => ("woken at", awaits),
        state => ("state", vec![format!("{state}: {}", subject())]),
    });
    if group.is_stuck {
        let verdict = "can never be woken: nothing that can still run has a waker of it";
        rows.push(("stuck", vec![style.paint(FAILURE, verdict)]));
    }
    if !group.variables.is_empty() {
        let mut shown = group.variables.iter().take(MAX_VARIABLES).map(variable);
        let mut line = shown.join(", ");
        let more = group.variables.len().saturating_sub(MAX_VARIABLES);
        line.extend((more > 0).then(|| format!(", and {more} more")));
        rows.push(("holds", vec![line]));
    }
    rows
}

fn variable(VariableUsage { variable, bytes }: &VariableUsage) -> String {
    let [name, type_name] =
        [&variable.name, &variable.type_name].map(|text| shortened(text, MAX_TYPE_CHARS));
    match bytes {
        0 => format!("{name}: {type_name}"),
        _ => format!("{name}: {type_name} {}", size(*bytes)),
    }
}

fn place(file: &Option<Arc<str>>, line: Option<u32>, style: &Style) -> String {
    let Some(file) = file else {
        return String::new();
    };
    let file = short_path(file, style.working_directory.as_deref());
    let mut text = shortened(file, MAX_NAME_CHARS);
    text.extend(line.map(|line| format!(":{line}")));
    text
}

/// One line of a chain: a function, what it waits on, or both.
#[derive(Default)]
struct AwaitLine {
    /// With the indentation and the dash of a branch.
    function: String,
    place: String,
    waits_on: String,
}

/// A chain as it is shown. Unless the style asks for all frames, it leaves out the functions of
/// libraries, but for the first below the user's last.
fn await_lines(steps: &[AwaitStep], style: &Style) -> Vec<String> {
    let shows_all = style.all_frames || !steps.iter().any(|step| step.is_users);
    let mut lines = Vec::new();
    add_lines(&visible(steps, shows_all), "", style, &mut lines);
    let omitted = lines.len().saturating_sub(MAX_AWAIT_LINES);
    let omitted = if style.all_frames { 0 } else { omitted };
    // The innermost awaits tell most.
    lines.drain(..omitted);
    let with_place = lines.iter().filter(|line| !line.place.is_empty());
    let width = with_place.map(|line| line.function.chars().count()).max();
    let text = |line: &AwaitLine| {
        if line.place.is_empty() {
            return format!("{}{}", line.function, line.waits_on);
        }
        let (function, width) = (&line.function, width.unwrap_or(0));
        let text = format!("{function:<width$}  {}  {}", line.place, line.waits_on);
        text.trim_end().to_owned()
    };
    let more = (omitted > 0).then(|| style.paint(DETAIL, format!("({omitted} more)")));
    more.into_iter().chain(lines.iter().map(text)).collect()
}

struct Node<'a> {
    step: &'a AwaitStep,
    /// It is shown as what its parent waits on, with this object.
    is_end: bool,
    object: Option<&'a str>,
    children: Vec<Node<'a>>,
}

/// `steps` are whole trees, whose roots are as deep as the first.
fn visible(steps: &[AwaitStep], shows_all: bool) -> Vec<Node<'_>> {
    let top = steps.first().map_or(0, |step| step.depth);
    let mut nodes = Vec::new();
    for tree in steps.chunk_by(|_, next| next.depth > top) {
        let (step, below) = (&tree[0], &tree[1..]);
        let is_shown = shows_all || step.is_users || step.point.is_leaf;
        if !is_shown && below.iter().any(|step| step.is_users) {
            nodes.extend(visible(below, shows_all));
            continue;
        }
        let objects = if is_shown { &tree[..1] } else { tree };
        nodes.push(Node {
            step,
            is_end: step.point.is_leaf || !is_shown,
            object: objects.iter().find_map(|step| step.point.object.as_deref()),
            children: visible(if is_shown { below } else { &[] }, shows_all),
        });
    }
    nodes
}

fn add_lines(siblings: &[Node], indent: &str, style: &Style, lines: &mut Vec<AwaitLine>) {
    let (dash, deeper) = match siblings {
        [_] => ("", indent.to_owned()),
        _ => ("- ", format!("{indent}{INDENT}")),
    };
    for mut node in siblings {
        let (point, mut line) = (&node.step.point, AwaitLine::default());
        line.function = format!("{indent}{dash}");
        if !node.is_end {
            line.function += &shortened(&point.name, MAX_NAME_CHARS);
            line.place = place(&point.file, point.line, style);
            if let [only] = &node.children[..]
                && only.is_end
                && !line.place.is_empty()
            {
                node = only;
            }
        }
        if node.is_end {
            line.waits_on = format!("on {}", shortened(&node.step.point.name, MAX_NAME_CHARS));
            let object = node.object.map(|name| shortened(name, MAX_NAME_CHARS));
            line.waits_on
                .extend(object.map(|name| format!(" ({name})")));
        }
        lines.push(line);
        add_lines(&node.children, &deeper, style, lines);
    }
}
