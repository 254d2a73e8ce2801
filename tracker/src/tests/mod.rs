//! Tests of the views, on made-up heaps.

mod diffs;
mod exports;
pub(crate) mod graphs;
pub(crate) mod heaps;
mod holders;
#[cfg(feature = "remote")]
mod pprof;
pub(crate) mod simulation;
mod text;

use proptest::test_runner::{Config, RngSeed};

/// The same cases in every run, and no file of past failures.
pub(crate) fn repeatable(cases: u32, seed: u64) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..Config::default()
    }
}

/// SplitMix64, so that a failure names its seed.
pub(crate) struct Random(pub u64);

impl Random {
    pub fn between(&mut self, least: u64, most: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        least + (mixed ^ (mixed >> 31)) % (most - least + 1)
    }

    /// Each order of magnitude is as likely as any other.
    pub fn spread(&mut self, least: u64, most: u64) -> u64 {
        let share = self.between(0, 1 << 30) as f64 / f64::from(1 << 30);
        (least as f64 * (most.max(least) as f64 / least as f64).powf(share)) as u64
    }

    pub fn fork(&mut self) -> Self {
        Self(self.between(0, 1 << 62))
    }
}

#[test]
#[should_panic(expected = "static ALLOC: heaplens::Tracker = heaplens::Tracker::system();")]
fn a_snapshot_without_the_tracker_gives_the_line_to_add() {
    let _ = crate::snapshot();
}
