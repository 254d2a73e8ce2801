//! Async tasks: where they are parked, and what they hold.

use std::fmt;
use std::time::Duration;

use heaplens_analysis::export::tasks::group_text;
pub use heaplens_analysis::model::tasks::TaskState;
use heaplens_analysis::model::tasks::{self, AwaitStep, VariableUsage};
use heaplens_analysis::tasks::TaskDelta;

use super::{Diff, Snapshot};
use crate::render;

impl Snapshot {
    /// The async tasks: first those that can never be woken, and then those that retain most. Empty
    /// without [references](crate::Capture::references).
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/relay-v1.heaplens")?;
    /// assert_eq!(heap.tasks().map(|group| group.count()).sum::<u64>(), 15);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn tasks(&self) -> impl ExactSizeIterator<Item = TaskGroup<'_>> + Clone {
        self.0.task_groups().iter().map(TaskGroup)
    }
}

impl Diff {
    /// The groups of tasks that changed, those that gained most first. Empty unless both snapshots
    /// have references.
    ///
    /// ```
    /// # use heaplens::Snapshot;
    /// let before = Snapshot::load("tests/fixtures/relay-v1-before.heaplens")?;
    /// let diff = Snapshot::load("tests/fixtures/relay-v1.heaplens")?.diff(&before);
    /// let change = diff.tasks().next().unwrap();
    /// assert_eq!(change.count(), 6);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn tasks(&self) -> impl ExactSizeIterator<Item = TaskChange<'_>> + Clone {
        self.0.task_changes().iter().map(TaskChange)
    }
}

/// The async tasks that were spawned at one line, and wait in the same way. It displays as a report
/// shows it.
///
/// ```
/// let heap = heaplens::Snapshot::load("tests/fixtures/relay-v1.heaplens")?;
/// let group = heap.tasks().next().unwrap();
/// assert!(group.to_string().contains("can never be woken"));
/// # Ok::<(), heaplens::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct TaskGroup<'a>(pub(crate) &'a tasks::TaskGroup);

impl<'a> TaskGroup<'a> {
    /// How many tasks it has.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/relay-v1.heaplens")?;
    /// let group = heap.tasks().next().unwrap();
    /// assert_eq!(group.count(), 10);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn count(&self) -> u64 {
        self.0.count()
    }

    /// How far they have got.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/relay-v1.heaplens")?;
    /// let group = heap.tasks().next().unwrap();
    /// assert_eq!(group.state(), heaplens::TaskState::Parked);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn state(&self) -> TaskState {
        self.0.state
    }

    /// Whether it is proved that nothing which can still run has a waker or a handle of theirs.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/relay-v1.heaplens")?;
    /// let group = heap.tasks().next().unwrap();
    /// assert!(group.can_never_wake());
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn can_never_wake(&self) -> bool {
        self.0.is_stuck
    }

    /// The bytes that would be freed with them, their own included.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/relay-v1.heaplens")?;
    /// let group = heap.tasks().next().unwrap();
    /// assert!(group.retained_bytes() > 10_000);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn retained_bytes(&self) -> u64 {
        self.0.retained_bytes
    }

    /// The time since the first of them was spawned.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/relay-v1.heaplens")?;
    /// let group = heap.tasks().next().unwrap();
    /// assert!(group.oldest().as_millis() >= 100);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn oldest(&self) -> Duration {
        self.0.oldest
    }

    /// The time since the last of them was spawned.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/relay-v1.heaplens")?;
    /// let group = heap.tasks().next().unwrap();
    /// assert!(group.youngest() < group.oldest());
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn youngest(&self) -> Duration {
        self.0.youngest
    }

    /// The type of their blocks.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/relay-v1.heaplens")?;
    /// let group = heap.tasks().next().unwrap();
    /// assert_eq!(group.type_name(), "tokio task of relay::forward::{async fn}");
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn type_name(&self) -> &'a str {
        &self.0.type_name
    }

    /// The file and the line at which they were spawned.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/relay-v1.heaplens")?;
    /// let group = heap.tasks().next().unwrap();
    /// assert!(group.spawned_at().unwrap().0.ends_with("main.rs"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn spawned_at(&self) -> Option<(&'a str, u32)> {
        let frame = self.0.spawned.as_ref()?;
        frame.file.as_deref().zip(frame.line)
    }

    /// The futures that they await, each before those that it awaits in turn. Empty for a task that is
    /// being polled or has finished.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/relay-v1.heaplens")?;
    /// let group = heap.tasks().next().unwrap();
    /// let names: Vec<_> = group.awaits().map(|step| step.name()).collect();
    /// assert_eq!(names, ["relay::forward", "tokio::sync::oneshot::Receiver"]);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn awaits(&self) -> impl ExactSizeIterator<Item = Await<'a>> + Clone + use<'a> {
        self.0.awaits.iter().map(Await)
    }

    /// Their variables that hold memory, largest first.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/relay-v1.heaplens")?;
    /// let group = heap.tasks().next().unwrap();
    /// assert!(group.variables().any(|variable| variable.name() == "message"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn variables(&self) -> impl ExactSizeIterator<Item = TaskVariable<'a>> + Clone + use<'a> {
        self.0.variables.iter().map(TaskVariable)
    }
}

