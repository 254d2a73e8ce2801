//! The lines that excuse a known loss in one test alone, as `cargo heaplens test --accept` writes them:
//!
//! ```text
//! test:app/lists/clearing blocks:3 leak:^app::Node::new$
//! ```

use std::fmt;

use heaplens_analysis::frames::FrameTable;
use heaplens_analysis::model::stacks::StackId;

use super::after_kind;
use crate::config::text_file::{self, unquoted};

/// Every leak test and check reads the files of this name in its package's folder and above.
pub const ACCEPTED_FILE: &str = "heaplens.supp";

const FORM: &str = "a line for one test is `test:NAME blocks:COUNT leak:PATTERN`, with or without \
                    the count";

/// One such line.
#[derive(Clone, Debug, PartialEq)]
pub struct Accepted {
    /// `package/crate/name`
    pub test: String,
    /// `None` stands for any number.
    pub max_blocks: Option<u64>,
    /// Without its `leak:`. It is matched with [`blamed_function`] alone, since the test itself is on
    /// every stack.
    pub pattern: String,
}

impl Accepted {
    /// `None` for a line of any other kind, also for one that is wrong.
    pub fn in_line(line: &str) -> Option<Self> {
        Self::parse(text_file::lines(line).next()?.text)?.ok()
    }

    /// `None` if the line does not start with `test:`.
    pub(super) fn parse(line: &str) -> Option<Result<Self, &'static str>> {
        let (test, rest) = take_field(unquoted(line), "test")?;
        let (max_blocks, rest) = match take_field(rest, "blocks") {
            Some((count, rest)) => match count.parse() {
                Ok(count) => (Some(count), rest),
                Err(_) => return Some(Err("the count of blocks is a whole number, such as 12")),
            },
            None => (None, rest),
        };
        let accepted = after_kind(rest).map(|pattern| Self {
            test: test.to_owned(),
            max_blocks,
            pattern: unquoted(pattern).to_owned(),
        });
        Some(accepted.ok_or(FORM))
    }
}

impl fmt::Display for Accepted {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "test:{}", self.test)?;
        if let Some(count) = self.max_blocks {
            write!(out, " blocks:{count}")?;
        }
        write!(out, " leak:{}", self.pattern)
    }
}

/// The function that a report gives for a stack.
pub fn blamed_function(table: &FrameTable, stack: StackId) -> &str {
    let frame = table.blamed(stack);
    frame
        .and_then(|frame| frame.source.function.as_deref())
        .unwrap_or("unnamed")
}

/// The word after `key:`, and the rest of the line.
fn take_field<'a>(line: &'a str, key: &str) -> Option<(&'a str, &'a str)> {
    let (name, rest) = line.split_once(':')?;
    let rest = rest.trim_start();
    let (value, rest) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    let is_key = name.trim().eq_ignore_ascii_case(key);
    is_key.then_some((unquoted(value), rest))
}
