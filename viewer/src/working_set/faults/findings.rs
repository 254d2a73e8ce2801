//! Names the stacks, and settles the targets that only names can tell.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::sync::Arc;

use heaplens_analysis::blame::blamed_frame;
use heaplens_analysis::export::listing::Merger;
use heaplens_analysis::export::style::Style;
use heaplens_analysis::figures::counted;
use heaplens_analysis::frames::{FrameTable, NamedFrame};
use heaplens_analysis::model::names::SourceFrame;
use heaplens_analysis::model::stacks::{Location, StackId};
use heaplens_analysis::origin::{MALLOC_FAMILY, Origin};
use heaplens_common::own_code::within_own_crate;
use heaplens_inspect::debuginfo::names_from_files;

use super::collector::{Collector, FaultTally, Key};
use super::space::Target;
use crate::fault_profile::{Faults, Guessed, TargetKind};

/// Stands for every stack of the tracker's. No code is at this address.
const TRACKER: Location = Location::Code {
    module: None,
    address: 0,
};
/// The parts of the recorder that only pass a call on to the program's allocator.
const FORWARDING: [&str; 5] = [
    "record::tracker::",
    "record::native::",
    "record::local::in_allocator",
    "os::linux::glibc::",
    "marks::",
];

pub struct Totals {
    /// By `getrusage`.
    pub counted: Faults,
    pub lost: Faults,
    pub includes_kernel: bool,
}

/// The figures of one row.
#[derive(Clone, Copy, Default)]
pub struct Count {
    pub faults: Faults,
    pub guessed: Guessed,
}

impl AddAssign for Count {
    fn add_assign(&mut self, other: Self) {
        self.faults += other.faults;
        self.guessed.callers += other.guessed.callers;
        self.guessed.line += other.guessed.line;
    }
}

pub struct Findings {
    pub program: String,
    pub frames: FrameTable,
    /// Most faults first, as is the next.
    pub stacks: Vec<(StackId, Count)>,
    pub targets: Vec<(Target, Count)>,
    pub total: Faults,
    pub sampled: Faults,
    pub lost: Faults,
    pub unseen: Faults,
    pub guessed_stacks: u64,
    pub cut_stacks: u64,
    pub notes: Vec<String>,
}

impl Findings {
    pub fn new(program: &str, mut collector: Collector, totals: Totals) -> Self {
        let tally = collector.finish();
        let (mut tree, has_tracker) = (collector.stacks, collector.log.is_used());
        let tracker = tree.add(&[TRACKER]);
        // A site is the same whether or not its outermost callers are known.
        let mut as_site = BTreeMap::new();
        for &Key { stack, .. } in tally.faults.keys() {
            let mut locations = tree.locations(stack);
            locations.pop_if(|last| *last == Location::Gap);
            as_site.insert(stack, tree.add(&locations));
        }
        let mut wanted: Vec<_> = as_site
            .iter()
            .flat_map(|(&stack, &site)| [stack, site])
            .collect();
        let keys = tally.faults.keys();
        wanted.extend(keys.flat_map(|key| [key.known, key.target.site]).flatten());
        wanted.push(tracker);
        let all = Arc::new(tree.into_stacks(collector.modules));
        let mut names = names_from_files(&all, &wanted);
        let label = SourceFrame {
            function: Some("[heaplens itself]".into()),
            ..SourceFrame::default()
        };
        names.frames.insert(TRACKER, [label].into());
        let frames = FrameTable::new(&all, &names, &wanted);

        let (mut stacks, mut targets) = (BTreeMap::new(), BTreeMap::new());
        let mut sum = Count::default();
        for (key, &faults) in &tally.faults {
            let calls: Vec<_> = frames.frames_with_allocators(key.stack).collect();
            let target = settled(&key.target, &calls, as_site[&key.stack]);
            let (stack, guessed) = match target.kind {
                TargetKind::Heaplens => (tracker, Guessed::default()),
                _ => (key.stack, guessed(key, faults, &frames)),
            };
            let mut count = Count { faults, guessed };
            *stacks.entry(stack).or_default() += count;
            sum += count;
            // The site of a logged block owes nothing to the stack of the fault.
            if target.site.is_none() || key.target.site.is_some() {
                count.guessed = Guessed::default();
            }
            *targets.entry(target).or_default() += count;
        }
        let (sampled, guessed_stacks) = (sum.faults, sum.guessed.callers);
        let mut total = sampled;
        total += totals.lost;
        let unseen = Faults {
            minor: totals.counted.minor.saturating_sub(total.minor),
            major: totals.counted.major.saturating_sub(total.major),
        };
        total += unseen;
        let mut notes = notes(&tally, &totals, guessed_stacks, unseen, total, has_tracker);
        notes.extend(frames.advice.clone());
        Self {
            program: program.to_owned(),
            stacks: most_first(stacks),
            targets: most_first(with_sites_merged(targets, &frames)),
            frames,
            total,
            sampled,
            lost: totals.lost,
            unseen,
            guessed_stacks,
            cut_stacks: tally.cut_stacks,
            notes,
        }
    }
}

