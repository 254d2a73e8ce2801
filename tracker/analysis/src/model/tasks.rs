//! Async tasks: where each is parked, and what it holds.
//!
//! A task's *chain* is the tree of futures that it awaits, in preorder. It branches at a `select!`
//! or the like, and ends in *leaves*: futures that are no async function or block.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::names::SourceFrame;
use super::stacks::StackId;

/// The tasks among the blocks of one `HeapState`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tasks {
    /// Ascending by block.
    pub all: Vec<Task>,
    pub chains: Vec<Vec<Link>>,
    pub points: Vec<AwaitPoint>,
    /// Ascending by task.
    pub holdings: Vec<Holding>,
    pub variables: Vec<Variable>,
    /// Why tasks may be missing, or none is said to be stuck. One sentence each.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task {
    /// Index into `HeapState::blocks`.
    pub block: u32,
    /// Index into `Tasks::chains`.
    pub chain: u32,
    pub state: TaskState,
    /// Nothing that can run was seen to reach its waker. If the graph proves losses it is *stuck*:
    /// it can never be woken.
    pub seems_stuck: bool,
}

/// How far a task has got.
///
/// ```
/// assert_eq!(heaplens::TaskState::NotStarted.to_string(), "not started");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum TaskState {
    /// It has never been polled.
    NotStarted,
    /// It is being polled, or has been woken and waits for its turn.
    Running,
    /// It waits at an `.await`.
    Parked,
    /// It has ended, and its handle still keeps it and its output.
    Finished,
}

impl fmt::Display for TaskState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotStarted => "not started",
            Self::Running => "running",
            Self::Parked => "parked",
            Self::Finished => "finished but never joined",
        })
    }
}

/// One future of a chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Link {
    /// How many futures it is below. The first has 0, and none is more than one deeper than the last.
    pub depth: u32,
    /// Index into `Tasks::points`.
    pub point: u32,
}

/// An `.await` in an async function or block, or a leaf.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AwaitPoint {
    /// The path of the function, or of the leaf's type.
    pub name: Arc<str>,
    pub is_leaf: bool,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    /// The field or the static that a leaf waits on: `App.ready`.
    pub object: Option<Arc<str>>,
}

/// A variable of an async function or block.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Variable {
    pub name: Arc<str>,
    pub type_name: Arc<str>,
    /// Its own size, if that is large, and else 0.
    pub inline_bytes: u32,
}

/// A task has a variable. It has one of these for each block that the variable points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holding {
    /// Index into `Tasks::all`.
    pub task: u32,
    /// Index into `Tasks::variables`.
    pub variable: u32,
    /// `None` stands for the variable's own bytes.
    pub block: Option<u32>,
}

/// Tasks that were spawned at one line, and have one state and one chain. Nothing is escaped.
#[derive(Clone, Debug)]
pub struct TaskGroup {
    /// The type of their blocks.
    pub type_name: Arc<str>,
    pub state: TaskState,
    pub is_stuck: bool,
    /// Ascending.
    pub blocks: Vec<u32>,
    /// Without any other task that they retain.
    pub retained_bytes: u64,
    pub oldest: Duration,
    pub youngest: Duration,
    /// Of one of them.
    pub stack: StackId,
    pub spawned: Option<SourceFrame>,
    pub awaits: Vec<AwaitStep>,
    /// Largest first, and then those that are shared.
    pub variables: Vec<VariableUsage>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AwaitStep {
    pub depth: u32,
    pub point: AwaitPoint,
    /// It is a function in the user's own code.
    pub is_users: bool,
}

/// One variable, in all tasks of a group.
#[derive(Clone, Debug)]
pub struct VariableUsage {
    pub variable: Variable,
    /// 0 if it only shares an `Rc` or an `Arc` with others.
    pub bytes: u64,
}

impl TaskGroup {
    pub fn count(&self) -> u64 {
        self.blocks.len() as u64
    }
}
