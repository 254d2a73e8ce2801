//! A gauge is one place where a process can grow, read from its counters.
//!
//! Totals are no gauges: address space, committed and resident bytes each rise for several causes
//! and miss others.

use heaplens_analysis::model::counters::Counter::*;
use heaplens_analysis::model::counters::Counters;

use super::phrases::Unit;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter)]
pub(super) enum Gauge {
    ThreadCount,
    StackCount,
    StackSpace,
    HandleCount,
    Heap,
    NamedHeaps,
    Native,
    FileSpace,
    AnonymousSpace,
    /// What the allocator keeps but has not handed out.
    Free,
    /// All that the allocator keeps.
    Footprint,
    Unexplained,
    /// Resident or swapped out, without heaplens's own.
    Touched,
    Blocks,
}

const KIB: f64 = 1024.0;

impl Gauge {
    pub fn read(self, counters: &Counters) -> Option<u64> {
        // Without an allocator's figures its large blocks look like any other mapping.
        let knows_allocator = counters.sum(&[NativeBytes, AllocatorInUse]).is_some();
        let is_sampled = counters.get(SampleInterval).is_some();
        match self {
            Self::ThreadCount => counters.get(Threads),
            Self::StackCount => counters.get(Stacks),
            Self::StackSpace => counters.get(StackMapped),
            Self::HandleCount => counters.get(Handles),
            Self::Heap => counters.get(HeapBytes),
            Self::NamedHeaps => counters.get(NamedHeapBytes),
            Self::Native => counters.get(NativeBytes),
            Self::FileSpace => counters.sum(&[FileMapped, CodeMapped]),
            Self::AnonymousSpace => counters.get(AnonymousMapped).filter(|_| knows_allocator),
            Self::Free => counters.get(AllocatorFree),
            Self::Footprint => counters.sum(&[AllocatorInUse, AllocatorFree]),
            // Subtracting a sampled heap would add its noise, and hide what sampling misses.
            Self::Unexplained if is_sampled && counters.get(AllocatorInUse).is_some() => {
                counters.get(AllocatorInUse)
            }
            Self::Unexplained if knows_allocator => counters.get(Unattributed),
            Self::Unexplained => counters
                .sum(&[Unattributed, AnonymousMapped])
                .or(counters.get(Resident)),
            Self::Touched => {
                let resident = counters.get(ProgramResident).or(counters.get(Resident))?;
                Some(resident.saturating_add(counters.get(Swap).unwrap_or(0)))
            }
            Self::Blocks => counters.get(HeapBlocks),
        }
    }

    /// The smallest rise that means anything. The Rust heap is counted exactly; the others move
    /// with caches and page sizes that we cannot see.
    pub fn min_rise(self) -> f64 {
        match self {
            Self::ThreadCount | Self::StackCount | Self::HandleCount | Self::Blocks => 4.0,
            Self::Heap | Self::NamedHeaps => 16.0 * KIB,
            Self::Native | Self::FileSpace | Self::AnonymousSpace | Self::Touched => 128.0 * KIB,
            Self::Free | Self::Footprint | Self::Unexplained => 1024.0 * KIB,
            Self::StackSpace => 4096.0 * KIB,
        }
    }

    /// The standard error of a reading, which is 0 unless the heap is sampled.
    pub fn error(self, counters: &Counters) -> f64 {
        let is_estimate = self == Self::Heap
            || self == Self::Unexplained && counters.get(AllocatorInUse).is_none();
        match (counters.get(SampleInterval), counters.get(HeapBytes)) {
            // The mean size says little about a whole heap's blocks, so all count as small.
            (Some(interval), Some(bytes)) if is_estimate => {
                sampling_error(interval, bytes.max(interval) as f64, f64::INFINITY)
            }
            _ => 0.0,
        }
    }

    pub fn unit(self) -> Unit {
        match self {
            Self::ThreadCount | Self::StackCount => Unit::Threads,
            Self::HandleCount => Unit::Handles,
            _ => Unit::Bytes,
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::ThreadCount => "the number of threads",
            Self::StackCount => "the number of thread stacks",
            Self::StackSpace => "the space of thread stacks",
            Self::HandleCount => "the number of open handles",
            Self::Heap => "the Rust heap",
            Self::NamedHeaps => "what named heaps have handed out",
            Self::Native => "`malloc` memory outside the Rust heap",
            Self::FileSpace => "the space of mapped files",
            Self::AnonymousSpace => "the space of anonymous mappings",
            Self::Free => "the allocator's free space",
            Self::Footprint => "the allocator's footprint",
            Self::Unexplained => "unattributed memory",
            Self::Touched => "resident memory",
            Self::Blocks => "the number of blocks",
        }
    }
}

/// The standard error of so many bytes, in so many blocks of one size, at a mean `interval` between
/// samples. A block well above that is always recorded.
pub(super) fn sampling_error(interval: u64, bytes: f64, blocks: f64) -> f64 {
    let size = (bytes / blocks.max(1.0)).max(1.0);
    (bytes * size / (size / interval as f64).exp_m1()).sqrt()
}
