//! When to sample, and when to judge.

/// The first evaluation reads debug info if any block is left, so the shortest checks wait for
/// their end. It is late enough to give a loss its rate.
const FIRST_EVALUATION: u64 = 1024;
/// Between evaluations the iterations grow by `1 / BETWEEN_EVALUATIONS`, so nine fall in the part
/// of the run that is judged.
const BETWEEN_EVALUATIONS: u64 = 4;
/// A round ends when the iterations have grown by `1 / ROUND`, or at an evaluation.
pub const ROUND: u64 = 6;
/// In a dev build, a sample of the first number of blocks takes 1 ms, and of the second over 10.
const SOME_BLOCKS: u64 = 4_000;
const MANY_BLOCKS: u64 = 50_000;

/// The next window is about as long as the iterations so far divided by this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SampleDensity {
    /// 22 samples for each doubling.
    Fine = 32,
    Medium = 16,
    Coarse = 8,
    Sparse = 2,
}

impl SampleDensity {
    /// `is_still` if nothing has changed since set-up, and `is_early` if the run will be far longer.
    pub fn of(blocks: u64, is_still: bool, is_early: bool) -> Self {
        match (blocks, is_still, is_early) {
            (SOME_BLOCKS.., true, _) | (SOME_BLOCKS.., _, true) => Self::Sparse,
            (_, true, _) => Self::Coarse,
            (MANY_BLOCKS.., ..) => Self::Medium,
            _ => Self::Fine,
        }
    }
}

/// Counts in iterations. Its random numbers are the same in every run.
#[derive(Clone, Debug)]
pub struct Schedule {
    /// The iterations at which a limit may end the run.
    limits: [u64; 2],
    next_evaluation: u64,
    random: u64,
}

impl Schedule {
    /// For a run that may end after `min` iterations, and must after `max`.
    pub fn new(min: u64, max: u64) -> Self {
        Self {
            limits: [min, max],
            next_evaluation: FIRST_EVALUATION.min(max / 8).max(2),
            random: 0x9e37_79b9_7f4a_7c15,
        }
    }

    /// The iteration at which to sample next. Windows vary in length, so that they fall in step
    /// with nothing that the work or a neighbour does periodically.
    pub fn next_sample(&mut self, done: u64, density: SampleDensity) -> u64 {
        let usual = done as f64 / f64::from(density as u32);
        let length = (usual * (0.5 + self.fraction())).round().max(1.0) as u64;
        let evaluation = Some(self.next_evaluation).filter(|_| density != SampleDensity::Sparse);
        let stops = self.limits.into_iter().chain(evaluation);
        let ahead = stops.filter(|&stop| stop > done);
        ahead.fold(done.saturating_add(length), u64::min)
    }

    pub fn is_evaluation_due(&self, done: u64) -> bool {
        done >= self.next_evaluation
    }

    pub fn note_evaluated(&mut self, done: u64) {
        self.next_evaluation = done.saturating_add(done / BETWEEN_EVALUATIONS + 1);
    }

    /// Uniform in `0.0..1.0`.
    pub fn fraction(&mut self) -> f64 {
        self.random ^= self.random << 13;
        self.random ^= self.random >> 7;
        self.random ^= self.random << 17;
        (self.random >> 11) as f64 / (1u64 << 53) as f64
    }
}
