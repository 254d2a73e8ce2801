//! The short form of a path to root: the user's own types and fields, without a library's inner
//! steps and the links of a list.

use std::collections::HashSet;

use super::View;
use crate::figures::count;
use crate::model::graph::{Field, Root};
use crate::model::outcome::ShortPath;
use crate::model::path::Step;

/// A longer name of a type loses its innermost generic arguments.
const MAX_NAME_CHARS: usize = 60;

/// A block on a path.
struct Visit<'a> {
    block: u32,
    /// Of the edge by which the path leaves it.
    label: &'a str,
    /// How many earlier blocks of the path have its kind, and are left out.
    repeats: u64,
}

/// The blocks that a summary of the path to `block` can name, from the root on.
pub fn blocks_shown(view: View, block: u32) -> Vec<u32> {
    let visits = visits(view, block).into_iter();
    visits.map(|visit| visit.block).collect()
}

/// The fields that the user's own types declare.
pub struct UsersFields<'a>(Vec<&'a Field>);

impl<'a> UsersFields<'a> {
    pub fn new(view: View<'a>, user_crates: &HashSet<&str>) -> Self {
        let is_users =
            |field: &&Field| user_crates.contains(field.owner.split("::").next().unwrap_or(""));
        Self(view.graph.details.fields.iter().filter(is_users).collect())
    }
}

/// `None` for an unreachable block. Those for which `is_collection` holds are always shown.
pub fn holding(
    view: View,
    block: u32,
    UsersFields(fields): &UsersFields,
    is_collection: impl Fn(u32) -> bool,
) -> Option<ShortPath> {
    let best_path = view.best_path(block);
    if !best_path.reachability.is_reachable() {
        return None;
    }
    let (root, root_label) = view.root_of(view.towards_root(best_path.head_end).last()?);
    let root_type = root.type_name.as_deref().unwrap_or_default();
    let (mut own_field, start) = if is_checked_closure(root) {
        (None, abridged(root_type) + root_label)
    } else {
        let field = users_field(fields, root_type, root_label);
        (field, root.describe(root_label))
    };

    let has_fields = !is_checked_closure(root) && root.type_before(root_label).is_some();
    let root = if has_fields {
        root.describe("")
    } else {
        start.clone()
    };

    let (mut steps, mut inner, mut is_past_collection) = (Vec::new(), Vec::new(), false);
    for visit in visits(view, block) {
        let name = view.name(visit.block);
        let field = users_field(fields, &name, visit.label);
        let label = field.as_ref().map_or(visit.label, |(_, label)| label);
        let label = match visit.repeats {
            0 => label.to_owned(),
            repeats => format!("{label} (number {} in a chain)", count(repeats + 1)),
        };
        let name = abridged(&name);
        let step = Step::Block { name, label };
        if field.is_none() && !is_collection(visit.block) && visit.block != block {
            inner.push(step);
            continue;
        }
        if inner.len() > 2 {
            let omitted = Step::Omitted(inner.drain(1..).count());
            inner.push(omitted);
        }
        steps.append(&mut inner);
        steps.push(step);
        is_past_collection |= is_collection(visit.block);
        own_field = field.filter(|_| !is_past_collection).or(own_field);
    }
    Some(ShortPath {
        own_field: own_field.map(|(owner, label)| owner + users_part(fields, label)),
        start,
        root,
        steps,
        caveat: best_path.caveat(),
    })
}

/// Whether the root is the closure that `check` was given. Its type says more than its frame.
fn is_checked_closure(root: &Root) -> bool {
    let function = root.function.as_deref().unwrap_or_default();
    function.starts_with("heaplens::check::") && root.type_name.is_some()
}

/// Each kind once, from the root on: where a path comes back to one, the loop is left out.
fn visits(view: View<'_>, block: u32) -> Vec<Visit<'_>> {
    let mut path: Vec<_> = view.towards_root(block).collect();
    let mut visits: Vec<Visit> = Vec::new();
    while let Some(block) = path.pop() {
        let is_alike = |visit: &Visit| view.kind(visit.block) == view.kind(block);
        let earlier = visits.iter().position(is_alike);
        let repeats = earlier.map_or(0, |at| visits[at].repeats + 1);
        visits.truncate(earlier.unwrap_or(visits.len()));
        let label = path.last().map_or("", |&next| view.label_into(next));
        visits.push(Visit {
            block,
            label,
            repeats,
        });
    }
    visits
}

/// The user's type in `name` that has a field of `label`, and the label from that field on.
fn users_field<'a>(fields: &[&Field], name: &str, label: &'a str) -> Option<(String, &'a str)> {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let has_word = |word: &&str| name.split(|c| !is_in_word(c)).any(|part| part == *word);
    let owner_in_name = |field: &Field| match field.owner.split_once("::{") {
        // A closure or a future is named after its function.
        Some((function, _)) => name.contains(function).then(|| function.to_owned()),
        // The last segment may be a variant's.
        None => {
            let mut segments = field.owner.rsplit("::").take(2);
            segments.find(has_word).map(str::to_owned)
        }
    };
    label.match_indices('.').find_map(|(at, _)| {
        let written = label[at + 1..].split(|c| !is_in_word(c)).next()?;
        let owner = fields
            .iter()
            .filter(|field| is_written_as(field, written))
            .filter_map(|field| owner_in_name(field))
            .min()?;
        Some((owner, &label[at..]))
    })
}

/// The compiler adds prefixes to the names of a closure's captured variables.
fn is_written_as(field: &Field, written: &str) -> bool {
    let name = field.name.trim_start_matches("_ref");
    name.trim_start_matches("__") == written
}

/// A label up to where it enters a library's type: `.events` of `.events.chan.inner`.
fn users_part<'a>(fields: &[&Field], label: &'a str) -> &'a str {
    let is_users = |name: &str| {
        // An enum's variant is not listed among the fields.
        name.starts_with(char::is_uppercase)
            || fields.iter().any(|field| is_written_as(field, name))
    };
    let mut names = label
        .match_indices('.')
        .map(|(at, _)| (at, label[at + 1..].split(['.', '[']).next()));
    let end = names.find(|(_, name)| !name.is_some_and(is_users));
    &label[..end.map_or(label.len(), |(at, _)| at)]
}

/// With `..` for generic arguments, from the innermost on, until it is short.
pub fn abridged(name: &str) -> String {
    let down_to = |max_depth: usize| {
        let (mut text, mut depth, mut last) = (String::new(), 0, ' ');
        for c in name.chars() {
            depth -= usize::from(c == '>' && last != '-' && depth > 0);
            if depth <= max_depth {
                text.push(c);
            }
            depth += usize::from(c == '<');
            if c == '<' && depth == max_depth + 1 {
                text += "..";
            }
            last = c;
        }
        text
    };
    let mut versions = (2..=name.matches('<').count().min(8)).rev().map(down_to);
    let short = versions.find(|version| version.chars().count() <= MAX_NAME_CHARS);
    short.unwrap_or_else(|| down_to(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_type_loses_its_innermost_arguments() {
        assert_eq!(abridged("Vec<Box<fn() -> u8>>"), "Vec<Box<fn() -> u8>>");
        assert_eq!(
            abridged(
                "Arc<Layered<Layer<Registry, DefaultFields, Format<Full, SystemTime>>, Registry>>"
            ),
            "Arc<Layered<Layer<..>, Registry>>"
        );
    }
}
