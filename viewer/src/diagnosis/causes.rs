//! From curves to kinds: which growth is a cause, and which only an effect.

use super::course::Shape;
use super::gauge::{Curve, Curves, Gauge};
use super::series::{correlation, mean};
use super::verdict::Kind;

/// What a leaked thread or handle may bring with it: its own records, buffers and arena.
const BYTES_PER_THREAD: f64 = 128e3;
const BYTES_PER_HANDLE: f64 = 20e3;

/// What loading libraries, an allocator's arenas and their caches may take.
const WARM_UP_BYTES: i64 = 16_000_000;

const IN_USE: [Gauge; 6] = [
    Gauge::Heap,
    Gauge::NamedHeaps,
    Gauge::Native,
    Gauge::AnonymousSpace,
    Gauge::FileSpace,
    Gauge::Unexplained,
];

pub(super) struct Cause<'a> {
    pub kind: Kind,
    /// Absent for a run in which nothing moves.
    pub curve: Option<&'a Curve>,
    /// What else rises, and is explained by it.
    pub effects: Vec<&'a Curve>,
    /// For each millisecond, or 0 if it does not grow.
    pub rate: f64,
}

impl<'a> Cause<'a> {
    fn new(kind: Kind, curve: &'a Curve) -> Self {
        Self {
            kind,
            curve: Some(curve),
            effects: Vec::new(),
            rate: 0.0,
        }
    }

    fn explains(&self, other: &Curve, its_rate: f64, curves: &Curves) -> bool {
        let Some(own) = self.curve else { return false };
        let rate = self.rate;
        let is_allocators = matches!(other.gauge, Gauge::Free | Gauge::Unexplained);
        let is_rounding = other.gauge == Gauge::Native && its_rate < rate * curves.rounding;
        match (self.kind, other.gauge) {
            (Kind::ThreadLeak, Gauge::ThreadCount | Gauge::StackCount | Gauge::StackSpace) => true,
            (Kind::ThreadLeak, Gauge::HandleCount) => its_rate <= rate * 4.0,
            (Kind::ThreadLeak, _) if own.gauge == Gauge::StackSpace => its_rate <= rate / 10.0,
            (Kind::ThreadLeak, _) => its_rate <= rate * BYTES_PER_THREAD,
            (Kind::HandleLeak, _) => its_rate <= rate * BYTES_PER_HANDLE,
            // A pool's chunks are the Rust heap's, or mappings.
            (Kind::HeapLeak, _) if own.gauge == Gauge::NamedHeaps => its_rate <= rate * 2.0,
            (Kind::HeapLeak, Gauge::NamedHeaps) => true,
            (Kind::HeapLeak, _) if is_rounding => true,
            (Kind::HeapLeak | Kind::NativeLeak, _) if is_allocators => true,
            // The few blocks that pin the holes, or that keep track of what leaks.
            _ => its_rate <= rate / 50.0,
        }
    }
}

/// What the holders of the Rust heap show, which tells better than its total does.
#[derive(Clone, Copy)]
pub(super) enum Holders {
    /// At this rate, and whether any of it is lost.
    Leak(f64, bool),
    InDoubt,
    /// What grows in the total is only room, or takes the place of older blocks.
    Cleared,
    Unknown,
}

/// Never empty. The main one comes first. `native_rate` is what the holders show of C code's blocks.
pub(super) fn find(curves: &Curves, holders: Holders, native_rate: Option<f64>) -> Vec<Cause<'_>> {
    let mut causes: Vec<Cause> = Vec::new();
    for (kind, curve, rate) in growing(curves, holders, native_rate) {
        let explains = |it: &&mut Cause| it.kind == kind || it.explains(curve, rate, curves);
        match causes.iter_mut().find(explains) {
            Some(cause) => cause.effects.push(curve),
            None => causes.push(Cause {
                rate,
                ..Cause::new(kind, curve)
            }),
        }
    }
    // Memory that only rose together with the work may yet fall with it.
    for cause in &mut causes {
        let is_lost = cause.kind == Kind::HeapLeak && matches!(holders, Holders::Leak(_, true));
        if !is_lost && cause.curve.is_some_and(rises_with_load) {
            cause.kind = Kind::Undecided;
        }
    }
    causes.sort_by_key(|it| it.kind == Kind::Undecided);
    if causes.is_empty() {
        causes.push(match (holders, curves.get(Gauge::Heap)) {
            (Holders::InDoubt, Some(heap)) => Cause::new(Kind::Undecided, heap),
            _ => without_leak(curves),
        });
    }
    causes
}

