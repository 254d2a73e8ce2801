//! Tests of the views, on made-up heaps.

mod diffs;
mod exports;
pub(crate) mod graphs;
pub(crate) mod heaps;
mod holders;
#[cfg(feature = "remote")]
mod pprof;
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

#[test]
#[should_panic(expected = "static ALLOC: heaplens::Tracker = heaplens::Tracker::system();")]
fn a_snapshot_without_the_tracker_gives_the_line_to_add() {
    let _ = crate::snapshot();
}
