//! Tests with no tracker.

#[macro_use]
mod frame;

stopwatch!();

mod plain {
    passing_tests!(test);
}
