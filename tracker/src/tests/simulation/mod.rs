//! Seeded work on a made-up heap and clock, for the rules that judge checks and runs.
//!
//! `SHAPES=n` runs so many leaks and as many healthy shapes, and `--nocapture` prints the rates.

pub(crate) mod heap;
#[cfg(feature = "__viewer")]
mod runs;
pub(crate) mod shapes;

/// Runs one shape for each seed, and lists those of which `try_one` says what is wrong.
pub(crate) fn assert_rarely_wrong(
    what: &str,
    most_wrong: f64,
    try_one: impl Fn(u64) -> Option<String>,
) {
    let count = std::env::var("SHAPES").map_or(1000, |text| text.parse().unwrap());
    let wrong = Vec::from_iter((0..count).filter_map(try_one));
    println!("{} {what} in {count}\n{}", wrong.len(), wrong.join("\n"));
    assert!((wrong.len() as f64) < most_wrong * count as f64);
}
