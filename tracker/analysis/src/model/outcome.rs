//! What a leak check or a leak test found.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::graph::Place;
use super::path::{Caveat, PathToRoot, Step};
use super::stacks::StackId;
use super::tasks::TaskGroup;
use super::waste::Unused;

/// Whether repeating some work leaks. The order is from best to worst, and there will be no others.
///
/// ```
/// # use with_tracker as _;
/// assert!(heaplens::check(|| vec![0u8; 100]).verdict() <= heaplens::Verdict::Bounded);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Verdict {
    /// Nothing grows after set-up.
    Clean,
    /// Something grew and levelled off, or stayed within its declared size: a cache.
    Bounded,
    /// The check could not tell: `max_time` ran out while held memory was growing, or the tracker
    /// could not see everything. The report says what to change.
    Undecided,
    /// A block is lost after the first iteration, or something is still growing when the check's
    /// budget is spent.
    Leak,
}

/// What grew.
///
/// ```
/// # use with_tracker as _;
/// # if cfg!(not(target_os = "linux")) { return; }
/// let report = heaplens::check(|| std::mem::forget(std::fs::File::open("/dev/null")));
/// assert_eq!(report.findings().next().unwrap().resource(), heaplens::Resource::Handles);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Resource {
    /// Memory from Rust's global allocator, in bytes.
    Heap,
    /// Memory that C code took from `malloc`, in bytes.
    Native,
    /// Address space that was mapped, in bytes.
    Mappings,
    /// Running threads.
    Threads,
    /// Open file descriptors.
    Handles,
}

/// One thing that grew. Amounts are in the resource's unit.
#[derive(Clone, Debug)]
pub struct FindingData {
    pub verdict: Verdict,
    pub resource: Resource,
    /// `None` if it is not growing, or the work ran only once.
    pub rate: Option<f64>,
    pub block_rate: Option<f64>,
    /// How much more there is than at the start.
    pub amount: u64,
    pub blocks: u64,
    /// The iteration by which it had stopped growing.
    pub levelled_off_at: Option<u64>,
    /// The size that the user declared for it as a cache.
    pub declared: Option<u64>,
    /// The stack that accounts for most of it.
    pub stack: Option<StackId>,
    /// Over how many more stacks it is spread.
    pub other_stacks: usize,
    pub lost: Option<bool>,
    pub type_name: Option<String>,
    pub is_type_certain: bool,
    /// Not yet escaped.
    pub path_to_root: Option<Arc<PathToRoot>>,
    pub holding: Option<ShortPath>,
    /// The collection that it piles up in, if that has a length.
    pub collection: Option<Collection>,
    /// The fields by which lost blocks own each other. Not yet escaped.
    pub ring: Option<Arc<str>>,
    pub seen: Option<Seen>,
    /// The iterations in which its lost blocks were allocated, or a few more.
    pub lost_in: Option<RangeInclusive<u64>>,
    /// The async tasks that retain it.
    pub tasks: Option<TaskFinding>,
    pub unused: Option<Arc<Unused>>,
}

impl Default for FindingData {
    fn default() -> Self {
        Self {
            verdict: Verdict::Clean,
            resource: Resource::Heap,
            rate: None,
            block_rate: None,
            amount: 0,
            blocks: 0,
            levelled_off_at: None,
            declared: None,
            stack: None,
            other_stacks: 0,
            lost: None,
            type_name: None,
            is_type_certain: false,
            path_to_root: None,
            holding: None,
            collection: None,
            ring: None,
            seen: None,
            lost_in: None,
            tasks: None,
            unused: None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct TaskFinding {
    pub group: Arc<TaskGroup>,
    /// Of tasks. `None` if they do not multiply.
    pub rate: Option<f64>,
}

impl FindingData {
    pub fn has_stuck_tasks(&self) -> bool {
        self.tasks
            .as_ref()
            .is_some_and(|tasks| tasks.group.is_stuck)
    }
}

/// A path to root, made short. Nothing in it is escaped yet.
#[derive(Clone, Debug)]
pub struct ShortPath {
    /// The user's last type and field before the collection: `App.tokens`.
    pub own_field: Option<String>,
    /// The root, with the label of the reference that leaves it.
    pub start: String,
    /// The same without the fields of the root's type, which may be a library's.
    pub root: String,
    pub steps: Vec<Step>,
    pub caveat: Option<Caveat>,
}

/// All collections at one path, as one.
#[derive(Clone, Debug)]
pub struct Collection {
    pub type_name: String,
    pub elements: u64,
    /// `None` if it is not growing.
    pub rate: Option<f64>,
}

/// Where a stale copy of a lost block's address is, with each block named by its path to root.
pub type Seen = Place<Arc<str>>;

/// Why the work was not run again.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Ending {
    /// A test's body, which runs once.
    #[default]
    RanOnce,
    Settled,
    LostBlocks,
    /// A cache outgrew its declared size.
    PastDeclared,
    Iterations,
    Time,
    /// Held memory grew by as much as a check allows.
    Growth,
    /// Other threads were still freeing what had piled up when time ran out.
    Backlog,
    /// More iterations could have exhausted this resource.
    Scarce(Resource),
    /// The tracker cannot see everything, or an option is wrong. Holds whole sentences.
    CannotKnow(String),
}

/// A suppression pattern, and what it matched.
#[derive(Clone, Debug, Serialize)]
pub struct Suppressed {
    pub blocks: u64,
    pub bytes: u64,
    pub pattern: String,
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub verdict: Verdict,
    pub ending: Ending,
    pub iterations: u64,
    pub elapsed: Duration,
    /// The worst first, and of those the largest.
    pub findings: Vec<FindingData>,
    /// Growth that no stack accounts for and that did not follow the iterations. It fails nothing.
    pub unattributed: Vec<FindingData>,
    /// Blocks that were allocated once and stayed.
    pub one_time_blocks: u64,
    pub one_time_bytes: u64,
    /// Stacks whose new blocks only took the place of older ones.
    pub replacing_stacks: u64,
    /// What was measured.
    pub watched: Vec<Resource>,
    pub suppressions: Vec<Suppressed>,
    /// Finished lines for the end of the text: suppressions, notes, evidence.
    pub footer: Vec<String>,
}

impl Default for Outcome {
    fn default() -> Self {
        Self {
            verdict: Verdict::Clean,
            ending: Ending::default(),
            iterations: 0,
            elapsed: Duration::ZERO,
            findings: Vec::new(),
            unattributed: Vec::new(),
            one_time_blocks: 0,
            one_time_bytes: 0,
            replacing_stacks: 0,
            watched: Vec::new(),
            suppressions: Vec::new(),
            footer: Vec::new(),
        }
    }
}

impl Outcome {
    /// With no findings and no iterations.
    pub fn of(verdict: Verdict) -> Self {
        Self {
            verdict,
            ..Self::default()
        }
    }

    pub fn stacks(&self) -> Vec<StackId> {
        let all = self.findings.iter().chain(&self.unattributed);
        all.filter_map(|found| found.stack).collect()
    }
}