impl fmt::Display for TaskGroup<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        render::display(f, |style| Ok(group_text(self.0, style)))
    }
}

impl_debug!(TaskGroup<'_>: type_name, count, state, can_never_wake);

/// One future that a task awaits: an async function or block at one of its `.await`s, or a *leaf*,
/// which is any other future.
///
/// ```
/// let heap = heaplens::Snapshot::load("tests/fixtures/relay-v1.heaplens")?;
/// let group = heap.tasks().next().unwrap();
/// let first = group.awaits().next().unwrap();
/// assert_eq!(first.name(), "relay::forward");
/// # Ok::<(), heaplens::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Await<'a>(&'a AwaitStep);

impl<'a> Await<'a> {
    /// The path of the function, or of the leaf's type.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/relay-v1.heaplens")?;
    /// let group = heap.tasks().next().unwrap();
    /// let last = group.awaits().last().unwrap();
    /// assert_eq!(last.name(), "tokio::sync::oneshot::Receiver");
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn name(&self) -> &'a str {
        &self.0.point.name
    }

    /// How many futures it is below. The branches of a `select!` or the like are equally deep.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/relay-v1.heaplens")?;
    /// let group = heap.tasks().next().unwrap();
    /// assert!(group.awaits().map(|step| step.depth()).eq([0, 1]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn depth(&self) -> u32 {
        self.0.depth
    }

    /// Whether it is no async function or block.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/relay-v1.heaplens")?;
    /// let group = heap.tasks().next().unwrap();
    /// let last = group.awaits().last().unwrap();
    /// assert!(last.is_leaf());
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn is_leaf(&self) -> bool {
        self.0.point.is_leaf
    }

    /// The file and the line of the `.await`. `None` for a leaf.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/relay-v1.heaplens")?;
    /// let group = heap.tasks().next().unwrap();
    /// let first = group.awaits().next().unwrap();
    /// assert!(first.location().unwrap().0.ends_with("main.rs"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn location(&self) -> Option<(&'a str, u32)> {
        self.0.point.file.as_deref().zip(self.0.point.line)
    }

    /// The field or the static that a leaf waits on, if it borrows one.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/relay-v1.heaplens")?;
    /// let mut all = heap.tasks().flat_map(|group| group.awaits());
    /// assert!(all.any(|step| step.object() == Some("Relay.ready")));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn object(&self) -> Option<&'a str> {
        self.0.point.object.as_deref()
    }
}

/// One variable, in all the tasks of a group.
///
/// ```
/// let heap = heaplens::Snapshot::load("tests/fixtures/relay-v1.heaplens")?;
/// let group = heap.tasks().next().unwrap();
/// let largest = group.variables().next().unwrap();
/// assert_eq!(largest.name(), "message");
/// # Ok::<(), heaplens::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct TaskVariable<'a>(&'a VariableUsage);

