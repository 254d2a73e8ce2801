//! Known leaks that fail nothing, in the `leak:PATTERN` format of LeakSanitizer and heaptrack.
//!
//! Everything here allocates, so call it inside `own_memory`.

pub(crate) mod accepted;
mod harness;
mod pattern;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use heaplens_analysis::export::escape::{self, shortened};
use heaplens_analysis::export::wording::Figures;
use heaplens_analysis::figures::counted;
use heaplens_analysis::frames::{FrameTable, NamedFrame};
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::snapshot::SnapshotData;
use heaplens_analysis::survivors::{self, Claims};
use heaplens_analysis::usage::Usage;

use self::accepted::{ACCEPTED_FILE, Accepted, blamed_function};
pub(crate) use self::harness::is_output_capture;
pub(crate) use self::pattern::Pattern;
use crate::config::text_file::{self, LineError, unquoted};
use crate::config::variables::HEAPLENS_SUPPRESSIONS;

/// Each is tried on every frame of every leak.
const MAX_PATTERNS: usize = 10_000;
const MAX_SHOWN_CHARS: usize = 100;
/// How many patterns a report lists of each kind.
const MAX_LISTED: usize = 5;

#[derive(Debug, thiserror::Error)]
pub(crate) enum SuppressionError {
    #[error("invalid suppression `{}`: {}", shown(.0), .1)]
    Pattern(String, &'static str),
    #[error("cannot read the suppressions in {}: {}", escape::shown(.0), .1)]
    Read(PathBuf, io::Error),
    #[error("invalid suppression in {}, {}", escape::shown(.0), .1)]
    Line(PathBuf, LineError),
    #[error("{}: {}", HEAPLENS_SUPPRESSIONS.name, .0)]
    Variable(Box<Self>),
}

/// Patterns, and what each has matched.
#[derive(Clone, Debug, Default)]
pub(crate) struct Suppressions {
    rules: Vec<Rule>,
    known: HashSet<(Pattern, bool)>,
    /// The test whose [`Accepted`] lines count.
    test: Option<String>,
    /// The most blocks that those lines excuse together.
    max_accepted: u64,
}

#[derive(Clone, Debug)]
struct Rule {
    pattern: Pattern,
    matched: Usage,
    is_accepted: bool,
}

/// What suppresses a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Match {
    OutputCapture,
    Pattern(usize),
}

impl Suppressions {
    /// For the test of this name.
    pub fn of_test(name: String) -> Self {
        Self {
            test: Some(name),
            ..Self::default()
        }
    }

    /// Adds one pattern, with or without its `leak:`.
    pub fn add_pattern(&mut self, text: &str) -> Result<(), SuppressionError> {
        self.add(after_kind(text).unwrap_or(text), false)
            .map_err(|cause| SuppressionError::Pattern(text.to_owned(), cause))
    }

    /// A relative path starts at the package's folder.
    pub fn add_file(&mut self, path: &Path) -> Result<(), SuppressionError> {
        let path = text_file::in_package(path);
        let text =
            text_file::read(&path).map_err(|cause| SuppressionError::Read(path.clone(), cause))?;
        self.add_lines(&text)
            .map_err(|cause| SuppressionError::Line(path, cause))
    }

