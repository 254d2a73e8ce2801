//! The result of a leak check.

use std::fmt;
use std::sync::Arc;

use heaplens_analysis::export;
use heaplens_analysis::export::memory_estimate::{self, ExportSize};
use heaplens_analysis::export::{out_of_memory, printable};
use heaplens_analysis::frames::FrameTable;
use heaplens_analysis::graph::paths;
use heaplens_analysis::model::outcome::{Ending, FindingData, Outcome, Resource, Verdict};
use heaplens_analysis::snapshot::{Lazy, OutOfMemory, SnapshotData};
use heaplens_analysis::usage::Usage;
use heaplens_inspect::THIS_PROCESS;

use crate::fail::fail;
use crate::{Frame, RootPath, TaskGroup, render};

/// What a leak check found.
///
/// `{}` prints the three largest findings, `{:.10}` ten, and `{:#}` every frame of each.
///
/// ```
/// # use with_tracker as _;
/// let report = heaplens::check(|| vec![0u8; 100]);
/// assert!(report.to_string().starts_with("clean: nothing grew"));
/// ```
#[derive(Clone)]
#[must_use = "a report fails nothing until `assert_no_leak` is called"]
pub struct Report(Arc<Inner>);

struct Inner {
    outcome: Outcome,
    /// Has the stacks of the findings.
    heap: Option<SnapshotData>,
    frames: Lazy<FrameTable>,
}

impl Report {
    /// Call it inside `own_memory`.
    pub(crate) fn new(outcome: Outcome, heap: Option<SnapshotData>) -> Self {
        Self(Arc::new(Inner {
            outcome,
            heap,
            frames: Lazy::default(),
        }))
    }

    /// The worst verdict of any finding.
    ///
    /// ```
    /// # use with_tracker as _;
    /// assert_eq!(heaplens::check(|| "ab".repeat(10)).verdict(), heaplens::Verdict::Clean);
    /// ```
    pub fn verdict(&self) -> Verdict {
        self.0.outcome.verdict
    }

    /// How often the work ran, warm-up included.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let mut calls = 0;
    /// let report = heaplens::check(|| calls += 1);
    /// assert_eq!(report.iterations(), calls);
    /// ```
    pub fn iterations(&self) -> u64 {
        self.0.outcome.iterations
    }

    /// The leaks, what was still growing, the caches, and what the first iteration alone lost, in
    /// that order and largest first.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let mut recent = std::collections::VecDeque::with_capacity(101);
    /// let report = heaplens::check(|| {
    ///     recent.push_front(vec![0u8; 256]);
    ///     recent.truncate(100);
    /// });
    /// assert_eq!(report.findings().len(), 1);
    /// ```
    pub fn findings(&self) -> impl ExactSizeIterator<Item = Finding<'_>> + Clone {
        self.views(&self.0.outcome.findings)
    }

    /// Growth that did not follow the iterations, such as a parallel test's. It has no bearing
    /// on the verdict, so each of these is [`Clean`](Verdict::Clean).
    ///
    /// ```
    /// # use with_tracker as _;
    /// let report = heaplens::check(|| vec![0u8; 100]);
    /// assert!(report.unattributed().all(|finding| finding.verdict() == heaplens::Verdict::Clean));
    /// ```
    pub fn unattributed(&self) -> impl ExactSizeIterator<Item = Finding<'_>> + Clone {
        self.views(&self.0.outcome.unattributed)
    }

    /// Passes if the verdict is [`Clean`](Verdict::Clean) or [`Bounded`](Verdict::Bounded).
    ///
    /// ```should_panic
    /// # use with_tracker as _;
    /// heaplens::check(|| vec![0u8; 100].leak().len()).assert_no_leak();
    /// ```
    ///
    /// # Panics
    ///
    /// On any other verdict, with the report as the message.
    #[track_caller]
    pub fn assert_no_leak(&self) {
        if self.verdict() > Verdict::Bounded {
            fail(self.to_string());
        }
    }

    /// The verdict and every finding as JSON.
    ///
    /// If the process's limit on memory leaves too little, it is an object whose one key is `error`.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let json = heaplens::check(|| vec![0u8; 100]).to_json();
    /// assert!(json.contains("\"verdict\"") && json.contains("\"clean\""));
    /// ```
    #[must_use]
    pub fn to_json(&self) -> String {
        render::string_or(out_of_memory::JSON, || {
            self.require_memory()?;
            Ok(export::outcome::json(&self.0.outcome, self.table()))
        })
    }

    fn views<'a>(
        &'a self,
        list: &'a [FindingData],
    ) -> impl ExactSizeIterator<Item = Finding<'a>> + Clone {
        let report = self;
        list.iter().map(move |found| Finding { report, found })
    }

    /// Fails unless there is room to name the stacks of the findings, and to write each in full.
    fn require_memory(&self) -> Result<(), OutOfMemory> {
        let Inner { outcome, heap, .. } = &*self.0;
        let rows = outcome.findings.len() + outcome.unattributed.len();
        let nodes = heap
            .as_ref()
            .map_or(0, |heap| heap.state().stacks.nodes.len());
        THIS_PROCESS.require_memory(|| nodes as u64 * 100 + memory_estimate::to_list_rows(rows))?;
        THIS_PROCESS.require_memory(|| {
            self.table().map_or(0, |table| {
                ExportSize::of_stacks(table, &mut outcome.stacks().into_iter()).to_spell_out()
            })
        })
    }

    fn table(&self) -> Option<&FrameTable> {
        let heap = self.0.heap.as_ref()?;
        let name_stacks = || heap.name(&self.0.outcome.stacks());
        Some(self.0.frames.get_or(&THIS_PROCESS, name_stacks))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.require_memory().is_err() {
            return match &self.0.outcome.ending {
                Ending::CannotKnow(why) => write!(f, "undecided: {}", printable(why)),
                _ => write!(
                    f,
                    "the verdict is {:?}, and not enough memory is left for the report",
                    self.verdict()
                ),
            };
        }
        render::display(f, |style| {
            Ok(export::outcome::text(&self.0.outcome, self.table(), style))
        })
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Report")
            .field("verdict", &self.verdict())
            .field("iterations", &self.iterations())
            .field("findings", &self.findings().len())
            .finish_non_exhaustive()
    }
}

