//! Empty tests with no tracker.

#[macro_use]
mod frame;

stopwatch!();

mod plain {
    tests!(test);
}
