//! Paths to root and rings as lists of steps, and how they are printed. Nothing here is escaped.

use std::fmt;

use itertools::Itertools;

use crate::model::graph::Root;

/// One part of a path or a ring.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    /// A block's type, and the label of the reference that leaves it; empty for the last block.
    Block { name: String, label: String },
    /// So many blocks are left out.
    Omitted(usize),
}

/// Why a path to root may be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caveat {
    StackWord,
    Guess,
}

/// A root, and the steps from there to a block.
#[derive(Clone, Debug)]
pub struct PathToRoot {
    pub root: Root,
    /// Of the reference that leaves the root.
    pub root_label: String,
    pub steps: Vec<Step>,
    pub caveat: Option<Caveat>,
}

/// Blocks that each own the next, with the last owning the first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ring(pub Vec<Step>);

impl PathToRoot {
    pub fn is_guess(&self) -> bool {
        self.caveat.is_some()
    }
}

impl Caveat {
    pub fn text(self) -> &'static str {
        match self {
            Self::StackWord => "held only by a stack word, which may be stale",
            Self::Guess => "a guess",
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Block { name, label } => write!(f, "{name}{label}"),
            Self::Omitted(blocks) => write!(f, "({blocks} more)"),
        }
    }
}

impl fmt::Display for PathToRoot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let root = self.root.describe(&self.root_label);
        write!(f, "{root} -> {}", joined(&self.steps))?;
        self.caveat
            .map_or(Ok(()), |caveat| write!(f, " ({})", caveat.text()))
    }
}

impl fmt::Display for Ring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> (the first again)", joined(&self.0))
    }
}

/// With arrows, and three or more equal steps as one.
fn joined(steps: &[Step]) -> String {
    let mut runs = steps.chunk_by(PartialEq::eq).map(|run| match run {
        [step] => step.to_string(),
        [first, second] => format!("{first} -> {second}"),
        _ => format!("{} ({} times)", run[0], run.len()),
    });
    runs.join(" -> ")
}