/// One thing that grew: a leak or a cache. [`Report::findings`] lists them.
///
/// ```
/// # use with_tracker as _;
/// let mut recent = std::collections::VecDeque::with_capacity(101);
/// let report = heaplens::check(|| {
///     recent.push_front(vec![0u8; 256]);
///     recent.truncate(100);
/// });
/// for finding in report.findings() {
///     assert!(finding.amount() < 1 << 20, "a cache is too large: {report}");
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Finding<'a> {
    report: &'a Report,
    found: &'a FindingData,
}

impl<'a> Finding<'a> {
    /// The verdict on this finding alone.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let mut recent = std::collections::VecDeque::with_capacity(101);
    /// let report = heaplens::check(|| {
    ///     recent.push_front(vec![0u8; 256]);
    ///     recent.truncate(100);
    /// });
    /// assert_eq!(report.findings().next().unwrap().verdict(), heaplens::Verdict::Bounded);
    /// ```
    pub fn verdict(&self) -> Verdict {
        self.found.verdict
    }

    /// What grew, which also gives the unit of the figures.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let mut recent = std::collections::VecDeque::with_capacity(101);
    /// let report = heaplens::check(|| {
    ///     recent.push_front(vec![0u8; 256]);
    ///     recent.truncate(100);
    /// });
    /// assert_eq!(report.findings().next().unwrap().resource(), heaplens::Resource::Heap);
    /// ```
    pub fn resource(&self) -> Resource {
        self.found.resource
    }

    /// How fast it grows; 0 if it has stopped. A buffer that doubles has the rate at which it
    /// fills.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let report = heaplens::check(|| std::mem::forget(vec![0u8; 100]));
    /// assert_eq!(report.findings().next().unwrap().per_iteration(), 100.0);
    /// ```
    pub fn per_iteration(&self) -> f64 {
        self.found.rate.unwrap_or(0.0)
    }

    /// How much more there was at the end than at the start.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let mut recent = std::collections::VecDeque::with_capacity(101);
    /// let report = heaplens::check(|| {
    ///     recent.push_front(vec![0u8; 256]);
    ///     recent.truncate(100);
    /// });
    /// assert_eq!(report.findings().next().unwrap().amount(), 100 * 256);
    /// ```
    pub fn amount(&self) -> u64 {
        self.found.amount
    }

