//! What the timed test suites share. Tests run in the order of their names, one at a time.

use std::hint::black_box;
use std::sync::OnceLock;
use std::time::Instant;

use workloads::subject::Sample;

static START: OnceLock<Instant> = OnceLock::new();

/// Declares a test once, and twice as often for each `x`.
macro_rules! tests {
    ([x $($levels:tt)*] $test:item) => {
        mod a { tests!([$($levels)*] $test); }
        mod b { tests!([$($levels)*] $test); }
    };
    ([] $test:item) => {
        $test
    };
}

/// Declares 512 empty tests with this attribute, and 64 that should panic.
macro_rules! passing_tests {
    ($attribute:meta) => {
        mod empty {
            tests!([x x x x x x x x x] #[$attribute] fn test() {});
        }

        mod panics {
            tests!([x x x x x x] #[$attribute] #[should_panic] fn test() { panic!() });
        }
    };
}

/// Declares the first and the last test.
macro_rules! stopwatch {
    () => {
        #[test]
        fn a_stopwatch() {
            frame::start();
        }

        #[test]
        fn z_stopwatch() {
            frame::stop();
        }
    };
}

pub fn start() {
    let rounds = std::env::var("HELD_ROUNDS").map_or(0, |rounds| rounds.parse().unwrap());
    std::mem::forget(black_box(workloads::held_blocks(rounds)));
    START.set(Instant::now()).unwrap();
}

pub fn stop() {
    println!("\n{}", Sample::since(*START.get().unwrap(), 0));
}