/// The frame to blame is the innermost of the user's, so it is certain if one of those is known.
fn guessed(key: &Key, faults: Faults, frames: &FrameTable) -> Guessed {
    let Some(known) = key.known else {
        return Guessed::default();
    };
    let has_line = (frames.frames(known)).any(|frame| frame.origin == Origin::User);
    Guessed {
        callers: faults.sum(),
        line: if has_line { 0 } else { faults.sum() },
    }
}

/// What a fault touched, given its `calls`, innermost first, which are those of `stack`.
fn settled(target: &Target, calls: &[&NamedFrame], stack: StackId) -> Target {
    let own = blamed_frame(calls).filter(|&at| calls[at].origin == Origin::User);
    let callees = &calls[..own.unwrap_or(calls.len())];
    let functions = || {
        callees
            .iter()
            .filter_map(|frame| Some((frame.origin, frame.source.function.as_deref()?)))
    };
    let is_trackers = |path: &str| !FORWARDING.iter().any(|start| path.starts_with(start));
    if functions().any(|(_, name)| within_own_crate(name).is_some_and(is_trackers)) {
        return Target::of(TargetKind::Heaplens);
    }
    let is_in = |is_wanted: fn(&str) -> bool| {
        functions().any(|(origin, name)| origin == Origin::Runtime && is_wanted(name))
    };
    let is_unplaced = target.is_anonymous() || *target == Target::of(TargetKind::Heap);
    let has_caller = calls.iter().any(|frame| frame.origin > Origin::Runtime);
    match target.site {
        // The tracker gives no stack for a block of its own, or of `untracked`.
        Some(StackId::EMPTY) => Target::of(TargetKind::Heap),
        _ if !is_unplaced => target.clone(),
        // The allocator writes headers and zeros into fresh pages before the block is logged.
        _ if is_in(allocates) && has_caller => Target::block(stack),
        _ if is_in(allocates) => Target::of(TargetKind::Heap),
        _ if is_in(|name| name.contains("pthread_create")) => Target::of(TargetKind::Stack),
        _ => target.clone(),
    }
}

fn allocates(function: &str) -> bool {
    let name = function.rsplit("::").next().unwrap_or_default();
    let name = ["__GI_", "__libc_", "__rust_", "__rdl_", "__rg_"]
        .iter()
        .fold(name, |name, prefix| name.trim_start_matches(prefix));
    MALLOC_FAMILY.contains(&name) || matches!(name, "alloc" | "alloc_zeroed")
}

/// Sites that read the same are one: the tracker's stack for a block, and that of a fault inside
/// its allocation, differ in the allocator's frames.
fn with_sites_merged(
    targets: BTreeMap<Target, Count>,
    frames: &FrameTable,
) -> BTreeMap<Target, Count> {
    let (style, mut merged) = (Style::plain(), BTreeMap::new());
    let mut merger = Merger::<Option<StackId>>::new(&style);
    let numbered = merger.number(frames);
    for (mut target, count) in most_first(targets) {
        target.site = target
            .site
            .map(|site| *merger.row(&numbered, site).get_or_insert(site));
        *merged.entry(target).or_default() += count;
    }
    merged
}

pub fn most_first<T>(rows: impl IntoIterator<Item = (T, Count)>) -> Vec<(T, Count)> {
    let mut rows: Vec<_> = rows.into_iter().collect();
    rows.sort_by_key(|(_, count)| Reverse(count.faults.sum()));
    rows
}

fn notes(
    tally: &FaultTally,
    totals: &Totals,
    guessed_stacks: u64,
    unseen: Faults,
    total: Faults,
    has_tracker: bool,
) -> Vec<String> {
    const MORE_ROOM: &str = "a higher `ulimit -l` allows larger buffers";
    let mut notes = Vec::new();
    if totals.lost.sum() > 0 {
        let lost = counted(totals.lost.sum(), "fault");
        notes.push(format!(
            "the lists lack {lost} whose samples were lost, and may misplace later ones: {MORE_ROOM}"
        ));
    }
    if guessed_stacks > 0 {
        let guessed = counted(guessed_stacks, "fault");
        notes.push(format!(
            "{guessed} came too fast for whole stacks, so their outer callers are a guess, from \
             another fault with the same instruction, stack pointer and target"
        ));
    }
    if tally.cut_stacks > 0 {
        let cut = counted(tally.cut_stacks, "fault");
        notes.push(format!("the outer callers of {cut} were lost: {MORE_ROOM}"));
    }
    // Starting a program always takes a few.
    if unseen.sum() > (total.sum() / 50).max(20) {
        notes.push(if totals.includes_kernel {
            "the kernel reports no event for pages that it faults in at once, as for MAP_POPULATE \
             and mlock"
                .into()
        } else {
            "faults inside system calls, as when `read` fills a new buffer, are not sampled: run \
             `sudo sysctl kernel.perf_event_paranoid=1` to see them"
                .into()
        });
    }
    if !has_tracker {
        notes.push(
            "the program has no tracker, so most large blocks count as other mappings, without \
             their sites"
                .into(),
        );
    }
    notes
}