/// Counts before bytes, since each thread or handle holds bytes, and then the fastest first.
fn growing(
    curves: &Curves,
    holders: Holders,
    native_rate: Option<f64>,
) -> Vec<(Kind, &Curve, f64)> {
    let of = |kinds: &[(Kind, Gauge)]| {
        let each = kinds
            .iter()
            .filter_map(|&(kind, gauge)| match (gauge, holders) {
                (Gauge::Heap, Holders::Leak(rate, _)) => Some((kind, curves.get(gauge)?, rate)),
                (Gauge::Heap, Holders::InDoubt | Holders::Cleared) => None,
                (Gauge::Native, _) if native_rate.is_some() => {
                    Some((kind, curves.get(gauge)?, native_rate?))
                }
                _ => Some((kind, curves.growing(gauge)?, curves.rate(gauge))),
            });
        each.collect::<Vec<_>>()
    };
    let mut all = of(&[
        (Kind::ThreadLeak, Gauge::ThreadCount),
        (Kind::ThreadLeak, Gauge::StackCount),
        (Kind::ThreadLeak, Gauge::StackSpace),
        (Kind::HandleLeak, Gauge::HandleCount),
    ]);
    let mut bytes = of(&[
        (Kind::HeapLeak, Gauge::Heap),
        (Kind::HeapLeak, Gauge::NamedHeaps),
        (Kind::NativeLeak, Gauge::Native),
        (Kind::MappingLeak, Gauge::AnonymousSpace),
        (Kind::MappingLeak, Gauge::FileSpace),
        (Kind::Unattributed, Gauge::Unexplained),
    ]);
    if curves.growing(Gauge::Footprint).is_some() {
        bytes.extend(of(&[(Kind::Fragmentation, Gauge::Free)]));
    }
    // An allocator's waste grows with any leak, so it comes first only if it is far larger.
    let weight = |&(kind, curve, rate): &(Kind, &Curve, f64)| match (kind, curve.gauge) {
        (Kind::Fragmentation | Kind::Unattributed, _) => rate / 10.0,
        (_, Gauge::NamedHeaps) => rate * 2.0,
        _ => rate,
    };
    bytes.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
    all.extend(bytes);
    all
}

fn rises_with_load(curve: &Curve) -> bool {
    curve.load.as_ref().is_some_and(|load| {
        let quarter = load.len() / 4;
        let means: Vec<_> = load.chunks_exact(quarter).map(mean).collect();
        means.windows(2).all(|it| it[1] > it[0] * 1.1)
            && correlation(&curve.series.values(), load) > 0.95
    })
}

fn without_leak(curves: &Curves) -> Cause<'_> {
    let in_use = || IN_USE.into_iter().filter_map(|it| curves.get(it));
    let rise = |it: &Curve| it.course.rise();
    let largest = |a: &&Curve, b: &&Curve| rise(a).cmp(&rise(b));
    let swing = in_use().map(|it| it.course.swing).max().unwrap_or(0);
    let filled =
        in_use().filter(|it| matches!(it.course.shape, Shape::LevelsOff | Shape::Growing(_)));
    // Libraries are loaded and the allocator warms up; neither is a cache.
    let is_data = |it: &&Curve| match it.gauge {
        Gauge::FileSpace | Gauge::AnonymousSpace => rise(it) > WARM_UP_BYTES,
        Gauge::Unexplained => curves.get(Gauge::Heap).is_none(),
        _ => rise(it) > 0,
    };
    let filled = filled.filter(is_data).max_by(largest);

    let counts = [Gauge::ThreadCount, Gauge::StackCount, Gauge::HandleCount];
    let mut all = in_use().chain(counts.into_iter().filter_map(|it| curves.get(it)));
    let is_open = |it: &&Curve| {
        // Beside an exact count of the heap, the noise of the others decides nothing.
        let is_minor = it.gauge != Gauge::Heap
            && !(curves.is_sampled && it.gauge == Gauge::Unexplained)
            && it.gauge.unit() == "bytes"
            && rise(it) < swing.max(WARM_UP_BYTES);
        it.course.shape == Shape::Unsettled && !is_minor
    };
    if let Some(curve) = all.find(is_open) {
        return Cause::new(Kind::Undecided, curve);
    }
    let footprint = curves.shaped(Gauge::Footprint, Shape::LevelsOff);
    let holes = footprint.and(curves.shaped(Gauge::Free, Shape::LevelsOff));
    // After a burst the allocator keeps what the burst needed. Holes are what it keeps beyond that.
    let needed = swing + filled.map_or(0, rise);
    if let Some(curve) = holes.filter(|it| rise(it) > needed * 2 && rise(it) > WARM_UP_BYTES) {
        return Cause::new(Kind::Fragmentation, curve);
    }
    let swinging = in_use().filter(|it| follows_work(it));
    let swinging = swinging.max_by(|a, b| a.course.swing.cmp(&b.course.swing));
    match (filled, swinging) {
        (Some(cache), Some(load)) if rise(cache) > load.course.swing => {
            Cause::new(Kind::Cache, cache)
        }
        (_, Some(load)) => Cause::new(Kind::Load, load),
        (Some(cache), None) => Cause::new(Kind::Cache, cache),
        (None, None) => Cause {
            kind: Kind::Steady,
            curve: None,
            effects: Vec::new(),
            rate: 0.0,
        },
    }
}

fn follows_work(curve: &Curve) -> bool {
    let course = &curve.course;
    // The others are differences of figures that are read one after another, and so jitter.
    let least = if curve.gauge == Gauge::Heap {
        256_000
    } else {
        4_000_000
    };
    let is_large = course.swing >= (course.highest / 10).max(least);
    match curve.follows_load {
        Some(correlation) => is_large && correlation >= 0.5,
        // Single requests come and go too fast to be cycles of the work.
        None => {
            is_large
                && (1..=curve.series.0.len() / 8).contains(&course.falls)
                && course.swing >= course.highest / 4
        }
    }
}
