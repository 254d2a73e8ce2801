//! The levels of the process's counters, less what Rust's heap and heaplens account for.

use heaplens_analysis::trend::history::COUNTERS;
use heaplens_inspect::capture::ThreadTreeUsage;
use heaplens_inspect::os::malloc::{self, Backing};
use heaplens_inspect::os::resources::{self, ProcessUsage};
use heaplens_recorder::record;

use crate::Resource;

/// What an allocator that sits on `malloc` may add to each block.
const MAX_HEADER_BYTES: u64 = 64;
/// Changes of `COUNTERS` up to this size are noise: a few of Rust's chunks can only be estimated.
const MAX_NOISE: [i64; 4] = [0, 0, 256, 0];

/// The system's figures at one moment.
#[derive(Clone, Copy)]
pub(super) struct SystemFigures {
    pub process: ProcessUsage,
    recorder_bytes: u64,
    program_break: u64,
}

impl SystemFigures {
    pub fn now() -> Self {
        let read = || Self {
            program_break: malloc::program_break(),
            process: resources::usage(),
            recorder_bytes: record::own_bytes(),
        };
        // Reading allocates, which can move the break away from the address space that was read.
        let is_consistent = |figures: &Self| figures.program_break == malloc::program_break();
        Some(read()).filter(is_consistent).unwrap_or_else(read)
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
    /// These are peaks. Allocators rarely hand address space back, so if what is subtracted for them
    /// shrank, the difference would pass for growth.
    peak_rust_bytes: u64,
    peak_rust_blocks: u64,
    peak_native_slack: u64,
    /// Of `malloc`'s arenas less the program break, so it changes only with those of other threads.
    peak_other_arenas: i64,
    /// What heaplens's own work has added.
    own_growth: [i64; 4],
    latest: [i64; 4],
}

impl Default for Counters {
    fn default() -> Self {
        Self {
            backing: malloc::backing(),
            peak_rust_bytes: 0,
            peak_rust_blocks: 0,
            peak_native_slack: 0,
            peak_other_arenas: i64::MIN,
            own_growth: [0; 4],
            latest: [0; 4],
        }
    }
}

impl Counters {
    /// The levels of `COUNTERS`, of which only changes mean anything.
    pub fn levels(&mut self, system: SystemFigures, usage: &ThreadTreeUsage) -> [i64; 4] {
        // The main arena does hand address space back, and the break tells exactly how much it has.
        let malloc_mapped = usage.malloc.map_or(0, |malloc| {
            let others = malloc.arenas as i64 - malloc.program_break as i64;
            self.peak_other_arenas = self.peak_other_arenas.max(others);
            (malloc.mapped + system.program_break).saturating_add_signed(self.peak_other_arenas)
        });
        self.peak_rust_bytes = self.peak_rust_bytes.max(usage.chunk_bytes);
        self.peak_native_slack = self.peak_native_slack.max(usage.native_slack_bytes);
        self.peak_rust_blocks = self.peak_rust_blocks.max(usage.process.blocks);

        let headers = self.peak_rust_blocks * MAX_HEADER_BYTES;
        // Besides its blocks, an allocator maps room that it has not handed out yet.
        let (rust_in_malloc, rust_mapped) = match self.backing {
            Backing::Malloc => (usage.chunk_bytes, self.peak_rust_bytes / 2),
            Backing::WithinMalloc => (self.peak_rust_bytes * 2 + headers, self.peak_rust_bytes / 2),
            Backing::Other => (0, self.peak_rust_bytes * 3),
        };
        let explained = malloc_mapped + system.recorder_bytes + rust_mapped;
        let figures = [
            (system.process.threads, 0),
            (system.process.handles, 0),
            (
                usage.malloc.map(|malloc| malloc.in_use),
                rust_in_malloc + usage.native_chunk_bytes + self.peak_native_slack,
            ),
            (system.process.address_space, explained),
        ];
        for (at, (figure, explained)) in figures.into_iter().enumerate() {
            // A figure that cannot be read for a moment, for want of a descriptor, stays as it was.
            if let Some(figure) = figure {
                let level = figure as i64 - explained as i64 - self.own_growth[at];
                if (level - self.latest[at]).abs() > MAX_NOISE[at] {
                    self.latest[at] = level;
                }
            }
        }
        self.latest
    }

    /// Leaves out the memory that was gained between two readings, while only heaplens was at work.
    pub fn discount(&mut self, before: [i64; 4], after: [i64; 4]) {
        for (at, resource) in COUNTERS.into_iter().enumerate() {
            if matches!(resource, Resource::Native | Resource::Mappings) {
                self.own_growth[at] += after[at] - before[at];
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use heaplens_inspect::os::malloc::Statistics;

    use super::*;

    const MB: u64 = 1 << 20;

    /// The levels of a process whose main arena, other arenas and own mappings have these sizes.
    fn levels(counters: &mut Counters, [main, others, mappings]: [u64; 3]) -> [i64; 4] {
        let program_break = 0x5555_0000_0000 + main;
        let system = SystemFigures {
            process: ProcessUsage {
                address_space: Some(100 * MB + main + others + mappings),
                ..ProcessUsage::default()
            },
            recorder_bytes: 0,
            program_break,
        };
        let usage = ThreadTreeUsage {
            malloc: Some(Statistics {
                arenas: main + others,
                program_break,
                ..Statistics::default()
            }),
            ..ThreadTreeUsage::default()
        };
        counters.levels(system, &usage)
    }

    #[test]
    fn a_main_arena_that_is_trimmed_and_grows_again_is_no_mapping() {
        let counters = &mut Counters::default();
        let before = levels(counters, [8 * MB, MB, 0]);
        let trimmed = levels(counters, [3 * MB, MB, 0]);
        counters.discount(before, trimmed);
        assert_eq!(levels(counters, [8 * MB, MB, 0]), before);
        assert_eq!(levels(counters, [9 * MB, 4 * MB, 0]), before);

        let [.., mappings] = levels(counters, [2 * MB, 4 * MB, MB]);
        assert_eq!(mappings - before[3], MB as i64);
    }
}