    /// The iteration by which a cache had stopped growing.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let mut recent = std::collections::VecDeque::with_capacity(101);
    /// let report = heaplens::check(|| {
    ///     recent.push_front(vec![0u8; 256]);
    ///     recent.truncate(100);
    /// });
    /// assert!(report.findings().next().unwrap().levelled_off_at() >= Some(100));
    /// ```
    pub fn levelled_off_at(&self) -> Option<u64> {
        self.found.levelled_off_at
    }

    /// Whether nothing refers to the blocks any more. `None` without the heap graph.
    ///
    /// ```
    /// # if !with_tracker::HAS_REFERENCES { return; }
    /// let report = heaplens::check(|| std::mem::forget(vec![0u8; 100]));
    /// assert_eq!(report.findings().next().unwrap().is_lost(), Some(true));
    /// ```
    pub fn is_lost(&self) -> Option<bool> {
        self.found.lost
    }

    /// The type of the blocks that make up most of it, or of the root of lost ones, if it is known.
    ///
    /// ```
    /// # if !with_tracker::HAS_REFERENCES { return; }
    /// let report = heaplens::check(|| std::mem::forget(format!("{:>100}", 1)));
    /// assert_eq!(report.findings().next().unwrap().type_name(), Some("String"));
    /// ```
    pub fn type_name(&self) -> Option<&'a str> {
        self.found.type_name.as_deref()
    }

    /// False if that type is a guess, or unknown.
    ///
    /// ```
    /// # use with_tracker as _;
    /// // No pointer is left to confirm what the block was allocated as.
    /// let report = heaplens::check(|| std::mem::forget(format!("{:>100}", 1)));
    /// assert!(!report.findings().next().unwrap().is_type_certain());
    /// ```
    pub fn is_type_certain(&self) -> bool {
        self.found.is_type_certain
    }

    /// Who holds the blocks, if that is known: one typical path, which stands for them all.
    ///
    /// ```
    /// # if !with_tracker::HAS_REFERENCES { return; }
    /// static LOG: std::sync::Mutex<Vec<String>> = std::sync::Mutex::new(Vec::new());
    ///
    /// let check = heaplens::Check::new().max_iterations(1000);
    /// let report = check.run(|| LOG.lock().unwrap().push("x".repeat(100)));
    /// let path = report.findings().next().unwrap().path_to_root().unwrap();
    /// assert!(path.to_string().contains("LOG"));
    /// ```
    pub fn path_to_root(&self) -> Option<RootPath> {
        Some(RootPath(paths::HeldBlocks {
            path: self.found.path_to_root.clone()?,
            usage: Usage {
                bytes: self.found.amount,
                blocks: self.found.blocks,
            },
        }))
    }

    /// The async tasks that retain it, if any do.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let report = heaplens::check(|| std::mem::forget(vec![0u8; 100]));
    /// assert!(report.findings().next().unwrap().tasks().is_none());
    /// ```
    pub fn tasks(&self) -> Option<TaskGroup<'a>> {
        Some(TaskGroup(&self.found.tasks.as_ref()?.group))
    }

    /// The unused capacity of what holds it, and the parts of buffers that no slice covers, if they are
    /// over a quarter of that memory. Only a check looks for them.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let report = heaplens::check(|| std::mem::forget(vec![0u8; 100]));
    /// assert_eq!(report.findings().next().unwrap().unused_bytes(), None);
    /// ```
    pub fn unused_bytes(&self) -> Option<u64> {
        Some(self.found.unused.as_ref()?.bytes)
    }

    /// The stack that allocated it, innermost call first. Only heaps have stacks.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let mut recent = std::collections::VecDeque::with_capacity(101);
    /// let report = heaplens::check(|| {
    ///     recent.push_front(vec![0u8; 256]);
    ///     recent.truncate(100);
    /// });
    /// let frames = report.findings().next().unwrap().frames();
    /// assert!(frames.flat_map(|frame| frame.function()).any(|name| name.contains("from_elem")));
    /// ```
    pub fn frames(&self) -> impl Iterator<Item = Frame<'a>> + Clone + use<'a> {
        let stack = self.report.table().zip(self.found.stack).into_iter();
        stack.flat_map(|(table, stack)| Frame::of_stack(table, stack))
    }
}

impl_debug!(Finding<'_>: verdict, resource, per_iteration, amount);
