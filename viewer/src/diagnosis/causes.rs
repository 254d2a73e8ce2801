//! Tells which growth is a cause, and which only the effect of another.

use super::curves::{Curve, Curves};
use super::gauge::Gauge;
use super::phrases::Unit;
use super::series::{correlation, mean};
use super::stats::Shape;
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

#[derive(Default)]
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
            ..Self::default()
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
            // A small side effect, such as the blocks that keep track of what leaks.
            _ => its_rate <= rate / 50.0,
        }
    }
}

/// What the holders of the Rust heap show. They are better evidence than its total.
#[derive(Clone, Copy)]
pub(super) enum HeapVerdict {
    Leak {
        rate: f64,
        has_lost: bool,
    },
    InDoubt,
    /// The total grows only by spare capacity, or by blocks that replace older ones.
    Cleared,
    Unknown,
}

/// Never empty. The main one comes first. `native_rate` is what the holders show of C code's blocks.
pub(super) fn find(
    curves: &Curves,
    verdict: HeapVerdict,
    native_rate: Option<f64>,
) -> Vec<Cause<'_>> {
    let mut causes: Vec<Cause> = Vec::new();
    for (kind, curve, rate) in growing(curves, verdict, native_rate) {
        let explains =
            |cause: &&mut Cause| cause.kind == kind || cause.explains(curve, rate, curves);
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
        let is_lost = cause.kind == Kind::HeapLeak
            && matches!(verdict, HeapVerdict::Leak { has_lost: true, .. });
        if !is_lost && cause.curve.is_some_and(rises_with_load) {
            cause.kind = Kind::Undecided;
        }
    }
    causes.sort_by_key(|cause| cause.kind == Kind::Undecided);
    if causes.is_empty() {
        causes.push(match (verdict, curves.get(Gauge::Heap)) {
            (HeapVerdict::InDoubt, Some(heap)) => Cause::new(Kind::Undecided, heap),
            _ => without_leak(curves),
        });
    }
    causes
}

/// Counts before bytes, since each thread or handle holds bytes, and then the fastest first.
fn growing(
    curves: &Curves,
    verdict: HeapVerdict,
    native_rate: Option<f64>,
) -> Vec<(Kind, &Curve, f64)> {
    let of = |&(kind, gauge): &(Kind, Gauge)| match (gauge, verdict, native_rate) {
        (Gauge::Heap, HeapVerdict::Leak { rate, .. }, _) | (Gauge::Native, _, Some(rate)) => {
            Some((kind, curves.get(gauge)?, rate))
        }
        (Gauge::Heap, HeapVerdict::InDoubt | HeapVerdict::Cleared, _) => None,
        _ => Some((kind, curves.growing(gauge)?, curves.rate(gauge))),
    };
    let counts = [
        (Kind::ThreadLeak, Gauge::ThreadCount),
        (Kind::ThreadLeak, Gauge::StackCount),
        (Kind::ThreadLeak, Gauge::StackSpace),
        (Kind::HandleLeak, Gauge::HandleCount),
    ];
    let sizes = [
        (Kind::HeapLeak, Gauge::Heap),
        (Kind::HeapLeak, Gauge::NamedHeaps),
        (Kind::NativeLeak, Gauge::Native),
        (Kind::MappingLeak, Gauge::AnonymousSpace),
        (Kind::MappingLeak, Gauge::FileSpace),
        (Kind::Unattributed, Gauge::Unexplained),
    ];
    let mut bytes: Vec<_> = sizes.iter().filter_map(of).collect();
    if curves.growing(Gauge::Footprint).is_some() {
        bytes.extend(of(&(Kind::Fragmentation, Gauge::Free)));
    }
    // An allocator's waste grows with any leak, so it comes first only if it is far larger.
    let weight = |&(kind, curve, rate): &(Kind, &Curve, f64)| match (kind, curve.gauge) {
        (Kind::Fragmentation | Kind::Unattributed, _) => rate / 10.0,
        (_, Gauge::NamedHeaps) => rate * 2.0,
        _ => rate,
    };
    bytes.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
    counts.iter().filter_map(of).chain(bytes).collect()
}

