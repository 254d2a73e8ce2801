//! The places where growth can be, each with its own curve. Totals are not among them: on Linux
//! address space, committed and resident bytes each rise for several causes and miss others.

use heaplens_analysis::model::counters::Counter::*;
use heaplens_analysis::model::counters::Counters;
use heaplens_analysis::model::timeline::{Sample, SnapshotEvent};
use heaplens_analysis::trend::curve::{Growth, JUDGED};
use heaplens_analysis::trend::robust::level_at;

use super::course::{Course, MIN_SAMPLES, Shape};
use super::series::{Series, follows_at_once, mean, milliseconds};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    Free,
    Footprint,
    Unexplained,
    /// Resident or swapped out, without heaplens's own.
    Touched,
    Blocks,
}

const KIB: f64 = 1024.0;
/// What the cache of one thread holds at the most, from glibc 2.43 on. Before that it is under half.
const THREAD_CACHE: f64 = 544.0 * KIB;

impl Gauge {
    const ALL: [Self; 14] = [
        Self::ThreadCount,
        Self::StackCount,
        Self::StackSpace,
        Self::HandleCount,
        Self::Heap,
        Self::NamedHeaps,
        Self::Native,
        Self::FileSpace,
        Self::AnonymousSpace,
        Self::Free,
        Self::Footprint,
        Self::Unexplained,
        Self::Touched,
        Self::Blocks,
    ];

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
            // Less a sampled heap it would be as noisy as that, and hide a leak that sampling misses.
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

    /// Handles that have run out stop growing, and can no longer be counted.
    fn until_its_limit(self, samples: &[Sample]) -> &[Sample] {
        /// The monitor needs a few of them.
        const NEAR_LIMIT: f64 = 0.95;
        let is_near = |it: &Sample| {
            let figures = it.counters.get(Handles).zip(it.counters.get(HandleLimit));
            figures.is_some_and(|(count, limit)| count as f64 >= limit as f64 * NEAR_LIMIT)
        };
        let last_known = samples
            .iter()
            .rposition(|it| it.counters.get(Handles).is_some());
        // Without descriptors nothing is read, so the last count may be well below the limit.
        let end = samples.iter().position(is_near).or(last_known);
        match end.filter(|&it| self == Self::HandleCount && it >= MIN_SAMPLES) {
            Some(end)
                if samples[end + 1..]
                    .iter()
                    .all(|it| is_near(it) || it.counters.get(Handles).is_none()) =>
            {
                &samples[..=end]
            }
            _ => samples,
        }
    }

    /// The smallest rise that means anything. The Rust heap is counted exactly; the others move
    /// with caches and page sizes that we cannot see.
    pub fn least(self) -> f64 {
        match self {
            Self::ThreadCount | Self::StackCount | Self::HandleCount | Self::Blocks => 4.0,
            Self::Heap | Self::NamedHeaps => 16.0 * KIB,
            Self::Native | Self::FileSpace | Self::AnonymousSpace | Self::Touched => 128.0 * KIB,
            Self::Free | Self::Footprint | Self::Unexplained => 1024.0 * KIB,
            Self::StackSpace => 4096.0 * KIB,
        }
    }

    /// The standard error of its figure, which a sampled heap has.
    fn error(self, counters: &Counters) -> f64 {
        let is_estimate = self == Self::Heap
            || self == Self::Unexplained && counters.get(AllocatorInUse).is_none();
        let sampled = counters
            .get(SampleInterval)
            .zip(counters.get(HeapBytes))
            .filter(|_| is_estimate);
        sampled.map_or(0.0, |(interval, bytes)| {
            // The mean of a whole heap says little of its sizes, so all count as small.
            sampling_error(interval, bytes.max(interval) as f64, f64::INFINITY)
        })
    }

