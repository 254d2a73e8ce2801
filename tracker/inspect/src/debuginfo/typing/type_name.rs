//! From the compiler's full type names to the ones that people write.
//!
//! The allocation stack and the typed walk both name blocks here, so that they can be compared.

use heaplens_analysis::model::types::kind::{ARC, NODE, RC};
use heaplens_common::toolchain::types::{CELLS, DEFAULT_ARGUMENTS, GENERATED, Known, SET_VALUE};

/// Splits `a::B<C, D<E>>` into `a::B` and its arguments.
pub(super) fn split(name: &str) -> (&str, Vec<&str>) {
    match name.split_once('<') {
        Some((path, rest)) if !name.starts_with(['(', '[', '&', '*']) => (path, list(rest).0),
        _ => (name, Vec::new()),
    }
}

/// The items up to the bracket that closes a list, and the text after it.
fn list(text: &str) -> (Vec<&str>, &str) {
    let (mut items, mut start, mut depth) = (Vec::new(), 0, 0);
    for (index, byte) in text.bytes().enumerate() {
        match byte {
            b'>' if text[..index].ends_with('-') => {}
            b'<' | b'(' | b'[' => depth += 1,
            b'>' | b')' | b']' if depth > 0 => depth -= 1,
            end @ (b',' | b'>' | b')') if depth == 0 => {
                items.push(text[start..index].trim());
                start = index + 1;
                if end != b',' {
                    break;
                }
            }
            _ => {}
        }
    }
    (items, &text[start..])
}

/// Without module paths and default arguments. Closures and futures keep the path of their
/// function, which is all the name they have.
pub(super) fn short(name: &str) -> String {
    let is_in_path = |c: char| c.is_alphanumeric() || matches!(c, '_' | ':' | '{' | '}' | '#');
    let mut result = String::new();
    let mut rest = name;
    while let Some(first) = rest.chars().next() {
        let mut defaults = DEFAULT_ARGUMENTS.iter();
        if first == ','
            && let Some(after) = defaults.find_map(|argument| rest.strip_prefix(argument))
            && after.starts_with(['>', ','])
            && !result.is_empty()
        {
            rest = after;
        } else if is_in_path(first) {
            let (path, after) = rest.split_at(rest.find(|c| !is_in_path(c)).unwrap_or(rest.len()));
            rest = after;
            if path.contains(GENERATED) {
                result += &anonymous(path);
                rest = rest.strip_prefix('<').map_or(rest, |inside| list(inside).1);
            } else {
                result += path.rsplit(':').next().unwrap_or(path);
            }
        } else {
            result.push(first);
            rest = &rest[first.len_utf8()..];
        }
    }
    result
}

/// `app::{impl#1}::run::{async_fn#0}::{async_block_env#0}` is `app::run::{async block}`.
pub(super) fn anonymous(path: &str) -> String {
    let is_noise =
        |segment: &&str| segment.starts_with("{impl#") || segment.starts_with("{async_fn#");
    let segments = path.split("::").filter(|segment| !is_noise(segment));
    let tidy = |segment: &str| {
        if segment.starts_with('{') {
            let plain = segment.replace("_env", "").replace("#0}", "}");
            plain.replace('_', " ")
        } else {
            segment.to_owned()
        }
    };
    segments.map(tidy).collect::<Vec<_>>().join("::")
}

/// The name of a block that was allocated as a `Box` of the type `full`.
pub(super) fn boxed(full: &str) -> String {
    container(full).unwrap_or_else(|| format!("Box<{}>", short(full)))
}

/// The same, if `full` is the private type that a container boxes, such as `ArcInner`.
pub(super) fn container(full: &str) -> Option<String> {
    let (path, arguments) = split(full);
    let argument = |index: usize| short(arguments.get(index).unwrap_or(&"_"));
    Some(match Known::of(path)? {
        Known::ArcBlock => format!("{ARC}{}>", argument(0)),
        Known::RcBlock => format!("{RC}{}>", argument(0)),
        Known::TreeLeaf | Known::TreeBranch => match argument(1).as_str() {
            SET_VALUE => format!("BTreeSet<{}>{NODE}", argument(0)),
            value => format!("BTreeMap<{}, {value}>{NODE}", argument(0)),
        },
        Known::ListNode => format!("LinkedList<{}>{NODE}", argument(0)),
        Known::Channel => {
            let (_, of_flavour) = split(arguments.first().unwrap_or(&""));
            format!("channel of {}", short(of_flavour.first().unwrap_or(&"_")))
        }
        Known::ChannelBlock => format!("channel block of {}", argument(0)),
        Known::TokioTask => format!("tokio task of {}", argument(0)),
        _ => return None,
    })
}

/// The name of a hashbrown table with entries of the type `full`.
pub(super) fn table(full: &str) -> String {
    match full.strip_prefix('(').map(|rest| list(rest).0).as_deref() {
        Some([key, "()"]) => format!("HashSet<{}>", short(key)),
        Some([key, value]) => format!("HashMap<{}, {}>", short(key), short(value)),
        _ => format!("HashTable<{}>", short(full)),
    }
}

/// The type inside locks, cells and lazy wrappers, whose fields a path to root leaves out.
pub(super) fn unwrapped(mut full: &str) -> &str {
    while CELLS.iter().any(|module| full.starts_with(module))
        && let Some(inner) = split(full).1.first()
    {
        full = inner;
    }
    full
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_short() {
        for (full, expected) in [
            ("alloc::vec::Vec<a::B, alloc::alloc::Global>", "Vec<B>"),
            ("(u8, [a::Größe; 2], &mut a::C)", "(u8, [Größe; 2], &mut C)"),
            ("fn(a::B) -> a::C<a::D>", "fn(B) -> C<D>"),
            ("dyn a::Future<Output=()>", "dyn Future<Output=()>"),
            (
                "a::{impl#1}::run::{async_fn_env#0}<a::B>",
                "a::run::{async fn}",
            ),
            (
                "a::W<a::my_job::{async_fn#0}::{async_block_env#2}<fn() -> u8>, u8>",
                "W<a::my_job::{async block#2}, u8>",
            ),
        ] {
            assert_eq!(short(full), expected);
        }
    }

    #[test]
    fn arguments_split_at_the_top_level() {
        let (path, arguments) = split("push<(u8, fn() -> a::B<C, D>), [u8; 2]>");
        assert_eq!(path, "push");
        assert_eq!(arguments, ["(u8, fn() -> a::B<C, D>)", "[u8; 2]"]);
    }

    #[test]
    fn containers_are_named_for_what_the_user_wrote() {
        assert_eq!(boxed("alloc::sync::ArcInner<a::B>"), "Arc<B>");
        assert_eq!(boxed("(a::B, u8)"), "Box<(B, u8)>");
        assert_eq!(table("(a::B<u8, u8>, ())"), "HashSet<B<u8, u8>>");
        assert_eq!(table("(u8, a::B)"), "HashMap<u8, B>");
        assert_eq!(table("usize"), "HashTable<usize>");
        assert_eq!(
            unwrapped("core::cell::RefCell<core::option::Option<a::B>>"),
            "a::B"
        );
    }
}
