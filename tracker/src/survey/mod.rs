//! A snapshot block by block, in plain numbers: what the viewer makes a report from.
//!
//! Blocks, roots and labels are numbered as in `model::graph`. A snapshot of a scope has the blocks
//! of the whole process here, and lists only some.

mod references;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use heaplens_analysis::export::listing::short_path;
use heaplens_analysis::export::wording;
use heaplens_analysis::frames::FrameTable;
use heaplens_analysis::generations::Thresholds;
use heaplens_analysis::kinds::{Kinds, Share};
use heaplens_analysis::model::heap::{Block, HeapState};
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::model::types::Types;
use heaplens_analysis::origin::{Origin, file_name};
use heaplens_analysis::snapshot::SiteList;
use heaplens_analysis::trim;

pub use self::references::{LinkFacts, References};
use crate::{Misuse, Snapshot};

/// What a snapshot says about itself.
pub struct About {
    /// Equal only within one run of one process.
    pub run: u64,
    /// Its place among the snapshots of its run, from 0.
    pub epoch: u32,
    /// The id of its process.
    pub process_id: u32,
    /// When it was taken.
    pub time: SystemTime,
    /// How long the process had run.
    pub uptime: Duration,
    /// The executable's file name.
    pub program: Option<String>,
    /// The executable's build id. It may be empty.
    pub build_id: Vec<u8>,
    /// Which blocks it lists, in words.
    pub coverage: String,
    /// Why blocks or references may be missing.
    pub doubts: Vec<String>,
    /// How to get more names or types.
    pub advice: Option<String>,
    /// Whether an unreachable block is certainly lost.
    pub proves_loss: bool,
}

/// One source frame, or a gap.
pub struct FrameFacts<'a> {
    /// The function, or what stands for it.
    pub name: String,
    /// As the compiler recorded it.
    pub file: Option<&'a str>,
    /// The same without the folder of the project, the dependencies or the standard library.
    pub short_file: Option<&'a str>,
    /// From 1.
    pub line: Option<u32>,
    /// Whether it is the user's code.
    pub is_own: bool,
}

/// The frames of a stack as indexes into [`Survey::frames`], innermost first.
pub struct StackFacts {
    /// Every frame.
    pub all: Vec<usize>,
    /// The user's; where there are none, those closest to being the user's.
    pub own: Vec<usize>,
    /// What the innermost of `own` called to allocate.
    pub call: Option<usize>,
}

/// One block.
#[derive(Clone, Copy)]
pub struct BlockFacts {
    /// Whether it counts in the snapshot, and is not there only for the paths through it.
    pub is_listed: bool,
    /// Where it was.
    pub address: u64,
    /// As requested.
    pub size: u64,
    /// The bytes that it stands for: its size, unless it was sampled.
    pub bytes: u64,
    /// The same in blocks.
    pub blocks: u64,
    /// As in [`Survey::stacks`].
    pub stack: u32,
    /// Index into [`Survey::owners`].
    pub owner: u32,
    /// Index into [`Survey::kinds`].
    pub kind: u32,
    /// The same, by what its stack alone says.
    pub kind_by_stack: u32,
    /// Whether `kind` is a guessed type.
    pub is_guess: bool,
    /// Index into [`Snapshot::generations`].
    pub generation: u8,
    /// In milliseconds.
    pub age: u64,
    /// How many earlier snapshots it was in.
    pub survived: u32,
}

/// Who allocated some blocks.
pub struct OwnerFacts<'a> {
    /// 0 if it is unknown.
    pub thread_id: u64,
    /// Its name in the operating system.
    pub thread_name: Option<&'a str>,
    /// The innermost named scope.
    pub scope: Option<&'a str>,
}

/// A snapshot, opened for reading every block.
pub struct Survey<'a> {
    snapshot: &'a Snapshot,
    heap: &'a HeapState,
    listed: &'a [bool],
    types: &'a Types,
    kinds: &'a Kinds,
    /// Where memory was traced, and `kinds` has more than stacks say.
    kinds_by_stack: Option<Kinds>,
    frames: &'a FrameTable,
    thresholds: Thresholds,
}

