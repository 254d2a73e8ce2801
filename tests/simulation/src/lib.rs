//! Seeded work on a made-up heap and clock, for the rules that judge checks and runs.
//!
//! `SHAPES=n` runs so many leaks and as many healthy shapes, and `--nocapture` prints the rates.

pub mod heap;
pub mod shapes;

use proptest::test_runner::{Config, RngSeed};

/// The same cases in every run, and no file of past failures.
pub fn repeatable(cases: u32, seed: u64) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..Config::default()
    }
}

/// SplitMix64, so that a failure names its seed.
pub struct Random(pub u64);

impl Random {
    pub fn between(&mut self, min: u64, max: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        min + (mixed ^ (mixed >> 31)) % (max - min + 1)
    }

    /// Each order of magnitude is as likely as any other.
    pub fn spread(&mut self, min: u64, max: u64) -> u64 {
        let share = self.between(0, 1 << 30) as f64 / f64::from(1 << 30);
        (min as f64 * (max.max(min) as f64 / min as f64).powf(share)) as u64
    }

    pub fn fork(&mut self) -> Self {
        Self(self.between(0, 1 << 62))
    }
}

/// Runs one shape for each seed, and lists those of which `try_one` says what is wrong.
pub fn assert_rarely_wrong(what: &str, max_wrong: f64, try_one: impl Fn(u64) -> Option<String>) {
    let count = std::env::var("SHAPES").map_or(1000, |text| text.parse().unwrap());
    let wrong: Vec<_> = (0..count).filter_map(try_one).collect();
    println!("{} {what} in {count}\n{}", wrong.len(), wrong.join("\n"));
    assert!((wrong.len() as f64) < max_wrong * count as f64);
}
