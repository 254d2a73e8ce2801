//! Tests of both kinds, under the tracker.

#[macro_use]
mod frame;

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

stopwatch!();

mod plain {
    passing_tests!(test);
}

mod watched {
    passing_tests!(heaplens::test);
}

fn lose() {
    std::mem::forget(std::hint::black_box(vec![1u8; 40]));
}

/// It runs before the stopwatch starts, and reads the debug info.
#[heaplens::test]
fn a_first_loses() {
    lose();
}

mod loses {
    tests!([x x x x] #[heaplens::test] fn test() { crate::lose() });
}