impl<'a> Survey<'a> {
    /// Works out the types and names of all blocks.
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let (whole, types) = (snapshot.0.behind(), snapshot.0.block_types());
        let kinds_by_stack = snapshot.has_references().then(|| {
            let mut shares = Share::all(whole.state(), &[], &[]);
            for share in &mut shares {
                share.block_type = types.of_stack(share.stack);
            }
            Kinds::new(types, &shares, |stacks| whole.name(stacks))
        });
        Self {
            snapshot,
            heap: whole.state(),
            listed: snapshot.0.view().map_or(&[], |view| view.listed),
            types,
            kinds: snapshot.0.kinds(),
            kinds_by_stack,
            frames: whole.frames(SiteList::All),
            thresholds: Thresholds::at(whole.state().moment),
        }
    }

    /// As `About::run`.
    pub fn run_of(snapshot: &Snapshot) -> u64 {
        snapshot.0.state().moment.run
    }

    /// When a snapshot was taken. This works nothing out.
    pub fn time_of(snapshot: &Snapshot) -> SystemTime {
        snapshot.0.state().moment.time
    }

    /// As [`FrameFacts::short_file`].
    pub fn short_file<'f>(file: &'f str, folder: Option<&Path>) -> &'f str {
        short_path(file, folder)
    }

    /// The frame to blame for a misuse of one of the snapshot's heaps, on one line.
    pub fn blamed(&self, misuse: Misuse) -> Option<String> {
        let frames: Vec<_> = self.frames.frames(misuse.stack()).collect();
        let frame = frames[trim::own_frame(&frames)?];
        let file = frame
            .source
            .file
            .as_deref()
            .and_then(|it| it.rsplit(['/', '\\']).next());
        Some(match file.zip(frame.source.line) {
            Some((file, line)) => format!("{} ({file}:{line})", frame.label()),
            None => frame.label().into_owned(),
        })
    }

    /// What the snapshot says about itself.
    pub fn about(&self) -> About {
        let moment = self.heap.moment;
        let program = self.heap.stacks.modules.iter().find(|it| it.is_executable);
        About {
            run: moment.run,
            epoch: moment.epoch,
            process_id: moment.process_id,
            time: moment.time,
            uptime: moment.uptime,
            program: program.map(file_name),
            build_id: program.map(|it| it.build_id.clone()).unwrap_or_default(),
            coverage: wording::coverage(self.snapshot.0.overview()),
            doubts: self.snapshot.0.doubts(),
            advice: self.frames.advice.clone().or(self.types.advice.clone()),
            proves_loss: self.snapshot.0.proves_loss(),
        }
    }

    /// The frames of all stacks. Paths below `folder` are shortened.
    pub fn frames(&self, folder: Option<&Path>) -> impl Iterator<Item = FrameFacts<'a>> {
        self.frames.all().iter().map(move |frame| {
            let file = frame.source.file.as_deref();
            FrameFacts {
                name: frame.label().into_owned(),
                file,
                short_file: file.map(|file| short_path(file, folder)),
                line: frame.source.line,
                is_own: frame.origin == Origin::User,
            }
        })
    }

    /// Every stack that has allocated: its number, which lasts for the run, and the bytes that it
    /// ever allocated in the heaps that the snapshot covers.
    pub fn stacks(&self) -> impl Iterator<Item = (u32, u64)> + use<'a> {
        let (heap, sites) = (self.heap, self.snapshot.0.behind().all_site_usage().iter());
        let (heaps, choice) = (
            &self.heap.stacks.heaps,
            self.snapshot.0.overview().coverage.heap,
        );
        sites.map(move |site| {
            let is_covered = choice.is_none_or(|it| heaps.is_chosen(heaps.id_of(site.stack), it));
            (
                site.stack.0,
                if is_covered {
                    heaplens_analysis::usage::ever_allocated(&heap.stacks, site.stack).bytes
                } else {
                    0
                },
            )
        })
    }

    /// The frames of one of [`stacks`](Self::stacks).
    pub fn stack(&self, stack: u32) -> StackFacts {
        let frames: Vec<_> = self.frames.frames(StackId(stack)).collect();
        let innermost = trim::own_frame(&frames);
        let best = innermost.map_or(Origin::Gap, |at| frames[at].origin);
        let own = frames.iter().filter(|frame| frame.origin == best);
        let call = innermost.and_then(|at| trim::call_made_by(&frames, at));
        StackFacts {
            all: frames.iter().map(|frame| frame.id).collect(),
            own: own.map(|frame| frame.id).collect(),
            call: call.map(|frame| frame.id),
        }
    }

    /// The name of each type, or of the site that stands for it, and whether it is a type's.
    pub fn kinds(&self) -> impl Iterator<Item = (Arc<str>, bool)> {
        let lists = std::iter::once(self.kinds).chain(&self.kinds_by_stack);
        lists.flat_map(|kinds| {
            (0..kinds.count() as u32).map(|kind| (kinds.name(kind), kinds.is_type(kind)))
        })
    }

    /// Each thread in each scope.
    pub fn owners(&self) -> impl Iterator<Item = OwnerFacts<'a>> + use<'a> {
        let heap = self.heap;
        heap.owners.iter().map(|owner| {
            let thread = heap.threads.binary_search_by_key(&owner.thread, |it| it.id);
            OwnerFacts {
                thread_id: owner.thread,
                thread_name: thread.ok().and_then(|at| heap.threads[at].name.as_deref()),
                scope: heap.scope_name(owner.scope),
            }
        })
    }

    /// The numbers of its blocks. Those of its roots follow.
    pub fn blocks(&self) -> Range<u32> {
        0..self.heap.blocks.len() as u32
    }

    /// One of [`blocks`](Self::blocks).
    pub fn block(&self, index: u32) -> BlockFacts {
        let block = &self.heap.blocks[index as usize];
        let block_type = self.types.of_block(index as usize, block);
        let kind = self.kinds.of(block_type, block.stack);
        let by_stack = |kinds: &Kinds| {
            self.kinds.count() as u32 + kinds.of(self.types.of_stack(block.stack), block.stack)
        };
        let (bytes, blocks) = self.heap.estimate(block);
        BlockFacts {
            bytes,
            blocks,
            is_listed: self.listed.is_empty() || self.listed[index as usize],
            address: block.address,
            size: block.size,
            stack: block.stack.0,
            owner: block.owner,
            kind,
            kind_by_stack: self.kinds_by_stack.as_ref().map_or(kind, by_stack),
            is_guess: self.kinds.is_type(kind) && !block_type.is_certain(),
            generation: self.thresholds.generation(block) as u8,
            age: u64::from(block.age_ticks) * Block::AGE_TICK.as_millis() as u64,
            survived: self.heap.moment.epoch.saturating_sub(block.epoch),
        }
    }

    /// The start of a block's value, if contents were captured.
    pub fn preview(&self, block: u32) -> Option<&'a str> {
        self.types.preview(block as usize)
    }

    /// Whether contents were captured.
    pub fn has_previews(&self) -> bool {
        !self.types.previews.is_empty()
    }

    /// Who refers to whom, if that was captured.
    pub fn references(&self) -> Option<References<'a>> {
        Some(References {
            view: self.snapshot.0.view()?,
            retention: self.snapshot.0.retention()?,
        })
    }
}
