//! LeakSanitizer's patterns: a part of a name, with `*` for any text and `^` and `$` for its ends.

const MAX_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pattern(String);

impl Pattern {
    pub fn new(text: &str) -> Result<Self, &'static str> {
        match text.trim() {
            "" | "^" | "$" | "^$" => Err("the pattern is empty"),
            text if text.contains(['\u{fffd}', '\0']) => {
                Err("the pattern is not UTF-8 text; save the file as UTF-8")
            }
            text if text.len() > MAX_BYTES => {
                Err("the pattern is too long: the limit is 4096 bytes")
            }
            text => {
                // Without runs of stars, each part consumes some of a name, which bounds the work.
                let (mut text, mut previous) = (text.to_owned(), ' ');
                text.retain(|next| (std::mem::replace(&mut previous, next), next) != ('*', '*'));
                Ok(Self(text))
            }
        }
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn matches(&self, mut name: &str) -> bool {
        let from_start = self.0.strip_prefix('^');
        let pattern = from_start.unwrap_or(&self.0);
        let to_end = pattern.strip_suffix('$');
        let mut parts = to_end.unwrap_or(pattern).split('*');
        if from_start.is_some() {
            match parts.next().and_then(|first| name.strip_prefix(first)) {
                Some(rest) => name = rest,
                None => return false,
            }
        }
        if to_end.is_some() {
            match parts.next_back().map(|last| name.strip_suffix(last)) {
                Some(Some(rest)) => name = rest,
                Some(None) => return false,
                None => return name.is_empty(),
            }
        }
        parts.all(|part| name.split_once(part).map(|(_, rest)| name = rest).is_some())
    }
}
