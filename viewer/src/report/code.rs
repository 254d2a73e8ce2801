//! The stacks of all snapshots, by name, as two trees: one of every frame and one of the user's.

use std::collections::{BTreeMap, HashMap};
use std::env;
use std::path::PathBuf;

use heaplens_analysis::blame;
use heaplens_analysis::export::listing::short_path;
use heaplens_analysis::frames::{FrameTable, NamedFrame};
use heaplens_analysis::indexed::Indexed;
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::origin::Origin;
use heaplens_analysis::snapshot::{SiteList, SnapshotData};
use itertools::Itertools;
use serde::Serialize;

use super::packed::{Packed, PackedTable, columns, optional};
use super::source::{Excerpt, Excerpts};

columns! { FrameColumn: Name, File, Line, IsOwn }
columns! { CallColumn: Back, Frame }
columns! { StackColumn: All, Own, Call }

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct CodeData {
    words: Packed<Vec<String>>,
    frames: PackedTable<FrameColumn>,
    all: PackedTable<CallColumn>,
    own: PackedTable<CallColumn>,
    stacks: PackedTable<StackColumn>,
    excerpts: Option<Packed<BTreeMap<u32, Excerpt>>>,
}

/// Each entry is a caller and a frame. Node 0 is above all, so entry `i` is node `i + 1`.
#[derive(Default)]
struct CallTree(Indexed<(u32, u32)>);

impl CallTree {
    fn node(&mut self, innermost_first: &[&NamedFrame], numbers: &[u32]) -> u32 {
        let frames = innermost_first.iter().rev();
        frames.fold(0, |caller, frame| {
            self.0.intern(&(caller, numbers[frame.id])) + 1
        })
    }

    /// A node says how far back its caller is. That is mostly 1, which compresses well.
    fn table(&self) -> PackedTable<CallColumn> {
        let nodes = (1..).zip(&self.0.values);
        let rows = nodes.map(|(node, &(caller, frame))| [node - caller, frame]);
        PackedTable::new(CallColumn::ALL, std::iter::once([0, 0]).chain(rows))
    }
}

#[derive(Default)]
pub struct Code {
    /// Paths below it are shortened.
    folder: Option<PathBuf>,
    words: Indexed<String>,
    /// Rows of `FrameColumn`.
    frames: Indexed<[u32; 4]>,
    all: CallTree,
    own: CallTree,
    /// Rows of `StackColumn`.
    stacks: Indexed<[u32; 3]>,
    excerpts: Option<Excerpts>,
    /// The run that `numbers` is valid for, and the advice that says which names it lacked.
    numbered_for: (u64, Option<String>),
    /// The report's number for each stack of the latest snapshot.
    numbers: HashMap<StackId, u32>,
}

impl Code {
    pub fn new(with_source: bool) -> Self {
        Self {
            folder: env::current_dir().ok(),
            excerpts: with_source.then(Excerpts::default),
            ..Self::default()
        }
    }

    /// Adds a snapshot's stacks, and returns the report's number for each.
    pub fn add(&mut self, snapshot: &SnapshotData) -> &HashMap<StackId, u32> {
        let whole = snapshot.whole();
        let naming = (whole.state().moment.run, advice(whole).map(str::to_owned));
        if self.numbered_for != naming {
            self.numbered_for = naming;
            self.numbers.clear();
        }
        let table = whole.frames(SiteList::All);
        let number = |frame| self.add_frame(frame);
        let frames: Vec<_> = table.all().iter().map(number).collect();
        // In the order of their first allocation, which keeps related stacks together.
        let stacks = whole.all_site_usage().iter().map(|site| site.stack);
        let new = stacks.filter(|stack| !self.numbers.contains_key(stack));
        for stack in new.sorted_unstable() {
            let number = self.add_stack(table, stack, &frames);
            self.numbers.insert(stack, number);
        }
        &self.numbers
    }

    fn add_frame(&mut self, frame: &NamedFrame) -> u32 {
        let (file, line) = (frame.source.file.as_deref(), frame.source.line);
        let is_own = frame.origin == Origin::User;
        let name = self.words.intern(&*frame.label());
        let short_file = file.map(|file| short_path(file, self.folder.as_deref()));
        let short_file = optional(short_file.map(|file| self.words.intern(file)));
        let row = [name, short_file, line.unwrap_or(0), is_own.into()];
        let number = self.frames.intern(&row);
        if is_own && let (Some(excerpts), Some(file), Some(line)) = (&mut self.excerpts, file, line)
        {
            excerpts.add(number, file, line);
        }
        number
    }

    /// `numbers` is indexed by frame of `table`.
    fn add_stack(&mut self, table: &FrameTable, stack: StackId, numbers: &[u32]) -> u32 {
        let mut frames: Vec<_> = table.frames(stack).collect();
        let all = self.all.node(&frames, numbers);
        let blamed = blame::blamed_frame(&frames);
        let call = blamed.and_then(|at| blame::call_made_by(&frames, at));
        // A stack with no frame of the user's keeps those that come closest.
        let best = blamed.map_or(Origin::Gap, |at| frames[at].origin);
        frames.retain(|frame| frame.origin == best);
        let own = self.own.node(&frames, numbers);
        self.stacks
            .intern(&[all, own, optional(call.map(|frame| numbers[frame.id]))])
    }

    pub fn finish(self) -> CodeData {
        CodeData {
            words: Packed::of(&self.words.values),
            frames: PackedTable::new(FrameColumn::ALL, self.frames.values),
            all: self.all.table(),
            own: self.own.table(),
            stacks: PackedTable::new(StackColumn::ALL, self.stacks.values),
            excerpts: self.excerpts.map(|all| Packed::of(&all.by_frame)),
        }
    }
}

/// How to get the names or the types that a snapshot lacks.
pub fn advice(snapshot: &SnapshotData) -> Option<&str> {
    let for_names = snapshot.whole().frames(SiteList::All).advice.as_deref();
    for_names.or(snapshot.block_types().advice.as_deref())
}