impl<'a> TaskVariable<'a> {
    /// As the source has it, or `output` for what a finished task has returned.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/relay-v1.heaplens")?;
    /// let group = heap.tasks().next().unwrap();
    /// assert!(group.variables().all(|variable| !variable.name().is_empty()));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn name(&self) -> &'a str {
        &self.0.variable.name
    }

    /// Without module paths.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/relay-v1.heaplens")?;
    /// let group = heap.tasks().next().unwrap();
    /// let largest = group.variables().next().unwrap();
    /// assert_eq!(largest.type_name(), "String");
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn type_name(&self) -> &'a str {
        &self.0.variable.type_name
    }

    /// What it retains, and its own size if that is large. 0 if it only shares an `Rc` or an `Arc`.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/relay-v1.heaplens")?;
    /// let group = heap.tasks().next().unwrap();
    /// let largest = group.variables().next().unwrap();
    /// assert_eq!(largest.bytes(), 10_000);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn bytes(&self) -> u64 {
        self.0.bytes
    }
}

/// How one group of tasks changed between two snapshots.
///
/// ```
/// # use heaplens::Snapshot;
/// let before = Snapshot::load("tests/fixtures/relay-v1-before.heaplens")?;
/// let diff = Snapshot::load("tests/fixtures/relay-v1.heaplens")?.diff(&before);
/// let change = diff.tasks().next().unwrap();
/// assert_eq!((change.count(), change.group().count()), (6, 10));
/// # Ok::<(), heaplens::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct TaskChange<'a>(&'a TaskDelta);

impl<'a> TaskChange<'a> {
    /// The group in the later snapshot, or in the earlier if none of it is left.
    ///
    /// ```
    /// # use heaplens::Snapshot;
    /// let before = Snapshot::load("tests/fixtures/relay-v1-before.heaplens")?;
    /// let diff = Snapshot::load("tests/fixtures/relay-v1.heaplens")?.diff(&before);
    /// let change = diff.tasks().next().unwrap();
    /// assert!(change.group().can_never_wake());
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn group(&self) -> TaskGroup<'a> {
        TaskGroup(&self.0.group)
    }

    /// How many more tasks there are.
    ///
    /// ```
    /// # use heaplens::Snapshot;
    /// let before = Snapshot::load("tests/fixtures/relay-v1-before.heaplens")?;
    /// let diff = Snapshot::load("tests/fixtures/relay-v1.heaplens")?.diff(&before);
    /// let change = diff.tasks().next().unwrap();
    /// assert!(change.count() > 0);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn count(&self) -> i64 {
        self.0.count()
    }

    /// How many more bytes they retain.
    ///
    /// ```
    /// # use heaplens::Snapshot;
    /// let before = Snapshot::load("tests/fixtures/relay-v1-before.heaplens")?;
    /// let diff = Snapshot::load("tests/fixtures/relay-v1.heaplens")?.diff(&before);
    /// let change = diff.tasks().next().unwrap();
    /// assert!(change.retained_bytes() > 6_000);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn retained_bytes(&self) -> i64 {
        self.0.retained_bytes
    }

    /// The tasks gained in each second. `None` unless one snapshot followed the other in one run.
    ///
    /// ```
    /// # use heaplens::Snapshot;
    /// let before = Snapshot::load("tests/fixtures/relay-v1-before.heaplens")?;
    /// let diff = Snapshot::load("tests/fixtures/relay-v1.heaplens")?.diff(&before);
    /// let change = diff.tasks().next().unwrap();
    /// assert!(change.per_second().unwrap() > 0.0);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn per_second(&self) -> Option<f64> {
        self.0.per_second
    }
}

impl fmt::Debug for TaskChange<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskChange")
            .field("group", &self.group())
            .field("count", &self.count())
            .field("retained_bytes", &self.retained_bytes())
            .finish()
    }
}