    /// Adds the project's files, and the one that `HEAPLENS_SUPPRESSIONS` names.
    pub fn add_from_environment(&mut self) -> Result<(), SuppressionError> {
        let package = std::env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from);
        let folders = package.iter().flat_map(|package| package.ancestors());
        let files = folders.map(|folder| folder.join(ACCEPTED_FILE));
        for file in files.filter(|file| file.exists()) {
            self.add_file(&file)?;
        }
        let path = HEAPLENS_SUPPRESSIONS.get().unwrap_or_default();
        path.map_or(Ok(()), |path| self.add_file(&path))
            .map_err(|cause| SuppressionError::Variable(Box::new(cause)))
    }

    pub fn add_lines(&mut self, text: &str) -> Result<(), LineError> {
        text_file::lines(text).try_for_each(|line| {
            let added = match Accepted::parse(line.text) {
                Some(accepted) => accepted.and_then(|accepted| self.add_accepted(&accepted)),
                None => after_kind(unquoted(line.text))
                    .ok_or("each line is `leak:PATTERN`, or a comment that starts with `#`")
                    .and_then(|pattern| self.add(unquoted(pattern), false)),
            };
            added.map_err(|cause| line.error(cause))
        })
    }

    fn add_accepted(&mut self, accepted: &Accepted) -> Result<(), &'static str> {
        if self.test.as_ref() != Some(&accepted.test) {
            return Ok(());
        }
        let rules = self.rules.len();
        self.add(&accepted.pattern, true)?;
        // A merge can leave a line twice, and a file can be read twice.
        if self.rules.len() > rules {
            let blocks = accepted.max_blocks.unwrap_or(u64::MAX);
            self.max_accepted = self.max_accepted.saturating_add(blocks);
        }
        Ok(())
    }

    fn add(&mut self, pattern: &str, is_accepted: bool) -> Result<(), &'static str> {
        let pattern = Pattern::new(pattern)?;
        if self.known.contains(&(pattern.clone(), is_accepted)) {
            return Ok(());
        }
        if self.rules.len() == MAX_PATTERNS {
            return Err("there are too many patterns: the limit is 10000");
        }
        self.known.insert((pattern.clone(), is_accepted));
        self.rules.push(Rule {
            pattern,
            matched: Usage::default(),
            is_accepted,
        });
        Ok(())
    }

    /// The built-in suppression, or else the first pattern for all tests that matches the function,
    /// file or module of any frame.
    pub fn find(&self, table: &FrameTable, stack: StackId) -> Option<Match> {
        if is_output_capture(table.frames_with_allocators(stack)) {
            return Some(Match::OutputCapture);
        }
        let matches = |rule: &Rule| {
            let mut names = table.frames_with_allocators(stack).flat_map(names_of);
            !rule.is_accepted && names.any(|name| rule.pattern.matches(name))
        };
        self.rules.iter().position(matches).map(Match::Pattern)
    }

    fn find_accepted(&self, table: &FrameTable, stack: StackId) -> Option<Match> {
        let function = blamed_function(table, stack);
        let matches = |rule: &Rule| rule.is_accepted && rule.pattern.matches(function);
        self.rules.iter().position(matches).map(Match::Pattern)
    }

    /// Sorts `suspects`, which ascend, into those that are suppressed, or held by one that is, and
    /// the rest. `process` has references.
    pub fn claim(&self, process: &SnapshotData, suspects: &[usize]) -> Claims<Match> {
        let blocks = &process.state().blocks;
        let mut stacks: Vec<_> = suspects.iter().map(|&at| blocks[at].stack).collect();
        // Neighbouring blocks often have one stack, which leaves less to sort.
        stacks.dedup();
        stacks.sort();
        stacks.dedup();
        let table = process.name(&stacks);
        let graph = process.graph().expect("the snapshot has references");
        let claim = |suspects: &[usize], find: &dyn Fn(StackId) -> Option<Match>| {
            let matches: Vec<_> = stacks.iter().map(|&stack| find(stack)).collect();
            let match_of = |at: usize| matches[stacks.binary_search(&blocks[at].stack).ok()?];
            survivors::claim(graph, suspects, match_of)
        };
        let mut claims = claim(suspects, &|stack| self.find(&table, stack));
        if self.max_accepted > 0 {
            let accepted = claim(&claims.rest, &|stack| self.find_accepted(&table, stack));
            // Past the count, nothing tells the new blocks from the known.
            if accepted.claimed.len() as u64 <= self.max_accepted {
                claims.claimed.extend(accepted.claimed);
                claims.rest = accepted.rest;
            }
        }
        claims
    }

    /// Notes memory that would have been reported but for this match.
    pub fn count(&mut self, found: Match, memory: Usage) {
        if let Match::Pattern(index) = found {
            self.rules[index].matched += memory;
        }
    }

    /// Each pattern, and the memory counted for it.
    pub fn counts(&self) -> impl Iterator<Item = (&str, Usage)> + Clone {
        self.rules
            .iter()
            .map(|rule| (rule.pattern.text(), rule.matched))
    }

    /// A line for the patterns that matched and a line for the rest, if there are any.
    pub fn summary(&self) -> Vec<String> {
        let is_used = |rule: &&Rule| rule.matched != Usage::default();
        let line = |rule: &Rule| format!("leak:{}", shown(rule.pattern.text()));
        let (used, unused): (Vec<_>, Vec<_>) = self.rules.iter().partition(is_used);
        let (accepted, unused): (Vec<_>, Vec<_>) =
            unused.into_iter().partition(|rule| rule.is_accepted);
        let used = used.into_iter();
        let used = used.map(|rule| format!("{} ({})", line(rule), rule.matched.phrase()));
        let allowance = match self.max_accepted {
            u64::MAX => "this test may lose blocks at".to_owned(),
            count => format!("this test may lose {} at", counted(count, "block")),
        };
        let lines = [
            list("suppressed", used),
            list("unused suppressions", unused.into_iter().map(line)),
            list(&allowance, accepted.into_iter().map(line)),
        ];
        lines.into_iter().flatten().collect()
    }
}

/// Reads a file as a test would.
pub fn validate(path: &Path) -> Result<(), impl std::error::Error + Send + Sync + use<>> {
    Suppressions::default().add_file(path)
}

/// The pattern of `leak:PATTERN`. In `leak::function` the first word is a crate, but
/// `leak:::function` has a pattern that starts with `::`.
fn after_kind(line: &str) -> Option<&str> {
    let (kind, pattern) = line.split_once(':')?;
    let is_path = pattern.starts_with(':') && !pattern.starts_with("::");
    (kind.trim().eq_ignore_ascii_case("leak") && !is_path).then_some(pattern)
}

fn names_of(frame: &NamedFrame) -> impl Iterator<Item = &str> {
    [&frame.source.function, &frame.source.file, &frame.module]
        .into_iter()
        .filter_map(Option::as_deref)
}

fn shown(text: &str) -> String {
    shortened(text, MAX_SHOWN_CHARS)
}

fn list(heading: &str, items: impl ExactSizeIterator<Item = String>) -> Option<String> {
    let rest = items.len().saturating_sub(MAX_LISTED);
    let mut listed: Vec<_> = items.take(MAX_LISTED).collect();
    listed.extend((rest > 0).then(|| format!("and {rest} more")));
    (!listed.is_empty()).then(|| format!("{heading}: {}", listed.join(", ")))
}
