//! A path to root as a person needs it: their own types and fields, with a library's inner steps
//! and a list's hops folded.

use std::collections::HashSet;

use super::View;
use super::routes::Hold;
use crate::figures::count;
use crate::model::graph::{Field, Root};
use crate::model::outcome::Holding;

/// A longer name of a type loses its innermost generic arguments.
const NAME_CHARS: usize = 60;

/// A block on a route, and the field by which the route leaves it.
struct Step {
    block: u32,
    name: String,
    label: String,
    /// How often the route came back to this type before it went on.
    hops: u64,
}

/// The blocks of a route, from the root on, but for the middle of a long one.
pub fn blocks_on_route(view: View, block: u32) -> Vec<u32> {
    steps(view, block).iter().map(|it| it.block).collect()
}

/// `None` for an unreachable block. `is_kept` picks blocks that are not to be folded.
pub fn holding(
    view: View,
    block: u32,
    user_crates: &HashSet<&str>,
    is_kept: &dyn Fn(u32) -> bool,
) -> Option<Holding> {
    let routes = &view.routes.of_block;
    let route = &routes[block as usize];
    if !route.hold.is_reachable() {
        return None;
    }
    let is_users = |it: &&Field| user_crates.contains(it.owner.split("::").next().unwrap_or(""));
    let fields = view.graph.details.fields.iter().filter(is_users);
    let fields: Vec<_> = fields.collect();

    let first = &routes[route_to(view, block)[0] as usize];
    let root = &view.graph.roots[first.from as usize - routes.len()];
    let root_label = view.graph.label(first.edge());
    let root_type = root.type_name.as_deref().unwrap_or_default();
    let mut own_field = users_field(&fields, root_type, root_label).filter(|_| !is_work(root));
    let mut texts = vec![if is_work(root) {
        format!("{}{root_label}", abridged(root_type))
    } else {
        root.describe(root_label)
    }];

    let (steps, mut folded, mut is_past_kept) = (steps(view, block), Vec::new(), false);
    for (at, step) in steps.iter().enumerate() {
        let field = users_field(&fields, &step.name, &step.label);
        let label = field.as_ref().map_or(&*step.label, |it| it.1);
        let mut text = abridged(&step.name) + label;
        if step.hops > 0 {
            text += &format!(" (number {} in a chain)", count(step.hops + 1));
        }
        is_past_kept |= is_kept(step.block);
        if field.is_none() && !is_kept(step.block) && at + 1 < steps.len() {
            folded.push(text);
            continue;
        }
        match folded.len() {
            0..=2 => texts.append(&mut folded),
            more => texts.extend([folded.swap_remove(0), format!("({} more)", more - 1)]),
        }
        folded.clear();
        texts.push(text);
        own_field = field.filter(|_| !is_past_kept).or(own_field);
    }
    Some(Holding {
        own_field: own_field.map(|(owner, label)| owner + users_part(&fields, label)),
        steps: texts,
        caveat: match route.hold {
            Hold::StackWord => Some("held only by a stack word, which may be stale"),
            _ => route.is_guess.then_some("a guess"),
        },
    })
}

/// The closure that `check` was given, whose frame is of no interest.
fn is_work(root: &Root) -> bool {
    let function = root.function.as_deref().unwrap_or_default();
    function.starts_with("heaplens::check::") && root.type_name.is_some()
}

fn route_to(view: View, block: u32) -> Vec<u32> {
    let routes = &view.routes.of_block;
    let before =
        |it: &u32| Some(routes[*it as usize].from).filter(|&it| (it as usize) < routes.len());
    let mut blocks: Vec<_> = std::iter::successors(Some(block), before).collect();
    blocks.reverse();
    blocks
}

/// Each type once: where a route comes back to one, what lay between is left out.
fn steps(view: View, block: u32) -> Vec<Step> {
    let mut kept: Vec<(u32, u64, Option<u32>)> = Vec::new();
    let route = route_to(view, block);
    for (at, &block) in route.iter().enumerate() {
        let earlier = kept
            .iter()
            .position(|it| view.kind(it.0) == view.kind(block));
        let hops = earlier.map_or(0, |at| kept[at].1 + 1);
        kept.truncate(earlier.unwrap_or(kept.len()));
        kept.push((block, hops, route.get(at + 1).copied()));
    }
    let step = |(block, hops, next): (u32, u64, Option<u32>)| Step {
        block,
        name: view.name(block),
        label: next.map_or(String::new(), |next| {
            let edge = view.routes.of_block[next as usize].edge();
            view.graph.label(edge).to_owned()
        }),
        hops,
    };
    kept.into_iter().map(step).collect()
}

/// The user's type in `name` that has a field of `label`, and the label from that field on.
fn users_field<'a>(fields: &[&Field], name: &str, label: &'a str) -> Option<(String, &'a str)> {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let has_word = |word: &&str| name.split(|c| !is_in_word(c)).any(|it| it == *word);
    let owner_in_name = |field: &Field| match field.owner.split_once("::{") {
        // A closure or a future goes by its function.
        Some((function, _)) => name.contains(function).then(|| function.to_owned()),
        // The last segment may be a variant's.
        None => field
            .owner
            .rsplit("::")
            .take(2)
            .find(has_word)
            .map(str::to_owned),
    };
    label.match_indices('.').find_map(|(at, _)| {
        let written = label[at + 1..].split(|c| !is_in_word(c)).next()?;
        let owner = fields
            .iter()
            .filter(|it| is_written_as(it, written))
            .filter_map(|it| owner_in_name(it))
            .min()?;
        Some((owner, &label[at..]))
    })
}

fn is_written_as(field: &Field, written: &str) -> bool {
    field
        .name
        .trim_start_matches("_ref")
        .trim_start_matches("__")
        == written
}

/// A label up to where it enters a library's type: `.events` of `.events.chan.inner`.
fn users_part<'a>(fields: &[&Field], label: &'a str) -> &'a str {
    let is_users = |name: &str| {
        // A variant's name is no field's.
        name.starts_with(char::is_uppercase) || fields.iter().any(|it| is_written_as(it, name))
    };
    let mut names = label
        .match_indices('.')
        .map(|(at, _)| (at, label[at + 1..].split(['.', '[']).next()));
    let end = names.find(|it| !it.1.is_some_and(is_users));
    &label[..end.map_or(label.len(), |it| it.0)]
}

/// With `..` for generic arguments, from the innermost on, until it is short.
pub fn abridged(name: &str) -> String {
    let down_to = |most: usize| {
        let (mut text, mut depth, mut last) = (String::new(), 0, ' ');
        for c in name.chars() {
            depth -= usize::from(c == '>' && last != '-' && depth > 0);
            if depth <= most {
                text.push(c);
            }
            depth += usize::from(c == '<');
            if c == '<' && depth == most + 1 {
                text += "..";
            }
            last = c;
        }
        text
    };
    let mut versions = (2..=name.matches('<').count().min(8)).rev().map(down_to);
    let short = versions.find(|it| it.chars().count() <= NAME_CHARS);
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