fn rises_with_load(curve: &Curve) -> bool {
    curve.load.as_ref().is_some_and(|load| {
        let quarter = load.len() / 4;
        let means: Vec<_> = load.chunks_exact(quarter).map(mean).collect();
        means.windows(2).all(|pair| pair[1] > pair[0] * 1.1)
            && correlation(&curve.series.values(), load) > 0.95
    })
}

fn without_leak(curves: &Curves) -> Cause<'_> {
    let in_use = || IN_USE.into_iter().filter_map(|gauge| curves.get(gauge));
    let rise = |curve: &Curve| curve.stats.rise();
    let swing = in_use().map(|curve| curve.stats.swing).max().unwrap_or(0);
    let filled =
        in_use().filter(|curve| matches!(curve.stats.shape, Shape::LevelsOff | Shape::Growing(_)));
    // Libraries are loaded and the allocator warms up; neither is a cache.
    let is_data = |curve: &&Curve| match curve.gauge {
        Gauge::FileSpace | Gauge::AnonymousSpace => rise(curve) > WARM_UP_BYTES,
        Gauge::Unexplained => curves.get(Gauge::Heap).is_none(),
        _ => rise(curve) > 0,
    };
    let filled = filled.filter(is_data).max_by_key(|curve| rise(curve));

    let counts = [Gauge::ThreadCount, Gauge::StackCount, Gauge::HandleCount];
    let mut all = in_use().chain(counts.into_iter().filter_map(|gauge| curves.get(gauge)));
    let is_open = |curve: &&Curve| {
        // The heap is counted exactly, so a small drift in a noisier gauge decides nothing.
        let is_minor = curve.gauge != Gauge::Heap
            && !(curves.is_sampled && curve.gauge == Gauge::Unexplained)
            && curve.gauge.unit() == Unit::Bytes
            && rise(curve) < swing.max(WARM_UP_BYTES);
        curve.stats.shape == Shape::Unsettled && !is_minor
    };
    if let Some(curve) = all.find(is_open) {
        return Cause::new(Kind::Undecided, curve);
    }
    let footprint = curves.shaped(Gauge::Footprint, Shape::LevelsOff);
    let holes = footprint.and(curves.shaped(Gauge::Free, Shape::LevelsOff));
    // After a burst the allocator keeps what the burst needed. Only more is fragmentation.
    let needed = swing + filled.map_or(0, rise);
    if let Some(curve) =
        holes.filter(|curve| rise(curve) > needed * 2 && rise(curve) > WARM_UP_BYTES)
    {
        return Cause::new(Kind::Fragmentation, curve);
    }
    let swinging = in_use().filter(|curve| follows_work(curve));
    let swinging = swinging.max_by_key(|curve| curve.stats.swing);
    match (filled, swinging) {
        (Some(cache), Some(load)) if rise(cache) > load.stats.swing => {
            Cause::new(Kind::Cache, cache)
        }
        (_, Some(load)) => Cause::new(Kind::Load, load),
        (Some(cache), None) => Cause::new(Kind::Cache, cache),
        (None, None) => Cause::default(),
    }
}

fn follows_work(curve: &Curve) -> bool {
    let stats = &curve.stats;
    // The other gauges are differences of counters that are not read at one instant, and jitter.
    let is_exact = curve.gauge == Gauge::Heap;
    let min_swing = if is_exact { 256_000 } else { 4_000_000 };
    let is_large = stats.swing >= (stats.highest / 10).max(min_swing);
    match curve.follows_load {
        Some(correlation) => is_large && correlation >= 0.5,
        // Single requests come and go too fast to be cycles of the work.
        None => {
            let has_cycles = (1..=curve.series.0.len() / 8).contains(&stats.falls);
            is_large && has_cycles && stats.swing >= stats.highest / 4
        }
    }
}