    pub fn unit(self) -> &'static str {
        match self {
            Self::ThreadCount | Self::StackCount => "threads",
            Self::HandleCount => "handles",
            _ => "bytes",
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

pub(super) struct Curve {
    pub gauge: Gauge,
    pub series: Series,
    pub course: Course,
    /// Requests per second at each point.
    pub load: Option<Vec<f64>>,
    /// From -1 to 1: how closely the level follows that.
    pub follows_load: Option<f64>,
}

/// The curves of the gauges that a run has.
pub(super) struct Curves {
    all: Vec<Curve>,
    /// The share of the Rust heap's growth that may pass for C code's, since the allocator's
    /// rounding of sizes is estimated for glibc and unknown for others.
    pub rounding: f64,
    pub is_sampled: bool,
}

/// glibc counts the free blocks in each thread's cache as in use. Those fill in fits and starts, so
/// within what they can hold only a rise in most windows counts.
fn may_be_thread_caches(course: &Course, samples: &[Sample]) -> bool {
    let threads = samples
        .iter()
        .filter_map(|it| it.counters.get(Threads))
        .max();
    let is_steady = course
        .growth()
        .is_some_and(|it| !it.is_stepped && it.rises > course.floor.len() * 2 / 3);
    !is_steady && course.rise() as f64 <= threads.unwrap_or(1) as f64 * THREAD_CACHE
}

/// A snapshot maps memory, opens files and allocates much, so the samples that it overlaps say little
/// of the program. `None` if there are none such, or too few others.
pub(super) fn between_snapshots(
    samples: &[Sample],
    snapshots: &[SnapshotEvent],
) -> Option<Vec<Sample>> {
    let mut is_overlapped = vec![false; samples.len()];
    for event in snapshots {
        let first = samples
            .partition_point(|it| it.at <= event.at)
            .saturating_sub(1);
        let end = event.took.map_or(first, |took| {
            samples.partition_point(|it| it.at <= event.at + took)
        });
        is_overlapped[first..end].fill(true);
    }
    let count = is_overlapped.iter().filter(|it| !**it).count();
    let others = samples.iter().zip(is_overlapped).filter(|it| !it.1);
    let others = others.map(|(it, _)| Sample {
        at: it.at,
        counters: it.counters.clone(),
        ..Sample::default()
    });
    (MIN_SAMPLES..samples.len())
        .contains(&count)
        .then(|| others.collect())
}

impl Curves {
    pub fn of(samples: &[Sample], snapshots: &[SnapshotEvent]) -> Self {
        let has = |counter| {
            samples
                .last()
                .is_some_and(|it| it.counters.get(counter).is_some())
        };
        let (is_sampled, has_figures) = (has(SampleInterval), has(AllocatorInUse));
        let undisturbed = between_snapshots(samples, snapshots);
        let curve = |gauge: Gauge| {
            let is_exact = matches!(
                gauge,
                Gauge::Heap | Gauge::NamedHeaps | Gauge::Blocks | Gauge::ThreadCount
            );
            let samples = undisturbed
                .as_deref()
                .filter(|_| !is_exact)
                .unwrap_or(samples);
            let samples = gauge.until_its_limit(samples);
            let series = match gauge {
                // It is then the bytes in use, which leave ours out already.
                Gauge::Unexplained if is_sampled && has_figures => {
                    Series::of(samples, |it| gauge.read(it))
                }
                Gauge::Free | Gauge::Footprint | Gauge::Unexplained => {
                    Series::without_own_frees(samples, |it| gauge.read(it))
                }
                _ => Series::of(samples, |it| gauge.read(it)),
            };
            // A figure that went missing, as `NativeBytes` does at a pause, says nothing of the end.
            if series.0.last()?.at < milliseconds(&samples[samples.len() / 2]) {
                return None;
            }
            let load = series.load(samples);
            let error = mean(
                &samples
                    .iter()
                    .map(|it| gauge.error(&it.counters))
                    .collect::<Vec<_>>(),
            );
            let mut course = Course::of(&series, load.as_deref(), gauge.least(), error)?;
            if gauge == Gauge::Native && may_be_thread_caches(&course, samples) {
                course.shape = Shape::Level;
            }
            let at_once = || follows_at_once(samples, |it| gauge.read(it));
            Some(Curve {
                follows_load: load.as_ref().map(|it| series.follows(it).max(at_once())),
                gauge,
                series,
                course,
                load,
            })
        };
        let is_glibc = samples
            .iter()
            .any(|it| it.counters.get(HeapOverhead).is_some());
        Self {
            all: Gauge::ALL.into_iter().filter_map(curve).collect(),
            is_sampled,
            rounding: if is_glibc { 0.1 } else { 0.3 },
        }
    }

    pub fn get(&self, gauge: Gauge) -> Option<&Curve> {
        self.all.iter().find(|it| it.gauge == gauge)
    }

    pub fn shaped(&self, gauge: Gauge, shape: Shape) -> Option<&Curve> {
        self.get(gauge).filter(|it| it.course.shape == shape)
    }

    pub fn growing(&self, gauge: Gauge) -> Option<&Curve> {
        let is_growing = |it: &&Curve| {
            it.course
                .growth()
                .is_some_and(|it| !self.has_stopped_filling(it))
        };
        self.get(gauge).filter(is_growing)
    }

    /// A `Vec` that doubles shows between its steps by the pages that it fills. Whether this growth
    /// did before its last step, and no longer does.
    pub fn has_stopped_filling(&self, growth: Growth) -> bool {
        let Some(touched) = self.get(Gauge::Touched).filter(|_| growth.is_stepped) else {
            return false;
        };
        let floor = &touched.course.floor;
        let pace = |from: u64, to: u64| {
            (level_at(floor, to) - level_at(floor, from)) as f64 / (to - from).max(1) as f64
        };
        let (step, end) = (growth.last_rise, floor.last().map_or(0, |it| it.at));
        let before = pace(step * 6 / 10, step * 9 / 10);
        before >= growth.rate / 2.0 && pace(end - end / JUDGED, end) < before / 4.0
    }

    /// For each millisecond, or 0 if it does not grow.
    pub fn rate(&self, gauge: Gauge) -> f64 {
        self.get(gauge).map_or(0.0, |it| it.course.rate())
    }
}
