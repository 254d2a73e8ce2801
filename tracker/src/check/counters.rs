//! The levels of what has no owner, less what Rust's heap and heaplens account for.

use heaplens_analysis::trend::history::COUNTERS;
use heaplens_inspect::capture::ThreadTreeUsage;
use heaplens_inspect::os::malloc::{self, Backing};
use heaplens_inspect::os::resources::{self, Reading};
use heaplens_recorder::record;

use crate::Resource;

/// What an allocator that sits on `malloc` may add to each block.
const MAX_HEADER_BYTES: u64 = 64;
/// Changes of `COUNTERS` up to this size are noise: a few of Rust's chunks can only be estimated.
const SLACK: [i64; 4] = [0, 0, 256, 0];

/// The system's figures at one moment.
#[derive(Clone, Copy)]
pub(super) struct Raw {
    pub process: Reading,
    recorder_bytes: u64,
}

impl Raw {
    pub fn now() -> Self {
        Self {
            process: resources::read(),
            recorder_bytes: record::own_bytes(),
        }
    }

    /// Those of `COUNTERS` that this system has.
    pub fn resources(&self) -> impl Iterator<Item = Resource> + use<> {
        let process = self.process;
        let in_use = malloc::statistics().map(|malloc| malloc.in_use);
        let figures = [
            process.threads,
            process.handles,
            in_use,
            process.address_space,
        ];
        let known = COUNTERS.into_iter().zip(figures);
        known.filter_map(|(resource, figure)| figure.map(|_| resource))
    }
}

pub(super) struct Counters {
    pub backing: Backing,
    /// The highest so far. Allocators rarely hand address space back, and what is allowed for
    /// them must not shrink either: the difference would pass for growth.
    most_arena_bytes: u64,
    most_rust_bytes: u64,
    most_rust_blocks: u64,
    most_native_slack: u64,
    /// What heaplens's own work has added.
    ours: [i64; 4],
    latest: [i64; 4],
}

impl Counters {
    pub fn new() -> Self {
        Self {
            backing: malloc::backing(),
            most_arena_bytes: 0,
            most_rust_bytes: 0,
            most_rust_blocks: 0,
            most_native_slack: 0,
            ours: [0; 4],
            latest: [0; 4],
        }
    }

    /// The levels of `COUNTERS`, of which only changes mean anything.
    pub fn levels(&mut self, raw: Raw, usage: &ThreadTreeUsage) -> [i64; 4] {
        let malloc = usage.malloc.unwrap_or_default();
        self.most_arena_bytes = self.most_arena_bytes.max(malloc.arenas);
        self.most_rust_bytes = self.most_rust_bytes.max(usage.chunk_bytes);
        self.most_native_slack = self.most_native_slack.max(usage.native_slack_bytes);
        self.most_rust_blocks = self.most_rust_blocks.max(usage.process.blocks);

        let headers = self.most_rust_blocks * MAX_HEADER_BYTES;
        // Besides its blocks, an allocator maps room that it has not handed out yet.
        let (rust_in_malloc, rust_mapped) = match self.backing {
            Backing::Malloc => (usage.chunk_bytes, self.most_rust_bytes / 2),
            Backing::WithinMalloc => (self.most_rust_bytes * 2 + headers, self.most_rust_bytes / 2),
            Backing::Other => (0, self.most_rust_bytes * 3),
        };
        let explained = malloc.mapped + self.most_arena_bytes + raw.recorder_bytes + rust_mapped;
        let figures = [
            (raw.process.threads, 0),
            (raw.process.handles, 0),
            (
                usage.malloc.map(|it| it.in_use),
                rust_in_malloc + usage.native_chunk_bytes + self.most_native_slack,
            ),
            (raw.process.address_space, explained),
        ];
        for (at, (figure, explained)) in figures.into_iter().enumerate() {
            // A figure that cannot be read for a moment, for want of a descriptor, stays as it was.
            if let Some(figure) = figure {
                let level = figure as i64 - explained as i64 - self.ours[at];
                if (level - self.latest[at]).abs() > SLACK[at] {
                    self.latest[at] = level;
                }
            }
        }
        self.latest
    }

    /// Leaves out what memory was gained between two levels, while only heaplens was at work.
    pub fn discount(&mut self, before: [i64; 4], after: [i64; 4]) {
        for (at, resource) in COUNTERS.into_iter().enumerate() {
            if matches!(resource, Resource::Native | Resource::Mappings) {
                self.ours[at] += after[at] - before[at];
            }
        }
    }
}
