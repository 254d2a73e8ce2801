//! Known leaks that fail nothing, in the `leak:PATTERN` format of LeakSanitizer and heaptrack.
//!
//! Everything here allocates, so call it inside `own_memory`.

mod harness;
mod pattern;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::Path;

use heaplens_analysis::export::wording::Figures;
use heaplens_analysis::export::{printable, shortened};
use heaplens_analysis::frames::{FrameTable, NamedFrame};
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::snapshot::SnapshotData;
use heaplens_analysis::survivors::{self, Claims};
use heaplens_analysis::usage::Usage;
use heaplens_inspect::os::environment;

pub(crate) use self::harness::is_output_capture;
pub(crate) use self::pattern::Pattern;
use crate::config::text_file;

/// Names a file of suppressions for every test and check.
const VARIABLE: &str = "HEAPLENS_SUPPRESSIONS";
/// Each is tried on every frame of every leak.
const MAX_PATTERNS: usize = 10_000;
const PATTERN_CHARS: usize = 100;
/// How many patterns a report lists of each kind.
const LISTED: usize = 5;

/// Patterns, and what each has matched. Errors are whole sentences for the user.
#[derive(Clone, Debug, Default)]
pub(crate) struct Suppressions {
    rules: Vec<Rule>,
    known: HashSet<Pattern>,
}

#[derive(Clone, Debug)]
struct Rule {
    pattern: Pattern,
    matched: Usage,
}

/// What suppresses a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Match {
    OutputCapture,
    Pattern(usize),
}

impl Suppressions {
    /// Adds one pattern, with or without its `leak:`.
    pub fn add_pattern(&mut self, text: &str) -> Result<(), String> {
        self.add(after_kind(text).unwrap_or(text))
            .map_err(|cause| format!("invalid suppression `{}`: {cause}", shown(text)))
    }

    /// A relative path starts at the package's folder.
    pub fn add_file(&mut self, path: &Path) -> Result<(), String> {
        let path = text_file::in_package(path);
        let name = path.to_string_lossy();
        let name = printable(&name);
        let text = text_file::read(&path)
            .map_err(|cause| format!("cannot read the suppressions in {name}: {cause}"))?;
        self.add_lines(&text)
            .map_err(|cause| format!("invalid suppression in {name}, {cause}"))
    }

    /// Adds the file that `HEAPLENS_SUPPRESSIONS` names, if it is set.
    pub fn add_from_environment(&mut self) -> Result<(), String> {
        environment::path(VARIABLE)
            .map_or(Ok(()), |path| self.add_file(&path))
            .map_err(|cause| format!("{VARIABLE}: {cause}"))
    }

    pub fn add_lines(&mut self, text: &str) -> Result<(), String> {
        for (number, line) in (1..).zip(text.lines().map(text_file::content)) {
            if !line.is_empty() {
                after_kind(line)
                    .ok_or("each line is `leak:PATTERN`, or a comment that starts with `#`")
                    .and_then(|pattern| self.add(pattern))
                    .map_err(|cause| format!("line {number}: `{}`: {cause}", shown(line)))?;
            }
        }
        Ok(())
    }

    fn add(&mut self, pattern: &str) -> Result<(), &'static str> {
        let pattern = Pattern::new(pattern)?;
        if self.known.contains(&pattern) {
            return Ok(());
        }
        if self.rules.len() == MAX_PATTERNS {
            return Err("there are too many patterns: the limit is 10000");
        }
        self.known.insert(pattern.clone());
        let matched = Usage::default();
        self.rules.push(Rule { pattern, matched });
        Ok(())
    }

    /// The built-in suppression, or else the first pattern that matches the function, file or
    /// module of any frame.
    pub fn find(&self, table: &FrameTable, stack: StackId) -> Option<Match> {
        if is_output_capture(table.frames_with_allocators(stack)) {
            return Some(Match::OutputCapture);
        }
        let matches = |rule: &Rule| {
            let mut names = table.frames_with_allocators(stack).flat_map(names_of);
            names.any(|name| rule.pattern.matches(name))
        };
        self.rules.iter().position(matches).map(Match::Pattern)
    }

    /// Sorts `suspects`, which ascend, into those that are suppressed, or held by one that is, and
    /// the rest. `process` has references.
    pub fn claim(&self, process: &SnapshotData, suspects: &[usize]) -> Claims<Match> {
        let blocks = &process.state().blocks;
        let mut stacks: Vec<_> = suspects.iter().map(|&at| blocks[at].stack).collect();
        stacks.dedup();
        stacks.sort();
        stacks.dedup();
        let table = process.name(&stacks);
        let matches: Vec<_> = stacks.iter().map(|&it| self.find(&table, it)).collect();
        let match_of = |at: usize| matches[stacks.binary_search(&blocks[at].stack).ok()?];
        let graph = process.graph().expect("the snapshot has references");
        survivors::claim(graph, suspects, match_of)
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
        let (used, unused): (Vec<_>, Vec<_>) = self
            .counts()
            .partition(|(_, matched)| *matched != Usage::default());
        let used = used
            .iter()
            .map(|(text, matched)| format!("leak:{} ({})", shown(text), matched.phrase()));
        let unused = unused
            .iter()
            .map(|(text, _)| format!("leak:{}", shown(text)));
        let lines = [
            list("suppressed", used),
            list("unused suppressions", unused),
        ];
        lines.into_iter().flatten().collect()
    }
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
    shortened(text, PATTERN_CHARS)
}

fn list(heading: &str, items: impl ExactSizeIterator<Item = String>) -> Option<String> {
    let rest = items.len().saturating_sub(LISTED);
    let mut listed: Vec<_> = items.take(LISTED).collect();
    listed.extend((rest > 0).then(|| format!("and {rest} more")));
    (!listed.is_empty()).then(|| format!("{heading}: {}", listed.join(", ")))
}
